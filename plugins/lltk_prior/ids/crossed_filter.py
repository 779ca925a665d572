"""The Kalman filter of the crossed model: one pass over the terms that a visit touches."""

import numpy as np
from numpy.typing import NDArray

from lltk import Array, kernel
from lltk.numerics import NEGATIVE_BINOMIAL, NORMAL, observe, weigh_count

MIN_VARIANCE = 1e-8
_MAX_JOINT = 96  # the categories whose covariance a visit follows at once


@kernel
def filter_visit(
    mean: Array,
    covariance: Array,
    means: Array,
    variances: Array,
    X: Array,
    codes: NDArray[np.intp],
    y: Array,
    weight: Array,
    offset: Array,
    kind: int,
    evidence: Array,
    noise: Array,
) -> Array:
    """Learn the rows in place, and return the sum of each one's effects from before its label.

    `mean` and `covariance` are of the weights of X. `means` and `variances` are of the categories,
    which `codes` index. A category joins the joint belief when its row comes, and when that is
    full, all of them leave it.
    """
    (n, d), columns = X.shape, codes.shape[1]
    room = d + min(_MAX_JOINT, len(means)) + columns
    joint, P, gain = np.zeros(room), np.zeros((room, room)), np.zeros(room)
    place, held = np.zeros(len(means), np.intp), np.zeros(room, np.intp)  # place 0 is outside
    size, effects = d, np.zeros(n)
    for j in range(d):
        joint[j] = mean[j]
        for k in range(d):
            P[j, k] = covariance[j, k]
    for i in range(n):
        if size + columns > room:
            size = _release(joint, P, held, d, size, means, variances, place)
        for c in range(columns):
            code = codes[i, c]
            if code < 0:
                continue
            if place[code] == 0:
                for k in range(size):
                    P[size, k] = P[k, size] = 0.0
                joint[size], P[size, size] = means[code], variances[code]
                place[code], held[size] = size, code
                size += 1
            effects[i] += joint[place[code]]
        if y[i] != y[i]:
            continue

        score, variance = effects[i] + offset[i], 0.0
        for k in range(size):
            gain[k] = 0.0
        for j in range(d):
            score += X[i, j] * joint[j]
            for k in range(size):
                gain[k] += X[i, j] * P[j, k]
        for c in range(columns):
            for k in range(size if codes[i, c] >= 0 else 0):
                gain[k] += P[place[codes[i, c]], k]
        for j in range(d):
            variance += X[i, j] * gain[j]
        for c in range(columns):
            variance += gain[place[codes[i, c]]] if codes[i, c] >= 0 else 0.0
        slope, curvature = _observe(
            score, max(variance, 0.0), y[i], weight[i], kind, evidence, noise
        )
        for j in range(size):
            joint[j] += slope * gain[j]
            step = curvature * gain[j]
            for k in range(size):
                P[j, k] -= step * gain[k]
    _release(joint, P, held, d, size, means, variances, place)
    for j in range(d):
        mean[j] = joint[j]
        for k in range(d):
            covariance[j, k] = (P[j, k] + P[k, j]) / 2
    return effects


@kernel
def _release(
    joint: Array,
    P: Array,
    held: NDArray[np.intp],
    d: int,
    size: int,
    means: Array,
    variances: Array,
    place: NDArray[np.intp],
) -> int:
    """Take every category out of the joint belief, keeping its marginal. Return the size left."""
    for j in range(d, size):
        means[held[j]], variances[held[j]], place[held[j]] = joint[j], P[j, j], 0
    return d


@kernel
def _observe(
    score: float, variance: float, y: float, weight: float, kind: int, evidence: Array, noise: Array
) -> tuple[float, float]:
    """The slope and curvature of ln P(y) in the score's mean. The last two arguments learn y."""
    size = weigh_count(evidence, score, variance, y, weight) if kind == NEGATIVE_BINOMIAL else 1.0
    own = max(noise[0] / noise[1], MIN_VARIANCE) if kind == NORMAL else 1.0
    _, pull, precision = observe(kind, score, variance, y, weight / own, size)
    slope, curvature = pull / (1 + precision * variance), precision / (1 + precision * variance)
    if kind == NORMAL:
        noise[2] += 1
        kept = noise[2] / (noise[2] + 1)  # a row weighs as its number, so a poor start fades
        noise[0] = kept * noise[0] + (own * slope) ** 2 / weight
        noise[1] = kept * noise[1] + own * curvature / weight + weight - 1
    return slope, curvature
