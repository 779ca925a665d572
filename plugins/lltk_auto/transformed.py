"""Candidates that run another meta-updater on a transformed target."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np

from lltk import (
    Array,
    Batch,
    BatchMetaUpdater,
    Context,
    Forecast,
    Knowledge,
    MetaUpdater,
    Step,
    TaskLevel,
    state_type,
)
from lltk.numerics import read_only

_LEAST_SHARE = 0.1  # of the mean count, or of 1 if that is less, below which none is predicted
_MAX_RATIO = 5.0  # of a label to its forecast, so that no single row moves the correction far
_MAX_LOG = 230.0  # about that of the largest label


@runtime_checkable
class _HasLevels(Protocol):
    def level(self, state: Any, memory: Any) -> TaskLevel | None:
        """How far a task lies above the typical one, on its own average row."""


@attrs.frozen
class Transformed(BatchMetaUpdater):
    """Run `inner` in a context of its own. Users see only the transformation's name."""

    inner: MetaUpdater

    def __str__(self) -> str:
        return self.name

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        self._context(ctx).check()

    @abstractmethod
    def _context(self, ctx: Context) -> Context:
        """The context that `inner` runs in."""


@state_type("lltk_auto.Additive")
@attrs.frozen
class Additive(Transformed):
    """Run `inner` on counts under the square loss.

    It suits a count that grows in step with a column, such as a population, where a model of the
    logarithm would grow exponentially.
    """

    families = ("count",)

    def init(self, ctx: Context) -> Any:
        return self.inner.init(self._context(ctx))

    def predict_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        made = self._context(ctx).predict_batch(state, memories, _rates(batch))
        return Forecast(_log_counts(made.scores, batch, ctx))

    def learn_batch(
        self,
        state: Any,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        step = self._context(ctx).learn_batch(state, memories, _rates(batch), None)
        return Step(step.state, step.memory, _log_counts(step.forecast.scores, batch, ctx))

    def explain(self, state: Any, memory: Any, ctx: Context) -> Knowledge:
        """Only a task's level, as the logarithm of its ratio to the typical count."""
        level = self.inner.level(state, memory) if isinstance(self.inner, _HasLevels) else None
        if level is None or min(level.typical, (own := level.typical + level.estimate)) <= 0:
            return Knowledge()
        return Knowledge(level=TaskLevel(math.log(own / level.typical), level.standard_error / own))

    def _context(self, ctx: Context) -> Context:
        own, mean = ctx.child(0, meta=self.inner, loss="square"), _mean_count(ctx)
        return attrs.evolve(own, standard=attrs.evolve(ctx.scale, offset=mean), unit=max(mean, 1.0))


def _rates(batch: Batch) -> Batch:
    """Counts for each unit of exposure, which weigh as much as their exposures."""
    if batch.offset is None:
        return batch
    exposure = np.exp(batch.offset)
    y, weight = read_only(batch.y / exposure), read_only(batch.weights * exposure)
    return attrs.evolve(batch, y=y, weight=weight, offset=None)


def _mean_count(ctx: Context) -> float:
    return math.exp(ctx.scale.offset or 0.0)


def _log_counts(rates: Array, batch: Batch, ctx: Context) -> Array:
    logs: Array = np.log(np.maximum(rates, _LEAST_SHARE * min(_mean_count(ctx), 1.0)))
    return logs + batch.offsets


@state_type("lltk_auto.Logarithms")
@attrs.frozen(eq=False)
class Logarithms:
    """The `inner` state, how labels become logarithms, and how scores come back.

    `origin` is the logarithm of the first positive label, and is taken off all. A label of 0 counts
    as half the `least` positive one. `ratios` sums, over so many `rows`, each label over e to the
    power of its score: their mean turns a median into a mean (Duan 1983). None counts for more than
    `most`.
    """

    inner: Any
    origin: float | None = None
    least: float = np.inf
    ratios: float = 1.0
    rows: float = 1.0
    most: float = _MAX_RATIO


@state_type("lltk_auto.Proportional")
@attrs.frozen
class Proportional(Transformed):
    """Run `inner` on the logarithms of a target that is never negative."""

    families = ("real",)

    def init(self, ctx: Context) -> Logarithms:
        return Logarithms(self.inner.init(self._context(ctx)))

    def predict_batch(
        self, state: Logarithms, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        if state.origin is None:
            return Forecast(np.full(len(batch.y), ctx.floor or 0.0))
        medians = self._context(ctx).predict_batch(state.inner, memories, batch).scores
        return Forecast(_unlogged(medians + state.origin, state.ratios / state.rows, ctx))

    def learn_batch(
        self,
        state: Logarithms,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        y, medians = batch.y - (ctx.floor or 0.0), np.full(len(batch.y), -np.inf)
        least = np.minimum.accumulate(np.append(state.least, np.where(y > 0, y, np.inf)))
        if least[-1] == np.inf:
            return Step(state, None, _unlogged(medians, 1.0, ctx))
        origin = float(np.log(y[np.argmax(y > 0)])) if state.origin is None else state.origin
        labels = np.where(least[1:] < np.inf, np.log(np.maximum(y, least[1:] / 2)) - origin, np.nan)
        skipped = int(batch.owners[np.argmax(labels == labels)])  # visits with only zeros so far
        logged = attrs.evolve(batch, y=read_only(labels)).take(slice(skipped, None))
        step = self._context(ctx).learn_batch(state.inner, memories[skipped:], logged, None)
        medians[batch.starts[skipped] :] = step.forecast.scores + origin
        medians[least[:-1] == np.inf] = -np.inf

        # A task's first label says how tasks differ in size, and little of the noise.
        counted = ~np.isnan(labels) & (least[:-1] < np.inf)
        new = np.array([memory is None for memory in memories])[batch.owners]
        counted &= ~new | (batch.earlier(counted) > 0)
        ratios = np.clip(y * np.exp(np.minimum(-medians, _MAX_LOG)), 0.0, state.most)
        totals = np.cumsum(np.append(state.ratios, np.where(counted, batch.weights * ratios, 0.0)))
        rows = np.cumsum(np.append(state.rows, batch.weights * counted))
        most = _MAX_RATIO * max(totals[-1] / rows[-1], 1.0) if batch.closes else state.most
        after = Logarithms(step.state, origin, *map(float, (least[-1], totals[-1], rows[-1], most)))
        scores = _unlogged(medians, (totals / rows)[:-1], ctx)
        return Step(after, [None] * skipped + list(step.memory), scores)

    def _context(self, ctx: Context) -> Context:
        own = ctx.child(0, meta=self.inner)
        return attrs.evolve(
            own, standard=attrs.evolve(ctx.scale, offset=None), unit=1.0, floor=None, ceiling=None
        )


def _unlogged(log_medians: Array, correction: Array | float, ctx: Context) -> Array:
    """The scores that the loss asks for: medians, or else means."""
    logs = np.minimum(log_medians, _MAX_LOG)
    if ctx.loss.name != "absolute":
        logs += np.log(correction)
    scores: Array = np.exp(logs) + (ctx.floor or 0.0)
    return scores
