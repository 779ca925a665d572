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
from lltk.core.tasks import Task

if TYPE_CHECKING:
    from lltk.components.context import Context

PerClass = tuple[Any, ...]
"""A state, or a memory, for each class. A class that has just come has none yet."""


@attrs.frozen
class OneVsRest(MetaUpdater):
    """Runs a copy of `inner` for each of `ctx.outputs` classes, to tell it from all the others.

    Labels are the classes' positions. Scores have the shape (rows, classes): each is the logarithm
    of a copy's probability, and the engine normalises them.
    """

    name = "one-vs-rest"
    families = ("categorical",)
    inner: MetaUpdater

    def check(self, ctx: Context) -> None:
        self._binary(0, ctx).check()

    def init(self, ctx: Context) -> PerClass:
        return ()

    def predict(self, state: PerClass, memory: PerClass | None, X: Array, ctx: Context) -> Array:
        odds = [self.inner.predict(s, m, X, own) for s, m, own in self.copies(state, memory, ctx)]
        return self.scores(odds, len(X))

    def learn(self, state: PerClass, memory: PerClass | None, task: Task, ctx: Context) -> Step:
        steps = [
            self.inner.learn(s, m, Task._of_checked(task.name, task.X, signs(task.y, k)), own)
            for k, (s, m, own) in enumerate(self.copies(state, memory, ctx))
        ]
        return Step(
            tuple(step.state for step in steps),
            tuple(step.memory for step in steps),
            self.scores([step.scores for step in steps], len(task.y)),
        )

    def predict_batch(
        self, state: PerClass, memories: Sequence[PerClass | None], batch: Batch, ctx: Context
    ) -> Forecast:
        parts = tuple(
            self.inner.predict_batch(shared, _of_class(memories, k), batch, own)
            for k, (shared, _, own) in enumerate(self.copies(state, None, ctx))
        )
        return _PerClassForecast(self.scores([p.scores for p in parts], len(batch.y)), parts=parts)

    def learn_batch(
        self,
        state: PerClass,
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
        return Step(tuple(step.state for step in steps), list(by_task))

    def explain_each(
        self, state: PerClass, memory: PerClass | None, ctx: Context
    ) -> list[Knowledge]:
        """What each class's copy has learned."""
        return [self.inner.explain(*copy) for copy in self.copies(state, memory, ctx)]

    def copies(
        self, state: PerClass, memory: PerClass | None, ctx: Context
    ) -> Iterator[tuple[Any, Any, Context]]:
        """Each class's state, memory and context."""
        for k in range(ctx.outputs):
            own = self._binary(k, ctx)
            shared = state[k] if k < len(state) else self.inner.init(own.child(0))
            yield shared, memory[k] if memory and k < len(memory) else None, own

    def scores(self, log_odds: Sequence[Array | None], rows: int) -> Array:
        """The scores, of shape (rows, classes), given each copy's."""
        columns = [one_per_row(own, rows, self.inner.name) for own in log_odds]
        return -np.logaddexp(0.0, -np.reshape(columns, (len(columns), rows)).T)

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
