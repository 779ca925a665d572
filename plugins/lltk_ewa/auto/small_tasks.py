"""Keep small tasks from drowning among large ones.

Weights follow the loss, which large tasks dominate. A candidate that errs by 20 in every task may
thus earn a weight that ruins a task of size 1. So in small tasks, each candidate's scores are first
drawn toward the proportional candidate's, as far as its relative errors there have been greater.
"""

from __future__ import annotations

import numpy as np

from lltk import Array, Context

_SMALL = 0.2  # a row is small if its forecast is under this share of the mean label
_MAX_ERROR = 10.0  # that one row counts for, as a multiple of the forecast
_DECAY = 0.99  # of the errors, in each visit that has a small row


def drawn_in(
    errors: Array | None, scores: Array, guide: int, y: Array, known: bool, ctx: Context
) -> tuple[Array | None, float]:
    """Amend the `scores`, indexed (candidate, row), in place.

    Return the `errors` after the visit, and the share of the first candidate's that was saved.

    Parameters
    ----------
    errors
        Each candidate's sum of squared relative errors on small rows, or None before any.
    guide
        The position of the proportional candidate.
    known
        Whether the task has had a label. Until it has, its size is unknown.
    """
    if ctx.floor is None:
        return errors, 0.0
    sizes, limit = scores[guide] - ctx.floor, _SMALL * ((ctx.scale.offset or 0.0) - ctx.floor)
    small = (sizes > 0) & (sizes < limit)
    if not known:
        labelled = ~np.isnan(y)
        small &= np.cumsum(labelled) > labelled
    if not small.any():
        return errors, 0.0
    errors = np.ones(len(scores)) if errors is None else errors
    own, sizes = scores[:, small], sizes[small]
    kept = np.square(np.minimum(errors[guide] / errors, 1.0))
    scores[:, small] = own[guide] + kept[:, None] * (own - own[guide])
    misses = np.minimum(np.abs(own - y[small]), _MAX_ERROR * sizes) / sizes
    return 1 + _DECAY * (errors - 1) + np.nansum(np.square(misses), axis=1), float(1 - kept[0])
