"""`lltk explain`."""

from pathlib import Path
from typing import Annotated

import attrs
import typer

from lltk.cli import common
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.core.names import task_name
from lltk.engine import Engine
from lltk.reports.terminal import print_columns, print_paragraph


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
    trust: common.TrustOption = False,
    json: common.JsonOption = False,
) -> None:
    """Show what a saved engine has learned, in the table's own names and units."""
    engine = Engine.load(state, trust=trust)
    if key and len(key) > max(1, len(engine.schema.task_columns) if engine.schema else 1):
        raise LltkError(f"--task names one task, and was given {' and '.join(map(repr, key))}.")
    task = task_name(tuple(key)) if key else None
    found = engine.explain(key[0] if key and len(key) == 1 else task)
    if json:
        common.print_json(attrs.asdict(found))
        return

    screen = common.console()
    titles = {"shared": found.shared, "spread": found.spread, f"task {task}": found.own}
    if effects := {title: values for title, values in titles.items() if values}:
        print_paragraph(screen, _legend(engine))
        names = next(iter(effects.values()))
        rows = [[name, *(f"{values[name]:.4g}" for values in effects.values())] for name in names]
        print_columns(screen, [["column", *effects], *rows], "<" + ">" * len(effects), header=True)
    if found.weights:
        print_paragraph(screen, f"Weights{'' if task is None else f' in task {task}'}:")
        ranked = sorted(found.weights.items(), key=lambda item: -item[1])
        print_columns(screen, [[name, f"{weight:.1%}"] for name, weight in ranked], "<>")
    if not effects and not found.weights:
        print_paragraph(screen, f"{engine.choices['meta']} has no effects or weights to show.")


def _legend(engine: Engine) -> str:
    target = engine.schema.target.name if engine.schema else "the target"
    outcome = f"the log-odds of {target}" if loss_named(engine.choices["loss"]).classes else target
    return (
        f"The effect on {outcome} of one unit of each column: shared by a typical task, "
        "and its spread (standard deviation) between tasks."
    )
