"""A candidate for targets whose effects are proportional: a meta-updater on their logarithms."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from lltk import Array, Context, Step, Task, state_type
from lltk_ewa.auto.transformed import Transformed

_MAX_RATIO = 5.0  # of a label to its forecast, so that no single row moves the correction far
_MAX_LOG = 230.0  # about that of the largest label


@state_type("lltk_ewa.Logarithms")
@attrs.frozen
class Logarithms:
    """How labels become logarithms, and how scores come back.

    `origin` is the logarithm of the first positive label, and is taken off all. A label of 0 counts
    as half the `least` positive one. `ratios` sums, over so many `rows`, each label over e to the
    power of its score: their mean turns a median into a mean (Duan 1983).
    """

    origin: float | None = None
    least: float = np.inf
    ratios: float = 1.0
    rows: float = 1.0


State = tuple[Any, Logarithms]


@state_type("lltk_ewa.Proportional")
@attrs.frozen
class Proportional(Transformed):
    """Run `inner` on the logarithms of a target that is never negative."""

    families = ("real",)

    def applies(self, ctx: Context) -> bool:
        """Whether the target has never been negative. If not, there is no use in running it."""
        return ctx.floor is not None

    def init(self, ctx: Context) -> State:
        return self.inner.init(self._context(ctx)), Logarithms()

    def predict(self, state: State, memory: tuple[Any] | None, X: Array, ctx: Context) -> Array:
        shared, logs = state
        if logs.origin is None:
            return _scores(np.full(len(X), -np.inf), 1.0, ctx)
        medians = self.inner.predict(shared, memory and memory[0], X, self._context(ctx))
        return _scores(medians + logs.origin, logs.ratios / logs.rows, ctx)

    def learn(self, state: State, memory: tuple[Any] | None, task: Task, ctx: Context) -> Step:
        shared, logs = state
        y = task.y - (ctx.floor or 0.0)
        least = np.minimum.accumulate(np.append(logs.least, np.where(y > 0, y, np.inf)))
        if least[-1] == np.inf:
            return Step(state, memory, self.predict(state, memory, task.X, ctx))
        origin = float(np.log(y[np.argmax(y > 0)])) if logs.origin is None else logs.origin
        labels = np.where(least[1:] < np.inf, np.log(np.maximum(y, least[1:] / 2)) - origin, np.nan)
        inner = self._context(ctx, int(np.count_nonzero(labels == labels)))
        step = self.inner.learn(
            shared, memory and memory[0], Task(task.name, task.X, labels), inner
        )
        assert step.scores is not None
        medians = np.where(least[:-1] < np.inf, step.scores + origin, -np.inf)

        # A task's first label says how tasks differ in size, and little of the noise.
        counted = ~np.isnan(labels) & (least[:-1] < np.inf)
        counted[np.argmax(counted)] &= memory is not None
        most = _MAX_RATIO * max(logs.ratios / logs.rows, 1.0)
        ratios = np.clip(y * np.exp(np.minimum(-medians, _MAX_LOG)), 0.0, most)
        totals = np.cumsum(np.append(logs.ratios, np.where(counted, ratios, 0.0)))
        rows = np.cumsum(np.append(logs.rows, counted))
        after = Logarithms(origin, float(least[-1]), float(totals[-1]), float(rows[-1]))
        return Step(
            (step.state, after), (step.memory,), _scores(medians, (totals / rows)[:-1], ctx)
        )

    def _context(self, ctx: Context, rows: int = 1) -> Context:
        own = ctx.child(0, meta=self.inner)
        standard = attrs.evolve(ctx.scale, offset=None)
        return attrs.evolve(own, standard=standard, unit=1.0, floor=None, rows=rows)


def _scores(log_medians: Array, correction: Array | float, ctx: Context) -> Array:
    """The scores that the loss asks for: medians, or else means."""
    logs = np.minimum(log_medians, _MAX_LOG)
    if ctx.loss.name != "absolute":
        logs += np.log(correction)
    scores: Array = np.exp(logs) + (ctx.floor or 0.0)
    return scores
