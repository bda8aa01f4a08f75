"""The `hcrs` command, and the job that spark-submit runs."""

import io
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from hcrs_spark.cli.arguments import parser
from hcrs_spark.cli.terminal import Stopped, Terminal, explain, stopping_on_signals
from hcrs_spark.config.loading import load
from hcrs_spark.config.model import Config
from hcrs_spark.engines.spark_warnings import suppress_pandas_warning
from hcrs_spark.errors import HcrsError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as a list file is, whatever the locale
    arguments, unknown = parser().parse_known_args(argv)
    terminal, is_submitted = Terminal(), "PYSPARK_GATEWAY_PORT" in os.environ
    try:
        with stopping_on_signals(terminal, with_parent=is_submitted), suppress_pandas_warning():
            if unknown:
                # An unquoted --set may have split a sensitive list into these.
                options = [word for word in unknown if word.startswith("--")] or ["value"]
                raise InputError(f"Unknown {options[0]}. See: hcrs {arguments.command} --help")
            if arguments.command == "init":
                import_module("hcrs_spark.cli.init").run(arguments)
                return 0
            config = _load_config(arguments, is_submitted)
            # Imported late, so that config errors do not wait for the kernels.
            from hcrs_spark.cli.context import run_on_engine

            command = import_module(f"hcrs_spark.cli.{arguments.command}")
            run_on_engine(command.run, config, arguments, terminal, is_submitted)
    except Stopped as stop:
        terminal.say("Stopped, and cleaned up. What was published before is still whole.")
        return 128 + stop.signal_number
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if not (message := explain(error)):
            raise
        terminal.say(f"error: {message}")
        return error.exit_status if isinstance(error, HcrsError) else HcrsError.exit_status
    return 0


def _load_config(arguments: Namespace, is_submitted: bool) -> Config:
    required = {"input"} if arguments.command == "mine" else {"input", "sensitive"}
    if arguments.command == "verify" or not getattr(arguments, "dry_run", True):
        required.add("output")
    if arguments.command == "history":
        required = {*required, "output"} if arguments.adopt else set()
    if is_submitted and not arguments.conf.exists():
        from hcrs_spark.engines.spark.shipped import shipped_copy

        arguments.conf = type(arguments.conf)(shipped_copy(arguments.conf.name) or arguments.conf)
    return load(arguments.conf, arguments.set, required)
