"""What a command with `--state` needs: the engine, sole use of its file, and a clean stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from lltk.cli.common import console
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.core.schemas import Schema
from lltk.engine import Engine
from lltk.state.files import locked

INTERRUPTED = 130


@contextmanager
def opened(state: Path | None, **choices: Any) -> Iterator[Engine]:
    """The engine in the state file, or a new one. `choices` are `Engine`'s, or None if not given.

    A saved engine keeps the choices that it was made with, and others are refused.
    """
    given = {key: value for key, value in choices.items() if value is not None}
    if state is None:
        yield Engine(**given)
        return
    with locked(state):
        if not state.exists():
            yield Engine(**given)
            return
        engine = Engine.load(state)
        saved = engine.choices
        asked = Engine(**{"meta": saved["meta"], **given}).choices
        for key in given:
            if asked[key] != saved[key]:
                raise LltkError(
                    f"{state} was made with --{key} {saved[key]}, not {asked[key]}. "
                    f"Leave --{key} out to go on with it, or name a new state file."
                )
        yield engine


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


def check_outputs(inputs: list[Path], *outputs: Path | None) -> None:
    """Refuse, before any work, to write over an input or another output, or into no folder."""
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise LltkError(f"Writing {path} would overwrite another file that this command uses.")
        if path.is_dir():
            raise LltkError(f"Cannot write {path}: it is a folder.")
        if not path.parent.is_dir():
            raise LltkError(f"Cannot write {path}: the folder {path.parent} does not exist.")
        taken.append(path.resolve())
