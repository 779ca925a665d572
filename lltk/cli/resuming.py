"""What a command with `--state` needs: the engine, sole use of its file, and a clean stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import attrs

from lltk.cli.common import console
from lltk.core.losses import loss_named
from lltk.core.schemas import Schema
from lltk.engine import Engine
from lltk.workflows.resuming import check_outputs, opened

__all__ = ["INTERRUPTED", "check_outputs", "expected_schema", "opened", "stop_requests"]

INTERRUPTED = 130


def expected_schema(engine: Engine) -> Schema | None:
    """What a later table must be like. A target learned as a number may take any value."""
    schema = engine.schema
    if schema is None or schema.target.words or loss_named(engine.choices["loss"]).classes:
        return schema
    return attrs.evolve(schema, target=attrs.evolve(schema.target, classes=None))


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
