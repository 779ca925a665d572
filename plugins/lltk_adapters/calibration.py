"""Clip and calibrate another library's class probabilities, which may be far too confident."""

from typing import Any

import attrs
import numpy as np
import scipy

from lltk import Array, Context, OnlineLearner, UnmetNeed, state_type

SHRINKAGES = 0.5 ** np.arange(12)
"""The base rate's weight in each blend with the model's probability."""
_LEAST = 1e-12  # probability, where an offset is so sure that it would round to 0 or 1


def refuse_classifier(name: str, ctx: Context) -> None:
    """Raise `UnmetNeed` unless the labels are classes."""
    if not ctx.loss.classes:
        raise UnmetNeed(
            f"{name} is a classifier, and needs the logistic, hinge or zero-one loss, not "
            f"{ctx.loss.name}. Choose one of those for two classes, or a regressor for numbers."
        )


def log_odds(probabilities: Array) -> Array:
    """The log-odds of each probability, infinite at or beyond 0 and 1."""
    odds: Array = scipy.special.logit(np.clip(probabilities, 0.0, 1.0))
    return odds


def label_weights(y: Array, offset: Array) -> Array:
    """Each label's weight as evidence against its offset, in the columns (any class, +1).

    It is twice the chance that the offset gave the other label: 1 at an offset of 0, and 0 for NaN.
    """
    weights = np.nan_to_num(2 * scipy.special.expit(-y * offset))
    return np.column_stack([weights, weights * (y > 0)])


def base_odds(counts: Array) -> Array:
    """Laplace's log-odds of +1, or their shift from the offsets, given summed `label_weights`."""
    odds: Array = np.log1p(counts[..., 1]) - np.log1p(counts[..., 0] - counts[..., 1])
    return odds


def clip_odds(odds: Array, rows: int | Array, ctx: Context) -> Array:
    """Clip log-odds to n + 1 to 1, which is Laplace's rule after n `rows` of one class.

    Under the hinge loss they stop at ±1, beyond which a score can only lose.
    """
    limit = np.log1p(rows) if ctx.loss.name != "hinge" else np.minimum(rows, 1.0)
    return np.clip(odds, -limit, limit)


@state_type("lltk_adapters.Trust")
@attrs.frozen(eq=False)
class CalibratedState:
    """The `inner` learner's state, and its `tally`.

    That holds the two summed `label_weights`, and each blend's log-likelihood.
    """

    inner: Any
    tally: Array


@attrs.frozen
class Calibrated(OnlineLearner):
    """Shrinks the `inner` learner's probabilities toward the base rate, by a learned amount.

    A grown tree says 0 or 1, and is often wrong. Under the logistic loss, each of `SHRINKAGES`
    blends the learner's probability with the base rate, and the forecast is the Bayesian average
    of those blends. So a task's total loss is within ln 12 of the best blend's, the base rate's
    included. Each row was scored before its label was seen, so no rows need to be held out.
    Where rows have offsets, the base rate is those, all shifted by one amount.
    """

    retains_rows = True
    inner: OnlineLearner

    def init(self, d: int, ctx: Context) -> CalibratedState:
        return CalibratedState(self.inner.init(d, ctx), np.zeros(2 + len(SHRINKAGES)))

    def predict(self, state: CalibratedState, Z: Array, offset: Array, ctx: Context) -> Array:
        scores = self.inner.predict(state.inner, Z, offset, ctx)
        return _calibrate(state.tally, scores, np.full(len(Z), np.nan), offset, ctx)[1]

    def update(
        self, state: CalibratedState, z: Array, y: float, offset: float, ctx: Context
    ) -> CalibratedState:
        scores = self.inner.predict(state.inner, z[None], np.array([offset]), ctx)
        tally, _ = _calibrate(state.tally, scores, np.array([y]), np.array([offset]), ctx)
        return CalibratedState(self.inner.update(state.inner, z, y, offset, ctx), tally)

    def run(
        self, state: CalibratedState, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[CalibratedState, Array]:
        inner, scores = self.inner.run(state.inner, Z, y, offset, ctx)
        tally, scores = _calibrate(state.tally, scores, y, offset, ctx)
        return CalibratedState(inner, tally), scores

    def linear_weights(self, state: CalibratedState, ctx: Context) -> tuple[Array, float]:
        return self.inner.linear_weights(state.inner, ctx)


def _calibrate(
    tally: Array, scores: Array, y: Array, offset: Array, ctx: Context
) -> tuple[Array, Array]:
    """The tally after these rows, and each row's score given the labels before it."""
    if ctx.loss.name != "logistic":
        return tally, scores
    labelled = ~np.isnan(y)
    counts = np.cumsum(np.vstack([tally[:2], label_weights(y, offset)]), axis=0)
    base_rate = scipy.special.expit(offset + base_odds(counts[:-1]))[:, None]
    blends = (1 - SHRINKAGES) * scipy.special.expit(scores)[:, None] + SHRINKAGES * base_rate
    blends = blends.clip(_LEAST, 1 - _LEAST)
    likelihoods = np.log(np.where(y[:, None] > 0, blends, 1 - blends)) * labelled[:, None]
    evidence = np.cumsum(np.vstack([tally[2:], likelihoods]), axis=0)
    forecasts = (scipy.special.softmax(evidence[:-1], axis=1) * blends).sum(axis=1)
    return np.concatenate([counts[-1], evidence[-1]]), log_odds(forecasts)
