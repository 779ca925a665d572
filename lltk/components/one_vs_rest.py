"""Many classes, through any meta-updater that handles two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from lltk.components.base import one_per_row
from lltk.components.metas import Knowledge, MetaUpdater, Step
from lltk.core.arrays import Array, read_only
from lltk.core.forecasts import Forecast
from lltk.core.losses import LOSSES
from lltk.core.periods import Batch
from lltk.core.state_types import state_type
from lltk.core.tasks import Task

if TYPE_CHECKING:
    from lltk.components.context import Context

PerClass = tuple[Any, ...]
"""A state, or a memory, for each class. A class that has just come has none yet."""

# The exponents start at (1, 0), with standard deviations of 0.1 and 0.2. Within these limits, a
# class's share rises with its copy's probability.
_FIRST_PRECISIONS, _LEAST_EXPONENTS, _MOST_EXPONENT = (100.0, 25.0), (0.25, 0.0), 2.0
_MAX_LOG_ODDS = 50.0


@state_type("lltk.ClassStates")
@attrs.frozen(eq=False)
class ClassStates:
    """The state of each class's copy, and how their probabilities are joined.

    A class whose copy gives p gets a share in proportion to pᵃ/(1 − p)ᵇ. Copies that learn apart
    tend to be too timid together, so the `exponents` (a, b) are learned, with this `precision`.
    """

    copies: PerClass = ()
    exponents: Array = attrs.field(factory=lambda: np.array([1.0, 0.0]))
    precision: Array = attrs.field(factory=lambda: np.diag(_FIRST_PRECISIONS))

    def scores(self, log_odds: Array) -> Array:
        """The logarithms of the shares, given the copies' `log_odds`, of shape (rows, classes)."""
        return _log_factors(log_odds) @ self.exponents

    def updated(self, copies: PerClass, log_odds: Array, y: Array) -> ClassStates:
        """The state after a visit: one Newton step of the exponents, unless a class was new."""
        if len(copies) > len(self.copies):
            return attrs.evolve(self, copies=copies)
        labelled = ~np.isnan(y)
        factors = _log_factors(log_odds[labelled].clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS))
        shares = np.exp(factors @ self.exponents)[:, :, None]
        shares /= shares.sum(axis=1, keepdims=True)
        factors -= (shares * factors).sum(axis=1, keepdims=True)
        precision = self.precision + (shares * factors).reshape(-1, 2).T @ factors.reshape(-1, 2)
        slope = factors[np.arange(len(factors)), y[labelled].astype(np.intp)].sum(axis=0)
        exponents = self.exponents + np.linalg.solve(precision, slope)
        return ClassStates(copies, exponents.clip(_LEAST_EXPONENTS, _MOST_EXPONENT), precision)


def _log_factors(log_odds: Array) -> Array:
    """ln p and −ln(1 − p), along a new last axis."""
    return np.stack([-np.logaddexp(0.0, -log_odds), np.logaddexp(0.0, log_odds)], axis=-1)


@attrs.frozen
class OneVsRest(MetaUpdater):
    """Runs a copy of `inner` for each of `ctx.outputs` classes, to tell it from all the others.

    Labels are the classes' positions. Scores have the shape (rows, classes), and are
    log-probabilities once the engine has normalised them.
    """

    name = "one-vs-rest"
    families = ("categorical",)
    inner: MetaUpdater

    def check(self, ctx: Context) -> None:
        self._binary(0, ctx).check()

    def init(self, ctx: Context) -> ClassStates:
        return ClassStates()

    def predict(self, state: ClassStates, memory: PerClass | None, X: Array, ctx: Context) -> Array:
        odds = [self.inner.predict(s, m, X, own) for s, m, own in self.copies(state, memory, ctx)]
        return state.scores(self.stacked(odds, len(X)))

    def learn(self, state: ClassStates, memory: PerClass | None, task: Task, ctx: Context) -> Step:
        steps = [
            self.inner.learn(s, m, Task._of_checked(task.name, task.X, signs(task.y, k)), own)
            for k, (s, m, own) in enumerate(self.copies(state, memory, ctx))
        ]
        odds = self.stacked([step.scores for step in steps], len(task.y))
        after = state.updated(tuple(step.state for step in steps), odds, task.y)
        return Step(after, tuple(step.memory for step in steps), state.scores(odds))

    def predict_batch(
        self, state: ClassStates, memories: Sequence[PerClass | None], batch: Batch, ctx: Context
    ) -> Forecast:
        parts = tuple(
            self.inner.predict_batch(shared, _of_class(memories, k), batch, own)
            for k, (shared, _, own) in enumerate(self.copies(state, None, ctx))
        )
        odds = self.stacked([part.scores for part in parts], len(batch.y))
        return _PerClassForecast(state.scores(odds), parts=parts)

    def learn_batch(
        self,
        state: ClassStates,
        memories: Sequence[PerClass | None],
        batch: Batch,
        forecast: Forecast,
        ctx: Context,
    ) -> Step:
        assert isinstance(forecast, _PerClassForecast)
        steps, blank = [], attrs.evolve(batch, y=read_only(np.full(len(batch.y), np.nan)))
        for k, (shared, _, own) in enumerate(self.copies(state, None, ctx)):
            kept, parts = _of_class(memories, k), forecast.parts
            made = (
                parts[k] if k < len(parts) else self.inner.predict_batch(shared, kept, blank, own)
            )
            labelled = attrs.evolve(batch, y=signs(batch.y, k))
            steps.append(self.inner.learn_batch(shared, kept, labelled, made, own))
        by_task = zip(*(step.memory or [None] * len(memories) for step in steps), strict=True)
        odds = self.stacked([part.scores for part in forecast.parts], len(batch.y))
        after = state.updated(tuple(step.state for step in steps), odds, batch.y)
        return Step(after, list(by_task))

    def explain_each(
        self, state: ClassStates, memory: PerClass | None, ctx: Context
    ) -> list[Knowledge]:
        """What each class's copy has learned."""
        return [self.inner.explain(*copy) for copy in self.copies(state, memory, ctx)]

    def copies(
        self, state: ClassStates, memory: PerClass | None, ctx: Context
    ) -> Iterator[tuple[Any, Any, Context]]:
        """Each class's state, memory and context."""
        for k in range(ctx.outputs):
            own = self._binary(k, ctx)
            shared = state.copies[k] if k < len(state.copies) else self.inner.init(own.child(0))
            yield shared, memory[k] if memory and k < len(memory) else None, own

    def stacked(self, log_odds: Sequence[Array | None], rows: int) -> Array:
        """The copies' scores side by side, in the shape (rows, classes)."""
        columns = [one_per_row(own, rows, self.inner.name) for own in log_odds]
        return np.reshape(columns, (len(columns), rows)).T

    def _binary(self, position: int, ctx: Context) -> Context:
        own = ctx.child(position, meta=self.inner)
        return attrs.evolve(own, loss=LOSSES["logistic"], outputs=1, executor=ctx.executor)


@attrs.frozen(eq=False, kw_only=True)
class _PerClassForecast(Forecast):
    parts: tuple[Forecast, ...]


def _of_class(memories: Sequence[PerClass | None], k: int) -> list[Any]:
    return [memory[k] if memory and k < len(memory) else None for memory in memories]


def signs(y: Array, position: int) -> Array:
    """The labels that one class's copy sees: +1 for that class, and −1 for any other."""
    return read_only(np.where(np.isnan(y), np.nan, np.where(y == position, 1.0, -1.0)))
