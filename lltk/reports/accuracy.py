"""How a run's predictions compare with what happened, in figures and in one plot of fixed size."""

from __future__ import annotations

import attrs
import numpy as np
import polars as pl
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from lltk.core.arrays import Array
from lltk.core.losses import loss_named
from lltk.core.periods import Panel
from lltk.features.fence import Fence
from lltk.reports import canvas as c
from lltk.reports.columns import Columns
from lltk.reports.text import number, percent
from lltk.tables import Table
from lltk.tables.classes import level_name

_GROUPS, _PROBABILITY_GROUPS, _GROUP_ROWS = 20, 10, 10  # of rows with like predictions, at most
_BAND = (0.1, 0.9)
_LOG_RANGE = 100  # predictions that differ by more than this factor get logarithmic axes

Tile = tuple[str, str, str]
"""A title, a figure and a remark."""


@attrs.frozen(eq=False)
class Numbers:
    """The `actual` and `predicted` values of the scored rows. The plot leaves out wild ones."""

    target: str
    actual: Array
    predicted: Array

    @property
    def caption(self) -> str:
        return (
            f"Rows are grouped by their predicted {self.target}. A dot is a group's mean, and its "
            "bar spans the middle 80% of what happened. Dots on the line are right on average. "
            "Wild values are left out."
        )

    def tiles(self) -> list[Tile]:
        if not (variance := float(self.actual.var())):
            return []
        share = 1 - float(np.square(self.predicted - self.actual).mean()) / variance
        remark = f"of the variance of {self.target}, whose mean is {number(self.actual.mean())}"
        return [("Explained", percent(share), remark)]

    def plot(self, width: float) -> Figure:
        figure, ax = c.plot("", "", width, 3.4)
        c.literal(ax.set_xlabel(f"predicted {self.target}"))
        c.literal(ax.set_ylabel(f"actual {self.target}"))
        both = np.stack([self.predicted, self.actual])
        values = both.reshape(-1, 1)
        far = Fence.about(values).judge(values).verdicts.reshape(both.shape)
        predicted, actual = both[:, ~far.any(axis=0)]
        groups = _groups(predicted, _GROUPS)
        x, y = ([values[rows].mean() for rows in groups] for values in (predicted, actual))
        low, high = np.transpose([np.quantile(actual[rows], _BAND) for rows in groups])
        ax.vlines(x, low, high, color=c.BLUE, alpha=0.25, linewidth=5)
        ax.plot([min(x), max(x)], [min(x), max(x)], "--", color=c.FAINT, linewidth=1)
        ax.plot(x, y, "o", color=c.BLUE, markersize=5)
        if low.min() > 0 and 0 < _LOG_RANGE * min(x) < max(x):
            ax.set(xscale="log", yscale="log")
        else:
            ax.locator_params(axis="x", nbins=int(width))
        c.plain_numbers(ax.xaxis, ax.yaxis)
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


def compared(
    loss_name: str, table: Table | Panel, frame: pl.DataFrame, columns: Columns
) -> Numbers | Classes | None:
    """The scored rows of a table beside their predictions, unless those are bare classes."""
    loss, target = loss_named(loss_name), table.schema.target
    parts = [table.stacked()[0]] if isinstance(table, Panel) else table
    rows = np.concatenate([part.rows for part in parts if part.rows is not None])
    labels = pl.DataFrame({"row": rows, "actual": np.concatenate([part.y for part in parts])})
    frame = labels.drop_nans().join(frame, on="row", maintain_order="left", suffix="_")
    # A task's rows that no loss counts come before those that it does.
    scored = pl.col("task").cast(str).replace_strict(columns.names, columns.scored, default=0)
    frame = frame.filter(pl.col("row").cum_count(reverse=True).over("task") <= scored)
    frame = frame.drop_nulls("prediction")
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
    return Numbers(target.name, y, predicted)


def _groups(predicted: Array, most: int) -> list[np.ndarray]:
    """The rows in groups of equal size, from the lowest predictions to the highest."""
    count = min(max(len(predicted) // _GROUP_ROWS, 1), most)
    return np.array_split(np.argsort(predicted, kind="stable"), count)
