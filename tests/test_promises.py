"""Every promise, by brute force, over seeded combinations of the features.

The oracle reads the written files with `csv`, and shares no code with the product.
"""

import csv
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial

import pytest

from tests import oracle

ITEMS, GROUP_MEMBERS = "abcdefghijklmnopqrst", {"e", "f"}
MIN_SUPPORT, MIN_CONFIDENCE = 0.05, 0.4
WINDOW_SIZE, WINDOW_STEP, WINDOW_COUNT = 500, 150, 3
PLANTED = ["ab", "ce", "cf", "gh", "abi"]


@dataclass(frozen=True)
class Secret:
    line: str  # in the sensitive list
    terms: tuple[str, ...]
    is_ordered: bool = False
    is_rule: bool = False  # its left side is its first term

    def count_support(self, transactions, terms=None):
        terms = self.terms if terms is None else terms
        return sum(self._contains(items, terms) for items in transactions)

    def _contains(self, items, terms):
        remaining = iter(items)
        return all(
            any(
                item in (GROUP_MEMBERS if term == "@group" else {term})
                for item in (remaining if self.is_ordered else items)
            )
            for term in terms
        )

    def is_significant(self, transactions):
        return oracle.is_significant(self.terms, partial(self.count_support, transactions))


@dataclass(frozen=True)
class Scenario:
    seed: int
    layout: str
    disclosure: object
    is_ordered: bool
    has_group: bool
    has_rule: bool
    has_also_by: bool
    has_pinned_rows: bool

    @staticmethod
    def draw(seed):
        rng, layout = random.Random(seed), ["events", "baskets", "events", "wide"][seed % 4]
        disclosure = ["blend", "below_support", 0, "blend", 0.1][seed % 5]
        flags = [rng.random() < 0.5 for _ in range(4)]
        return Scenario(seed, layout, disclosure, *flags, layout == "events" and seed % 8 < 4)

    @property
    def secrets(self):
        secrets = [
            Secret("a -> b", ("a", "b"), True) if self.is_ordered else Secret("a,b", ("a", "b"))
        ]
        secrets += [Secret("c,@group", ("c", "@group"))] * self.has_group
        return secrets + [Secret("g ==> h", ("g", "h"), is_rule=True)] * self.has_rule

    def generate_transactions(self):
        rng, transactions = random.Random(self.seed), {}
        for number in range(WINDOW_SIZE + WINDOW_STEP * (WINDOW_COUNT - 1)):
            planted = rng.choice(PLANTED) if rng.random() < 0.4 else ""
            items = [*rng.sample(ITEMS, rng.randint(1, 3)), *planted, rng.choice("uvw")]
            transactions[number + 1] = list(dict.fromkeys(items))
        return transactions

    def is_pinned(self, item):
        return self.has_pinned_rows and item == "a"

    def get_settings(self):
        source = {"layout": self.layout, "id": "id"}
        source |= {"events": {"items": "item"}, "baskets": {"items": "items"}}.get(self.layout, {})
        source |= {"separator": " "} if self.layout == "baskets" else {}
        source |= {"order": True} if self.is_ordered else {}
        source |= {"also_by": "user"} if self.has_also_by else {}
        return {
            "input": source,
            "output": {"overwrite": True, "drop": "user"},
            "sensitive": {"path": "secrets.txt"},
            "groups": {"group": {"items": sorted(GROUP_MEMBERS)}},
            "min_count": None,
            "min_support": MIN_SUPPORT,
            "disclosure": self.disclosure,
            "algorithm": "hcrs+",
            "effort": "low",
            "history": "history",
            **({"min_confidence": MIN_CONFIDENCE} if self.has_rule else {}),
            **({"never_delete_rows": {"status": "paid"}} if self.has_pinned_rows else {}),
        }

    def format_csv(self, transactions):
        headers = {"events": ["item", "status"], "baskets": ["items"], "wide": list("12345678")}
        rows = [["id", "user", *(f"p{n}" if n.isdigit() else n for n in headers[self.layout])]]
        for number, items in transactions.items():
            cells = {
                "events": [[item, "paid" if self.is_pinned(item) else "open"] for item in items],
                "baskets": [[" ".join(items)]],
                "wide": [items + [""] * (8 - len(items))],
            }
            rows += [[str(number), get_user(number), *each] for each in cells[self.layout]]
        return "".join(",".join(row) + "\n" for row in rows)


def get_user(transaction_id):
    """A user's transactions lie within one step of the window."""
    return f"u{(transaction_id - 1) // 2}"


def read_release(here):
    transactions = defaultdict(list)
    for part in here.parts:
        for number, *cells in list(csv.reader(part.open(newline="")))[1:]:
            transactions[int(number)] += " ".join(cells).split()
    return transactions


def regroup_by_user(transactions):
    by_user = defaultdict(list)
    for number in sorted(transactions):
        by_user[get_user(number)] += transactions[number]
    return by_user


def is_hidden(secret, disclosure, source, release):
    support = secret.count_support(release.values())
    if not isinstance(disclosure, str):
        return support <= math.floor(disclosure * secret.count_support(source.values()))
    if secret.is_rule and disclosure == "below_support":
        left_support = secret.count_support(release.values(), secret.terms[:1])
        if support < MIN_CONFIDENCE * left_support:
            return True
    return support < math.ceil(MIN_SUPPORT * len(release))


def check_release(scenario, source, release, published):
    """`published` has the transactions of the earlier releases."""
    assert set(release) <= set(source)
    for number, items in source.items():
        remaining, released = iter(items), release.get(number, [])
        assert all(item in remaining for item in released), "only deletions, in order"
        assert all(item in released for item in filter(scenario.is_pinned, items)), "pinned rows"
        assert published.get(number, released) == released, "releases agree"
    for secret in scenario.secrets:
        assert is_hidden(secret, scenario.disclosure, source, release), "target"
        if scenario.has_also_by:
            regrouped = map(regroup_by_user, (source, release))
            assert is_hidden(secret, scenario.disclosure, *regrouped), "also_by"
        if scenario.disclosure == "blend" and secret.is_significant(release.values()):
            new = [items for number, items in release.items() if number not in published]
            assert not secret.count_support(new), "significance"
    if not published and not scenario.has_also_by:
        check_item_losses(scenario, source.values(), release.values())


def check_item_losses(scenario, source, release):
    """No item is in two secrets, and none is repeated within a transaction."""
    before, after = (
        Counter(item for items in each for item in items) for each in (source, release)
    )
    is_blended = scenario.disclosure == "blend"
    budgets = dict.fromkeys(before, 0.2 if is_blended else 0)
    for secret in scenario.secrets:
        movable = [term for term in secret.terms if not scenario.is_pinned(term)]
        term_supports = sum(secret.count_support(source, [term]) for term in movable)
        budget = max(0.2, 1.1 * secret.count_support(source) / term_supports) if is_blended else 1
        for term in movable:
            budgets |= dict.fromkeys(GROUP_MEMBERS, 1) if term == "@group" else {term: budget}
    for item, budget in budgets.items():
        assert before[item] - after[item] <= math.ceil(budget * before[item]), "loss budget"


def check_promises(here, seed):
    """Returns the searches that were used."""
    scenario, published, union_source, searches = Scenario.draw(seed), {}, {}, set()
    transactions = scenario.generate_transactions()
    lines = "".join(f"{secret.line}\n" for secret in scenario.secrets)
    here.write("secrets.txt", lines.replace(",", "," if scenario.layout == "wide" else " "))
    for start in range(0, WINDOW_STEP * WINDOW_COUNT, WINDOW_STEP):
        source = {n: transactions[n] for n in range(start + 1, start + WINDOW_SIZE + 1)}
        here.write("in.csv", scenario.format_csv(source))
        searches.add(here.sanitize("in.csv", **scenario.get_settings())["search"])
        check_release(scenario, source, release := read_release(here), published)
        published, union_source = published | release, union_source | source
        for secret in scenario.secrets:
            assert is_hidden(secret, scenario.disclosure, union_source, published), "union"
            if scenario.disclosure == "blend":
                assert not secret.is_significant(published.values()), "significance in the union"
    return searches


@pytest.mark.parametrize("seed", range(20))
def test_promises_hold(here, seed):
    check_promises(here, seed)


@pytest.fixture(params=["sample", "executors"])
def large_search(request, sampled_search, monkeypatch):
    """The price-based search, and the search in shards."""
    min_sample_size = 1 if request.param == "sample" else 10**9
    monkeypatch.setattr("hcrs_spark.algorithms.solving.FEWEST_SAMPLED", min_sample_size)
    return request.param


@pytest.mark.parametrize("seed", [20, 22, 23])
def test_promises_hold_with_the_searches_for_large_data(here, large_search, seed):
    assert large_search in check_promises(here, seed)


@pytest.mark.deployment
@pytest.mark.parametrize("seed", [0, 6])
def test_promises_hold_on_spark(here, spark, seed):
    check_promises(here, seed)


@pytest.mark.deployment
def test_promises_hold_on_spark_with_the_searches_for_large_data(here, spark, large_search):
    """This scenario also has a long chain of cached frames."""
    assert large_search in check_promises(here, 25)
