"""`lltk explain`."""

from pathlib import Path
from typing import Annotated

import typer

from lltk.cli import common
from lltk.core.errors import LltkError
from lltk.core.names import task_name
from lltk.engine import Engine
from lltk.reports.display import print_explanation
from lltk.reports.effects import date_columns, scale_of
from lltk.reports.summaries import plain
from lltk.workflows.resuming import check_outputs


def explain(
    state: Annotated[Path, typer.Argument(metavar="STATE", help="A state file from --state.")],
    key: Annotated[
        list[str] | None,
        typer.Option(
            "--task",
            metavar="NAME",
            help="Show this task's own effects too. Repeat it for a key of several columns.",
        ),
    ] = None,
    effects: Annotated[
        Path | None,
        typer.Option("--effects", metavar="FILE", help="Write every task's own effects as CSV."),
    ] = None,
    trust: common.TrustOption = False,
    json: common.JsonOption = False,
) -> None:
    """Show what a saved engine has learned, in the table's own names and units."""
    check_outputs([state], effects)
    engine = Engine.load(state, trust=trust)
    if key and len(key) > max(1, len(engine.schema.task_columns) if engine.schema else 1):
        raise LltkError(f"--task names one task, and was given {' and '.join(map(repr, key))}.")
    task = task_name(tuple(key)) if key else None
    found = engine.explain(key[0] if key and len(key) == 1 else task)
    if effects:
        from lltk.tables.writing import write_csv

        write_csv(effects, engine.task_effects().to_dict())
    if json:
        common.print_json(plain(found))
    else:
        meta, dates = str(engine.choices["meta"]), date_columns(engine)
        print_explanation(common.console(), found, task, scale_of(engine), meta, dates)
