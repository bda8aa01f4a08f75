"""Find the kept columns that have an entry for each item, and so must be filtered in step."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hcrs_spark.data.columns import Path
from hcrs_spark.data.layouts.base import Survey
from hcrs_spark.data.lists import Lists, readings
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.separators import WORDS

# This many rows of one length are as likely pairs of coordinates as entries for pairs of items.
FEW_ROWS = 5


def survey_alignment(batch: pa.RecordBatch, items: Lists, kept: Sequence[str]) -> Survey:
    """For each way to read a kept column as lists: the rows of several items that it matches,
    the rows that it does not, and the sum and the sum of squares of the matched lengths."""
    found = {}
    for name in kept:
        for path, mark, lists in readings(name, batch[name], items.delimiter.separator):
            used, beside = lists.unpadded > 0, lists.beside(items)
            lengths = items.unpadded[used & beside & (items.unpadded > 1)]
            tally = [len(lengths), (used & ~beside).sum(), lengths.sum(), (lengths**2).sum()]
            found[path, mark] = np.array(tally)
    return found


def find_parallel(
    survey: Survey, roles: Roles, declared: set[str], unrelated: set[str]
) -> tuple[dict[Path, str], list[str]]:
    """The columns to filter, each with its separator, and why others cannot be released."""
    found: dict[Path, str] = {}
    doubtful: dict[Path, str] = {}
    for (path, mark), tally in survey.items():
        matched, others, total, squares = tally.tolist()
        is_declared = path[0] in declared
        if path[0] in unrelated or path in found or (matched <= others and not is_declared):
            continue
        varies = matched < FEW_ROWS or total * total < matched * squares
        if not others and (is_declared or (varies and not mark)):
            found[path] = mark
        elif matched > others:
            between = f" between {WORDS.get(mark, mark)}" if mark else ""
            doubtful[path] = (
                f"in most rows, but not in {others:,}, so it cannot be filtered in step. Mend "
                "those rows, leave it out"
                if others
                else f"{between.strip() or 'by its length'}. If they belong to the items, add it "
                "to output.parallel; else leave it out"
            )
    faults = [
        f"The kept column {roles.names[path[0]]!r} has an entry for each item {text} or, if it "
        "is not tied to the items, add it to output.unrelated."
        for path, text in doubtful.items()
        if path not in found
    ]
    unfound = declared & set(roles.kept) - unrelated - {path[0] for path in [*found, *doubtful]}
    return found, faults + [
        f"output.parallel: {roles.names[column]!r} does not have an entry for each item of its row."
        for column in sorted(unfound)
    ]
