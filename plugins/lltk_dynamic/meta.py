"""`dynamic-prior`: a regression with a drifting level for each task, under a learned prior."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import cached_property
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
    build,
    state_type,
)
from lltk_dynamic.design import MOST_FEATURES
from lltk_dynamic.explaining import LinearSummary
from lltk_dynamic.learning import learn
from lltk_dynamic.model import Advice, DynamicModel, TimedRows

log = logging.getLogger(__name__)

_LEAST_COUNT = 0.2  # an expected count is at least this, over the task's recent periods plus 1
_TINY = 1e-12


@state_type("lltk_dynamic.State")
@attrs.frozen(eq=False)
class DynamicState:
    """The `model`, which works in the table's units, and the latest batch's way to those."""

    model: DynamicModel
    centre: Array
    spread: Array
    origin: float
    counts: bool

    @cached_property
    def summary(self) -> LinearSummary:
        return LinearSummary.of(self.model, self.centre, self.spread, self.origin, logs=self.counts)


@attrs.frozen(eq=False, kw_only=True)
class DynamicForecast(Forecast):
    """A forecast, with the `advice` that it was made from, which learning needs too."""

    model: DynamicModel
    advice: Advice
    origin: float
    family: str

    def quantiles(self, levels: Array) -> Array | None:
        if self.family == "binary":
            return None
        found = self.model.quantiles(self.advice.outlook, levels)
        return np.log(found + _TINY) if self.family == "count" else found - self.origin


@attrs.frozen
class DynamicPrior(Forecaster):
    """Forecast tasks in time: drifting levels, seasons and effects, under a prior that all teach.

    Each task is a regression on a trend, seasonal waves and the features, beside a level that a
    Kalman filter follows. Candidates differ in how fast that level drifts, and in whether effects
    add or multiply. They are weighed by their recent errors.
    """

    name = "dynamic-prior"
    families = ("real", "binary", "count")

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if ctx.learner != build("learner", "bayes"):
            raise UnmetNeed(
                f"{self.name} runs the filter of plain `bayes` for each task, and cannot use "
                f"{ctx.learner}."
            )

    def predict_batch(
        self, state: DynamicState | None, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> DynamicForecast:
        family = ctx.loss.family
        features, tasks = batch.X.shape[1] - 1, len(batch.names)
        model = (
            state.model
            if state
            else DynamicModel.start(features, tasks, classes=family == "binary")
        )
        advice = model.advice(_rows(batch))
        mean = advice.outlook.mean
        if family == "binary":
            scores = np.log(mean + _TINY) - np.log(1 - mean + _TINY)
        elif family == "count":
            scores = np.log(np.maximum(mean, _LEAST_COUNT / (advice.histories.periods + 1)))
        else:
            best = (
                model.quantiles(advice.outlook, np.array([0.5]))[:, 0]
                if ctx.loss.degree == 1
                else mean
            )
            scores = best - batch.origin
        return DynamicForecast(
            scores, model=model, advice=advice, origin=batch.origin, family=family
        )

    def learn_batch(
        self,
        state: DynamicState | None,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast,
        ctx: Context,
    ) -> Step:
        assert isinstance(forecast, DynamicForecast)
        assert ctx.clock
        before = forecast.model
        model = learn(before, _rows(batch), batch.y + batch.origin, forecast.advice, ctx.clock)
        if model.design.left_out and not before.design.left_out:
            log.warning(
                "Note: %s gives effects to about %d columns, and leaves out %r and any after it.",
                *(self.name, MOST_FEATURES, ctx.columns[1 + model.design.left_out[0]]),
            )
        numbers = batch.numbers[batch.starts].tolist()
        units = batch.centre, batch.spread, batch.origin
        return Step(DynamicState(model, *units, ctx.loss.family == "count"), numbers)

    def explain(self, state: DynamicState | None, memory: int | None, ctx: Context) -> Knowledge:
        """The levels and effects under the best candidate on the scores' scale, and all weights."""
        return state.summary.knowledge(state.model, memory) if state else Knowledge()


def _rows(batch: Batch) -> TimedRows:
    X = batch.centre[1:] + batch.spread[1:] * batch.X[:, 1:]
    return TimedRows(batch.numbers, X, np.full(len(X), batch.time), batch.local)
