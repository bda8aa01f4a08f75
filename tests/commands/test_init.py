"""`hcrs init` proposes a config that reads each kind of file as its baskets."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from tests import oracle
from tests.instances import shopping

NAMES = dict(zip("abcdefgh", ["tea", "jam", "rye bread", "crème", "egg", "oil", "ham", "fig"]))
BASKETS = [[NAMES[item] for item in basket] for basket in shopping(0)]
NUMBERED = list(enumerate(BASKETS, 501))
EVENTS = [(n, item) for n, basket in NUMBERED for item in basket]


def table(rows, encoding="utf-8", **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def parquet(**columns):
    pq.write_table(pa.table(columns), sink := io.BytesIO())
    return sink.getvalue()


def padded(basket):
    return [*basket, *[""] * (5 - len(basket))]


FILES = {
    "ragged.csv": table(BASKETS),
    "padded.csv": table(map(padded, BASKETS)),
    "tabs.seq": table(BASKETS, delimiter="\t"),
    "id-first.csv": table([n, *basket] for n, basket in NUMBERED),
    "wide.csv": table(
        [["Id", *(f"Item{n}" for n in range(1, 6))], *([n, *padded(b)] for n, b in NUMBERED)]
    ),
    "headed.csv": table([["Item(s)"], *BASKETS]),
    "events.csv": table(
        [["Sales"], [], ["When", "Price", "Product name", "Receipt: no"]]
        + [[f"2026-01-05 9:{n % 60:02}", "1,25", item, n] for n, item in EVENTS],
        "cp1252",
        delimiter=";",
    ),
    "unnamed.csv": table([["x", "y"], *((item, n) for n, item in EVENTS)], "utf-16"),
    "bare.txt": table(EVENTS, delimiter="|"),
    "no-id.csv": table([["order", "item"], ["NA", "tea"], *EVENTS]),
    "paths.csv": table([["session", "path"], *((n, " > ".join(b)) for n, b in NUMBERED)]),
    "mixed.csv": table(
        [["account_id", "product", "tags", "transactionid"]]
        + [[n, item, "", ""] for n, item in sorted(EVENTS, key=lambda event: event[1])],
    ),
    "cells.csv": table([["user", "bought"], *((n, ", ".join(b)) for n, b in NUMBERED)]),
    "printed.csv": table([["", "basket"], *((n, repr(b)) for n, b in enumerate(BASKETS))]),
    "quantities.csv": table(
        [["id", *NAMES.values(), "shop"]]
        + [[n, *((n % 3 + 1) * (i in b) for i in NAMES.values()), "north"] for n, b in NUMBERED]
    ),
    "lists.parquet": parquet(n=[n for n, _ in NUMBERED], cart=BASKETS),
    "events.parquet": parquet(session=[n for n, _ in EVENTS], page=[item for _, item in EVENTS]),
    "structs.jsonl": "".join(
        json.dumps({"session": n, "events": [{"type": "cart", "aid": i} for i in b]}) + "\n"
        for n, b in NUMBERED
    ).encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_the_proposed_config_reads_the_baskets(here, name):
    here.write(name, FILES[name])
    assert here.run("init", name) == 0, here.err
    assert all(repr(item) in here.out for item in BASKETS[0])
    here.write("secrets.txt", '"tea"\n')
    assert here.run("sanitize", "--set", "min_count=5", "effort=low") == 0, here.err
    expected = oracle.frequent(map(frozenset, BASKETS), 5)
    assert (here.report["transactions"], here.report["frequent"]) == (len(BASKETS), len(expected))


def test_a_stated_key_wins_and_an_existing_config_stays(here):
    here.write("in.csv", table([["order", "user", "item"], *((n, n // 2, i) for n, i in EVENTS)]))
    assert here.run("init", "in.csv", "--set", "input.id=user") == 0, here.err
    written = (here.folder / "conf.yaml").read_text()
    assert yaml.safe_load(written)["input"]["id"] == "user"
    assert here.run("init", "in.csv") == 2
    assert (here.folder / "conf.yaml").read_text() == written


@pytest.mark.parametrize("name", ["in.arff", "in.log", "in.csv"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("% shop\n@RELATION shop\n@attribute a {t}\n@data\nt\n", "ARFF file"),
        ("#Version: 1.0\n#Fields: date c-ip cs-uri-stem\n2026-01-05 ::1 /a\n", "W3C server log"),
    ],
)
def test_other_kinds_of_text_are_named(here, name, text, cause):
    here.write(name, text)
    assert cause in here.refusal(name)


def test_a_column_name_cannot_add_a_key(here):
    name = 'item"\nalgorithm: minfia #'
    here.write(
        "in.parquet", parquet(**{"order": [n for n, _ in EVENTS], name: ["a"] * len(EVENTS)})
    )
    assert here.run("init", "in.parquet") == 0, here.err
    config = yaml.safe_load((here.folder / "conf.yaml").read_text())
    assert (config["input"]["items"], "algorithm" in config) == (name, False)


@pytest.mark.parametrize("column", ["total", "age"])
def test_a_column_that_is_no_quantity_is_refused(here, column):
    def row(n, basket):
        own = [(n % 3 + 1) * (item in basket) for item in NAMES.values()]
        return [*own, sum(own) if column == "total" else n]

    here.write("in.csv", table([[*NAMES, column], row(1, []), *(row(*each) for each in NUMBERED)]))
    assert f"column {column!r}" in here.refusal("in.csv", input={"layout": "onehot"})


def test_a_row_of_totals_is_refused(here):
    here.write("in.csv", "id,a,b\n1,2,1\n2,0,3\n3,1,0\nTotal,3,4\n")
    assert "row of totals" in here.refusal("in.csv", input={"layout": "onehot", "id": "id"})
