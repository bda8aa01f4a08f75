"""What a person or a log sees of a run: progress, signals, and one line for a failure."""

import os
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hcrs_spark.config.redaction import without_credentials
from hcrs_spark.errors import HcrsError

STAGES = (
    "start",
    "read",
    "encode",
    "mine",
    "plan",
    "rewrite",
    "write",
    "verify",
    "exposure",
    "publish",
)
KNOWN_FAULTS = {
    "No space left on device": "A disk is full: the output's, the report's or the scratch disk.",
    "OutOfMemoryError": "Spark ran out of memory. Raise --driver-memory or --executor-memory.",
    "No module named 'hcrs_spark'": "The executors lack this package. See docs/deployment.md.",
    "JAVA_GATEWAY_EXITED": "Spark could not start. It needs Java 17 or later.",
    "No module named 'pyspark'": "This run needs Spark. Use spark-submit, or: pip install pyspark",
}


class Terminal:
    """Progress goes to standard error: a bar on a terminal, and lines in a log."""

    def __init__(self) -> None:
        self._has_bar = False

    def progress(self, stage: str, seconds: float, outcome: str) -> None:
        if not sys.stderr.isatty() or stage == "start":
            self.say(f"{stage:<9}{seconds:6.1f} s  {outcome}".rstrip())
            return
        done = STAGES.index(stage) + 1 if stage in STAGES else STAGES.index("plan")
        bar = "##" * done + ".." * (len(STAGES) - done)
        line = f"[{bar}] {stage} {outcome}"[: (os.get_terminal_size(2).columns or 80) - 1]
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
        self._has_bar = True

    def clear(self) -> None:
        if self._has_bar:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self._has_bar = False

    def say(self, line: str) -> None:
        with suppress(OSError):  # under spark-submit the pipe ends with the JVM
            self.clear()
            print(f"hcrs: {without_credentials(line)}", file=sys.stderr, flush=True)


class Stopped(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextmanager
def stopping_on_signals(terminal: Terminal, with_parent: bool) -> Iterator[None]:
    """Unwind on SIGTERM and Ctrl-C. spark-submit passes no signal on, so its end counts as one."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    finished, parent, received = threading.Event(), os.getppid(), []

    def stop(number: int, _frame: Any) -> None:
        received.append(number)
        if len(received) == 1:
            terminal.say(f"Got {signal.Signals(number).name}; stopping and cleaning up.")
            raise Stopped(number)

    def watch_parent() -> None:
        while not finished.wait(0.2):
            if os.getppid() != parent:
                if log is not None:
                    os.dup2(log, sys.stderr.fileno())
                os.kill(os.getpid(), signal.SIGTERM)
                return

    before = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    log = None
    if with_parent:
        with suppress(OSError):
            # Our output passes through spark-submit, so its own is needed once it has gone.
            log = os.open(f"/proc/{parent}/fd/2", os.O_WRONLY | os.O_APPEND)
        threading.Thread(target=watch_parent, daemon=True).start()
    try:
        yield
    except Exception:
        if received:
            raise Stopped(received[0]) from None  # tidying up met a JVM that had stopped too
        raise
    finally:
        finished.set()
        terminal.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


def explain(error: Exception) -> str | None:
    """One line, or None for a fault of our own, whose traceback is wanted."""
    if isinstance(error, HcrsError):
        return str(error)
    try:
        text = str(error)
    except Exception:
        text = "its JVM has stopped"  # py4j asks the JVM for the text
    for sign, advice in KNOWN_FAULTS.items():
        if sign in text:
            return advice
    if isinstance(error, OSError):
        return f"{error.strerror}: {error.filename}." if error.filename else f"{text.rstrip('.')}."
    if type(error).__module__.startswith(("pyiceberg", "sqlalchemy")):
        return f"The Iceberg catalog failed: {type(error).__name__}: {text.strip()[:400]}"
    if not type(error).__module__.startswith(("pyspark", "py4j")):
        return None
    causes = re.findall(
        r"(?m)^(?:Caused by: |: | *)((?:[\w$]+\.)*\w*(?:Error|Exception): .*)", text
    )
    cause = (causes or text.strip().splitlines() or ["no cause was given"])[-1 if causes else 0]
    return f"Spark failed: {cause[:400]} (For its log, set spark.log.level: WARN.)"
