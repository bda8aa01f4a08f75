"""Transactions that have changed since they were released: only their new items may go."""

import numpy as np

from hcrs_spark.algorithms.arrays import Mask
from hcrs_spark.algorithms.cutting import cut
from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.data.arrow import lengths_of
from hcrs_spark.data.vocabulary import Vocabulary
from hcrs_spark.history.entries import Items, as_lists, concatenated
from hcrs_spark.steps.marks import Marks


def cut_grown(problem: Problem, guarded: Mask, vocabulary: Vocabulary, marks: Marks) -> Marks:
    """Break each `guarded` secret that new items would complete.

    Items count that were published before and have since left the window, since a recipient who
    joins the releases by id still has them.
    """
    if not marks.earlier:
        return marks
    block, rows = marks.block, marks.earlier["row"].to_numpy()
    assert marks.frozen is not None
    cells = block.written.numbered.keep(block.is_filled & ~marks.frozen).take(rows)
    times = as_lists(cells.offsets, block.times[cells.values]) if block.is_ordered else None
    hashes = as_lists(cells.offsets, block.hashes[cells.values])
    published = Items.of(marks.earlier, "kept", vocabulary)
    whole = published.each(concatenated, Items(hashes, times)).coded(vocabulary)
    if block.is_ordered:
        place = whole.labels - lengths_of(published.names)[whole.owners]
        cell = np.append(cells.values, 0)[np.maximum(cells.offsets[whole.owners] + place, 0)]
        movable, value = place >= 0, block.values(vocabulary)
        movable &= True if value is None else np.isfinite(value[cell])
    else:
        now = marks.rows(vocabulary).take(rows)
        movable = np.isin(whole.pairs, now.items.pairs[now.movable(problem.deletable)])
        movable &= np.isin(whole.pairs, published.coded(vocabulary).pairs, invert=True)
    held = problem.sensitive_in(whole)
    deleted = cut(whole, movable, problem.sensitive, held.keep(guarded[held.values]))
    labels = block.written.places[cell] if block.is_ordered else whole.values
    return marks.without_labels(
        marks.first + rows[whole.owners[deleted]], labels[deleted], vocabulary
    )
