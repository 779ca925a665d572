"""`alone` with the default learner, for all the tasks of a period at once."""

from __future__ import annotations

import attrs
import numpy as np

from lltk import Array, Batch, Context, padded, state_type
from lltk_basics.bayes import Bayes

MOST_COLUMNS = 48
"""Wider rows are learned task by task."""


@state_type("lltk_basics.StackedPosteriors")
@attrs.frozen(eq=False)
class StackedPosteriors:
    """Each task's ridge regression on the encoded columns: w ~ N(mean, root·rootᵀ)."""

    means: Array
    roots: Array

    @staticmethod
    def suit(ctx: Context) -> bool:
        """Whether they give what the context's learner would."""
        numbers = ctx.loss.name in ("square", "absolute")
        return numbers and ctx.learner == Bayes() and len(ctx.columns) <= MOST_COLUMNS

    @classmethod
    def empty(cls, d: int) -> StackedPosteriors:
        return cls(np.zeros((0, d)), np.zeros((0, d, d)))

    def predict(self, batch: Batch, ctx: Context) -> Array:
        means = padded(self.means, len(self.means) + 1)
        means[-1, 0] = ctx.scale.offset or 0.0
        own = means.take(np.minimum(batch.numbers, len(self.means)), axis=0)
        return np.asarray(np.einsum("ij,ij->i", batch.X, own))

    def updated(self, batch: Batch, ctx: Context) -> StackedPosteriors:
        known, scale = len(self.means), ctx.scale
        means, roots = (padded(part, batch.numbers[-1] + 1) for part in (self.means, self.roots))
        # A new task starts from N(0, I) on the standardised columns.
        means[known:, 0] = scale.offset or 0.0
        roots[known:] = np.diag(scale.factor)
        roots[known:, 0] -= scale.centre * scale.factor

        counts = np.diff(batch.starts, append=len(batch.y))
        for turn in range(counts.max()):  # Potter's update, with one row of each task
            rows = batch.starts[counts > turn] + turn
            tasks = slice(None) if len(rows) == len(means) else batch.numbers[rows]
            X, mean, root = batch.X.take(rows, axis=0), means[tasks], roots[tasks]
            seen = np.einsum("ij,ijk->ik", X, root)
            gain, kept = (
                np.einsum("ijk,ik->ij", root, seen),
                1 / (1 + np.einsum("ik,ik->i", seen, seen)),
            )
            errors = batch.y[rows] - np.einsum("ij,ij->i", X, mean)
            means[tasks] = mean + gain * (kept * errors)[:, None]
            root -= np.einsum("ij,ik->ijk", gain * (kept / (1 + np.sqrt(kept)))[:, None], seen)
            roots[tasks] = root
        return StackedPosteriors(means, roots)
