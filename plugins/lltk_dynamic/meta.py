"""`dynamic-prior`: a regression with a drifting level for each task, under a learned prior."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from lltk import (
    Array,
    Batch,
    Context,
    Forecast,
    Forecaster,
    Knowledge,
    Step,
    UnmetNeed,
    state_type,
)
from lltk.numerics import Indices, Mask
from lltk_dynamic.advice import Advice, TimedRows
from lltk_dynamic.explaining import LinearSummary
from lltk_dynamic.forecasting import advise
from lltk_dynamic.learning import learn
from lltk_dynamic.model import DynamicModel

_LEAST_COUNT = 0.2  # an expected count is at least this, over the task's recent periods plus 1
_TINY = 1e-12


@state_type("lltk_dynamic.State")
@attrs.frozen(eq=False)
class DynamicState:
    """The `model`, which works in the table's units, and the latest batch's way to those."""

    model: DynamicModel
    columns: Indices
    centre: Array
    spread: Array
    origin: float
    counts: bool

    @cached_property
    def summary(self) -> LinearSummary:
        units = self.columns, self.centre, self.spread, self.origin
        return LinearSummary.of(self.model, *units, logs=self.counts)


@attrs.frozen(eq=False, kw_only=True)
class DynamicForecast(Forecast):
    """A forecast, with the `advice` that it was made from, which learning needs too."""

    model: DynamicModel
    advice: Advice
    unknown: Mask | None


@attrs.frozen
class DynamicPrior(Forecaster):
    """Forecast tasks in time: drifting levels, seasons and effects, under a prior that all teach.

    Each task is a regression on a trend, seasonal waves and the features, beside a level that a
    Kalman filter follows. Candidates differ in how fast that level drifts, and in whether effects
    add or multiply. Beside them run the seasonal naive forecast, the Theta method and an
    autoregression that all tasks share. All are weighed by their matured forecasts at the distance
    that is asked, and shared trees correct what they still miss.
    """

    name = "dynamic-prior"
    families = ("real", "binary", "count")
    batched = borrows = True

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not ctx.learner.conjugate:
            raise UnmetNeed(
                f"{self.name} runs the filter of plain `bayes` for each task, and cannot use "
                f"{ctx.learner}."
            )

    def predict_batch(
        self, state: DynamicState | None, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> DynamicForecast:
        family, (rows, order) = ctx.loss.family, _rows(batch, ctx)
        if state:
            model = state.model
        else:
            model = DynamicModel.start(
                rows.X.shape[1], len(batch.names), classes=family == "binary"
            )
        unknown = None if batch.unknown is None else batch.unknown[np.ix_(order, _columns(ctx))]
        advice = advise(model, rows, unknown)
        back, made = (
            np.argsort(order),
            partial(DynamicForecast, model=model, advice=advice, unknown=unknown),
        )
        outlook = advice.outlook
        if family == "binary":
            scores = np.log(outlook.mean + _TINY) - np.log(1 - outlook.mean + _TINY)
            return made(scores[back])
        scores = (outlook.median if ctx.loss.degree == 1 else outlook.mean) - batch.origin
        if family == "count":
            scores = np.log(
                np.maximum(
                    outlook.mean,
                    _LEAST_COUNT / (advice.histories.periods + 1) / np.exp(batch.offsets[order]),
                )
            )
        deviations = outlook.deviation[back] * np.exp(batch.offsets)
        scores = scores[back] + batch.offsets
        return made(scores, deviations=deviations)

    def learn_batch(
        self,
        state: DynamicState | None,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        assert isinstance(forecast, DynamicForecast)
        (rows, order), columns, advice = _rows(batch, ctx), _columns(ctx), forecast.advice
        if forecast.unknown is not None:  # those cells are learned as they were guessed
            rows = attrs.evolve(rows, X=np.where(forecast.unknown, advice.rows.X, rows.X))
        advice = attrs.evolve(advice, rows=rows)
        y, weight = ((batch.y + batch.origin) * np.exp(-batch.offsets))[order], batch.weights[order]
        model = learn(forecast.model, y, weight, advice, ctx.clock if batch.closes else None)
        assert batch.centre is not None
        assert batch.spread is not None
        units = columns, batch.centre, batch.spread, batch.origin
        return Step(DynamicState(model, *units, ctx.loss.family == "count"), None)

    def explain(self, state: DynamicState | None, memory: None, ctx: Context) -> Knowledge:
        """The levels and effects under the best candidate on the scores' scale, and all weights."""
        return state.summary.knowledge(state.model, ctx.task) if state else Knowledge()


def _columns(ctx: Context) -> Indices:
    """The columns that hold features. The model makes its own of the constant and the calendar."""
    return np.array([j for j in range(1, len(ctx.columns)) if j not in ctx.calendar], np.intp)


def _rows(batch: Batch, ctx: Context) -> tuple[TimedRows, Indices]:
    """The rows in the table's units, sorted by task, and that order."""
    assert batch.times is not None
    assert batch.local is not None
    assert batch.centre is not None
    assert batch.spread is not None
    order, columns = np.argsort(batch.numbers, kind="stable"), _columns(ctx)
    X = batch.centre[columns] + batch.spread[columns] * batch.X[np.ix_(order, columns)]
    exposure = None if batch.offset is None else np.exp(batch.offset[order])
    return TimedRows(
        batch.numbers[order], X, batch.times[order], batch.local[order], exposure
    ), order
