"""Many classes, through any meta-updater that handles two."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from lltk.components.knowledge import Knowledge
from lltk.components.metas import BatchMetaUpdater, MetaUpdater, Step
from lltk.core.arrays import Array, read_only
from lltk.core.batches import Batch
from lltk.core.errors import LltkError
from lltk.core.forecasts import Forecast
from lltk.core.losses import LOSSES
from lltk.core.state_types import state_type
from lltk.numerics.moments import running_total

if TYPE_CHECKING:
    from lltk.components.context import Context

PerClass = tuple[Any, ...]
"""A state, or a memory, for each class. A class that has just come has none yet."""

# The exponents start at (1, 0), with standard deviations of 0.1 and 0.2. Within these limits, a
# class's share rises with its copy's probability.
_FIRST_PRECISIONS, _LEAST_EXPONENTS, _MOST_EXPONENT = (100.0, 25.0), (0.25, 0.0), 2.0
_MAX_LOG_ODDS = 50.0
_MOST_CLASSES_IN_TIME = 32  # a state that has more already goes on, and takes no new ones


@state_type("lltk.ClassStates")
@attrs.frozen(eq=False)
class ClassStates:
    """The state of each class's copy, and how their probabilities are joined.

    A class whose copy gives p gets a share in proportion to pᵃ/(1 − p)ᵇ. Copies that learn apart
    tend to be too timid together, so the `exponents` (a, b) are learned, with this `precision`.
    `slope` is that of the log-likelihood in them, summed over the present block.
    """

    copies: PerClass = ()
    exponents: Array = attrs.field(factory=lambda: np.array([1.0, 0.0]))
    precision: Array = attrs.field(factory=lambda: np.diag(_FIRST_PRECISIONS))
    slope: Array = attrs.field(factory=lambda: np.zeros(2))

    def scores(self, log_odds: Array) -> Array:
        """The logarithms of the shares, given the copies' `log_odds`, of shape (rows, classes)."""
        scores: Array = (_log_factors(log_odds) * self.exponents).sum(axis=2)
        return scores

    def updated(self, copies: PerClass, log_odds: Array, batch: Batch) -> ClassStates:
        """The state after a batch. The exponents take a Newton step at the end of each block."""
        if len(copies) > len(self.copies):
            return attrs.evolve(self, copies=copies)
        log_odds = log_odds[batch.labelled].clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        y, weights = batch.y[batch.labelled].astype(np.intp), batch.weights[batch.labelled, None]
        factors, shares = _log_factors(log_odds), np.exp(self.scores(log_odds))[:, :, None]
        shares /= shares.sum(axis=1, keepdims=True)
        factors -= (shares * factors).sum(axis=1, keepdims=True)
        products = ((shares * factors)[..., None] * factors[:, :, None]).sum(axis=1)
        precision = running_total(self.precision, weights[..., None] * products)
        slope = running_total(self.slope, weights * factors[np.arange(len(y)), y])
        if not batch.closes:
            return ClassStates(copies, self.exponents, precision, slope)
        exponents = self.exponents + np.linalg.solve(precision, slope)
        return ClassStates(copies, exponents.clip(_LEAST_EXPONENTS, _MOST_EXPONENT), precision)


def _log_factors(log_odds: Array) -> Array:
    """ln p and −ln(1 − p), along a new last axis."""
    return np.stack([-np.logaddexp(0.0, -log_odds), np.logaddexp(0.0, log_odds)], axis=-1)


@attrs.frozen
class OneVsRest(BatchMetaUpdater):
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

    @property
    def spans_periods(self) -> bool:
        return self.inner.spans_periods

    def predict_batch(
        self, state: ClassStates, memories: Sequence[PerClass | None], batch: Batch, ctx: Context
    ) -> Forecast:
        parts = tuple(
            own.predict_batch(shared, kept, batch)
            for shared, kept, own in self._copies(state, memories, ctx)
        )
        return _PerClassForecast(state.scores(_side_by_side(parts, batch)), parts=parts)

    def learn_batch(
        self,
        state: ClassStates,
        memories: Sequence[PerClass | None],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        if ctx.clock and ctx.outputs > max(len(state.copies), _MOST_CLASSES_IN_TIME):
            raise LltkError(
                f"The target has {ctx.outputs:,} classes, and with a time column the limit is "
                f"{_MOST_CLASSES_IN_TIME}, because each class keeps filters for every task. "
                "Group the rarer classes, or leave the time column out."
            )
        steps = []
        for k, (shared, kept, own) in enumerate(self._copies(state, memories, ctx)):
            made = None
            if isinstance(forecast, _PerClassForecast):
                known = k < len(forecast.parts)
                made = (
                    forecast.parts[k] if known else own.predict_batch(shared, kept, batch.blank())
                )
            signs = np.where(batch.labelled, np.where(batch.y == k, 1.0, -1.0), np.nan)
            steps.append(
                own.learn_batch(shared, kept, attrs.evolve(batch, y=read_only(signs)), made)
            )
        odds = _side_by_side([step.forecast for step in steps], batch)
        after = state.updated(tuple(step.state for step in steps), odds, batch)
        by_visit = list(zip(*(step.memory for step in steps), strict=True))
        return Step(after, by_visit, state.scores(odds))

    def settled(self, state: ClassStates, ctx: Context) -> ClassStates:
        copies = (
            self.inner.settled(own, self._binary(k, ctx)) for k, own in enumerate(state.copies)
        )
        return attrs.evolve(state, copies=tuple(copies))

    def explain_each(
        self, state: ClassStates, memory: PerClass | None, ctx: Context
    ) -> list[Knowledge]:
        """What each class's copy has learned."""
        copies = self._copies(state, [memory], ctx)
        return [self.inner.explain(shared, kept, own) for shared, (kept,), own in copies]

    def _copies(
        self, state: ClassStates, memories: Sequence[PerClass | None], ctx: Context
    ) -> Iterator[tuple[Any, list[Any], Context]]:
        """Each class's state, memories and context."""
        for k in range(ctx.outputs):
            own = self._binary(k, ctx)
            shared = state.copies[k] if k < len(state.copies) else self.inner.init(own.child(0))
            yield shared, [each[k] if each and k < len(each) else None for each in memories], own

    def _binary(self, position: int, ctx: Context) -> Context:
        own = ctx.child(position, meta=self.inner)
        return attrs.evolve(own, loss=LOSSES["logistic"], outputs=1, executor=ctx.executor)


@attrs.frozen(eq=False, kw_only=True)
class _PerClassForecast(Forecast):
    parts: tuple[Forecast, ...]


def _side_by_side(parts: Sequence[Forecast], batch: Batch) -> Array:
    """The copies' scores, in the shape (rows, classes)."""
    return np.reshape([part.scores for part in parts], (len(parts), len(batch.y))).T
