"""The scales on which labels are modelled: numbers as they are and as logarithms, or probits."""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk import Array, kernel, state_type
from lltk.numerics import Likelihood, Moments, read_only

_OFFSET_SHARE = 0.1  # of the least label, if no label is 0
_LARGEST_LOG_VARIANCE = 1.0  # beyond this, a lognormal's mean is all tail
_HEADROOM = 5.0  # a forecast from logarithms is at most this many times the task's largest label
_LARGEST_EXPONENT = 300.0
_Z80 = 1.2816  # the half-width of a normal 80% range, in standard deviations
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

    def unlinked(self, means: Array, variances: Array, others: Array, largest: Array) -> Array:
        """The filters' means in the labels' units, and then the `others`, which are in those.

        All are indexed (row, candidate). With no variances, the means are the medians. Another
        forecast that is NaN becomes 0.
        """
        values = np.empty((len(means), means.shape[1] + others.shape[1]))
        rows = read_only(means), read_only(variances), read_only(others), read_only(largest)
        _unlink(*rows, self.origins, self.offset, 0.0 if self.lowest >= 0 else -math.inf, values)
        return values

    def deviations(self, medians: Array, variances: Array, freedom: Array, largest: Array) -> Array:
        """The deviation of a normal error with each filter's 80% range about the `medians`."""
        # The half-width of Student's range, by its expansion in 1/freedom.
        widths, logs = (
            np.sqrt(variances) * (_Z80 + (0.85 + 0.57 / freedom) / freedom),
            slice(variances.shape[1] // 2, None),
        )
        sizes = np.maximum(medians, 0.0)[:, None] + self.offset
        unlogged = sizes * np.sinh(np.minimum(widths[:, logs], _LARGEST_EXPONENT))
        widths[:, logs] = np.minimum(unlogged, _HEADROOM / 2 * largest[:, None])
        return np.asarray(widths / _Z80)


@kernel
def _unlink(
    means: Array,
    variances: Array,
    others: Array,
    largest: Array,
    origins: Array,
    offset: float,
    floor: float,
    values: Array,
) -> None:
    filters = means.shape[1]
    for row in range(len(means)):
        most = _HEADROOM * largest[row]
        for c in range(filters // 2):
            values[row, c] = max(means[row, c] + origins[0], floor)
        for c in range(filters // 2, filters):
            logged = means[row, c] + min(variances[row, c], _LARGEST_LOG_VARIANCE) / 2 + origins[1]
            unlogged = math.exp(min(logged, _LARGEST_EXPONENT)) - offset
            values[row, c] = max(min(unlogged, most), floor)
        for c in range(others.shape[1]):
            other = 0.0 if math.isnan(others[row, c]) else others[row, c]
            values[row, filters + c] = max(min(other, most), floor)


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
