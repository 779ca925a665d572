"""Separate two classes by a linear program that holds only the rows that matter."""

import numpy as np

from lltk import Array
from lltk_vote.fitting.descent import column_sizes
from lltk_vote.fitting.programs import new_program, require

_ROUNDS = 200
_CELLS = 2 * 10**10  # the most cells of the program that the simplex steps may visit
_FIRST_ROWS = 2_000
_THINNEST = 1e-10  # a margin below this is the solver's rounding


def separate(X: Array, y: Array, start: Array) -> Array | None:
    """Weights that make no error, or None if none were found.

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
        if (found := program.solve_with(rows[worst] * labels[worst, None])) is None:
            return None
        theta = found
    return None


class _WidestMargin:
    """Maximise t, with y·x·θ ≥ t for the rows so far and θ in a box, on unit rows and columns."""

    def __init__(self, sizes: Array) -> None:
        self._sizes, self._cells_left = sizes, _CELLS
        self._live = np.zeros(len(sizes), dtype=bool)  # a column of zeros gets no weight
        box = np.ones(len(sizes) + 1)
        self._highs = new_program(
            np.append(np.zeros(len(sizes)), -1.0),
            -box,
            box,
            presolve="off",
            primal_feasibility_tolerance=_THINNEST,
            small_matrix_value=1e-12,
        )

    def solve_with(self, signed_rows: Array) -> Array | None:
        """The solution with these rows added, or None if no margin is left, or no work."""
        highs, scaled = self._highs, signed_rows / self._sizes
        lengths = np.abs(scaled).max(axis=1, keepdims=True)
        if not lengths.all():
            return None
        self._live |= scaled.any(axis=0)
        block = np.column_stack([scaled / lengths, -np.ones(len(scaled))])
        require(highs, block, np.zeros(len(block)))
        cells = highs.getNumRow() * highs.getNumCol()
        highs.setOptionValue("simplex_iteration_limit", min(10**6, self._cells_left // cells))
        highs.run()
        self._cells_left -= cells * highs.getInfo().simplex_iteration_count
        if highs.getModelStatus().name != "kOptimal":
            return None
        *theta, margin = highs.getSolution().col_value
        if margin <= _THINNEST:
            return None
        return np.where(self._live, theta, 0.0) / self._sizes
