"""Searches that end with a proof: that no row is wrong, or that so many must be."""

from itertools import combinations
from math import ceil, comb
from typing import Any

import attrs
import numpy as np

from lltk import Array, UnmetNeed
from lltk_vote.fitting.heuristic import MergedRows, column_sizes

_ROUNDS = 200  # the most times that rows join the linear program
_SIMPLEX_CELLS = 2 * 10**10  # the most cells of the program that the simplex steps may visit
_FIRST_ROWS = 2_000  # the fewest in a subset that is separated before all the rows
_THINNEST = 1e-10  # a margin below this is the solver's rounding
_MOST_VOTERS = 11  # for branch and bound
_MOST_WRONG = 32  # where a good vote gets more patterns wrong, no proof is within reach
_NODE_ROWS = 100_000  # the most branch-and-bound nodes, times the rows
_SOUND_ENDS = ("kOptimal", "kSolutionLimit")  # solved, or out of nodes: the dual bound holds
_MOST_CORNERS, _CORNER_CELLS = 5_000, 4 * 10**6  # hyperplanes to try, and the cells they cost


def separate(X: Array, y: Array, start: Array) -> Array | None:
    """Weights that make no error, or None if none were solution.

    The rows that the current weights get wrong join the program, which then goes on from its last
    solution. Ever denser subsets of the rows come first, so that few passes are over all of them.
    """
    strides = [8**power for power in range(8, 0, -1) if len(y) >= _FIRST_ROWS * 8**power] + [1]
    batch = 2 * X.shape[1] + 20
    theta, program = start, None
    for _ in range(_ROUNDS):
        rows, labels = X[:: strides[0]], y[:: strides[0]]
        margins = labels * (rows @ theta)
        if margins.min() > 0:
            if strides.pop(0) == 1:
                return theta
            continue
        worst = np.argpartition(margins, min(batch, len(margins) - 1))[:batch]
        program = program or _WidestMargin(column_sizes(rows))
        if (solution := program.solve_with(rows[worst] * labels[worst, None])) is None:
            return None
        theta = solution
    return None


class _WidestMargin:
    """Maximise t, with y·x·θ ≥ t for the rows so far and θ in a box, on unit rows and columns."""

    def __init__(self, sizes: Array) -> None:
        self._sizes, self._cells_left = sizes, _SIMPLEX_CELLS
        self._live = np.zeros(len(sizes), dtype=bool)  # a column of zeros gets no weight
        box = np.ones(len(sizes) + 1)
        costs = np.append(np.zeros(len(sizes)), -1.0)
        tolerances = {"primal_feasibility_tolerance": _THINNEST, "small_matrix_value": 1e-12}
        self._highs = _new_program(costs, -box, box, presolve="off", **tolerances)

    def solve_with(self, signed_rows: Array) -> Array | None:
        """The solution with these rows added, or None if no margin is left, or no work."""
        highs, scaled = self._highs, signed_rows / self._sizes
        lengths = np.abs(scaled).max(axis=1, keepdims=True)
        if not lengths.all():
            return None
        self._live |= scaled.any(axis=0)
        block = np.column_stack([scaled / lengths, -np.ones(len(scaled))])
        _add_constraints(highs, block, np.zeros(len(block)))
        cells = highs.getNumRow() * highs.getNumCol()
        highs.setOptionValue("simplex_iteration_limit", min(10**6, self._cells_left // cells))
        highs.run()
        self._cells_left -= cells * highs.getInfo().simplex_iteration_count
        solution = highs.getSolution().col_value  # θ, and then the margin
        if highs.getModelStatus().name != "kOptimal" or solution[-1] <= _THINNEST:
            return None
        return np.where(self._live, solution[:-1], 0.0) / self._sizes


def search_exhaustively(sample: MergedRows, theta: Array) -> tuple[Array, float]:
    """θ or better weights, and a lower bound on the errors: 0 if the sample is too large."""
    live = sample.X.any(axis=0)
    rows, d = len(sample.y), int(live.sum())
    corners = comb(rows, d - 1)
    few = d <= _MOST_VOTERS and sample.wrong(theta).sum() <= _MOST_WRONG
    if few and (np.abs(sample.X[:, live]) == 1).all():
        search = _branch_and_bound
    elif d < rows and corners <= min(_MOST_CORNERS, _CORNER_CELLS // max(rows, d**4)):
        search = _try_corners
    else:
        return theta, 0.0
    best = np.zeros(len(theta))
    best[live], lower = search(attrs.evolve(sample, X=sample.X[:, live]))
    return sample.better(best, theta), lower


def _branch_and_bound(sample: MergedRows) -> tuple[Array, float]:
    """A mixed-integer program for rows of ±1, with a variable that excuses each row.

    Whole weights make ties exact. By Cramer's rule and Hadamard's inequality, every vote of d
    voters has whole weights of at most d^(d/2) / 2^(d−2), so that limit loses none.
    """
    rows, d = sample.X.shape
    limit = ceil(d ** (d / 2) / 2 ** (d - 2))
    unit = float(sample.weights.max()) / 1e6  # far above the solver's absolute tolerances
    costs = np.append(np.zeros(d), sample.weights / unit)
    least, most = np.repeat([[-limit, 0.0], [limit, 1.0]], [d, rows], axis=1)
    highs = _new_program(costs, least, most, mip_rel_gap=0.0, mip_max_nodes=_NODE_ROWS // rows)
    highs.changeColsIntegrality(d + rows, np.arange(d + rows), np.ones(d + rows, np.uint8))
    excuses = (d * limit + 1) * np.eye(rows)
    _add_constraints(highs, np.hstack([sample.X * sample.y[:, None], excuses]), (1 - sample.y) / 2)
    highs.run()
    solution, lower = highs.getSolution(), highs.getInfo().mip_dual_bound * unit
    theta = np.round(solution.col_value[:d]) if solution.value_valid else np.zeros(d)
    proved = highs.getModelStatus().name in _SOUND_ENDS and np.isfinite(lower)
    return theta, max(0.0, lower) if proved else 0.0


def _try_corners(sample: MergedRows) -> tuple[Array, float]:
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


def _new_program(costs: Array, lower: Array, upper: Array, **options: float | str) -> Any:
    """A HiGHS program that minimises costs·v with v within these limits, and has no constraints."""
    try:
        import highspy
    except ImportError:
        raise UnmetNeed(
            "Exact fits of halfspaces and votes need highspy: pip install 'lltk-lifelong[exact]'. "
            "The meta-updater vote-sequential works without it."
        ) from None

    highs = highspy.Highs()
    for option, value in {"output_flag": False, **options}.items():
        highs.setOptionValue(option, value)
    highs.addVars(len(costs), lower, upper)
    highs.changeColsCost(len(costs), np.arange(len(costs)), costs)
    return highs


def _add_constraints(highs: Any, block: Array, least: Array) -> None:
    """Add the constraints block·v ≥ least."""
    rows, columns = np.nonzero(block)
    starts, most = np.searchsorted(rows, np.arange(len(block))), np.full(len(block), np.inf)
    highs.addRows(len(block), least, most, len(rows), starts, columns, block[rows, columns])
