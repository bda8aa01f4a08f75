"""`hcrs compare`: mine once, then try algorithms and disclosures without writing a release."""

import csv
import io
import time
from dataclasses import asdict
from typing import Any

from hcrs_spark.cli.context import Context, aligned
from hcrs_spark.data.meanings import Meanings
from hcrs_spark.data.roles import assign_roles
from hcrs_spark.enforcement import hide_secrets
from hcrs_spark.history.ledger import NoLedger
from hcrs_spark.report.charts import loss_against_exposure
from hcrs_spark.steps.exposure import simulate_release
from hcrs_spark.steps.named_items import read_named_items
from hcrs_spark.steps.scan import Needs
from hcrs_spark.steps.source import mine_source, read_source
from hcrs_spark.steps.targets import set_targets


def run(context: Context) -> None:
    config, clock = context.config, context.clock
    audit, dataset = context.open_audit(), context.open_source()
    roles = assign_roles(dataset.description, config.output, dataset.head)
    named = read_named_items(context.engine, roles, config)
    needs = Needs(meanings=Meanings.of(config, roles))
    mined = mine_source(read_source(dataset, roles, needs, clock), config, clock, named)
    trials = []
    for disclosure in context.arguments.disclosures:
        label = disclosure if isinstance(disclosure, str) else f"{float(disclosure):g}"
        targets = set_targets(mined, named, config.model_copy(update={"disclosure": disclosure}))
        targets.check_feasible(mined.corpus)
        for algorithm in context.arguments.algorithms:
            started = time.monotonic()
            trial_config = config.model_copy(update={"algorithm": algorithm, "max_exposure": None})
            with hide_secrets(NoLedger(mined, targets), (), mined, targets, trial_config) as hidden:
                tried = simulate_release(hidden.marked, mined, targets)
            outcome = {**asdict(tried.outcome), "found": round(tried.exposure.found, 3)}
            seconds = round(time.monotonic() - started, 1)
            trials.append(
                {"disclosure": label, "algorithm": algorithm, **outcome, "seconds": seconds}
            )
        clock.done("compare", f"disclosure {label}")
    audit.save({"compare.csv": _as_csv(trials), "compare.svg": loss_against_exposure(trials)})
    places = f"Table: {audit.path}/compare.csv\nPlot:  {audit.path}/compare.svg"
    context.show(f"{aligned(trials)}\n\n{places}\n")


def _as_csv(trials: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(trials[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(trials)
    return text.getvalue()
