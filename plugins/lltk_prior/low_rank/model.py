"""The low-rank prior of a task's weights, as the representation that a learner sees."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Context, Representation, state_type

_MAX_FACTOR = 3.0  # standardising a rare indicator in full would expect a huge effect of it
_NEGLIGIBLE = 0.1  # a share of the noise


def scale_of(ctx: Context) -> tuple[Array, Array]:
    """The centre and factor of the columns in which the model is stated."""
    return ctx.scale.centre, np.minimum(ctx.scale.factor, _MAX_FACTOR)


@state_type("lltk_prior.LowRankModel")
@attrs.frozen(eq=False)
class LowRankModel(Representation):
    """Weights w = μ + Lv + ε for the columns (x − `centre`)·`factor`, with v ~ N(0, I).

    Its features are xL and then the columns themselves, each times the standard deviation of its
    ε, all over that of the `noise`. So weights from N(0, I) on them follow the prior.

    Attributes
    ----------
    mean, loadings
        μ and L, of shapes (d,) and (d, rank).
    spreads
        The standard deviations of ε, of shape (d,); or (1,), for the intercept alone.
    """

    centre: Array
    factor: Array
    mean: Array
    loadings: Array
    spreads: Array
    noise: float

    def __call__(self, X: Array) -> tuple[Array, Array]:
        Z = (X - np.outer(X[:, 0], self.centre)) * self.factor
        features = np.hstack([Z @ self.loadings, Z[:, : len(self.spreads)] * self.spreads])
        return features / self.noise**0.5, Z @ self.mean

    @property
    def width(self) -> int:
        return len(self.loadings.T) + len(self.spreads)

    def weights(self, coefficients: Array) -> Array:
        """w, given the `coefficients` of the features where the noise is 1."""
        rank = self.loadings.shape[1]
        weights: Array = self.mean + self.loadings @ coefficients[:rank]
        return weights + self.spreads * coefficients[rank:]

    def pruned(self) -> LowRankModel:
        """The same without the slopes' own variances, if they are negligible beside the noise."""
        negligible = np.square(self.spreads[1:]).sum() < _NEGLIGIBLE * self.noise
        return attrs.evolve(self, spreads=self.spreads[:1]) if negligible else self


def unscaled(weights: Array, centre: Array, factor: Array) -> Array:
    """Weights (d, k) of the columns (x − `centre`)·`factor`, as weights of x."""
    weights = weights * factor[:, None]
    weights[0] -= centre @ weights
    return weights


def rescaled(weights: Array, centre: Array, factor: Array) -> Array:
    """The inverse of `unscaled`."""
    scaled = weights / factor[:, None]
    scaled[0] += centre @ weights
    return scaled
