"""Give a dataset's columns their roles: id, items, kept, left out."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.arrow import is_text
from hcrs_spark.data.columns import Path, folded, internal, position_of
from hcrs_spark.data.delimiter import BRACKETS, WHITESPACE, Delimiter, delimiter_of
from hcrs_spark.data.layouts.base import Layout
from hcrs_spark.data.layouts.baskets import Baskets
from hcrs_spark.data.layouts.events import Events
from hcrs_spark.data.layouts.onehot import OneHot
from hcrs_spark.data.layouts.sequences import Sequences
from hcrs_spark.data.layouts.wide import Wide
from hcrs_spark.data.matching import Matching
from hcrs_spark.data.separators import check_not_events, check_separator
from hcrs_spark.data.values import as_text
from hcrs_spark.errors import InputError

UNNAMED_INDEX = ("", "_c0", "unnamed: 0")

type Head = Callable[[Sequence[str]], pa.RecordBatch]  # the first rows of some columns


@dataclass(frozen=True)
class Description:
    """What is known of a dataset before its rows are read."""

    spec: Input
    schema: pa.Schema  # under the user's names
    partitioned_by: Sequence[str] = ()
    delimiter: Delimiter | None = None  # where the format itself makes a line a basket
    item_names: Mapping[str, str] = field(default_factory=dict)  # from SPMF's @ITEM lines
    has_steps: bool = False  # the lines are SPMF's sequences

    @property
    def names(self) -> dict[str, str]:
        return {internal(place): name for place, name in enumerate(self.schema.names)}

    def type_of(self, column: str) -> pa.DataType:
        return self.schema.field(position_of(column)).type

    def find(self, name: str, key: str) -> str:
        """Names match exactly or, failing that, whatever their case and padding."""
        names = self.names
        found = [column for column in names if names[column] == name]
        found = found or [column for column in names if folded(names[column]) == folded(name)]
        if len(found) > 1:
            raise InputError(f"{key}: the input has {len(found)} columns named {name!r}.")
        if found:
            return found[0]
        nearest = difflib.get_close_matches(name, self.schema.names, 1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        if "," in name:
            hint = f" Write several as a list: [{name}]."
        if self.spec.layout != "onehot":
            hint += f" It has: {', '.join(self.schema.names[:30])}."
        raise InputError(f"{key}: the input has no column {name!r}.{hint}")


@dataclass(frozen=True)
class Roles:
    """Columns go by their internal names, in the source's order."""

    description: Description
    layout: Layout
    matching: Matching
    ids: list[str]
    items: list[str]
    kept: list[str]
    separator: str | None  # between items, if the data or the config has one
    order: str | None = None  # the column that orders events
    rebuilt: Collection[str] = ()

    @property
    def is_ordered(self) -> bool:
        return bool(self.description.spec.order)

    @property
    def names(self) -> dict[str, str]:
        return self.description.names

    @property
    def goes_by_row_order(self) -> bool:
        """Does only the order of its rows show the order of a release's events?"""
        return self.is_ordered and self.layout.spans_rows and self.order not in self.kept

    @property
    def released(self) -> list[str]:
        return sorted({*self.ids, *self.items, *self.kept}, key=position_of)

    @property
    def released_schema(self) -> pa.Schema:
        return pa.schema(self.description.schema.field(position_of(c)) for c in self.released)

    @property
    def left_out(self) -> list[str]:
        released = set(self.released)
        return [column for column, name in self.names.items() if name and column not in released]

    @property
    def structs(self) -> list[str]:
        """The item column, if it is an array of structs. Its other fields are released too."""
        kind = self.description.type_of(self.items[0])
        return self.items if pa.types.is_list(kind) and pa.types.is_struct(kind.value_type) else []

    @property
    def loose_matching(self) -> Matching:
        """For other columns, where "Beer" gives away "beer" unless they are declared apart."""
        return replace(self.matching, fold_case=self.description.spec.case != "sensitive")

    def columns(self, names: Sequence[str], key: str) -> set[str]:
        return {self.description.find(name, key) for name in names}


def assign_roles(data: Description, output: Output, head: Head | None = None) -> Roles:
    """With `head`, the first rows are checked against the layout and the separator."""
    spec, names = data.spec, data.names
    matching = Matching(
        spec.case == "insensitive",
        spec.urls,
        spec.missing or (),
        data.item_names,
        spec.spaces == "collapse",
    )
    keep_all = output.keep == ["all"] and "all" not in data.schema.names
    wanted = [*([] if keep_all else output.keep), *data.partitioned_by]
    ids = [data.find(name, "input.id") for name in spec.id]
    kept = {data.find(name, "output.keep") for name in wanted}
    kept |= (rebuilt := {data.find(name, "output.rebuild") for name in output.rebuild})
    dropped = {data.find(name, "output.drop") for name in output.drop}
    named = [column for column, name in names.items() if name.strip()]
    if spec.layout == "onehot" and folded(data.schema.names[0]) in UNNAMED_INDEX:
        ids, named = ids or [internal(0)], [column for column in named if column != internal(0)]
    taken, separator = {*ids, *kept, *dropped}, spec.separator
    free = [column for column in (names if spec.layout == "wide" else named) if column not in taken]
    layout: Layout
    if data.delimiter:
        items, separator = free[-1:], data.delimiter.separator
        layout = (
            Sequences(items[0]) if data.has_steps else Baskets(items[0], data.delimiter, matching)
        )
    elif spec.layout in ("onehot", "wide"):
        items, layout = free, _over_columns(data, free, matching)
        if head and isinstance(layout, OneHot):
            layout.check_quantities(head(items))
    else:
        column, item_field = _items_column(data, free)
        items = [column]
        twins = [c for c in free if c != column and folded(names[c]) == folded(names[column])]
        if twins:
            raise InputError(
                f"The input has both {names[column]!r} and {names[twins[0]]!r}. Mend it or, if the "
                "second holds no items, name it in output.drop."
            )
        if spec.layout == "baskets" and is_text(data.type_of(items[0])):
            separator = separator or WHITESPACE
            if head and (brackets := _find_brackets(first := head([*items, *ids]), spec)):
                separator = brackets
            elif head and separator not in BRACKETS:
                _check_head(first, separator, bool(spec.separator))
        baskets = Baskets(items[0], delimiter_of(separator or WHITESPACE), matching, item_field)
        if separator in BRACKETS:
            data = replace(data, spec=spec.model_copy(update={"separator": separator}))
            separator = None
        layout = baskets if spec.layout == "baskets" else Events(items[0])
    if items[0] in ids or names[items[0]] in data.partitioned_by:
        raise InputError("input.items cannot be an id column or a partition column.")
    if needed := dropped & {*ids, *items, *(data.find(n, "") for n in data.partitioned_by)}:
        raise InputError(f"output.drop: {names[min(needed)]!r} is an id, the items or a partition.")
    order = _order_column(data, layout)
    if order in {*ids, *items}:
        raise InputError("input.order cannot be an id column or the items.")
    kept = {*kept, *(named if keep_all else []), *filter(None, [order])} - {*ids, *items, *dropped}
    return Roles(
        data, layout, matching, ids, items, sorted(kept, key=position_of), separator, order, rebuilt
    )


def _order_column(data: Description, layout: Layout) -> str | None:
    order = data.spec.order
    if order and data.spec.layout == "onehot":
        raise InputError("input.order: the onehot layout has no order.")
    if isinstance(order, str) and not layout.spans_rows:
        raise InputError(
            "input.order names a column only for the events layout. For items that are listed in "
            "their order, set input.order: true."
        )
    return data.find(order, "input.order") if isinstance(order, str) else None


def _items_column(data: Description, free: list[str]) -> tuple[str, Path]:
    """The column and, in an array of structs, the field."""
    spec = data.spec
    name, *fields = (spec.items or "").split(".")
    if (
        fields
        and spec.items not in data.schema.names
        and folded(name) in map(folded, data.schema.names)
    ):
        kind = data.type_of(column := data.find(name, "input.items"))
        kind = kind.value_type if pa.types.is_list(kind) and spec.layout == "baskets" else pa.null()
        for each in fields:
            kind = kind[each].type if pa.types.is_struct(kind) and each in kind.names else pa.null()
        if pa.types.is_null(kind) or pa.types.is_nested(kind):
            raise InputError(
                f"input.items: {spec.items!r} is no text or number in an array of structs."
            )
        return column, tuple(fields)
    arrays = [column for column in free if pa.types.is_list(data.type_of(column))]
    if spec.items is None and "items" not in data.schema.names and len(arrays or free) == 1:
        column = (arrays or free)[0]
    else:
        column = data.find(spec.items or "items", "input.items")
    kind = data.type_of(column)
    if spec.layout == "baskets" and pa.types.is_list(kind):
        kind = kind.value_type
    elif spec.layout == "baskets" and not is_text(kind):
        raise InputError(
            "input.items holds a single item a row. Set input.layout: events and input.id."
        )
    if pa.types.is_nested(kind) or pa.types.is_binary(kind):
        raise InputError(
            f"input.items holds {data.type_of(column)}. The baskets layout takes an array of text "
            "or numbers, or COLUMN.FIELD for an array of structs; the events layout takes one "
            "text or number a row."
        )
    return column, ()


def _find_brackets(head: pa.RecordBatch, spec: Input) -> str | None:
    """Those of `BRACKETS` that enclose nearly every cell of the item column, if any do."""
    texts = [text.strip() for text in head[0].filter(pc.not_equal(head[0], "")).to_pylist()]
    for brackets in BRACKETS if spec.separator in (None, ",") else ():
        if sum(text[:1] + text[-1:] == brackets for text in texts) > 0.9 * len(texts):
            return brackets
    return None


def check_item_columns(names: Sequence[str]) -> None:
    """Beside Item1 to ItemN, another column would be moved about as if it held an item."""
    stems = Counter(re.sub(r"\d+$", "#", folded(name)) for name in names)
    (stem, count), *_ = stems.most_common() or [("", 0)]
    others = [name for name in names if folded(name) and re.sub(r"\d+$", "#", folded(name)) != stem]
    if stem.endswith("#") and count > 1 and others:
        raise InputError(
            f"The column {others[0]!r} does not look like the columns of items. Name it in "
            "input.id, output.keep or output.drop."
        )


def _check_head(head: pa.RecordBatch, separator: str, stated: bool) -> None:
    lines, *ids = head.drop_null().columns
    if ids:
        ids = [id.cast(pa.string()) for id in ids if not pa.types.is_nested(id.type)]
        keys = pc.binary_join_element_wise(*ids, "", "\0").to_pylist() if ids else []
        check_not_events(lines.to_pylist(), keys, separator, stated)
    check_separator(as_text(lines).to_pylist(), separator, stated, is_column=True)


def _over_columns(data: Description, items: list[str], matching: Matching) -> Layout:
    if not items:
        raise InputError(f"The {data.spec.layout} layout needs columns of items; there are none.")
    for column in items:
        if pa.types.is_nested(data.type_of(column)):
            raise InputError(f"Column {data.names[column]!r} is no item. Name it in output.keep.")
    if data.spec.layout == "onehot":
        names = data.names
        return OneHot({column: names[column] for column in items})
    check_item_columns([name for column, name in data.names.items() if column in items])
    kinds = {data.type_of(column) for column in items}
    if len(kinds) > 1 and not all(pa.types.is_integer(k) or pa.types.is_floating(k) for k in kinds):
        raise InputError(
            "The columns of items differ in type. Name the others in input.id, output.keep or "
            "output.drop."
        )
    return Wide(items, pa.float64() if len(kinds) > 1 else kinds.pop(), matching)
