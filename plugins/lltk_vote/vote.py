"""Algorithms 1 and 2 of Pentina and Urner (2016): try a vote, or else learn a base hypothesis."""

import logging
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from lltk import (
    Array,
    Certificate,
    Context,
    Identity,
    Learner,
    MetaUpdater,
    Oracle,
    Step,
    UnmetNeed,
    sign,
)
from lltk_vote.complexity import Schedule, deviation, error_bound, rows_needed
from lltk_vote.fitting import fit_vote
from lltk_vote.networks import Network

log = logging.getLogger("lltk.vote")

_CHEAPER = "vote-sequential needs far fewer, and a larger epsilon would help too."

Params = tuple[Any, ...]
"""The params of the base hypotheses, in the order in which they were learned."""


@attrs.frozen(eq=False)
class _Estimate:
    """A vote with these `weights` over these `bases`, and inequality (1)'s bound on its error."""

    route: str
    bases: Params
    weights: Array
    training_error: float
    error_bound: float


@attrs.frozen
class Vote(Schedule, MetaUpdater):
    """Certify each task by a majority vote, with the paper's sample sizes (Algorithms 1 and 2).

    The state is the base hypotheses. A task's memory is its vote's weights: one for each base
    hypothesis of its time, and then one for a constant voter.

    Parameters
    ----------
    epsilon, delta
        With probability 1 − δ, every certified task has an error of at most ε.
    horizon
        The number of tasks, n. No later one is certified.
    dimension
        A guess at the number of base hypotheses, k. Given n and k it runs Algorithm 1, and
        otherwise Algorithm 2.
    """

    default_learner = "erm"
    default_loss = "zero-one"
    losses = ("zero-one",)
    example_runs = (
        {"meta": "vote:epsilon=0.5,horizon=8,dimension=1"},
        {"meta": "vote:epsilon=0.5", "ground": "stumps"},
    )

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        if not (ctx.learner.proper or _fits_halfspaces(ctx)):
            raise UnmetNeed(
                "vote needs a proper learner, whose hypotheses are in the ground class, and "
                f"{ctx.learner.name} is not one. Use erm, or vote-sequential, which takes any."
            )
        ground_dimension(ctx)

    def init(self, ctx: Context) -> Params:
        return ()

    @staticmethod
    def resources(state: Params, facts: Mapping[str, Any]) -> Mapping[str, int]:
        return {"bases": len(state)}

    def certify(self, state: Params, memory: Array | None, oracle: Oracle, ctx: Context) -> Step:
        if self.horizon and oracle.number > self.horizon:
            return _uncertified(
                state,
                f"It is task {oracle.number:,}, and δ was shared among a horizon of "
                f"{self.horizon:,}. A new run with a longer horizon, or none, would help.",
            )
        task, attempt = oracle.number, oracle.attempt()
        delta = self.confidence(task, attempt)
        if state and task == 1:
            delta /= 2  # the first task's share is for one estimate, and it has come back for two
        for_vote = rows_needed(len(state) + 1, delta, self.vote_accuracy()) if state else 0
        for_base = rows_needed(ground_dimension(ctx), delta, self.base_accuracy(len(state) + 1))
        if shortage := _shortage(oracle, for_vote or for_base):
            raise UnmetNeed(shortage)
        first = f"{for_vote:,} labels for a vote and, if that fails, " if for_vote else ""
        log.info(f"Task {task:,} needs {first}{for_base:,} labels for a base.")

        facts: dict[str, Any] = {"task": task, "attempt": attempt, "delta": delta}
        if state:
            vote, facts["exact_vote"] = _learn_vote(state, for_vote, delta, oracle, ctx)
            if vote.error_bound <= self.epsilon:
                return self._certified(vote, facts, oracle)
            if shortage := _shortage(oracle, for_base):
                reason = f"No vote was good enough. For a base, {shortage}"
                return _uncertified(state, reason, facts)
        base = _learn_base(state, for_base, delta, oracle, ctx)
        if base.error_bound <= self.epsilon:
            return self._certified(base, facts, oracle)
        return _uncertified(
            state,
            f"The best of the {ctx.ground.name} that {ctx.learner.name} found has training error "
            f"{base.training_error:.3g}, which bounds its error only by {base.error_bound:.3g}. "
            "Another ground class, cleaner labels or a larger epsilon would help.",
            facts,
        )

    def predict(self, state: Params, memory: Array | None, X: Array, ctx: Context) -> Array:
        if memory is None:
            raise UnmetNeed("vote has no prediction for a task that it has not certified.")
        return _voters(state[: len(memory) - 1], X, ctx) @ memory

    def network(self, state: Params, memories: Mapping[str, Array | None], ctx: Context) -> Network:
        """The base hypotheses as a hidden layer, and each certified task's vote as an output."""
        if not ctx.ground.linear:
            raise UnmetNeed(f"Only halfspaces make a network, and the bases are {ctx.ground.name}.")
        outputs = {
            task: np.concatenate([vote[:-1], np.zeros(len(state) + 1 - len(vote)), vote[-1:]])
            for task, vote in memories.items()
            if vote is not None
        }
        return Network(np.reshape(state, (len(state), len(ctx.columns))), outputs)

    def _certified(self, estimate: _Estimate, facts: Mapping[str, Any], oracle: Oracle) -> Step:
        errors = {"training_error": estimate.training_error, "error_bound": estimate.error_bound}
        facts = {**facts, "bases": len(estimate.bases), **errors}
        certificate = oracle.certificate(estimate.route, self.epsilon)
        return Step(estimate.bases, estimate.weights, facts=facts, certificate=certificate)


def _uncertified(bases: Params, reason: str, facts: Mapping[str, Any] | None = None) -> Step:
    certificate = Certificate(certified=False, reason=reason)
    return Step(bases, None, facts={**(facts or {}), "bases": len(bases)}, certificate=certificate)


def _learn_vote(
    bases: Params, rows: int, delta: float, oracle: Oracle, ctx: Context
) -> tuple[_Estimate, bool]:
    """Lines 7 and 8 of Algorithm 1. Also whether the vote is proved to have the fewest errors."""
    X, y = _training_set(oracle, rows)
    signs = _voters(bases, X, ctx)
    weights, errors = fit_vote(signs, y)
    error = 1 - int(np.sum(sign(signs @ weights) == y)) / rows
    bound = error_bound(error, deviation(len(weights), delta, rows))
    return _Estimate("vote", bases, weights, error, bound), errors.exact


def _learn_base(bases: Params, rows: int, delta: float, oracle: Oracle, ctx: Context) -> _Estimate:
    """Lines 10 to 12. The paper trusts this fit, but inequality (1) checks it at no cost."""
    X, y = _training_set(oracle, rows)
    base = _fitted_member(X, y, ctx)
    error = 1 - int(np.sum(sign(ctx.ground.predict(base, X)) == y)) / rows
    bound = error_bound(error, deviation(ground_dimension(ctx), delta, rows))
    return _Estimate("base", (*bases, base), np.eye(len(bases) + 2)[-2], error, bound)


def _fitted_member(X: Array, y: Array, ctx: Context) -> Any:
    """The learner's classifier, as a member of the ground class."""
    predictor = ctx.fit(Identity(), X, y)
    if ctx.learner.proper:
        return ctx.learner.hypothesis(predictor.state, ctx)
    weights, intercept = ctx.linear_weights(predictor)
    return np.r_[weights[0] + intercept, weights[1:]]


def _fits_halfspaces(ctx: Context) -> bool:
    """Whether the learner is linear, a constant column takes its intercept, and any θ will do."""
    d = len(ctx.columns)
    if type(ctx.learner).linear_weights is Learner.linear_weights:
        return False
    if not (ctx.intercept and ctx.ground.linear and (ctx.ground.vc_dimension(d) or 0) >= d):
        return False
    try:
        _fitted_member(np.ones((1, d)), np.ones(1), ctx.child(0))
    except UnmetNeed:
        return False
    return True


def _training_set(oracle: Oracle, rows: int) -> tuple[Array, Array]:
    """Fresh rows and their labels, less any that a person could not tell, which are errors."""
    try:
        drawn = oracle.draw(rows, "train")
    except MemoryError:
        raise UnmetNeed(f"vote needs {rows:,} rows, too many for memory. {_CHEAPER}") from None
    y = oracle.label(drawn)
    return (drawn.X, y) if y.all() else (drawn.X[y != 0], y[y != 0])


def _voters(bases: Params, X: Array, ctx: Context) -> Array:
    """(h₁(x), …, hₖ(x), 1) for each row: the paper's hidden layer, and a constant voter."""
    return np.column_stack([*(sign(ctx.ground.predict(h, X)) for h in bases), np.ones(len(X))])


def ground_dimension(ctx: Context) -> int:
    """The VC dimension of the ground class, by which the samples are sized."""
    if (known := ctx.ground.vc_dimension(len(ctx.columns))) is None:
        raise UnmetNeed(f"vote needs a VC dimension, and {ctx.ground.name} declares none.")
    return max(known, 1)


def _shortage(oracle: Oracle, rows: int) -> str | None:
    if (available := oracle.available) is None or rows <= available:
        return None
    return f"vote needs {rows:,} labelled rows, and the table has {available:,} to draw. {_CHEAPER}"
