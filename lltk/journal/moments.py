"""Tell a changed export from new rows by each task's means and spreads, which a state can keep.

The mean of new rows differs from that of earlier ones by a sampling error. The mean of the same
rows does not, in whatever order, units or rounding they come. So the sign of a repeat is that the
tasks' figures lie on a line, closer than chance allows.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.state_types import state_type

TASKS, COLUMNS = 128, 16  # the most that are kept
_UNEQUAL = 0.3  # |n − m| / (n + m), beyond which n rows have little in common with m
_ROUNDING = 0.1  # the share of a sampling variance that rounding may add
_EXACT = 1e-3  # the least share that counts, as few values may agree by luck


@state_type("lltk.TaskMoments")
@attrs.frozen(eq=False)
class TaskMoments:
    """For some `tasks` and `columns`, of which the first is the label, arrays of that shape.

    They hold the `counts` of cells, their `means`, and the `squares` of their deviations, summed.
    """

    tasks: tuple[str, ...]
    columns: tuple[str, ...]
    counts: Array
    means: Array
    squares: Array

    def of(self, tasks: tuple[str, ...], columns: tuple[str, ...]) -> Array:
        """The three arrays for these tasks and columns, with 0 for those that it lacks."""
        figures = np.array([self.counts, self.means, self.squares], float)
        figures = np.pad(figures, ((0, 0), (0, 1), (0, 1)))
        rows = [self.tasks.index(name) if name in self.tasks else -1 for name in tasks]
        places = [self.columns.index(name) if name in self.columns else -1 for name in columns]
        return np.where(np.isfinite(figures).all(axis=0), figures, 0)[:, rows][:, :, places]

    def plus(self, other: TaskMoments, order: Sequence[str] = ()) -> TaskMoments:
        """Those of the rows of both, for the first tasks in some `order`, or else for its own."""
        tasks = tuple(order or dict.fromkeys(self.tasks + other.tasks))[:TASKS]
        (n, a, A), (m, b, B) = (own.of(tasks, self.columns) for own in (self, other))
        share = m / np.maximum(n + m, 1)
        squares = A + B + n * share * (b - a) ** 2
        return TaskMoments(tasks, self.columns, n + m, a + share * (b - a), squares)


def chance_of(old: TaskMoments, new: TaskMoments) -> float | None:
    """About the chance that new rows agree so well with the `old` ones, in half their columns.

    None if they have too few tasks in common, or numbers of rows that are too unequal.
    """
    from scipy.special import chdtr

    ours, theirs = old.of(old.tasks, old.columns), new.of(old.tasks, old.columns)
    is_common = (ours[0, :, 0] > 0) & (theirs[0, :, 0] > 0)
    ours, theirs = ours[:, is_common], theirs[:, is_common]
    n, m = ours[0, :, 0], theirs[0, :, 0]
    if len(n) < 3 or (unequal := np.mean(abs(n - m) / (n + m))) > _UNEQUAL:
        return None
    is_single = np.mean(np.minimum(n, m) == 1) > 0.5
    misfit = _misfit_of_single_rows if is_single else _misfit
    found, usual = np.transpose(
        [misfit(ours[..., j], theirs[..., j]) for j in range(ours.shape[2])]
    )
    found, usual = found[usual >= 0.1], usual[usual >= 0.1]  # in the others, all tasks are alike
    agrees = found <= min(_ROUNDING + 2.5 * unequal, 0.6) * usual
    if not len(usual):
        return None
    share = max(agrees.mean(), usual[agrees].sum() / usual.sum())  # of columns, or of evidence
    if share < (1 if is_single else 0.5):  # a single row's features may be its task's
        return 1.0
    found, usual = found[agrees].sum(), usual[agrees].sum()
    return float(chdtr(usual, max(found, _EXACT * usual)))


def _misfit(old: Array, new: Array) -> Array:
    """How far a column's means and spreads lie off their lines, and how far new rows' would."""
    varies = (np.minimum(old[0], new[0]) > 1) & (np.minimum(old[2], new[2]) > 0)
    (n, a, A), (m, b, B) = old[:, varies], new[:, varies]
    if len(n) < 3:
        return np.zeros(2)
    ours, theirs = A / (n - 1), B / (m - 1)
    variance = (A * np.median(theirs / ours) + B) / (n + m - 2)
    means = _off_line(a, b, variance * (1 / n + 1 / m))
    spreads = _off_line(np.log(ours), np.log(theirs), 2 / (n - 1) + 2 / (m - 1))
    # Heavy tails move a spread far when a few rows are added. The means alone then tell more.
    return means if spreads[0] > _ROUNDING * spreads[1] else means + spreads


def _misfit_of_single_rows(old: Array, new: Array) -> Array:
    """The same where a task's spread is unknown. It is taken for a tenth of that between tasks."""
    a, b = (own[1, np.minimum(old[0], new[0]) > 0] for own in (old, new))
    if len(a) < 3 or not (spread := np.median(abs(b - np.median(b))) or b.std()):
        return np.zeros(2)
    return _off_line(a, b, np.full(len(b), 2 * (spread / 10) ** 2))


def _off_line(x: Array, y: Array, variances: Array) -> Array:
    """The χ² of `y` about its best line in `x`, and what it is if their errors are independent."""
    x, y = ((own - np.average(own, weights=1 / variances)) / np.sqrt(variances) for own in (x, y))
    explained = (x @ y) ** 2 / (x @ x) if x.any() else 0.0
    return np.array([y @ y - explained, min(y @ y * (len(y) - 2) / (len(y) - 1), len(y) - 2)])
