"""`bayes`: online Bayesian linear, logistic and negative binomial regression."""

from copy import deepcopy
from typing import cast

import attrs
import numpy as np
from attrs.validators import gt

from lltk import (
    Array,
    Context,
    CountGaussian,
    Forecast,
    Gaussian,
    OnlineLearner,
    UnmetNeed,
    WideGaussian,
    state_type,
)
from lltk_basics import log_determinant

# With more weights than the first, a task with few rows keeps no square matrix. With more than the
# second none does, and standardised rows are kept in single precision while they are few.
_NARROW, _WIDE = 32, 96
_LONGEST_SQUARE = 1e8  # of an unscaled row, beyond which only a root of the covariance is precise

Belief = Gaussian | WideGaussian


@state_type("lltk_basics.Posterior")
@attrs.define(eq=False)
class Posterior(Gaussian):
    """The state of a task that `bayes` began from its own prior."""

    exact = False


@state_type("lltk_basics.CountPosterior")
@attrs.define(eq=False)
class CountPosterior(CountGaussian):
    """The same, for counts."""


@attrs.frozen
class Bayes(OnlineLearner):
    """Exact online ridge regression; Bayesian logistic or negative binomial regression otherwise.

    For classes, each update matches the posterior's first two moments: by MacKay's approximation
    from its own prior, and by integration from a meta-updater's, whose variances may be large.

    Parameters
    ----------
    penalty
        The weights start from N(0, I/penalty), against noise of variance 1.
    """

    families = ("real", "binary", "count")
    takes_offset = True
    proper = True
    penalty: float = attrs.field(default=1.0, validator=gt(0))

    @property
    def conjugate(self) -> bool:
        return self.penalty == 1

    def hypothesis(self, state: Belief, ctx: Context) -> Array:
        return state.mean

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not ctx.ground.linear or ctx.ground.norm_limit() is not None:
            raise UnmetNeed(f"bayes needs a linear ground class with no radius, not {ctx.ground}.")

    def init(self, d: int, ctx: Context) -> Belief:
        belief = CountPosterior if ctx.loss.family == "count" else Posterior
        if d > _NARROW:
            return WideGaussian.isotropic(d, self.penalty, belief.isotropic(0))
        return belief.isotropic(d, self.penalty)

    def follow(self, state: Gaussian | None, posterior: Gaussian, ctx: Context) -> Gaussian:
        if self.penalty == 1:
            return posterior
        # The same rows under this penalty: the precision gains (penalty − 1)·I.
        values, vectors = np.linalg.eigh(posterior.root.T @ posterior.root)
        values = values.clip(0, 1)
        root = posterior.root @ vectors / np.sqrt(1 - values + self.penalty * values)
        mean = posterior.mean - (self.penalty - 1) * root @ (posterior.mean @ root)
        return attrs.evolve(posterior, mean=mean, root=root)

    def predict(self, state: Belief, Z: Array, offset: Array, ctx: Context) -> Array:
        return state.predict(Z, offset, not ctx.loss.residuals)

    def forecast(self, state: Belief, Z: Array, offset: Array, ctx: Context) -> Forecast:
        return Forecast(self.predict(state, Z, offset, ctx), 1 + state.variances(Z))

    def update(self, state: Belief, z: Array, y: float, offset: float, ctx: Context) -> Belief:
        row = z[None], np.array([y]), np.array([offset])
        return Bayes.run_forecast(self, deepcopy(state), *row, ctx)[0]

    def run(
        self, state: Belief, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[Belief, Array]:
        state, forecast = Bayes.run_forecast(self, state, Z, y, offset, ctx)
        return state, forecast.scores

    def run_forecast(
        self, state: Belief, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[Belief, Forecast]:
        own = isinstance(getattr(state, "likelihood", state), Posterior | CountPosterior)
        if own and isinstance(state, WideGaussian) and _needs_root(state, Z, ctx):
            state = state.dense()
        passed = state.run(Z, y, offset, not ctx.loss.residuals)
        if own:
            state.last_pass = None  # a task's memory must not grow with its rows
        if own and isinstance(state, WideGaussian) and _is_coarse(state, ctx):
            state.explained = state.explained.astype(np.float32)
        return state, Forecast(passed.scores, 1 + passed.variances)

    def regret(self, Z: Array, y: Array, ctx: Context) -> float:
        """For classes, all that is known of the best member is that its loss is 0 or more."""
        most = sum(self.comparator_and_regret(Z, y, np.zeros(len(y)), ctx))
        return most if ctx.loss.classes else most - ctx.loss.mean(Z @ np.linalg.lstsq(Z, y)[0], y)

    def comparator_and_regret(
        self, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[float, float]:
        belief = cast(Gaussian, self.init(Z.shape[1], ctx))
        return log_determinant.comparator_and_regret(belief, self.penalty, Z, y, offset, ctx.loss)

    def replay(self, X: Array, y: Array, matrix: Array, ctx: Context) -> Array:
        if ctx.loss.family == "count":
            return super().replay(X, y, matrix, ctx)
        Z = (matrix.T @ X).transpose(2, 0, 1)
        scores = Posterior.isotropic(matrix.shape[1], self.penalty).replay(
            Z, y.T, not ctx.loss.residuals
        )
        losses: Array = np.nanmean(ctx.loss(scores, y.T), axis=1)
        return losses


def _needs_root(state: WideGaussian, Z: Array, ctx: Context) -> bool:
    """Whether these rows are better learned with a square root of the covariance."""
    n, d = Z.shape
    if d <= _WIDE and 2 * (state.labels + n) >= d:
        return True
    longest = 0.0 if ctx.intercept else np.square(Z).sum(axis=1).max(initial=0.0)
    return bool(longest > _LONGEST_SQUARE * state.precision)


def _is_coarse(state: WideGaussian, ctx: Context) -> bool:
    """Whether no variance can be small enough yet to need double precision."""
    d = len(state.mean)
    return ctx.intercept and d > _WIDE and state.labels <= 2 * d
