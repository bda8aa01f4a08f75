"""Time the job, each command and the library without a history, on small and large data."""

import argparse
import sys
import tempfile
from pathlib import Path

from scripts.benchmark import ROOT, SUBMIT, measure, options, stages_of
from scripts.make_quest import write_baskets, write_quest_sensitive
from scripts.quest import Quest

SUPPORT, SENSITIVE = 0.002, 100


def commands(data: Path, secrets: Path, work: Path) -> dict[str, list[str]]:
    shared = options(data, secrets, work, f"min_support={SUPPORT}", "history=none")
    library = [str(data), str(secrets), str(SUPPORT), str(work / "library")]
    return {
        "job": [*SUBMIT, str(ROOT / "jobs/sanitize.py"), *shared],
        "sanitize": ["hcrs", "sanitize", *shared],
        "dry-run": ["hcrs", "sanitize", "--dry-run", *shared],
        "library": [sys.executable, str(ROOT / "scripts/benchmark_jobs.py"), "library", *library],
        "verify": ["hcrs", "verify", *shared],
        "mine": ["hcrs", "mine", *shared],
        "compare": ["hcrs", "compare", *shared],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all; verify needs an earlier release")
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 2_000_000])
    parser.add_argument("--seed", type=int, default=0, help="of the generator")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "hcrs-benchmark"))
    given = parser.parse_args()
    quest = Quest(basket_size=14, pattern_size=5, items=1500, seed=given.seed)
    print("| baskets | through | seconds | ratio to the first | peak GB | stages |")
    print("|---|---|---|---|---|---|")
    for rows in given.rows:
        work, first = given.work / f"interfaces-{rows}-seed{given.seed}", None
        data, secrets = work / "baskets", work / "secrets.txt"
        if not secrets.exists():
            write_baskets(quest, rows, "parquet", data)
            write_quest_sensitive(quest, SUPPORT, SENSITIVE, secrets)
        known = commands(data, secrets, work)
        for name in given.names or known:
            seconds, peak = measure(known[name], work / f"{name}.log")
            first = first or seconds
            cells = [f"{rows:,}", name, f"{seconds:.1f}", f"{seconds / first:.2f}", peak]
            print(f"| {' | '.join(cells)} | {stages_of(work / f'{name}.log')} |", flush=True)


if __name__ == "__main__":
    main()
