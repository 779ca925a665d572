"""How a learner that keeps its own state starts from a prior, and keeps up as the prior moves."""

from __future__ import annotations

from typing import NamedTuple

import attrs

from lltk import Array, Context, Gaussian, Predictor, Representation, state_type

_FEW_ROWS = 8  # a learner that has seen no more loses little by starting afresh


class Posterior(NamedTuple):
    """One task's weights, given its `rows` so far."""

    mean: Array
    """The expected weights of the columns themselves."""
    representation: Representation
    """The posterior as the prior of a learner that starts afresh."""
    rows: float
    belief: Gaussian | None = None
    """The posterior of the weights of the `prior`'s features, in multiples of the `unit`."""
    prior: Representation | None = None
    unit: float | None = None


@state_type("lltk_prior.Shifted")
@attrs.frozen(eq=False)
class Shifted(Representation):
    """The `base` representation, with `columns`(x)·`weights` added to its offset."""

    base: Representation
    columns: Representation
    weights: Array

    def __call__(self, X: Array) -> tuple[Array, Array]:
        features, offset = self.base(X)
        return features, self.columns(X)[0] @ self.weights + (0.0 if offset is None else offset)


def learner_start(
    kept: Predictor | None, columns: Representation, now: Posterior, before: Posterior, ctx: Context
) -> tuple[Representation | Predictor, bool]:
    """Where a learner goes on from under a new prior, and whether its state must then be kept.

    It may `follow` the prior. If not, a task with few rows starts afresh from its posterior.
    Any other keeps its state and features, and its offset moves as far as the posterior mean did.
    """
    if now.belief and now.prior:
        state = ctx.learner.online().follow(kept and kept.state, now.belief, ctx)
        if state is not None:
            followed = Predictor(columns.then(now.prior), state, now.unit)
            return followed, not isinstance(state, Gaussian)
    if not kept or now.rows <= _FEW_ROWS:
        return columns.then(now.representation), True
    base, shift = kept.representation, now.mean - before.mean
    if isinstance(base, Shifted):
        shift, base = shift + base.weights, base.base
    return attrs.evolve(kept, representation=Shifted(base, columns, shift)), True
