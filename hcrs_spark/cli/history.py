"""`hcrs history`: list the releases that later ones must agree with, and amend the list."""

from hcrs_spark import pipeline
from hcrs_spark.cli.context import Context, aligned
from hcrs_spark.errors import InputError
from hcrs_spark.history.store import Store


def run(context: Context) -> None:
    asked, say = context.arguments, context.terminal.say
    if (store := context.open_history()) is None:
        raise InputError("The config has history: none.")
    if asked.adopt or asked.forget_last or asked.expire is not None:
        with store.locked():
            if asked.forget_last:
                say(f"Forgot release {store.forget_last().number}. It must never be handed over.")
            if asked.expire is not None:
                say(f"Dropped the entries of {len(store.expire(asked.expire))} releases.")
            if asked.adopt:
                source = context.open_source()
                pipeline.adopt_release(
                    source, context.release_opener(source), store, context.config, context.clock
                )
                say(f"Adopted as release {len(store.records)}.")
    context.show(_listing(store.load()))


def _listing(store: Store) -> str:
    if not store.records:
        return f"The history {store.path} has no release yet.\n"
    rows = [
        {
            "number": record.number,
            "recorded (UTC)": record.created[:19].replace("T", " "),
            "transactions": f"{record.transactions:,}",
            "new": f"{record.new:,}",
            "changed": f"{record.changed:,}",
            "entries": "expired" if record.number in store.expired else "kept",
            "id": record.release_id or "-",
            "output": record.output or "-",
        }
        for record in store.records
    ]
    return f"History {store.path}\n{aligned(rows)}\n"
