"""The scales on which labels are modelled: numbers as they are and as logarithms, or probits."""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk import Array, state_type
from lltk.numerics import Likelihood, Moments

_OFFSET_SHARE = 0.1  # of the least label, if no label is 0
_LARGEST_LOG_VARIANCE = 1.0  # beyond this, a lognormal's mean is all tail
_HEADROOM = 5.0  # a forecast from logarithms is at most this many times the task's largest label
_LARGEST_EXPONENT = 300.0
LOGIT_PER_PROBIT = 1.7
"""Classes are modelled on the scale of probits, on which their noise has a variance of 1."""


@state_type("lltk_dynamic.NumberLinks")
@attrs.frozen(eq=False)
class NumberLinks:
    """Two links, z = y and z = log(y + offset), each less an origin that keeps sums precise.

    Attributes
    ----------
    least, lowest
        The least positive label so far, and the least of all.
    origins, moments
        Each link's origin, and the moments of its z.
    """

    links = ("plain", "logarithmic")
    least: float = math.inf
    lowest: float = math.inf
    origins: Array = attrs.field(factory=lambda: np.zeros(2))
    moments: Moments = attrs.field(factory=lambda: Moments.empty(2))

    @property
    def offset(self) -> float:
        """It moves only when a smaller label comes, and then barely changes larger ones' z."""
        if self.least == math.inf:
            return 1.0
        return self.least if self.lowest <= 0 else _OFFSET_SHARE * self.least

    @property
    def variances(self) -> Array:
        """The variance of each link's z, or 0 while all labels are equal."""
        return self.moments.variance

    def updated(self, y: Array, *, closes: bool) -> NumberLinks:
        """The links after these labels, which may end a block. Moments wait for `measured`."""
        least = float(y.min(initial=self.least, where=y > 0))
        after = attrs.evolve(self, least=least, lowest=min(self.lowest, float(y.min())))
        if self.variances.any() or not closes:
            return after
        # Every z so far is 0, and must stay so under a new offset.
        basis = np.array([self.lowest]) if self.moments.count else y
        z = attrs.evolve(after, origins=np.zeros(2)).linked(basis)
        middle = np.quantile(z[:, 1], 0.5, method="lower")
        return attrs.evolve(after, origins=np.array([basis[np.abs(basis).argmin()], middle]))

    def measured(self, z: Array) -> NumberLinks:
        return attrs.evolve(self, moments=self.moments.updated(z))

    def linked(self, y: Array) -> Array:
        """Labels as z, indexed (row, link)."""
        z: Array = np.column_stack([y, np.log(np.maximum(y, 0.0) + self.offset)]) - self.origins
        return z

    def unlinked(self, means: Array, variances: Array, widths: Array, largest: Array) -> Array:
        """The mean, median, and the two ends of a range of z ± `widths`, in the labels' units.

        The arguments are indexed (row, candidate), and the result (which, row, candidate).
        """
        logs = means.shape[1] // 2
        values = np.stack([means, means, means - widths, means + widths])
        values[:, :, :logs] += self.origins[0]
        logged = values[:, :, logs:] + self.origins[1]
        logged[0] += np.minimum(variances[:, logs:], _LARGEST_LOG_VARIANCE) / 2
        unlogged = np.exp(np.minimum(logged, _LARGEST_EXPONENT)) - self.offset
        values[:, :, logs:] = np.minimum(unlogged, _HEADROOM * largest[:, None])
        if self.lowest >= 0:
            np.maximum(values[0], 0.0, out=values[0])
        return values


def probabilities(means: Array, variances: Array) -> Array:
    """The chance of the greater class, where z ~ N(mean, variance)."""
    log_odds = Likelihood().scores(*_as_logits(means, variances)).reshape(means.shape)
    return np.exp(-np.logaddexp(0.0, -log_odds))


def sites(means: Array, variances: Array, y: Array, weight: Array) -> tuple[Array, Array]:
    """Each candidate's Gaussian label z, and its variance, that teach what a class of ±1 does."""
    labels = (np.repeat(values, means.shape[1]) for values in (y, weight))
    z, precisions = Likelihood().sites(*_as_logits(means, variances), *labels)
    z, precisions = z / LOGIT_PER_PROBIT, precisions * LOGIT_PER_PROBIT**2
    return z.reshape(means.shape), 1 / precisions.reshape(means.shape)


def _as_logits(means: Array, variances: Array) -> tuple[Array, Array]:
    return LOGIT_PER_PROBIT * means.ravel(), LOGIT_PER_PROBIT**2 * variances.ravel()
