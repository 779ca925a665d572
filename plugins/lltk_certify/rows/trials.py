"""The test of frozen answers on whole rows. Every such certificate rests on this and the claims.

A claim is a few inequalities, each of which limits a weighted sum of the wrong answers. A row adds
a term to that sum, and the frozen answers bound the term, so each inequality is a pile to test.
"""

from __future__ import annotations

import math
from collections.abc import Iterable

import attrs
import numpy as np

from lltk import Array, state_type
from lltk_certify.questions.claims import Indices, Inequality, Mask
from lltk_certify.questions.trials import PATIENCE, PoolTrial
from lltk_certify.wealth import SequentialTest


@state_type("lltk_certify.RowPile")
@attrs.frozen(eq=False)
class RowPile:
    """Unread `rows`, in their order of draws, whose terms must sum to less than the `ceiling`.

    A row's term is the sum of the `weights` of its wrong answers, which is at most 1. The weights
    have shape (n, questions), and are 0 for an answer that was not left to test.
    """

    rows: Indices
    weights: Array
    ceiling: float
    expected: float  # draws; it decides only how many to ask for, and when to give up

    def test(self, alpha: float) -> SequentialTest:
        share, patience = self.ceiling / len(self.rows), math.ceil(PATIENCE * self.expected)
        return SequentialTest(share, alpha, patience, len(self.rows), fractions=True)

    def drawn(self, labels: Array) -> Indices:
        """The rows up to the first that lacks a label. A label further on has to wait its turn."""
        lacking = np.asarray((np.isnan(labels) & (self.weights > 0)).any(axis=1))
        return self.rows[: np.append(lacking[self.rows], True).argmax()]

    def terms(self, labels: Array, answers: Array) -> Array:
        """The term of each row that has been drawn."""
        rows = self.drawn(labels)
        terms: Array = (self.weights[rows] * (labels[rows] != answers[rows])).sum(axis=1)
        return np.minimum(terms, 1)


def weights_of(inequality: Inequality, answers: Array) -> Array:
    """What each answer would add to the inequality's sum, if it were wrong."""
    return np.where(answers > 0, inequality.on_yes, inequality.on_no)


def freeze(
    inequalities: Iterable[tuple[Inequality, float]], answers: Array, labels: Array, scope: Mask
) -> PoolTrial:
    """A trial of delivered answers, yet to begin. An inequality that counting proves is left out.

    Parameters
    ----------
    inequalities
        Each with the draws that it is expected to take.
    answers, labels, scope
        Of shape (n, questions): the answers, their labels, and which of them the claim is about.
    """
    piles = []
    for inequality, draws in inequalities:
        weights = scope * weights_of(inequality, answers)
        ceiling = inequality.ceiling - weights[labels == 0].sum()  # "cannot tell" is an error
        assert ceiling > 0, "no plan with a finite cost has more unclear answers than it allows"
        weights = weights * np.isnan(labels)
        most = weights.sum(axis=1)
        if most.sum() >= ceiling:
            unit, rows = most.max(), np.flatnonzero(most)
            piles.append(RowPile(rows, weights / unit, ceiling / unit, max(draws, 1.0)))
    return PoolTrial(answers.astype(np.int16), tuple(piles))
