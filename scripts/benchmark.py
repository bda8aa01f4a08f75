"""Time whole processes side by side, from start to exit, with their peak memory."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from scripts.clicks import Site
from scripts.make_quest import write_baskets, write_quest_sensitive, write_site_sensitive
from scripts.quest import Quest

ROOT = Path(__file__).resolve().parents[1]
SUPPORT = 0.001
SUBMIT = ["spark-submit", "--master", "local[2]", "--driver-memory", "4g"]
TUNED = [
    "--driver-memory", "14g",  # with 4 GB it spends its time collecting garbage, or runs out
    "--conf", "spark.serializer=org.apache.spark.serializer.KryoSerializer",
    "--driver-java-options", "-XX:+UseParallelGC",
]  # fmt: skip
PAPER = ("algorithm=hcrs", "disclosure=0", "history=none")
EMBEDDED = "engine=local"
EVENTS = ("input.layout=events", "input.id=session", "input.items=item")


@dataclass(frozen=True)
class Case:
    millions: int
    form: str = "parquet"
    settings: tuple[str, ...] = ()
    sensitive: int = 200
    baseline: str | None = None
    is_ordered: bool = False
    through_jvm: bool = False  # as on a cluster, where tasks share no disk


CASES = {
    "copy-10m": Case(10, baseline="copy"),
    "hcrs-10m": Case(10, settings=PAPER),
    "hcrs-embedded-10m": Case(10, settings=(*PAPER, EMBEDDED)),
    "defaults-10m": Case(10),
    "defaults-embedded-10m": Case(10, settings=(EMBEDDED,)),
    "below-10m": Case(10, settings=("disclosure=below_support", "history=none")),
    "plus-10m": Case(10, settings=("disclosure=0", "history=none")),
    "hcrs-jvm-10m": Case(10, settings=PAPER, through_jvm=True),
    "defaults-jvm-10m": Case(10, through_jvm=True),
    "hcrs-100m": Case(100, settings=PAPER),
    "defaults-100m": Case(100),
    "hcrs-1m": Case(1, settings=PAPER),
    "secrets5000-1m": Case(1, settings=PAPER, sensitive=5000),
    **{f"{form}-1m": Case(1, f"{form}-parquet", PAPER) for form in ("bot", "rare", "small")},
    "fpgrowth-1m": Case(1, baseline="fpgrowth"),
    "prefixspan-1m": Case(1, baseline="prefixspan", is_ordered=True),
    "visits-1m": Case(1, settings=("input.order=true",), is_ordered=True),
    "visits-10m": Case(10, settings=("input.order=true",), is_ordered=True),
}
for form, millions, layout in [
    ("csv", 10, ()),
    ("json", 10, ()),
    ("events-parquet", 1, EVENTS),
    ("events-csv", 1, EVENTS),
    ("clicks-csv", 1, (*EVENTS, "output.keep=time")),
]:
    CASES |= {
        f"copy-{form}": Case(millions, form, baseline="copy"),
        f"hcrs-{form}": Case(millions, form, (*PAPER, *layout)),
        f"hcrs-embedded-{form}": Case(millions, form, (*PAPER, *layout, EMBEDDED)),
        f"defaults-{form}": Case(millions, form, layout),
    }


def measure(command: list[str], log: Path) -> tuple[float, str]:
    """Seconds; and the peak resident gigabytes of all processes, and of the Python driver."""
    started, peak, driver = time.monotonic(), 0, 0
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                own = next((each for each in family[:2] if each.name() != "java"), None)
                driver = max(driver, own.memory_info().rss if own else 0)
            time.sleep(0.25)
    if process.returncode:
        sys.exit(log.read_text())
    return time.monotonic() - started, f"{peak / 1e9:.1f}, {driver / 1e9:.1f}"


def command_for(case: Case, seed: int, work: Path) -> list[str]:
    source, kind = (Site(seed=seed), "visits-") if case.is_ordered else (Quest(seed=seed), "")
    data = work / f"{kind}{case.form}-{case.millions}m-seed{seed}"
    if not data.exists():
        write_baskets(source, case.millions * 1_000_000, case.form, data)
    program = str(ROOT / "scripts/benchmark_jobs.py")
    if case.baseline == "copy":
        return [*SUBMIT, program, "copy", str(data), str(work / "copy")]
    if case.baseline:
        return [*SUBMIT, *TUNED, program, case.baseline, str(data), str(SUPPORT)]
    secrets = work / f"{kind}secrets{case.sensitive}-seed{seed}.txt"
    if isinstance(source, Site) and not secrets.exists():
        write_site_sensitive(source, SUPPORT, case.sensitive, secrets)
    elif isinstance(source, Quest) and not secrets.exists():
        write_quest_sensitive(source, SUPPORT, case.sensitive, secrets)
    if case.form == "csv":  # a list is separated as its input is
        (work / "commas.txt").write_text(secrets.read_text().replace(" ", ","))
        secrets = work / "commas.txt"
    for folder in ("history", "release"):
        shutil.rmtree(work / folder, ignore_errors=True)
    settings = f"min_support={SUPPORT}", *case.settings
    if case.through_jvm:
        return [*SUBMIT, program, "job", *options(data, secrets, work, *settings)]
    return sanitizing(data, secrets, work, *settings)


def sanitizing(data: Path, secrets: Path, work: Path, *settings: str) -> list[str]:
    job = [*SUBMIT, str(ROOT / "jobs/sanitize.py")]
    program = ["hcrs", "sanitize"] if EMBEDDED in settings else job
    return [*program, *options(data, secrets, work, *settings)]


def options(data: Path, secrets: Path, work: Path, *settings: str) -> list[str]:
    places = [f"input.path={data}", f"sensitive.path={secrets}", f"output.path={work}/release"]
    places += [f"report.path={work}/audit", f"history.path={work}/history"]
    return ["--conf", str(ROOT / "conf/prod.yaml"), "--set", *places, *settings]


def stages_of(log: Path) -> str:
    """Those of a second or more."""
    stages = re.findall(r"hcrs: (\w+) +([\d.]+) s", log.read_text())
    return ", ".join(f"{stage} {float(each):.0f}" for stage, each in stages if float(each) >= 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--seed", type=int, default=0, help="of the generator")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "hcrs-benchmark"))
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    print("| case | seconds | to the last baseline | GB: all, driver | avoidable misses | stages |")
    print("|---|---|---|---|---|---|")
    first = None
    for name in given.cases or CASES:
        command = command_for(CASES[name], given.seed, given.work)
        log = given.work / f"{name}.log"
        seconds, peak = measure(command, log)
        first, misses, stages = (
            seconds if CASES[name].baseline else first or seconds,
            "",
            stages_of(log),
        )
        if not CASES[name].baseline:
            report = json.loads((given.work / "audit/report.json").read_text())
            misses = f"{report['avoidable_misses']:,} of {report['non_sensitive']:,}"
        cells = [name, f"{seconds:.1f}", f"{seconds / first:.2f}", peak, misses, stages]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
