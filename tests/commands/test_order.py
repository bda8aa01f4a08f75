"""Ordered patterns in files: their lists, their columns, and their histories."""

import random
from collections import defaultdict

import pytest

from tests.test_order import clicks, support

IN_ORDER = {"order": True}
EVENTS = {"layout": "events", "id": "visit", "items": "page", "order": "time"}
A_THEN_B = {"itemsets": [{"sequence": ["a", "b"]}]}


def lines(rows):
    return "".join(f"{' '.join(row)}\n" for row in rows)


def events(rows, seed=0):
    """Of visit, time, page and user."""
    draws = random.Random(seed)
    times = (sorted(draws.sample(range(10_000), len(row))) for row in rows)
    return [
        (f"v{number}", 10_000 * number + time, page, f"u{number // 2}")
        for number, (row, own) in enumerate(zip(rows, times))
        for time, page in zip(own, row)
    ]


def as_csv(rows):
    return "visit,time,page,user\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def grouped(rows, by=0):
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: int(row[1])):
        found[row[by]].append(row[2])
    return list(found.values())


@pytest.mark.parametrize(
    "line", ["a -> b", "a  ->\tb  # why", '"a" -> "b"', "a → b #SUP: 3", "a,->,b"]
)
def test_only_visits_with_that_order_lose_an_event(here, line):
    here.write("in.csv", "a,b,a\nb,a\nc,a,c\n" if "," in line else "")
    here.write("in.txt", "a b a\nb a\nc a c\n")
    here.write("list.txt", f"{line}\n")
    source = "in.csv" if "," in line else "in.txt"
    report = here.sanitize(source, input=IN_ORDER, sensitive="list.txt", algorithm="hcrs+")
    assert here.text.replace(",", " ") == "b a\nb a\nc a c\n"
    assert report["sensitive"][0]["ordered"]


@pytest.mark.parametrize(
    ("line", "settings", "cause"),
    [
        ("a -> b", {}, "Set input.order"),
        ("a->b", IN_ORDER, "spaces around it"),
        ("a -> b ->", IN_ORDER, "both sides"),
        ("a -> b ==> c", IN_ORDER, "part of a rule"),
        ("a c -> b", IN_ORDER, "may be several"),
        ("a -> b", {"order": "time"}, "input.order: true"),
    ],
)
def test_a_list_that_cannot_be_followed_is_refused(here, line, settings, cause):
    here.write("in.txt", "a b c\nb a\n")
    here.write("list.txt", f"{line}\n")
    assert cause in here.refusal("in.txt", input=settings, sensitive="list.txt")


def test_spmf_sequences_are_written_back(here):
    here.write(
        "in.txt", "@ITEM=1=a\n@ITEM=2=b\n1 -1 2 -1 3 -1 -2\n2 -1 1 -1 -2\n3 2 1 -1 2 -1 -2\n\n"
    )
    report = here.sanitize("in.txt", input=IN_ORDER, sensitive=A_THEN_B, never_delete="a")
    assert here.text.splitlines()[3:] == ["1 -1 3 -1 -2", "2 -1 1 -1 -2", "3 1 -1 -2"]
    assert (report["sensitive"][0]["before"], report["deleted_items"]) == (2, 3)
    assert here.run("verify") == 0, here.err


@pytest.mark.parametrize("name", ["mined.txt", "mined.csv"])
def test_an_export_is_a_list_of_sequences(here, name):
    here.write("in.txt", "b a a\nb a a\n")
    here.configure("in.txt", input=IN_ORDER)
    assert here.run("mine", "--min-length", "3", "--export", name) == 0
    (secret,) = here.sanitize("in.txt", input=IN_ORDER, sensitive=name)["sensitive"]
    assert (secret["items"], secret["before"], secret["after"]) == (["b", "a", "a"], 2, 0)


def test_compare_tries_every_setting(here):
    here.write("in.txt", lines(clicks(0)))
    here.configure("in.txt", input=IN_ORDER, sensitive=A_THEN_B, min_count=15, effort="low")
    assert here.run("compare", "--disclosures", "blend,0") == 0, here.err
    assert len((here.folder / "audit/compare.csv").read_text().splitlines()) == 5


def test_dates_are_read_in_the_one_way_that_fits(here):
    rows = [("v", "01/02/2026 9:00", "b", "u"), ("v", "02/01/2026 8:00", "a", "u")]
    here.write("in.csv", as_csv(rows))
    settings = {"sensitive": {**A_THEN_B, "allow_absent": True}, "output": {"overwrite": True}}
    assert "input.day_first" in here.refusal("in.csv", input=EVENTS, **settings)
    for date, deleted in (("13/01/2026", 1), ("01/13/2026", 0)):
        here.write("in.csv", as_csv([*rows, ("w", date, "c", "u")]))
        assert here.sanitize("in.csv", input=EVENTS, **settings)["deleted_items"] == deleted


@pytest.mark.parametrize(("time", "cause"), [("", "no value"), ("soon", "no number and no time")])
def test_an_event_without_a_time_is_refused(here, time, cause):
    here.write("in.csv", as_csv([("v", "9:00", "a", "u"), ("v", time, "b", "u")]))
    assert cause in here.refusal("in.csv", input=EVENTS, sensitive=A_THEN_B)


def test_a_counter_that_orders_the_events_is_rebuilt_or_left_out(here):
    rows = [
        (f"v{n}", t, page, "u") for n, row in enumerate(clicks(1)) for t, page in enumerate(row, 1)
    ]
    here.write("in.csv", as_csv(rows))
    given = {"input": EVENTS, "sensitive": A_THEN_B}
    assert "output.rebuild" in here.refusal("in.csv", **given)
    here.sanitize("in.csv", output={"rebuild": {"time": "position"}}, **given)
    released = here.table()[1:]
    assert [int(row[1]) for row in released] == [
        t for visit in sorted(map(list, _runs(released))) for t in range(1, len(visit[1]) + 1)
    ]
    assert here.run("verify") == 0, here.err
    dropped = {"drop": "time", "overwrite": True}
    here.sanitize("in.csv", output=dropped, **given)
    assert here.table()[1:] == [[row[0], row[2]] for row in released]
    here.write("in.csv", as_csv(rows[::-1]))
    assert here.run() == 2
    assert "lose its order" in here.err


def _runs(rows):
    found = defaultdict(list)
    for row in rows:
        found[int(row[0][1:])].append(row)
    return found.items()


def test_secrets_are_hidden_across_the_visits_of_a_user(here):
    here.write("in.csv", as_csv(events(clicks(2))))
    given = {"sensitive": A_THEN_B, "output": {"keep": "user"}, "algorithm": "hcrs+"}
    here.sanitize("in.csv", input={**EVENTS, "also_by": "user"}, **given)
    users = grouped(here.table()[1:], by=3)
    rests = [iter(user) for user in users]
    assert not any("a" in rest and "b" in rest for rest in rests)
    assert sum({"a", "b"} <= set(user) for user in users) > 20


@pytest.mark.parametrize("order", ["time", True])
@pytest.mark.parametrize("disclosure", [0, "blend"])
def test_windows_that_cut_through_visits_never_disagree(here, order, disclosure):
    names = "abcdefghijklmnop"
    draws = random.Random(3)
    # Without times, an event is known by its neighbours, so these visits have no repeats.
    visits = clicks(3) if order == "time" else [draws.sample(names, 9) for _ in range(300)]
    rows = [(v, time % 10_000, page, "u") for v, time, page, _ in events(visits)]
    decided, union = {}, set()
    for start, stop in ((0, 6000), (2000, 8000), (2000, 8000), (3000, 10_000)):
        window = [row for row in rows if start <= row[1] < stop]
        here.write("in.csv", as_csv(window))
        here.sanitize(
            "in.csv", input={**EVENTS, "order": order}, sensitive=A_THEN_B, history="past",
            disclosure=disclosure, min_count=10, algorithm="hcrs+", effort="low",
            output={"overwrite": True, "keep": "time"},
        )  # fmt: skip
        released = {(v, int(time), page) for v, time, page in here.table()[1:]}
        for event in (row[:3] for row in window):
            assert decided.setdefault(event, event in released) == (event in released)
        union |= released
        count = sum("a" in rest and "b" in rest for rest in map(iter, grouped(union)))
        assert here.report["history"]["sensitive"][0]["union"] == count <= (9 if disclosure else 0)


def test_lines_are_known_again_by_their_order(here):
    rows, given = clicks(4), {"input": IN_ORDER, "sensitive": A_THEN_B, "history": "past"}
    given |= {"disclosure": "below_support", "min_count": 20, "output": {"overwrite": True}}
    here.write("in.txt", lines(rows[:200]))
    here.sanitize("in.txt", **given)
    first = here.text.splitlines()
    here.write("in.txt", lines(rows[100:]))
    here.sanitize("in.txt", **given)
    assert here.text.splitlines()[:100] == first[100:]
    assert support(map(str.split, here.text.splitlines()), ("a", "b")) < 20
    here.configure("in.txt", **{**given, "history": "other"})
    assert here.run("history", "--adopt") == 0, here.err
    second = here.text
    here.sanitize("in.txt", **{**given, "history": "other", "seed": 1, "algorithm": "maxfia"})
    assert here.text == second
    here.configure("in.txt", history="past", output={"overwrite": True})
    assert here.run() == 2
    assert "another input.order" in here.err


def test_arrows_between_the_pages_of_a_line_are_no_items(here):
    here.write("in.txt", "a > b > c\nb > a\n")
    assert 'input.separator: ">"' in here.refusal("in.txt", input=IN_ORDER, sensitive=A_THEN_B)
