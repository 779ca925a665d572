"""Ridge regressions, from which trees start and against which they are judged."""

from __future__ import annotations

import math

import numpy as np

from lltk import Array
from lltk.numerics import Objective

_RIDGE, _NEWTON_STEPS, _STEP_SHARES = 30.0, 6, (1.0, 0.4, 0.1, 0.0)
_KNOTS, _MOST_CURVED, _GLANCE = (0.1, 0.35, 0.65, 0.9), 20, 256  # quantiles, columns and rows
_LEAST_LEFT = 0.1  # of a row's variance, once its own leverage is taken out


def with_splines(X: Array) -> Array:
    """The rows, with linear splines of the first columns that have many values."""
    curved = [column for column in X.T if len(np.unique(column[:_GLANCE])) > len(_KNOTS)]
    hinges = [
        (column - knot).clip(*((0, None) if level > 0.5 else (None, 0)))
        for column in curved[:_MOST_CURVED]
        for level, knot in zip(_KNOTS, np.quantile(column, _KNOTS), strict=True)
    ]
    return np.column_stack([X, *hinges])


def best_level(objective: Objective, offset: Array) -> float:
    """The best constant score."""
    y, weight = objective.y, objective.weight
    if objective.family == "binary":
        return math.log(weight[y > 0].sum() / weight[y < 0].sum())
    return math.log(weight @ y / (weight @ np.exp(offset))) if objective.family == "count" else 0.0


def ridge(X: Array, objective: Objective, offset: Array) -> tuple[Array, Array]:
    """A ridge regression's weights, and each row's score as if it were fitted without that row."""
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    centre[0] = 0.0
    Z, penalty = (X - centre) / spread, np.append(1e-6, np.full(len(centre) - 1, _RIDGE))

    def cost(weights: Array) -> float:
        return objective.loss(Z @ weights + offset) + float(penalty @ np.square(weights))

    weights = np.append(best_level(objective, offset), np.zeros(len(centre) - 1))
    for _ in range(1 if objective.family == "real" else _NEWTON_STEPS):
        g, h = objective.slopes(Z @ weights + offset)
        covariance = np.linalg.inv((Z.T * h) @ Z + np.diag(penalty))
        step = covariance @ (Z.T @ g - penalty * weights)
        weights = min((weights + share * step for share in _STEP_SHARES), key=cost)
    g, h = objective.slopes(Z @ weights + offset)
    variances = ((Z @ covariance) * Z).sum(axis=1)
    apart = Z @ weights - variances * g / np.maximum(1 - h * variances, _LEAST_LEFT)
    weights /= spread
    weights[0] -= weights @ centre
    return weights, apart
