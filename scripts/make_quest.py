"""Write IBM Quest baskets as Parquet, text or events, with sensitive itemsets drawn from them."""

import argparse
import math
import random
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from hcrs_spark import mine
from hcrs_spark.algorithms.arrays import Ragged
from hcrs_spark.algorithms.hashing import scramble
from hcrs_spark.steps.selection import FrequentItemset
from scripts.clicks import Site
from scripts.in_memory import LocalData, draw_sensitive
from scripts.quest import Quest

FORMS = (
    "parquet",
    "ids-parquet",
    "text",
    "csv",
    "json",
    "bot-parquet",
    "rare-parquet",
    "small-parquet",
    "events-parquet",
    "events-csv",
    "clicks-parquet",
    "clicks-csv",
)
PART_ROWS, SMALL_FILE_ROWS, BOT_ITEMS = 500_000, 500, 50_000
DRAWN_FROM_ROWS = 200_000


def _events(baskets: Ragged, first: int, as_logged: bool) -> pa.Table:
    """Numbers grouped by basket or, as a server logs them, sessions that overlap in time."""
    session = first + baskets.owners
    if not as_logged:
        return pa.table({"session": session, "item": baskets.values})
    seconds = session // 10 + np.random.default_rng(first).integers(0, 1800, len(session))
    names = pc.utf8_lpad(pa.array(scramble(session)).cast(pa.string()), 20, "0")
    time = pa.array(1_700_000_000 + seconds, pa.timestamp("s"))
    return pa.table({"time": time, "session": names, "item": baskets.values}).sort_by("time")


def _write_part(baskets: Ragged, first: int, form: str, stem: Path) -> None:
    if form == "bot-parquet" and not first:
        baskets = Ragged.concat([baskets, Ragged.of([range(BOT_ITEMS)])])
    if form == "rare-parquet":  # each basket gets an item of its own
        own = 1000 + first + np.arange(len(baskets))
        values = np.insert(baskets.values, baskets.offsets[1:], own)
        baskets = Ragged(baskets.offsets + np.arange(len(baskets) + 1), values)
    lists = pa.ListArray.from_arrays(baskets.offsets.astype(np.int32), baskets.values)
    if form == "text":
        lines = pc.binary_join(lists.cast(pa.list_(pa.string())), " ")
        stem.with_suffix(".dat").write_text("\n".join(lines.to_pylist()) + "\n")
    elif form in ("csv", "json"):
        cells = pc.binary_join(lists.cast(pa.list_(pa.string())), ",").to_pylist()
        template = "{}\n" if form == "csv" else '{{"items":[{}]}}\n'
        stem.with_suffix(f".{form}").write_text("".join(map(template.format, cells)))
    elif form == "small-parquet":
        for start in range(0, len(lists), SMALL_FILE_ROWS):
            table = pa.table({"items": lists[start : start + SMALL_FILE_ROWS]})
            pyarrow.parquet.write_table(table, f"{stem}-{start:06d}.parquet")
    elif form in ("parquet", "bot-parquet", "rare-parquet"):
        pyarrow.parquet.write_table(pa.table({"items": lists}), stem.with_suffix(".parquet"))
    elif form == "ids-parquet":
        table = pa.table({"id": first + np.arange(len(baskets)), "items": lists})
        pyarrow.parquet.write_table(table, stem.with_suffix(".parquet"))
    else:
        events = _events(baskets, first, as_logged=form.startswith("clicks"))
        if form.endswith("csv"):
            pyarrow.csv.write_csv(events, stem.with_suffix(".csv"))
        else:
            pyarrow.parquet.write_table(events, stem.with_suffix(".parquet"))


def write_baskets(quest: Quest | Site, rows: int, form: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    for part, first in enumerate(range(0, rows, PART_ROWS)):
        baskets = quest.baskets(min(PART_ROWS, rows - first), part)
        _write_part(baskets, first, form, folder / f"part-{part:05d}")


def as_local(baskets: Ragged) -> LocalData:
    return LocalData.of(map(str, baskets[row].tolist()) for row in range(len(baskets)))


def write_sensitive(data: LocalData, min_count: int, wanted: int, seed: int, path: Path) -> None:
    drawn = data.decode(draw_sensitive(data.mine(min_count), wanted, seed))
    path.write_text("".join(" ".join(itemset) + "\n" for itemset in drawn))


def write_quest_sensitive(quest: Quest, support: float, wanted: int, path: Path) -> None:
    """Drawn from the itemsets that are frequent in a sample, so one list serves every size."""
    sample = as_local(quest.baskets(DRAWN_FROM_ROWS))
    write_sensitive(sample, math.ceil(support * DRAWN_FROM_ROWS), wanted, quest.seed, path)


def write_site_sensitive(site: Site, support: float, wanted: int, path: Path) -> None:
    visits = site.baskets(DRAWN_FROM_ROWS)
    lists = pa.ListArray.from_arrays(visits.offsets.astype(np.int32), visits.values)
    found = mine(pa.table({"items": lists}), support, min_length=2, order=True)
    drawn = random.Random(site.seed).sample(cast(list[FrequentItemset], found), wanted)
    path.write_text("".join(" -> ".join(each.items) + "\n" for each in drawn))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-T", type=float, default=10, help="mean basket size")
    parser.add_argument("-I", type=float, default=6, help="mean pattern size")
    parser.add_argument("-D", type=int, default=100_000, help="baskets")
    parser.add_argument("-N", type=int, default=500, help="items")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--form", choices=FORMS, default="parquet")
    parser.add_argument("--sensitive", type=int, metavar="COUNT", help="also write FOLDER.txt")
    parser.add_argument("--support", type=float, default=0.001, help="for --sensitive")
    given = parser.parse_args()
    quest = Quest(given.T, given.I, given.N, given.seed)
    write_baskets(quest, given.D, given.form, given.folder)
    if given.sensitive:
        path = given.folder.with_suffix(".txt")
        write_quest_sensitive(quest, given.support, given.sensitive, path)


if __name__ == "__main__":
    main()
