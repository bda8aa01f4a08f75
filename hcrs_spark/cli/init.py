"""`hcrs init`: propose a config for a file, and show what it would read."""

from argparse import Namespace

from hcrs_spark.config.loading import assigned, from_text
from hcrs_spark.config.model import validate
from hcrs_spark.engines.file_dataset import open_input
from hcrs_spark.engines.local import LocalEngine
from hcrs_spark.errors import InputError
from hcrs_spark.proposal.preview import first_transactions
from hcrs_spark.proposal.sampling import propose
from hcrs_spark.proposal.text import as_config

OPENING_KEYS = ("path", "format", "encoding", "options")
SHOWN, ITEMS_SHOWN = 5, 12


def run(arguments: Namespace) -> None:
    path = arguments.conf
    if path.exists():
        raise InputError(f"{path} exists. Delete it, or name another file with --conf.")
    if any(not each.strip().startswith("input.") for each in arguments.set):
        raise InputError(
            "hcrs init takes --set for keys of input only. Edit the others in the file."
        )
    stated = {"path": arguments.file, **assigned({}, arguments.set).get("input", {})}
    engine = LocalEngine(memory_mb=256)
    opening = {key: value for key, value in stated.items() if key in OPENING_KEYS}
    proposal = propose(engine, validate({"input": opening, "min_count": 1}, set()).input)
    options = proposal.input.get("options", {}) | stated.get("options", {})
    proposal.input = {**opening, **proposal.input, **stated} | (
        {"options": options} if options else {}
    )
    config = from_text(text := as_config(proposal))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    print(f"Wrote {path}:\n\n{text}", flush=True)
    first = first_transactions(open_input(engine, config.input, config.output), config, SHOWN)
    print("The first transactions, as a run would read them:")
    for label, items in first:
        listed = (" -> " if config.input.order else ", ").join(map(repr, items[:ITEMS_SHOWN]))
        more = f" and {len(items) - ITEMS_SHOWN:,} more" * (len(items) > ITEMS_SHOWN)
        print(f"  {f'{label!r}: ' * bool(label)}{listed or '(empty)'}{more}")
    print(f"\nIf these are right, find candidates for secrets with: hcrs mine --conf {path}")
