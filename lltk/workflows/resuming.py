"""Open a state file for one run, and check where the run will write."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lltk.core.atomic import require_writable
from lltk.core.errors import LltkError
from lltk.engine import Engine
from lltk.state.files import locked


@contextmanager
def opened(state: Path | None, *, trust: bool = False, **choices: Any) -> Iterator[Engine]:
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
        engine = Engine.load(state, trust=trust)
        saved = engine.choices
        asked = Engine(**{"meta": saved["meta"], **given}).choices
        for key in given:
            if asked[key] != saved[key]:
                made = saved[key] if key == "seed" else str(saved[key])
                raise LltkError(
                    f"{state} was made with `{key}={made!r}`, not {asked[key]}. "
                    f"Leave `{key}=` out to go on with it, or name a new state file."
                )
        yield engine


def check_outputs(inputs: list[Path], *outputs: Path | None, table: Path | None = None) -> None:
    """Refuse, before any work, to write over an input or another output, or into no folder.

    One more output, the `table`, may be an empty folder.
    """
    from lltk.tables.files import would_read
    from lltk.tables.writing import check_destination

    taken = list(inputs)
    for path in filter(None, [*outputs, table]):
        (check_destination if path is table else require_writable)(path)
        if any(_same_file(path, other) for other in taken):
            raise LltkError(f"Writing {path} would overwrite another file that this command uses.")
        if path.is_dir() and any(path.resolve() in own.resolve().parents for own in taken):
            raise LltkError(
                f"{path} is for the predictions alone. Write the other files elsewhere."
            )
        file = path / "part-0.parquet" if path.is_dir() else path
        if file.suffix.lower() in (".parquet", ".pq") and any(would_read(i, file) for i in inputs):
            raise LltkError(f"{path} would be read as a part of the table. Write it elsewhere.")
        taken.append(path)


def _same_file(one: Path, other: Path) -> bool:
    """Whether two paths name one file, however they are spelt. A device may serve twice."""
    if one.exists() and other.exists():
        return one.is_file() and one.samefile(other)
    return one.resolve() == other.resolve()
