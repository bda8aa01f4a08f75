"""How many transactions may lose their last item."""

import numpy as np

from hcrs_spark.algorithms.arrays import Codes, Counts, Ragged
from hcrs_spark.algorithms.counting import held_in
from hcrs_spark.config.model import Config
from hcrs_spark.data.block import Block
from hcrs_spark.steps.source import Mined


def emptying_items(sensitive: Ragged, groups: int) -> Codes:
    """Only a secret of one item, or a group, can take a transaction's last one."""
    lone = sensitive.take(np.flatnonzero(sensitive.lengths == 1)).values
    return np.union1d(lone, sensitive.values[sensitive.values < groups])


def fewest_rows_left(mined: Mined, config: Config, sensitive: Ragged) -> int:
    """Transactions that vanish lower a fractional threshold."""
    vocabulary = mined.vocabulary
    emptying = emptying_items(sensitive, vocabulary.groups)
    if not (mined.scan.drops_emptied and config.min_support and len(emptying)):
        return mined.scan.rows

    def may_vanish(block: Block) -> Counts:
        items = block.rows(vocabulary, 0).items
        cells = block.written_cells_of(
            items.keep(np.isin(items.values, sensitive.values)), vocabulary
        )
        is_affected = held_in(sensitive, items).lengths > 0
        has_emptying = items.keep(np.isin(items.values, emptying)).lengths > 0
        return np.array([((block.content_without(cells) == 0) & is_affected & has_emptying).sum()])

    return mined.scan.rows - int(mined.scan.stored.light.each(may_vanish).sum()[0])
