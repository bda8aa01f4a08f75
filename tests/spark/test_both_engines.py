"""Every layout in every format gives one release, whichever engine makes it."""

import pandas as pd
import pytest

from tests.instances import shopping

BASKETS = shopping(4, 120)
IDS = {"id": range(len(BASKETS))}
LAYOUTS = {
    "baskets": pd.DataFrame({**IDS, "item": BASKETS}),
    "events": pd.DataFrame({**IDS, "item": BASKETS}).explode("item").sample(frac=1, random_state=0),
    "onehot": pd.DataFrame({**IDS, **{i: [i in basket for basket in BASKETS] for i in "abcdefgh"}}),
    "wide": pd.DataFrame(IDS).join(
        pd.DataFrame(dict(enumerate(b)) for b in BASKETS).add_prefix("item")
    ),
}
WRITERS = {
    "csv": lambda frame, path: frame.map(joined).to_csv(path, index=False),
    "json": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "orc": lambda frame, path: frame.reset_index(drop=True).to_orc(path),
}
CASES = [(layout, name) for layout in LAYOUTS for name in WRITERS]
CASES += [("lines", name) for name in ("txt", "csv", "spmf")]
# Each layout and each format once; the other pairs run with the deployment tests.
QUICK = {
    ("baskets", "json"),
    ("events", "csv"),
    ("onehot", "orc"),
    ("wide", "parquet"),
    ("lines", "spmf"),
}
KEYS = {"algorithm": "hcrs", "disclosure": 0.4, "min_count": 8, "output": {"overwrite": True}}


def joined(cell):
    return " ".join(cell) if isinstance(cell, list) else cell


def release(here, layout, name, engine):
    source = {}
    if layout == "lines":
        lines = map(("," if name == "csv" else " ").join, BASKETS)
        here.write(f"in.{name}", "\n".join([*["@ITEM=h=z"] * (name == "spmf"), *lines]))
    else:
        WRITERS[name](LAYOUTS[layout], here.folder / f"in.{name}")
        source = {"layout": layout, "id": "id"}
        source |= {"items": "item"} if layout in ("baskets", "events") else {}
    report = here.sanitize(f"in.{name}", input=source, engine=engine, **KEYS)
    assert report["engine"] == engine
    return report["fingerprint"], [part.read_bytes() for part in here.parts]


@pytest.mark.parametrize(
    ("layout", "name"),
    [pytest.param(*case, marks=[] if case in QUICK else pytest.mark.deployment) for case in CASES],
)
def test_both_engines_write_the_same_files(here, spark, layout, name):
    assert release(here, layout, name, "spark") == release(here, layout, name, "local")


def test_all_layouts_and_formats_give_the_same_deletions(here):
    assert len({release(here, *case, "local")[0] for case in CASES if case[0] != "lines"}) == 1


@pytest.mark.deployment
def test_both_engines_agree_release_after_release_with_every_kind_of_secret(here, spark):
    events = LAYOUTS["events"].dropna().assign(user=lambda e: e.id // 2, price=lambda e: e.id % 7)
    events["line"] = events.groupby("id").cumcount()
    keys = {
        "input": {"layout": "events", "id": "id", "items": "item", "also_by": "user"},
        "output": {"overwrite": True, "rebuild": {"line": "position"}},
        "groups": {"late": {"items": ["f", "g", "h"]}},
        "sensitive": [["@late", "a"], {"if": ["b"], "then": ["c"]}, ["d", "e"]],
        "never_delete_rows": {"price": 6},
        "cost": "price",
        "min_confidence": 0.3,
        "min_count": 15,
        "disclosure": "blend",
        "algorithm": "hcrs+",
        "effort": "low",
    }
    for start in (0, 20):
        events[events.id.between(start, start + 99)].to_csv(here.folder / "in.csv", index=False)
        texts = set()
        for engine in ("spark", "local"):
            report = here.sanitize("in.csv", engine=engine, history=f"past-{engine}", **keys)
            texts.add(here.text)
        assert len(texts) == 1
    assert report["history"]["unchanged"] > 70
    assert report["deleted_items"]
