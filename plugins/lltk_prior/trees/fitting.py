"""Fit the shared score to a sample: the mean of two boosted models, neither of which sees the task.

One boosts from a ridge regression, beside the tasks' effects, and so suits tasks that differ. The
other boosts from a constant, and suits tasks whose differences the columns explain.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from lltk import Array, Curve, state_type
from lltk.numerics import Binned, Forest, Objective, Rows, boost
from lltk_prior.trees.heads import Heads, fit_heads
from lltk_prior.trees.ridges import best_level, ridge, with_splines

_QUANTILES, _DRAWS, _POINTS = 33, 3, 11  # of each column; rows for each; values on a curve
_LEAST_SAVED, _CHANCE_ROWS = 0.005, 20  # trees must save this share of the loss, and so many rows'
_LINK_SHARE = 0.4  # of that, for classes and counts: most of their loss is chance
_EAGER_SHARE = 0.2
_DEEP_LEAVES, _DEEP_SHARE = 31, 0.6  # two models of unlike shapes make a better mean


@state_type("lltk_prior.TreeFit")
@attrs.frozen(eq=False)
class TreeFit:
    """The shared score f = x·`weights` + the `forest`'s, in so many of the target's `unit`.

    Beyond the first and last of the columns' `quantiles` in the sample, f is flat. `saved` is the
    share of a simpler model's loss that the trees save on rows that they did not see: see `fit`.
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


class CrossFit(NamedTuple):
    """A fit, with parts of each row's score that were made without that row.

    `f` is the shared score, `effects` are its head's, and `simpler` is the simpler model's.
    """

    fit: TreeFit
    objective: Objective
    f: Array
    effects: Array
    simpler: Array


def fit(rows: Rows, family: str, *, eager: bool = False) -> CrossFit | None:
    """The fit to a sample, or None if trees save too little on top of a simpler model.

    That model has the same heads. For numbers it has additive curves, which the learned priors fit
    as well. They fit classes and counts only roughly, in one pass, so there it has straight lines.
    An `eager` fit is made at any sign that straight lines fall short.
    """
    origin, unit = (float(rows.y.mean()), float(rows.y.std())) if family == "real" else (0.0, 1.0)
    if not np.ptp(rows.y):
        return None
    objective, binned = Objective(family, (rows.y - origin) / unit, rows.weight), Binned.of(rows.X)
    level, folds = best_level(objective, rows.offset), rows.groups()

    def offsets_with_heads(f: Array) -> Array:
        return rows.offset + fit_heads(f, rows.offset, rows.tasks, objective)[1]

    straight, enough = ridge(rows.X, objective, rows.offset)[1], least_saved(objective)
    simpler = (
        ridge(with_splines(rows.X), objective, rows.offset)[1] if family == "real" else straight
    )
    tried, enough = (straight, _EAGER_SHARE * enough) if eager else (simpler, enough)
    if boost(binned, objective, tried + offsets_with_heads(tried), folds, enough).saved < enough:
        return None
    plain = boost(binned, objective, level + rows.offset, folds)
    offset = offsets_with_heads(level + plain.scores)
    weights, linear = ridge(rows.X, objective, offset)
    beside = boost(
        binned, objective, linear + offset, folds, share=_DEEP_SHARE, leaves=_DEEP_LEAVES
    )
    weights[0] += level
    f = (linear + beside.scores + level + plain.scores) / 2
    heads, effects = fit_heads(f, rows.offset, rows.tasks, objective)
    loss = objective.loss(f + rows.offset + effects)
    found = TreeFit(
        forest=Forest.sum_of([beside.forest, plain.forest], 1 / 2),
        weights=weights / 2,
        quantiles=np.quantile(rows.X, np.linspace(0, 1, _QUANTILES), axis=0, method="nearest"),
        unit=unit,
        origin=origin,
        heads=heads,
        saved=1 - loss / objective.loss(simpler + offsets_with_heads(simpler)),
    )
    return CrossFit(found, objective, f, effects, simpler)


def least_saved(objective: Objective) -> float:
    """The share of the loss that trees must save to be worth running."""
    share = 1.0 if objective.family == "real" else _LINK_SHARE
    return share * max(_LEAST_SAVED, _CHANCE_ROWS / len(objective.y))


def fit_residuals(rows: Rows, family: str) -> Forest:
    """Trees on what a ridge regression leaves. Numbers are in units of their spread."""
    y = (rows.y - rows.y.mean()) / (rows.y.std() or 1.0) if family == "real" else rows.y
    if not np.ptp(y):
        return Forest.sum_of([])
    objective = Objective(family, y, rows.weight)
    used = rows.X.compress(rows.X.any(axis=0), axis=1)  # spare columns would change the rounding
    linear = ridge(used, objective, rows.offset)[1]
    return boost(Binned.of(rows.X), objective, linear + rows.offset, rows.groups()).forest
