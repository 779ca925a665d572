"""Results and explanations as text, for `print`, a notebook and `lltk explain`."""

from collections.abc import Callable
from io import StringIO

import attrs
from rich.console import Console

from lltk.core.records import Result
from lltk.core.results import Report
from lltk.predictions.explanations import Explanation
from lltk.reports.certificates import print_certificates
from lltk.reports.effects import SPREAD, UNDETERMINED, cells
from lltk.reports.terminal import print_columns, print_heading, print_paragraph, print_report
from lltk.reports.text import counted, number

_WIDTH = 80
_IDS_SHOWN = 5  # of an id's highest effects, and of its lowest
_TASKS_SHOWN = 20
_LEGEND = "The effect of one unit of each column, in a typical task."


def written(printer: Callable[[Console], object]) -> str:
    """What `printer` prints on a console without colours."""
    text = StringIO()
    printer(Console(file=text, width=_WIDTH, color_system=None, force_jupyter=False))
    return text.getvalue().strip("\n")


def text_of(found: Result | Report | Explanation) -> str:
    """The text that `str` gives."""
    if isinstance(found, Result):
        return written(lambda screen: _print_result(screen, found))
    if isinstance(found, Report):
        return written(lambda screen: _print_report(screen, found))
    return written(lambda screen: print_explanation(screen, found))


def _print_result(screen: Console, result: Result) -> None:
    extent = f"{counted(result.rows, 'row')}, {counted(result.labels, 'label')}"
    print_paragraph(screen, f"Task {result.name} ({extent})")
    if end := result.certificate:
        ending = f"Certified: {end.claim}" if end.certified else f"Not certified: {end.reason}"
        print_paragraph(screen, ending, indent=2)
        if end.warning:
            print_paragraph(screen, f"Note: {end.warning}", indent=2)
    if result.loss is not None:
        losses = {"mean loss": result.loss, **result.baselines}
        print_columns(screen, [(name, number(loss)) for name, loss in losses.items()], "<>")
    if coverage := result.coverage:
        held = f"{coverage.covered:,} of {counted(coverage.rows, 'label')}"
        print_paragraph(screen, f"{100 * coverage.level:g}% ranges held {held}.")
    for notice in result.notices:
        print_paragraph(screen, f"Note: {notice.message}")


def _print_report(screen: Console, report: Report) -> None:
    if len(report.visits) and report.visits[-1].certificate:
        print_certificates(report, screen, limit=_TASKS_SHOWN)
    else:
        applying = tuple(bound for bound in report.bounds if bound.applies)
        print_report(attrs.evolve(report, bounds=applying), screen)


def print_explanation(
    screen: Console,
    found: Explanation,
    task: str | None = None,
    legend: str = _LEGEND,
    meta: str = "The meta-updater",
) -> None:
    """Print the effects, the ids' effects and the candidates' weights, for each of many classes."""
    parts = found.classes or {"": found}
    if any(part.effects for part in parts.values()):
        print_paragraph(screen, f"{legend} {SPREAD}")
    for level, part in parts.items():
        if level:
            print_heading(screen, f"Class {level}, against the rest")
        _print_part(screen, part, task)
    if not any(p.effects or p.own_effects or p.ids or p.weights for p in parts.values()):
        print_paragraph(screen, f"{meta} has no effects or weights to show.")


def _print_part(screen: Console, found: Explanation, task: str | None) -> None:
    titles = ["effect", "std. error", "95% interval"]
    if found.effects:
        rows = [[name, *cells(effect)] for name, effect in found.effects.items()]
        screen.print()
        print_columns(screen, [["column", *titles, "spread", ""], *rows], "<>>>><", header=True)
        if len({effect.lower is None for effect in found.effects.values()}) > 1:
            print_paragraph(screen, UNDETERMINED, indent=2, style="dim")
    if found.own_effects:
        rows = [[name, *cells(effect)[:-2]] for name, effect in found.own_effects.items()]
        screen.print()
        print_columns(
            screen,
            [[f"in task {task}" if task else "in this task", *titles], *rows],
            "<>>>",
            header=True,
        )
    for column, effects in found.ids.items():
        ranked = sorted(effects.items(), key=lambda item: -item[1])
        rows = [[name, number(effect)] for name, effect in ranked]
        if len(rows) > 2 * _IDS_SHOWN:
            more = f"… {len(rows) - 2 * _IDS_SHOWN:,} more"
            rows[_IDS_SHOWN:-_IDS_SHOWN] = [[more, ""]]
        screen.print()
        print_columns(screen, [[column, "shrunk effect"], *rows], "<>", header=True)
    if found.weights:
        screen.print()
        print_paragraph(screen, f"Weights{'' if task is None else f' in task {task}'}:")
        ranked = sorted(found.weights.items(), key=lambda item: -item[1])
        print_columns(screen, [[name, f"{weight:.1%}"] for name, weight in ranked], "<>")
