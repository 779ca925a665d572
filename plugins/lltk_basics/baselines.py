"""The two ends between which every lifelong learner lies: share nothing, or share everything."""

from collections.abc import Sequence
from typing import Any

import attrs

from lltk import (
    Array,
    Batch,
    Context,
    Forecast,
    Identity,
    MetaUpdater,
    Predictor,
    Representation,
    Step,
    Task,
)
from lltk_basics.stacked import StackedPosteriors

_IDENTITY = Identity()


def _run(start: Representation | Predictor, task: Task, ctx: Context) -> tuple[Predictor, Forecast]:
    """The learner's pass. A candidate and a baseline share it, unless it may be random."""
    if not ctx.learner.conjugate:
        return ctx.run_forecast(start, task.X, task.y)
    key = "pass", type(ctx.learner), ctx.loss.name, ctx.unit
    predictor, forecast = ctx.once(key, ctx.run_forecast, start, task.X, task.y)
    return predictor, Forecast(forecast.scores.copy(), forecast.variances)


@attrs.frozen
class Alone(MetaUpdater):
    """Learn each task from nothing."""

    families = ("real", "binary", "count")

    @property
    def reads_ahead(self) -> bool:
        return False

    def predict(self, state: None, memory: Predictor | None, X: Array, ctx: Context) -> Array:
        return ctx.predict(memory or ctx.standard, X)

    def forecast(self, state: None, memory: Predictor | None, X: Array, ctx: Context) -> Forecast:
        return ctx.forecast(memory or ctx.standard, X)

    def learn(self, state: None, memory: Predictor | None, task: Task, ctx: Context) -> Step:
        predictor, forecast = _run(memory or ctx.standard, task, ctx)
        return Step(None, predictor, forecast.scores, variances=forecast.variances)

    def predict_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        if type(self) is not Alone or not StackedPosteriors.suit(ctx):
            return super().predict_batch(state, memories, batch, ctx)
        return Forecast((state or StackedPosteriors.empty(len(ctx.columns))).predict(batch, ctx))

    def learn_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, forecast: Forecast, ctx: Context
    ) -> Step:
        if type(self) is not Alone or not StackedPosteriors.suit(ctx):
            return super().learn_batch(state, memories, batch, forecast, ctx)
        return Step((state or StackedPosteriors.empty(len(ctx.columns))).updated(batch, ctx), None)


@attrs.frozen
class Pooled(MetaUpdater):
    """Learn one predictor for all tasks, as if they were one."""

    families = ("real", "binary", "count")

    @property
    def reads_ahead(self) -> bool:
        return False

    def predict(self, state: Predictor | None, memory: None, X: Array, ctx: Context) -> Array:
        return ctx.predict(state or _IDENTITY, X)

    def learn(self, state: Predictor | None, memory: None, task: Task, ctx: Context) -> Step:
        predictor, forecast = _run(state or _IDENTITY, task, ctx)
        return Step(predictor, None, forecast.scores)

    def predict_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        return self.forecast(state, None, batch.X, ctx)

    def learn_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, forecast: Forecast, ctx: Context
    ) -> Step:
        return Step(self.learn(state, None, Task("all", batch.X, batch.y), ctx).state, None)
