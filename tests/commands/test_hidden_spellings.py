"""A secret under another spelling is read correctly, or stops the run."""

import pytest

from tests.instances import shopping

EVENTS = {"layout": "events", "id": "id", "items": "item"}
COLUMN = {"id": "id", "items": "items"}
SECRET = [["tea", "milk"]]
PLAIN_EVENTS = "id,item\n1,tea\n1,milk\n2,tea\n3,milk\n3,jam\n"


def test_postgresql_arrays_are_read_and_written_back(here):
    here.write("in.csv", 'id,items\n1,"{tea,milk}"\n2,"{milk,jam,tea}"\n3,{milk}\n')
    report = here.sanitize("in.csv", input=COLUMN, sensitive=SECRET)
    assert report["sensitive"][0]["before"] == 2
    assert [row[1] for row in here.table()[1:]] == ["{milk}", "{milk,jam}", "{milk}"]


def test_r_vectors_stop_the_run(here):
    cells = ['c(""tea"", ""milk"")', 'c(""jam"", ""tea"", ""milk"", ""oats"")']
    here.write("in.csv", "id,items\n" + "".join(f'{n},"{c}"\n' for n, c in enumerate(cells * 3)))
    assert "wrapped" in here.refusal("in.csv", input=COLUMN, sensitive=SECRET)


@pytest.mark.parametrize(
    "rows",
    ["4,2x tea\n4,milk\n", "4,tea (2)\n4,milk x 3\n", '4,"tea, milk"\n', "4,['tea'|'milk']\n"],
)
def test_secret_in_the_text_of_released_cells_fails_verification(here, rows):
    here.write("in.csv", PLAIN_EVENTS + rows)
    here.configure("in.csv", input=EVENTS, sensitive=SECRET)
    assert here.run() == 3, here.err
    assert "text" in here.err and not here.release.exists()


def test_repeated_spaces_stop_the_run_until_declared(here):
    here.write("in.csv", "id,item\n1,green tea\n1,milk\n2,green  tea\n2,milk\n3,milk\n")
    secret = [["green tea", "milk"]]
    assert "input.spaces" in here.refusal("in.csv", input=EVENTS, sensitive=secret)
    report = here.sanitize("in.csv", input={**EVENTS, "spaces": "collapse"}, sensitive=secret)
    assert [report["sensitive"][0][key] for key in ("before", "after")] == [2, 0]


@pytest.mark.parametrize(
    "ids",
    [["1.30001E+15", "1.30002E+15"], [f"13000100000{number:04}000" for number in range(1, 20)]],
)
def test_rounded_ids_stop_the_run(here, ids):
    here.write("in.csv", "id,item\n" + "".join(f"{each},a\n{each},b\n" for each in ids))
    assert "rounded" in here.refusal("in.csv", input=EVENTS)


@pytest.mark.parametrize("placeholder", ["-1", "0", "(not set)"])
def test_placeholder_id_is_not_one_transaction(here, placeholder):
    rows = [f"{n + 1},{item}\n" for n, basket in enumerate(shopping(1)) for item in basket]
    here.write("in.csv", "id,item\n" + "".join(rows) + f"{placeholder},a\n" * 200)
    assert "input.missing_id: drop" in here.refusal("in.csv", input=EVENTS)
    declared = {**EVENTS, "missing": [placeholder], "missing_id": "drop"}
    assert here.sanitize("in.csv", input=declared)["rows_without_id"] == 200


def test_mine_does_not_split_names_into_words(here):
    here.write("in.txt", "whole milk\nbrown bread\ngreen tea\n" * 5)
    here.configure("in.txt")
    assert here.run("mine") == 2
    assert "several words" in here.err
