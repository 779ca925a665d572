"""A report in the terminal. It reads the same with colours and without."""

import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lltk.core.records import BOUND_FAILED, Guarantee
from lltk.core.results import Report
from lltk.reports.columns import columns_of
from lltk.reports.forecasts import (
    ONE_STEP,
    by_distance,
    coming_periods,
    headline,
    shown_baselines,
    timing,
)
from lltk.reports.measures import Measure
from lltk.reports.summaries import BASELINE_MEANINGS, extent
from lltk.reports.text import Section, capitalised, counted, number, printable, shortened
from lltk.reports.verdicts import verdict_on

_WIDEST, _NARROWEST = 100, 20  # characters in a wrapped line
_WIDEST_CELL = 60
_STYLES = {"helped": "green", "harmed": "red", "unclear": "", "withheld": "yellow"}


def print_report(report: Report, console: Console) -> None:
    """Print the verdict, the loss beside the baselines', the ranges' coverage, and the bounds.

    Any coming periods and their backtest come first.

    Parameters
    ----------
    report
        What `Engine.run` or `Engine.report` returned.
    console
        Any rich console.
    """
    columns, measure = columns_of(report), Measure(report.loss_name)
    found, backtest = verdict_on(report, columns), by_distance(report)
    if report.backtest and (outlook := report.backtest.outlook):
        print_paragraph(console, headline(outlook, report.backtest.clock), style="bold")
        print_section(console, coming_periods(outlook, report.backtest.clock))
        print_section(console, backtest)
        print_heading(console, f"{ONE_STEP}:")
        backtest = None
    print_paragraph(console, found.sentence, style=f"bold {_STYLES[found.answer]}")
    if found.gain and found.gain.harmed:
        tasks = counted(found.gain.tasks, "task")
        print_paragraph(console, f"{found.gain.harmed:,} of {tasks} did worse than {found.rival}.")
    for caution in found.cautions:
        print_paragraph(console, f"Note: {caution}", style="yellow")
    if report.loss is not None:
        print_heading(console, f"{capitalised(measure.name)} ({extent(columns)})")
        rows = [("this run", measure.written(report.loss), f"{report.meta} with {report.learner}")]
        rows += [
            (name, measure.written(loss), BASELINE_MEANINGS.get(name, ""))
            for name, loss in shown_baselines(report).items()
        ]
        print_columns(console, rows, "<><")
    print_section(console, backtest)
    if report.backtest:
        console.print()
        print_paragraph(console, timing(report.backtest))
    if coverage := report.coverage:
        console.print()
        held = f"{coverage.share:.1%} of {counted(coverage.rows, 'label')}"
        print_paragraph(console, f"{100 * coverage.level:g}% ranges held {held}.")
    print_bounds(report.bounds, console)


def print_heading(console: Console, title: str) -> None:
    """Print a title after an empty line."""
    console.print()
    print_paragraph(console, title, style="bold")


def print_section(console: Console, section: Section | None) -> None:
    """Print a table with its title and its remarks, if there is one."""
    if section is None:
        return
    print_heading(console, section.title)
    if rows := section.rows:
        figures = len(rows[0]) - 1 - section.words
        print_columns(console, rows, "<" + ">" * figures + "<" * section.words, header=True)
    for remark in section.remarks:
        print_paragraph(console, remark, indent=2)


def print_bounds(bounds: Sequence[Guarantee], console: Console) -> None:
    """Print each bound that applies beside its measured value, and count the others."""
    if applying := [bound for bound in bounds if bound.applies]:
        print_heading(console, "Bounds, over all that the model has learned")
    for bound in applying:
        measured = "" if bound.measured is None else f", measured {number(bound.measured)}"
        vacuous = " (vacuous: true, but it says nothing new)" if bound.vacuous else ""
        line = f"{bound.name}: at most {number(bound.value)}{measured}{vacuous}"
        print_paragraph(console, line, indent=2)
        if bound.quantity:
            print_paragraph(console, f"Quantity: {bound.quantity}", indent=4, hang=2)
        for assumption in bound.assumptions:
            print_paragraph(console, f"Assumes: {assumption}", indent=4, hang=2)
    if others := [bound for bound in bounds if not bound.applies]:
        console.print()
        count = counted(len(others), "other bound" if applying else "bound")
        line = f"{count} did not apply. A report in JSON or HTML says why."
        print_paragraph(console, line, style="dim")
    for bound in others:
        if (bound.reason or "").startswith(BOUND_FAILED):
            print_paragraph(console, f"{bound.name}: {bound.reason}", indent=2, style="yellow")


def print_paragraph(
    console: Console, text: str, *, indent: int = 0, hang: int = 0, style: str = ""
) -> None:
    """Print text literally and wrapped, at `indent`, with later lines indented by `hang` more."""
    width = max(min(console.width, _WIDEST) - indent - hang, _NARROWEST)
    for i, line in enumerate(Text(printable(text)).wrap(console, width)):
        margin = " " * (indent + hang * bool(i))
        console.print(Text(margin + line.plain.rstrip(), style), soft_wrap=True)


def print_columns(
    console: Console, rows: Sequence[Sequence[str]], alignments: str, *, header: bool = False
) -> None:
    """Print rows of cells, each column aligned by its `<` or `>`. No row is ever wrapped."""
    columns = (Column(justify="left" if side == "<" else "right") for side in alignments)
    table = Table.grid(*columns, padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(shortened(cell, _WIDEST_CELL)) for cell in row))
    unwrapped = console.options.update_width(sys.maxsize)
    for i, line in enumerate(console.render_lines(table, unwrapped, pad=False)):
        text = "  " + "".join(segment.text for segment in line)
        console.print(Text(text.rstrip(), "bold" if header and not i else ""), soft_wrap=True)
