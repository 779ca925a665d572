"""The Gaussian filter for many weights, in a size that follows the rows seen."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.state_types import state_type
from lltk.numerics.gaussian import FilterPass, Gaussian
from lltk.numerics.likelihoods import Likelihood

_BLOCK = 64  # the rows that are filtered together
_MAX_ROWS = 1.5  # for each weight, that `explained` may have before it is reduced to a triangle
_ROUNDING = 1e-13  # a variance that is this share of the greatest counts as none


@state_type("lltk.WideGaussian")
@attrs.define(eq=False)
class WideGaussian:
    """A belief that weights w ~ N(mean, (I − UᵀU)/precision), with the methods of `Gaussian`.

    U gains a row with each label, so n labels take n·d numbers, and never over 1.5·d². A block of
    rows is filtered in the few directions that it spans, which leaves the rest to matrix products.
    The subtraction loses precision where rows are longer than about 10⁴: `Gaussian` does not.

    Parameters
    ----------
    mean
        Shape (d,).
    explained
        U, of shape (rows, d). It may be kept in single precision between runs.
    likelihood
        As for `Gaussian`.
    precision
        That of the prior.
    labels
        How many it has learned.

    Examples
    --------
    >>> belief = WideGaussian.isotropic(1000)
    >>> belief.run(np.eye(1000)[[0, 0]], np.array([4.0, 5.0]), np.zeros(2), False).scores.round(6)
    array([0., 2.])
    >>> belief.explained.shape
    (1, 1000)
    """

    mean: Array
    explained: NDArray[np.floating[Any]]
    likelihood: Likelihood
    precision: float = 1.0
    labels: int = 0

    @classmethod
    def isotropic(
        cls, d: int, precision: float = 1.0, likelihood: Likelihood | None = None
    ) -> WideGaussian:
        """The belief N(0, I/`precision`) about d weights."""
        return cls(np.zeros(d), np.zeros((0, d)), likelihood or Likelihood(), precision)

    def __deepcopy__(self, _: object) -> WideGaussian:
        return attrs.evolve(self)  # `run` replaces the arrays, and never changes them

    @property
    def root(self) -> Array:
        """A root of the covariance, of shape (d, d)."""
        if not len(self.explained):
            return Gaussian.isotropic(len(self.mean), self.precision).root
        _, values, axes = np.linalg.svd(self.explained.astype(np.float64), full_matrices=False)
        lost = 1 - np.sqrt(np.maximum(1 - values * values, 0.0))
        root: Array = (np.eye(len(self.mean)) - (axes.T * lost) @ axes) * self.precision**-0.5
        return root

    def dense(self) -> Gaussian:
        """The same belief, as a `Gaussian`."""
        return Gaussian(self.mean.copy(), self.root, likelihood=self.likelihood)

    def variances(self, Z: Array) -> Array:
        """The variance of z·w for each row of Z, which has shape (n, d)."""
        left = np.square(Z).sum(axis=1) - np.square(Z @ self.explained.T).sum(axis=1)
        variances: Array = np.maximum(left, 0.0) / self.precision
        return variances

    def predict(self, Z: Array, offset: Array, classes: bool) -> Array:
        """Each row's expected number, or its log-odds, for Z (n, d) and `offset` (n,)."""
        means = Z @ self.mean + offset
        return self.likelihood.scores(means, self.variances(Z)) if classes else means

    def run(
        self, Z: Array, y: Array, offset: Array, classes: bool, weight: Array | None = None
    ) -> FilterPass:
        """Predict each row, and then learn its label, as `Gaussian.run` does."""
        if Z.shape != (len(y), len(self.mean)) or len(offset) != len(y):
            raise LltkError(f"Give a label, an offset and {len(self.mean)} features for each row.")
        self.explained = self.explained.astype(np.float64, copy=False)
        blocks = (slice(start, start + _BLOCK) for start in range(0, max(len(y), 1), _BLOCK))
        weight = np.ones(len(y)) if weight is None else weight
        passes = [self._run_block(Z[k], y[k], offset[k], classes, weight[k]) for k in blocks]
        self.labels += int(np.count_nonzero(y == y))
        scores, variances, sites, precisions = np.concatenate([own[:4] for own in passes], axis=1)
        return FilterPass(scores, variances, sites, precisions, np.zeros(1), self.likelihood)

    def _run_block(
        self, Z: Array, y: Array, offset: Array, classes: bool, weight: Array
    ) -> FilterPass:
        """With C the covariance of the scores and w, w = mean + `directions`ᵀu for u ~ N(0, I)."""
        C = (Z - (Z @ self.explained.T) @ self.explained) / self.precision
        lengths, axes = _principal_axes(C @ Z.T)
        directions = (axes / lengths).T @ C
        belief = Gaussian.isotropic(len(lengths), likelihood=self.likelihood)
        features = np.ascontiguousarray(axes * lengths)
        before = Z @ self.mean
        found = belief.run(features, y, before + offset, classes, weight)

        lengths, axes = _principal_axes(np.eye(len(lengths)) - belief.root @ belief.root.T, 1.0)
        gained = (axes * lengths * self.precision**0.5).T @ directions
        self.mean = self.mean + belief.mean @ directions
        self.likelihood = belief.likelihood
        self.explained = np.vstack([self.explained, gained])
        if len(self.explained) > _MAX_ROWS * len(self.mean):
            product = self.explained.T @ self.explained
            product.flat[:: len(product) + 1] += _ROUNDING
            self.explained = np.linalg.cholesky(product).T.astype(np.float64, order="C")
        return found._replace(sites=found.sites + before)


def _principal_axes(covariance: Array, scale: float = 0.0) -> tuple[Array, Array]:
    """The standard deviations that are more than rounding beside `scale`, and their directions."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > _ROUNDING * values.max(initial=scale)
    return np.sqrt(values[kept]), vectors[:, kept]
