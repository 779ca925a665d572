"""`lltk explain`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from lltk.cli import common
from lltk.core.errors import LltkError
from lltk.core.names import task_name
from lltk.engine import Engine
from lltk.predictions.explanations import Explanation
from lltk.reports.effects import SPREAD, UNDETERMINED, cells, legend, remark
from lltk.reports.summaries import plain
from lltk.reports.terminal import print_columns, print_paragraph
from lltk.reports.text import number
from lltk.workflows.resuming import check_outputs

_IDS_SHOWN = 5  # of an id's highest effects, and of its lowest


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
        return

    screen, parts = common.console(), found.classes or {"": found}
    if any(part.effects for part in parts.values()):
        print_paragraph(screen, f"{legend(engine)} {SPREAD}")
    for level, part in parts.items():
        if level:
            screen.print()
            print_paragraph(screen, f"Class {level}, against the rest", style="bold")
        _print(screen, part, task)
    if not any(p.effects or p.own_effects or p.ids or p.weights for p in parts.values()):
        print_paragraph(screen, f"{engine.choices['meta']} has no effects or weights to show.")


def _print(screen: Console, found: Explanation, task: str | None) -> None:
    titles = ["effect", "std. error", "95% interval"]
    if found.effects:
        rows = [[name, *cells(effect), remark(effect)] for name, effect in found.effects.items()]
        screen.print()
        print_columns(screen, [["column", *titles, "spread", ""], *rows], "<>>>><", header=True)
        if len({effect.lower is None for effect in found.effects.values()}) > 1:
            print_paragraph(screen, UNDETERMINED, indent=2, style="dim")
    if found.own_effects:
        rows = [[name, *cells(effect)[:-1]] for name, effect in found.own_effects.items()]
        screen.print()
        print_columns(screen, [[f"in task {task}", *titles], *rows], "<>>>", header=True)
    for column, effects in found.ids.items():
        ranked = sorted(effects.items(), key=lambda item: -item[1])
        rows = [[name, number(effect)] for name, effect in ranked]
        if len(rows) > 2 * _IDS_SHOWN:
            more = f"… {len(rows) - 2 * _IDS_SHOWN:,} more, in --json"
            rows[_IDS_SHOWN:-_IDS_SHOWN] = [[more, ""]]
        screen.print()
        print_columns(screen, [[column, "shrunk effect"], *rows], "<>", header=True)
    if found.weights:
        screen.print()
        print_paragraph(screen, f"Weights{'' if task is None else f' in task {task}'}:")
        ranked = sorted(found.weights.items(), key=lambda item: -item[1])
        print_columns(screen, [[name, f"{weight:.1%}"] for name, weight in ranked], "<>")
