"""A head start on two classes, for a learner that takes no offset.

Let an offset give a row's label the probability q. If the learner sees that row 2(1 − q) times, the
log-odds of the rows that it sees are the true log-odds less the offset. So its scores are the
correction to add (Fithian and Hastie 2014, local case-control sampling). The factor 2 shows each
row once at an offset of 0, and gives the logistic loss the slope that it has with the offset.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.components.base import one_per_row
from lltk.components.learners import Learner, OnlineLearner
from lltk.core.arrays import Array, read_only
from lltk.core.losses import LOSSES
from lltk.core.state_types import state_type

if TYPE_CHECKING:
    from lltk.components.context import Context

DOUBTS = np.array([np.inf, 256.0, 64.0, 16.0, 4.0, 0.0])
"""A correction that was learned from n rows may be overfitted, and counts n / (n + doubt) times."""
_LOGISTIC = LOSSES["logistic"]


@state_type("lltk.Resampling")
@attrs.frozen(eq=False)
class Resampling:
    """One task's account of the rows that its learner has seen, and of how well that went.

    The forecast is the Bayesian average over `DOUBTS`. So a task's total logistic loss is within
    ln 6 of that under the best doubt, the head start alone included.

    Attributes
    ----------
    due
        For each class, the copies that the learner is due so far, plus ½. It has seen the floor.
    evidence
        The logarithm of each doubt's weight, up to a constant.
    """

    due: Array = attrs.field(factory=lambda: np.full(2, 0.5))
    evidence: Array = attrs.field(factory=lambda: np.zeros(len(DOUBTS)))

    @property
    def share(self) -> float:
        """The expected part of the learner's correction that counts."""
        return float(_shares(self.due) @ np.exp(self.evidence - np.logaddexp.reduce(self.evidence)))

    def run(
        self, learner: OnlineLearner, state: Any, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[Resampling, Any, Array]:
        """One pass: the account and the learner's state after it, and each row's score."""
        copies, due = self._copies(y, offset)
        shown = np.maximum(copies, 1)  # a row that is not learned must still be scored
        labels = np.where(copies, y, np.nan)
        Z, labels, zeros = (read_only(np.repeat(v, shown, 0)) for v in (Z, labels, 0.0 * offset))
        state, own = learner.run(state, Z, labels, zeros, ctx)
        own = one_per_row(own, len(labels), ctx.learner.name)[np.cumsum(shown) - shown]
        advice = offset[:, None] + own[:, None] * _shares(due[:-1])
        losses = np.nan_to_num(_LOGISTIC(advice, y[:, None]))
        evidence = np.cumsum(np.vstack([self.evidence, -losses]), axis=0)
        return Resampling(due[-1], evidence[-1]), state, _averaged(advice, evidence[:-1])

    def fit(
        self, learner: Learner, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[Resampling, Any]:
        """A fit in one go. With no forecasts to judge it by, its whole correction counts."""
        copies, due = self._copies(y, offset)
        # If the head start leaves no row to learn, the fit is only a formality: its share is 0.
        Z, y = (read_only(np.repeat(v, copies if copies.any() else 1, 0)) for v in (Z, y))
        state = learner.fit(Z, y, read_only(np.zeros(len(y))), ctx)
        return Resampling(due[-1], np.where(DOUBTS, -np.inf, 0.0)), state

    def predict(self, learner: Learner, state: Any, Z: Array, offset: Array, ctx: Context) -> Array:
        """The offsets, corrected by the learner."""
        own = learner.predict(state, Z, read_only(np.zeros(len(offset))), ctx)
        own = one_per_row(own, len(offset), ctx.learner.name)
        return _averaged(offset[:, None] + own[:, None] * _shares(self.due), self.evidence)

    def _copies(self, y: Array, offset: Array) -> tuple[NDArray[np.int64], Array]:
        """How often to show each row, 0 to 2 times, and `due` before each row and at the end."""
        weights = 2 * np.exp(-np.logaddexp(0.0, np.nan_to_num(y) * offset))
        by_class = weights[:, None] * (y[:, None] == [-1.0, 1.0])
        totals = np.cumsum(np.vstack([self.due, by_class]), axis=0)
        return np.diff(np.floor(totals).sum(axis=1)).astype(np.int64), totals


def _shares(due: Array) -> Array:
    """The correction's share under each doubt, given `due` along the last axis."""
    seen = np.floor(due).sum(axis=-1, keepdims=True)
    shares: Array = seen / np.maximum(seen + DOUBTS, 1.0)
    return shares


def _averaged(advice: Array, evidence: Array) -> Array:
    """The log-odds of the weighted mean of each row's probabilities, given as log-odds."""
    yes, no = (np.logaddexp.reduce(evidence - np.logaddexp(0.0, s * advice), 1) for s in (-1, 1))
    return np.asarray(yes - no)
