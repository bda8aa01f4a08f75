"""Count the patterns of groups that the listed itemsets are examples of."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice, product

from hcrs_spark.algorithms.corpus import Corpus
from hcrs_spark.algorithms.mining import counted_in
from hcrs_spark.steps.named_items import Pattern
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.supports import coded
from hcrs_spark.steps.targets import Targets

MOST_FOR_A_SECRET = 16


@dataclass(frozen=True)
class Category:
    items: list[str]
    positions: list[int]  # of its examples in the user's list
    before: int
    after: int


def count_categories(
    mined: Mined, targets: Targets, release: Corpus, min_count: int
) -> list[Category]:
    """Those that are still frequent. Each item of a secret gives way to any group that it has."""
    secrets, has = targets.problem.sensitive, targets.problem.groups.has
    if not len(has):
        return []
    names, examples = mined.vocabulary.names.to_pylist(), defaultdict[Pattern, list[int]](list)
    is_set = secrets.in_any_order | (secrets.order is None)
    kinds = [frozenset if each else tuple for each in is_set]
    listed = {kind(items) for kind, items in zip(kinds, mined.vocabulary.spell(secrets))}
    for number, position in enumerate(targets.positions):
        terms = [has[:, item].nonzero()[0].tolist() or [item] for item in secrets[number].tolist()]
        for pattern in {
            kinds[number](names[c] for c in way)
            for way in islice(product(*terms), MOST_FOR_A_SECRET)
        }:
            if len(pattern) > 1 and pattern not in listed:
                examples[pattern].append(position)
    patterns = coded(mined, list(examples))
    counts = (counted_in(corpus, patterns).tolist() for corpus in (mined.corpus, release))
    found = map(Category, mined.vocabulary.spell(patterns), examples.values(), *counts)
    return sorted((c for c in found if c.after >= min_count), key=lambda c: (-c.after, c.items))
