"""The Kalman filter of the crossed model: one pass over the terms that a visit touches."""

from __future__ import annotations

import math
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.kernels import kernel

MIN_VARIANCE = 1e-8
_MAX_JOINT = 96  # the categories whose covariance a visit follows at once
_NEWTON_STEPS, _MAX_EXPONENT = 30, 200.0


class Link(IntEnum):
    """How a label depends on its score."""

    IDENTITY = 0  # a number
    LOGIT = 1  # a class, ±1
    LOG = 2  # a Poisson count, with normal noise in its logarithm


@kernel
def filter_visit(
    mean: Array,
    covariance: Array,
    means: Array,
    variances: Array,
    X: Array,
    codes: NDArray[np.intp],
    y: Array,
    link: int,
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

        score, variance = effects[i], 0.0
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
        slope, curvature = _observe(score, max(variance, 0.0), y[i], link, noise)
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
    score: float, variance: float, y: float, link: int, noise: Array
) -> tuple[float, float]:
    """The slope and curvature of ln P(y) in the score's mean. It updates the `noise` in place."""
    if link == Link.LOGIT:  # MacKay's approximation
        moderation = 1 / math.sqrt(1 + math.pi / 8 * variance)
        miss = 1 / (1 + math.exp(min(y * moderation * score, _MAX_EXPONENT)))
        return y * moderation * miss, moderation * moderation * miss * (1 - miss)
    own = max(noise[0] / noise[1], MIN_VARIANCE)
    total = variance + own
    slope, curvature = (y - score) / total, 1 / total
    if link == Link.LOG:  # Laplace's, by Newton's steps from above the mode
        mode = min(max(score, math.log(y + 1)), _MAX_EXPONENT)
        for _ in range(_NEWTON_STEPS):
            rate = math.exp(mode)
            mode += (y - rate - (mode - score) / total) / (rate + 1 / total)
        slope, curvature = (mode - score) / total, rate / (1 + rate * total)
    noise[2] += 1
    kept = noise[2] / (noise[2] + 1)  # a row weighs as its number, so a poor start fades
    noise[0] = kept * noise[0] + (own * slope) ** 2
    noise[1] = kept * noise[1] + own * curvature
    return slope, curvature
