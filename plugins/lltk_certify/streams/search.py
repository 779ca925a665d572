"""One task's search for a classifier that passes the test, buying as few labels as it can.

A certificate is true because of `_begin_test` and `_run_test` alone: the classifier is frozen
before its rows are drawn, and each attempt has its own share of δ. The rest, and every constant
here, decides only what to try and when, and so what it costs.
"""

import math
from collections.abc import Mapping
from typing import NoReturn

import attrs
import numpy as np

from lltk import Array, Oracle, OutOfLabels, Rows, Waiting, sign, state_type
from lltk_certify.streams.candidates import FIRST_ROWS, CandidateFit, CandidateFitter, LabelledRows
from lltk_certify.streams.votes import Classifier, Voter
from lltk_certify.wealth import FEWEST_ASKED, SequentialTest, recycled_level

# Buying labels. A batch has a least size, and grows by a share of the effort so far.
_BATCH, _PERSON_BATCH = (6, 0.25), (FEWEST_ASKED, 0.5)
_FEWEST_POOLED, _MOST_CELLS = 400, 10_000_000  # rows, and cells, that a batch is picked from
_FIRST_CHOICE, _LEAST_CHOICE, _MOST_CHOICE = 10, 6, 25  # rows pooled for each one picked
_RANDOM_SHARE, _MISFIT_RANDOM_SHARE = 0.1, 0.5  # of a batch: usually, and where nothing fits
_MISFIT = 0.2  # the training error above which a base does not fit
_POLISH = 1.8  # a certified base trains on, to this many times its effort
# Testing.
_PATIENCE = 8  # a test may take this many times as long as a faultless classifier would
_PATIENCE_USED = 0.7  # and begins only if it should pass within this share of that
_RETRY_EFFORT = 1.2  # a kind that failed is tested again at this many times the effort
_EXCESS_KEPT, _BATCH_COST = 0.7, 1.5  # what one more batch leaves of the excess, and costs a row
# Errors, as shares of ε: of a candidate worth training, of a hopeless base, and worth a last test.
_HOPEFUL, _HOPELESS, _LAST_HOPE = 0.8, 0.75, 0.9
# Rows, in units of 1/ε: to look for both classes, to judge an error by, and for a last test.
_CLASS_ROWS, _JUDGING_ROWS, _LAST_TEST_ROWS = 3, 5, 2000
_MOST_LABELS, _MORE_PER_COLUMN = 200, 4  # before giving up, in the same units
# Where ε follows the rarer class: its least value, and the labels in which to look for that class.
_LEAST_EPSILON, _CLASS_SEARCH = 0.001, 500


class GaveUp(Exception):
    """The search will not certify this task, for the reason in its message."""


@state_type("lltk_vote.Trial")
@attrs.frozen(eq=False)
class Attempt:
    """A frozen classifier and its test.

    Attributes
    ----------
    candidate, kind, effort
        The classifier, its kind as a `CandidateFit`, and the effective size of its training set.
    attempt
        The test's number among the task's, from 1.
    passed
        None while the test is unfinished.
    number
        The test's place in the log of all tasks' tests, where δ is recycled.
    """

    candidate: Classifier
    kind: str
    effort: float
    attempt: int
    test: SequentialTest
    passed: bool | None = None
    number: int | None = None


@state_type("lltk_vote.Progress")
@attrs.frozen(eq=False)
class SearchState:
    """A task's memory, from which a later visit can go on.

    Attributes
    ----------
    trial
        The latest attempt.
    failed
        The effort at which each kind of candidate last failed.
    reason, means
        Why the search gave up, and the numbers of voters and of rows that it had. It is not
        tried again until one of those changes.
    best
        If it ended uncertified, the best classifier that its labels gave.
    """

    trial: Attempt | None = None
    failed: Mapping[str, float] = attrs.field(factory=dict)
    reason: str | None = None
    means: tuple[int, int | None] | None = None
    best: Classifier | None = None


@attrs.define(eq=False)
class ClassifierSearch:
    """The search of one visit. `delta` is δ if that is recycled, or else the task's share of it.

    If it `distrusts_votes`, it follows one only where that has half the base's error. Given the
    `table` of rows, it lowers ε to where no constant answer passes.
    """

    oracle: Oracle
    fitter: CandidateFitter
    epsilon: float
    delta: float
    memory: SearchState
    distrusts_votes: bool
    table: Array | None = None
    _choice: int = _FIRST_CHOICE
    _largest: float = attrs.Factory(lambda search: search.epsilon, takes_self=True)

    def certify(self) -> Attempt:
        """The attempt that passed. If none does, raise `GaveUp` or the oracle's `OutOfLabels`."""
        if self.memory.reason and self.memory.means == self._means():
            raise GaveUp(self.memory.reason)
        trial = self.memory.trial
        if trial and trial.passed is None and self.oracle.resume(trial.attempt):
            self._run_test(trial)
        while not ((trial := self.memory.trial) and trial.passed):
            self.epsilon = self._largest
            self.oracle.require(self._test().fewest_draws())
            known = LabelledRows(*self.oracle.known())
            self._stop_if_unclear(known)
            if not len(pool := self._pool(known)):
                self._last_test(known)
            elif self._needs_random_rows(known):
                self.oracle.label(pool[: max(FIRST_ROWS - len(known), self._batch(known))])
            else:
                self._test_or_train(known, pool)
        return trial

    def retest(self) -> bool:
        """Test a classifier that passed on another oracle's rows, if any. Return if it passes."""
        trial = self.memory.trial
        if not (trial and trial.passed) or self.oracle.resume(trial.attempt):
            return False
        self.epsilon = trial.test.epsilon
        attempt = self.oracle.attempt_added()
        passed = self._begin_test(trial.candidate, trial.kind, trial.effort, 0, attempt)
        self.memory = SearchState(self.memory.trial)
        return passed

    def keep_best(self) -> None:
        """Remember the best classifier for the labels so far, though it is not certified."""
        if (known := LabelledRows(*self.oracle.known())).y.any():
            self.memory = attrs.evolve(self.memory, best=self._best(known).classifier)

    def polished(self, trial: Attempt) -> Voter:
        """A certified base, trained further so that later votes inherit less of its error."""
        while True:
            known = LabelledRows(*self.oracle.known())
            pool = self._pool(known)
            base = self.fitter.base(known, pool.X if len(pool) else known.X)
            if not len(pool) or known.effort >= _POLISH * trial.effort:
                return base.classifier
            try:
                self._train(known, pool, base, random_share=0.0)
            except Waiting:
                raise
            except OutOfLabels:
                return base.classifier

    def _test_or_train(self, known: LabelledRows, pool: Rows) -> None:
        """Test a vote if one is ready, else the base, or else buy labels for the better one."""
        candidates = self.fitter.votes(known, pool.X)
        if self.distrusts_votes or not any(self._ready_to_test(c, known) for c in candidates):
            base = self.fitter.base(known, pool.X)
            limit = base.error / 2 if self.distrusts_votes else math.inf
            candidates = [c for c in candidates if c.error < limit] + [base]
        if ready := next((c for c in candidates if self._ready_to_test(c, known)), None):
            self._begin_test(ready.classifier, ready.kind, known.effort, extra=2 * len(known))
            return
        self._aim(base.classifier)
        if self.epsilon <= _LEAST_EPSILON < self._largest and len(known) > _CLASS_SEARCH:
            why = f"After {len(known):,} labels, a constant answer seems as good as any predictor."
            self._give_up(why, "Give an epsilon if that is worth a certificate.")
        hopeful = [c for c in candidates if c.floor < _HOPEFUL * self.epsilon]
        if not hopeful and self._exceeds(base.floor, _HOPELESS * self.epsilon + base.excess, known):
            self._give_up(f"Even its training error is about {base.floor:.0%}.")
        if len(known) > (_MOST_LABELS + _MORE_PER_COLUMN * known.X.shape[1]) / self.epsilon:
            self._give_up(f"No predictor passed in {len(known):,} labels.")
        leader = min(hopeful or [base], key=lambda candidate: candidate.error)
        # Picked rows only confuse a learner that cannot fit them, and say little of its error.
        misfit = not hopeful or (leader is base and base.training_error > _MISFIT)
        self._train(known, pool, leader, _MISFIT_RANDOM_SHARE if misfit else _RANDOM_SHARE)

    def _aim(self, classifier: Classifier) -> bool:
        """Set the ε for this classifier, and return whether it rules out a constant answer.

        If a share s of its answers are of the rarer class and its error is below s/2, then more
        than s/2 of the labels are of each class.
        """
        if self.table is None:
            return True
        yes = int(np.sum(sign(classifier.scores(self.table, self.fitter.ctx)) > 0))
        half = (min(yes, len(self.table) - yes) - 0.5) / (2 * len(self.table))
        self.epsilon = min(self._largest, max(math.floor(1e4 * half) / 1e4, _LEAST_EPSILON))
        return half > _LEAST_EPSILON

    def _begin_test(
        self, classifier: Classifier, kind: str, effort: float, extra: float, attempt: int = 0
    ) -> bool:
        """Freeze a classifier, and test it with so many `extra` draws of patience."""
        attempt = attempt or self.oracle.attempt()
        test, log = self._test(attempt, extra), self.oracle.trials
        trial = Attempt(
            classifier, kind, effort, attempt, test, number=log.begin() if log else None
        )
        self.memory = SearchState(trial, self.memory.failed)
        return self._run_test(trial)

    def _run_test(self, trial: Attempt) -> bool:
        wrong: list[bool] = []
        if log := self.oracle.trials:  # tests that were open when it began may have passed since
            alpha = recycled_level(self.delta, log.failures(before=trial.number))
            trial = attrs.evolve(trial, test=attrs.evolve(trial.test, alpha=alpha))

        def mistakes(n: int) -> list[bool]:
            self.oracle.require(trial.test.fewest_draws(len(wrong), sum(wrong)))
            rows = self.oracle.draw(n, "test")
            predictions = sign(trial.candidate.scores(rows.X, self.fitter.ctx))
            wrong.extend(predictions != self.oracle.label(rows))
            return wrong[-n:]

        passed = trial.test.run(mistakes, in_bulk=self.oracle.waits)
        if passed and log and trial.number is not None:
            log.confirm(trial.number)
        failed = {} if passed else {**self.memory.failed, trial.kind: trial.effort}
        self.memory = SearchState(attrs.evolve(trial, passed=passed), failed)
        return passed

    def _test(self, attempt: int | None = None, extra: float = 0) -> SequentialTest:
        """The test of attempt j, by default the next, at a recycled level or at δ/(j(j + 1))."""
        attempt = attempt or (self.memory.trial.attempt + 1 if self.memory.trial else 1)
        alpha = self.delta / (attempt * (attempt + 1))
        if self.oracle.trials:
            alpha = recycled_level(self.delta, self.oracle.trials.failures())
        patience = _PATIENCE * -math.log(alpha) / self.epsilon + extra
        return SequentialTest(self.epsilon, alpha, math.ceil(patience))

    def _ready_to_test(self, candidate: CandidateFit[Classifier], known: LabelledRows) -> bool:
        """Whether more training would cost more labels than it would take off the test."""
        if known.effort < _RETRY_EFFORT * self.memory.failed.get(candidate.kind, 0):
            return False
        if not self._aim(candidate.classifier):
            return False
        test = self._test(extra=2 * len(known))
        draws = test.expected_draws(candidate.error)
        saving = draws - test.expected_draws(candidate.floor + _EXCESS_KEPT * candidate.excess)
        return draws < _PATIENCE_USED * test.patience and saving < _BATCH_COST * self._batch(known)

    def _train(
        self, known: LabelledRows, pool: Rows, leader: CandidateFit[Classifier], random_share: float
    ) -> None:
        """Label the rows that the leader is least sure of, and a share at random."""
        # The smaller the excess, the fewer rows lie near enough to the boundary to teach anything.
        self._choice = max(_LEAST_CHOICE, round(0.5 / max(leader.excess, 0.5 / _MOST_CHOICE)))
        batch = self._batch(known)
        random = int(self.fitter.ctx.rng.binomial(batch, random_share))
        picked = np.argsort(leader.margins[random:], kind="stable")[: batch - random]
        self.oracle.label(pool[:random] + pool[random:][picked])

    def _batch(self, known: LabelledRows) -> int:
        least, growth = _PERSON_BATCH if self.oracle.waits else _BATCH
        return max(least, round(growth * known.effort))

    def _pool(self, known: LabelledRows) -> Rows:
        batch, width = self._batch(known), known.X.shape[1]
        rows = min(max(_FEWEST_POOLED, self._choice * batch), _MOST_CELLS // max(width, 1))
        return self.oracle.unlabelled(max(rows, 2 * batch))

    def _needs_random_rows(self, known: LabelledRows) -> bool:
        """Whether to go on at random, so as to have two rows of each class."""
        rarer = min((known.y > 0).sum(), (known.y < 0).sum())
        return len(known) < FIRST_ROWS or (rarer < 2 and len(known) < _CLASS_ROWS / self.epsilon)

    def _last_test(self, known: LabelledRows) -> None:
        """With no row left to train on, give the best candidate a long test, or give up."""
        if not known.y.any():
            self._give_up("It has no labelled row to train on.", "More rows would help.")
        best = self._best(known)
        self._aim(best.classifier)
        hope = best.training_error < _LAST_HOPE * self.epsilon
        extra = _LAST_TEST_ROWS / self.epsilon
        if not (hope and self._begin_test(best.classifier, best.kind, known.effort, extra)):
            self._give_up(
                "No row is left to train on, and no predictor passed: the best gets "
                f"{best.training_error:.0%} of the {len(known):,} labelled rows wrong."
            )

    def _best(self, known: LabelledRows) -> CandidateFit[Classifier]:
        """The candidate that fits all the labels best."""
        whole = attrs.evolve(known, random=np.ones(len(known), bool))
        candidates = [*self.fitter.votes(whole, known.X), self.fitter.base(whole, known.X)]
        return min(candidates, key=lambda candidate: candidate.floor)

    def _stop_if_unclear(self, known: LabelledRows) -> None:
        share = (known.y[known.random] == 0).sum() / max(known.random.sum(), 1)
        if self._exceeds(share, self.epsilon, known):
            why = f"About {share:.0%} of its rows could not be told, and those count as errors."
            self._give_up(why, "A clearer question or a larger epsilon would help.")

    def _exceeds(self, share: float, limit: float, known: LabelledRows) -> bool:
        """Whether a share of the random rows is two standard errors above a limit."""
        n = int(known.random.sum())
        enough = n >= _JUDGING_ROWS / self.epsilon
        return enough and share - 2 * (share * (1 - share) / n) ** 0.5 > limit

    def _give_up(self, why: str, advice: str | None = None) -> NoReturn:
        learner = self.fitter.ctx.learner.name
        usual = f"A larger epsilon, better features or a learner other than {learner} may help."
        reason = f"{why} {advice or usual}"
        self.memory = attrs.evolve(self.memory, reason=reason, means=self._means())
        raise GaveUp(reason)

    def _means(self) -> tuple[int, int | None]:
        return len(self.fitter.voters), self.oracle.available
