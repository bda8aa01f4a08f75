"""Find columns that were computed from the rows of a transaction, and so would show a deletion.

Each test looks at transactions of several cells. It needs most of them to fit and, where a
constant column could fit by chance, several different values among those that do.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, permutations, product

import numpy as np
import pyarrow as pa

from hcrs_spark.algorithms.arrays import Counts, Floats, Hashes, Mask
from hcrs_spark.data.values import as_numbers, as_text, hash_values

FITTING_SHARE, FEWEST_FITS = 0.8, 3
CENT = 0.0051  # what rounding to cents can add for each term of a sum
UNITS = (
    1,
    1e2,
    1e3,
    1e6,
    1e9,
    1e-2,
    1e-3,
    1e-6,
    1e-9,
    1 / 60,
    1 / 3600,
    1 / 86_400,
)  # of time and of money
MOST_PAIRED_COLUMNS = 40

type Finding = tuple[str, str]  # a column, and what it does


@dataclass(frozen=True)
class Sample:
    """Whole transactions of two cells or more. Columns have a value for each cell."""

    offsets: Counts
    items: Hashes  # 0 for a blank
    kept: Mapping[str, pa.Array]  # by the user's name
    others: Mapping[str, pa.Array]  # not released or not checked, but a kept one may sum them
    rows: Counts | None = None  # each cell's row in the source, if it has one of its own
    total_rows: int = 0

    @cached_property
    def owners(self) -> Counts:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        read = {name: as_numbers(values) for name, values in {**self.others, **self.kept}.items()}
        finite = {name: np.where(np.isfinite(each), each, np.nan) for name, each in read.items()}
        return {name: each for name, each in finite.items() if not np.isnan(each).all()}

    def per_transaction(self, reduce: np.ufunc, values: Floats) -> Floats:
        return np.asarray(reduce.reduceat(values, self.offsets[:-1]))

    def sums(self, values: Floats) -> Floats:
        return self.per_transaction(np.add, np.nan_to_num(values))

    def spans(self, values: Floats) -> Floats:
        return self.per_transaction(np.fmax, values) - self.per_transaction(np.fmin, values)

    @cached_property
    def varying(self) -> dict[str, Floats]:
        found = [
            (name, each) for name, each in self.numbers.items() if (self.spans(each) > 0).any()
        ]
        return dict(found[-MOST_PAIRED_COLUMNS:])

    @cached_property
    def has_next(self) -> Mask:
        """For each cell but the last: is the next one in the same transaction?"""
        return np.diff(self.owners) == 0


def find_formulas(sample: Sample) -> dict[str, str]:
    """For each kept column that would show a deletion, what it does."""
    found: dict[str, str] = {}
    with np.errstate(all="ignore"):
        for test in (_numberings, _totals, _neighbours, _steps):
            for column, finding in test(sample):
                found.setdefault(column, finding)
    return found


def _holds(fits: Mask, tried: Mask | None = None, values: Floats | Hashes | None = None) -> bool:
    tried = np.ones(len(fits), np.bool_) if tried is None else tried
    fits = fits & tried
    if fits.sum() < max(FEWEST_FITS, FITTING_SHARE * tried.sum()):
        return False
    return values is None or len(np.unique(values[fits])) >= FEWEST_FITS


def _numberings(sample: Sample) -> Iterator[Finding]:
    for name in sample.kept.keys() & sample.varying.keys():
        values = sample.varying[name]
        ordered = values[np.lexsort((values, sample.owners))]
        steps, firsts = np.append(np.diff(ordered), 0), ordered[sample.offsets[:-1]]
        # Steps of 10 count too, if each transaction starts at the same number.
        alike = _holds(firsts == np.nanmedian(firsts))
        step = np.nanmedian(steps[:-1][sample.has_next]) if alike else 1
        gaps = sample.sums((steps != step) * np.append(sample.has_next, False) * 1.0)
        if step > 0 and _holds(gaps == 0):
            what = "items of a transaction" if alike else "rows"
            yield name, f"numbers the {what} without gaps"
        elif _marks_one_row(sample, values):
            yield name, "has the same value on just one row of each transaction"
        elif sample.rows is not None:
            rate = np.diff(values) / np.diff(sample.rows)
            in_step = (rate == np.nanmedian(rate[sample.has_next])) & (rate != 0) & (rate % 1 == 0)
            unique = len(np.unique(values)) == len(values) >= 10 and not (values % 1).any()
            dense = 0.9 <= (np.ptp(values) + 1) / sample.total_rows <= 1.1
            if (unique and dense) or _holds(in_step, sample.has_next):
                yield name, "numbers the rows without gaps"


def _marks_one_row(sample: Sample, values: Floats) -> bool:
    """As a flag on the first row does, or the time since it."""
    is_long = np.diff(sample.offsets) > 2
    extremes = (np.nanmedian(sample.per_transaction(end, values)) for end in (np.fmin, np.fmax))
    once = [sample.sums((values == extreme) * 1.0)[is_long] == 1 for extreme in extremes]
    return bool(is_long.sum() >= 10 and max(map(np.mean, once)) >= 0.95)


def _totals(sample: Sample) -> Iterator[Finding]:
    # A total may stand on every row of its transaction, or on one alone.
    stated = {
        name: np.where(v == 0, np.nan, v)
        for name, v in sample.numbers.items()
        if name in sample.kept
    }
    totals = {
        name: sample.per_transaction(np.fmax, values)
        for name, values in stated.items()
        if _holds(~(sample.spans(values) > 0))
    }
    if not totals:
        return
    lengths = np.diff(sample.offsets)
    for finding, values, tried, is_sum in _aggregates(sample, set(totals)):
        tolerance = CENT * (lengths + 1 if is_sum else 1)
        for name, total in totals.items():
            known = tried & ~np.isnan(total)
            # Only a count is telling without several different values.
            varied = None if finding.startswith("counts") else values
            ways = [(finding, values, varied)]
            if is_sum and len(np.unique(values[known])) >= 5:
                # With tax, in cents, or with shipping.
                derived = f"follows from a value that {finding}"
                ways.append((derived, values * np.median((total / values)[known]), total))
                ways.append((derived, values + np.median((total - values)[known]), total))
            for text, way, seen in ways:
                if _holds(np.abs(total - way) <= tolerance + 1e-12 * np.abs(total), known, seen):
                    yield name, text


def _aggregates(sample: Sample, totals: set[str]) -> Iterator[tuple[str, Floats, Mask, bool]]:
    """What it is, its value for each transaction, where that is telling, and whether it adds up."""
    lengths, filled = np.diff(sample.offsets), sample.items != 0
    first = np.zeros(len(filled))
    first[np.unique(sample.items + sample.owners.astype(np.uint64), return_index=True)[1]] = 1
    for counts in (lengths * 1.0, sample.sums(filled * 1.0), sample.sums(first * filled)):
        yield "counts the items of a transaction", counts, counts > 1, True
    terms = {name: values for name, values in sample.numbers.items() if name not in totals}
    for name, values in terms.items():
        sums, spans = sample.sums(values), sample.spans(values)
        highest = sample.per_transaction(np.fmax, values)
        yield f"sums {name!r}", sums, (sums != highest) & ~np.isnan(highest), True
        yield f"is the highest {name!r} of a transaction", highest, spans > 0, False
        yield f"is the lowest {name!r} of a transaction", highest - spans, spans > 0, False
        yield f"is the mean of {name!r}", sums / lengths, spans > 0, False
        yield f"is the range of {name!r} in a transaction", spans, spans > 0, True
    for (first_name, left), (second_name, right) in combinations(sample.varying.items(), 2):
        sums = sample.sums(left * right)
        yield f"sums {first_name!r} times {second_name!r}", sums, sums != 0, True


def _neighbours(sample: Sample) -> Iterator[Finding]:
    flat = {
        n: v for n, v in {**sample.others, **sample.kept}.items() if not pa.types.is_nested(v.type)
    }
    hashes = {name: hash_values(as_text(values)) for name, values in flat.items()}
    changing = [(n, h) for n, h in hashes.items() if (np.diff(h) != 0)[sample.has_next].any()]
    for (name, own), (other, theirs) in permutations(changing[-MOST_PAIRED_COLUMNS:], 2):
        tried = sample.has_next & (np.diff(theirs) != 0)
        for side, mine, beside in (
            ("before", own[1:], theirs[:-1]),
            ("after", own[:-1], theirs[1:]),
        ):
            if name in sample.kept and _holds(mine == beside, tried & (beside != 0), mine):
                yield name, f"repeats the {other!r} of the row {side}"


def _steps(sample: Sample) -> Iterator[Finding]:
    """As the time to the next event, or the amount by which a running total grows."""
    kept = {name: values for name, values in sample.varying.items() if name in sample.kept}
    is_whole = {name: not np.nansum(values % 1) for name, values in kept.items()}
    for other, times in kept.items():
        order = np.lexsort((times, sample.owners))
        steps = np.diff(times[order])
        for name, unit in product(kept.keys() - {other}, UNITS):
            values, scaled = kept[name][order], steps * unit
            tried, rounding = sample.has_next & (scaled >= 2), 1 if is_whole[name] else 2 * CENT
            if any(
                _holds(np.abs(v - scaled) < rounding, tried, v) for v in (values[:-1], values[1:])
            ):
                yield name, f"is the step from one {other!r} to the next"
