"""`shared-trees`: boosted trees that all tasks share, under a small head for each task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from attrs.validators import ge

from lltk import (
    Array,
    Batch,
    BatchMetaUpdater,
    Context,
    Forecast,
    Knowledge,
    Step,
    TaskLevel,
    UnmetNeed,
    state_type,
)
from lltk.numerics import Likelihood, Mask, Rows, Sample, Starts, filter_visits, read_only
from lltk_prior.learned import LearnedPrior
from lltk_prior.trees.fitting import TreeFit, fit

_FIRST_ROWS, _GROWTH, _IDLE_GROWTH = 512, 2, 4  # fits come as the rows grow by these factors
_LEAST_SHARE = 0.25  # of the rows, that the sample must hold for known tasks to be fitted again
_MOST_COLUMNS = 512
_PRIOR = LearnedPrior()
_NEUTRAL_SAVING, _FAVOURS = 0.003, (1.0, 200.0)  # where `favour` is 1, and its limits


@state_type("lltk_prior.Generation")
@attrs.frozen(eq=False)
class Generation:
    """A `fit`, made after so many `rows`, which is its name, with heads for so many `tasks`."""

    fit: TreeFit
    rows: int
    tasks: int


@state_type("lltk_prior.Head")
@attrs.frozen(eq=False)
class Head:
    """A task's `belief` about its head, as the mean above a root, under a `generation`'s trees."""

    generation: int = 0
    belief: Array | None = None
    prior: Any = None
    """What the backing prior keeps of the task."""


@state_type("lltk_prior.Grove")
@attrs.frozen(eq=False, kw_only=True)
class Grove:
    """The state of `shared-trees`.

    Attributes
    ----------
    prior
        The state of the prior that backs it, if any.
    generations
        The fits in use, oldest first. Once the sample holds too little of each task, a new fit
        serves only new tasks.
    view
        A fit from the end of a run, which only serves. Learning goes on without it, so that a run
        that was resumed gives the same model as one that was not.
    due, fitted
        The rows at which to fit again, and the size of the sample at the last fit.
    """

    sample: Sample
    likelihood: Likelihood
    prior: Any = None
    generations: tuple[Generation, ...] = ()
    view: Generation | None = None
    tasks: int = 0
    due: int = _FIRST_ROWS
    fitted: int = 0

    @property
    def covers_all(self) -> bool:
        return self.sample.size >= _LEAST_SHARE * self.sample.seen and not self.sample.missed


@attrs.frozen
class SharedTrees(BatchMetaUpdater):
    """Boosted trees that all tasks share, under a level and a slope for each task.

    It finds curves and interactions. Until trees beat additive curves on its sample of rows, it is
    not `ready`, and `learned-prior` answers for it.

    Parameters
    ----------
    rows
        The size of the sample. It is kept beside the state file, and never in it or in a pickle.
    backed
        Whether to run that prior. `auto` has its own, and so does not.
    """

    name = "shared-trees"
    families = ("real", "binary", "count")
    scales_arrays = borrows = True
    rows: int = attrs.field(default=16_384, validator=ge(_FIRST_ROWS))
    backed: bool = True

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not ctx.learner.conjugate:
            raise UnmetNeed(f"{self.name} needs the learner `bayes`, without options.")
        if not ctx.intercept or len(ctx.columns) > _MOST_COLUMNS:
            raise UnmetNeed(f"{self.name} needs scaled rows of at most {_MOST_COLUMNS} columns.")

    def init(self, ctx: Context) -> Grove:
        prior = _PRIOR.init(ctx.child(0, meta=_PRIOR)) if self.backed else None
        return Grove(sample=Sample(self.rows), likelihood=Likelihood.of(ctx.loss), prior=prior)

    def as_follower(self) -> SharedTrees:
        return attrs.evolve(self, backed=False)

    def ready(self, state: Grove, memories: Sequence[Any], batch: Batch) -> Mask:
        """The visits for which it has trees, and a head."""
        return np.asarray(_generations(_served(state, batch), state, memories, batch) >= 0)

    def favour(self, state: Grove) -> float:
        """A factor on its weight when it serves, from what it saves in cross-validation.

        Its record as a stream passes is that of older trees, which had seen fewer tasks.
        """
        if state.view is None:
            return 1.0
        return float(np.clip((max(state.view.fit.saved, 0.0) / _NEUTRAL_SAVING) ** 1.5, *_FAVOURS))

    def predict_batch(
        self, state: Grove, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        scores = _passed(state, memories, batch, ctx).forecast.scores
        if self.backed:
            kept = [memory.prior if memory else None for memory in memories]
            plain = ctx.child(0, meta=_PRIOR).predict_batch(state.prior, kept, batch).scores
            scores = np.where(self.ready(state, memories, batch)[batch.owners], scores, plain)
        return Forecast(scores)

    def learn_batch(
        self,
        state: Grove,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        step = _passed(state, memories, batch, ctx)
        if self.backed:
            step = self._backed(step, memories, batch, forecast, ctx)
        tasks = max(state.tasks, int(batch.numbers.max()) + 1)
        after = attrs.evolve(
            step.state, sample=state.sample.updated(Rows.of(batch)), tasks=tasks, view=None
        )
        sample = after.sample
        if batch.closes and sample.seen >= after.due and sample.size >= after.fitted:
            latest = _generation(after, ctx)
            kept = () if after.covers_all else after.generations
            due = sample.seen * (_GROWTH if latest and after.covers_all else _IDLE_GROWTH)
            generations = (*kept, latest) if latest else kept
            after = attrs.evolve(after, generations=generations, due=due, fitted=sample.size)
        return attrs.evolve(step, state=after)

    def _backed(
        self, step: Step, memories: Sequence[Any], batch: Batch, forecast: Any, ctx: Context
    ) -> Step:
        """The step with the prior's too, whose scores stand in where no trees are ready."""
        state, kept = step.state, [memory.prior if memory else None for memory in memories]
        plain = ctx.child(0, meta=_PRIOR).learn_batch(state.prior, kept, batch, forecast)
        ready = self.ready(state, memories, batch)[batch.owners]
        pairs = zip(step.memory, plain.memory, strict=True)
        return Step(
            attrs.evolve(state, prior=plain.state),
            [attrs.evolve(head or Head(), prior=own) for head, own in pairs],
            Forecast(
                np.where(ready, step.forecast.scores, plain.forecast.scores),
                pooled=step.forecast.pooled,
            ),
        )

    def settled(self, state: Grove, ctx: Context) -> Grove:
        sample = state.sample
        if state.view or not state.covers_all or sample.size < max(state.fitted, _FIRST_ROWS):
            return state
        if not state.generations and sample.seen < state.due / _GROWTH:
            return state
        if state.generations and sample.seen == state.generations[-1].rows:
            return attrs.evolve(state, view=state.generations[-1])
        return attrs.evolve(state, view=_generation(state, ctx))

    def explain(self, state: Grove, memory: Head | None, ctx: Context) -> Knowledge:
        """The latest trees' curves and a task's level or, until then, what the prior knows."""
        latest = state.view or (state.generations[-1] if state.generations else None)
        if latest is None:
            own = ctx.child(0, meta=_PRIOR)
            return (
                _PRIOR.explain(state.prior, memory.prior if memory else None, own)
                if self.backed
                else Knowledge()
            )
        if ctx.task is None:
            return Knowledge(curves=latest.fit.curves)
        belief, unit = latest.fit.heads.beliefs(np.array([ctx.task]))[0], latest.fit.unit
        if memory and memory.generation == latest.rows and memory.belief is not None:
            belief = memory.belief
        elif ctx.task >= latest.tasks:  # its head is under older trees
            return Knowledge(curves=latest.fit.curves)
        level = TaskLevel(unit * float(belief[0, 0]), np.nan)  # the trees' own error is not known
        return Knowledge(curves=latest.fit.curves, level=level)


def _generation(state: Grove, ctx: Context) -> Generation | None:
    found = fit(state.sample.taken(), ctx.loss.family)
    return Generation(found, state.sample.seen, state.tasks * state.covers_all) if found else None


def _served(state: Grove, batch: Batch) -> tuple[Generation, ...]:
    return (state.view,) if state.view and not batch.has_labels else state.generations


def _generations(
    served: Sequence[Generation], state: Grove, memories: Sequence[Any], batch: Batch
) -> Any:
    """The place of each visit's generation among those that are `served`, or −1 if it has none."""
    if not served:
        return np.full(len(memories), -1)
    places, headed = {own.rows: k for k, own in enumerate(served)}, served[0].tasks

    def place(memory: Head | None, number: int) -> int:
        if number >= state.tasks:
            return len(served) - 1
        return places.get(memory.generation if memory else -1, 0 if number < headed else -1)

    return np.array(list(map(place, memories, batch.tasks.tolist())))


def _passed(state: Grove, memories: Sequence[Any], batch: Batch, ctx: Context) -> Step:
    """Filter each visit's head over its rows."""
    served, likelihood, kept = _served(state, batch), state.likelihood, [None] * len(memories)
    scores = batch.offsets + (ctx.scale.offset or 0.0)
    if not served:
        return Step(state, kept, scores)
    pooled = np.full(len(scores), np.nan)
    chosen = _generations(served, state, memories, batch)
    for visits, rows, part in batch.split(chosen):
        if chosen[visits[0]] < 0:
            continue
        found, name = served[chosen[visits[0]]].fit, served[chosen[visits[0]]].rows
        beliefs = found.heads.beliefs(part.tasks)
        for k, memory in enumerate(memories[v] for v in visits):
            if memory and memory.generation == name:
                beliefs[k] = memory.belief
        z = found.heads.design(f := found.scores(part.X))
        offset = part.offsets + f + (z * found.heads.shared).sum(axis=1)
        y = (part.y - found.origin) / found.unit
        noises = np.full(len(visits), found.heads.noise)
        starts = Starts(beliefs[:, 0].copy(), beliefs[:, 1:].copy(), noises, np.arange(len(visits)))
        own = attrs.evolve(part, X=read_only(z), y=read_only(y), offset=read_only(offset))
        passed = filter_visits(starts, own, likelihood, keep=True)
        scores[rows], likelihood = found.origin + found.unit * passed.scores, passed.likelihood
        pooled[rows] = found.origin + found.unit * offset
        beliefs[:, 0], beliefs[:, 1:] = starts.means, starts.roots
        for v, belief in zip(visits, beliefs, strict=True):
            kept[v] = Head(name, belief)  # type: ignore[call-overload]
    after = state if likelihood is state.likelihood else attrs.evolve(state, likelihood=likelihood)
    return Step(after, kept, Forecast(scores, pooled=pooled))
