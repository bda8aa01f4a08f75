"""Read the column that orders events, as integers that sort in the same way in every release."""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hcrs_spark.algorithms.arrays import Counts
from hcrs_spark.data.arrow import is_text, to_mask
from hcrs_spark.data.values import PER_SECOND, as_text
from hcrs_spark.errors import InputError

NANOS = PER_SECOND["ns"]
EXACT = 2**53  # up to here a float holds every whole number
NUMBER = r"^[+-]?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?$"
THOUSANDS = r"^[+-]?[1-9]\d?\d?,\d{3}$"
CLOCK = (
    r"^(?P<day>|.*?\D)(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d)(?:[.,](?P<part>\d+))?)?(?P<rest>.*)$"
)
# As in 5/1/2026, which is in May or in January.
EITHER_WAY = r"(?:^|[^\d/.-])(?P<first>\d\d?)[/.-](?P<second>\d\d?)[/.-]\d\d"
HOURS_AHEAD = {
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2,
    "EEST": 3,
}  # fmt: skip
UNREADABLE = "input.order has a value that is no number and no time, or mixes the two"


def as_times(values: pa.Array, day_first: bool | None) -> Counts:
    """A time without a zone is taken to be in UTC."""
    if is_text(values.type):
        values = pc.utf8_trim_whitespace(as_text(values))
        values = pc.if_else(pc.equal(values, ""), None, values)
    if values.is_null(nan_is_null=True).true_count:
        raise InputError("a row has no value for input.order; fill it in, or leave the row out")
    try:
        return _sortable(_numbers(values, bool(day_first)))
    except pa.ArrowException, ValueError, OverflowError:
        raise InputError(UNREADABLE) from None


def _numbers(values: pa.Array, day_first: bool) -> np.ndarray:
    kind = values.type
    if pa.types.is_date(kind):
        values, kind = values.cast(pa.timestamp("s")), pa.timestamp("s")
    if pa.types.is_temporal(kind):
        ticks = values.view(pa.int64() if kind.bit_width == 64 else pa.int32()).cast(pa.int64())
        return np.asarray(pc.multiply_checked(ticks, NANOS // PER_SECOND[kind.unit]))
    if not is_text(kind):
        return np.asarray(values if pa.types.is_integer(kind) else values.cast(pa.float64(), False))
    if not pc.utf8_is_digit(values).false_count:
        return np.asarray(values.cast(pa.int64()))
    if not (numbers := pc.match_substring_regex(values, NUMBER)).false_count:
        if pc.match_substring_regex(values, THOUSANDS).true_count:
            raise InputError("input.order has a number such as 1,026; write it as 1026 or 1.026")
        return np.asarray(pc.replace_substring(values, ",", ".").cast(pa.float64()))
    if numbers.true_count:
        raise ValueError
    coded = values.dictionary_encode()
    texts, times = coded.dictionary, np.zeros(len(coded.dictionary), np.int64)
    if (has_clock := to_mask(pc.match_substring(texts, ":"))).any():
        times[has_clock] = _clock_times(texts.filter(has_clock), day_first)
    times[~has_clock] = [
        _instant(t, day_first) * NANOS for t in texts.filter(~has_clock).to_pylist()
    ]
    return np.asarray(times[coded.indices.to_numpy()])


def _sortable(numbers: np.ndarray) -> Counts:
    """The bits of a float and, above EXACT, a step for each whole number. So 3 equals 3.0."""
    size = np.abs(numbers)
    if not (size < 4.3e18).all():
        raise InputError("input.order has a number above 4.3e18, or a time after the year 2100")
    beyond = np.maximum(size.astype(np.int64) - EXACT, 0)
    bits = np.minimum(size, EXACT).astype(np.float64).view(np.int64) + beyond
    return np.where(numbers < 0, -bits, bits)


def _clock_times(texts: pa.Array, day_first: bool) -> Counts:
    """The clock is read by Arrow, and the few different texts around it by dateutil."""
    parts = pc.extract_regex(texts, CLOCK)
    if parts.null_count:
        raise ValueError
    day, *clock, part, rest = parts.flatten()
    hours, minutes, seconds = (np.array(_joined("0", each).cast(pa.int64())) for each in clock)
    is_bare, is_short = (to_mask(pc.equal(each, "")) for each in (day, clock[2]))
    if (hours > 24)[is_short | ~is_bare].any() or len(set(is_short[is_bare].tolist())) > 1:
        raise InputError("input.order has a time such as 59:52 that may be minutes; write 0:59:52")
    hours[to_mask(pc.match_substring_regex(rest, r"(?i)^\s*[ap]\.?m"))] %= 12
    day = pc.replace_substring_regex(day, r"^\[|[T:,]\s*$", "")
    around = _joined(day, " 01:00", pc.utf8_rtrim(rest, "]")).dictionary_encode()
    starts = np.array([_instant(text, day_first) - 3600 for text in around.dictionary.to_pylist()])
    whole = starts[around.indices.to_numpy()] + 3600 * hours + 60 * minutes + seconds
    nanos = pc.utf8_slice_codeunits(pc.utf8_rpad(part, 9, "0"), 0, 9).cast(pa.int64())
    return np.asarray(pc.add(pc.multiply_checked(pa.array(whole), NANOS), nanos))


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _instant(text: str, day_first: bool) -> int:
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int:
        if offset is None and name and name not in HOURS_AHEAD:
            raise InputError("input.order has an unknown time zone; write it as +01:00")
        return 3600 * HOURS_AHEAD.get(name or "", 0) if offset is None else offset

    either_way = re.search(EITHER_WAY, text)
    # dateutil reads GMT+1 as an hour behind, which nobody means by it.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)|\(.*\)$", "", text)
    start = datetime(1970, 1, 1, tzinfo=UTC)
    time = parser.parse(text, default=start, dayfirst=day_first and bool(either_way), tzinfos=zone)
    if either_way and time.day != int(either_way["first" if day_first else "second"]):
        raise InputError("input.order has a date that does not fit input.day_first")
    if time.year == start.year and "70" not in text and not text.startswith(" 01:00"):
        raise InputError("input.order has a date without a year")
    return int(time.timestamp())


def date_readings(values: pa.Array) -> Counts:
    """Of the dates such as 5/1/2026: those that need the day first, or second, and that differ."""
    first, second = (
        np.array(each.drop_null().cast(pa.int64()))
        for each in pc.extract_regex(values.unique(), EITHER_WAY).flatten()
    )
    return np.array([(first > 12).sum(), (second > 12).sum(), (first != second).sum()])
