"""SPMF's text: a basket of numbers a line, @ITEM lines that name them, and comments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.config.model import Input, Output
from hcrs_spark.data.roles import Description
from hcrs_spark.errors import InputError
from hcrs_spark.formats.base import Chunks, Files, Format
from hcrs_spark.formats.chunks import head_of, lines_of
from hcrs_spark.formats.lines import Lines

MARKED = "^[#%@]"
ITEM, HEADER = "@ITEM=", "@CONVERTED_FROM_TEXT"
# What cannot be a basket whose first item begins with a mark.
SURELY_NO_BASKET = r"^(@[A-Z_]+(=.*)?|[#%]+\s*|[#%]+\s.*\pL.*|[#%][#%=*\s-]+)\s*$"


@dataclass(frozen=True)
class Spmf(Lines):
    item_names: Mapping[str, str] = field(default_factory=dict)

    name = "spmf"
    extensions = (".txt", ".spmf")

    @staticmethod
    def recognises(spec: Input, files: Files) -> bool:
        """Elsewhere a line that starts with # or @ may be a basket of hashtags, and is kept."""
        head = head_of(files.first_bytes())
        baskets = [line for line in head if not re.match(MARKED, line)]
        numbers = re.sub(r"[\s-]", "", "".join(baskets)).isdigit()
        declared = any(line.startswith((ITEM, HEADER)) for line in head)
        return declared or (spec.format is None and numbers and len(baskets) < len(head))

    @classmethod
    def open(cls, spec: Input, output: Output, files: Files) -> Format:
        names: dict[str, str] = {}
        for line in (line for found in files.survey(_item_lines) for line in found):
            number, _, name = map(str.strip, line.removeprefix(ITEM).partition("="))
            if names.setdefault(number, name or number) != (name or number):
                raise InputError(f"The input's @ITEM lines give item {number} two names.")
        lines = super().open(spec, output, files)
        assert isinstance(lines, Spmf)
        return replace(lines, item_names=names)

    def describe(self, partitioned_by: Sequence[str]) -> Description:
        return replace(super().describe(partitioned_by), item_names=self.item_names)

    def _baskets(self, lines: pa.Array) -> pa.Array:
        is_marked = pc.match_substring_regex(lines, MARKED)
        surely = pc.match_substring_regex(lines.filter(is_marked), SURELY_NO_BASKET)
        if self.spec.format != self.name and surely.false_count:
            raise InputError(
                "a line starts with #, % or @. Set input.format: spmf if such lines are comments, "
                "or input.format: text if they are baskets"
            )
        return lines.filter(pc.invert(is_marked))

    def preamble(self, released: pa.Schema) -> list[str]:
        names = [f"{ITEM}{number}={name}" for number, name in self.item_names.items()]
        return [HEADER, *names] if names else []


def _item_lines(chunks: Chunks) -> list[str]:
    parts = (lines_of(chunk) for chunk in chunks if ITEM.encode() in chunk)
    return [
        line for lines in parts for line in lines.filter(pc.starts_with(lines, ITEM)).to_pylist()
    ]
