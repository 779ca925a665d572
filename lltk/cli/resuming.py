"""What a command with `--state` needs: the engine, sole use of its file, and a clean stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lltk.cli.common import console
from lltk.workflows.resuming import check_outputs, opened

__all__ = ["INTERRUPTED", "check_outputs", "opened", "stop_requests"]

INTERRUPTED = 130


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Put off Ctrl-C and termination. The caller asks, between tasks, whether one has come."""
    requested = threading.Event()

    def request(*_: object) -> None:
        requested.set()
        console(stderr=True).print("Stopping after this task.")

    signals = (signal.SIGINT, signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread():
        signals = ()  # type: ignore[assignment]
    handlers = {number: signal.signal(number, request) for number in signals}
    try:
        yield requested.is_set
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
