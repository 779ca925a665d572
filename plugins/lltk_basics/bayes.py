"""`bayes`: online Bayesian linear, logistic and negative binomial regression."""

from copy import deepcopy
from typing import cast

import attrs
import numpy as np
from attrs.validators import gt

from lltk import Array, Batch, Context, Gaussian, OnlineLearner, UnmetNeed
from lltk.numerics import Likelihood, Starts, WideGaussian, filter_visits
from lltk_basics import log_determinant

# With more weights than the first, a task with few rows keeps no square matrix. With more than the
# second none does, and standardised rows are kept in single precision while they are few.
_NARROW, _WIDE = 32, 96
_LONGEST_SQUARE = 1e8  # of an unscaled row, beyond which only a root of the covariance is precise

Belief = Gaussian | WideGaussian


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
    takes_offset = takes_weights = True
    proper = True
    penalty: float = attrs.field(default=1.0, validator=gt(0))

    @property
    def conjugate(self) -> bool:
        return type(self) is Bayes and self.penalty == 1  # a subclass may do anything

    def hypothesis(self, state: Belief, ctx: Context) -> Array:
        return state.mean

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not ctx.ground.linear or ctx.ground.norm_limit() is not None:
            raise UnmetNeed(f"bayes needs a linear ground class with no radius, not {ctx.ground}.")

    def init(self, d: int, ctx: Context) -> Belief:
        form = WideGaussian if d > _NARROW else Gaussian
        return form.isotropic(d, self.penalty, Likelihood.of(ctx.loss, moderated=True))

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

    def update(self, state: Belief, z: Array, y: float, offset: float, ctx: Context) -> Belief:
        return Bayes.run(self, deepcopy(state), z[None], np.array([y]), np.array([offset]), ctx)[0]

    def run(
        self, state: Belief, Z: Array, y: Array, offset: Array, ctx: Context
    ) -> tuple[Belief, Array]:
        if isinstance(state, WideGaussian) and _needs_root(state, Z, ctx):
            state = state.dense()
        scores = state.run(Z, y, offset, not ctx.loss.residuals, ctx.weight).scores
        if isinstance(state, WideGaussian) and _is_coarse(state, ctx):
            state.explained = state.explained.astype(np.float32)
        return state, scores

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
        (rows, tasks), d = y.shape, matrix.shape[1]
        Z = (matrix.T @ X).transpose(2, 0, 1).reshape(-1, d)
        whole = Batch.of_visit("", Z, y.T.ravel())
        batch = attrs.evolve(whole, names=[""] * tasks, starts=rows * np.arange(tasks))
        prior = np.zeros((1, d)), np.eye(d)[None] * self.penalty**-0.5, np.ones(1)
        starts, likelihood = (
            Starts(*prior, np.zeros(tasks, np.intp)),
            Likelihood.of(ctx.loss, moderated=True),
        )
        scores = filter_visits(starts, batch, likelihood).scores.reshape(tasks, rows)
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
