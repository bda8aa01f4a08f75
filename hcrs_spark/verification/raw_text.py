"""Count the secrets in the released item cells as a reader of the text would.

The planner and the verifier share one parser, so both miss an item that it fails to separate. This
check has a tokenizer of its own. It splits the text of each stored item again at any punctuation
that makes a list, and strips brackets, quotes and quantities.
"""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import PLACE, Counts, Ragged, offsets_of
from hcrs_spark.algorithms.counting import supports
from hcrs_spark.algorithms.sets import as_sets
from hcrs_spark.data.arrow import to_mask
from hcrs_spark.data.block import Block
from hcrs_spark.data.matching import Matching
from hcrs_spark.data.values import hash_names
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.steps.scan import Scan

LIST_MARKS = r"[,;|\t\n]|\s[+&]\s|\s(?:[-=]?>|\u2192|\u00bb)\s"
AMOUNT = r"\d+(?:\.\d+)?"
DECORATIONS = re.compile(
    r"""^(?:\w*[(\[{<]|["'\s])+|[)\]}>"'\s]+$"""
    rf"|^{AMOUNT}\s*(?:[xX]\s|[*\u00d7]|pcs\.?\s)|^{AMOUNT}x(?=[^\W\d]{{2}})"
    rf"|(?:\s[xX]|[*\u00d7:=])\s*{AMOUNT}$|\s\(x?{AMOUNT}x?$"
)
# A text without any of these is one token, and has no decoration.
MAY_HIDE_ITEMS = r"""(?i)[,;|\t\n(){}\[\]<>"'*:=+&\x{d7}\x{bb}\x{2192}]|\d\s*(x|pcs)|x\s*\d"""


def count_hidden_supports(release: Scan, secrets: Ragged, vocabulary: Vocabulary) -> Counts:
    """By secret: the transactions that show it as text, and in which the parser does not see it."""
    if not release.cells:
        return np.zeros(len(secrets), np.int64)
    count_block = partial(_count_block, secrets, vocabulary, release.roles.loose_matching)
    return release.stored.light.each(count_block).sum()


def list_tokens(text: str) -> set[str]:
    """What a reader could take for an item in `text`, at each step of stripping."""
    tokens = set()
    for part in [text, *re.split(LIST_MARKS, text)]:
        token, previous = part.strip(), None
        while token and token != previous:
            tokens.add(previous := token)
            token = " ".join(DECORATIONS.sub("", token).split())
    return tokens


def _count_block(
    secrets: Ragged, vocabulary: Vocabulary, matching: Matching, block: Block
) -> Counts:
    is_suspect = to_mask(pc.match_substring_regex(block.names, MAY_HIDE_ITEMS))
    indices, hidden = (
        np.flatnonzero(is_suspect),
        _find_hidden_codes(block.names.filter(is_suspect), secrets, vocabulary, matching),
    )
    if not len(hidden.values):
        return np.zeros(len(secrets), np.int64)
    lengths = np.zeros(len(block.names) + 1, np.int64)
    lengths[indices] = hidden.lengths
    extra, parsed = (
        Ragged(offsets_of(lengths), hidden.values).take(block.places),
        block.coded_cells(vocabulary),
    )
    cells = np.append(parsed.owners, extra.owners)
    order = np.argsort(cells, kind="stable")
    offsets = (parsed.offsets + extra.offsets)[offsets_of(block.lengths)]
    rows = Ragged(offsets, np.append(parsed.values, extra.values)[order])
    if block.is_ordered:
        # The tokens of a cell are events of their own at one step, so they count in any order.
        events = block.order()[cells[order]]
        events[:, PLACE] = np.arange(len(events))
        rows = Ragged(rows.offsets, rows.values, events)
    as_text = supports(secrets, rows if block.is_ordered else as_sets(rows))
    return as_text - supports(secrets, block.rows(vocabulary, 0).items)


def _find_hidden_codes(
    names: pa.Array, secrets: Ragged, vocabulary: Vocabulary, matching: Matching
) -> Ragged:
    """For each name: the codes of the secrets' terms among its tokens, other than itself.

    A name that differs in its spaces alone is left to `input.spaces`.
    """

    def normalize(text: str) -> str:
        return text.casefold() if matching.fold_case else text

    terms, texts = np.unique(secrets.values), names.to_pylist()
    items = terms[terms >= vocabulary.groups] if texts else terms[:0]
    code_by_text = dict(
        zip(map(normalize, vocabulary.names.take(items).to_pylist()), items.tolist())
    )
    tokens = [sorted(list_tokens(text) - {text, " ".join(text.split())}) for text in texts]
    flat = [token for each in tokens for token in each]
    codes = np.array([code_by_text.get(normalize(token), -1) for token in flat], np.int32)
    by_token = vocabulary.with_groups(codes, hash_names(pa.array(flat, pa.string())))
    return Ragged(
        by_token.offsets[offsets_of(np.array([*map(len, tokens)], np.int64))], by_token.values
    )
