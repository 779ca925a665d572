"""The protocol of a meta-updater."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from lltk.components.base import Component, keep_in_step
from lltk.core.arrays import Array, read_only
from lltk.core.errors import UnmetNeed
from lltk.core.forecasts import Forecast
from lltk.core.periods import Batch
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
    with the scores, as in a `Forecast`.
    """

    state: Any
    memory: Any
    scores: Array | None = None
    facts: Mapping[str, Any] = attrs.field(factory=dict)
    evidence: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    certificate: Certificate | None = attrs.field(default=None, kw_only=True)
    variances: Array | None = attrs.field(default=None, kw_only=True)


@attrs.frozen(eq=False, kw_only=True)
class Knowledge:
    """What a meta-updater can show of its state. Any part may be missing.

    Attributes
    ----------
    shared, covariance
        The mean and covariance, between tasks, of the linear coefficients of `ctx.columns`, of
        shapes (d,) and (d, d). A variance of 0 marks a column that has no effect per task.
    own
        One task's coefficients.
    uncertainty, own_uncertainty, deviation_uncertainty
        The covariances of the errors of `shared`, of `own`, and of `own` less `shared`.
    freedom
        The degrees of freedom of Student's distribution for those errors.
    weights
        Those of its candidates.
    """

    shared: Array | None = None
    covariance: Array | None = None
    own: Array | None = None
    weights: Mapping[str, float] = attrs.field(factory=dict)
    uncertainty: Array | None = None
    own_uncertainty: Array | None = None
    deviation_uncertainty: Array | None = None
    freedom: float = math.inf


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
    learns: ClassVar[bool] = False
    """Whether it predicts rows in order. Defining `learn` sets this, unless it is declared."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        keep_in_step(cls, MetaUpdater.forecast, "predict")
        nearest = next(vars(c) for c in cls.__mro__ if {"learns", "learn"} & vars(c).keys())
        if "learns" not in nearest:
            cls.learns = True

    @property
    def certifies(self) -> bool:
        return hasattr(self, "certify")

    @property
    def retains_rows(self) -> bool:
        """Whether it keeps raw rows, beyond any that its learner keeps."""
        return False

    @property
    def reads_ahead(self) -> bool:
        """Whether a row's score may depend on the features of the visit's later rows.

        If not, a row's effects of ids may draw on the labels of the visit's earlier rows.
        """
        return True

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
    def predict(self, state: Any, memory: Any, X: Array, ctx: Context) -> Array:
        """Scores of shape (rows,) for the encoded rows `X`, of shape (rows, columns).

        They are of a known task or, where `memory` is None, of a new one.
        """

    def forecast(self, state: Any, memory: Any, X: Array, ctx: Context) -> Forecast:
        """The scores of `predict`, with variances if the steps of `learn` have them."""
        return Forecast(self.predict(state, memory, X, ctx))

    def learn(self, state: Any, memory: Any, task: Task, ctx: Context) -> Step:
        """Score the task's rows in order, and learn from them. At least one has a label."""
        raise UnmetNeed(f"{self.name} does not predict rows in order: it certifies tasks.")

    def predict_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, ctx: Context
    ) -> Forecast:
        """Forecast one period's rows of many tasks. The batch has no labels.

        By default it is `forecast` for each task. Override both batch methods to be faster.

        Parameters
        ----------
        memories
            The memory of each of `batch.names`.
        """
        parts = zip(memories, batch.slices(), strict=True)
        return joined([self.forecast(state, memory, batch.X[rows], ctx) for memory, rows in parts])

    def learn_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, forecast: Forecast, ctx: Context
    ) -> Step:
        """Learn one period's labelled rows of many tasks. By default, `learn` for each in turn.

        Parameters
        ----------
        forecast
            What `predict_batch` returned for these rows. Those are the scores that count.

        Returns
        -------
        Step
            With no scores. Its `memory` has an item for each task, or is None if none has any.
        """
        kept = []
        for k, (name, rows) in enumerate(zip(batch.names, batch.slices(), strict=True)):
            own = ctx.child(k)
            own.rows, own.executor = rows.stop - rows.start, ctx.executor
            X, y = (read_only(part[rows].copy()) for part in (batch.X, batch.y))
            step = self.learn(state, memories[k], Task._of_checked(name, X, y), own)
            state = step.state
            kept.append(step.memory)
        return Step(state, kept)

    def explain(self, state: Any, memory: Any, ctx: Context) -> Knowledge:
        """What it has learned, for people to read."""
        return Knowledge()


class Forecaster(MetaUpdater):
    """A meta-updater that needs a time column, and so takes whole periods only."""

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
        self, state: Any, memories: Sequence[Any], batch: Batch, forecast: Forecast, ctx: Context
    ) -> Step: ...


_NEEDS_TIME = "{} needs a time column. Name it with --time (time= in read_tasks)."


@attrs.frozen(eq=False, kw_only=True)
class _Joined(Forecast):
    parts: Sequence[Forecast]

    def quantiles(self, levels: Array) -> Array | None:
        return _concatenated([part.quantiles(levels) for part in self.parts])


def joined(parts: Sequence[Forecast]) -> Forecast:
    """One forecast of all their rows. It has variances, or quantiles, if every part has."""
    scores = np.concatenate([np.atleast_1d(part.scores) for part in parts])
    return _Joined(scores, _concatenated([part.variances for part in parts]), parts=parts)


def _concatenated(arrays: Sequence[Array | None]) -> Array | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if len(present) == len(arrays) else None
