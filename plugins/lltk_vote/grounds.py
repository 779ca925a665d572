"""The ground classes `halfspaces` and `stumps`, and `erm`, which fits any ground class."""

from itertools import count
from math import inf, log
from typing import Any

import attrs
import numpy as np

from lltk import Array, BatchLearner, Context, Fit, GroundClass, Loss, state_type
from lltk_vote.fitting import fewest_errors, logistic_fit

CLASS_LOSSES = ("zero-one", "logistic", "hinge")


@attrs.frozen
class Halfspaces(GroundClass):
    """Classifiers sign(θ·x). A table brings its own constant column, and an array does not.

    Under the 0-1 loss, the fit is exact on separable rows and on small samples, and is otherwise a
    search of bounded length. Under other losses it is logistic regression with a standard normal
    prior, so that the scores are moderate log-odds.
    """

    linear = True
    default_learner = "erm"
    losses = CLASS_LOSSES

    def fit(self, X: Array, y: Array, ctx: Context) -> Fit:
        if ctx.loss.name != "zero-one":
            return Fit(logistic_fit(X, y, penalty=1.0, least_size=1.0), exact=False)
        theta, errors = fewest_errors(X, y)
        return Fit(theta, errors.exact)

    def predict(self, params: Array, X: Array) -> Array:
        return X @ params

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal(d)

    def vc_dimension(self, d: int) -> int:
        return d


@state_type("lltk_vote.Stump")
@attrs.frozen
class Stump:
    """Gives `score` to rows whose `column` is above `threshold`, and −`score` to the others."""

    column: int
    threshold: float
    score: float


@attrs.frozen
class Stumps(GroundClass):
    """Classifiers that compare one column with a threshold, in either direction.

    The fit is the stump with the fewest errors, so it is exact under the 0-1 loss. Under the
    logistic loss, its score is the log-odds that it is right.
    """

    default_learner = "erm"
    losses = CLASS_LOSSES

    def fit(self, X: Array, y: Array, ctx: Context) -> Fit:
        splits = (_best_split(X[:, column], y, column) for column in range(X.shape[1]))
        errors, stump = min(splits, key=lambda split: split[0])
        if ctx.loss.name == "logistic":
            log_odds = log((len(y) - errors + 1) / (errors + 1))
            stump = attrs.evolve(stump, score=stump.score * log_odds)
        return Fit(stump, exact=ctx.loss.name == "zero-one")

    def predict(self, params: Stump, X: Array) -> Array:
        return np.where(X[:, params.column] > params.threshold, params.score, -params.score)

    def sample(self, d: int, rng: np.random.Generator) -> Stump:
        return Stump(int(rng.integers(d)), rng.standard_normal(), float(rng.choice([-1, 1])))

    def vc_dimension(self, d: int) -> int:
        """On m points, stumps give two constant labellings, and at most 2(m − 1) for a column."""
        return next(m for m in count(1) if 2**m > 2 + 2 * d * (m - 1)) - 1


def _best_split(values: Array, y: Array, column: int) -> tuple[int, Stump]:
    """The fewest errors of a stump on this column, and that stump."""
    order = np.argsort(values)
    values = values[order]
    cuts = np.flatnonzero(np.diff(values, prepend=-inf))  # the first row above each threshold
    agreement = y.sum() - 2 * (np.cumsum(y[order]) - y[order])[cuts]
    best = int(np.argmax(np.abs(agreement)))
    cut = cuts[best]
    low, high = float(values[cut - 1]) if cut else -inf, float(values[cut])
    middle = (low + high) / 2  # between neighbouring floats, this may round up to `high`
    stump = Stump(column, middle if middle < high else low, 1.0 if agreement[best] >= 0 else -1.0)
    return int(len(y) - abs(agreement[best])) // 2, stump


@attrs.frozen
class Erm(BatchLearner):
    """The member of the ground class with the least loss on the rows so far.

    The search is the ground class's own `fit`, and is exact where that says so. The state is the
    member's params.
    """

    proper = True

    def default_ground(self, loss: Loss) -> str:
        return "halfspaces" if loss.name in ("zero-one", "logistic") else "linear"

    def fit(self, Z: Array, y: Array, offset: Array, ctx: Context) -> Any:
        return ctx.ground.fit(Z, y, ctx).params

    def predict(self, state: Any, Z: Array, offset: Array, ctx: Context) -> Array:
        return ctx.ground.predict(state, Z)

    def hypothesis(self, state: Any, ctx: Context) -> Any:
        return state
