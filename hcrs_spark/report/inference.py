"""For each secret: is it gone, or how can it still be inferred, and what would close that?"""

from typing import Any

import numpy as np

from hcrs_spark.algorithms.arrays import Mask
from hcrs_spark.algorithms.exposure.expectation import NO_CONTEXT, by_length, nodes_without
from hcrs_spark.algorithms.significance import SignificanceTest
from hcrs_spark.verification.verifier import Verification

type Route = dict[str, Any]  # `route`, `how`, `remedy` and, for the list, a line to `add`

USE_BLEND = "Give it the disclosure blend."
MORE_DECOYS = "Set max_exposure to add decoys; a larger max_item_loss leaves more room for them."
MIN_DEFICIT_RATIO = 1.5


def describe_inference(checked: Verification) -> tuple[list[str], list[list[Route]]]:
    """By secret: its status (`absent`, `inferable`, `gone` or `not measured`), and its routes."""
    problem, has_parts = checked.targets.problem, _find_secrets_with_significant_parts(checked)
    spelled = checked.mined.vocabulary.spell(problem.sensitive)
    statuses, routes = [], []
    for secret, items in enumerate(spelled):
        found = [
            *_list_direct_routes(checked, secret, items),
            *_list_group_routes(checked, secret),
        ]
        if has_parts[secret]:
            how = "Each of its parts with one item less is still frequent and significant."
            found.append(
                _build_route("parts", how, "Add one of those parts to the list.", items[:-1])
            )
        is_present = problem.support[secret] > 0
        status = "inferable" if found else "gone" if checked.exposure else "not measured"
        statuses.append(status if is_present else "absent")
        routes.append(found if is_present else [])
    return statuses, routes


def _build_route(name: str, how: str, remedy: str, add: list[str] | None = None) -> Route:
    return {"route": name, "how": how, "remedy": remedy, "add": add}


def _list_direct_routes(checked: Verification, secret: int, items: list[str]) -> list[Route]:
    """The route that counts towards `exposure.found`, if there is one."""
    result, exposure = checked.counted.significance, checked.exposure
    support, expected = int(result.support[secret]), float(result.expected[secret])
    is_blended = checked.targets.blended[secret]
    counts = f"Its support is {support:,}, against an expected support of {expected:,.1f}."
    if checked.is_minable[secret]:
        return [_build_route("frequent", "It can still be mined.", USE_BLEND)]
    if result.is_significant[secret] and 0 < support <= checked.published[secret]:
        how = f"Rows that earlier releases published keep it significant. {counts}"
        return [_build_route("published", how, "Nothing takes those rows back.")]
    if result.is_significant[secret]:
        how = f"It is significant, so ranking by lift finds it at a lower support. {counts}"
        remedy = "Let more of its rows be deleted." if is_blended else USE_BLEND
        return [_build_route("significant", how, remedy)]
    if not exposure or exposure.chances[exposure.strongest][secret] < 0.5:
        return []
    if not is_blended:
        return [_build_route("detectable", f"It stands out as hidden. {counts}", USE_BLEND)]
    if (code := int(exposure.third_items[secret])) != NO_CONTEXT:
        third = checked.mined.vocabulary.names[code].as_py()
        how = f"Both of its items go with {third!r}, which predicts far more support than is left."
        remedy = "Add one of those ties to the list."
        return [_build_route("context", how, remedy, [items[0], third])]
    if expected > MIN_DEFICIT_RATIO * support:
        how = f"Being infrequent leaves a deficit that no choice of deletions avoids. {counts}"
        return [_build_route("deficit", how, MORE_DECOYS)]
    return [_build_route("detectable", "Too few other patterns resemble it.", MORE_DECOYS)]


def _list_group_routes(checked: Verification, secret: int) -> list[Route]:
    how, remedy = "The pattern of its groups is still frequent.", "Add that pattern to the list."
    return [
        _build_route("group", how, remedy, category.items)
        for category in checked.categories
        if checked.targets.positions[secret] in category.positions
    ]


def _find_secrets_with_significant_parts(checked: Verification) -> Mask:
    problem, counted = checked.targets.problem, checked.counted
    trie, found = problem.patterns.trie, np.zeros(len(problem.sensitive), np.bool_)
    for indices, items in by_length(problem.sensitive):
        if not 2 < items.shape[1] <= len(trie.levels()) + 1:
            continue
        nodes = nodes_without(trie, items, 1)
        is_frequent = ((nodes > 0) & (counted.frequent[nodes] >= problem.patterns.min_count)).all(1)
        distinct, inverse = np.unique(nodes[is_frequent], return_inverse=True)
        parts = trie.itemsets(distinct)
        test = SignificanceTest.build(parts.in_order() if problem.patterns.is_ordered else parts)
        result = test.evaluate(counted.frequent[trie.find(test.patterns)], counted.rows)
        found[indices[is_frequent]] = (
            result.is_significant[inverse].reshape(-1, items.shape[1]).all(1)
        )
    return found
