"""Labels that lie far from a filter's forecast, and how far each filter follows them.

A jump is explained if most tasks share it, or its row has an unusual feature. All filters then
learn it, and none takes it for noise. Any other jump is set aside by the filters that doubt. The
rest learn it, as noise too, and so find a season that explains it. A second jump to the same side
is followed by all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lltk import Array
from lltk.numerics import Mask
from lltk_dynamic.advice import Advice
from lltk_dynamic.model import DynamicModel

_JUMP, _SETTLED = 4.0, 2.0  # the deviations of a jump, once a task has had so many errors
_UNUSUAL, _ROUNDING = 3.0, 1e-9  # the deviations of a feature from its task's recent mean


class Jumps(NamedTuple):
    """Each is indexed (row, filter)."""

    signs: Array
    """That of each jump, or else 0."""
    followed: Array
    """The z that the filter learns."""
    calm: Array
    """The z that its noise learns."""


def jumps_of(model: DynamicModel, advice: Advice, labels: Array) -> Jumps:
    """The jumps among some rows' `labels`, which are each filter's z."""
    means, histories = advice.filters.means, advice.histories
    errors, limits = labels - means, _JUMP * np.sqrt(advice.filters.variances)
    judged = (histories.counts[:, 0] > _SETTLED) & (histories.pace == 1)  # a rare sale is no shock
    judged &= bool(model.numbers and model.has_unit)
    signs = np.copysign(np.abs(errors) > limits, errors) * judged[:, None]
    alone = (signs != 0) & (signs != histories.jumps)
    if not alone.any():
        return Jumps(signs, labels, labels)
    calm = np.where(alone, means + signs * limits, labels)
    doubts = np.array([drift.doubts for drift in model.drifts] * model.links)
    explained = _explained(advice, signs)[:, None]
    return Jumps(
        signs,
        np.where(doubts & ~explained, calm, labels),
        np.where(doubts | explained, calm, labels),
    )


def _explained(advice: Advice, signs: Array) -> Mask:
    """The rows of periods in which most tasks jump, and those that have an unusual feature."""
    X, features = advice.rows.X, advice.histories.features
    periods = np.unique(advice.rows.times, return_inverse=True)[1]
    jumping, rows = np.abs(np.bincount(periods, signs.mean(axis=1))), np.bincount(periods)
    usual = _UNUSUAL * np.sqrt(features[:, 1]) + _ROUNDING * np.abs(X)
    unusual = (np.abs(X - features[:, 0]) > usual).any(axis=1)
    return np.asarray((jumping > np.maximum(rows / 2, 1))[periods] | unusual)
