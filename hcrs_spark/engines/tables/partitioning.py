"""How a table's rows are partitioned, in Iceberg's terms, which include those of the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hcrs_spark.config.model import Output
from hcrs_spark.data.columns import folded
from hcrs_spark.errors import InputError

IDENTITY = "identity"


@dataclass(frozen=True)
class Partition:
    column: str
    transform: str = IDENTITY  # or day, bucket[16] and the like

    @staticmethod
    def from_sql(text: str) -> Partition:
        """As Spark describes one: `day`, `days(ts)`, `bucket(16, id)` or `truncate(id, 4)`."""
        call = re.fullmatch(r"(\w+?)s?\((?:(\d+), )?(.*?)(?:, (\d+))?\)", text)
        name, before, column, after = call.groups() if call else (IDENTITY, None, text, None)
        column = column[1:-1].replace("``", "`") if re.fullmatch("`.*`", column) else column
        return Partition(column, f"{name}[{before or after}]" if before or after else name)

    @property
    def sql(self) -> str:
        column = "`" + self.column.replace("`", "``") + "`"
        name, _, size = self.transform.rstrip("]").partition("[")
        if name == IDENTITY:
            return column
        return f"{name}({size}, {column})" if size else f"{name}s({column})"


def identities(partitions: Sequence[Partition]) -> list[str]:
    return [each.column for each in partitions if each.transform == IDENTITY]


def of_release(
    source: Sequence[Partition], columns: Sequence[str], output: Output
) -> list[Partition]:
    """A transform's column says more than its partitions do, so it is not released unasked."""
    for each in source:
        if each.column not in columns and folded(each.column) not in map(folded, output.drop):
            raise InputError(
                f"The table is partitioned by {each.sql}. To keep that, add {each.column!r} to "
                "output.keep; to release the table without it, add it to output.drop."
            )
    return [each for each in source if each.column in columns]
