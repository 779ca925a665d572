"""Labels that lie far from a filter's forecast, and how far each filter follows them.

A jump is explained if most tasks share it, or its row has an unusual feature. All filters then
learn it, and none takes it for noise. Any other jump is set aside by the filters that doubt. The
rest learn much of it, as noise too, and so find a season that explains it. If the next label stays
where the jump went, that is a *step*: every filter moves its level there, as in an intervention of
West and Harrison (1997).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lltk import Array
from lltk.numerics import Mask
from lltk_dynamic.advice import Advice
from lltk_dynamic.model import DynamicModel

_JUMP, _SETTLED = 4.0, 2.0  # the deviations of a jump, once a task has had so many errors
_BORNE_OUT = 0.5  # the share of a jump that the next label must keep
_WILD = 3.0  # no filter learns more than so many jumps' worth of one that stands alone
_UNUSUAL, _ROUNDING = 3.0, 1e-9  # the deviations of a feature from its task's recent mean


class Jumps(NamedTuple):
    """Each but the `excess` is indexed (row, filter)."""

    sizes: Array
    """The error that would make the next label a step: a jump's, or the way back from a step."""
    shocks: Array
    """What a step adds to the variance of the level, over σ²."""
    followed: Array
    """The z that the filter learns."""
    calm: Array
    """The z that its noise learns."""
    excess: Array
    """The part of each label that no candidate learns."""


def jumps_of(model: DynamicModel, advice: Advice, labels: Array) -> Jumps:
    """The jumps among some rows' `labels`, which are each filter's z."""
    means, histories = advice.filters.means, advice.histories
    errors, limits = labels - means, _JUMP * np.sqrt(advice.filters.variances)
    judged = (histories.counts[:, 0] > _SETTLED) & (histories.pace == 1)  # a rare sale is no shock
    judged &= bool(model.numbers and model.has_unit)
    signs = np.copysign(np.abs(errors) > limits, errors) * judged[:, None]
    if not (signs.any() or histories.jumps.any()):
        return Jumps(signs, signs, labels, labels, signs[:, 0])
    steps = errors * histories.jumps > _BORNE_OUT * histories.jumps**2
    doubts = np.array([drift.doubts for drift in model.drifts] * model.links)
    explained = _explained(advice, signs)[:, None]
    calm, bounded = (
        np.where(np.abs(errors * signs) > most, means + signs * most, labels)
        for most in (limits, _WILD * limits)
    )
    own = np.where(doubts, calm, bounded)
    followed = np.where(steps | explained, labels, own)
    return Jumps(
        sizes=np.where(steps, -errors, errors * np.abs(signs)) * ~explained,
        shocks=(steps & ~explained) * errors**2 / model.noise(histories)[0],
        followed=followed,
        calm=np.where(steps, means, np.where(explained, calm, own)),
        excess=(labels - followed)[:, 0],
    )


def _explained(advice: Advice, signs: Array) -> Mask:
    """The rows of periods in which most tasks jump, and those that have an unusual feature."""
    X, features = advice.rows.X, advice.histories.features
    periods = np.unique(advice.rows.times, return_inverse=True)[1]
    jumping, rows = np.abs(np.bincount(periods, signs.mean(axis=1))), np.bincount(periods)
    usual = _UNUSUAL * np.sqrt(features[:, 1]) + _ROUNDING * np.abs(X)
    unusual = (np.abs(X - features[:, 0]) > usual).any(axis=1)
    return np.asarray((jumping > np.maximum(rows / 2, 1))[periods] | unusual)
