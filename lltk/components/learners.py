"""The protocols of a within-task learner. Write one half; the core supplies the other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from lltk.components.base import Component, one_per_row
from lltk.core.arrays import Array, read_only
from lltk.core.errors import UnmetNeed
from lltk.core.losses import Loss
from lltk.core.state_types import state_type
from lltk.numerics.gaussian import Gaussian

if TYPE_CHECKING:
    from lltk.components.context import Context


class Learner(Component, ABC):
    """Learns one task from features Z. Subclass `OnlineLearner` or `BatchLearner`.

    `offset` holds a head start for each row's score. It is zero unless the learner declares
    `takes_offset` and the labels are classes or counts. For numbers, the labels are residuals
    instead, and a classifier that takes no offset sees its rows resampled.
    """

    kind = "learner"
    takes_offset: ClassVar[bool] = False
    """Whether its scores, and its training, include the offset."""
    proper: ClassVar[bool] = False
    """Whether its scores have the signs of a member of the ground class: see `hypothesis`."""

    takes_weights: ClassVar[bool] = False
    """Whether `run` counts each row `ctx.weight` times, where that is not None."""

    @property
    def retains_rows(self) -> bool:
        """Whether its state keeps raw rows."""
        return False

    @property
    def conjugate(self) -> bool:
        """Whether it is exactly `Gaussian`'s filter from N(0, I).

        A meta-updater may then run that filter over a whole batch in its place.
        """
        return False

    @abstractmethod
    def predict(self, state: Any, Z: Array, offset: Array, ctx: Context) -> Array:
        """A finite score for each row, leaving the state as it is. For classes, log-odds."""

    @abstractmethod
    def fit(self, Z: Array, y: Array, offset: Array, ctx: Context) -> Any:
        """The state after learning these labelled rows, starting from nothing."""

    @abstractmethod
    def online(self) -> OnlineLearner:
        """This learner, as one that takes a row at a time."""

    def default_ground(self, loss: Loss) -> str:
        """The ground class for a user who chose none."""
        return "linear"

    def hypothesis(self, state: Any, ctx: Context) -> Any:
        """The params of the member that a `proper` learner's state stands for."""
        raise UnmetNeed(f"{self.name} does not learn a member of the ground class.")

    def linear_weights(self, state: Any, ctx: Context) -> tuple[Array, float]:
        """The weights θ, of shape (d,), and the intercept b of a learner whose scores are Z·θ + b.

        A learner may temper those scores by its uncertainty. Raise `UnmetNeed` if it has none.
        """
        if not (self.proper and ctx.ground.linear):
            raise UnmetNeed(f"{self.name} has no linear weights on {ctx.ground.name}.")
        return self.hypothesis(state, ctx), 0.0

    def regret(self, Z: Array, y: Array, ctx: Context) -> float:
        """β: the most by which a fresh pass's mean loss on these rows exceeds the best member's.

        Raise `UnmetNeed` with the reason where no bound is proved.
        """
        raise UnmetNeed(f"{self.name} declares no regret bound β.")

    def comparator_and_regret(
        self, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[float, float]:
        """A good member's mean loss on these rows, and the most by which a fresh pass exceeds it.

        By default, the ground class fits the member, `regret` gives the rest, and offsets are
        refused. Override it to take offsets, or for a bound that depends on the member.
        """
        regret = self.regret(Z, y, ctx)
        if offset.any():
            raise UnmetNeed(f"{self.name} declares no regret bound β for rows with offsets.")
        return ctx.loss.mean(ctx.ground.predict(ctx.ground.fit(Z, y, ctx).params, Z), y), regret


class OnlineLearner(Learner):
    """A learner that predicts each row, and then sees its label."""

    @abstractmethod
    def init(self, d: int, ctx: Context) -> Any:
        """The state before any row, for d features."""

    @abstractmethod
    def update(self, state: Any, z: Array, y: float, offset: float, ctx: Context) -> Any:
        """The state after one labelled row. It may change `state` in place, and return it."""

    def run(self, state: Any, Z: Array, y: Array, offset: Array, ctx: Context) -> tuple[Any, Array]:
        """One pass: the final state, and each row's score from before its label was seen.

        A row whose label is NaN is only scored. Override this with a compiled pass.
        """
        scores = np.empty(len(y))
        for i, label in enumerate(y.tolist()):
            score = self.predict(state, Z[i : i + 1], offset[i : i + 1], ctx)
            scores[i] = one_per_row(score, 1, self.name)[0]
            if label == label:
                state = self.update(state, Z[i], label, float(offset[i]), ctx)
        return state, scores

    def follow(self, state: Any, posterior: Gaussian, ctx: Context) -> Any:
        """The state in which a task goes on after its prior, and so its features, have moved.

        Parameters
        ----------
        state
            The task's state on the old features, or None if none is kept. It must not be changed.
        posterior
            What the task's rows so far say of the new features' weights, starting from N(0, I).
            It must not be changed here.

        Returns
        -------
        state or None
            With None, the default, the meta-updater moves the offset and leaves the rest.
        """
        return None

    def replay(self, X: Array, y: Array, matrix: Array, ctx: Context) -> Array:
        """The mean loss of a fresh pass over each of many tasks, on the features x·`matrix`.

        X is indexed (row, column, task) and y (row, task), so that a compiled override can
        vectorise across tasks. Shorter tasks are padded with rows of zeros and NaN labels.
        """
        Z, losses = matrix.T @ X, np.empty(y.shape[1])
        for task in range(len(losses)):
            rows = ~np.isnan(y[:, task])
            features, labels = read_only(Z[rows, :, task]), read_only(y[rows, task])
            own = attrs.evolve(ctx, rows=len(labels))
            offset = read_only(np.zeros(len(labels)))
            _, scores = self.run(self.init(Z.shape[1], own), features, labels, offset, own)
            losses[task] = ctx.loss.mean(one_per_row(scores, len(labels), self.name), labels)
        return losses

    def fit(self, Z: Array, y: Array, offset: Array, ctx: Context) -> Any:
        return self.run(self.init(Z.shape[1], ctx), Z, y, offset, ctx)[0]

    def online(self) -> OnlineLearner:
        return self


class BatchLearner(Learner):
    """A learner that fits all its rows at once.

    Run online, it keeps the rows, and refits as they double and at the end of each visit.
    """

    def online(self) -> OnlineLearner:
        return _Refitting(self)


@state_type("lltk.Refits")
@attrs.frozen(eq=False)
class _Refits:
    """The labelled rows so far, and the batch learner's state after the first `fitted` of them."""

    Z: Array
    y: Array
    offset: Array
    fitted: int = 0
    state: Any = None

    def __deepcopy__(self, _: object) -> _Refits:
        return self  # refitting replaces the parts, and never changes them


@attrs.frozen
class _Refitting(OnlineLearner):
    """A batch learner, run online."""

    retains_rows = True
    batch: BatchLearner

    def init(self, d: int, ctx: Context) -> _Refits:
        return _Refits(np.empty((0, d)), np.empty(0), np.empty(0))

    def predict(self, state: _Refits, Z: Array, offset: Array, ctx: Context) -> Array:
        if not state.fitted:
            return offset.copy()
        return one_per_row(self.batch.predict(state.state, Z, offset, ctx), len(Z), self.batch.name)

    def update(self, state: _Refits, z: Array, y: float, offset: float, ctx: Context) -> _Refits:
        state = _extended(state, z[None], np.array([y]), np.array([offset]))
        due = len(state.y) >= 2 * state.fitted
        return self._refitted(state, len(state.y), ctx) if due else state

    def run(
        self, state: _Refits, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[_Refits, Array]:
        labelled = np.flatnonzero(~np.isnan(y))
        earlier = len(state.y)
        state = _extended(state, Z[labelled], y[labelled], offset[labelled])
        scores, start = np.empty(len(y)), 0
        while start < len(y):
            due = max(2 * state.fitted, earlier + 1)
            stop = labelled[due - earlier - 1] + 1 if due <= len(state.y) else len(y)
            scores[start:stop] = self.predict(state, Z[start:stop], offset[start:stop], ctx)
            state, start = self._refitted(state, min(due, len(state.y)), ctx), stop
        return state, scores

    def linear_weights(self, state: _Refits, ctx: Context) -> tuple[Array, float]:
        if not state.fitted:
            return np.zeros(state.Z.shape[1]), 0.0
        return self.batch.linear_weights(state.state, ctx)

    def _refitted(self, state: _Refits, count: int, ctx: Context) -> _Refits:
        if count == state.fitted:
            return state
        rows = (read_only(part[:count]) for part in (state.Z, state.y, state.offset))
        Z, y, offset = rows
        return attrs.evolve(state, fitted=count, state=self.batch.fit(Z, y, offset, ctx))


def _extended(state: _Refits, Z: Array, y: Array, offset: Array) -> _Refits:
    return attrs.evolve(
        state,
        Z=np.concatenate([state.Z, Z]),
        y=np.concatenate([state.y, y]),
        offset=np.concatenate([state.offset, offset]),
    )
