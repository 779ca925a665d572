"""The terminal while a command works: how the table was read, progress, and Ctrl-C."""

from __future__ import annotations

import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from lltk.cli.common import console, tell
from lltk.core.periods import Panel
from lltk.reports.text import counted, listed, printable

if TYPE_CHECKING:
    from lltk.tables.large import AnyTable
    from lltk.tables.parts import Parts
    from lltk.tables.questions import QuestionTable

T = TypeVar("T")

INTERRUPTED = 130  # the exit status that a shell gives to Ctrl-C
_SECONDS_BETWEEN_LINES = 10  # of progress, in a log


def print_table(
    table: AnyTable | QuestionTable, *, stderr: bool = False, suggest_time: bool = False
) -> None:
    """Print the reader's notices on standard error, and then how each column was read."""
    from lltk.tables import LargeTable, Table

    for notice in table.notices:
        tell(f"Note: {printable(notice)}")
    first = table.sample if isinstance(table, LargeTable) else table
    if suggest_time and isinstance(first, Table) and (time := first.likely_time):
        tell(
            f"Note: this looks like a panel, with {printable(repr(time))} as its time. To forecast "
            f"each row from earlier times only, add --time {printable(shlex.quote(time))}."
        )
    alike: dict[tuple[str, str], list[str]] = {}
    for reading in table.readings:
        alike.setdefault((reading.role, reading.description), []).append(reading.name)
    screen = console(stderr=stderr)
    extent = f"Read {counted(table.rows, 'row')} in {counted(len(table.names), 'task')}"
    if isinstance(first, Panel) and isinstance(table, Sized):
        extent += f" and {counted(len(table), 'period')}"
    screen.print(extent, style="bold")
    for (role, description), names in alike.items():
        screen.print(printable(f"  {role:<9}{listed(names)}: {description}"), soft_wrap=True)
    screen.print()


def print_csv(columns: Mapping[str, Iterable[Any]] | Parts) -> None:
    """Print a table: with its control characters spelt out on a terminal, and else as UTF-8."""
    from lltk.tables.writing import csv_blocks

    sys.stdout.flush()
    for text in csv_blocks(columns):
        if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
            sys.stdout.write("\n".join(map(printable, text.split("\n"))))
        else:
            sys.stdout.buffer.write(text.encode())


def tracked(tasks: Collection[T], doing: str = "Learning", noun: str = "tasks") -> Iterator[T]:
    """Yield the tasks, and show progress: a bar in a terminal, or an occasional line in a log."""
    screen = console(stderr=True)
    if screen.is_terminal:
        from rich.progress import track

        yield from track(tasks, f"{doing} {len(tasks):,} {noun}", console=screen, transient=True)
        return
    shown = time.monotonic()
    for done, task in enumerate(tasks, start=1):
        yield task
        if done == len(tasks) or time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
            screen.print(f"{doing}: {done:,}/{len(tasks):,} {noun}")
            shown = time.monotonic()


@contextmanager
def stop_requests(*, enabled: bool) -> Iterator[Callable[[], bool]]:
    """Put off Ctrl-C and termination if `enabled`. Yields a test of whether one has come."""
    requested = threading.Event()

    def request(*_: object) -> None:
        requested.set()
        tell("Stopping after this task.")

    in_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if enabled and in_main else ()
    handlers = {number: signal.signal(number, request) for number in signals}
    try:
        yield requested.is_set
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
