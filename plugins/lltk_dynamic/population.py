"""The prior N(μ, Σ) over the tasks' coefficients, for each candidate, and how it is refitted."""

from __future__ import annotations

from functools import cached_property

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk import Array, state_type
from lltk.numerics import Indices

# Before any evidence, in units of the labels' variance for a column of the usual size:
_CONSTANT_SPREAD, _EFFECT_SPREAD = 1.0, 0.01  # the variance of a coefficient between tasks
_CONSTANT_MEAN, _EFFECT_MEAN = 10.0, 1.0  # the variance of its mean
_TREND_MEAN = 100.0  # times wider: the first periods' labels cannot show how far growth will go
_PULL = 0.3  # the tasks' worth of weight that those first spreads keep
_LARGEST_STEP = 5.0  # the most by which one step multiplies or divides a variance
_OFF = 1e-20  # shrinks the variances of a column that a candidate does not use
_LEAST = 1e-16  # the least variance, as a share of the first
_ROUNDING = 1e-9  # the error of a difference of precisions, as a share of them


@state_type("lltk_dynamic.CoefficientPrior")
@attrs.frozen(eq=False)
class CoefficientPrior:
    """Each candidate's prior. All arrays are indexed (candidate, column, ...).

    Attributes
    ----------
    mean, covariance, precision
        μ, Σ and Σ⁻¹.
    used
        Whether the candidate uses the column. If not, its coefficient is held at 0.
    """

    mean: Array
    covariance: Array
    precision: Array
    used: NDArray[np.bool_]

    @classmethod
    def blank(cls, candidates: int, width: int) -> CoefficientPrior:
        identity = np.tile(np.eye(width), (candidates, 1, 1))
        return cls(np.zeros((candidates, width)), identity, identity, identity[:, 0] < 0)

    @property
    def width(self) -> int:
        return int(self.mean.shape[1])

    @cached_property
    def shift(self) -> Array:
        """Σ⁻¹μ."""
        return _times(self.precision, self.mean)

    def rearranged(
        self, sources: Indices, used: NDArray[np.bool_], scales: Array
    ) -> CoefficientPrior:
        """The prior over other columns. One whose source is -1, or was unused, starts afresh.

        `scales` holds the labels' variance over the column's.
        """
        sources = np.where(sources < self.width, sources, -1)
        kept = (sources >= 0) & self.used[:, sources] & used
        covariance = self.covariance[:, sources][:, :, sources] * kept[:, :, None] * kept[:, None]
        fresh = _scaled(_CONSTANT_SPREAD, _EFFECT_SPREAD, scales, used)
        covariance += _diagonal(fresh * ~kept)
        return CoefficientPrior(
            self.mean[:, sources] * kept, covariance, _inverse(covariance), used
        )

    def refitted(self, estimates: Array, uncertainty: Array, scales: Array) -> CoefficientPrior:
        """One step toward the prior that best explains some tasks.

        μ takes its exact value given Σ. The variances take MacKay's step, and the correlations
        that of EM, shrunk while tasks are few.

        Parameters
        ----------
        estimates : (candidates, tasks, columns)
            Each task's posterior mean under this prior.
        uncertainty : (candidates, tasks, columns, columns)
            A root R of each task's posterior covariance K = RRᵀ.
        scales : (candidates, columns)
            The labels' variance over the column's.
        """
        candidates, tasks, width = estimates.shape
        roots = uncertainty.transpose(0, 2, 1, 3).reshape(candidates, width, -1)
        total = roots @ roots.transpose(0, 2, 1)  # the sum of the posterior covariances K
        P = self.precision

        vague = 1 / _scaled(_CONSTANT_MEAN, _EFFECT_MEAN, scales, self.used)
        vague[:, 1] /= _TREND_MEAN
        curvature = _diagonal(vague + _ROUNDING * tasks * _of(P)) + tasks * P - P @ total @ P
        slope = _times(P, estimates.sum(axis=1) - tasks * self.mean) - vague * self.mean
        step = _times(_inverse(curvature), slope) * self.used
        pulled = (_times(P, step)[:, None, None] @ uncertainty).transpose(0, 1, 3, 2)
        errors = estimates + (uncertainty @ pulled)[..., 0] - (self.mean + step)[:, None]

        scatter = errors.transpose(0, 2, 1) @ errors
        old, first = (
            _of(self.covariance),
            _scaled(_CONSTANT_SPREAD, _EFFECT_SPREAD, scales, self.used),
        )
        explained = np.maximum(tasks * old - _of(total), 0.0)
        ratios = (_of(scatter) + _PULL * np.sqrt(old * first)) / (explained + _PULL * old)
        variances = old * np.clip(ratios, 1 / _LARGEST_STEP, _LARGEST_STEP)
        variances = np.where(self.used, np.maximum(variances, _LEAST * first), first)

        moments = scatter + total
        factors = np.sqrt(variances / _of(moments)) * self.used
        trust = tasks / (tasks + width)
        covariance = trust * moments * factors[:, :, None] * factors[:, None]
        covariance += _diagonal(variances - _of(covariance))
        return CoefficientPrior(self.mean + step, covariance, _inverse(covariance), self.used)

    def mean_uncertainty(self, candidate: int, total: Array, tasks: int) -> Array:
        """The covariance of μ's error, given the `total` of the tasks' posterior covariances."""
        P = self.precision[candidate]
        curvature = tasks * (P + _ROUNDING * np.diag(P.diagonal())) - P @ total @ P
        return np.asarray(_inverse(curvature[None])[0])


def _scaled(constant: float, effect: float, scales: Array, used: NDArray[np.bool_]) -> Array:
    variances = effect * scales
    variances[:, 0] = constant * scales[:, 0]
    return np.where(used, variances, _OFF * variances)


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]


def _of(matrices: Array) -> Array:
    """The diagonals of matrices."""
    return matrices.diagonal(axis1=1, axis2=2)


def _diagonal(values: Array) -> Array:
    """Matrices with these diagonals."""
    return values[:, :, None] * np.eye(values.shape[1])


def _inverse(matrices: Array) -> Array:
    """Inverses of positive definite matrices whose columns differ widely in scale."""
    roots = 1 / np.sqrt(np.abs(_of(matrices)))
    scales = roots[:, :, None] * roots[:, None]
    return np.linalg.inv(matrices * scales) * scales
