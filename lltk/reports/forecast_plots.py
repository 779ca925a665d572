"""Plots of a few tasks and of their total in time, with their forecasts and ranges."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from lltk.core.arrays import Array
from lltk.core.backtests import Backtest, Trace
from lltk.core.results import Report
from lltk.reports import canvas as c
from lltk.reports.text import shortened

_HEIGHT, _MARGIN = 1.45, 0.5  # inches, for each task and for the legend and the axis
_TOTAL_HEIGHT = 2.3
_PAST, _LEAST_PAST = 4, 36  # the periods before a total's forecast: so many times its own, or these
_SEASONS = 1.1  # it also reaches back so many seasons, to show where a coming peak comes from
_TICKS_PER_INCH = 0.9


def forecasts(report: Report, width: float) -> Figure | None:
    """The labels of some tasks, from large to small, and the forecast that each row had."""
    backtest = report.backtest
    if backtest is None or not backtest.traces or report.loss_name == "multinomial":
        return None
    traces = [_continued(trace, backtest) for trace in backtest.traces]
    return _drawn(traces, backtest, backtest.level, c.blank(width, _MARGIN + _HEIGHT * len(traces)))


def total(report: Report, width: float) -> Figure | None:
    """The total of the series in the latest periods, and its forecast for the coming ones."""
    if report.backtest is None or (outlook := report.backtest.outlook) is None:
        return None
    seasons = [season.periods for season in report.backtest.clock.seasons]
    shown = max(_PAST * len(outlook.total.times), _LEAST_PAST)
    shown = max([shown, *(round(_SEASONS * own) for own in seasons if own <= c.POINTS)])
    rows = np.vstack([_rows(outlook.history)[-shown:], _rows(outlook.total)])
    figure = c.blank(width, _MARGIN + _TOTAL_HEIGHT)
    return _drawn([Trace("", *rows.T)], report.backtest, outlook.level, figure, joined=True)


def _continued(trace: Trace, backtest: Backtest) -> Trace:
    """A task's rows up to the last label, and then its coming periods."""
    if (outlook := backtest.outlook) is None or trace.task not in outlook.tasks:
        return trace
    k, total = outlook.tasks.index(trace.task), outlook.total
    figures = outlook.predictions[:, k], outlook.lower[:, k], outlook.upper[:, k]
    coming = np.column_stack([total.times, total.y, *figures])
    return Trace(trace.task, *np.vstack([_rows(trace)[trace.times < total.times[0]], coming]).T)


def _rows(trace: Trace) -> Array:
    return np.column_stack([trace.times, trace.y, trace.predictions, trace.lower, trace.upper])


def _drawn(
    traces: list[Trace], backtest: Backtest, level: float, figure: Figure, *, joined: bool = False
) -> Figure:
    """Plot each trace under the last. Labels are points, which may be `joined` by a line."""
    count, width = len(traces), figure.get_figwidth()
    entries: dict[str, Artist] = {}
    for place, trace in enumerate(traces, 1):
        ax, x = c.axes(figure, "", "", (count, 1, place)), trace.times
        title = f"task {trace.task}" if trace.task.isdigit() else trace.task  # not to be a tick
        c.literal(ax.set_title(shortened(title, 40), loc="left", fontsize=10, color=c.INK))
        (entries["actual"],) = ax.plot(
            x, trace.y, "o-" if joined else "o", color=c.INK, markersize=2.5, linewidth=1, zorder=3
        )
        (entries["forecast"],) = ax.plot(
            x, trace.predictions, ".-" if joined else "-", color=c.BLUE, linewidth=1.4
        )
        if np.isfinite(trace.lower).any():
            band = ax.fill_between(
                x, trace.lower, trace.upper, color=c.BLUE, alpha=0.18, linewidth=0
            )
            entries[f"{level:.0%} range"] = band
        if (last := backtest.clock.local) is not None and x[-1] > last:
            entries["last label"] = ax.axvline(last, color=c.GREY, linestyle=":")
        ax.locator_params(axis="y", nbins=4)
        if backtest.clock.dates:
            c.dates_along(ax, int(_TICKS_PER_INCH * width) + 2)
        else:
            ax.xaxis.set_major_formatter("{x:.15g}")  # a year has no comma
            ax.locator_params(axis="x", integer=bool((x % 1 == 0).all()))
    c.legend(figure, [(artist, name) for name, artist in entries.items()])
    return figure
