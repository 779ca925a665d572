"""`lltk forget`."""

from pathlib import Path
from typing import Annotated

import typer

from lltk.cli import common
from lltk.core.errors import LltkError, suggest
from lltk.engine import Engine
from lltk.engine.forgetting import NO_JOURNAL, erase
from lltk.reports.text import counted
from lltk.state.files import locked


def forget(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="A state file from --state.")],
    task: Annotated[
        list[str],
        typer.Option(
            "--task",
            metavar="NAME",
            help="A task to remove. Repeatable. Write a key of several columns as north|7.",
        ),
    ],
    trust: common.TrustOption = False,
) -> None:
    """Remove tasks from a state and its journal, as if they had never been there."""
    with locked(state):
        engine = Engine.load(state, trust=trust)
        if not engine.choices["meta"].learns:
            raise LltkError(
                f"{state} holds certificates, and cannot be learned again without a task."
            )
        known = dict.fromkeys(engine.tasks)
        names = list(
            dict.fromkeys(name if name in known else engine.name_of(name) for name in task)
        )
        for name in names:
            if name not in known:
                engine.save(state)  # deletes any files that a killed `forget` left behind
                raise LltkError(f"There is no task {name!r}. {suggest(name, known)}")
        if (rows := erase(engine, names)) is None:
            raise LltkError(f"Nothing is forgotten: {NO_JOURNAL}")
        engine.save(state)
    common.console().print(
        f"Forgot {counted(len(names), 'task')} and {counted(rows, 'row')}. "
        f"The state now has {counted(len(engine.tasks), 'task')}."
    )
