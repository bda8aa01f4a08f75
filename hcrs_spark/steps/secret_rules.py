"""The targets of the secrets that are rules."""

from dataclasses import replace

import numpy as np

from hcrs_spark.algorithms.problem import Problem
from hcrs_spark.algorithms.rules import SecretRules
from hcrs_spark.algorithms.targets import BELOW_SUPPORT, Disclosure
from hcrs_spark.config.model import Config
from hcrs_spark.steps.named_items import Entry
from hcrs_spark.steps.source import Mined
from hcrs_spark.steps.supports import coded, supports_of


def add_rules(
    problem: Problem,
    listings: list[list[Entry]],
    disclosures: list[list[Disclosure]],
    mined: Mined,
    config: Config,
) -> Problem:
    """At `below_support`, a rule is hidden by its confidence if that leaves it more support.

    `listings` and `disclosures` are by secret, with an entry for each time that it is listed.
    """
    if not config.min_confidence:
        return problem
    antecedents = [(n, e.left) for n, entries in enumerate(listings) for e in entries if e.left]
    only_rules = np.array([all(entry.left for entry in entries) for entries in listings])
    rules = SecretRules(
        config.min_confidence,
        mined.patterns.support,
        np.array([secret for secret, _ in antecedents], np.int64),
        coded(mined, [items for _, items in antecedents]),
        only_rules,
        only_rules & np.array([set(listed) == {BELOW_SUPPORT} for listed in disclosures]),
    )
    target = rules.relaxed(problem.target, supports_of(mined, rules.left))
    by_confidence = target >= problem.patterns.min_count
    return replace(problem, target=np.where(by_confidence, target, problem.target), rules=rules)
