"""`hcrs mine`: list or export the frequent itemsets."""

from hcrs_spark.cli.context import Context
from hcrs_spark.config import itemset_file
from hcrs_spark.engines.filesystem import on_driver
from hcrs_spark.publish.audit import write_private
from hcrs_spark.publish.overlaps import check_export
from hcrs_spark.steps.selection import Selection

SHOWN = 50


def run(context: Context) -> None:
    config, asked, export = context.config, context.arguments, context.arguments.export
    if export:
        check_export(context.engine, config, export)
    lengths = asked.min_length, asked.max_length
    selection = Selection.of(context.open_source(), config, context.clock, asked.item, *lengths)
    count = asked.top or (None if export else SHOWN)
    separator = selection.mined.scan.roles.separator or ("\t" if export else ", ")
    is_table = export and export.lower().endswith(".csv")
    ordered = selection.mined.patterns.is_ordered
    if asked.rules:
        rules, total = selection.rules(config, count)
        shown, kind = len(rules), "rules, the most confident first"
        lines = (
            itemset_file.rule_table(rules)
            if is_table
            else itemset_file.rule_lines(rules, separator)
        )
    else:
        listed, total = selection.top(count), len(selection.nodes)
        shown, kind = (
            len(listed),
            f"{'sequences' if ordered else 'itemsets'}, the most frequent first",
        )
        longest = max((len(each.items) for each in listed), default=0)
        lines = (
            itemset_file.as_table(listed, longest, ordered)
            if is_table
            else itemset_file.as_lines(listed, separator, ordered)
        )
    if export:
        write_private(*context.engine.locate(on_driver(export)), "".join(lines))
    else:
        context.show("".join(lines))
    where = f"Wrote to {export}" if export else "Shown"
    context.terminal.say(f"{where}: {shown:,} of {total:,} matching {kind}.")
