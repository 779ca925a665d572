"""The two ends between which every lifelong learner lies: share nothing, or share everything."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import attrs
import numpy as np

from lltk import (
    Array,
    Batch,
    BatchMetaUpdater,
    Context,
    Forecast,
    Gaussian,
    Identity,
    Predictor,
    Representation,
    Standardised,
    Step,
    state_type,
)
from lltk.numerics import (
    NORMAL,
    Likelihood,
    Starts,
    Summary,
    distinct,
    filter_visits,
    read_only,
    rows_at,
    summarise,
    with_rows,
)

_MOST_COLUMNS = 48  # with more, the learner runs visit by visit, in a form that suits wide rows


def _is_filtered(ctx: Context) -> bool:
    """Whether the shared filter can stand in for the learner, over a whole batch."""
    return ctx.learner.conjugate and len(ctx.columns) <= _MOST_COLUMNS


@state_type("lltk_basics.FirstVisit")
@attrs.frozen(eq=False)
class FirstVisit:
    """A task that has come once: the `standard` that it began from, and the `summary` of its rows.

    That is half the size of a posterior, and other models share the summary. A task that comes
    back keeps its posterior instead, which is quicker to go on from: a vector of the mean and root.
    """

    standard: Representation
    summary: Summary


@state_type("lltk_basics.Posteriors")
@attrs.frozen(eq=False)
class Posteriors:
    """In time, all tasks' `means` and `roots` by their numbers, with NaN for one not yet seen."""

    likelihood: Likelihood
    means: Array
    roots: Array

    def starts(self, batch: Batch, ctx: Context) -> Starts:
        means, roots = (rows_at(own, batch.tasks, np.nan) for own in (self.means, self.roots))
        if (new := np.isnan(means[:, 0])).any():
            d, means, roots = len(ctx.columns), means.copy(), roots.copy()
            prior = _prior(ctx.standard, d, ctx.borrowed)
            means[new], roots[new] = prior[:d], prior[d:].reshape(d, d)
        return Starts(means, roots, np.ones(len(new)), np.arange(len(new)))

    def updated(self, batch: Batch, ctx: Context) -> Posteriors:
        starts = self.starts(batch, ctx)
        starts = attrs.evolve(starts, means=starts.means.copy(), roots=starts.roots.copy())
        return Posteriors(
            filter_visits(starts, batch, self.likelihood, keep=True).likelihood,
            with_rows(self.means, batch.tasks, starts.means, np.nan),
            with_rows(self.roots, batch.tasks, starts.roots, np.nan),
        )


@attrs.frozen
class Alone(BatchMetaUpdater):
    """Learn each task from nothing."""

    families = ("real", "binary", "count")

    def init(self, ctx: Context) -> Likelihood | Posteriors:
        likelihood, d = Likelihood.of(ctx.loss, moderated=True), len(ctx.columns)
        if ctx.clock and _is_filtered(ctx):
            return Posteriors(likelihood, np.zeros((0, d)), np.zeros((0, d, d)))
        return likelihood

    def predict_batch(
        self, state: Likelihood | Posteriors, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        if isinstance(state, Posteriors):
            passed = filter_visits(state.starts(batch, ctx), batch, state.likelihood)
            return Forecast(passed.scores, _variances(passed.variances, ctx))
        if len(memories) == 1 and type(memories[0]) is FirstVisit:
            scores, variances = _served(memories[0], len(ctx.columns), ctx.borrowed).serve(batch)
            return Forecast(scores, _variances(variances, ctx))
        if _is_filtered(ctx):
            passed = filter_visits(_starts(memories, ctx), batch, state)
            return Forecast(passed.scores, _variances(passed.variances, ctx))
        X, parts = _own_columns(batch, ctx), zip(memories, batch.slices(), strict=True)
        each = [ctx.predict(memory or ctx.standard, X[rows]) for memory, rows in parts]
        return Forecast(np.concatenate(each) + batch.offsets)

    def learn_batch(
        self,
        state: Likelihood | Posteriors,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        if isinstance(state, Posteriors):
            return Step(state.updated(batch, ctx), None)
        work = partial(self._learn, state, memories, batch, ctx)
        if not ctx.learner.conjugate:  # it may draw random numbers
            return work()
        # The baseline and auto's candidate are then the same model.
        key = "alone", ctx.loss.name, ctx.unit, state.evidence.tobytes()
        return batch.shared(key, [ctx.standard, *memories], work)

    def _learn(
        self, state: Likelihood, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Step:
        if not _is_filtered(ctx):
            X = _own_columns(batch, ctx)
            passes = [
                own.run(memory or ctx.standard, X[rows], *_labels(batch, rows))
                for memory, (rows, own) in zip(memories, ctx.visits(batch), strict=True)
            ]
            return Step(state, [own for own, _ in passes], np.concatenate([s for _, s in passes]))
        brief = np.array([memory is None for memory in memories])
        brief &= ctx.loss.family == "real"
        kept, (scores, variances) = list(memories), np.empty((2, len(batch.y)))
        for visits, rows, part in batch.split(brief):
            starts = _starts([memories[k] for k in visits], ctx)
            own: list[Any]
            if brief[visits[0]]:
                passed = filter_visits(starts, part, state)
                own = [FirstVisit(ctx.standard, s) for s in summarise([None] * len(visits), part)]
            else:
                own_starts = starts.apart()
                passed = filter_visits(own_starts, part, state, keep=True)
                roots = own_starts.roots.reshape(len(visits), -1)
                own = list(map(np.concatenate, zip(own_starts.means, roots, strict=True)))
            state, scores[rows], variances[rows] = (
                passed.likelihood,
                passed.scores,
                passed.variances,
            )
            for k, memory in zip(visits, own, strict=True):
                kept[k] = memory
        return Step(state, kept, scores, variances=_variances(variances, ctx))


def _starts(memories: Sequence[Any], ctx: Context) -> Starts:
    """Each task's posterior or, for a summary or a new task, N(0, I) on the standard features."""
    d = len(ctx.columns)
    first = [own if type(own) is FirstVisit else None for own in memories]
    sources, chosen = distinct(
        [
            ctx.standard if own is None else visit.standard if visit else own
            for own, visit in zip(memories, first, strict=True)
        ]
    )
    both = [own if type(own) is np.ndarray else _prior(own, d, ctx.borrowed) for own in sources]
    summaries = [visit.summary if visit else None for visit in first] if any(first) else None
    means, roots = np.array([own[:d] for own in both]), np.array([own[d:] for own in both])
    return Starts(means, roots.reshape(-1, d, d), np.ones(len(sources)), chosen, summaries)


@lru_cache(maxsize=4096)
def _served(memory: FirstVisit, d: int, borrowed: range) -> Gaussian:
    """One task's posterior. A server is asked about the same tasks again and again."""
    both, first = _prior(memory.standard, d, borrowed), np.zeros(1, np.intp)
    starts = Starts(both[None, :d], both[d:].reshape(1, d, d), np.ones(1), first, [memory.summary])
    none = Batch.of_visit("", np.zeros((0, d)), np.zeros(0))
    filter_visits(starts, none, Likelihood(NORMAL), keep=True)
    return Gaussian(starts.means[0], starts.roots[0], likelihood=Likelihood(NORMAL))


def _prior(standard: Representation, d: int, borrowed: range) -> Array:
    mean, root = np.zeros(d), np.eye(d)
    if isinstance(standard, Standardised):
        mean[0] = standard.offset or 0.0
        root[0] -= standard.centre
        root *= standard.factor
    root[:, borrowed] = 0.0
    return np.append(mean, root)


def _variances(variances: Array, ctx: Context) -> Array:
    return (ctx.unit or 1.0) ** 2 * (1 + variances)


def _own_columns(batch: Batch, ctx: Context) -> Array:
    """The rows without what other tasks have taught."""
    if not ctx.borrowed:
        return batch.X
    return read_only(np.where(np.arange(len(ctx.columns)) < ctx.borrowed.start, batch.X, 0.0))


def _labels(batch: Batch, rows: slice) -> tuple[Array, Array | None, Array | None]:
    """Some rows' labels, weights and offsets, as `Context.run` takes them."""
    weight, offset = (None if own is None else own[rows] for own in (batch.weight, batch.offset))
    return batch.y[rows], weight, offset


@state_type("lltk_basics.Pool")
@attrs.frozen(eq=False)
class Pool:
    """The `latest` predictor, and the one that is `served`: in time, that of the last block."""

    latest: Representation | Predictor = attrs.field(factory=Identity)
    served: Representation | Predictor = attrs.field(factory=Identity)


@attrs.frozen
class Pooled(BatchMetaUpdater):
    """Learn one predictor for all tasks, as if they were one."""

    families = ("real", "binary", "count")

    def init(self, ctx: Context) -> Pool:
        return Pool()

    def predict_batch(
        self, state: Pool, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        return Forecast(ctx.predict(state.served, batch.X) + batch.offsets)

    def learn_batch(
        self,
        state: Pool,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        predictor, scores = state.latest, np.empty(len(batch.y))
        for rows, own in _passes(batch, ctx):
            predictor, scores[rows] = own.run(
                predictor, batch.online.X[rows], *_labels(batch, rows)
            )
        served = predictor if batch.closes or forecast is None else state.served
        return Step(Pool(predictor, served), None, scores)


def _passes(batch: Batch, ctx: Context) -> Iterator[tuple[slice, Context]]:
    """The filter takes a batch at once. Any other learner takes a visit, or a period."""
    if _is_filtered(ctx):
        yield slice(None), ctx
    elif batch.times is None:
        yield from ctx.visits(batch)
    else:
        yield from ctx.visits(batch.by_period)
