"""The keys by which rows are known to belong to one transaction."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Hashes
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.algorithms.xxhash import xxhash64
from hcrs_spark.config.model import Input
from hcrs_spark.data.arrow import bytes_of, to_mask
from hcrs_spark.data.columns import CHECK, KEY
from hcrs_spark.data.layouts.base import Layout
from hcrs_spark.data.values import SPREADSHEET_ERRORS, as_name, as_text, hash_names
from hcrs_spark.errors import InputError

# As R, databases, pandas and trackers write "no id". Such rows would pass for one transaction.
USUAL_MISSING = [
    *("NA", "N/A", "#N/A", "<NA>", "NULL", "null", "\\N", "NaN", "nan", "None", "-1", "-"),
    *("undefined", "(not set)", "(null)", "00000000-0000-0000-0000-000000000000"),
    *SPREADSHEET_ERRORS,
]
# 0 is a real id too, unless it has so many rows, and so many times the mean of the other ids.
MIN_ZERO_ROWS, MIN_ZERO_RATIO = 30, 20
# A spreadsheet shows a long number as 1.30001E+15, and stores only its first 15 digits.
SCIENTIFIC = r"^-?\d([.,]\d+)?[eE]\+\d\d$"
LONG_NUMBER, TRUNCATED, HAS_LAST_DIGIT = r"^\d{16,}$", r"^\d{15}0+$", r"^\d{14}[1-9]"
MIN_TRUNCATED_IDS = 10
TOTAL = r"(?i)^(grand |sub)?(totals?|sum):?$"
TIME_OR_AMOUNT = r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*|\d\d?:\d\d\b.*|-?\d+[.,]\d*[1-9]\d*)$"


@dataclass(frozen=True)
class Ids:
    names: Mapping[str, str]  # column -> the user's name
    spec: Input

    def keyed(self, batch: pa.RecordBatch, first_row: int | None) -> pa.RecordBatch:
        """The rows that have an id, with KEY and CHECK. `first_row` is for messages."""
        texts, absent = [], np.zeros(len(batch), np.bool_)
        missing = USUAL_MISSING if self.spec.missing is None else self.spec.missing
        for column, name in self.names.items():
            texts.append(_as_id(batch[column]))
            lacking = to_mask(pc.is_in(texts[-1], pa.array(["", *missing])))
            if lacking.any():
                self._allow(name, texts[-1], lacking, first_row)
            if not pa.types.is_integer(batch[column].type):
                _check_not_rounded(name, texts[-1])
            if self.spec.missing is None and len(self.names) == 1:
                _check_zero_id(name, texts[-1])
            if (
                self.spec.layout == "onehot"
                and pc.match_substring_regex(texts[-1], TOTAL).true_count
            ):
                raise InputError(
                    "it has a row of totals, which would show the deletions; remove it"
                )
            absent |= lacking
        text = pc.binary_join_element_wise(*texts, "\0") if texts[1:] else texts[0]
        keyed = batch.append_column(KEY, pa.array(xxhash64(*bytes_of(text))))
        keyed = keyed.append_column(CHECK, pa.array(hash_names(text).astype(np.uint32)))
        return keyed.filter(pa.array(~absent)) if absent.any() else keyed

    def _allow(
        self, name: str, texts: pa.Array, lacking: np.ndarray, first_row: int | None
    ) -> None:
        dropping = self.spec.missing_id == "drop"
        if dropping and self.spec.missing is None:
            lacking = lacking & to_mask(pc.not_equal(texts, ""))
        if (dropping and self.spec.missing is not None) or not lacking.any():
            return
        row = int(lacking.argmax())
        where, value = f"row {first_row + row}: " if first_row else "", texts[row].as_py()
        if value and self.spec.missing is None:
            in_yaml = value if value.isalnum() else json.dumps(value)
            raise InputError(
                f"{where}the id column {name!r} has {value}. If that means no id, set "
                f"input.missing: [{in_yaml}] and input.missing_id: drop; if it is one, set "
                "input.missing: []"
            )
        raise InputError(
            f"{where}the id column {name!r} is empty. Check input.id or, to leave such rows out, "
            "set input.missing_id: drop"
        )


def _check_not_rounded(name: str, texts: pa.Array) -> None:
    offsets, data = bytes_of(texts)
    is_rounded = (data == ord("+")).any() and pc.match_substring_regex(texts, SCIENTIFIC).true_count
    if not is_rounded and np.diff(offsets).max(initial=0) > 15:
        ids = texts.filter(pc.match_substring_regex(texts, LONG_NUMBER)).unique()
        is_rounded = (
            len(ids) >= MIN_TRUNCATED_IDS
            and not pc.match_substring_regex(ids, TRUNCATED).false_count
            and pc.match_substring_regex(ids, HAS_LAST_DIGIT).true_count
        )
    if is_rounded:
        raise InputError(
            f"the id column {name!r} has numbers that were rounded, as in 1.30001E+15 or to 15 "
            "digits, so different transactions would merge. Export the column as text"
        )


def _check_zero_id(name: str, texts: pa.Array) -> None:
    if (zero_count := pc.equal(texts, "0").true_count) < MIN_ZERO_ROWS:
        return
    other_count = len(texts.unique()) - 1
    if other_count >= MIN_ZERO_RATIO and zero_count * other_count > MIN_ZERO_RATIO * (
        len(texts) - zero_count
    ):
        raise InputError(
            f"the id column {name!r} has 0 in {zero_count:,} of {len(texts):,} rows. If that "
            "means no id, set input.missing: [0] and input.missing_id: drop; if it is one, set "
            "input.missing: []"
        )


def can_be_id(kind: pa.DataType) -> bool:
    types = pa.types
    return not (types.is_nested(kind) or types.is_temporal(kind) or types.is_boolean(kind))


def is_id_like(sample: pa.RecordBatch, layout: Layout, column: str) -> bool:
    """One value a transaction, and neither a time nor an amount."""
    texts = _as_id(sample[column])
    if pc.match_substring_regex(texts, TIME_OR_AMOUNT).true_count > len(texts) / 2:
        return False
    keys, owners = group_keys(sample[column], None), layout.owners(layout.cells(sample).lengths)
    pairs = np.unique(scramble(owners[keys != 0]) + keys[keys != 0])
    return bool(len(pairs) <= 1.1 * len(np.unique(owners[keys != 0])))


def group_keys(values: pa.Array, missing: Sequence[str] | None) -> Hashes:
    """A hash of each value as an id; 0 where there is none."""
    texts = _as_id(values)
    absent = pc.is_in(texts, pa.array(["", *(USUAL_MISSING if missing is None else missing)]))
    return hash_names(texts) * ~to_mask(absent)


def _as_id(values: pa.Array) -> pa.Array:
    """As text, so that an id gives the same key in any format."""
    if pa.types.is_timestamp(values.type):
        # As local time, an hour of each autumn would come twice.
        micros = values.cast(pa.timestamp("us", values.type.tz), safe=False)
        rest = as_text(pc.nanosecond(values))
        rest = pc.if_else(pc.equal(rest, "0"), "", pc.utf8_replace_slice(rest, 0, 0, "."))
        values = pc.binary_join_element_wise(as_text(micros.cast(pa.int64())), rest, "")
    return as_name(values).fill_null("")
