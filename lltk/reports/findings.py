"""What a model found, for the page: shared curves and effects, and the tasks in their order."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import attrs
import numpy as np
import polars as pl
from matplotlib.figure import Figure

from lltk.components.knowledge import Curve
from lltk.core.errors import LltkError
from lltk.predictions.effects import Effect
from lltk.predictions.explanations import LEVEL
from lltk.reports import canvas as c
from lltk.reports.effects import date_columns
from lltk.reports.text import number, shortened

if TYPE_CHECKING:
    from lltk.engine import Engine

_CLASSES, _EFFECTS, _ENDS = 7, 20, 8  # the most classes, effects, and tasks at each end, in a list
_FEW_EFFECTS, _FEW_ENDS = 8, 3  # the same for each of many classes
_CURVES, _FEW_CURVES = 9, 3  # the most that are drawn, and for each of many classes
_PANEL_WIDTH, _PANEL_HEIGHT = 2.6, 2.0  # inches for a curve
_DATES = 5  # the most along a curve
_WIDE = 200  # with more effects than this, each task's own would take too long


@attrs.frozen
class Row:
    """A line of a list. `bar` places zero, the interval's ends and the estimate, in per cent."""

    name: str
    effect: Effect
    bar: tuple[float, float, float, float]

    @property
    def side(self) -> str:
        """Whether the whole interval lies "above" zero or "below" it, or else "unclear"."""
        above, below = (self.effect.lower or 0.0) > 0, (self.effect.upper or 0.0) < 0
        return "above" if above else "below" if below else "unclear"


@attrs.frozen(eq=False)
class Finding:
    """The findings on the target, or on the class `level` of many.

    `effects` are the largest of so many `terms`. `tasks` are both ends of the whole `ranking`.
    Of the `curves`, the first so many are `drawn`. Some may be of columns of `dates`.
    """

    level: str
    effects: list[Row]
    terms: int
    tasks: list[Row]
    ranking: pl.DataFrame
    curves: Mapping[str, Curve]
    drawn: int
    dates: set[str]

    @property
    def clear(self) -> tuple[int, int]:
        """How many tasks lie clearly above the typical one, and clearly below it."""
        return int((self.ranking["lower"] > 0).sum()), int((self.ranking["upper"] < 0).sum())

    def plot(self, width: float) -> Figure:
        """Every task's level with its interval, from the highest to the lowest."""
        figure, ax = c.plot("tasks, from highest to lowest", "above the typical task", width, 2.6)
        shown = c.thinned(len(self.ranking))
        level, low, high = self.ranking[shown].select("estimate", "lower", "upper").to_numpy().T
        colours = np.where(low > 0, c.BLUE, np.where(high < 0, c.ORANGE, c.GREY)).tolist()
        room = min(40 * width / len(shown), 3.0)  # points for each task
        ax.vlines(shown + 1, low, high, colors=colours, alpha=0.4, linewidth=room)
        ax.scatter(shown + 1, level, s=(room + 1) ** 2, c=colours, linewidths=0)
        ax.axhline(0, color=c.FAINT, linewidth=1)
        c.count_along(ax, len(self.ranking))
        return figure

    def plot_curves(self, width: float) -> Figure:
        """The most important columns' curves, all to one vertical scale."""
        across = round(width / _PANEL_WIDTH)
        down = math.ceil(self.drawn / across)
        figure = c.blank(width, _PANEL_HEIGHT * down)
        figure.set_layout_engine("constrained", wspace=0.08, hspace=0.1)
        for k, (name, curve) in enumerate(list(self.curves.items())[: self.drawn]):
            ax = c.axes(figure, "", "", (down, across, k + 1))
            ax.sharey(figure.axes[0])
            ax.tick_params(labelleft=k % across == 0)
            ax.axhline(0, color=c.GREY, linewidth=1)
            ax.locator_params(axis="y", nbins=5)
            ax.locator_params(axis="x", nbins=int(width / across) + 1)
            if len(curve.values) > 2:
                ax.plot(curve.values, curve.effects, "o-", color=c.BLUE, markersize=3)
            else:  # as for a category's indicator, which has nothing between its points
                ax.plot(curve.values, curve.effects, "o", color=c.BLUE)
                ax.vlines(curve.values, 0, curve.effects, color=c.BLUE)
                ax.set_xticks(curve.values, ("no", "yes") if curve.values == (0, 1) else None)
                ax.margins(x=0.5)
            if name in self.dates:
                c.dates_along(ax, _DATES)
            name = shortened(name, int(10 * width / across))
            title = f"{name}\nimportance {number(curve.importance, 2)}"
            c.literal(ax.set_title(title, loc="left", fontsize=10, color=c.INK))
        return figure


def findings(engine: Engine) -> list[Finding]:
    """One finding, or one for each of the first classes. Each has effects or curves."""
    found = engine.explain()
    each = found.classes or {"": found}
    parts = {level: part for level, part in each.items() if part.effects or part.curves}
    most, ends = (_FEW_EFFECTS, _FEW_ENDS) if found.classes else (_EFFECTS, _ENDS)
    levels = pl.DataFrame(schema={"class": str, "estimate": float, "lower": float, "upper": float})
    if parts and max(len(part.effects) for part in parts.values()) <= _WIDE:
        with suppress(LltkError):  # the tasks may have no effects of their own
            levels = engine.task_effects().filter(pl.col("column") == LEVEL).drop_nulls("estimate")
    made = []
    for level, part in list(parts.items())[:_CLASSES]:
        terms = [(name, own) for name, own in part.effects.items() if name != "(intercept)"]
        terms.sort(key=lambda term: (term[1].lower is None, -abs(term[1].estimate * term[1].step)))
        ranking = levels.filter(pl.col("class") == level) if level else levels
        ranking = ranking.sort("estimate", descending=True, maintain_order=True)
        listed = (
            ranking if len(ranking) <= 2 * ends else pl.concat([ranking[:ends], ranking[-ends:]])
        )
        tasks = [
            (row["task"], Effect(row["estimate"], lower=row["lower"], upper=row["upper"]))
            for row in listed.iter_rows(named=True)
        ]
        drawn = min(len(part.curves), _FEW_CURVES if found.classes else _CURVES)
        lists = _rows(terms[:most]), len(terms), _rows(tasks)
        made.append(Finding(level, *lists, ranking, part.curves, drawn, date_columns(engine)))
    return made


def _rows(effects: list[tuple[str, Effect]]) -> list[Row]:
    """The effects, with bars that show a usual step of each on one scale."""
    points = np.array(
        [(0.0, own.lower, own.upper, own.estimate) for _, own in effects], dtype=float
    ).reshape(-1, 4)
    points = np.where(np.isnan(points), points[:, 3:], points)
    points *= np.array([own.step for _, own in effects])[:, None]
    low, high = points.min(initial=0.0), points.max(initial=0.0)
    bars = (100 * (points - low) / (high - low or math.inf)).round(1).tolist()
    return [Row(name, own, tuple(bar)) for (name, own), bar in zip(effects, bars, strict=True)]
