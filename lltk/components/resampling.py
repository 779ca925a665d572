"""A head start on two classes, for a learner that takes no offset.

Let an offset give a row's label the probability q. If the learner sees that row √((1 − q)/q) times,
the log-odds of the rows that it sees are the true log-odds less the offset. So its scores are the
correction to add. Any count that is 1 − q times a function of the offset alone would do (Fithian
and Hastie 2014, local case-control sampling). This one shows each row once at an offset of 0, and
drops fewer rows of a common class than theirs.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.components.base import one_per_row
from lltk.components.learners import Learner, OnlineLearner
from lltk.core.arrays import Array, read_only
from lltk.core.state_types import state_type

if TYPE_CHECKING:
    from lltk.components.context import Context

DOUBTS = np.array([np.inf, 256.0, 64.0, 16.0, 4.0, 0.0])
"""A correction that was learned from n rows may be overfitted, and counts n / (n + doubt) times."""
_BASE_RATE_SHARE = 0.25  # in the cautious form of each forecast, since an offset may be far off
_MOST_COPIES = 8.0
_CLASSES = np.array([-1.0, 1.0])


@state_type("lltk.Resampling")
@attrs.frozen(eq=False)
class Resampling:
    """One task's account of the rows that its learner has seen, and of how well that went.

    There is a forecast for each of the `DOUBTS`, both as it is and blended with the task's base
    rate. The score is their Bayesian average, so a task's total logistic loss is within ln 12 of
    the best one's, the head start alone included.

    Attributes
    ----------
    due
        For each class, the copies that the learner is due so far, plus ½. It has seen the floor.
    labels
        For each class, the number of its labels so far.
    evidence
        The logarithm of each forecast's weight, up to a constant.
    """

    due: Array = attrs.field(factory=lambda: np.full(2, 0.5))
    labels: Array = attrs.field(factory=lambda: np.zeros(2))
    evidence: Array = attrs.field(factory=lambda: np.zeros(2 * len(DOUBTS)))

    @property
    def share(self) -> float:
        """The expected part of the learner's correction that counts."""
        weights = np.exp(self.evidence - np.logaddexp.reduce(self.evidence))
        return float(np.tile(_shares(self.due), 2) @ weights)

    def run(
        self, learner: OnlineLearner, state: Any, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[Resampling, Any, Array]:
        """One pass: the account and the learner's state after it, and each row's score."""
        copies, due, labels = self._counted(y, offset)
        shown = np.maximum(copies, 1)  # a row that is not learned must still be scored
        rows = Z, np.where(copies, y, np.nan), np.zeros(len(y))
        Z, taught, zeros = (read_only(np.repeat(part, shown, axis=0)) for part in rows)
        state, own = learner.run(state, Z, taught, zeros, ctx)
        own = one_per_row(own, len(taught), ctx.learner.name)[np.cumsum(shown) - shown]
        forecasts = _forecasts(offset, own, due[:-1], labels[:-1])
        likelihoods = (forecasts * (y[:, None] == _CLASSES)[:, None]).sum(axis=2)
        evidence = _running(self.evidence, likelihoods)
        account = Resampling(due[-1].copy(), labels[-1].copy(), evidence[-1].copy())
        return account, state, _averaged(forecasts, evidence[:-1])

    def fit(
        self, learner: Learner, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[Resampling, Any]:
        """A fit in one go. With no forecasts to judge it by, its whole correction counts."""
        copies, due, labels = self._counted(y, offset)
        # If the head start leaves no row to learn, the fit is only a formality: its share is 0.
        Z, y = (read_only(np.repeat(v, copies if copies.any() else 1, axis=0)) for v in (Z, y))
        state = learner.fit(Z, y, read_only(np.zeros(len(y))), ctx)
        evidence = np.where(np.arange(len(self.evidence)) == DOUBTS.argmin(), 0.0, -np.inf)
        return Resampling(due[-1].copy(), labels[-1].copy(), evidence), state

    def predict(self, learner: Learner, state: Any, Z: Array, offset: Array, ctx: Context) -> Array:
        """The offsets, corrected by the learner."""
        own = learner.predict(state, Z, read_only(np.zeros(len(offset))), ctx)
        own = one_per_row(own, len(offset), ctx.learner.name)
        return _averaged(_forecasts(offset, own, self.due, self.labels), self.evidence)

    def _counted(self, y: Array, offset: Array) -> tuple[NDArray[np.int64], Array, Array]:
        """How often to show each row; and `due` and `labels`, before each row and at the end."""
        is_class = y[:, None] == _CLASSES
        other = np.exp(-np.logaddexp(0.0, offset[:, None] * _CLASSES))  # 1 − q, for either label
        scale = np.maximum(np.sqrt(other.prod(axis=1, keepdims=True)), 1 / _MOST_COPIES)
        due = _running(self.due, is_class * other / scale)
        copies = np.diff(np.floor(due).sum(axis=1)).astype(np.int64)
        return copies, due, _running(self.labels, 1.0 * is_class)


def _running(start: Array, steps: Array) -> Array:
    return np.cumsum(np.vstack([start, steps]), axis=0)


def _shares(due: Array) -> Array:
    """The correction's share under each doubt, given `due` along the last axis."""
    seen = np.floor(due).sum(axis=-1, keepdims=True)
    shares: Array = seen / np.maximum(seen + DOUBTS, 1.0)
    return shares


def _forecasts(offset: Array, correction: Array, due: Array, labels: Array) -> Array:
    """Log-probabilities, indexed (row, forecast, class)."""
    odds = offset[:, None] + correction[:, None] * _shares(due)
    plain = -np.logaddexp(0.0, -odds[..., None] * _CLASSES)
    count = labels.sum(axis=-1, keepdims=True)[..., None]
    base_rate = np.log(_BASE_RATE_SHARE * (labels[..., None, :] + 1) / (count + 2))  # Laplace's
    blended = np.logaddexp(plain + np.log1p(-_BASE_RATE_SHARE), base_rate)
    cautious = np.where(count > 0, blended, plain)  # a new task has only its head start
    return np.concatenate([plain, cautious], axis=1)


def _averaged(forecasts: Array, evidence: Array) -> Array:
    """The log-odds of each row's weighted mean of its forecasts."""
    no, yes = np.logaddexp.reduce(forecasts + evidence[..., None], axis=1).T
    return np.asarray(yes - no)
