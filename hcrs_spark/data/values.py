"""A column's values as text, as numbers and as hashes, whatever their type."""

import re
import unicodedata
from contextlib import suppress
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Floats, Hashes, offsets_of
from hcrs_spark.algorithms.hashing import hash_texts, scramble, sums_of
from hcrs_spark.data.arrow import bytes_of, changed_where, is_text, lengths_of, to_mask

# JSON's numbers and booleans travel as text behind this mark, so that they are released as written.
LITERAL = "\x1f"
SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!")
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
CLOCK = re.compile(r"(?<!\d)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?")
DURATION = re.compile(r"P(?:0D)?T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")
AMOUNT = re.compile(r"[^\w-]*(-?\d[\d.,]*)\D*|.*\D(\d+)")


def as_text(values: pa.Array) -> pa.Array:
    """A number has one text, whichever type or format held it."""
    if isinstance(values.type, pa.BaseExtensionType):
        return as_text(values.storage)
    if pa.types.is_binary(values.type) or pa.types.is_fixed_size_binary(values.type):
        return pa.array([value and value.hex() for value in values.to_pylist()], pa.string())
    if pa.types.is_nested(values.type):
        return pa.array([value and repr(value) for value in values.to_pylist()], pa.string())
    if is_text(values.type):
        if not pc.starts_with(values, LITERAL).true_count:
            return values
        fraction = pc.match_substring_regex(
            values, rf"^{LITERAL}-?\d+(\.\d+|(\.\d+)?[eE][+-]?\d+)$"
        )
        bare = pc.utf8_ltrim(values, LITERAL)
        return changed_where(bare, fraction, lambda some: as_text(some.cast(pa.float64())))
    texts = values.cast(pa.string())
    if not pa.types.is_floating(values.type):
        return texts
    # pandas stores whole numbers so, and Arrow would write a barcode with an exponent.
    whole = pc.and_(pc.equal(pc.trunc(values), values), pc.less(pc.abs(values), 2.0**53))
    texts = pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(pa.string()), texts)
    return pc.if_else(pc.is_nan(values), None, texts)


def as_name(values: pa.Array) -> pa.Array:
    """Trimmed text. pandas writes 102 as 102.0 in any column that has a blank."""
    texts = pc.utf8_trim_whitespace(as_text(values))
    if not is_text(values.type) or not (bytes_of(texts)[1] == ord(".")).any():
        return texts
    is_whole = pc.match_substring_regex(texts, r"^-?\d+\.0+$")
    return changed_where(texts, is_whole, lambda some: pc.utf8_rtrim(pc.utf8_rtrim(some, "0"), "."))


def as_numbers(values: pa.Array) -> Floats:
    """Times become seconds, and what is no number NaN. Meant for samples: text may be slow."""
    if pa.types.is_temporal(values.type) and hasattr(values.type, "unit"):
        ticks = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32())
        return as_numbers(ticks) / PER_SECOND[values.type.unit]
    values = as_text(values) if is_text(values.type) or pa.types.is_date(values.type) else values
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return np.array(values.cast(pa.float64(), safe=False).fill_null(np.nan))
    if not is_text(values.type):
        return np.full(len(values), np.nan)
    coded = values.fill_null("").dictionary_encode()
    return np.array([*map(_number_in, coded.dictionary.to_pylist())])[coded.indices.to_numpy()]


def _number_in(text: str) -> float:
    """As in 10:15:30, $1,200.50, 2,55 and the last part of 536365-3."""
    text = unicodedata.normalize("NFKC", text)
    if clock := CLOCK.search(text) or DURATION.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2] or 0) + float(clock[3] or 0)
    if re.fullmatch(r"\d{4}-[01]\d-[0-3]\d", text):
        with suppress(ValueError):
            return 86_400 * date.fromisoformat(text).toordinal()
    if not (found := len(text) < 100 and AMOUNT.fullmatch(text)):
        return np.nan
    digits = found[1] or found[2]
    if re.search(r",(\d\d?|\d{4,})$", digits):
        digits = digits.replace(".", "").replace(",", ".")
    return float(digits.replace(",", "")) if digits.count(".") < 2 else np.nan


def hash_names(names: pa.Array) -> Hashes:
    return hash_texts(*bytes_of(names))


def hash_values(values: pa.Array) -> Hashes:
    """0 for null, NaN and empty text, which formats do not all tell apart."""
    kind = values.type
    if pa.types.is_map(kind):
        return hash_values(values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if isinstance(kind, pa.BaseExtensionType):
        return hash_values(values.storage)
    present = to_mask(pc.invert(values.is_null(nan_is_null=True)))
    if pa.types.is_list(kind):
        offsets = offsets_of(lengths := lengths_of(values))
        place = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
        hashes = sums_of(scramble(hash_values(values.flatten()) + scramble(place)), offsets)
    elif pa.types.is_struct(kind):
        odd = hash_names(pa.array([field.name for field in kind], pa.string())) | np.uint64(1)
        parts = (hash_values(part) * factor for part, factor in zip(values.flatten(), odd))
        hashes = sum(parts, np.zeros(len(values), np.uint64))
    elif pa.types.is_primitive(kind) and kind.bit_width >= 8:
        bits = np.frombuffer(values.buffers()[1] or b"", f"u{kind.bit_width // 8}")
        hashes = scramble(bits[values.offset :][: len(values)])
    else:
        is_bytes = pa.types.is_binary(kind) or pa.types.is_fixed_size_binary(kind)
        offsets, data = bytes_of(values.cast(pa.binary()) if is_bytes else as_text(values))
        hashes, present = hash_texts(offsets, data), present & (np.diff(offsets) > 0)
    return hashes * present
