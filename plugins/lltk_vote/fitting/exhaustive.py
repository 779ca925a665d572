"""Searches that prove a lower bound on the errors, for samples small enough to allow it."""

from itertools import combinations
from math import ceil, comb

import attrs
import numpy as np

from lltk import Array
from lltk_vote.fitting.descent import column_sizes
from lltk_vote.fitting.programs import new_program, require
from lltk_vote.fitting.sample import Sample

_MOST_VOTERS = 11
_MOST_WRONG = 32  # where a good vote gets more patterns wrong, no proof is within reach
_NODE_ROWS = 100_000  # the most branch-and-bound nodes, times the rows
_SOUND_ENDS = ("kOptimal", "kSolutionLimit")  # solved, or out of nodes: the dual bound holds
_MOST_CORNERS = 5_000
_CORNER_CELLS = 4 * 10**6


def search_exhaustively(sample: Sample, theta: Array) -> tuple[Array, float]:
    """θ or better weights, and a lower bound on the errors: 0 if the sample is too large."""
    live = sample.X.any(axis=0)
    rows, d = len(sample.y), int(live.sum())
    corners = comb(rows, d - 1)
    if (
        d <= _MOST_VOTERS
        and sample.wrong(theta).sum() <= _MOST_WRONG
        and (np.abs(sample.X[:, live]) == 1).all()
    ):
        search = _branch_and_bound
    elif d < rows and corners <= min(_MOST_CORNERS, _CORNER_CELLS // max(rows, d**4)):
        search = _try_corners
    else:
        return theta, 0.0
    found = np.zeros(len(theta))
    found[live], lower = search(attrs.evolve(sample, X=sample.X[:, live]))
    return sample.better(found, theta), lower


def _branch_and_bound(sample: Sample) -> tuple[Array, float]:
    """A mixed-integer program for rows of ±1, with a variable that excuses each row.

    Whole weights make ties exact. By Cramer's rule and Hadamard's inequality, every vote of d
    voters has whole weights of at most d^(d/2) / 2^(d−2), so that limit loses none.
    """
    rows, d = sample.X.shape
    limit = ceil(d ** (d / 2) / 2 ** (d - 2))
    unit = float(sample.weights.max()) / 1e6  # far above the solver's absolute tolerances
    highs = new_program(
        np.append(np.zeros(d), sample.weights / unit),
        np.repeat([-limit, 0.0], [d, rows]),
        np.repeat([limit, 1.0], [d, rows]),
        mip_rel_gap=0.0,
        mip_max_nodes=_NODE_ROWS // rows,
    )
    highs.changeColsIntegrality(d + rows, np.arange(d + rows), np.ones(d + rows, np.uint8))
    excuses = (d * limit + 1) * np.eye(rows)
    require(highs, np.hstack([sample.X * sample.y[:, None], excuses]), (1 - sample.y) / 2)
    highs.run()
    solution, lower = highs.getSolution(), highs.getInfo().mip_dual_bound * unit
    theta = np.round(solution.col_value[:d]) if solution.value_valid else np.zeros(d)
    proved = highs.getModelStatus().name in _SOUND_ENDS and np.isfinite(lower)
    return theta, max(0.0, lower) if proved else 0.0


def _try_corners(sample: Sample) -> tuple[Array, float]:
    """Try the hyperplane through each d − 1 rows, counting the rows on it as right.

    Any halfspace can be turned until it passes through d − 1 rows, with no new error but on the
    plane itself, so the best count is a lower bound. In general position, a tilt attains it.
    """
    sizes = column_sizes(sample.X)
    signed = sample.X / sizes * sample.y[:, None]
    signed[np.abs(signed) < 1e-60] = 0.0  # scores of such cells may underflow into ties
    signed /= np.abs(signed).max(axis=1, keepdims=True).clip(min=1e-40)
    rows, d = signed.shape
    planes = signed[np.array(list(combinations(range(rows), d - 1)), dtype=np.intp)]
    cofactors = [(-1) ** j * np.linalg.det(np.delete(planes, j, axis=2)) for j in range(d)]
    normals = np.concatenate([np.transpose(cofactors), -np.transpose(cofactors)])
    margins = normals @ signed.T
    errors = (margins < -1e-9) @ sample.weights
    best = int(np.argmin(errors))
    on = np.abs(margins[best]) <= 1e-9
    tilt = np.linalg.lstsq(signed[on], np.ones(on.sum()))[0]
    room = np.abs(margins[best, ~on]).min(initial=1.0) / (1 + np.abs(signed @ tilt).max())
    lower = min(float(errors[best]), sample.errors(np.zeros(d)))
    return (normals[best] / room + tilt) / sizes, lower
