"""Let go of classes that were summarised under a much more timid prior than today's.

A class label enters its task's summary as a Gaussian site, which is right only near the prior of
that time. Where effects are large, the first priors are far too small, and their sites would hold
the estimate back for ever. The rows are gone, so those tasks leave the fit.
"""

import math

import numpy as np

from lltk.numerics import COUNT, RANK, Summary
from lltk_prior.estimation import Estimate
from lltk_prior.variances import ModelSpec

_STALE = 0.85  # a prior with less than this share of the latest sharpness is too timid
_KEPT_SHARE, _FEWEST_KEPT = 0.5, 2  # of the visits, the latest stay in any case
_LONG_TASK = 16  # rows for each column
_SETTLED_SHARE = 0.9  # until this share of the visits is fresh, refits come sooner

History = tuple[tuple[int, float], ...]
"""For some of the priors so far: the visits before it, and its sharpness."""


def sharpness(fit: Estimate, model: ModelSpec) -> float:
    """√(1 + π/8 · the variance of the log-odds), were the columns independent (MacKay 1992)."""
    slopes = slice(1, model.linear)
    squares = np.square(fit.prior.mean[slopes]) + fit.between.diagonal()[slopes]
    return math.sqrt(1 + math.pi / 8 * float(squares @ model.factor[slopes] ** -2.0))


def recorded(history: History, visits: int, latest: float) -> History:
    """The history with the latest prior. Of the others, only record-breakers matter."""
    earlier = history or ((0, 1.0),)
    if len(earlier) > 1 and earlier[-1][1] <= earlier[-2][1]:
        earlier = earlier[:-1]
    return (*earlier, (visits, latest))


def fresh(recent: dict[str, Summary], history: History, visits: int) -> list[tuple[str, Summary]]:
    """The tasks that stay in the fit. A long one's own rows placed its sites, so it does."""
    tasks, stale = list(recent.items()), max(len(recent) - _fresh_visits(history, visits), 0)
    long = [(name, own) for name, own in tasks[:stale] if own[COUNT] > _LONG_TASK * own[RANK]]
    return long + tasks[stale:]


def _fresh_visits(history: History, visits: int) -> int:
    """How many of the latest visits were summarised well enough to be fitted."""
    if not history:
        return visits
    first = next(before for before, own in history if own >= _STALE * history[-1][1])
    return max(visits - first, math.ceil(_KEPT_SHARE * visits), _FEWEST_KEPT)


def is_rising(history: History, visits: int, kept: float) -> bool:
    """Whether tasks are going stale, given the share of them that is `kept` in the fit.

    Each fit can move the prior only so far, so they should then come sooner and go further.
    """
    return max(_fresh_visits(history, visits) / visits, kept) < _SETTLED_SHARE
