"""Bring what the baselines and the learners saved in format 1 up to date."""

from typing import Any

import numpy as np

from lltk import Array, Context, Gaussian, Hedge, Identity, Node, Predictor, Standardised, migration
from lltk.numerics import MODERATED, NEGATIVE_BINOMIAL, Likelihood
from lltk_basics.baselines import Alone, Pool, Pooled, Posteriors, _is_filtered

_RECALLED_COUNTS = 2000  # about as many as the evidence of one filter rests on


@migration("lltk_basics.Posterior", to_format=2)
def posterior(node: Node, root: Node) -> Gaussian:
    return Gaussian(node["mean"], node["root"], likelihood=Likelihood(MODERATED))


@migration("lltk_basics.CountPosterior", to_format=2)
def count_posterior(node: Node, root: Node) -> Gaussian:
    likelihood = Likelihood(NEGATIVE_BINOMIAL, node["evidence"])
    return Gaussian(node["mean"], node["root"], likelihood=likelihood)


@migration("lltk_basics.Standings", to_format=2)
def standings(node: Node, root: Node) -> Hedge:
    size, prior = len(node["behind"]), node.get("prior")
    prior = np.full(size, 1 / size) if prior is None else prior
    return Hedge(prior, node["behind"], node["rate"] or None, node["gap"])


@migration("lltk.Learned", to_format=2)
def pooled(node: Node, root: Node) -> Node:
    if not isinstance(node["ctx"].meta, Pooled):
        return node
    predictor = node["state"].build() if node["state"] else Identity()
    return node.evolve(state=Pool(predictor, predictor))


@migration("lltk.Learned", to_format=2)
def alone(node: Node, root: Node) -> Node:
    """Each task had a predictor or, in time, its place in one stack of posteriors."""
    ctx = node["ctx"]
    if not isinstance(ctx.meta, Alone):
        return node
    predictors = [memory and memory.build() for memory in node["memories"]]
    if stack := node["state"]:
        beliefs = map(Gaussian, stack["means"], stack["roots"])
        predictors = [Predictor(Identity(), belief, 1.0) for belief in beliefs]
    state = Likelihood.of(ctx.loss, moderated=True)
    if not _is_filtered(ctx):
        return node.evolve(state=state, memories=predictors)
    if state.kind == NEGATIVE_BINOMIAL:  # all tasks now share one dispersion
        evidence = sum((own.state.likelihood.evidence for own in predictors if own), state.evidence)
        state = Likelihood(state.kind, evidence / np.ceil(max(evidence[-1], 1) / _RECALLED_COUNTS))
    vectors = [own and _vector(own, ctx) for own in predictors]
    if not ctx.clock:
        return node.evolve(state=state, memories=vectors)
    d = len(ctx.columns)
    rows = np.array([np.full(d + d * d, np.nan) if own is None else own for own in vectors])
    stacked = Posteriors(state, rows[:, :d].copy(), rows[:, d:].reshape(-1, d, d).copy())
    return node.evolve(state=stacked, memories=[None] * len(vectors))


def _vector(predictor: Any, ctx: Context) -> Array:
    """The mean and the root of a posterior, over the columns themselves."""
    features, offset = np.eye(len(ctx.columns)), 0.0
    if isinstance(standard := predictor.representation, Standardised):
        features[0] -= standard.centre
        features, offset = features * standard.factor, standard.offset or 0.0
    mean = features @ predictor.state.mean * (predictor.unit or 1.0)
    mean[0] += offset
    return np.append(mean, features @ predictor.state.root)
