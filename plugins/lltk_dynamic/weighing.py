"""The weights of the candidates, and the growth of their errors, at each distance ahead.

Both come from the tasks' records of matured forecasts. Band b holds the distances from 2ᵇ to
2ᵇ⁺¹ − 1. A band with little evidence leans on the one before it.

With R a candidate's root mean squared error on a task, over that of the task's median candidate,

    weight ∝ prior · (the mean of R over all tasks)⁻ᵖ · (the task's own R)⁻⁵.

Errors one step ahead are many and nearly independent, so p is 20 there. It falls to 5 further on.
"""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

from lltk import Array, state_type
from lltk.numerics import Indices

BANDS = 8
_BAND = np.arange(BANDS)
DECAYS = 1 - 1 / (8 + 2 * 2.0**_BAND)
"""What each band's record keeps of itself, at each of a task's periods."""
YOUTH = 4.0
"""Early on, period t counts as t to this power: the first errors say little."""

OVERLAP = 2.0 ** (_BAND / 2)
"""So many forecasts of a band are worth one that stands alone."""

_POWERS, _OWN_POWER = 5 + 15 / (1 + _BAND) ** 2, 5.0
_HALF_TRUST, _HALF_OWN_TRUST = 3.0, 15.0  # the forecasts a task that earn half the trust
_HALF_EXCESS_TRUST = 25.0
_LEAST_RATIO, _MOST_RATIO = 1e-3, 1e2  # of squared errors
_MIDDLE = 1.4  # of a band, as a multiple of its nearest distance
_GROWTH = 0.7  # the power of the distance that errors are taken to grow with, at first
_HALF_GROWTH_TRUST, _FOLLOWING = 1.0, 0.7
_TINY = 1e-300


class Record(NamedTuple):
    """The matured forecasts of some tasks, as sums that are discounted by age.

    `losses` has the squared errors, of shape (tasks, bands, candidates). `expected` has what the
    filters expected of those rows' squared errors one step ahead, and `counts` has their number.
    """

    losses: Array
    expected: Array
    counts: Array

    def ratios(self, bands: int) -> Array:
        """R², in the nearest bands: (tasks, bands, candidates)."""
        losses = self.losses[:, :bands] + _TINY
        usual = np.sort(losses)[..., losses.shape[2] // 2, None]
        return np.asarray(np.maximum(np.minimum(losses, _MOST_RATIO * usual) / usual, _LEAST_RATIO))

    def weighed(self, ratios: Array, support: Array) -> tuple[Array, Array]:
        """The weights in the bands of these `ratios`, and the log excess: (tasks, bands).

        That is the logarithm of the weighted candidates' error over the expected one.
        """
        bands = ratios.shape[1]
        evidence, support = self.evidence[:, :bands], support[:bands]
        own = _leaning(np.log(ratios), evidence / (evidence + _HALF_OWN_TRUST))
        own *= -_OWN_POWER / 2
        own += support - support.max(axis=1, keepdims=True)
        weights, expected = normalised(np.exp(own, out=own)), self.expected[:, :bands]
        losses = np.einsum("tbc,tbc->tb", weights, self.losses[:, :bands])
        excess = np.divide(losses, expected, np.ones_like(losses), where=expected > 0)
        return weights, np.log(np.minimum(np.maximum(excess, _LEAST_RATIO), 1 / _LEAST_RATIO)) / 2

    @property
    def evidence(self) -> Array:
        return np.asarray(self.counts / OVERLAP)


class Weighed(NamedTuple):
    """Weights at a distance and at the `nearest` one, and the `growth` of errors between them."""

    weights: Array
    nearest: Array
    growth: Array


@state_type("lltk_dynamic.Standings")
@attrs.frozen(eq=False)
class Standings:
    """What all tasks' records say together.

    Attributes
    ----------
    support
        Each candidate's log-weight, of shape (bands, candidates).
    excess, growth
        For each band, the tasks' mean `Record.log_excess`, and the logarithm of the factor by which
        errors exceed those one step ahead.
    """

    support: Array
    excess: Array = attrs.field(factory=lambda: np.zeros(BANDS))
    growth: Array = attrs.field(
        factory=lambda: _GROWTH * np.log(_MIDDLE * 2.0**_BAND) * (_BAND > 0)
    )

    @classmethod
    def of(cls, record: Record, log_prior: Array, sharpness: float) -> Standings:
        """The standings of some tasks. `sharpness` multiplies p, for losses that differ little."""
        totals = record.counts.sum(axis=0) + _TINY
        evidence = np.einsum("tb,tb->b", record.counts, record.evidence) / totals
        bands = int(np.flatnonzero(evidence)[-1]) + 1
        counts, own = record.counts[:, :bands] / totals[:bands], record.ratios(bands)
        ratios, excess = np.ones((BANDS, len(log_prior))), np.zeros(BANDS)
        shares = np.sqrt(normalised(own))  # so no task has much say
        ratios[:bands] = np.einsum("tb,tbc->bc", counts, shares)
        trust = evidence / (evidence + _HALF_TRUST * (_BAND > 0) + _TINY)
        logs = _leaning(np.log(ratios + _TINY)[None], trust[None])[0]
        first = cls(log_prior - sharpness * _POWERS[:, None] * logs)
        excess[:bands] = np.einsum("tb,tb->b", counts, record.weighed(own, first.support)[1])
        lengths, trust = np.diff(first.growth) / _GROWTH, evidence / (evidence + _HALF_GROWTH_TRUST)
        growth, power = np.zeros(BANDS), _GROWTH
        for b in range(1, BANDS):  # without evidence, errors go on growing as they did nearer by
            growth[b] = growth[b - 1] + power * lengths[b - 1]
            growth[b] += trust[b] * (excess[b] - excess[0] - growth[b])
            power += _FOLLOWING * (max(growth[b] - growth[b - 1], 0) / lengths[b - 1] - power)
        return cls(first.support, excess, np.maximum.accumulate(growth))

    def at(self, record: Record, distances: Array) -> Weighed:
        """The weights at each row's distance, given its task's record."""
        places = np.log2(np.maximum(distances / _MIDDLE, 1.0))
        below = np.minimum(places.astype(np.intp), BANDS - 1)
        above, share = np.minimum(below + (places > 0), BANDS - 1), places - below
        bands, rows = int(above.max()) + 1, np.arange(len(distances))
        weights, excess = record.weighed(record.ratios(bands), self.support)
        evidence, own = record.evidence[:, :bands], (excess - self.excess[:bands])[..., None]
        trust = evidence / (evidence + _HALF_EXCESS_TRUST)
        growth = self.growth[:bands] + _leaning(own, trust)[..., 0]
        if bands == 1:
            return Weighed(weights[:, 0].copy(), weights[:, 0], np.exp(growth[:, 0]))

        def between(values: Array, share: Array) -> Array:
            return np.asarray(
                values[rows, below] + share * (values[rows, above] - values[rows, below])
            )

        beyond = (self.growth[-1] - self.growth[-2]) * np.maximum(places - (BANDS - 1), 0.0)
        factors = np.exp(between(growth, share) + beyond)
        return Weighed(between(weights, share[:, None]), weights[:, 0], factors)


def band_of(distances: Array) -> Indices:
    """The band of each distance, in steps."""
    return np.log2(np.maximum(distances + 0.5, 1.0)).astype(np.intp).clip(0, BANDS - 1)


def normalised(weights: Array) -> Array:
    """Weights whose last axis sums to 1."""
    return np.asarray(weights / np.einsum("...c->...", weights)[..., None])


def _leaning(values: Array, trust: Array) -> Array:
    """Values (tasks, bands, candidates), each shrunk toward the band before, and the first to 0."""
    shrunk = values * trust[..., None]
    for b in range(1, values.shape[1]):
        shrunk[:, b] += (1 - trust[:, b, None]) * shrunk[:, b - 1]
    return np.asarray(shrunk)
