"""Results and explanations as text, for `print`, a notebook and `lltk explain`."""

import math
from collections.abc import Callable, Collection, Mapping
from io import StringIO

import attrs
import numpy as np
from rich.console import Console

from lltk.components.knowledge import Curve
from lltk.core.records import Result
from lltk.core.results import Report
from lltk.predictions.explanations import Explanation
from lltk.reports.certificates import print_certificates
from lltk.reports.effects import CURVES, SPREAD, SUMMARY, UNDETERMINED, cells
from lltk.reports.terminal import print_columns, print_heading, print_paragraph, print_report
from lltk.reports.text import counted, in_full, number

_WIDTH = 80
_IDS_SHOWN = 5  # of an id's highest effects, and of its lowest
_TASKS_SHOWN = 20
_CURVES_SHOWN, _POINTS_SHOWN = 8, 6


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
    scale: str = "the score",
    meta: str = "The meta-updater",
    dates: Collection[str] = (),
) -> None:
    """Print the curves, the effects and the candidates' weights, for each of many classes."""
    parts = found.classes or {"": found}
    if curved := {level: part.curves for level, part in parts.items() if part.curves}:
        print_paragraph(screen, CURVES.format(scale))
    for level, curves in curved.items():
        _print_class(screen, level)
        _print_curves(screen, curves, dates)
    if any(part.effects for part in parts.values()):
        if curved:
            print_heading(screen, SUMMARY)
        legend = f"The effect on {scale} of one unit of each column, in a typical task."
        print_paragraph(screen, f"{legend} {SPREAD}")
    rest = {k: p for k, p in parts.items() if p.effects or p.own_effects or p.ids or p.weights}
    for level, part in rest.items():
        _print_class(screen, level)
        _print_part(screen, part, task)
    if not (curved or rest):
        print_paragraph(screen, f"{meta} has no effects or weights to show.")


def _print_class(screen: Console, level: str) -> None:
    if level:
        print_heading(screen, f"Class {level}, against the rest")


def _print_curves(screen: Console, curves: Mapping[str, Curve], dates: Collection[str]) -> None:
    """Print some points of the first curves: a line of values, and one of the effects at them."""
    rows, shown = [["column", "importance", "curve"]], list(curves.items())[:_CURVES_SHOWN]
    places = _decimals(shown[0][1].importance) + 1

    def alike(effect: float) -> str:
        return f"{effect:z,.{max(places, 0)}f}"

    for name, curve in shown:
        points = _corners(curve)
        values = np.take(curve.values, points)
        rounded = values.round(_decimals(min(np.diff(values), default=0.0)))
        texts = map(str, values.astype("datetime64[D]")) if name in dates else map(in_full, rounded)
        rows.append([name, alike(curve.importance), "at", *texts])
        rows.append(["", "", "effect", *(alike(curve.effects[k]) for k in points)])
    screen.print()
    print_columns(screen, rows, "<><" + ">" * _POINTS_SHOWN, header=True)
    if len(curves) > len(shown):
        rest = f"These are the {len(shown)} most important of {len(curves):,} columns."
        print_paragraph(screen, rest, indent=2, style="dim")


def _corners(curve: Curve) -> list[int]:
    """The places of a curve's ends, and of the points that lines between the others miss most."""
    x, y, kept = np.array(curve.values), np.array(curve.effects), sorted({0, len(curve.values) - 1})
    while len(kept) < min(len(x), _POINTS_SHOWN):
        misses = np.abs(y - np.interp(x, x[kept], y[kept]))
        misses[kept] = -1.0
        kept = sorted([*kept, int(misses.argmax())])
    return kept


def _decimals(size: float) -> int:
    """The decimal place of a size's second digit."""
    return 1 - math.floor(math.log10(size or 1.0))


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
