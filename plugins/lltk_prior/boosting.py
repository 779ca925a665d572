"""`boosted-prior`: the learned prior, with boosted trees on its residuals as one more column."""

from __future__ import annotations

import attrs
import numpy as np
from attrs.validators import ge

from lltk import Array, Batch, Context, state_type
from lltk_prior.learned import LearnedPrior
from lltk_prior.meta import Expansion
from lltk_prior.priors import Prior
from lltk_prior.trees.boosting import Objective, boost
from lltk_prior.trees.forests import Forest
from lltk_prior.trees.growing import Binned

_FEWEST_ROWS = 40
_GROWTH = 1.25  # the trees are grown again when the labelled rows have grown by this factor
_MIN_WEIGHT = 0.04  # of a row with a confident class, whose working residual would be huge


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
    """Boost on the residuals."""
    sample = np.random.default_rng(0).permutation(sample)
    X, residuals, weights = sample[:, :-2], sample[:, -2], sample[:, -1]
    objective = Objective("real", residuals / (residuals.std() or 1.0), weights.copy())
    return boost(Binned.of(X), objective, np.zeros(len(X))).forest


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
        return Boosting(Forest.sum_of([]), np.empty((0, len(ctx.columns) + 2)), self.rows)
