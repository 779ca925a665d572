"""The hierarchical prior: what its forms have in common.

A task's weights are drawn from a prior that all tasks teach. The prior has a *form*, dense or of
low rank, and may be over more columns than the table's, which an *expansion* adds.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np

from lltk import (
    Array,
    Batch,
    BatchMetaUpdater,
    Context,
    Forecast,
    Identity,
    Knowledge,
    Predictor,
    Representation,
    Step,
    TaskLevel,
    state_type,
)
from lltk.numerics import Likelihood, distinct, read_only, running_total
from lltk_prior.handover import Posterior, learner_start

_IDENTITY = Identity()


@state_type("lltk_prior.Plain")
@attrs.frozen
class Expansion:
    """A basis expansion: columns that are added to the table's own. This base class adds none."""

    @property
    def added(self) -> int:
        """How many columns it adds, which is fixed."""
        return 0

    @property
    def columns(self) -> Representation:
        """The map from rows to those rows with the added columns after them."""
        return _IDENTITY

    def begun(self, batch: Batch, ctx: Context) -> Expansion:
        """The expansion for the very first rows. It must not read their labels."""
        return self

    def updated(self, batch: Batch, ctx: Context) -> Expansion:
        """The expansion after a batch. Its columns change only at the end of a block."""
        return self


@state_type("lltk_prior.TaskMemory")
@attrs.frozen(eq=False)
class TaskMemory:
    """A task's rows in `summary`, with the `prior` and the `columns` that it goes on under.

    A learner whose state cannot be rebuilt from those has its own `predictor`.
    """

    summary: Any
    prior: Any
    columns: Representation = _IDENTITY
    predictor: Predictor | None = None


@state_type("lltk_prior.TaskPopulation")
@attrs.frozen(eq=False, kw_only=True)
class Population:
    """The state that all tasks share.

    Attributes
    ----------
    prior, fit
        The latest prior, if any, and what else its form keeps from one fit to the next.
    recent
        The summaries that the next fit will read, by task, oldest first.
    tasks, visits
        How many there have been.
    wait
        The visits that must pass before a fit. A long one counts for less.
    """

    likelihood: Likelihood
    expansion: Expansion = Expansion()
    prior: Any = None
    fit: Any = None
    recent: dict[str, Any] = attrs.field(factory=dict)
    tasks: int = 0
    visits: int = 0
    wait: float = 0.0


class Passed(NamedTuple):
    """A form's pass over a batch. The lists have an item for each visit."""

    forecast: Forecast
    summaries: list[Any]
    priors: list[Any]
    likelihood: Likelihood


class Form(ABC):
    """How a prior is held, applied to tasks, and fitted."""

    @abstractmethod
    def run(
        self, state: Population, memories: Sequence[TaskMemory | None], batch: Batch, ctx: Context
    ) -> Passed:
        """Predict each row with the Gaussian filter, and add any labels to the summaries."""

    @abstractmethod
    def posterior(self, state: Population, prior: Any, summary: Any, ctx: Context) -> Posterior:
        """One task's weights, given its `summary` or None."""

    @abstractmethod
    def progress(self, summaries: Sequence[Any], batch: Batch) -> Array:
        """How much each visit counts toward the next fit."""

    @abstractmethod
    def refitted(self, state: Population, changed: int, ctx: Context) -> Population:
        """The population with a new prior, and the wait for the next. See `Batch.changed`."""

    @abstractmethod
    def explain(self, state: Population, memory: TaskMemory | None, ctx: Context) -> Knowledge:
        """What all tasks share, and one task's own effects."""

    def level(self, state: Population, summary: Any) -> TaskLevel | None:
        """How far a task lies above the typical one, if this form can tell."""
        return None

    def keeps_prior(self, summary: Any, width: int) -> bool:
        """Whether a task should remember its prior, to stay with it if its rows prefer that."""
        return False


@attrs.frozen
class HierarchicalPrior(BatchMetaUpdater):
    """Start each task from a prior that is fitted to the earlier ones by empirical Bayes."""

    families: ClassVar[tuple[Any, ...]] = ("real", "binary", "count")
    scales_arrays = borrows = True
    needs_offset = True
    example_runs = ({"learner": "oga", "loss": "logistic"},)

    @property
    @abstractmethod
    def _form(self) -> Form: ...

    def _expansion(self, ctx: Context) -> Expansion:
        return Expansion()

    def init(self, ctx: Context) -> Population:
        return Population(likelihood=Likelihood.of(ctx.loss), expansion=self._expansion(ctx))

    def predict_batch(
        self, state: Population, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        columns = _columns(state, memories)
        passed = self._form.run(state, memories, _expanded(batch, columns, state), ctx)
        if ctx.learner.conjugate:
            return passed.forecast
        starts = self._starts(state, memories, columns, passed, ctx)
        parts = zip(starts, batch.slices(), strict=True)
        scores = np.concatenate([ctx.predict(start, batch.X[rows]) for (start, _), rows in parts])
        return Forecast(scores + batch.offsets, passed.forecast.variances)

    def learn_batch(
        self,
        state: Population,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        form, batch = self._form, batch.online
        if not state.visits:
            state = attrs.evolve(state, expansion=state.expansion.begun(batch, ctx))
        columns = _columns(state, memories)
        expanded = _expanded(batch, columns, state)
        passed = form.run(state, memories, expanded, ctx)
        scores, width = passed.forecast.scores, expanded.X.shape[1]
        predictors: list[Predictor | None] = [None] * len(memories)
        if not ctx.learner.conjugate:
            starts, scores = self._starts(state, memories, columns, passed, ctx), scores.copy()
            for k, ((rows, own), (start, kept)) in enumerate(
                zip(ctx.visits(batch), starts, strict=True)
            ):
                extra = (None if a is None else a[rows] for a in (batch.weight, batch.offset))
                predictor, scores[rows] = own.run(start, batch.X[rows], batch.y[rows], *extra)
                predictors[k] = predictor if kept else None
        after = self._updated(state, memories, batch, passed, ctx)
        # A task that keeps coming back moves on to the latest columns, as it does to the prior.
        memory = [
            TaskMemory(
                s, p if own or form.keeps_prior(s, width) else None, state.expansion.columns, own
            )
            for s, p, own in zip(passed.summaries, passed.priors, predictors, strict=True)
        ]
        variances = passed.forecast.variances
        if variances is not None and not state.prior and ctx.loss.family == "real":
            variances = _rescaled(variances, passed.forecast.scores, batch)
        return Step(after, memory, scores, variances=variances)

    def explain(self, state: Population, memory: TaskMemory | None, ctx: Context) -> Knowledge:
        if not state.expansion.added:  # beside curves or trees, coefficients are not the effects
            return self._form.explain(state, memory, ctx)
        return Knowledge(level=self.level(state, memory))

    def level(self, state: Population, memory: TaskMemory | None) -> TaskLevel | None:
        """How far a task lies above the typical one, on its own average row."""
        return self._form.level(state, memory.summary) if memory and state.prior else None

    def _updated(
        self, state: Population, memories: Sequence[Any], batch: Batch, passed: Passed, ctx: Context
    ) -> Population:
        recent = state.recent.copy()
        for name in recent.keys() & batch.names:
            del recent[name]
        recent.update(zip(batch.names, passed.summaries, strict=True))
        progress = self._form.progress(passed.summaries, batch)
        after = attrs.evolve(
            state,
            likelihood=passed.likelihood,
            recent=recent,
            tasks=state.tasks + sum(memory is None for memory in memories),
            visits=state.visits + len(memories),
            wait=float(running_total(np.array(state.wait), -progress)),
        )
        if batch.closes and (after.wait <= 0 or batch.changed):
            after = self._form.refitted(after, batch.changed, ctx)
        return attrs.evolve(after, expansion=state.expansion.updated(batch, ctx))

    def _starts(
        self,
        state: Population,
        memories: Sequence[TaskMemory | None],
        columns: list[Representation],
        passed: Passed,
        ctx: Context,
    ) -> list[tuple[Representation | Predictor, bool]]:
        """Where a learner of its own goes on from in each task, and whether to keep its state."""
        starts: list[tuple[Representation | Predictor, bool]] = []
        for memory, own, prior in zip(memories, columns, passed.priors, strict=True):
            if memory and memory.predictor and memory.prior is prior:
                starts.append((memory.predictor, True))
                continue
            now = before = self._form.posterior(
                state, prior, memory.summary if memory else None, ctx
            )
            if memory and memory.predictor and memory.prior is not None:
                before = self._form.posterior(state, memory.prior, memory.summary, ctx)
            starts.append(
                learner_start(memory.predictor if memory else None, own, now, before, ctx)
            )
        return starts


def _columns(state: Population, memories: Sequence[TaskMemory | None]) -> list[Representation]:
    latest = state.expansion.columns
    return [memory.columns if memory else latest for memory in memories]


def _rescaled(variances: Array, scores: Array, batch: Batch) -> Array:
    """Each variance times the mean of error² / variance over the earlier rows of its visit.

    The first prior guesses the noise from two labels. That cancels in its scores, but not in these.
    """
    weights = batch.weights * batch.labelled
    terms = np.column_stack([weights * np.nan_to_num(batch.y - scores) ** 2 / variances, weights])
    sums = [np.vstack([[1.0, 1.0], terms[rows]])[:-1].cumsum(axis=0) for rows in batch.slices()]
    squares, counts = np.concatenate(sums).T
    return np.asarray(variances * squares / counts)


def _expanded(batch: Batch, columns: list[Representation], state: Population) -> Batch:
    """The batch with each visit's added columns."""
    if not state.expansion.added:
        return batch
    if len(columns) == 1:
        return attrs.evolve(batch, X=read_only(columns[0](batch.X)[0]))
    maps, chosen = distinct(columns)
    X = np.empty((len(batch.y), batch.X.shape[1] + state.expansion.added))
    for visits, rows, part in batch.split(chosen):
        X[rows] = maps[chosen[visits[0]]](part.X)[0]
    return attrs.evolve(batch, X=read_only(X))
