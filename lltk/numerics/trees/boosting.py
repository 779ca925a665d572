"""Gradient boosting with cross-fitting: each row's score comes from trees that never saw it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lltk.core.arrays import Array, Indices, Mask
from lltk.core.parallel import spread
from lltk.numerics.trees.forests import Forest
from lltk.numerics.trees.growing import Binned

_FOLDS, _PATIENCE, _MOST_ROUNDS = 5, 12, 400
# Noisy labels need a few small steps, and precise ones a long way, so the rate rises each round.
_FIRST_RATE, _RATE_STEP = 0.09, 0.001
_MAX_SCORE, _MIN_CURVATURE = 30.0, 1e-6


class Objective(NamedTuple):
    """The loss of n rows of a `family`. Numbers are standardised, and classes are ±1."""

    family: str
    y: Array
    weight: Array

    def slopes(self, scores: Array) -> tuple[Array, Array]:
        """Each row's negative gradient and curvature, with its weight."""
        if self.family == "real":
            return self.weight * (self.y - scores), self.weight
        means = np.exp(scores.clip(-_MAX_SCORE, _MAX_SCORE))
        y, curvatures = self.y, means
        if self.family == "binary":
            y, means, curvatures = (y + 1) / 2, means / (1 + means), means / (1 + means) ** 2
        return self.weight * (y - means), self.weight * np.maximum(curvatures, _MIN_CURVATURE)

    def loss(self, scores: Array) -> float:
        """The total deviance."""
        if self.family == "real":
            return float(self.weight @ np.square(self.y - scores))
        if self.family == "binary":
            return float(2 * self.weight @ np.logaddexp(0.0, -self.y * scores))
        logs, means = (
            np.log(np.maximum(self.y, _MIN_CURVATURE)),
            np.exp(np.minimum(scores, _MAX_SCORE)),
        )
        return float(2 * self.weight @ (self.y * (logs - scores - 1) + means))


class Boosted(NamedTuple):
    """The mean of the folds' forests, each row's score out of its fold, and the loss saved."""

    forest: Forest
    scores: Array
    saved: float
    """As a share of the loss at the start."""


def boost(
    binned: Binned,
    objective: Objective,
    start: Array,
    groups: Indices,
    enough: float = 1.0,
    share: float = 0.8,
    leaves: int = 15,
) -> Boosted:
    """Boost from the scores `start`, until the loss out of the folds stalls, or `enough` is saved.

    Rows whose `groups` are equal stay in one fold. A tree may split a random `share` of the
    columns. With a small one, it seldom has both columns of an interaction.
    """
    rng, rows = np.random.default_rng(0), np.arange(len(start))
    folds = groups % _FOLDS
    scores = np.tile(start, (_FOLDS, 1))
    fitted, trees = [folds != fold for fold in range(_FOLDS)], list[Forest]()
    first = least = objective.loss(start)
    best, rounds, columns = start, 0, len(binned.columns)
    most = max(round(share * columns), 3)

    def grown(own: Array, kept: Mask, allowed: Mask) -> Forest:
        rate = _FIRST_RATE + _RATE_STEP * len(trees) / _FOLDS
        return binned.tree(np.column_stack(objective.slopes(own)), kept, allowed, rate, own, leaves)

    while (
        len(trees) < _FOLDS * min(rounds + _PATIENCE, _MOST_ROUNDS)
        and least >= (1 - enough) * first
    ):
        allowed = [rng.permutation(columns) < most for _ in fitted]
        trees += spread(grown, scores, fitted, allowed)
        if (loss := objective.loss(held_out := scores[folds, rows])) < least:
            least, best, rounds = loss, held_out, len(trees) // _FOLDS
    forest = Forest.sum_of(trees[: _FOLDS * rounds], 1 / _FOLDS)
    return Boosted(forest, best - start, 1 - least / first if first > 0 else 0.0)
