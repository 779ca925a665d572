"""The test of one question's frozen answers. Every certificate rests on this file and the claims.

Answers are frozen, and entered in the log of tests, before their order of draws is known. Each
pile of unlabelled rows then has a sequential test of "at most K are wrong". Errors that it finds
are corrected only after the verdict.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk import Array, QuestionPool, state_type
from lltk_certify.questions.claims import Claim, Indices, Mask, delivered
from lltk_certify.questions.plans import Plan
from lltk_certify.wealth import SequentialTest, recycled_level

PATIENCE = 4.0  # a test may take this many times as long as was expected
_FEWEST_DRAWS = 6  # in one round
_FIRST_DRAWS = 0.6  # the share of its expected draws that a test may ask for in its first round
_FEARED = 0.5  # the share of the error rate so far that a round's draws allow for

K = TypeVar("K")  # what names a trial: a question, or several


@state_type("lltk_vote.Pile")
@attrs.frozen(eq=False)
class Pile:
    """Unlabelled `rows`, in their order of draws, of which at most `allowed` may be wrong."""

    rows: Indices
    allowed: int
    expected: float  # draws; it decides only how many to ask for, and when to give up

    def test(self, alpha: float) -> SequentialTest:
        share, patience = (self.allowed + 1) / len(self.rows), PATIENCE * self.expected
        return SequentialTest(share, alpha, math.ceil(patience), len(self.rows))

    def drawn(self, labels: Array) -> Indices:
        """The rows up to the first that has no label. A label further on has to wait its turn."""
        unlabelled = np.append(np.isnan(labels[self.rows]), True)
        return self.rows[: unlabelled.argmax()]

    def terms(self, labels: Array, answers: Array) -> Array:
        """1 for each drawn row whose answer is wrong, and 0 for the others."""
        rows = self.drawn(labels)
        return np.asarray(labels[rows] != answers[rows], np.float64)


@state_type("lltk_vote.PoolTrial")
@attrs.frozen(eq=False)
class PoolTrial:
    """Frozen answers, which are positive for `yes`, and the `piles` that must all pass.

    `number` is its place in the log of tests, or None where counting alone proves the claim.
    """

    yes: NDArray[Any]
    piles: tuple[Any, ...]  # each a Pile, or a RowPile
    number: int | None = None

    def verdict(self, labels: Array, alpha: float) -> bool | None:
        """True if every pile passes at this level, False if one gives up, and otherwise None."""
        verdicts = [pile.test(alpha).verdict(pile.terms(labels, self.yes)) for pile in self.piles]
        return False if False in verdicts else all(verdicts) or None

    def next_rows(self, labels: Array, alpha: float) -> Indices:
        """The rows to label next: those that would pass, if few of them were wrong."""
        chosen = [np.empty(0, np.intp)]
        for pile in self.piles:
            test, wrong = pile.test(alpha), pile.terms(labels, self.yes)
            if test.verdict(wrong) is None:
                drawn = len(wrong)
                rate = _FEARED * wrong.sum() / max(drawn, 1)
                most = max(drawn, math.ceil(_FIRST_DRAWS * pile.expected), _FEWEST_DRAWS)
                count = max(test.draws_to_pass(wrong, rate, most), _FEWEST_DRAWS)
                chosen.append(pile.rows[drawn : drawn + count])
        return np.concatenate(chosen)

    def forecast(self, labels: Array, alpha: float) -> int:
        """About how many more labels it takes."""
        total = 0
        for pile in self.piles:
            test, wrong = pile.test(alpha), pile.terms(labels, self.yes)
            if test.verdict(wrong) is None:
                rate = (wrong.sum() + 1) / (len(wrong) + 4 / test.epsilon)  # at first, ε/4
                total += test.draws_to_pass(wrong, rate, test.patience)
        return total

    def drawn(self, labels: Array) -> Indices:
        """The rows that it has drawn so far."""
        return np.concatenate([np.empty(0, np.intp), *(pile.drawn(labels) for pile in self.piles)])


def freeze(claim: Claim, plan: Plan, labels: Array, scope: Mask) -> PoolTrial:
    """A trial of the plan's answers in `scope`, yet to begin. Counting may settle some piles."""
    yes, unlabelled = delivered(plan.yes, labels), np.isnan(labels)
    piles = []
    said, groups = yes & scope, [group & scope for group in claim.groups(yes)]
    limits = claim.limits(int(scope.sum()), said.sum(), (said & (labels != 1)).sum())[plan.split]
    for group, limit, draws in zip(groups, limits, plan.draws, strict=True):
        rows, allowed = np.flatnonzero(group & unlabelled), int(limit - np.sum(labels[group] == 0))
        assert allowed >= 0, "no plan with a finite cost has more unclear rows than it allows"
        if len(rows) > allowed:
            piles.append(Pile(rows, allowed, max(draws, 1.0)))
    return PoolTrial(np.where(yes, 1, -1).astype(np.int16), tuple(piles))


def begin(trials: Mapping[K, PoolTrial], pool: QuestionPool) -> dict[K, PoolTrial]:
    """Enter frozen trials in the log, in this order, and only then give them their draws.

    They share one fresh order of the rows, so that a person reads the same rows for all of them.
    """
    numbers = {name: pool.trials.begin() for name, trial in trials.items() if trial.piles}
    begun = dict(trials)
    for name, number in numbers.items():
        order, trial = pool.order(min(numbers.values())), trials[name]
        piles = (attrs.evolve(pile, rows=order[np.isin(order, pile.rows)]) for pile in trial.piles)
        begun[name] = PoolTrial(trial.yes, tuple(piles), number)
    return begun


def judge(
    trials: Mapping[K, PoolTrial], labels: Mapping[K, Array], pool: QuestionPool, delta: float
) -> Iterator[tuple[K, bool | None, float]]:
    """Each open trial's verdict, and the level for which to buy its next labels.

    Labels are bought as if the earlier open trials will pass. But a trial passes only at the level
    that counts them as failures, so it may have to wait for their verdicts.
    """
    hoped_for = 0
    for name, trial in sorted(trials.items(), key=lambda item: item[1].number or 0):
        if trial.number is None:
            yield name, True, delta
            continue
        own, failures = labels[name], pool.trials.failures(before=trial.number)
        hoped_level = recycled_level(delta, max(failures - hoped_for, 0))
        if name in pool.waiting:
            hoped_for += 1
        elif trial.verdict(own, recycled_level(delta, failures)):
            pool.trials.confirm(trial.number)
            yield name, True, hoped_level
        elif trial.verdict(own, hoped_level) is False:
            yield name, False, hoped_level
        else:
            hoped_for += 1
            yield name, None, hoped_level
