"""How a run's predictions compare with what happened, in figures and in one plot of fixed size."""

from __future__ import annotations

import math

import attrs
import numpy as np
import polars as pl
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from lltk.core.arrays import Array
from lltk.core.losses import loss_named
from lltk.core.periods import Panel
from lltk.core.records import Report
from lltk.encoding.fences import usual_range
from lltk.reports import canvas as c
from lltk.reports.text import counted, number, percent
from lltk.tables import Table
from lltk.tables.classes import level_name

_GROUPS, _PROBABILITY_GROUPS, _GROUP_ROWS = 20, 10, 10  # of rows with like predictions, at most
_BAND = (0.1, 0.9)
_LOG_RANGE = 100  # predictions that differ by more than this factor get logarithmic axes

Tile = tuple[str, str, str]
"""A title, a figure and a remark."""


@attrs.frozen(eq=False)
class Numbers:
    """The `actual` and `predicted` values of the scored rows, less so many `wild` ones."""

    target: str
    actual: Array
    predicted: Array
    wild: int

    @property
    def caption(self) -> str:
        return (
            f"Rows are grouped by their predicted {self.target}. A dot is a group's mean, and its "
            "bar spans the middle 80% of what happened. Dots on the line are right on average."
        )

    def tiles(self) -> list[Tile]:
        errors = self.predicted - self.actual
        typical, squared = np.abs(errors).mean(), float(np.square(errors).mean())
        remark = f"mean absolute error; the mean value is {number(self.actual.mean())}"
        remark += f"; without {counted(self.wild, 'wild row')}" if self.wild else ""
        tiles = [(f"Typical error in {self.target}", f"±{number(typical)}", remark)]
        if variance := float(self.actual.var()):
            remark = f"of the variance; root mean squared error {number(squared**0.5)}"
            tiles.append(("Explained", percent(1 - squared / variance), remark))
        return tiles

    def plot(self, width: float) -> Figure:
        figure, ax = c.plot("", "", width, 3.4)
        c.literal(ax.set_xlabel(f"predicted {self.target}"))
        c.literal(ax.set_ylabel(f"actual {self.target}"))
        groups = _groups(self.predicted, _GROUPS)
        x, y = (
            [values[rows].mean() for rows in groups] for values in (self.predicted, self.actual)
        )
        low, high = np.transpose([np.quantile(self.actual[rows], _BAND) for rows in groups])
        ax.vlines(x, low, high, color=c.BLUE, alpha=0.25, linewidth=5)
        ax.plot([min(x), max(x)], [min(x), max(x)], "--", color=c.FAINT, linewidth=1)
        ax.plot(x, y, "o", color=c.BLUE, markersize=5)
        if low.min() > 0 and 0 < _LOG_RANGE * min(x) < max(x):
            ax.set(xscale="log", yscale="log")
        else:
            ax.locator_params(axis="x", nbins=int(width))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set(
                major_formatter=ticker.StrMethodFormatter("{x:,.6g}"),
                minor_formatter=ticker.NullFormatter(),
            )
        return figure


@attrs.frozen(eq=False)
class Classes:
    """Which of the classes each scored row had, and their probabilities: (rows, classes) each."""

    target: str
    names: list[str]
    actual: Array
    predicted: Array

    @property
    def caption(self) -> str:
        return (
            "Rows are grouped by the chance that they were given, and a dot shows how often it "
            "came true. Dots on the line mean that the chances can be taken at their word."
        )

    def tiles(self) -> list[Tile]:
        rows = np.arange(len(self.actual))
        right, shares = (
            self.actual[rows, self.predicted.argmax(axis=1)].mean(),
            self.actual.mean(axis=0),
        )
        commonest = self.names[int(shares.argmax())]
        given = self.predicted[self.actual > 0].mean()
        return [
            (
                "Predicted rightly",
                percent(right),
                f"of rows; always “{commonest}” gets {percent(shares.max())}",
            ),
            (
                "Chance given to what happened",
                percent(given),
                f"on average; the classes' shares alone give {percent(shares @ shares)}",
            ),
        ]

    def plot(self, width: float) -> Figure:
        figure, ax = c.plot("predicted chance", "share that came true", width, 3.4)
        shown = np.argsort(-self.actual.sum(axis=0), kind="stable")[: len(c.PALETTE)].tolist()
        entries: list[tuple[Artist, str]] = []
        for k, colour in zip([1] if len(self.names) == 2 else shown, c.PALETTE, strict=False):
            groups = _groups(self.predicted[:, k], _PROBABILITY_GROUPS)
            x, y = (
                [own[rows, k].mean() for rows in groups] for own in (self.predicted, self.actual)
            )
            (line,) = ax.plot(x, y, "o-", color=colour, markersize=5, linewidth=1)
            entries.append(
                (line, f"{self.target} = {self.names[k]}" if len(shown) == 2 else self.names[k])
            )
        ax.plot(
            [0, ax.dataLim.xmax], [0, ax.dataLim.xmax], "--", color=c.FAINT, linewidth=1, zorder=1
        )
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(ticker.PercentFormatter(1))
        c.legend(figure, entries)
        return figure


def compared(report: Report, table: Table | Panel, frame: pl.DataFrame) -> Numbers | Classes | None:
    """The scored rows of a table beside their predictions, unless those are bare classes."""
    loss, target = loss_named(report.loss_name), table.schema.target
    rows = np.concatenate([part.rows for part in table if part.rows is not None])
    y = np.concatenate([part.y for part in table])
    frame = pl.DataFrame({"row": rows, "actual": y}).join(
        frame, on="row", maintain_order="left", suffix="_", coalesce=True
    )
    # The stream's first rows have no real prediction, and no loss counts them.
    unscored = sum(visit.labels - visit.scored for visit in report.visits)
    frame = frame.filter(pl.col("status") == "learned")[unscored:].drop_nulls("prediction")
    if frame.is_empty() or (loss.predicts_labels and loss.family == "binary"):
        return None
    y = frame["actual"].to_numpy()
    if loss.family == "categorical":
        words = target.word_levels or target.words
        own = (
            np.array(words)[y.astype(int)] if words else np.array(list(map(level_name, y.tolist())))
        )
        chances = frame.select(pl.col("^p_.*$").cast(float)).fill_null(0.0)
        names = [title.removeprefix("p_") for title in chances.columns]
        actual = np.column_stack([np.char.lower(own) == name.lower() for name in names])
        return Classes(target.name, names, actual.astype(float), chances.to_numpy())
    predicted = frame["prediction"].to_numpy()
    if loss.family == "binary":
        classes = target.classes or (0.0, 1.0)
        names = list(target.words or map(level_name, classes))
        actual = np.column_stack([y != classes[1], y == classes[1]]).astype(float)
        return Classes(target.name, names, actual, np.column_stack([1 - predicted, predicted]))
    low, high = usual_range(np.concatenate([y, predicted]), math.inf, -math.inf, 0, -math.inf)
    usual = (np.minimum(y, predicted) >= low) & (np.maximum(y, predicted) <= high)
    return Numbers(target.name, y[usual], predicted[usual], int((~usual).sum()))


def _groups(predicted: Array, most: int) -> list[np.ndarray]:
    """The rows in groups of equal size, from the lowest predictions to the highest."""
    count = min(max(len(predicted) // _GROUP_ROWS, 1), most)
    return np.array_split(np.argsort(predicted, kind="stable"), count)
