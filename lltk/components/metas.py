"""The protocol of a meta-updater."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from lltk.components.base import Component
from lltk.components.knowledge import Knowledge
from lltk.core.arrays import Array, read_only
from lltk.core.batches import Batch
from lltk.core.errors import UnmetNeed
from lltk.core.forecasts import Forecast, as_forecast, joined
from lltk.core.records import Certificate
from lltk.core.tasks import Task

if TYPE_CHECKING:
    from lltk.components.context import Context


@attrs.frozen(eq=False)
class Step:
    """What one visit produced. The engine commits `state` and `memory` together, or neither.

    `scores` come from `learn`, each made before its row's label was seen, and `certificate`
    from `certify`. `facts` are small, saveable values that go on record for bounds and reports.
    `evidence` is shown to the bounds and then dropped, so it may hold anything. `variances` go
    with the scores, which may also be a whole `Forecast`.

    The step of a batch has a `memory` for each visit, and each of its `facts` has an item for each.
    If it was made of single visits, it has their own steps as `visits` instead.
    """

    state: Any
    memory: Any
    scores: Any = None
    facts: Mapping[str, Any] = attrs.field(factory=dict)
    evidence: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    certificate: Certificate | None = attrs.field(default=None, kw_only=True)
    variances: Array | None = attrs.field(default=None, kw_only=True)
    visits: Sequence[Step] = attrs.field(default=(), kw_only=True)

    @property
    def forecast(self) -> Forecast:
        """The scores and their variances."""
        return as_forecast(self.scores, self.variances)


class MetaUpdater(Component, ABC):
    """Carries knowledge between tasks. Implement `learn`, or be a `Certifier`, or both.

    `state` is shared by all tasks. `memory` is what the last visit to this task returned, or
    None for a new task. Return new values, and change neither: a visit may be abandoned.
    """

    kind = "meta"
    default_learner: ClassVar[str] = "bayes"
    """The learner for a user who chose none."""
    default_loss: ClassVar[str | None] = None
    """The loss for a user who chose none, where the kind of target should not decide."""
    scales_arrays: ClassVar[bool] = False
    """Whether arrays are scaled and given an intercept, as tables always are."""
    needs_offset: ClassVar[bool] = False
    """Whether its representations have offsets, which a learner of counts must then take."""
    borrows: ClassVar[bool] = False
    """Whether a new task is predicted from known ones that share a part of its key."""
    batched: ClassVar[bool] = False
    """Whether its batch methods take any batch. If not, they are given only single periods."""

    learns: ClassVar[bool] = False
    """Whether it predicts rows in order. Defining `learn` sets this, unless it is declared."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        nearest = next(vars(c) for c in cls.__mro__ if {"learns", "learn"} & vars(c).keys())
        if "learns" not in nearest:
            cls.learns = True

    @property
    def retains_rows(self) -> bool:
        """Whether it keeps raw rows, beyond any that its learner keeps."""
        return False

    @property
    def spans_periods(self) -> bool:
        """Whether one batch may hold several periods."""
        return self.batched

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if self.needs_offset and ctx.loss.family == "count" and not ctx.learner.takes_offset:
            raise UnmetNeed(
                f"{self.name} needs a learner that takes an offset when the labels are counts, "
                f"and {ctx.learner.name} does not."
            )

    def init(self, ctx: Context) -> Any:
        """The shared state before any task."""
        return None

    @abstractmethod
    def predict(self, state: Any, memory: Any, X: Array, ctx: Context) -> Array | Forecast:
        """Scores of shape (rows,), or a `Forecast`, for the encoded rows `X` (rows, columns).

        They are of a known task or, where `memory` is None, of a new one.
        """

    def learn(self, state: Any, memory: Any, task: Task, ctx: Context) -> Step:
        """Score the task's rows in order, and learn from them. At least one has a label."""
        raise UnmetNeed(f"{self.name} does not predict rows in order: it certifies tasks.")

    def predict_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        """Forecast the rows of many tasks, given their memories. By default, `predict` for each.

        The batch has no labels, and a row's forecast must not draw on the other rows.
        """
        parts = zip(memories, batch.slices(), strict=True)
        return joined([as_forecast(self.predict(state, m, batch.X[k], ctx)) for m, k in parts])

    def learn_batch(
        self,
        state: Any,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step:
        """Learn the visits of a batch, each of which has a label. By default, `learn` for each.

        Parameters
        ----------
        forecast
            With a time column, what `predict_batch` returned for these rows: those scores count.
            Without one it is None, and the step needs scores as `learn` makes them.
        """
        steps = []
        for name, memory, (rows, own) in zip(batch.names, memories, ctx.visits(batch), strict=True):
            X, y = batch.X[rows], batch.y[rows]
            if self.retains_rows or ctx.learner.online().retains_rows:  # and not the whole batch
                X, y = read_only(X.copy()), read_only(y.copy())
            step = self.learn(state, memory, Task._of_checked(name, X, y), own)
            state = step.state  # only a bound reads a visit's state, which may be large
            steps.append(step if ctx.watched else attrs.evolve(step, state=None))
        scores = None if forecast else joined([step.forecast for step in steps])
        return Step(state, [step.memory for step in steps], scores, visits=steps)

    def settled(self, state: Any, ctx: Context) -> Any:
        """The state to serve from at the end of a run, for a model that is costly to fit.

        It may predict better, but must learn on exactly as `state` would.
        """
        return state

    def explain(self, state: Any, memory: Any, ctx: Context) -> Knowledge:
        """What it has learned, for people to read."""
        return Knowledge()


class BatchMetaUpdater(MetaUpdater):
    """A meta-updater that writes the batch methods, and gets `predict` and `learn` from them.

    Its results must not depend on where batches are cut. So what tasks share is fitted again only
    when a batch `closes` a block. With a time column, nothing else that tasks share may change a
    forecast before then either. It honours a batch's `weight` and `offset`, or refuses them.

    The engine calls only the batch methods, so a subclass overrides those. `predict` and `learn`
    are for other plugins. They make a block of one visit, to the task that has the number 0.
    """

    batched = learns = True

    def predict(self, state: Any, memory: Any, X: Array, ctx: Context) -> Array:
        batch = Batch.of_visit("", X, np.full(len(X), np.nan))
        return as_forecast(self.predict_batch(state, [memory], batch, ctx)).scores

    def learn(self, state: Any, memory: Any, task: Task, ctx: Context) -> Step:
        batch = Batch.of_visit(task.name, task.X, task.y)
        return step_of(self.learn_batch(state, [memory], batch, None, ctx), 0, slice(None))

    @abstractmethod
    def predict_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast: ...

    @abstractmethod
    def learn_batch(
        self,
        state: Any,
        memories: Sequence[Any],
        batch: Batch,
        forecast: Forecast | None,
        ctx: Context,
    ) -> Step: ...


def step_of(step: Step, visit: int, rows: slice) -> Step:
    """One visit's part of a batch's step, with bare scores."""
    if step.visits:
        own = step.visits[visit]
        return attrs.evolve(own, scores=own.forecast.scores, variances=own.forecast.variances)
    made, memory = step.forecast, None if step.memory is None else step.memory[visit]
    facts = {key: copy(values[visit]) for key, values in step.facts.items()}
    variances = None if made.variances is None else made.variances[rows]
    return Step(step.state, memory, made.scores[rows], facts, variances=variances)


class Forecaster(MetaUpdater):
    """A meta-updater that needs a time column, and so takes whole periods only.

    It gets one period at a time, unless it declares `batched` and so keeps the rules of a
    `BatchMetaUpdater`.
    """

    learns = True

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if ctx.clock is None:
            raise UnmetNeed(_NEEDS_TIME.format(self.name))

    def predict(self, state: Any, memory: Any, X: Array, ctx: Context) -> Array:
        raise UnmetNeed(_NEEDS_TIME.format(self.name))

    @abstractmethod
    def predict_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast: ...

    @abstractmethod
    def learn_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, forecast: Any, ctx: Context
    ) -> Step: ...


_NEEDS_TIME = "{} needs a time column. Name it with `time=` when the table is read."
