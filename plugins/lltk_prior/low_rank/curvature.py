"""The rows' information about the weights, in a form that is cheap to invert."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array
from lltk_prior.low_rank.rows import RowStack

_AXES, _POWER_STEPS = 32, 2
_LEAST_REST = 0.01  # the share of a column's information that is always taken to be its own
_TINY = 1e-30


@attrs.frozen(eq=False)
class Information:
    """The slopes' weighted sums of products XᵀWX ≈ `axes`·`axes`ᵀ + diag(`rest`), of trace 1.

    Solving with it whitens correlated columns, at a cost that is linear in their number.
    """

    axes: Array
    rest: Array

    @classmethod
    def of(cls, stack: RowStack, weights: Array, rng: np.random.Generator) -> Information:
        """Nyström's approximation, on a subspace from a few steps of the power method."""
        diagonal = np.einsum("pi,pij,pij->j", weights.astype(np.float32), stack.X, stack.X)
        diagonal[0] = 0.0
        total = float(diagonal.sum()) + _TINY
        varying = np.flatnonzero(diagonal)  # spare columns must not change the draw
        image = np.zeros((len(diagonal), min(_AXES, max(len(varying), 1))))
        image[varying] = rng.normal(size=image[varying].shape)
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(image)[0]
            basis[0] = 0.0
            image = stack.correlations(stack.times(basis) * weights[:, :, None]) / total
            image[0] = 0.0
        values, vectors = np.linalg.eigh(basis.T @ image)
        kept = values > np.finfo(np.float32).resolution * values[-1] + _TINY
        axes = image @ (vectors[:, kept] / np.sqrt(values[kept]))
        # Each axis keeps only its excess over the weakest, which stands for all those left out.
        axes, lengths, _ = np.linalg.svd(axes, full_matrices=False)
        floor = lengths[-1] ** 2 if len(lengths) == _AXES else 0.0
        axes = axes * np.sqrt(np.maximum(lengths**2 - floor, 0.0))
        rest = diagonal / total - np.square(axes).sum(axis=1)
        return cls(axes, np.maximum(rest, _LEAST_REST * diagonal / total))


class Uncertainty:
    """The posterior covariance of each column of the weights, by Woodbury's identity.

    Column k has the precision `slopes`[k]·information + 1/`priors`[:, k], and `intercepts`[k]
    more in its first entry. `determined` is the share of each prior variance that is gone.
    """

    def __init__(
        self, information: Information, slopes: Array, intercepts: Array, priors: Array
    ) -> None:
        diagonal = np.outer(slopes, information.rest) + 1 / priors.T
        diagonal[:, 0] += intercepts
        axes = np.sqrt(slopes)[:, None, None] * information.axes
        self._variances, self._scaled = 1 / diagonal, axes / diagonal[:, :, None]
        inner = np.eye(axes.shape[2]) + axes.swapaxes(1, 2) @ self._scaled
        self._solved = self._scaled @ np.linalg.inv(inner)
        variances = self._variances - np.einsum("kjq,kjq->kj", self._scaled, self._solved)
        self.determined: Array = np.clip(1 - variances.T / priors, 0.0, 1.0)

    def times(self, values: Array) -> Array:
        """Each column of `values` times its own covariance, or all of them times the only one."""
        rows = values.T.reshape(len(self._variances), -1, len(values))
        shared = (rows @ self._scaled) @ self._solved.swapaxes(1, 2)
        product: Array = (self._variances[:, None] * rows - shared).reshape(-1, len(values)).T
        return product
