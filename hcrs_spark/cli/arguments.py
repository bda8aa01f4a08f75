"""The command line."""

import argparse
from pathlib import Path
from typing import get_args

from hcrs_spark import __version__
from hcrs_spark.algorithms.targets import Disclosure
from hcrs_spark.config.model import Algorithm, parse_disclosure

ALGORITHMS = get_args(Algorithm)


def _algorithms(text: str) -> list[str]:
    chosen = [name.strip().lower() for name in text.split(",")]
    if not set(chosen) <= set(ALGORITHMS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(ALGORITHMS)}")
    return chosen


def _disclosures(text: str) -> list[Disclosure]:
    try:
        return [parse_disclosure(each) for each in text.split(",")]
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"each {error}") from None


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _days(text: str) -> int:
    if not text.isdigit() or int(text) > 100_000:
        raise argparse.ArgumentTypeError("must be a number of days")
    return int(text)


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser("hcrs", description="Hide sensitive itemsets, and prove it.")
    whole.add_argument("--version", action="version", version=__version__)
    commands = whole.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, conf: str | None = None) -> argparse.ArgumentParser:
        options = commands.add_parser(name, help=purpose, description=purpose)
        options.add_argument(
            "--conf",
            required=not conf,
            default=conf,
            type=Path,
            metavar="FILE",
            help="YAML config" + f" to write; default: {conf}" * bool(conf),
        )
        options.add_argument(
            "--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE",
            help="override a key of the config, such as output.path=out/",
        )  # fmt: skip
        return options

    init = command("init", "look at a file, and write a config for it", "hcrs.yaml")
    init.add_argument("file", metavar="FILE", help="the data: a file, a folder or a glob")
    sanitize = command("sanitize", "write a verified release")
    sanitize.add_argument("--dry-run", action="store_true", help="report only; write no release")
    mine = command("mine", "list or export the frequent itemsets")
    mine.add_argument("--item", action="append", default=[], help="only itemsets with this item")
    mine.add_argument("--rules", action="store_true", help="rules that reach min_confidence")
    mine.add_argument("--min-length", type=_positive, default=1, metavar="N")
    mine.add_argument("--max-length", type=_positive, metavar="N")
    mine.add_argument("--top", type=_positive, metavar="N", help="default: 50 shown, all exported")
    mine.add_argument("--export", metavar="FILE", help="a sensitive list, or a table if FILE.csv")
    command("verify", "check the release at output.path, whichever tool made it")
    history = command("history", "list the releases that later ones must agree with")
    change = history.add_mutually_exclusive_group()
    change.add_argument(
        "--forget-last", action="store_true", help="for a release never handed over"
    )
    change.add_argument(
        "--expire", type=_days, metavar="DAYS", help="drop rows not released in so many days"
    )
    change.add_argument(
        "--adopt", action="store_true", help="record the release at the output, made from the input"
    )
    compare = command("compare", "try algorithms and disclosures; write a table and a plot")
    compare.add_argument(
        "--algorithms", type=_algorithms, default="hcrs+,hcrs", help="default: %(default)s"
    )
    compare.add_argument(
        "--disclosures", type=_disclosures, default="blend,0,0.2,0.4,0.6,below_support",
        help="default: %(default)s",
    )  # fmt: skip
    return whole
