"""Earlier states, from which a replay need not start at the first row."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from lltk.core.errors import LltkError
from lltk.journal.index import Checkpoint
from lltk.state.engine_state import EngineState
from lltk.state.files import read_stream, write_stream
from lltk.state.folder import RowFolder, Samples, name_of
from lltk.tables.scratch import Scratch


def take(state: object, last: float, folder: RowFolder) -> list[Checkpoint]:
    """A checkpoint of a state that has learned up to `last`, or none if it cannot be saved.

    It waits on the disk, as it is as large as the state.
    """
    samples = Samples(folder)
    try:
        scratch = Scratch()
        with (path := scratch.path / "state").open("wb") as file:
            name = name_of(write_stream(file, state, samples), "checkpoint")
    except (LltkError, OSError):
        return []
    folder.hold(name, path, scratch)
    return [Checkpoint(name, last, tuple(samples.names))]


def restore(
    checkpoints: Sequence[Checkpoint], folder: RowFolder, *, trust: bool
) -> tuple[EngineState, float] | None:
    """The latest whole state among these, and the stamp that it has learned up to."""
    for own in reversed(checkpoints):
        if all(map(folder.read, own.samples)) and folder.has(own.name):
            with suppress(LltkError, OSError), folder.open(own.name) as file:
                return read_stream(file, own.name, Samples(folder), trust=trust), own.last
    return None


def thinned(checkpoints: Sequence[Checkpoint], mark: float) -> tuple[Checkpoint, ...]:
    """The latest checkpoint up to the stamp `mark`, and the next, which will succeed it."""
    ordered = sorted(checkpoints, key=lambda own: own.last)
    ripe = sum(own.last <= mark for own in ordered)
    return tuple(ordered[max(ripe - 1, 0) : ripe + 1])
