"""The hierarchical model's variances, and one step toward better ones.

A step moves each variance to the observed squares over their effective number (MacKay 1992), and
a matrix by the minorise-maximise form of that rule (Zhou, Hu, Zhou and Lange 2019). Both stop where
EM would, and get near in a few steps where EM takes hundreds. Columns and target are standardised.
"""

from __future__ import annotations

from typing import Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk import Array, state_type

FIRST_NOISE = 0.5
"""The first guess of the noise. It is the noise for classes, which fixes the unit of log-odds."""
_TINY = 1e-10  # the least variance

# First guesses of the prior variance of μ, and of Σ. The table's columns share a total of 1.
_INTERCEPT_VARIANCE = 4.0
_ADDED_VARIANCE = 0.1  # the total of the added columns
_BETWEEN_SHARE = 0.3  # Σ's part, where μ's is 1
_MAX_LINK_VARIANCE, _MAX_SHARP_VARIANCE = 4.0, 25.0  # of one column's effect; for numbers it is 1
_SHARP = 3.5  # log-odds whose variance is this many times the first guess may leave it behind

# How many observations a guess counts as.
_MEAN_GUESS_WEIGHT, _BETWEEN_GUESS_WEIGHT = 0.1, 3.0
_POOLING_WEIGHT = 2  # of all columns' variance, in that of one column's μ
_FEW_TASKS = 7  # beyond this many, the guess of Σ may shrink with the noise

# Limits on the standard deviation of the tasks' log-noises. Below the first, it counts as 0.
_MIN_NOISE_SPREAD, _MAX_NOISE_SPREAD = 0.25, 1.5
_TYPICAL_NOISE_SPREAD = 0.5  # weighs tasks of unequal length while the spread is estimated
_MIN_FREEDOM, _MIN_NOISE_RATIO = 0.5, 0.01  # keep the logarithm of a tiny task's noise finite


@state_type("lltk_prior.Variances")
@attrs.frozen(eq=False)
class Variances:
    """`between` is Σ, and `shared` the prior variances of μ. The noise is as in `Prior`."""

    between: Array
    shared: Array
    noise: float
    noise_spread: float = 0.0

    def restricted(self, varying: NDArray[np.bool_]) -> Variances:
        """The variances of some columns."""
        between = self.between[varying][:, varying]
        return Variances(between, self.shared[varying], self.noise, self.noise_spread)

    def task_noises(self, squares: Array, freedom: Array) -> Array:
        """Each task's noise given its residuals. Noisy tasks count for less, and none for more."""
        if not self.noise_spread:
            return np.full(len(squares), self.noise)
        strength = 2 / self.noise_spread**2
        return np.maximum((squares + strength * self.noise) / (freedom + strength), self.noise)


@attrs.frozen(eq=False, kw_only=True)
class ModelSpec:
    """What a fit takes as given.

    Of the `width` columns, the first `linear` are a constant and the table's, and the rest are
    added ones. `spare` of the table's wait for later categories, and must not change any result.
    (x − `centre`) × `factor` standardises the `linear` ones. `classes` is true of counts too, and
    `binary` of two classes alone, whose log-odds have no bound that the labels' spread would give.
    """

    width: int
    linear: int
    spare: int
    centre: Array
    factor: Array
    covariance: Literal["shrunk", "full", "diagonal", "intercept"]
    classes: bool
    task_noise: bool
    binary: bool = False

    def first_guess(self, varying: NDArray[np.bool_]) -> Variances:
        """The variances before any task. The varying columns of each kind share one total."""
        shared = np.full(self.width, 1 / max(varying[: self.linear].sum(), 1))
        shared[self.linear :] = _ADDED_VARIANCE / max(varying[self.linear :].sum(), 1)
        between = _BETWEEN_SHARE * shared
        between[0], shared[0] = _BETWEEN_SHARE, _INTERCEPT_VARIANCE
        return Variances(np.diag(between), shared, FIRST_NOISE)


@attrs.frozen(eq=False)
class VarianceUpdater:
    """One step of each variance, for the columns that vary. The first `linear` are the table's."""

    model: ModelSpec
    linear: int
    guess: Variances

    def shared(self, old: Array, mean: Array, mean_covariance: Array) -> Array:
        """The prior variances of μ, given its posterior."""
        squares, counts = mean * mean, np.maximum(1 - mean_covariance.diagonal() / old, 0.0)
        typical = self._typical(self.guess.shared, _MEAN_GUESS_WEIGHT, squares, counts)
        pooled = (squares + _POOLING_WEIGHT * typical) / (counts + _POOLING_WEIGHT)
        new: Array = np.minimum(pooled, self._ceiling())
        return new

    def between(
        self, variances: Variances, deviations: Array, precision: Array, imaginary: float = 1.0
    ) -> Array:
        """Σ, given the tasks' estimated `deviations` from μ and their total marginal `precision`.

        So many `imaginary` tasks, with the typical variances, keep it away from zero.
        """
        old, squares = variances.between, deviations.T @ deviations
        counts = np.maximum((old * precision).sum(axis=0), 0.0)
        # With many tasks and little noise the guess shrinks, so that small differences count.
        share = min(max(variances.noise / FIRST_NOISE, (_FEW_TASKS / len(deviations)) ** 2), 1.0)
        guess = self.guess.between.diagonal() * share
        typical = self._typical(guess, _BETWEEN_GUESS_WEIGHT, squares.diagonal(), counts)
        squares += np.diag(imaginary * typical)
        if self.model.covariance == "intercept":
            new = np.diag(np.full(len(old), _TINY))
            new[0, 0] = squares[0, 0] / (counts[0] + imaginary)
        elif self.model.covariance == "diagonal":
            new = np.diag(squares.diagonal() / (counts + imaginary))
        else:  # solve Σ·(precision + old⁻¹)·Σ = squares
            values, axes = np.linalg.eigh(precision + imaginary * np.linalg.inv(old))
            lengths = np.sqrt(np.maximum(values, _TINY))
            values, vectors = np.linalg.eigh((axes * lengths).T @ squares @ (axes * lengths))
            half = (axes / lengths) @ (vectors * np.maximum(values, _TINY**2) ** 0.25)
            new = half @ half.T
        diagonal = np.minimum(new.diagonal(), self._ceiling())
        kept = diagonal / new.diagonal()
        if self.model.covariance == "shrunk":
            kept *= counts / (counts + len(old))
        new *= np.sqrt(kept * kept[:, None])
        np.fill_diagonal(new, diagonal + _TINY)
        return new

    def noise(self, old: Variances, squares: Array, freedom: Array) -> tuple[float, float]:
        """The noise and its spread, given each task's squared residuals and degrees of freedom."""
        freedom = np.maximum(freedom, 1e-6)
        weights = np.sqrt(old.noise / old.task_noises(squares, freedom))
        pseudo_squares = min(FIRST_NOISE, 2 * old.noise)
        noise = max(float((weights @ squares + pseudo_squares) / (weights @ freedom + 1)), _TINY)
        return noise, _spread(squares / noise, freedom) if self.model.task_noise else 0.0

    def _typical(self, guess: Array, weight: float, squares: Array, counts: Array) -> Array:
        """For each column, the variance of all of its kind, up to the first guess for μ.

        The kinds are the constant, the table's columns and the added ones. The `guess` counts as
        `weight` observations.
        """
        starts = [start for start in dict.fromkeys((0, 1, self.linear)) if start < len(guess)]
        totals = np.add.reduceat(squares, starts) + weight * guess[starts]
        pooled = totals / (np.add.reduceat(counts, starts) + weight)
        kinds = np.searchsorted(starts, np.arange(len(guess)), side="right") - 1
        limits = self.guess.shared.copy()
        if self.model.binary:
            slopes = slice(1, self.linear)
            limits[slopes] *= np.maximum(pooled[kinds][slopes] / limits[slopes] / _SHARP, 1.0) ** 2
        typical: Array = np.minimum(pooled[kinds], limits)
        return typical

    def _ceiling(self) -> Array:
        """The largest variances. Collinear columns and separable classes would pass any."""
        ceiling = np.full(len(self.guess.shared), _MAX_LINK_VARIANCE if self.model.classes else 1.0)
        if self.model.binary:
            ceiling[: self.linear] = _MAX_SHARP_VARIANCE
        ceiling[0] = _INTERCEPT_VARIANCE
        return ceiling


def _spread(squares: Array, freedom: Array) -> float:
    """The standard deviation of the tasks' log-noises, beyond what chance gives."""
    # ln(χ²ₖ/k) has a mean near −1/k − 1/3k², and a variance near 2/k + 2/k² + 4/3k³.
    k = np.maximum(freedom, _MIN_FREEDOM)
    logs = np.log(np.maximum(squares / k, _MIN_NOISE_RATIO)) + (1 + 1 / (3 * k)) / k
    chance = (2 + (2 + 4 / (3 * k)) / k) / k
    weights = 1 / (chance + _TYPICAL_NOISE_SPREAD**2) ** 2
    excess = np.square(logs - weights @ logs / weights.sum()) - chance
    spread = float(np.sqrt(max(weights @ excess / (weights.sum() + 1), 0.0)))
    return min(spread, _MAX_NOISE_SPREAD) if spread > _MIN_NOISE_SPREAD else 0.0
