"""Release after release."""

import json
import random
import shutil
import stat
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pandas as pd
import pytest

from hcrs_spark import sanitize
from hcrs_spark.engines.filesystem import LocalFileSystem
from hcrs_spark.steps.targets import Targets
from tests import oracle
from tests.instances import random_baskets

ROWS = [sorted(row | {"k"}) for row in random_baskets(11, 900, "abcdefghij", 0.35)]
SECRETS = [["a", "b"], ["c", "d"], ["b", "e"]]
KEYS = {
    "sensitive": SECRETS,
    "min_count": None,
    "min_support": 0.08,
    "disclosure": "below_support",
    "history": {},
    "output": {"overwrite": True},
}
EVENTS = {"layout": "events", "id": "id", "items": "item"}


def write_events(here, rows):
    lines = (f"{number},{item}\n" for number, row in rows.items() for item in row)
    here.write("in.csv", "id,item\n" + "".join(lines))


def released(here):
    rows = defaultdict(set)
    for number, item in here.table()[1:]:
        rows[int(number)].add(item)
    return dict(rows)


def window(start, stop):
    return {number: ROWS[number] for number in range(start, stop)}


def release(here, rows, source=EVENTS, **keys):
    write_events(here, rows)
    here.sanitize("in.csv", input=source, **{**KEYS, **keys})
    return released(here)


def meets_targets(source, rows, disclosure):
    before, after = [set(source[n]) for n in rows], list(rows.values())
    min_count, disclosure = (
        -(-8 * len(rows) // 100),
        str(disclosure).replace("blend", "below_support"),
    )
    share = disclosure if disclosure == "below_support" else float(disclosure)
    return all(
        oracle.support(after, set(s))
        <= oracle.target(oracle.support(before, set(s)), share, min_count)
        for s in SECRETS
    )


SPANS = [(0, 300), (60, 360), (120, 420), (120, 600), (270, 600), (400, 700), (0, 300), (650, 900)]


@pytest.mark.parametrize("disclosure", ["blend", "below_support", 0.3, 0])
def test_windows_that_slide_grow_and_shrink_agree_and_meet_their_targets(here, disclosure):
    union = {}
    for number, span in enumerate(SPANS):
        algorithm = ["hcrs+", "maxfia"][number % 2]
        rows = release(
            here,
            window(*span),
            disclosure=disclosure,
            algorithm=algorithm,
            effort="low",
            seed=number,
        )
        assert all(union.setdefault(n, row) == row for n, row in rows.items())
        assert meets_targets(ROWS, rows, disclosure)
        assert meets_targets(ROWS, union, disclosure)
        history = here.report["history"]
        assert history["union_transactions"] == len(union)
        supports = [oracle.support(union.values(), set(secret)) for secret in SECRETS]
        assert [each["union"] for each in history["sensitive"]] == supports


def test_rows_without_ids_match_by_content_in_any_order(here):
    def lines(numbers):
        here.write("in.txt", "".join(" ".join(ROWS[n]) + "\n" for n in numbers))
        here.sanitize("in.txt", **KEYS)
        return dict(zip(numbers, here.text.splitlines()))

    first, second = lines(range(400)), lines(range(100, 500))
    assert all(first[number] == second[number] for number in range(100, 400))
    shuffled = lines(random.Random(0).sample(range(400), 400))
    assert here.report["history"]["new"] == 0
    assert sorted(shuffled.values()) != sorted(" ".join(row) for row in ROWS[:400])
    assert set(shuffled.values()) <= {*first.values(), *second.values()}


def test_unrelated_days_without_ids_never_get_stuck(here):
    for day in range(12):
        rows = random_baskets(day, 1500, "abcdefghijklmnop", 0.33)
        here.write("in.txt", "".join(" ".join(sorted(row | {"z"})) + "\n" for row in rows))
        here.sanitize("in.txt", **KEYS)
    assert here.report["history"]["new"] > 600


def test_a_transaction_that_has_changed_keeps_its_old_part(here):
    days = [
        {1: "ab", 2: "a", 3: "ak", 4: "bk"},
        {1: "abk", 2: "ab", 3: "bk", 4: "bk", 5: "ck"},  # 3 has lost what was published of it
        {1: "a", 2: "abc", 3: "abk", 5: "cdk"},
    ]
    keys = {"sensitive": {"itemsets": SECRETS[:2], "allow_absent": True}, "disclosure": 0}
    first, second, third = (release(here, day, never_delete=[], **keys) for day in days)
    assert first == {1: {"a"}, 2: {"a"}, 3: {"a", "k"}, 4: {"b", "k"}}
    assert second == {1: {"a", "k"}, 2: {"a"}, 3: {"k"}, 4: {"b", "k"}, 5: {"c", "k"}}
    assert third == {1: {"a"}, 2: {"a", "c"}, 3: {"a", "k"}, 5: {"c", "k"}}
    assert here.report["history"]["union_transactions"] == 5


def test_rows_stay_frozen_when_the_list_and_the_matching_change(here):
    rows = {
        n: [f"/{item}?x={n % 2}" if item == "k" else f"/{item}" for item in row]
        for n, row in window(0, 200).items()
    }
    first = release(here, rows, sensitive=[["/a", "/b"]], disclosure=0)
    loose = {**EVENTS, "urls": "path", "case": "insensitive"}
    assert release(here, rows, loose, sensitive=[["/a", "/b", "/k"]], disclosure=0.9) == first


def test_a_secret_added_late_and_a_release_never_handed_over(here):
    first = release(here, window(0, 300))
    here.configure("in.csv", input=EVENTS, **{**KEYS, "sensitive": [*SECRETS, ["f", "g"]]})
    assert here.run() == 3
    assert "already published sensitive itemset 4" in here.err
    assert "--forget-last" in here.err
    assert here.report["history"]["sensitive"][3]["union"] == oracle.support(
        first.values(), {"f", "g"}
    )
    assert released(here) == first
    assert here.run("history") == 0
    assert here.out.splitlines()[-1].split()[3:5] == ["300", "300"]
    assert here.run("history", "--forget-last") == 0
    assert here.run() == 0


def test_only_real_releases_are_recorded_and_in_private(here):
    write_events(here, window(0, 100))
    here.configure("in.csv", input=EVENTS, **KEYS)
    assert here.run("sanitize", "--dry-run") == here.run("compare", "--algorithms", "hcrs") == 0
    assert here.run("sanitize", "--set", "max_misses_cost=0", "disclosure=0") == 3
    assert here.run("sanitize", "--set", "history=none") == 0
    assert not (here.folder / "history/conf").exists()
    assert here.run("sanitize", "--set", "history.path=release/history") == 2
    assert here.run() == 0
    assert stat.S_IMODE((here.folder / "history/conf").stat().st_mode) == 0o700
    assert here.run("sanitize", "--dry-run") == 0
    assert here.report["history"]["unchanged"] == 100


def test_entries_that_no_recent_release_had_can_expire(here):
    for span in [(0, 200), (200, 400), (300, 500)]:
        last = release(here, window(*span))
    assert here.run("history", "--expire", "0") == 0
    assert [line.split()[6] for line in here.out.splitlines()[2:]] == ["expired", "kept", "kept"]
    assert release(here, window(300, 500), algorithm="maxfia") == last
    next((here.folder / "history/conf/entries/release=2").iterdir()).unlink()
    assert here.run() == 2
    assert "missing" in here.err


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize("start", [0, 80])
def test_a_release_from_before_histories_is_adopted(here, has_ids, start):
    def run(span, **keys):
        if has_ids:
            return release(here, window(*span), **keys)
        here.write(
            "in.txt", "".join(f"{' '.join(ROWS[n])} x{n * 7 % 1000}\n" for n in range(*span))
        )
        here.sanitize("in.txt", **{**KEYS, **keys})
        return dict(enumerate(here.text.splitlines(), span[0]))

    old = run((0, 300), history="none", algorithm="maxfia")
    manifest = json.loads((here.release / "_SUCCESS").read_text())
    here.write("release/_SUCCESS", json.dumps({"format": 1, "files": manifest["files"]}))
    new = run((start, start + 300))
    assert all(new[number] == old[number] for number in range(start, 300))
    assert here.report["history"]["unchanged"] == 300 - start


def test_any_release_is_adopted_from_its_source(here):
    old = release(here, window(0, 300), history="none", algorithm="maxfia")
    here.configure("in.csv", input=EVENTS, **KEYS)
    assert here.run("history", "--adopt") == 0
    shutil.rmtree(here.release)
    new = release(here, window(100, 400))
    assert all(new[number] == old[number] for number in range(100, 300))
    write_events(here, window(0, 300))
    assert here.run("history", "--adopt") == 2


def test_a_fault_at_any_step_of_recording_and_publishing(here, monkeypatch):
    first, changes, armed = release(here, window(0, 200), history="base"), count(), []
    shutil.copytree(here.release, here.folder / "first")

    def failing(method):
        def call(*arguments, **options):
            if armed and next(changes) >= armed[0]:
                raise OSError("as good as killed: nothing more gets written")
            return method(*arguments, **options)

        return call

    for name in ("write", "rename", "delete"):
        monkeypatch.setattr(LocalFileSystem, name, failing(getattr(LocalFileSystem, name)))
    monkeypatch.setattr("hcrs_spark.publish.lease._is_alive", lambda *_: False)
    for step in count(0, 2):
        for copy, original in [("release", "first"), ("history/conf", "base")]:
            shutil.rmtree(here.folder / copy, ignore_errors=True)
            shutil.copytree(here.folder / original, here.folder / copy)
        write_events(here, window(100, 300))
        here.configure("in.csv", input=EVENTS, **KEYS)
        with monkeypatch.context() as patch:
            patch.setattr(Targets, "check_feasible", lambda *_, step=step: armed.append(step))
            changes, status = count(), here.run()
        armed.clear()
        seen = released(here) if here.parts else {}
        retried = release(here, window(150, 350), algorithm="maxfia")
        assert all(retried.get(n, row) == row for each in (first, seen) for n, row in each.items())
        if status == 0:
            break
    assert step > 15


def test_racing_runs_take_turns(tmp_path):
    def run(start):
        rows = pd.DataFrame({"id": range(start, start + 300), "items": ROWS[start : start + 300]})
        options = {"id": "id", "history": tmp_path / "history", "disclosure": "below_support"}
        result = sanitize(rows, SECRETS, 0.08, effort="low", **options)
        return dict(zip(result.df["id"], result.df["items"]))

    with ThreadPoolExecutor(3) as pool:
        releases, union = list(pool.map(run, [0, 50, 100])), {}
    assert all(union.setdefault(n, row) == row for each in releases for n, row in each.items())
    assert len(list((tmp_path / "history/releases").iterdir())) == 3


def test_cluster_mode_needs_a_path(here, monkeypatch):
    monkeypatch.setattr("hcrs_spark.engines.base.Engine.driver_is_temporary", True)
    monkeypatch.setattr("hcrs_spark.engines.spark.engine.SparkEngine.driver_is_temporary", True)
    write_events(here, window(0, 100))
    assert "history.path" in here.refusal("in.csv", input=EVENTS, **KEYS)
    release(here, window(0, 100), history=str(here.folder / "shared"))
