"""Find a property of the kept columns that holds in the source and breaks in changed transactions.

Each column gives a transaction a few features: its value or, where that varies among the
transaction's rows, its first and last value, extremes, mean, sum and so on. A property is that one
feature is a constant, differs from another by a constant, or follows closely from another. This
needs no formula for the column, so it also finds running totals, shares, fees and rounded gaps.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc

from hcrs_spark.algorithms.arrays import Floats, Mask
from hcrs_spark.data.cell_sample import CellSample

MIN_SOURCE_COUNT, MIN_HOLDING_SHARE = 20, 0.95
# A property is broken in so many changed transactions, so large a share of them, so many times the
# source's own rate, and beyond chance.
MIN_BROKEN_COUNT, MIN_BROKEN_SHARE, MIN_BROKEN_RATIO, MAX_P_VALUE = 4, 0.05, 8, 1e-6
# One feature follows from another if, among so many neighbours by that other, its range is
# typically at most this fraction of its whole range.
NEIGHBOUR_COUNT, MAX_RELATIVE_WIDTH = 7, 0.15
TOLERANCE = 0.0051  # rounding to cents
MAX_PRODUCT_COLUMNS = 8
ITEM_COUNT = "the number of items"


@dataclass(frozen=True)
class _Feature:
    columns: tuple[str, ...]  # from which it is computed
    description: str
    values: Floats  # by transaction: the unchanged ones, the changed ones before, and after


def find_broken_invariants(
    unchanged: CellSample, before: CellSample, after: CellSample, checked: Collection[str]
) -> dict[str, str]:
    """For each of the `checked` columns that shows the changed transactions: the property."""
    if len(unchanged) + len(before) < MIN_SOURCE_COUNT or not len(before):
        return {}
    source, found = CellSample.concat([unchanged, before]), dict[str, str]()
    # A column that depends on the item alone tells nothing that the items do not.
    checked = [name for name in checked if not source.depends_on_item(name)]
    for name in checked:
        if _loses_first_row_value(source, after, name):
            found[name] = f"{name!r} is filled in each transaction's first row"
    with np.errstate(all="ignore"):
        features = list(_compute_features(CellSample.concat([source, after]), source))
        test = _PropertyTest(len(unchanged), len(before))
        targets = [f for f in features if len(f.columns) == 1 and f.columns[0] in checked]
        for target in targets:
            if test.is_broken_constant(target.values):
                found.setdefault(target.columns[0], f"{target.description} is constant")
        for other, target in product(features, targets):
            if (
                target is not other
                and target.columns[0] not in found
                and test.is_broken_relation(target.values, other.values)
            ):
                found[target.columns[0]] = f"{target.description} follows from {other.description}"
    return found


def _loses_first_row_value(source: CellSample, after: CellSample, name: str) -> bool:
    """One changed transaction is enough here: the source alone shows that this is no accident."""
    is_filled = source.hashes[name] != 0
    return bool(
        is_filled[source.offsets[:-1]].all()
        and is_filled.mean() ** len(source) < MAX_P_VALUE
        and not after.hashes[name][after.offsets[:-1]].all()
    )


def _compute_features(sample: CellSample, source: CellSample) -> Iterator[_Feature]:
    starts, lasts, owners = sample.offsets[:-1], sample.offsets[1:] - 1, sample.owners
    item_counts = np.add.reduceat((sample.items != 0) * 1.0, starts)
    yield _Feature((), ITEM_COUNT, item_counts)
    numeric = {}
    for name, hashes in sample.hashes.items():
        numbers, is_filled = sample.numbers[name], (hashes != 0) * 1.0
        is_numeric = np.isfinite(numbers).sum() >= MIN_HOLDING_SHARE * max(is_filled.sum(), 1)
        # Equal texts get equal numbers, which is all that a constant or a lookup needs.
        values = numbers if is_numeric else np.where(is_filled, hashes >> np.uint64(32), np.nan)
        described = {"its value": np.fmax.reduceat(values, starts)}
        if not is_filled.all():
            described["whether it is filled"] = is_filled[starts]
        if source.varies_within_transactions(name):
            filled_counts = np.add.reduceat(is_filled, starts)
            described = {
                "its first value": values[starts],
                "its last value": values[lasts],
                "whether its first row is filled": is_filled[starts],
                "whether its last row is filled": is_filled[lasts],
                "the number of its filled rows": filled_counts,
            }
            if is_numeric:
                sums = np.add.reduceat(np.nan_to_num(values), starts)
                low, high = (end.reduceat(values, starts) for end in (np.fmin, np.fmax))
                described |= {"its sum": sums, "its lowest value": low, "its highest value": high}
                described |= {"its range": high - low, "its mean": sums / filled_counts}
                numeric[name] = np.nan_to_num(values)
        for description, by_transaction in described.items():
            yield _Feature(
                (name,),
                description.replace("its", f"{name!r}'s", 1).replace(" it ", f" {name!r} "),
                by_transaction,
            )
    for first, second in combinations(list(numeric)[:MAX_PRODUCT_COLUMNS], 2):
        sums = np.bincount(owners, numeric[first] * numeric[second]).astype(np.float64)
        yield _Feature((first, second), f"the sum of {first!r} times {second!r}", sums)


@dataclass(frozen=True)
class _PropertyTest:
    """Arrays are laid out as `_Feature.values`. NaN is a missing value, and fits any property."""

    unchanged_count: int
    changed_count: int

    @property
    def _source_count(self) -> int:
        return self.unchanged_count + self.changed_count

    def is_broken_constant(self, values: Floats) -> bool:
        source = values[: self._source_count]
        if len(source := source[np.isfinite(source)]) < MIN_SOURCE_COUNT:
            return False
        deviation = np.abs(values - np.median(source))
        # Rounded terms, such as shares of a total, add up to their constant only nearly.
        tolerance = max(TOLERANCE, 0.02 * abs(np.median(source)) * bool((source % 1).any()))
        tolerance = min(
            tolerance, max(TOLERANCE, 3 * np.nanquantile(deviation[: self._source_count], 0.9))
        )
        return self._is_broken(deviation > tolerance)

    def is_broken_relation(self, target: Floats, other: Floats) -> bool:
        before, after = (
            slice(self.unchanged_count, self._source_count),
            slice(self._source_count, None),
        )
        if all(np.array_equal(v[before], v[after], equal_nan=True) for v in (target, other)):
            return False
        return (
            self._is_broken_difference(target - other)
            or self._is_broken_line(target, other)
            or self._is_broken_function(target, other)
        )

    def _is_broken_line(self, target: Floats, other: Floats) -> bool:
        """As a fee or a tax is, up to rounding. The slope is a median, so outliers do not count."""
        known = np.flatnonzero(np.isfinite(target + other)[: self._source_count])
        known = known[np.argsort(other[known], kind="stable")]
        low, high = known[: len(known) // 2], known[len(known) - len(known) // 2 :]
        slopes = (target[high] - target[low]) / (other[high] - other[low])
        if len(known) < MIN_SOURCE_COUNT or not len(slopes := slopes[np.isfinite(slopes)]):
            return False
        residuals = target - np.median(slopes) * other
        deviation = np.abs(residuals - np.median(residuals[known]))
        tolerance = max(TOLERANCE, 3 * np.quantile(deviation[known], 0.9))
        spread = np.ptp(np.quantile(target[known], [0.1, 0.9]))
        return bool(tolerance <= MAX_RELATIVE_WIDTH * spread) and self._is_broken(
            deviation > tolerance
        )

    def _is_broken_difference(self, difference: Floats) -> bool:
        source = difference[: self._source_count]
        if len(source := source[np.isfinite(source)]) < MIN_SOURCE_COUNT:
            return False
        return self._is_broken(np.abs(difference - np.median(source)) > TOLERANCE)

    def _is_broken_function(self, target: Floats, other: Floats) -> bool:
        """By nearest neighbours. They come from every other transaction, and predict the rest."""
        halves = np.arange(self._source_count) % 2
        halves = np.append(halves, halves[self.unchanged_count :])
        is_known = np.isfinite(target) & np.isfinite(other)
        is_source, violations = (
            np.arange(len(target)) < self._source_count,
            np.zeros(len(target), np.bool_),
        )
        for half in (0, 1):
            fitted = np.flatnonzero(is_known & is_source & (halves != half))
            if len(fitted) < MIN_SOURCE_COUNT:
                return False
            fitted = fitted[np.argsort(other[fitted], kind="stable")]
            windows = np.sort(sliding_window_view(target[fitted], NEIGHBOUR_COUNT))
            low, high = windows[:, 1], windows[:, -2]  # one outlier on each side does not count
            if not np.median(high - low) <= MAX_RELATIVE_WIDTH * np.ptp(
                np.quantile(target[fitted], [0.02, 0.98])
            ):
                return False
            tested, keys = np.flatnonzero(is_known & (halves == half)), other[fitted]
            first, last = (np.searchsorted(keys, other[tested], side) for side in ("left", "right"))
            index = np.clip((first + last - NEIGHBOUR_COUNT) // 2, 0, len(windows) - 1)
            margin = TOLERANCE + (high - low)[index]
            is_outside = (target[tested] < low[index] - margin) | (
                target[tested] > high[index] + margin
            )
            # Beyond the source's range, the neighbours say nothing.
            violations[tested] = (
                is_outside & (other[tested] >= keys[0]) & (other[tested] <= keys[-1])
            )
        return self._is_broken(violations)

    def _is_broken(self, violations: Mask) -> bool:
        source, after = violations[: self._source_count], violations[self._source_count :]
        before = source[self.unchanged_count :]
        broken_count = int((after & ~before).sum())
        source_rate = max((source.sum() + 1) / (len(source) + 1), before.mean())
        min_share = max(MIN_BROKEN_SHARE, MIN_BROKEN_RATIO * source_rate)
        return bool(
            source.mean() <= 1 - MIN_HOLDING_SHARE
            and broken_count >= max(MIN_BROKEN_COUNT, min_share * len(after))
            and bdtrc(broken_count - 1, len(after), source_rate) < MAX_P_VALUE
        )
