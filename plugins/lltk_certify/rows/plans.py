"""Guess how many rows a claim will take, after each amount of training. No claim rests on it."""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs
import numpy as np

from lltk import Array, QuestionPool
from lltk_certify.questions.claims import (
    Claim,
    ErrorClaim,
    Indices,
    Inequality,
    Mask,
    beating_constants,
)
from lltk_certify.rows.trials import weights_of

_THRESHOLDS = (0.5, 0.35, 0.7)  # chances above which an answer may be yes
_TRUSTED = 5  # the model's own count of its errors weighs as much as so many that were seen
_CLEAR_ROWS = 40  # imagined ones, which keep an early share of unclear rows from being believed
_LEARNING_EXPONENT = 0.5  # the errors of unread rows are taken to fall as the rows read to this
_STAKES = np.array([0.1, 0.25, 0.45, 0.65, 0.85, 0.999])  # shares of its wealth that a test bets


@attrs.frozen(eq=False)
class Outlook:
    """What is believed of some answers that would be tested together.

    Attributes
    ----------
    answers, doubts
        Of shape (n, questions): the delivered answers, and the chance that each is wrong.
    labels, scope
        Of that shape too: the labels so far, and which answers the claim is about.
    unclear
        For each question, the share of the rows that a person cannot tell.
    guarded
        Whether the answers must also be shown to beat a constant one.
    """

    claim: Claim
    answers: Array
    doubts: Array
    labels: Array
    scope: Mask
    unclear: Array
    guarded: bool

    def inequalities(self, gain: float = 0.0) -> list[Inequality]:
        """What must hold, if reading adds so many yeses to the answers."""
        yes = max(round(np.sum(self.scope & (self.answers > 0)) + gain), 0)
        needed = self.claim.inequalities(int(self.scope.sum()), yes)
        return [*needed, beating_constants(self.answers)] if self.guarded else needed

    def draws(self, trained: Indices, read: int, alpha: float) -> list[float]:
        """The draws that each inequality takes at level α, after training on these rows too.

        `read` is the number of rows that were read so far.
        """
        unread = self.scope & np.isnan(self.labels)
        gain = -np.sum((unread * self.doubts * np.sign(self.answers))[trained])
        unclear = self.scope * (self.labels == 0) * 1.0
        unclear[trained] += unread[trained] * self.unclear
        unread[trained] = False
        learned = ((read + 1) / (read + 1 + len(trained))) ** _LEARNING_EXPONENT
        doubts, draws = np.minimum(self.doubts * learned + self.unclear, 1), []
        for inequality in self.inequalities(gain):
            weights = weights_of(inequality, self.answers)
            ceiling = inequality.ceiling - np.sum(weights * unclear)
            draws.append(_draws(weights * unread, doubts, ceiling, alpha))
        return draws


def outlooks_of(
    pool: QuestionPool,
    chances: Mapping[str, Array],
    checks: Indices,
    claim: Claim,
    *,
    guard: bool,
) -> list[Outlook]:
    """The outlook of the questions that have these `chances`, at each threshold worth a try.

    `checks` are the rows that were drawn at random.
    """
    labels = np.column_stack([pool.labels[name] for name in chances])
    chance = np.hstack(list(chances.values()))
    scope = np.column_stack([pool.covered[name] == 0 for name in chances])
    checked = labels[checks]
    unclear = np.sum(checked == 0, axis=0) / (len(checked) + _CLEAR_ROWS)
    if pool.options:
        ways = [(chance.argmax(axis=1)[:, None] + 1, 1 - chance.max(axis=1, keepdims=True))]
    else:
        cuts = _THRESHOLDS[: 1 if isinstance(claim, ErrorClaim) else None]
        ways = [(np.where(chance > c, 1, -1), np.abs((chance > c) - chance)) for c in cuts]
    outlooks = []
    for predicted, doubts in ways:
        told = np.nan_to_num(checked) != 0  # the random rows show how far the doubts are right
        wrong = np.sum(told & (checked != predicted[checks]))
        doubts = doubts * (wrong + _TRUSTED) / (np.sum(doubts[checks][told]) + _TRUSTED)
        answers = np.where(np.nan_to_num(labels) != 0, labels, predicted)
        guarded = guard and bool(scope.all()) and claim.passes_constants(answers)
        outlooks.append(Outlook(claim, answers, doubts, labels, scope, unclear, guarded))
    return outlooks


def _draws(weights: Array, doubts: Array, ceiling: float, alpha: float) -> float:
    """The draws that a pile takes under its best bet, or infinity if it would fail.

    A term is taken to be 0 or of one other size, with the mean and variance that the doubts give.
    """
    most = weights.sum(axis=1)
    if ceiling <= 0 or most.sum() < ceiling:
        return math.inf if ceiling <= 0 else 0.0
    rows, unit = np.count_nonzero(most), most.max()
    total, squares = np.sum(weights * doubts) + 1e-9, np.sum(weights**2 * doubts) + 1e-9
    feared = total + math.sqrt(squares)  # a failed test is dear
    if feared >= ceiling:
        return math.inf
    edge, size = min(ceiling / (rows * unit), 1 - 1e-9), min(squares / total / unit, 1.0)
    rate = min(feared / (rows * unit * size), 1.0)
    gains = [np.log1p(_STAKES * (edge - term) / (1 - edge)) for term in (0.0, size)]
    growth = float(np.max((1 - rate) * gains[0] + rate * gains[1]))
    return -rows * math.expm1((math.log(alpha) - 1) / (growth * rows)) if growth > 0 else math.inf
