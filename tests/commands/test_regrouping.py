"""A recipient who puts the rows together by another column."""

import random

import pandas as pd
import pytest

EVENTS = {"layout": "events", "id": "visit", "items": "item"}
KEYS = {"min_count": None, "min_support": 0.05, "output": {"keep": "all", "overwrite": True}}


@pytest.fixture(scope="module")
def visits():
    """One user in five likes both a and b."""
    draws, rows = random.Random(0), []
    for visit in range(900):
        user = draws.randrange(300)
        liked = [item for item in "ab" if draws.random() < (0.6 if user % 5 == 0 else 0.01)]
        country = f"c{int(draws.paretovariate(0.8)) % 60}"
        items = [*draws.sample("cdefghijklmn", 2), *liked]
        rows += [
            (visit, item, f"u{user}", f"2026-03-{1 + visit % 28:02}", country) for item in items
        ]
    return pd.DataFrame(rows, columns=["visit", "item", "user", "day", "country"])


def users_with_the_secret(here, visits):
    release = pd.concat(map(pd.read_csv, here.parts))
    users = (
        release.visit.map(dict(zip(visits.visit, visits.user)))
        if "visit" in release
        else release.user
    )
    return release.groupby(users).item.agg(
        lambda items: {"a", "b"} <= set(items)
    ).sum(), users.nunique()


def test_a_kept_user_id_brings_the_secret_back(here, visits):
    visits.to_csv(here.folder / "in.csv", index=False)
    here.configure("in.csv", input=EVENTS, **KEYS)
    assert here.run() == 3
    assert "Regrouped by 'user'" in here.err
    assert "input.also_by" in here.err
    assert "'day'" not in here.err
    assert "'country'" not in here.err
    assert here.run("sanitize", "--set", "output.unrelated=user") == 0
    assert here.run("verify") == 3


def test_so_does_a_part_of_the_id(here, visits):
    visits.drop(columns="visit").to_csv(here.folder / "in.csv", index=False)
    here.configure("in.csv", input={**EVENTS, "id": ["user", "day"]}, **{**KEYS, "output": {}})
    assert here.run() == 3
    assert "Regrouped by 'user'" in here.err


@pytest.mark.parametrize("disclosure", [0, "below_support", "blend"])
@pytest.mark.parametrize("keep", ["all", []])
def test_also_by_hides_it_at_both_levels(here, visits, disclosure, keep):
    visits.to_csv(here.folder / "in.csv", index=False)
    keys = {
        **KEYS,
        "output": {"keep": keep},
        "disclosure": disclosure,
        "algorithm": "hcrs+",
        "effort": "low",
    }
    report = here.sanitize("in.csv", input={**EVENTS, "also_by": "user"}, **keys)
    support, users = users_with_the_secret(here, visits)
    assert support < 0.05 * users if disclosure else support == 0
    (level,) = report["regrouped"]
    assert (level["groups"], level["sensitive"][0]["after"]) == (users, support)
    assert here.run("verify") == 0


def test_also_by_with_a_history(here, visits):
    seen = {}
    for start in (0, 150, 300):
        visits[visits.visit.between(start, start + 600)].to_csv(here.folder / "in.csv", index=False)
        keys = {**KEYS, "history": {}, "disclosure": "below_support"}
        here.sanitize("in.csv", input={**EVENTS, "also_by": "user"}, **keys)
        support, users = users_with_the_secret(here, visits)
        assert support < 0.05 * users
        rows = pd.concat(map(pd.read_csv, here.parts)).groupby("visit").item.agg(set)
        assert all(seen.setdefault(visit, items) == items for visit, items in rows.items())
