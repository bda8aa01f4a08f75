"""What other columns say of each item: its value, whether it must stay, and its groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Floats, Mask
from hcrs_spark.config.model import Config
from hcrs_spark.data.arrow import to_mask
from hcrs_spark.data.block import Block
from hcrs_spark.data.columns import Path, folded
from hcrs_spark.data.matching import Matching
from hcrs_spark.data.roles import Roles
from hcrs_spark.data.values import as_numbers
from hcrs_spark.errors import InputError

LARGEST_VALUE = 1e30  # sums of many must still be finite in 32 bits


@dataclass(frozen=True)
class Field:
    """A column that the config names, or a field in one."""

    path: Path
    key: str  # of the config
    name: str

    @staticmethod
    def of(name: str, key: str, roles: Roles) -> Field:
        is_whole = folded(name) in map(folded, roles.names.values())
        column, *fields = [name] if is_whole else name.split(".")
        return Field((roles.description.find(column, key), *fields), key, name)

    def by_cell(self, roles: Roles, batch: pa.RecordBatch) -> pa.Array:
        values = roles.layout.by_cell(batch, self.path[:1]).get(self.path)
        if values is None or pa.types.is_nested(values.type):
            raise InputError(f"{self.key}: {self.name!r} has no single value for each item")
        return values

    def numbers(self, roles: Roles, batch: pa.RecordBatch) -> Floats:
        values = self.by_cell(roles, batch)
        numbers = as_numbers(values)
        unread = values.filter(pa.array(~np.isfinite(numbers)))
        blanks = Matching(True, missing=["NA", "NULL", "null", "NaN", "nan"]).encode(unread)[0]
        if len(blanks):
            raise InputError(f"{self.key}: {self.name!r} has values that are no numbers")
        return np.nan_to_num(numbers)

    def equals(self, wanted: str, roles: Roles, batch: pa.RecordBatch) -> Mask:
        matching = Matching(roles.loose_matching.fold_case)
        names, places = matching.encode(self.by_cell(roles, batch))
        found = pc.equal(names, matching.typed([wanted])[0])
        return np.asarray(np.append(to_mask(found), False)[places])


def product_of(fields: Sequence[Field], roles: Roles, batch: pa.RecordBatch) -> Floats:
    return np.asarray(np.prod([each.numbers(roles, batch) for each in fields], axis=0))


@dataclass(frozen=True)
class Meanings:
    cost: Sequence[Field] = ()
    pinned: Sequence[tuple[Field, str]] = ()
    groups: Mapping[tuple[str, str], Field] = field(default_factory=dict)  # by group and value

    @staticmethod
    def of(config: Config, roles: Roles) -> Meanings:
        return Meanings(
            [Field.of(name, "cost", roles) for name in config.cost],
            [
                (Field.of(name, "never_delete_rows", roles), value)
                for name, values in config.never_delete_rows.items()
                for value in values
            ],
            {
                (key, value): Field.of(group.column or "", f"groups.{key}.column", roles)
                for key, group in config.groups.items()
                for value in group.value
            },
        )

    @property
    def columns(self) -> list[str]:
        fields = *self.cost, *(each for each, _ in self.pinned), *self.groups.values()
        return [each.path[0] for each in fields]

    def applied(self, block: Block, roles: Roles, batch: pa.RecordBatch) -> tuple[Block, list[int]]:
        """Also returns the number of cells that each entry of `pinned` matches."""
        value, matches = None, []
        if self.cost or self.pinned:
            value = np.zeros(len(block.places), np.float32)
        if value is not None and self.cost:
            value[:] = np.minimum(np.abs(product_of(self.cost, roles, batch)), LARGEST_VALUE)
        for column, wanted in self.pinned:
            assert value is not None
            value[found := column.equals(wanted, roles, batch)] = np.inf
            matches.append(int(found.sum()))
        members = {
            key: np.bincount(
                block.places[column.equals(key[1], roles, batch)], minlength=len(block.names) + 1
            )[:-1]
            > 0
            for key, column in self.groups.items()
        }
        return replace(block, value=value, members=members), matches
