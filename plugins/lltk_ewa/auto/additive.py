"""A candidate for counts whose effects add up: a meta-updater that takes them for any numbers."""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

from lltk import Array, Context, Step, Task, state_type
from lltk_ewa.auto.transformed import Transformed

_LEAST_SHARE = 0.1  # of the mean count, or of 1 if that is less, below which it predicts nothing


@state_type("lltk_ewa.Additive")
@attrs.frozen
class Additive(Transformed):
    """Run `inner` on counts under the square loss.

    It suits a count that grows in step with a column, such as a population, where a model of the
    logarithm would grow exponentially.
    """

    families = ("count",)

    def init(self, ctx: Context) -> Any:
        return self.inner.init(self._context(ctx))

    def predict(self, state: Any, memory: Any, X: Array, ctx: Context) -> Array:
        return _logarithms(self.inner.predict(state, memory, X, self._context(ctx)), ctx)

    def learn(self, state: Any, memory: Any, task: Task, ctx: Context) -> Step:
        step = self.inner.learn(state, memory, task, self._context(ctx))
        assert step.scores is not None
        return Step(step.state, step.memory, _logarithms(step.scores, ctx))

    def _context(self, ctx: Context) -> Context:
        own, mean = ctx.child(0, meta=self.inner, loss="square"), _mean_count(ctx)
        return attrs.evolve(own, standard=attrs.evolve(ctx.scale, offset=mean), unit=max(mean, 1.0))


def _mean_count(ctx: Context) -> float:
    return math.exp(ctx.scale.offset or 0.0)


def _logarithms(means: Array, ctx: Context) -> Array:
    logs: Array = np.log(np.maximum(means, _LEAST_SHARE * min(_mean_count(ctx), 1.0)))
    return logs
