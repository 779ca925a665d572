"""Every row's log-odds of a yes to every question. No claim rests on them.

There are three stages. A logistic model of the clues, such as a guess, gives each row a start. The
learner then fits each question on the rows' features. A second logistic model calibrates its
held-out scores, and lets the questions compete where they tend to exclude each other.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from lltk import Array, Context, QuestionPool, UnmetNeed
from lltk_certify.questions.votes import learner_fit, learner_scores

_SHARPNESS = 4.0  # the size of score that a prior of N(0, I) expects from the features
_FOLDS = 3
_FEWEST_FITTED = 10  # labels of a question, before the learner is fitted
_OWN_SPREAD = 0.35  # how far a question's weight strays from the shared one, as a share
_SURE = 4.0  # log-odds beyond which a rival's score says no more


class _Term(NamedTuple):
    """An input of shape (n, k), with the mean and the spread of its weight's prior."""

    values: Array
    mean: float
    spread: float


def chances_of(
    pool: QuestionPool, features: Array, transfer: bool, ctx: Context
) -> dict[str, Array]:
    """Each question's chances: of a yes (n, 1), or of each option of a choice (n, options)."""
    names, labels = tuple(pool.labels), np.column_stack(list(pool.labels.values()))
    if pool.options:
        signs = np.where(labels == np.arange(len(pool.options)) + 1, 1.0, -1.0)
        signs[np.nan_to_num(labels[:, 0]) == 0] = np.nan
        odds = _log_odds(pool, features, pool.options, signs, ctx)
        return {names[0]: scipy.special.softmax(odds, axis=1)}
    signs, chances = np.where(labels == 0, np.nan, labels), dict[str, Array]()
    for group in [names] if transfer else [(name,) for name in names]:
        own = signs[:, [names.index(name) for name in group]]
        odds = _log_odds(pool, features, group, own, ctx)
        chances.update(zip(group, scipy.special.expit(odds).T[..., None], strict=True))
    return chances


def _log_odds(
    pool: QuestionPool, features: Array, names: Sequence[str], signs: Array, ctx: Context
) -> Array:
    """The log-odds, of shape (n, k), for k questions or options.

    Parameters
    ----------
    features
        The shared features, of shape (n, d).
    names
        What the pool's clues call the k columns.
    signs
        Their labels, of shape (n, k): ±1, or NaN.
    """
    one, likeness = np.ones(signs.shape), _matrix(pool.hints, names, signs)
    likeness = (likeness - likeness.mean(axis=0)) / (likeness.std(axis=0) + 1e-12)
    lead = np.minimum(likeness - _rival(likeness), 1)
    mentions, guesses = (_matrix(clues, names, signs) for clues in (pool.mentions, pool.guesses))
    level = _Term(one, -3.0 if pool.hints else -1.0, 2.0)
    clues = [_Term(likeness, 1.5, 1.0), _Term(lead, 0.5, 1.0), _Term(mentions, 1.0, 2.0)]
    start = _combined([level, *clues, _Term(guesses, 1.5, 1.5)], signs)

    X = np.column_stack([_SHARPNESS * features, one[:, 0]])
    own = np.column_stack(
        [
            _held_out(_with_voters(X, signs, j), start[:, j], signs[:, j], ctx.child(j))
            for j in range(len(names))
        ]
    )
    rival = _rival(start + own) if len(names) > 1 else 0 * own
    terms = [_Term(one, 0.0, 1.0), _Term(start, 1.0, 0.3), _Term(own, 1.0, 0.5)]
    terms += [_Term(rival.clip(-_SURE, _SURE), 0.0, 0.3), _Term(scipy.special.expit(rival), 0, 1.0)]
    return _combined([*terms, _Term(mentions, 0.0, 1.0), _Term(guesses, 0.0, 0.5)], signs)


def _matrix(clues: Mapping[str, Array], names: Sequence[str], like: Array) -> Array:
    return np.column_stack([clues.get(name, np.zeros(len(like))) for name in names])


def _rival(scores: Array) -> Array:
    """For each cell, the highest score in its row's other columns, or its own if there is none."""
    ranked = np.sort(scores, axis=1)[:, -2:]
    return np.where(scores == ranked[:, -1:], ranked[:, :1], ranked[:, -1:])


def _with_voters(X: Array, signs: Array, column: int) -> Array:
    """The rows, with the labels of any question that is answered where this one is mostly not."""
    known = ~np.isnan(signs[np.isnan(signs[:, column])])
    voters = 2 * known.sum(axis=0) > len(known)
    return np.column_stack([X, np.nan_to_num(signs[:, voters])]) if voters.any() else X


def _held_out(X: Array, start: Array, signs: Array, ctx: Context) -> Array:
    """What the learner adds to the start. A labelled row's comes from a fit that left it out."""
    told, added = np.flatnonzero(~np.isnan(signs)), np.zeros((_FOLDS, len(X)))
    told = ctx.rng.permutation(told)
    folds, offset = np.arange(len(told)) % _FOLDS, ctx.learner.takes_offset
    for fold in range(_FOLDS if len(told) >= _FEWEST_FITTED else 0):
        rows = told[folds != fold]
        if offset or len(set(signs[rows])) > 1:
            fit = learner_fit(X, start, rows, signs, ctx)
            try:  # plain weights are quick, and leave all calibration to the last stage
                weights, intercept = ctx.linear_weights(fit)
                added[fold] = X @ weights + intercept
            except UnmetNeed:
                added[fold] = learner_scores(fit, X, start, ctx) - offset * start
    scores: Array = added.mean(axis=0)
    scores[told] = added[folds, told]
    return scores


def _combined(terms: Sequence[_Term], signs: Array) -> Array:
    """The most probable logistic model's log-odds. A weight has a shared part, and a column's."""
    terms = [term for term in terms if term.values.any()]
    read = ~np.isnan(signs).all(axis=1)
    inputs, y = np.stack([term.values[read] for term in terms]), np.nan_to_num(signs[read])
    means, spreads = np.array([(term.mean, term.spread) for term in terms]).T[..., None]

    def weights(theta: Array) -> Array:
        parts = theta.reshape(len(terms), -1)
        return np.asarray(means + spreads * (parts[:, :1] + _OWN_SPREAD * parts[:, 1:]))

    def objective(theta: Array) -> tuple[float, Array]:
        margins = y * np.einsum("trk,tk->rk", inputs, weights(theta))
        slopes = -spreads * np.einsum("trk,rk->tk", inputs, y * scipy.special.expit(-margins))
        gradient = np.column_stack([slopes.sum(axis=1), _OWN_SPREAD * slopes]).ravel()
        return float(np.logaddexp(0, -margins[y != 0]).sum() + theta @ theta / 2), gradient + theta

    start = np.zeros(len(terms) * (signs.shape[1] + 1))
    fit = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-5)
    parts = (term.values * weight for term, weight in zip(terms, weights(fit.x), strict=True))
    return sum(parts, np.zeros(signs.shape))
