"""`shared-trees`: boosted trees that all tasks share, under a small head for each task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from attrs.validators import ge, optional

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
from lltk_prior.trees.fitting import TreeFit, fit, least_saved
from lltk_prior.trees.heads import places_among
from lltk_prior.trees.refining import LargeTaskTrees, NewTaskTrees

_FIRST_ROWS, _GROWTH, _IDLE_GROWTH = 512, 2, 4  # fits come as the rows grow by these factors
_MOST_LOST = 0.05  # the error that heads from a sample may add, in variances of the noise
_MOST_COLUMNS = 512
_STREAM_ROWS = 16_384  # of the sample, for the fits along the way; the last fit takes it all
_MOST_ROWS, _MOST_CELLS = 65_536, 2**21  # in a default sample that is larger than that
_PRIOR = LearnedPrior()
_NEUTRAL_SAVING, _FAVOURS = 0.003, (1.0, 200.0)  # where `favour` is 1, and its limits


@state_type("lltk_prior.Generation")
@attrs.frozen(eq=False)
class Generation:
    """A `fit`, made after so many `rows`, which is its name, with heads for so many `tasks`.

    Only the last fit of a run has trees of their own for `new` tasks, and perhaps for `large` ones.
    """

    fit: TreeFit
    rows: int
    tasks: int
    new: NewTaskTrees | None = None
    large: LargeTaskTrees | None = None

    @property
    def saved(self) -> float:
        """The share of a simpler model's loss that it saves, on known tasks or on new ones."""
        return max(self.fit.saved, self.new.saved if self.new else 0.0)

    def refined(self, scores: Array, f: Array, batch: Batch) -> Array:
        """The `scores` that the heads made of the shared scores `f`, after those further trees."""
        if self.large:
            scores = scores + self.large.scores(batch.X, batch.numbers)
        if self.new and (rows := places_among(self.fit.heads.tasks, batch.numbers) < 0).any():
            scores[rows] = batch.offsets[rows] + self.new.scores(batch.X[rows], f[rows])
        return scores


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
        The rows at which to fit again, and how many the latest fit had.
    """

    sample: Sample
    likelihood: Likelihood
    prior: Any = None
    generations: tuple[Generation, ...] = ()
    view: Generation | None = None
    tasks: int = 0
    due: int = _FIRST_ROWS
    fitted: int = 0

    def covers_all(self, rows: int) -> bool:
        """Whether so many rows of the sample hold enough of each task to fit its head again.

        A level from m rows errs by 1/m variances of the noise. Its mean over rows is tasks/rows.
        """
        lost = self.tasks * (1 / rows - 1 / self.sample.seen)
        return lost <= _MOST_LOST and not self.sample.missed


@attrs.frozen
class SharedTrees(BatchMetaUpdater):
    """Boosted trees that all tasks share, under a level and a slope for each task.

    It finds curves and interactions. Until trees beat a simpler model on its sample of rows, it is
    not `ready`, and `learned-prior` answers for it.

    Parameters
    ----------
    rows
        The most rows in the sample, which is kept beside the state file, and never in it or in a
        pickle. By default there are 65,536, and down to 16,384 on a table of many columns.
    backed
        Whether to run that prior. `auto` has its own, and so does not.
    """

    name = "shared-trees"
    families = ("real", "binary", "count")
    scales_arrays = borrows = True
    rows: int | None = attrs.field(default=None, validator=optional(ge(_FIRST_ROWS)))
    backed: bool = True

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not ctx.learner.conjugate:
            raise UnmetNeed(f"{self.name} needs the learner `bayes`, without options.")
        if not ctx.intercept or len(ctx.columns) > _MOST_COLUMNS:
            raise UnmetNeed(f"{self.name} needs scaled rows of at most {_MOST_COLUMNS} columns.")

    def init(self, ctx: Context) -> Grove:
        prior = _PRIOR.init(ctx.child(0, meta=_PRIOR)) if self.backed else None
        rows = self.rows or min(max(_MOST_CELLS // len(ctx.columns), _STREAM_ROWS), _MOST_ROWS)
        return Grove(sample=Sample(rows), likelihood=Likelihood.of(ctx.loss), prior=prior)

    def as_follower(self) -> SharedTrees:
        return attrs.evolve(self, backed=False)

    def ready(self, state: Grove, memories: Sequence[Any], batch: Batch) -> Mask:
        """The visits for which it has trees, and a head."""
        return np.asarray(_generations(_served(state, batch), state, memories, batch) >= 0)

    def favour(self, state: Grove) -> tuple[float, float]:
        """Factors on its weight when it serves new and known tasks, from cross-validation.

        Its record as a stream passes is that of older trees, which had seen fewer tasks.
        """
        saved = (state.view.saved, state.view.fit.saved) if state.view else (0.0, 0.0)
        new, known = np.clip((np.maximum(saved, 0.0) / _NEUTRAL_SAVING) ** 1.5, *_FAVOURS)
        return new, known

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
        step = _passed(state, memories, batch.online, ctx)
        if self.backed:
            step = self._backed(step, memories, batch, forecast, ctx)
        tasks = max(state.tasks, int(batch.numbers.max()) + 1)
        sample = state.sample.updated(Rows.of(batch.online))
        after = attrs.evolve(step.state, sample=sample, tasks=tasks, view=None)
        if batch.closes and sample.seen >= after.due and sample.size >= max(after.fitted, 1):
            after = _refitted(after, ctx.loss.family)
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
        size, family = state.sample.size, ctx.loss.family
        if state.view or size < max(state.fitted, _FIRST_ROWS) or not state.covers_all(size):
            return state
        rows = state.sample.taken()
        doubtful = size > _STREAM_ROWS and not state.generations  # so it tries fewer rows first
        if doubtful and not _last_generation(state, rows.head(_STREAM_ROWS), family):
            return state
        return attrs.evolve(state, view=_last_generation(state, rows, family))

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


def _refitted(state: Grove, family: str) -> Grove:
    rows, seen = state.sample.taken().head(_STREAM_ROWS), state.sample.seen
    covers, crossed = state.covers_all(len(rows.y)), fit(rows, family)
    generations = () if covers else state.generations
    if crossed:
        generations = (*generations, Generation(crossed.fit, seen, state.tasks * covers))
    due = seen * (_GROWTH if crossed and covers else _IDLE_GROWTH)
    return attrs.evolve(state, generations=generations, due=due, fitted=len(rows.y))


def _last_generation(state: Grove, rows: Rows, family: str) -> Generation | None:
    """A fit for serving, unless it saves too little and no earlier trees have run."""
    if not (crossed := fit(rows, family, eager=True)):
        return None
    last = Generation(crossed.fit, state.sample.seen, state.tasks, NewTaskTrees.of(rows, crossed))
    if last.saved < least_saved(crossed.objective) and not state.generations:
        return None
    return attrs.evolve(last, large=LargeTaskTrees.of(rows, crossed))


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
        generation = served[chosen[visits[0]]]
        found, name = generation.fit, generation.rows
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
        scores[rows] = found.origin + found.unit * generation.refined(passed.scores, f, part)
        likelihood = passed.likelihood
        pooled[rows] = found.origin + found.unit * offset
        beliefs[:, 0], beliefs[:, 1:] = starts.means, starts.roots
        for v, belief in zip(visits, beliefs, strict=True):
            kept[v] = Head(name, belief)  # type: ignore[call-overload]
    after = state if likelihood is state.likelihood else attrs.evolve(state, likelihood=likelihood)
    return Step(after, kept, Forecast(scores, pooled=pooled))
