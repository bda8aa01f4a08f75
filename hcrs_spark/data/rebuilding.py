"""Recompute the columns of `output.rebuild` from the rows that remain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Floats, Mask, offsets_of
from hcrs_spark.config.model import Output, Sum
from hcrs_spark.data.arrow import is_text, replaced, to_mask
from hcrs_spark.data.block import Block
from hcrs_spark.data.columns import ROW
from hcrs_spark.data.formulas import CENT
from hcrs_spark.data.meanings import Field, product_of
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.values import LITERAL, as_numbers, hash_values
from hcrs_spark.errors import InputError

MOST_DECIMALS = 6
PLAIN_NUMBER = rf"^{LITERAL}?-?(0|[1-9]\d*)([.,]\d+)?$"


@dataclass(frozen=True)
class Rebuilder:
    """Each formula must hold in the source. All rows are then written by it, changed or not."""

    roles: Roles
    formulas: Mapping[str, str | Sequence[Field]]  # by column

    @staticmethod
    def of(output: Output, roles: Roles) -> Rebuilder:
        formulas: dict[str, str | Sequence[Field]] = {}
        for name, formula in output.rebuild.items():
            key = f"output.rebuild.{name}"
            if (column := roles.description.find(name, "output.rebuild")) not in roles.kept:
                raise InputError(f"{key}: it must be a column that is kept, and no id.")
            if (
                formula in ("position", "previous_item", "first_row")
                and not roles.layout.spans_rows
            ):
                raise InputError(f"{key}: {formula} needs the events layout.")
            formulas[column] = (
                [Field.of(n, key, roles) for n in formula.sum]
                if isinstance(formula, Sum)
                else formula
            )
        return Rebuilder(roles, formulas)

    @property
    def terms(self) -> list[str]:
        return [
            f.path[0] for own in self.formulas.values() if not isinstance(own, str) for f in own
        ]

    def __call__(self, batch: pa.RecordBatch, block: Block, deleted: Mask) -> pa.RecordBatch:
        """Of the batch as it is before the deletions."""
        rebuilt = {}
        for column, formula in self.formulas.items():
            if formula == "position":
                values = self._position(batch[column], block, deleted)
            elif formula == "previous_item":
                values = self._previous(batch, column, block, deleted)
            elif formula == "first_row":
                values = _move_to_first_row(batch[column], batch, block, deleted)
            else:
                values = self._total(batch, column, block, deleted)
            if values is None:
                raise InputError(
                    f"output.rebuild: the formula for {self.roles.names[column]!r} does not hold "
                    "in the source, so unchanged rows would change. Mend it, or leave the column "
                    "out with output.drop."
                )
            rebuilt[column] = values
        return replaced(batch, rebuilt)

    def _position(self, values: pa.Array, block: Block, deleted: Mask) -> pa.Array | None:
        """The rows that remain take the first of their transaction's own values."""
        numbers, owners, starts = (
            as_numbers(values),
            block.written.owners,
            offsets_of(block.lengths),
        )
        order = np.lexsort((numbers, owners))
        steps = np.diff(numbers[order])[np.diff(owners) == 0]
        step, firsts = steps[0] if len(steps) else 1, numbers[order[starts[:-1]]]
        # From any other start, a shortened transaction would leave a gap or end too early.
        starts_alike = (firsts == firsts[0]).all() and (firsts[0] in (0, step) or not len(steps))
        if not (step > 0 and (steps == step).all() and starts_alike):
            return None
        before = offsets_of(~deleted[order])
        source = np.empty_like(order)
        source[order] = order[starts[owners] + before[:-1] - before[starts[owners]]]
        return values.take(source)

    def _previous(
        self, batch: pa.RecordBatch, column: str, block: Block, deleted: Mask
    ) -> pa.Array | None:
        """A row takes the value of the first of the deleted rows just before it."""
        owners, values = block.written.owners, batch[column]
        names = self.roles.matching.names(values).fill_null("")
        items = pa.concat_arrays([block.names, pa.array([""], block.names.type)]).take(block.places)
        follows = np.append(False, np.diff(owners) == 0)
        by = next((c for c, formula in self.formulas.items() if formula == "position"), ROW)
        order = (
            np.arange(len(owners))
            if block.is_ordered
            else np.lexsort((as_numbers(batch[by]), owners))
        )
        if not to_mask(pc.equal(names.take(order), items.take(np.roll(order, 1))))[follows].all():
            return None
        starts_run, source = ~(follows & np.roll(deleted[order], 1)), np.empty_like(order)
        source[order] = order[np.maximum.accumulate(np.arange(len(order)) * starts_run)]
        return values.take(source)

    def _total(
        self, batch: pa.RecordBatch, column: str, block: Block, deleted: Mask
    ) -> pa.Array | None:
        formula, values, cells = self.formulas[column], batch[column], block.written.owners
        if isinstance(formula, str):
            terms, tolerance = (block.places < len(block.names)) * 1.0, 0.0
        else:
            terms, tolerance = product_of(formula, self.roles, batch), CENT
        rows = self.roles.layout.owners(block.lengths)
        before, after = (
            np.bincount(cells, terms * counted, len(block.lengths)).astype(np.float64)[rows]
            for counted in (1, ~deleted)
        )
        # A total stands on every row of its transaction, or on the first alone.
        is_filled = _is_filled(values) | (not self.roles.layout.spans_rows)
        is_exact = np.abs(as_numbers(values) - before) <= tolerance + 1e-9 * np.abs(before)
        if not is_exact[is_filled].all():
            return None
        stated = values.filter(pa.array(is_filled))
        if is_text(values.type) and pc.match_substring_regex(stated, PLAIN_NUMBER).false_count:
            raise InputError(
                f"output.rebuild: {self.roles.names[column]!r} must hold plain numbers, with no "
                "unit, padding or mark between thousands."
            )
        # The style in which most of the source's own values come out as they are.
        styles = list(_styles(stated))
        same = [pc.equal(_written(before, values.type, *s), values).true_count for s in styles]
        totals = _written(after, values.type, *styles[int(np.argmax(same))])
        if is_filled.all():
            return totals
        return _move_to_first_row(
            pc.if_else(pa.array(is_filled), totals, values), batch, block, deleted
        )


def _is_filled(values: pa.Array) -> Mask:
    return hash_values(pc.utf8_trim_whitespace(values) if is_text(values.type) else values) != 0


def _move_to_first_row(
    values: pa.Array, batch: pa.RecordBatch, block: Block, deleted: Mask
) -> pa.Array | None:
    """Give each transaction's first remaining row the value of its first row.

    None unless all later rows are blank, in the source's order or else in that of the events.
    """
    owners, starts = block.written.owners, offsets_of(block.lengths)[:-1]
    orders = [
        np.lexsort((batch[ROW].to_numpy(), owners)),
        *[np.arange(len(owners))] * block.is_ordered,
    ]
    is_filled = _is_filled(values)
    for order in orders:
        if not np.delete(is_filled[order], starts).any():
            remaining = order[~deleted[order]]
            new_firsts = remaining[np.diff(owners[remaining], prepend=-1) > 0]
            source = np.arange(len(owners))
            source[new_firsts] = order[starts[owners[new_firsts]]]
            return values.take(source)
    return None


def _styles(values: pa.Array) -> Iterator[tuple[int, bool | None, str, str]]:
    """Decimals; whether trailing zeros stay; the decimal mark; JSON's mark for a number."""
    if not is_text(values.type):
        yield from ((decimals, False, ".", "") for decimals in (2, MOST_DECIMALS))
        return
    mark = "," if pc.match_substring(values, ",").true_count else "."
    prefix = LITERAL * bool(pc.starts_with(values, LITERAL).true_count)
    digits = pc.utf8_length(pc.replace_substring_regex(values, r"^[^.,]*[.,]?", ""))
    decimals = min(pc.max(digits).as_py() or 0, MOST_DECIMALS)
    yield from ((decimals, padded, mark, prefix) for padded in (True, False, None))


def _written(
    numbers: Floats, kind: pa.DataType, decimals: int, padded: bool | None, mark: str, prefix: str
) -> pa.Array:
    """With `padded` None, a whole number keeps one zero, as Python writes it."""
    numbers = np.round(np.round(numbers, MOST_DECIMALS + 3), decimals) + 0.0
    if not is_text(kind):
        return pa.array(numbers).cast(kind, safe=False)
    distinct, places = np.unique(numbers, return_inverse=True)
    texts = pa.array(np.char.mod(f"%.{decimals}f", distinct), pa.string())
    if decimals and not padded:
        texts = pc.utf8_rtrim(texts, "0")
        texts = pc.replace_substring_regex(texts, r"\.$", ".0" if padded is None else "")
    texts = pc.binary_join_element_wise(prefix, pc.replace_substring(texts, ".", mark), "")
    return texts.take(places).cast(kind)
