"""The lines on the terminal. They end up in logs, so they name no item."""

from typing import Any

HEADLINES = {
    "released": "Released: every sensitive itemset is at or under its target.",
    "verified": "Verified: every sensitive itemset is at or under its target.",
    "dry run": "Dry run: every sensitive itemset would meet its target. No release was written.",
    "failed": "Failed: this release must not be shared.",
}


# With this share found or more, blending has not given the secrets a crowd.
TOO_EXPOSED = 0.25


def share_found(report: dict[str, Any]) -> float:
    exposure = report["exposure"]
    if "found" in exposure:
        return float(exposure["found"])
    caught = max(exposure[signal]["in_shortlist"] for signal in ("nearness", "shortfall"))
    return float(caught / len(report["sensitive"]))


def format_exposure(report: dict[str, Any]) -> str:
    if not (exposure := report["exposure"]):
        return "not measured"
    interval = (
        " (95% interval: {:.0%} to {:.0%})".format(*exposure["interval"])
        if "interval" in exposure
        else ""
    )
    return f"{share_found(report):.0%} of the secrets{interval}"


def exposure_warning(report: dict[str, Any]) -> str | None:
    """Under blend a few are found by luck. Without it, any that is found need not have been."""
    is_blended = all(each.get("blended") for each in report["sensitive"])
    if share_found(report) <= TOO_EXPOSED * is_blended:
        return None
    fact = f"A recipient could learn {format_exposure(report)}."
    if is_blended:
        return f"{fact} The report says how for each, and what would prevent it."
    if report["config"]["disclosure"] == "blend":
        return f"{fact} Those with a disclosure of their own are not blended."
    return f"{fact} To remove their lift and make them harder to detect, set disclosure: blend."


def _list_published_warnings(report: dict[str, Any]) -> list[str]:
    rows, history = report["sensitive"], report.get("history") or {"sensitive": []}
    positions = {row["position"] for row in history["sensitive"] if row.get("union_significant")}
    count = sum(
        bool(row.get("blended") and (row.get("significant_after") or row["position"] in positions))
        for row in rows
    )
    warning = (
        f"{count:,} of {len(rows):,} sensitive itemsets are significant in rows that earlier "
        "releases published. This release adds no row that holds them."
    )
    return [warning] if count and not report["failures"] else []


def _format_item_loss(item_loss: dict[str, Any]) -> str:
    """The items are the secrets' own, so only the report names them."""
    losses = ", ".join(f"{row['loss']:.0%}" for row in item_loss["hardest_hit"][:3])
    count = item_loss["over_a_fifth"]
    suffix = f"; {count:,} lose over 20%" if count > 3 else ""
    return f"lose {losses} of their occurrences{suffix}" if losses else ""


def warnings(report: dict[str, Any]) -> list[str]:
    """What an owner should know even though the checks passed."""
    found, total = [], len(report["sensitive"])
    if still := report["sensitive_still_frequent"]:
        advice = "" if report["failures"] else " Lower the disclosure, or use blend."
        found.append(f"{still:,} of {total:,} sensitive itemsets are still frequent.{advice}")
    if absent := sum(not each["before"] for each in report["sensitive"]):
        found.append(f"{absent:,} of {total:,} sensitive itemsets do not occur in the source.")
    if standing := report.get("categories_standing"):
        found.append(
            f"Listed itemsets are hidden, but {len(standing):,} patterns of their groups are still "
            "frequent. To hide those, list the groups."
        )
    if lost := len({each["position"] for each in report["protected_lost"]}):
        found.append(f"{lost:,} of {report['protected']:,} protected itemsets are not frequent.")
    found += _list_published_warnings(report)
    if (over := report.get("item_loss", {}).get("over_budget")) and not report["failures"]:
        found.append(
            f"{over:,} frequent items lose more than the default loss budget of a single release."
        )
    if report["exposure"] and (warning := exposure_warning(report)):
        found.append(warning)
    return found


def _removed(rows: list[dict[str, Any]], cost: str) -> str:
    """A value may be a group's, which is as secret as an item. So only its column is named."""
    worst: dict[str, str] = {}
    for row in sorted(
        (row for row in rows if row["removed"]), key=lambda row: row["column"] != cost
    ):
        what = row["column"] if row["value"] is None else f"the rows of one {row['column']}"
        worst.setdefault(row["column"], f"{row['share']:.1%} of {what}")
    return ", ".join(list(worst.values())[:3])


def summarise(report: dict[str, Any], page: str) -> str:
    lost = f"{report['misses']:,} of {report['non_sensitive']:,} ({report['misses_cost']:.1%})"
    lost += f", {report['avoidable_misses']:,} avoidable"
    if report["hcrs"]:
        about = "about " * (report["search"] == "sample")
        lost += f"; plain HCRS would lose {about}{report['hcrs']['misses']:,}"
    empty = f" ({report['empty_transactions']:,} empty)" if report["empty_transactions"] else ""
    output, events = report["config"]["output"], report["events"]
    secrets = {
        "hidden": report["sensitive_hidden"],
        "still frequent": report["sensitive_still_frequent"],
        "still significant": report["sensitive_still_significant"],
        "absent from the source": report["sensitive_absent"],
    }
    blend, history = report["blend"], report["history"]
    removed, without_id = report["transactions_removed"], report["rows_without_id"]
    lines = {
        "transactions": f"{report['transactions']:,}{empty}",
        "sensitive itemsets": ", ".join(f"{n:,} {state}" for state, n in secrets.items() if n),
        "items deleted": f"{report['deleted_items']:,} of {report['source_items']:,}",
        "items hit hardest": _format_item_loss(report["item_loss"]),
        "rows removed": events and f"{events['removed']:,} of {events['source']:,}",
        "transactions removed": removed and f"{removed:,}",
        "rows without an id": without_id and f"{without_id:,}, left out",
        f"other {'sequences' if report['ordered'] else 'itemsets'} lost": lost,
        "new transitions": report["new_transitions"]
        and "{distinct:,}, in {occurrences:,} places".format_map(report["new_transitions"]),
        "other rules lost": report["lost_rules"] is not None
        and "{lost_rules:,} of {other_rules:,}; {ghost_rules:,} ghosts".format_map(report),
        "removed": _removed(report["removed_by_column"], " * ".join(report["config"]["cost"])),
        "decoys": blend
        and f"{len(blend['decoys']):,}, which account for {blend['misses']:,} of those",
        "learnable": format_exposure(report),
        "columns left out": ", ".join(report["columns_left_out"]),
        "history": history
        and f"{history['path']}: {history['new']:,} new, {history['changed']:,} changed",
        "release": report["verdict"] == "released" and output.get("path", output.get("table")),
        "report": f"{page} (confidential)",
    }
    return "\n".join(
        [
            HEADLINES[report["verdict"]],
            *(f"  {label:<22}{text}" for label, text in lines.items() if text),
            *(f"Warning: {warning}" for warning in warnings(report)),
        ]
    )
