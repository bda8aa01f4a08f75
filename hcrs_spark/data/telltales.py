"""Check a sample of the source for columns that would show where items were deleted."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Counts, offsets_of
from hcrs_spark.data.arrow import to_mask
from hcrs_spark.data.block import Block
from hcrs_spark.data.cell_sample import depends_on_item
from hcrs_spark.data.columns import KEY, ROW, Path
from hcrs_spark.data.formulas import FEWEST_FITS, FITTING_SHARE, Sample, find_formulas
from hcrs_spark.data.layouts.base import Layout
from hcrs_spark.data.lists import Lists, readings
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.values import as_text, hash_values

SAMPLE_CELLS = 6000
LONGEST_SAMPLED = 2000
PADS = r"(?i)^\s*(|0+|0\.0+|-1|-1\.0+|false|nan?|n/a|null|none|-|\W?pad\W?)\s*$"


def draw_sample(
    batch: pa.RecordBatch, layout: Layout, lengths: Counts, cells: int
) -> pa.RecordBatch:
    """Evenly spread transactions of several cells, with about `cells` in all."""
    fit = np.flatnonzero((lengths > 1) & (lengths <= LONGEST_SAMPLED))
    step = max(1, min(int(lengths[fit].sum()) // cells, len(fit) // FEWEST_FITS))
    chosen = np.zeros(len(lengths), np.bool_)
    chosen[fit[::step]] = True
    return batch.filter(pa.array(chosen[layout.owners(lengths)]))


def find_telltales(
    batch: pa.RecordBatch, roles: Roles, layout: Layout, checked: Sequence[str], total_rows: int
) -> list[str]:
    """A message for each fault. `batch` is the sample, and `checked` the kept columns to check."""
    if layout.spans_rows:
        within = np.arange(len(batch)) if roles.is_ordered else batch[ROW].to_numpy()
        batch = batch.take(np.lexsort((within, batch[KEY].to_numpy())))
    cells, names = layout.cells(batch), roles.names
    block = Block.of((0, 0, 0), cells, None, roles.matching)
    faults = list(_padded_items(block, roles))
    if not checked:
        return faults

    def named(path: Path) -> str:
        return ".".join([names[path[0]], *path[1:]])

    columns = [c for c in batch.schema.names if c in names and c not in {*roles.ids, *roles.items}]
    columns += roles.structs
    fields = layout.by_cell(batch, columns)
    # A column that depends on the item alone, as a price does, tells nothing that the items do not.
    kept = {
        named(path): values
        for path, values in fields.items()
        if path[0] in checked and not depends_on_item(block.hashes, hash_values(values))
    }
    others = {named(path): values for path, values in fields.items() if named(path) not in kept}
    others[names[roles.items[0]]] = as_text(
        cells.values.dictionary_decode()
        if pa.types.is_dictionary(cells.values.type)
        else cells.values
    )
    rows = batch[ROW].to_numpy() if layout.spans_rows else None
    found = find_formulas(Sample(cells.offsets, block.hashes, kept, others, rows, total_rows))
    for column in set(checked) - set(roles.structs) if cells.lists else ():
        for path, _, lists in readings(column, batch[column], roles.separator or " "):
            if _is_padded(lists, cells.lengths):
                found[named(path)] = "has an entry for each item, padded to a fixed length"
    return faults + [
        f"The kept column {name!r} {finding}, which would show the deletions. "
        + get_rebuild_advice(name, _get_formula(finding, roles))
        for name, finding in sorted(found.items())
    ]


def get_rebuild_advice(name: str, formula: str | None) -> str:
    start = f"Add `{name!r}: {formula}` to output.rebuild, or leave" if formula else "Leave"
    return (
        f"{start} it out with output.drop or, if that is coincidence, add it to output.unrelated."
    )


def _get_formula(finding: str, roles: Roles) -> str | None:
    """The one that would recompute the column exactly, if there is one."""
    formula = None
    if finding.startswith("counts"):
        formula = "count"
    elif finding.startswith("sums "):
        formula = f"{{sum: [{finding.removeprefix('sums ').replace(' times ', ', ')}]}}"
    elif roles.layout.spans_rows and finding.startswith("numbers the items"):
        formula = "position"
    elif finding == f"repeats the {roles.names[roles.items[0]]!r} of the row before":
        formula = "previous_item"
    return formula


def _is_padded(lists: Lists, items: Counts) -> bool:
    width = int(lists.lengths.max())
    if pa.types.is_nested(lists.values.type) or (lists.lengths != width).any():
        return False
    is_pad = to_mask(pc.match_substring_regex(as_text(lists.values).fill_null(""), PADS))
    filled, tried = ~is_pad.reshape(len(items), width), items < width
    wanted = np.arange(width) < items[:, None]
    fits = ((filled == wanted).all(1) | (filled == wanted[:, ::-1]).all(1)) & tried
    return bool(fits.sum() >= max(FEWEST_FITS, FITTING_SHARE * tried.sum()))


def _padded_items(block: Block, roles: Roles) -> Iterator[str]:
    """Read as an item, padding would stay, and the changed rows would be the shorter ones."""
    width = int(block.lengths.max())
    if roles.description.spec.missing is not None or width < 3 or (block.lengths != width).any():
        return
    is_pad = to_mask(pc.match_substring_regex(block.names, PADS))
    lasts = np.bincount(block.places[width - 1 :: width], minlength=len(block.names) + 1)[:-1]
    for ends in (offsets_of(block.lengths)[1:] - 2, offsets_of(block.lengths)[:-1]):
        doubled = block.places[ends][block.places[ends] == block.places[ends + 1]]
        tally = np.bincount(doubled, minlength=len(block.names) + 1)[:-1]
        tally += (len(ends) * (lasts >= FEWEST_FITS) * is_pad).astype(tally.dtype)
        if tally.max(initial=0) >= max(FEWEST_FITS, len(ends) / 10):
            pad = block.names[int(tally.argmax())].as_py()
            yield (
                f"The transactions seem to be padded to {width} items with {pad!r}. If so, set "
                f'input.missing: ["{pad}"]; if it is an item, set input.missing: [].'
            )
            return
