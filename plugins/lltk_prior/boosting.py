"""`boosted-prior`: the learned prior, with boosted trees on its residuals as one more column."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np
from attrs.validators import ge
from numpy.typing import NDArray

from lltk import Array, Batch, Context, Representation, kernel, state_type
from lltk_prior.learned import LearnedPrior
from lltk_prior.meta import Expansion
from lltk_prior.priors import Prior

_FEWEST_ROWS = 40
_LARGEST = 1e30  # scikit-learn's trees add up their inputs in single precision
_GROWTH = 1.25  # the trees are grown again when the labelled rows have grown by this factor
_MIN_WEIGHT = 0.04  # of a row with a confident class, whose working residual would be huge


@state_type("lltk_prior.Forest")
@attrs.frozen(eq=False)
class Forest(Representation):
    """Rows, with the sum of some regression trees as a last column.

    Each tree starts at one of the `roots`. A node's `links` are its column and its two children,
    and its value is its threshold; a leaf has the column −1, and its value is its score.
    """

    roots: NDArray[np.int32]
    links: NDArray[np.int32]
    values: Array

    @classmethod
    def of(cls, booster: Any) -> Forest:
        """The trees of a fitted `GradientBoostingRegressor`, without its starting constant."""
        roots, links, values = [0], [], []
        for tree in (estimator.tree_ for estimator in booster.estimators_[:, 0]):
            leaf = tree.children_left < 0
            children = roots[-1] + np.column_stack([tree.children_left, tree.children_right])
            links.append(np.column_stack([np.where(leaf, -1, tree.feature), children]))
            values.append(
                np.where(leaf, booster.learning_rate * tree.value.ravel(), tree.threshold)
            )
            roots.append(roots[-1] + tree.node_count)
        return cls(
            np.array(roots[:-1], np.int32), np.vstack(links, dtype=np.int32), np.hstack(values)
        )

    def __call__(self, X: Array) -> tuple[Array, None]:
        return np.column_stack([X, _descend(self.roots, self.links, self.values, X)]), None


@kernel
def _descend(roots: NDArray[np.int32], links: NDArray[np.int32], values: Array, X: Array) -> Array:
    scores = np.zeros(len(X))
    for root in roots:
        for i in range(len(X)):
            node = root
            while links[node, 0] >= 0:
                node = links[node, 1 if X[i, links[node, 0]] <= values[node] else 2]
            scores[i] += values[node]
    return scores


@state_type("lltk_prior.Boosting")
@attrs.frozen(eq=False)
class Boosting(Expansion):
    """A `forest`, and a uniform `sample` of the `seen` rows, each with its residual and weight."""

    forest: Forest
    sample: Array
    capacity: int
    seen: int = 0
    due: float = _FEWEST_ROWS
    mean: Array = attrs.field(factory=lambda: np.zeros(0))

    @property
    def added(self) -> int:
        return 1

    @property
    def columns(self) -> Forest:
        return self.forest

    def updated(self, batch: Batch, prior: Prior, ctx: Context) -> Boosting:
        sample, seen = self.sample, self.seen
        for rows, own in ctx.visits(batch):
            X, y = (part[rows][batch.labelled[rows]] for part in (batch.X, batch.y))
            linear = X @ self.mean if len(self.mean) else np.zeros(len(y))
            new = np.column_stack([X, *_working_residuals(linear, y, ctx.loss.classes)])
            sample, seen = _sampled(sample, seen, self.capacity, new, own.rng), seen + len(new)
        after = attrs.evolve(self, sample=sample, seen=seen)
        if not batch.closes:
            return after
        after = attrs.evolve(after, mean=prior.mean[:-1])
        if seen < self.due:
            return after
        return attrs.evolve(after, forest=_grow(sample), due=seen * _GROWTH)


def _sampled(
    sample: Array, seen: int, capacity: int, rows: Array, rng: np.random.Generator
) -> Array:
    """Reservoir sampling: the nth row takes a random place with probability capacity/n."""
    free = capacity - len(sample)
    places = rng.integers(seen + 1 + np.arange(len(rows)))[free:]
    sample, taken = np.vstack([sample, rows[:free]]), places < capacity
    sample[places[taken]] = rows[free:][taken]
    return sample


def _working_residuals(scores: Array, y: Array, classes: bool) -> tuple[Array, Array]:
    """What Newton's method would add to each score, and with what weight."""
    if not classes:
        return y - scores, np.ones(len(y))
    expected = np.tanh(scores / 2)
    weights = np.maximum(1 - expected * expected, _MIN_WEIGHT)
    return 2 * (y - expected) / weights, weights


def _grow(sample: Array) -> Forest:
    """Boost on the residuals. scikit-learn's faster histogram booster keeps its trees private."""
    from sklearn.ensemble import GradientBoostingRegressor

    X, residuals, weights = sample[:, :-2], sample[:, -2], sample[:, -1]
    booster = GradientBoostingRegressor(
        n_estimators=60,
        max_depth=None,
        max_leaf_nodes=12,
        min_samples_leaf=10,
        subsample=0.5,
        random_state=0,
    )
    X = X.clip(-_LARGEST, _LARGEST)
    return Forest.of(booster.fit(X, residuals / (residuals.std() or 1.0), weights))


@attrs.frozen
class BoostedPrior(LearnedPrior):
    """The learned prior, with boosted trees on its residuals. It keeps a sample of `rows` rows."""

    name = "boosted-prior"
    families = ("real", "binary")
    rows: int = attrs.field(default=4096, validator=ge(_FEWEST_ROWS))

    @property
    def retains_rows(self) -> bool:
        return True

    def _expansion(self, ctx: Context) -> Boosting:
        bare = Forest(np.empty(0, np.int32), np.empty((0, 3), np.int32), np.empty(0))
        return Boosting(bare, np.empty((0, len(ctx.columns) + 2)), self.rows)
