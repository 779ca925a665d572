"""Ranges of any level, from how far recent labels fell from their forecasts."""

from __future__ import annotations

from functools import cache

import attrs
import numpy as np

from lltk import Array, state_type

Z80 = 1.2816
"""The half-width of a normal 80% range, in standard deviations."""
_EDGES = np.concatenate([[0.0], np.geomspace(0.01, 100.0, 160)])
_PRIOR_ROWS = 5.0  # normal errors, which the real ones soon outweigh


@state_type("lltk_dynamic.MissHistogram")
@attrs.frozen(eq=False)
class MissHistogram:
    """A discounted histogram of misses, each over its 80% range's half-width on that side."""

    counts: Array = attrs.field(factory=lambda: np.zeros(len(_EDGES) - 1))

    def updated(self, ratios: Array, decay: float) -> MissHistogram:
        bins = np.searchsorted(_EDGES[1:-1], ratios)
        return MissHistogram(decay * self.counts + np.bincount(bins, minlength=len(self.counts)))

    def multiples(self, coverages: Array) -> Array:
        """How many half-widths hold each of these shares of the labels."""
        below = np.concatenate([[0.0], np.cumsum(self.counts)]) + _PRIOR_ROWS * _normal_shares()
        return np.asarray(np.interp(coverages * below[-1], below, _EDGES))


@cache
def _normal_shares() -> Array:
    from math import erf, sqrt

    return np.array([erf(Z80 * edge / sqrt(2)) for edge in _EDGES])
