"""Votes over the base hypotheses, and the choice among them by their evidence."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from lltk import Array, Context, LltkError, Predictor, sign, state_type
from lltk_certify.logistic import newton, penalised_loss

_SHARPNESS = {"signs": 6.0, "soft": 8.0, "raw": 15.0}
"""The kinds of vote, and the size of score that each one's prior expects.

A vote weighs its voters' signs, their scores through tanh, or their scores as they are.
"""
_SATURATION = 3.0  # a soft vote takes tanh of this many times each score
_COPY_ERROR = 0.02  # how often a voter is taken to be wrong on a task that is a copy of its own
_MOST_PASSES, _MOST_UPDATES = 20, 50_000  # in one fit of an online learner
_MOST_VOTERS = 32  # in one vote: those that agree or disagree most with the labels


@state_type("lltk_vote.Voter")
@attrs.frozen(eq=False)
class Voter:
    """A base hypothesis. Its scores are divided by `size`, their root mean square.

    Where the learner had only one class to learn from, `predictor` is that class.
    """

    predictor: Predictor | float
    size: float = 1.0

    @classmethod
    def fit(cls, X: Array, y: Array, ctx: Context) -> "Voter":
        if abs(y.sum()) == len(y):
            return cls(math.copysign(1.0, y.sum()))
        if ctx.learner.online() is ctx.learner:  # one online pass would waste the labels
            passes = int(np.clip(_MOST_UPDATES // len(y), 1, _MOST_PASSES))
            order = np.concatenate([ctx.rng.permutation(len(y)) for _ in range(passes)])
            X, y = X[order], y[order]
        return cls(ctx.fit(ctx.standard, X, y))

    def scores(self, X: Array, ctx: Context) -> Array:
        if isinstance(self.predictor, float):
            return np.full(len(X), self.predictor)
        scores = ctx.predict(self.predictor, X)
        if not np.isfinite(scores).all():
            raise LltkError(f"{ctx.learner} returned scores that are not finite.")
        return scores / self.size


@state_type("lltk_vote.Ballot")
@attrs.frozen(eq=False)
class WeightedVote:
    """A vote of one `kind`, with a weight for each voter and then one for a constant."""

    voters: tuple[Voter, ...]
    kind: str
    weights: Array

    def features(self, X: Array, ctx: Context) -> Array:
        return _vote_features(_voter_scores(self.voters, X, ctx), self.kind)

    def scores(self, X: Array, ctx: Context) -> Array:
        return self.features(X, ctx) @ self.weights


Classifier = WeightedVote | Voter


@attrs.frozen(eq=False)
class VoteFit:
    """A vote, the logarithm of its evidence, and a root of its weights' posterior covariance."""

    vote: WeightedVote
    evidence: float
    root: Array | None = None

    def margins(self, X: Array, ctx: Context) -> Array:
        """How many posterior standard deviations lie between each row and the other class."""
        features = self.vote.features(X, ctx)
        scores = np.abs(features @ self.vote.weights)
        spread = 1.0 if self.root is None else np.linalg.norm(features @ self.root, axis=1)
        margins: Array = scores / spread
        return margins


def _voter_scores(voters: Sequence[Voter], X: Array, ctx: Context) -> Array:
    """A column of scores for each voter."""
    return np.column_stack([voter.scores(X, ctx) for voter in voters])


def fit_votes(voters: Sequence[Voter], X: Array, y: Array, ctx: Context) -> dict[str, VoteFit]:
    """The best single voter, and a logistic vote of each kind."""
    scores = _voter_scores(voters, X, ctx)
    agreement = y @ sign(scores)
    nearest = np.argsort(-np.abs(agreement), kind="stable")[:_MOST_VOTERS]
    best = nearest[0]
    errors = (len(y) - abs(agreement[best])) / 2
    evidence = errors * math.log(_COPY_ERROR) + (len(y) - errors) * math.log1p(-_COPY_ERROR)
    single = WeightedVote(
        (voters[best],), "raw", np.array([math.copysign(1, agreement[best]), 0.0])
    )
    chosen = tuple(voters[i] for i in nearest)
    return {
        "single": VoteFit(single, evidence - math.log(2 * len(voters))),
        **{kind: _logistic_vote(chosen, kind, scores[:, nearest], y) for kind in _SHARPNESS},
    }


def _logistic_vote(voters: tuple[Voter, ...], kind: str, scores: Array, y: Array) -> VoteFit:
    """Laplace's approximation, under a Gaussian prior on the weights."""
    prior = np.full(len(voters) + 1, _SHARPNESS[kind] / math.sqrt(len(voters)))
    prior[-1] = _SHARPNESS[kind] / 2
    signed = _vote_features(scores, kind) * prior * y[:, None]
    theta, hessian = newton(signed)
    lower = np.linalg.cholesky(hessian)
    evidence = -penalised_loss(theta, signed)[0] - float(np.log(lower.diagonal()).sum())
    root = prior[:, None] * np.linalg.inv(lower).T
    return VoteFit(WeightedVote(voters, kind, theta * prior), evidence, root)


def _vote_features(scores: Array, kind: str) -> Array:
    if kind != "raw":
        scores = sign(scores) if kind == "signs" else np.tanh(_SATURATION * scores)
    return np.column_stack([scores, np.ones(len(scores))])
