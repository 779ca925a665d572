"""The forecasts that any other must beat: a task's latest label, or that of a season ago."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from lltk import Array, Batch, Context, Forecast, Forecaster, Step, state_type
from lltk.numerics import padded, running_total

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
    usual, chances
        The mean of the `values`, and the `repeats` as shares, as the last block left them.
    """

    values: Array = attrs.field(factory=lambda: np.zeros(0))
    times: Array = attrs.field(factory=lambda: np.zeros(0))
    seasonal: Array = attrs.field(factory=lambda: np.zeros((0, 1)))
    repeats: Array = attrs.field(factory=lambda: np.ones((2, 2)))
    usual: float = 0.0
    chances: Array = attrs.field(factory=lambda: np.full((2, 2), 0.5))


@attrs.frozen
class Naive(Forecaster):
    """Forecast a task's latest label, and for a new task the mean of the others'.

    For two classes, the probability is how often each class has followed that label so far.
    """

    families = ("real", "binary", "count")
    batched = True

    def init(self, ctx: Context) -> Latest:
        return Latest()

    def predict_batch(
        self, state: Latest, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        labels, distances = self._repeated(state, batch, ctx)
        if ctx.loss.family == "binary":
            lesser, greater = np.einsum("rs,sc->cr", _sides(labels), state.chances)
            return Forecast(np.log(greater / lesser))
        if ctx.loss.family == "count":
            labels = np.log(np.maximum(labels * np.exp(batch.offsets), _LEAST_COUNT))
        return Forecast(labels, distances)

    def learn_batch(
        self,
        state: Latest,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        assert batch.times is not None
        tasks, repeats = batch.tasks, state.repeats
        values, times = (padded(part, tasks.max() + 1) for part in (state.values, state.times))
        values[tasks], times[tasks] = _labels(batch), batch.times[batch.starts]
        if ctx.loss.family == "binary":
            forecast_sides = _sides(self._repeated(state, batch, ctx)[0]) * batch.weights[:, None]
            repeats = running_total(repeats, forecast_sides[:, :, None] * _sides(batch.y)[:, None])
        seasonal = self._seasonal(state, batch, ctx)
        after = attrs.evolve(state, values=values, times=times, seasonal=seasonal, repeats=repeats)
        if batch.closes:
            chances = repeats / repeats.sum(axis=1, keepdims=True)
            after = attrs.evolve(after, usual=float(values.mean()), chances=chances)
        return Step(after, None)

    def _repeated(self, state: Latest, batch: Batch, ctx: Context) -> tuple[Array, Array]:
        """The label that each row repeats, and the steps that its error has had to grow."""
        assert ctx.clock
        assert batch.times is not None
        labels, steps = np.full(len(batch.y), state.usual), np.ones(len(batch.y))
        known = batch.numbers < len(state.values)
        labels[known] = state.values[batch.numbers[known]]
        steps[known] = ctx.clock.steps(batch.times[known] - state.times[batch.numbers[known]])
        return labels, np.maximum(steps, 1.0)

    def _seasonal(self, state: Latest, batch: Batch, ctx: Context) -> Array:
        return state.seasonal


@attrs.frozen
class SeasonalNaive(Naive):
    """Forecast a task's label of one season ago, or where there is none, its latest.

    Of several seasons, it takes the shortest.
    """

    name = "seasonal-naive"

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
        assert batch.times is not None
        assert batch.local is not None
        tasks, (places, count) = batch.tasks, _places(batch.local, ctx)
        table = state.seasonal
        if count != table.shape[1]:  # the clock has found a season: begin with the latest labels
            table = np.full((len(state.values), count), np.nan)
            earlier = _places(state.times + (batch.local[0] - batch.times[0]), ctx)[0]
            table[np.arange(len(table)), earlier] = state.values
        table = padded(table, tasks.max() + 1, np.nan)
        table[tasks, places[batch.starts]] = _labels(batch)
        return table


def _labels(batch: Batch) -> Array:
    """Each visit's mean label, for each unit of exposure."""
    return batch.means(batch.y * np.exp(-batch.offsets))


def _places(local: Any, ctx: Context) -> tuple[Any, int]:
    """Each time's place in the shortest season, and the count of places."""
    if ctx.clock and ctx.clock.seasons:
        return ctx.clock.slots(ctx.clock.seasons[0], local)
    return np.zeros(len(local), np.intp), 1


def _sides(labels: Array) -> Array:
    """The shares of the lesser and the greater class in each mean of ±1."""
    return np.column_stack([1 - labels, 1 + labels]) / 2
