"""Time a sliding window of baskets, release after release, against a run without a history."""

import argparse
import shutil
import tempfile
from pathlib import Path

from scripts.benchmark import SUPPORT, measure, sanitizing, stages_of
from scripts.make_quest import PART_ROWS, write_baskets, write_quest_sensitive
from scripts.quest import Quest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="engine=local: no Spark")
    parser.add_argument("--millions", type=int, default=10, help="of baskets in the window")
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0, help="of the generator")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "hcrs-benchmark"))
    given = parser.parse_args()
    quest, width = Quest(seed=given.seed), given.millions * 1_000_000 // PART_ROWS
    work = given.work / f"windows-{given.millions}m-{given.runs}-seed{given.seed}"
    secrets, window, log = work / "secrets.txt", work / "window", work / "run.log"
    if not secrets.exists():
        write_baskets(quest, (width + given.runs - 1) * PART_ROWS, "ids-parquet", work / "all")
        write_quest_sensitive(quest, SUPPORT, 200, secrets)
    parts = sorted((work / "all").iterdir())
    settings = [f"min_support={SUPPORT}", "input.id=id", *given.settings]
    shutil.rmtree(work / "history", ignore_errors=True)
    print("| run | seconds | ratio to the first | peak GB | stages |\n|---|---|---|---|---|")
    first = None
    for run in range(given.runs + 1):
        shutil.rmtree(window, ignore_errors=True)
        window.mkdir()
        for part in parts[max(run - 1, 0) :][:width]:
            (window / part.name).hardlink_to(part)
        own = [*settings, *([] if run else ["history=none"])]
        seconds, peak = measure(sanitizing(window, secrets, work, *own), log)
        first = first or seconds
        cells = [str(run or "no history"), f"{seconds:.1f}", f"{seconds / first:.2f}"]
        print(f"| {' | '.join(cells)} | {peak} | {stages_of(log)} |", flush=True)


if __name__ == "__main__":
    main()
