"""Enter a release in a history that was made without one."""

from dataclasses import replace

import numpy as np

from hcrs_spark.config.model import Config
from hcrs_spark.data.digest import Digest
from hcrs_spark.data.packing import digest_of
from hcrs_spark.engines.dataset import Dataset
from hcrs_spark.errors import InputError
from hcrs_spark.history.ledger import Ledger
from hcrs_spark.history.store import Store
from hcrs_spark.steps.marks import Marked, Marks, Notes
from hcrs_spark.steps.scan import Scan
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets
from hcrs_spark.verification.foreign import pairs_by_row
from hcrs_spark.verification.pairing import PAIRED, Pairing, find_deletions
from hcrs_spark.verification.verifier import scan_release


def adopt(
    store: Store, stored: Dataset, mined: Mined, targets: Targets, config: Config, exactly: bool
) -> None:
    """Unless `exactly`, the source may be a later window: the rows that both have are adopted."""
    bare = replace(mined.scan, roles=replace(mined.scan.roles, kept=[]))
    release = scan_release(stored, bare.roles, with_rows=True)
    secret_items = mined.vocabulary.hashes_under(targets.problem.sensitive.values)
    whole = Pairing(by_row=pairs_by_row(bare, release), most_cells=config.limits.driver_items)
    marked = None
    if exactly or bare.roles.ids or whole.by_row:
        marked = Marked.of(bare).with_victims(find_deletions(bare, release, whole)).stored()
    if not marked or not _gives(marked, release):
        if exactly:
            raise InputError("That release was not made from this input by deleting items.")
        partly = Pairing(marks_pairs=True, only_deletable=None if bare.roles.ids else secret_items)
        notes = find_deletions(bare, release, partly)
        marked = Marked.of(bare).each(_unpaired).with_notes(_paired, notes).stored()
    Ledger(store, mined, targets, config).adopt(marked)


def _gives(marked: Marked, release: Scan) -> bool:
    roles, drops = marked.source.roles, not release.empty

    def digest(marks: Marks) -> Digest:
        left = (marks.block.content_without(marks.deleted) != 0) | (not drops)
        return digest_of(roles, marks.block, None, {}, marks.deleted, left)

    return Digest.joined(marked.marks.each(digest).collect()).items == release.digest.items


def _unpaired(marks: Marks) -> Marks:
    """Known transactions get no entry."""
    return replace(marks, known=np.ones(len(marks.block.lengths), np.bool_))


def _paired(marks: Marks, notes: Notes) -> Marks:
    ordinals, hashes = map(np.concatenate, zip(*notes))
    known = np.ones(len(marks.block.lengths), np.bool_)
    known[ordinals[hashes == PAIRED] - marks.first] = False
    return replace(
        marks,
        known=known,
        deleted=marks.cells_among(ordinals[hashes != PAIRED], hashes[hashes != PAIRED]),
    )
