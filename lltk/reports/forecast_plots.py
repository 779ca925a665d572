"""A plot of a few tasks in time, with their forecasts and ranges."""

from typing import Any

import numpy as np
from matplotlib import dates as untyped
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from lltk.core.results import Report
from lltk.reports import canvas as c
from lltk.reports.text import shortened

dates: Any = untyped

_HEIGHT, _MARGIN = 1.45, 0.5  # inches, for each task and for the legend and the axis
_TICKS_PER_INCH = 0.9


def forecasts(report: Report, width: float) -> Figure | None:
    """The labels of some tasks, from large to small, and the forecast that each row had."""
    backtest = report.backtest
    if backtest is None or not backtest.traces or report.loss_name == "multinomial":
        return None
    count = len(backtest.traces)
    figure = c.blank(width, _MARGIN + _HEIGHT * count)
    entries: dict[str, Artist] = {}
    for place, trace in enumerate(backtest.traces, 1):
        ax, x = c.axes(figure, "", "", (count, 1, place)), trace.times
        c.literal(ax.set_title(shortened(trace.task, 40), loc="left", fontsize=10, color=c.INK))
        (entries["actual"],) = ax.plot(x, trace.y, "o", color=c.INK, markersize=2.5, zorder=3)
        (entries["forecast"],) = ax.plot(x, trace.predictions, color=c.BLUE, linewidth=1.4)
        if np.isfinite(trace.lower).any():
            band = ax.fill_between(
                x, trace.lower, trace.upper, color=c.BLUE, alpha=0.18, linewidth=0
            )
            entries[f"{backtest.level:.0%} range"] = band
        if (last := backtest.clock.local) is not None and x[-1] > last:
            entries["last label"] = ax.axvline(last, color=c.GREY, linestyle=":")
        ax.locator_params(axis="y", nbins=4)
        if backtest.clock.dates:  # matplotlib counts days from 1970 too
            ticks = dates.AutoDateLocator(minticks=2, maxticks=int(_TICKS_PER_INCH * width) + 2)
            ax.xaxis.set(major_locator=ticks, major_formatter=dates.ConciseDateFormatter(ticks))
        else:
            ax.xaxis.set_major_formatter("{x:.15g}")  # a year has no comma
            ax.locator_params(axis="x", integer=bool((x % 1 == 0).all()))
    c.legend(figure, [(artist, name) for name, artist in entries.items()])
    return figure
