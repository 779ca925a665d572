"""Compiled passes of `Oga.update`. A step or radius of 0 stands for the self-tuned one."""

from collections.abc import Callable
from functools import cache

import numpy as np

from lltk import Array, kernel

SQUARE, ABSOLUTE, LOGISTIC, HINGE, ZERO_ONE = range(5)
LOSS_CODES = {
    "square": SQUARE,
    "absolute": ABSOLUTE,
    "logistic": LOGISTIC,
    "hinge": HINGE,
    "zero-one": ZERO_ONE,
}
_TINY = 1e-150  # keeps rows of zeros from dividing by zero
_REACH = 100.0**2  # the default ball lets a typical score be 100 times a typical label
_MAX_EXPONENT = 700.0  # exp of more would overflow
_NARROW = 12  # a replay leaves more columns than this to a matrix product
_SMALL = 8192  # a replay of fewer cells than this does not repay compiling a kernel for its shape
_COUNT, _LENGTHS, _SIZES, _TOTAL, _NORM, _STEP, _THETA = range(7)  # a replay's state


@kernel
def slope(loss: int, score: float, y: float) -> float:
    """`Loss.derivative`, compiled."""
    if loss == SQUARE:
        return 2.0 * (score - y)
    if loss == ABSOLUTE:
        return 1.0 if score > y else -1.0 if score < y else 0.0
    if loss == HINGE:
        return -y if y * score < 1.0 else 0.0
    return float(-y / (1.0 + np.exp(min(y * score, _MAX_EXPONENT))))


@kernel
def loss_value(loss: int, score: float, y: float) -> float:
    """The loss itself, compiled."""
    if loss == SQUARE:
        return (score - y) * (score - y)
    if loss == ABSOLUTE:
        return abs(score - y)
    if loss == LOGISTIC:
        return float(np.log1p(np.exp(-abs(y * score))) + max(-y * score, 0.0))
    if loss == HINGE:
        return max(1.0 - y * score, 0.0)
    return 0.0 if (score >= 0) == (y > 0) else 1.0


@kernel
def tuned_step(loss: int, length: float, count: float, lengths: float, sizes: float) -> float:
    """1/√i of the step that would fit a typical row, and never more than would fit this one."""
    # One over the loss's greatest curvature or, for a loss with none, a typical label.
    fitting = 0.5 if loss == SQUARE else 4.0 if loss in (LOGISTIC, ZERO_ONE) else sizes / count
    root = np.sqrt(count)
    return float(fitting * root / max(lengths, length * root, _TINY))


@kernel
def ball(radius: float, count: float, lengths: float, sizes: float) -> float:
    """The squared radius: the given one, or else one that follows the data's scale."""
    return radius * radius if radius else _REACH * sizes * sizes / max(count * lengths, _TINY)


@kernel
def run(
    theta: Array,
    tallies: Array,
    Z: Array,
    y: Array,
    offset: Array,
    loss: int,
    step_size: float,
    radius: float,
) -> Array:
    """One task's scores. It updates `theta` and `tallies` in place."""
    scores = np.empty(len(y))
    count, lengths, sizes = tallies[0], tallies[1], tallies[2]
    for i in range(len(y)):
        score, length = offset[i], 0.0
        for j in range(len(theta)):
            score += Z[i, j] * theta[j]
            length += Z[i, j] * Z[i, j]
        scores[i] = score
        if y[i] != y[i]:
            continue
        count, lengths, sizes = count + 1, lengths + length, sizes + abs(y[i])
        step = step_size if step_size else tuned_step(loss, length, count, lengths, sizes)
        move, norm = step * slope(loss, score, y[i]), 0.0
        for j in range(len(theta)):
            theta[j] -= move * Z[i, j]
            norm += theta[j] * theta[j]
        limit = ball(radius, count, lengths, sizes)
        if norm > limit:
            for j in range(len(theta)):
                theta[j] *= np.sqrt(limit / norm)
    tallies[0], tallies[1], tallies[2] = count, lengths, sizes
    return scores


def replay(
    X: Array, y: Array, matrix: Array, loss: int, step_size: float, by_root: bool, radius: float
) -> Array:
    """Each task's mean loss from θ = 0. With `by_root`, m rows take steps of `step_size`/√m."""
    (columns, d), tasks = matrix.shape, y.shape[1]
    small = X.size < _SMALL
    if small or columns > _NARROW:
        X, columns = matrix.T @ X, 0
    lanes = (tasks + 255) // 256 * 256 + 8  # rows a power of two apart would contend for the cache
    shape = (columns, d, lanes, loss == SQUARE)
    compiled = _replayer(*((0, 0, 0, False) if small else shape), not step_size)
    return compiled(X, y, matrix, loss, step_size, by_root, radius)


@cache
def _replayer(
    columns: int, width: int, lanes: int, square: bool, tuned: bool
) -> Callable[..., Array]:
    """The replay's kernel. Its loop across tasks vectorises because these are constants.

    It projects so many `columns` to `width` features as it goes. With no columns, X holds the
    features already. With no width and no lanes, the kernel takes any shape.
    """

    @kernel
    def compiled(
        X: Array, y: Array, matrix: Array, code: int, step_size: float, by_root: bool, radius: float
    ) -> Array:
        rows, tasks = y.shape
        d = width if width else matrix.shape[1]
        features = _THETA + d
        loss = SQUARE if square else code
        state = np.zeros((features + d, lanes if lanes else tasks))  # so no two rows overlap
        for t in range(tasks):
            labels = 0
            for i in range(rows if by_root else 0):
                labels += y[i, t] == y[i, t]
            state[_STEP, t] = step_size / np.sqrt(labels) if by_root else step_size
        for i in range(rows):
            outside = 0
            for t in range(tasks):
                score, length, norm = 0.0, 0.0, 0.0
                for j in range(d):
                    z = 0.0 if columns else X[i, j, t]
                    for k in range(columns):
                        z += X[i, k, t] * matrix[k, j]
                    state[features + j, t] = z
                    score += state[_THETA + j, t] * z
                    length += z * z
                labelled = y[i, t] == y[i, t]
                label = y[i, t] if labelled else 0.0
                count, lengths = state[_COUNT, t] + labelled, state[_LENGTHS, t] + length
                sizes = state[_SIZES, t] + abs(label)
                step = tuned_step(loss, length, count, lengths, sizes) if tuned else state[_STEP, t]
                move = labelled * step * slope(loss, score, label)
                for j in range(d):
                    weight = state[_THETA + j, t] - move * state[features + j, t]
                    state[_THETA + j, t] = weight
                    norm += weight * weight
                state[_COUNT, t], state[_LENGTHS, t], state[_SIZES, t] = count, lengths, sizes
                state[_TOTAL, t] += labelled * loss_value(loss, score, label)
                state[_NORM, t] = norm
                outside += norm > ball(radius, count, lengths, sizes)
            for t in range(tasks if outside else 0):
                limit = ball(radius, state[_COUNT, t], state[_LENGTHS, t], state[_SIZES, t])
                kept = np.sqrt(limit / state[_NORM, t]) if state[_NORM, t] > limit else 1.0
                for j in range(d):
                    state[_THETA + j, t] *= kept
        for t in range(tasks):
            state[_TOTAL, t] /= state[_COUNT, t]
        return state[_TOTAL, :tasks]

    return compiled
