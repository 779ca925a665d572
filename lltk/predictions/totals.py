"""Ranges for the sum of several tasks' forecasts, which allow for shocks that the tasks share.

The tasks' own ranges give each one's standard deviation s. With a mean correlation ρ between their
errors, the variance of the sum is Σs² + ρ((Σs)² − Σs²). Each total gets its own ρ at each distance,
from its tasks' latest one-step errors.
"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, stdtrit

from lltk.core.arrays import Array

_NODES = np.linspace(-2.5, 2.5, 11)  # of a standard normal
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_MIDDLE = np.abs(_NODES) < 2
LEVELS = ndtr(_NODES)
"""The levels of the quantiles that `deviations` takes."""

LEAST_PERIODS = 4
"""With the errors of fewer periods, tasks are taken to err as one."""

_SETTLING = 3  # the first periods, up to one part in this, show a model that is still learning


def deviations(quantiles: Array) -> Array:
    """Standard deviations, from quantiles at `LEVELS`, of shape (rows, levels).

    There are two for each row: by the middle alone as if it were normal, and with the tails.
    """
    middle = quantiles[:, _MIDDLE] @ _NODES[_MIDDLE] / (_NODES[_MIDDLE] @ _NODES[_MIDDLE])
    centred = quantiles - (quantiles @ _WEIGHTS)[:, None]
    return np.column_stack(
        [middle.clip(0), np.sqrt(centred**2 @ _WEIGHTS / (_NODES**2 @ _WEIGHTS))]
    )


def borne_out(middle: Array, whole: Array, errors: Array) -> Array:
    """The two `deviations`, each of shape (distances, tasks), as one.

    Sparse demand varies in its tails alone, but far quantiles are rough. So the tails count only as
    far as the task's own latest `errors` bear them out.
    """
    growth = np.divide(whole, whole[0], np.ones_like(whole), where=whole[0] > 0)
    return np.asarray(np.maximum(middle, np.fmin(whole, growth * _sizes(errors))))


def settled(errors: Array, periods: int) -> Array:
    """The latest `errors`, less any from the start of a history of so many `periods`."""
    return errors[max(len(errors) - (periods - periods // _SETTLING), 0) :]


def range_of_total(margins: Array, spreads: Array, errors: Array, levels: Array) -> Array:
    """How far the quantiles of a total lie from the sum of its tasks' predictions.

    Parameters
    ----------
    margins
        The same for each task, of shape (distances, tasks, levels), from one step ahead onward.
    spreads
        The tasks' standard deviations, of shape (distances, tasks).
    errors
        Their latest one-step errors, of shape (periods, tasks), with NaN for none.
    levels
        Those of the quantiles.

    Returns
    -------
    Array
        Of shape (distances, levels).
    """
    together, apart = spreads.sum(axis=1) ** 2, (spreads**2).sum(axis=1)
    carried = zip(_carried(errors, spreads), spreads, strict=True)
    correlations = np.array([_mean_correlation(own, spread) for own, spread in carried])
    variances = np.maximum(apart + correlations * (together - apart), apart / max(len(errors), 1))
    # The sum of one task, or of tasks that err as one, has their shape. Many others make it normal.
    share = np.sqrt(np.divide(variances, together, np.ones(len(apart)), where=together > 0))[
        :, None
    ]
    normal = np.sqrt(variances)[:, None] * stdtrit(max(len(errors), LEAST_PERIODS), levels)
    # Where shocks last, the record holds only a few far errors, so their size is in doubt.
    overlap = np.divide(variances, variances[0], np.ones(len(apart)), where=variances[0] > 0)
    freedom = np.maximum(len(errors) / (2 * np.maximum(overlap, 1.0) - 1), LEAST_PERIODS)
    doubt = stdtrit(freedom[:, None], levels) / stdtrit(freedom[0], levels)
    own = np.divide(apart, together, np.ones(len(apart)), where=together > 0)[:, None]
    doubt = own + (1 - own) * doubt  # each task's own range has allowed for its part
    return np.asarray(doubt * (share**2 * margins.sum(axis=1) + (1 - share) * normal))


def _carried(errors: Array, spreads: Array) -> list[Array]:
    """What the one-step errors would have been at each distance.

    A forecast from h steps back also lacks what the h − 1 errors since then have taught. The growth
    of the variance with the distance says how much of each error that is. So a shock that is shared
    and lasts counts for more, further ahead, than noise that passes.
    """
    gains = np.sqrt(np.diff(np.maximum.accumulate(_growth(spreads) ** 2)))
    carried, filled = [errors], np.nan_to_num(errors)
    for lag, gain in enumerate(gains, 1):
        carried.append(carried[-1].copy())
        carried[-1][lag:] += gain * filled[:-lag]
    return carried


def _growth(spreads: Array) -> Array:
    """A usual task's standard deviation at each distance, over that one step ahead."""
    if not (first := spreads[0] > 0).any():
        return np.ones(len(spreads))
    return np.asarray(np.median(spreads[:, first] / spreads[0, first], axis=1).clip(1.0))


def _mean_correlation(errors: Array, spreads: Array) -> float:
    """That over all pairs of tasks, each weighed by the product of its spreads."""
    seen, filled, sizes = ~np.isnan(errors), np.nan_to_num(errors), _sizes(errors)
    scaled = np.divide(filled * spreads, sizes, np.zeros_like(filled), where=sizes > 0)
    products, most = (
        own.sum(axis=1) ** 2 - (own**2).sum(axis=1) for own in (scaled, seen * spreads)
    )
    if np.count_nonzero(most > 0) < LEAST_PERIODS:
        return 1.0
    return min(float(products.sum() / most.sum()), 1.0)


def _sizes(errors: Array) -> Array:
    """Each task's root mean squared error, or NaN if it has none."""
    counts = np.count_nonzero(~np.isnan(errors), axis=0)
    return np.asarray(np.sqrt(np.nansum(errors**2, axis=0) / np.where(counts, counts, np.nan)))
