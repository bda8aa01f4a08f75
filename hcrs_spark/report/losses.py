"""The report's figures in the owner's terms: rules, sums and values."""

from itertools import groupby
from typing import Any

from hcrs_spark.algorithms.rules import Rules
from hcrs_spark.data.removal import ALL_ROWS, MOST_VALUES
from hcrs_spark.steps.selection import strongest
from hcrs_spark.verification.verifier import Verification

LISTED = 15
COMMON_SHARE = 0.005  # of a column's rows


def rule_figures(checked: Verification) -> dict[str, Any]:
    """Among the rules with one consequent, the secret ones aside."""
    problem = checked.targets.problem
    if not ((secrets := problem.rules) and problem.counts_rules):
        return dict.fromkeys(["other_rules", "lost_rules", "ghost_rules", "strongest_rules_lost"])
    patterns, rules = problem.patterns, Rules.of(problem.patterns.trie)
    before, after = (
        rules.minable(support, patterns.min_count, secrets.min_confidence)
        for support in (patterns.support, checked.counted.frequent)
    )
    others = before & ~secrets.among(rules, patterns.trie, problem.sensitive)
    lost = strongest(
        rules.take(others & ~after & problem.avoidable[rules.whole]), checked.mined, LISTED
    )
    return {
        "other_rules": int(others.sum()),
        "lost_rules": int((others & ~after).sum()),
        "ghost_rules": int((after & ~before).sum()),
        "strongest_rules_lost": [rule._asdict() for rule in lost],
    }


def secret_rules(checked: Verification) -> list[list[dict[str, Any]]]:
    """For each secret, the rules that it stands for."""
    problem = checked.targets.problem
    found: list[list[dict[str, Any]]] = [[] for _ in checked.targets.positions]
    if rules := problem.rules:
        sides = zip(checked.mined.vocabulary.spell(rules.left), checked.left.tolist())
        for secret, (left, support) in zip(rules.secret.tolist(), sides):
            confidence = int(checked.counted.sensitive[secret]) / max(support, 1)
            found[secret].append({"left": left, "confidence": confidence})
    return found


def removed_by_column(checked: Verification) -> list[dict[str, Any]]:
    """Sums by the share removed, then the common values by their rows removed."""
    found: list[dict[str, Any]] = []
    entries = sorted(checked.removed.items(), key=lambda e: (e[0][0], -e[1][0], e[0][1] or ""))
    for column, group in groupby(entries, lambda entry: entry[0][0]):
        own = [(value, float(amounts[0]), float(amounts[1])) for (_, value), amounts in group]
        least = COMMON_SHARE * sum(total for _, total, _ in own) * (len(own) > MOST_VALUES)
        found += [
            {
                "column": column,
                "value": value,
                "total": round(total, 6),
                "removed": round(removed, 6),
                "share": round(removed / total, 6),
            }
            for value, total, removed in own[:MOST_VALUES]
            if total > 0 and total >= least
        ]
    return sorted(
        found,
        key=lambda row: (
            row["value"] is not ALL_ROWS,
            -row["removed"] if row["value"] else -row["share"],
        ),
    )
