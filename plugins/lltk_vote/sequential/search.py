"""One task's search for a predictor that passes the test, buying as few labels as it can.

A certificate is true because of `_try` and `_finish` alone: the candidate is frozen before its
rows are drawn, and each attempt has its own share of δ. The rest decides what to try, and when.
"""

import math
from collections.abc import Mapping
from typing import NoReturn

import attrs
import numpy as np

from lltk import Oracle, OutOfLabels, Rows, sign, state_type
from lltk_vote.sequential.prospects import FIRST_ROWS, AnyProspect, Known, Scout
from lltk_vote.sequential.votes import Ballot, Voter
from lltk_vote.sequential.wealth import SequentialTest

_POLISH = 1.8  # a certified base trains on, to this many times its effort
_MOST_CELLS = 10_000_000  # in the unlabelled rows that one batch is picked from
_PATIENCE = 8  # a test may take this many times as long as a faultless predictor would


@state_type("lltk_vote.Trial")
@attrs.frozen(eq=False)
class Trial:
    """A frozen candidate, of some `kind` and trained with some `effort`, and its test."""

    candidate: Ballot | Voter
    kind: str
    effort: float
    attempt: int
    test: SequentialTest
    passed: bool | None = None


@state_type("lltk_vote.Progress")
@attrs.frozen(eq=False)
class Progress:
    """A task's latest trial, and the effort behind the last failure of each kind of candidate.

    A search that gave up has a `reason`, which stands while it has the same `means`.
    """

    trial: Trial | None = None
    failed: Mapping[str, float] = attrs.field(factory=dict)
    reason: str | None = None
    means: tuple[int, int | None] | None = None


@attrs.define(eq=False)
class Search:
    """The search of one visit. However it ends, a later one can go on from `progress`.

    `delta` is the task's share. A `wary` search follows a vote only if it is far ahead.
    """

    oracle: Oracle
    scout: Scout
    epsilon: float
    delta: float
    progress: Progress
    wary: bool
    _choice: int = 10  # unlabelled rows to look at for each one that is labelled

    def certify(self) -> Trial:
        """The trial that passed. If none does, raise `OutOfLabels` with the reason."""
        if self.progress.reason and self.progress.means == self._means():
            raise OutOfLabels(self.progress.reason)
        trial = self.progress.trial
        if trial and trial.passed is None and self.oracle.resume(trial.attempt):
            self._finish(trial)
        while not ((trial := self.progress.trial) and trial.passed):
            self.oracle.require(self._next_test(0).fewest_draws())
            known = Known(*self.oracle.known())
            self._stop_if_unclear(known)
            pool = self._pool(known)
            if not len(pool):
                self._last_try(known)
            elif self._too_few(known):
                self.oracle.label(pool[: max(FIRST_ROWS - len(known), self._batch(known))])
            else:
                self._try_or_train(known, pool)
        return trial

    def confirms(self) -> bool:
        """Whether a predictor that passed on another oracle's rows passes on this one's too."""
        trial = self.progress.trial
        if not (trial and trial.passed) or self.oracle.resume(trial.attempt):
            return False
        if not self._try(trial.candidate, trial.kind, trial.effort, extra=0):
            self.progress = Progress(self.progress.trial)
            return False
        return True

    def polished(self, trial: Trial) -> Voter:
        """A certified base, trained on so that later votes inherit less of its error."""
        while True:
            known = Known(*self.oracle.known())
            pool = self._pool(known)
            base = self.scout.base(known, pool.X if len(pool) else known.X)
            if not len(pool) or known.effort >= _POLISH * trial.effort:
                return base.candidate
            try:
                self._train(known, pool, base, random_share=0.0)
            except OutOfLabels:
                if self.oracle.waiting:
                    raise
                return base.candidate

    def _try_or_train(self, known: Known, pool: Rows) -> None:
        """Test a vote if one is ripe, else the base, or else buy labels for the more promising."""
        prospects = self.scout.votes(known, pool.X)
        if self.wary or not any(self._ripe(vote, known) for vote in prospects):
            base = self.scout.base(known, pool.X)
            prospects = [p for p in prospects if not self.wary or p.error < base.error / 2] + [base]
        for prospect in prospects:
            if self._ripe(prospect, known):
                self._try(prospect.candidate, prospect.kind, known.effort, extra=2 * len(known))
                return
        hopeful = [prospect for prospect in prospects if prospect.floor < 0.8 * self.epsilon]
        if not hopeful and self._clearly_above(
            base.floor, 0.75 * self.epsilon + base.excess, known
        ):
            self._give_up(f"Even its training error is about {base.floor:.0%}.")
        if len(known) > (200 + 4 * known.X.shape[1]) / self.epsilon:
            self._give_up(f"No predictor passed in {len(known):,} labels.")
        leader = min(hopeful or [base], key=lambda prospect: prospect.error)
        # Picked rows only confuse a learner that cannot fit them, and say little of its error.
        confused = not hopeful or (leader is base and self._error(base, known) > 0.2)
        self._train(known, pool, leader, random_share=0.5 if confused else 0.1)

    def _try(self, candidate: Ballot | Voter, kind: str, effort: float, extra: float) -> bool:
        """Freeze a candidate, and test it with this much `extra` patience."""
        attempt = self.oracle.attempt()
        test = self._test(attempt, extra)
        trial = Trial(candidate, kind, effort, attempt, test)
        self.progress = Progress(trial, self.progress.failed)
        return self._finish(trial)

    def _finish(self, trial: Trial) -> bool:
        wrong: list[bool] = []

        def mistakes(n: int) -> list[bool]:
            self.oracle.require(trial.test.fewest_draws(len(wrong), sum(wrong)))
            rows = self.oracle.draw(n, "test")
            predictions = sign(trial.candidate.scores(rows.X, self.scout.ctx))
            wrong.extend(predictions != self.oracle.label(rows))
            return wrong[-n:]

        passed = trial.test.run(mistakes, in_bulk=self.oracle.waits)
        failed = {} if passed else {**self.progress.failed, trial.kind: trial.effort}
        self.progress = Progress(attrs.evolve(trial, passed=passed), failed)
        return passed

    def _test(self, attempt: int, extra: float) -> SequentialTest:
        alpha = self.delta / (attempt * (attempt + 1))
        patience = _PATIENCE * -math.log(alpha) / self.epsilon + extra
        return SequentialTest(self.epsilon, alpha, math.ceil(patience))

    def _next_test(self, extra: float) -> SequentialTest:
        last = self.progress.trial
        return self._test(last.attempt + 1 if last else 1, extra)

    def _ripe(self, prospect: AnyProspect, known: Known) -> bool:
        """Whether more training would cost more labels than it would take off the test."""
        if known.effort < 1.2 * self.progress.failed.get(prospect.kind, 0):
            return False
        test = self._next_test(2 * len(known))
        now = test.expected_draws(prospect.error)
        later = test.expected_draws(prospect.floor + 0.7 * prospect.excess)
        return now < 0.7 * test.patience and now - later < 1.5 * self._batch(known)

    def _train(self, known: Known, pool: Rows, leader: AnyProspect, random_share: float) -> None:
        """Label the rows that the leader is least sure of, and a few at random."""
        self._choice = max(6, round(0.5 / max(leader.excess, 0.02)))  # a finer boundary needs more
        batch = self._batch(known)
        random = int(self.scout.ctx.rng.binomial(batch, random_share))
        picked = np.argsort(leader.margins[random:], kind="stable")[: batch - random]
        self.oracle.label(pool[:random] + pool[random:][picked])

    def _batch(self, known: Known) -> int:
        least, growth = (25, 0.5) if self.oracle.waits else (6, 0.25)
        return max(least, round(growth * known.effort))

    def _pool(self, known: Known) -> Rows:
        batch, width = self._batch(known), known.X.shape[1]
        rows = min(max(400, self._choice * batch), _MOST_CELLS // max(width, 1))
        return self.oracle.unlabelled(max(rows, 2 * batch))

    def _too_few(self, known: Known) -> bool:
        """Whether to go on at random, so as to have some rows of each class."""
        rarer = min((known.y > 0).sum(), (known.y < 0).sum())
        return len(known) < FIRST_ROWS or (rarer < 2 and len(known) < 3 / self.epsilon)

    def _last_try(self, known: Known) -> None:
        """With no row left to train on, test the best there is, patiently, or give up."""
        if not known.y.any():
            self._give_up("It has no labelled row to train on.", "More rows would help.")
        whole = attrs.evolve(known, random=np.ones(len(known), bool))
        prospects = [*self.scout.votes(whole, known.X), self.scout.base(whole, known.X)]
        best = min(prospects, key=lambda prospect: prospect.floor)
        error = self._error(best, known)
        worth, extra = error < 0.9 * self.epsilon, 2000 / self.epsilon
        if not (worth and self._try(best.candidate, best.kind, known.effort, extra)):
            self._give_up(
                f"No row is left to train on, and no predictor passed: the best gets {error:.0%} "
                f"of the {len(known):,} labelled rows wrong."
            )

    def _error(self, prospect: AnyProspect, known: Known) -> float:
        return float((sign(prospect.candidate.scores(known.X, self.scout.ctx)) != known.y).mean())

    def _stop_if_unclear(self, known: Known) -> None:
        share = (known.y[known.random] == 0).sum() / max(known.random.sum(), 1)
        if self._clearly_above(share, self.epsilon, known):
            self._give_up(
                f"About {share:.0%} of its rows could not be told, and those count as errors.",
                "A clearer question or a larger epsilon would help.",
            )

    def _clearly_above(self, share: float, limit: float, known: Known) -> bool:
        """Whether a share of the random rows is two standard errors above a limit."""
        rows = int(known.random.sum())
        return rows >= 5 / self.epsilon and share - 2 * (share * (1 - share) / rows) ** 0.5 > limit

    def _give_up(self, why: str, advice: str | None = None) -> NoReturn:
        learner = self.scout.ctx.learner.name
        advice = (
            advice
            or f"A larger epsilon, better features or a learner other than {learner} may help."
        )
        self.progress = attrs.evolve(self.progress, reason=f"{why} {advice}", means=self._means())
        raise OutOfLabels(self.progress.reason)

    def _means(self) -> tuple[int, int | None]:
        return len(self.scout.voters), self.oracle.available
