"""Fit the shared score to a sample: the mean of two boosted models, neither of which sees the task.

One boosts from a ridge regression, beside the tasks' effects, and so suits tasks that differ. The
other boosts from a constant, and suits tasks whose differences the columns explain.
"""

from __future__ import annotations

import math
from functools import cached_property

import attrs
import numpy as np

from lltk import Array, Curve, state_type
from lltk.numerics import Binned, Forest, Objective, Rows, boost
from lltk_prior.trees.heads import Heads, fit_heads

_RIDGE, _NEWTON_STEPS, _STEP_SHARES = 30.0, 6, (1.0, 0.4, 0.1, 0.0)
_KNOTS, _MOST_CURVED, _GLANCE = (0.1, 0.35, 0.65, 0.9), 20, 256  # quantiles, columns and rows
_QUANTILES, _DRAWS, _POINTS = 33, 3, 11  # of each column; rows for each; values on a curve
_LEAST_LEFT = 0.1  # of a row's variance, once its own leverage is taken out
_LEAST_SAVED, _CHANCE_ROWS = 0.005, 20  # trees must save this share of the loss, and so many rows'
_LINK_SHARE = 0.4  # of that, for classes and counts: most of their loss is chance


@state_type("lltk_prior.TreeFit")
@attrs.frozen(eq=False)
class TreeFit:
    """The shared score f = x·`weights` + the `forest`'s, in so many of the target's `unit`.

    Beyond the first and last of the columns' `quantiles` in the sample, f is flat. `saved` is the
    share of the additive curves' loss that the trees save on rows that they did not see.
    """

    forest: Forest
    weights: Array
    quantiles: Array
    unit: float
    origin: float
    heads: Heads
    saved: float

    def scores(self, X: Array) -> Array:
        inside = np.minimum(np.maximum(X, self.quantiles[0]), self.quantiles[-1])
        linear: Array = np.einsum("ij,j->i", inside, self.weights)
        return linear + self.forest.scores(X)

    @cached_property
    def curves(self) -> dict[int, Curve]:
        """Each column's partial dependence (Friedman 2001), in the units of the scores.

        The sample may be gone, so the other columns are drawn from their quantiles, each by itself.
        """
        middle, rng = self.quantiles[1:-1], np.random.default_rng(0)
        drawn = rng.permuted(np.repeat(middle, _DRAWS, axis=0), axis=0)
        factor, found = self.unit * (1 + self.heads.shared[1]), {}
        for j in np.flatnonzero(np.ptp(self.quantiles, axis=0)).tolist():
            values = np.unique(column := self.quantiles[:, j])
            if len(values) > _POINTS:
                column = column[np.linspace(1, _QUANTILES - 2, _POINTS).round().astype(np.intp)]
                values = np.unique(column)
            else:  # the least and the greatest may be rare
                column = column[1:-1]
            counts = (values[:, None] == column).sum(axis=1)
            X, shares = np.tile(drawn, (len(values), 1)), counts / counts.sum()
            X[:, j] = values.repeat(len(drawn))
            scores = factor * self.scores(X).reshape(len(values), -1)
            scores -= shares @ scores
            importance = math.sqrt(shares @ np.square(scores).mean(axis=1))
            found[j] = Curve(
                importance, tuple(values.tolist()), tuple(scores.mean(axis=1).tolist())
            )
        return found


def fit(rows: Rows, family: str) -> TreeFit | None:
    """The fit to a sample, or None if trees add nothing to curves and the tasks' heads."""
    origin, unit = (float(rows.y.mean()), float(rows.y.std())) if family == "real" else (0.0, 1.0)
    if not np.ptp(rows.y):
        return None
    objective, binned = Objective(family, (rows.y - origin) / unit, rows.weight), Binned.of(rows.X)
    level, folds = _level(objective, rows.offset), rows.groups()
    linear = _ridge(_with_splines(rows.X), objective, rows.offset)[1]
    enough = max(_LEAST_SAVED, _CHANCE_ROWS / len(rows.y)) * (
        1 if family == "real" else _LINK_SHARE
    )
    additive = linear + rows.offset + fit_heads(linear, rows.offset, rows.tasks, objective)[1]
    if boost(binned, objective, additive, folds, enough).saved < enough:
        return None
    plain = boost(binned, objective, level + rows.offset, folds)
    offset = rows.offset + fit_heads(level + plain.scores, rows.offset, rows.tasks, objective)[1]
    weights, linear = _ridge(rows.X, objective, offset)
    beside = boost(binned, objective, linear + offset, folds)
    weights[0] += level
    f = (linear + beside.scores + level + plain.scores) / 2
    heads, effects = fit_heads(f, rows.offset, rows.tasks, objective)
    return TreeFit(
        forest=Forest.sum_of([beside.forest, plain.forest], 1 / 2),
        weights=weights / 2,
        quantiles=np.quantile(rows.X, np.linspace(0, 1, _QUANTILES), axis=0, method="nearest"),
        unit=unit,
        origin=origin,
        heads=heads,
        saved=1 - objective.loss(f + rows.offset + effects) / objective.loss(additive),
    )


def fit_residuals(rows: Rows, family: str) -> Forest:
    """Trees on what a ridge regression leaves. Numbers are in units of their spread."""
    y = (rows.y - rows.y.mean()) / (rows.y.std() or 1.0) if family == "real" else rows.y
    if not np.ptp(y):
        return Forest.sum_of([])
    objective = Objective(family, y, rows.weight)
    used = rows.X.compress(rows.X.any(axis=0), axis=1)  # spare columns would change the rounding
    linear = _ridge(used, objective, rows.offset)[1]
    return boost(Binned.of(rows.X), objective, linear + rows.offset, rows.groups()).forest


def _with_splines(X: Array) -> Array:
    """The rows, with linear splines of the first columns that have many values."""
    curved = [column for column in X.T if len(np.unique(column[:_GLANCE])) > len(_KNOTS)]
    hinges = [
        (column - knot).clip(*((0, None) if level > 0.5 else (None, 0)))
        for column in curved[:_MOST_CURVED]
        for level, knot in zip(_KNOTS, np.quantile(column, _KNOTS), strict=True)
    ]
    return np.column_stack([X, *hinges])


def _level(objective: Objective, offset: Array) -> float:
    """The best constant score."""
    y, weight = objective.y, objective.weight
    if objective.family == "binary":
        return math.log(weight[y > 0].sum() / weight[y < 0].sum())
    return math.log(weight @ y / (weight @ np.exp(offset))) if objective.family == "count" else 0.0


def _ridge(X: Array, objective: Objective, offset: Array) -> tuple[Array, Array]:
    """A ridge regression's weights, and each row's score as if it were fitted without that row."""
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    centre[0] = 0.0
    Z, penalty = (X - centre) / spread, np.append(1e-6, np.full(len(centre) - 1, _RIDGE))

    def cost(weights: Array) -> float:
        return objective.loss(Z @ weights + offset) + float(penalty @ np.square(weights))

    weights = np.append(_level(objective, offset), np.zeros(len(centre) - 1))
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
