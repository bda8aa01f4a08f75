"""Count the secrets as a recipient would who regroups the rows by another column."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from hcrs_spark.algorithms.arrays import Counts, Floats, Ragged
from hcrs_spark.algorithms.counting import item_supports, supports
from hcrs_spark.algorithms.significance import SignificanceTest
from hcrs_spark.config.model import Config
from hcrs_spark.steps.marks import Marked
from hcrs_spark.steps.regrouping import Groups, regrouped
from hcrs_spark.steps.rewrite import Rewritten
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.targets import Targets, listed

TELLING_LIFT = 2
FEWEST_GROUPS, LEAST_SUPPORT = 20, 3  # below these, any lift is chance
LARGE_GROUPS = 10  # transactions on average


@dataclass(frozen=True)
class Regrouped:
    column: str  # the user's name
    groups: int
    min_count: int
    before: Counts  # by secret
    target: Counts
    after: Counts
    failure: str | None


def check_regrouping(
    expected: Rewritten, mined: Mined, targets: Targets, config: Config
) -> list[Regrouped]:
    """The columns of `input.also_by`, and any other that brings a secret back."""
    declared, found = mined.scan.roles.columns(config.input.also_by, "input.also_by"), []
    for column, marked in expected.regroupings:
        result = _check(marked, column, column in declared, mined, targets, config)
        found += [result] if result and (result.failure or column in declared) else []
    return found


def _check(
    marked: Marked, column: str, is_declared: bool, mined: Mined, targets: Targets, config: Config
) -> Regrouped | None:
    problem, name = targets.problem, marked.source.roles.names[column]
    secrets, codes = problem.sensitive, len(problem.deletable)
    wanted = np.isin(np.arange(codes), secrets.values)
    parts = (
        regrouped(marked, column, mined.vocabulary, wanted)
        .each(partial(_tally, targets.test, codes))
        .collect()
    )
    if not parts:
        return None
    before, counts, published, items = (np.sum(each, axis=0) for each in list(zip(*parts))[:4])
    sizes = sum((part[4] for part in parts), Counter[int]())
    result = targets.test.evaluate(counts, sizes.total())
    after = result.support
    min_count = config.min_count_of(sizes.total())
    target = targets.among(before, min_count)
    if is_declared:
        at_fault = (after > target) | (
            targets.blended & result.is_significant & (after > published)
        )
        failure = (
            f"Regrouped by {name!r}, sensitive itemsets are above their target, or significant "
            "under blend: number {}."
        )
    else:
        is_hidden = problem.target < problem.patterns.min_count
        stands_out = after >= TELLING_LIFT * _predicted(secrets, items, sizes, mined)
        at_fault = is_hidden & stands_out & (after >= max(min_count, LEAST_SUPPORT))
        at_fault &= sizes.total() >= FEWEST_GROUPS
        failure = (
            f"Regrouped by {name!r}, sensitive itemsets are frequent again: number {{}}. Add that "
            "column to input.also_by, leave it out or, if nobody would regroup by it, add it to "
            "output.unrelated."
        )
    numbers = listed(targets.positions, np.flatnonzero(at_fault))
    message = numbers.join(failure.rsplit("{}", 1)) if at_fault.any() else None
    return Regrouped(name, sizes.total(), min_count, before, target, after, message)


def _tally(
    test: SignificanceTest, codes: int, groups: Groups
) -> tuple[Counts, Counts, Counts, Counts, Counter[int]]:
    """The secrets' supports in the source, the test's in the release, the secrets' in published
    items alone, the items' supports, and the number of groups of each size."""
    before, after = groups.rows(as_in_source=True).items, groups.rows().items
    secrets = test.patterns.take(np.arange(test.secret_count))
    sizes, counts = np.unique(groups.sizes[groups.sizes > 0], return_counts=True)
    return (
        supports(secrets, before),
        supports(test.patterns, after),
        supports(secrets, after.keep(~groups.movable())),
        item_supports(after, codes),
        Counter(dict(zip(sizes.tolist(), counts.tolist()))),
    )


def _predicted(secrets: Ragged, items: Counts, sizes: Counter[int], mined: Mined) -> Floats:
    """The support among the groups if the items were independent."""
    groups, starts = max(sizes.total(), 1), secrets.offsets[:-1]
    predicted = groups * np.multiply.reduceat(items[secrets.values] / groups, starts)
    if sum(size * n for size, n in sizes.items()) <= LARGE_GROUPS * groups:
        return predicted
    # As with countries: the few large groups have every item, which is no pattern.
    absence = 1 - mined.vocabulary.support[secrets.values] / mined.scan.rows
    by_size = sum(n * np.multiply.reduceat(1 - absence**size, starts) for size, n in sizes.items())
    return np.maximum(predicted, by_size)
