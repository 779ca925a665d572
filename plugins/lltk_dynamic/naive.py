"""The forecasts that any other must beat: a task's latest label, or that of a season ago."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from lltk import Array, Batch, Context, Forecast, Forecaster, Step, padded, state_type

_LEAST_COUNT = 0.1  # stands in for a count of 0, whose logarithm is no score


@state_type("lltk_dynamic.Latest")
@attrs.frozen(eq=False)
class Latest:
    """Each task's latest labels, by its number. A period's labels count as their mean.

    Attributes
    ----------
    values, times
        The latest label and its time.
    seasonal
        The latest label in each place of the season, or NaN: (tasks, places).
    repeats
        For two classes, how often the forecast class came and how often not, from 1 each.
    """

    values: Array = attrs.field(factory=lambda: np.zeros(0))
    times: Array = attrs.field(factory=lambda: np.zeros(0))
    seasonal: Array = attrs.field(factory=lambda: np.zeros((0, 1)))
    repeats: Array = attrs.field(factory=lambda: np.ones((2, 2)))


@attrs.frozen
class Naive(Forecaster):
    """Forecast a task's latest label, and for a new task the mean of the others'.

    For two classes, the probability is how often each class has followed that label so far.
    """

    families = ("real", "binary", "count")

    def init(self, ctx: Context) -> Latest:
        return Latest()

    def predict_batch(
        self, state: Latest, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        labels, distances = self._repeated(state, batch, ctx)
        if ctx.loss.family == "binary":
            lesser, greater = (_sides(labels) @ (state.repeats / state.repeats.sum(1)[:, None])).T
            return Forecast(np.log(greater / lesser))
        if ctx.loss.family == "count":
            return Forecast(np.log(np.maximum(labels, _LEAST_COUNT)), distances)
        return Forecast(labels, distances)

    def learn_batch(
        self, state: Latest, memories: Sequence[Any], batch: Batch, forecast: Forecast, ctx: Context
    ) -> Step:
        tasks, labels = batch.numbers[batch.starts], batch.means(batch.y)
        values, times = (padded(part, tasks[-1] + 1) for part in (state.values, state.times))
        values[tasks], times[tasks] = labels, batch.time
        repeats = state.repeats
        if ctx.loss.family == "binary":
            repeats = repeats + _sides(self._repeated(state, batch, ctx)[0]).T @ _sides(batch.y)
        return Step(Latest(values, times, self._seasonal(state, batch, ctx), repeats), None)

    def _repeated(self, state: Latest, batch: Batch, ctx: Context) -> tuple[Array, Array]:
        """The label that each row repeats, and the steps that its error has had to grow."""
        assert ctx.clock
        tasks = np.minimum(batch.numbers, len(state.values))
        usual = state.values.mean() if len(state.values) else 0.0
        steps = ctx.clock.steps(batch.time - np.append(state.times, batch.time)[tasks])
        return np.append(state.values, usual)[tasks], np.maximum(steps, 1.0)

    def _seasonal(self, state: Latest, batch: Batch, ctx: Context) -> Array:
        return state.seasonal


@attrs.frozen
class SeasonalNaive(Naive):
    """Forecast a task's label of one season ago, or where there is none, its latest.

    Of several seasons, it takes the shortest.
    """

    name = "seasonal-naive"
    families = Naive.families

    def _repeated(self, state: Latest, batch: Batch, ctx: Context) -> tuple[Array, Array]:
        labels, steps = super()._repeated(state, batch, ctx)
        places, count = _places(batch.local, ctx)
        if count == 1 or count != state.seasonal.shape[1]:
            return labels, steps
        known = batch.numbers < len(state.seasonal)
        earlier = state.seasonal[batch.numbers * known, places]
        known &= ~np.isnan(earlier)
        return np.where(known, earlier, labels), np.where(known, np.ceil(steps / count), steps)

    def _seasonal(self, state: Latest, batch: Batch, ctx: Context) -> Array:
        tasks, (places, count) = batch.numbers[batch.starts], _places(batch.local, ctx)
        table = state.seasonal
        if count != table.shape[1]:  # the clock has found a season: begin with the latest labels
            table = np.full((len(state.values), count), np.nan)
            earlier = _places(state.times + (batch.local[0] - batch.time), ctx)[0]
            table[np.arange(len(table)), earlier] = state.values
        table = padded(table, tasks[-1] + 1, np.nan)
        table[tasks, places[batch.starts]] = batch.means(batch.y)
        return table


def _places(local: Array, ctx: Context) -> tuple[Any, int]:
    """Each time's place in the shortest season, and the count of places."""
    if ctx.clock and ctx.clock.seasons:
        return ctx.clock.slots(ctx.clock.seasons[0], local)
    return np.zeros(len(local), np.intp), 1


def _sides(labels: Array) -> Array:
    """The shares of the lesser and the greater class in each mean of ±1."""
    return np.column_stack([1 - labels, 1 + labels]) / 2
