"""Advance all questions side by side, a round at a time. This decides only what they cost."""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np
import scipy

from lltk import Array, Certificate, Context, QuestionPool, Turn, state_type
from lltk_certify.questions import trials, votes
from lltk_certify.questions.claims import Claim, Indices, Mask, delivered, too_unclear
from lltk_certify.questions.plans import Plan, QuestionOutlook
from lltk_certify.questions.trials import PoolTrial
from lltk_certify.wealth import recycled_level

_FEWEST_LABELS = 30  # before a first test
_SMALLEST_BATCH = 8
_GROWTH = 0.3  # a round adds this share to a question's training labels, and so does a failed test
_CHECKS = 0.15  # the share of a batch that is drawn at random, to see how good the answers are
_LABELS_TO_JUDGE = 80  # before a question may be called unlearnable
_LEAST_SKILL = 0.5  # how much more often a learnable question is a yes where it is predicted so
_USUAL_SLOPE, _USUAL_SPREAD = 2.0, 1.0  # the prior of the calibration that all questions share
_OWN_SPREAD = 0.35  # how far one question's slope strays from that, as a share


@state_type("lltk_vote.QuestionMemory")
@attrs.frozen(eq=False)
class QuestionMemory:
    """How far one question has come.

    Attributes
    ----------
    scores
        The latest score of each unlabelled row. A labelled row keeps the last from before its
        label, so those show how far the scores can be trusted.
    fitted
        How many labels there were at the last fit.
    tested
        How many of its labels went on tests that failed.
    due
        How many it must have chosen before its next test.
    checks
        The rows that were drawn at random among those with the same predicted answer.
    trial
        Its open trial, or the one that `passed`.
    """

    scores: Array
    fitted: int = 0
    tested: int = 0
    due: int = _FEWEST_LABELS
    checks: Indices = attrs.field(factory=lambda: np.empty(0, np.intp))
    trial: PoolTrial | None = None
    passed: bool = False


@attrs.define(eq=False)
class QuestionSearch:
    """The search over one pool. `memories` has an entry for each question."""

    pool: QuestionPool
    features: Array
    memories: dict[str, QuestionMemory]
    claim: Claim
    delta: float
    transfer: bool
    ctx: Context

    def round(self) -> dict[str, Turn]:
        """Judge the open tests; refit the other questions, rarest first; and test or train each."""
        turns = self._judge()
        lines, ready = self._calibrations(), dict[str, Plan]()
        chances = {name: self._chances(name, lines[name]) for name in self.memories}
        alpha = recycled_level(self.delta, max(0, self.pool.trials.failures() - len(self._open())))
        for name in sorted(self.memories, key=lambda name: chances[name].mean()):
            if self.memories[name].trial or name in self.pool.waiting | self.pool.stopped:
                continue
            ctx = self.ctx.child(list(self.memories).index(name)).child(self._paid(name))
            self._fit(name, votes.voters_for(name, chances) if self.transfer else [], ctx)
            chances[name] = self._chances(name, lines[name])
            outlook = self._outlook(name, lines[name])
            plan = outlook.cheapest_plan(self.claim, alpha, self._batch(name) // 2)
            left = np.sum(np.isnan(outlook.labels) & outlook.scope)
            owed = min(self.memories[name].due - self._asked(name), int(left))
            if not plan.training and owed <= 0 and plan.cost < math.inf:
                ready[name] = plan
            elif plan.cost == math.inf and self._out_of_reach(name, outlook, alpha):
                answers, failure = _signs(outlook.odds), too_unclear(outlook.labels)
                turns[name] = Turn(self.memories[name], answers=answers, certificate=failure)
            else:
                turns[name] = self._train(name, outlook, plan, owed, ctx.rng)
        safest_first = sorted(ready, key=lambda name: ready[name].risk)
        frozen = {
            name: trials.freeze(self.claim, ready[name], self.pool.labels[name], self._scope(name))
            for name in safest_first
        }
        for name, trial in trials.begin(frozen, self.pool).items():
            self._update(name, trial=trial)
        return turns | self._judge()

    def _judge(self) -> dict[str, Turn]:
        turns, open_ = {}, self._open()
        for name, verdict, alpha in trials.judge(open_, self.pool.labels, self.pool, self.delta):
            memory, trial, labels = self.memories[name], open_[name], self.pool.labels[name]
            if verdict is None:
                rows, forecast = trial.next_rows(labels, alpha), trial.forecast(labels, alpha)
                turns[name] = Turn(memory, rows, answers=trial.yes, forecast=forecast)
            elif verdict:
                turns[name] = self._certified(name, trial)
            else:
                drawn = trial.drawn(labels)
                self._update(
                    name,
                    trial=None,
                    checks=np.union1d(memory.checks, drawn),
                    tested=memory.tested + len(drawn),
                    due=self._asked(name) + round(_GROWTH * (memory.fitted - memory.tested)),
                )
        return turns

    def _certified(self, name: str, trial: PoolTrial) -> Turn:
        self._update(name, passed=True)
        labels, covered = self.pool.labels[name], self.pool.covered[name]
        answers = np.where(covered == 0, trial.yes, covered)
        rows, yes = len(answers), int(delivered(answers > 0, labels).sum())
        certificate = Certificate(
            certified=True,
            route="test" if trial.piles or covered.any() else "count",
            claim=self.claim.sentence(rows, yes),
            warning=self.claim.warning(rows, yes),
        )
        memory, checked = self.memories[name], trial.drawn(labels)
        return Turn(memory, answers=answers, certificate=certificate, checked=checked)

    def _fit(self, name: str, voters: list[Array], ctx: Context) -> None:
        memory, labels = self.memories[name], self.pool.labels[name]
        if name in self.pool.guesses:
            voters = [*voters, (self.pool.guesses[name] + 1) / 2]
        scores = votes.fitted_scores(self.features, voters, self.pool.hints.get(name), labels, ctx)
        earlier = memory.scores if memory.fitted else 0.0  # those were not the learner's
        self._update(name, scores=np.where(np.isnan(labels), scores, earlier))
        self._update(name, fitted=self._paid(name))

    def _train(
        self, name: str, outlook: QuestionOutlook, plan: Plan, owed: int, rng: np.random.Generator
    ) -> Turn:
        """Ask for the rows that would teach most, and for a few checks of each predicted answer."""
        count = min(self._batch(name), max(plan.training, owed, _SMALLEST_BATCH))
        memory = self.memories[name]
        unseen = rng.permutation(np.flatnonzero(np.isnan(outlook.labels) & outlook.scope))
        each = round(_CHECKS * count / 2) if memory.fitted >= _FEWEST_LABELS else 0
        yes = memory.scores[unseen] > 0
        checks = np.concatenate([unseen[yes][:each], unseen[~yes][:each]])
        self._update(name, checks=np.union1d(memory.checks, checks))
        rest = unseen[~np.isin(unseen, checks)]
        picked = votes.least_sure(self.features, outlook.odds, rest, count - len(checks))
        forecast = round(min(max(plan.cost, count, owed + sum(plan.draws)), len(unseen)))
        warning = None
        if not outlook.learnable:
            warning = (
                f"After {memory.fitted:,} labels the model is little better than guessing, and "
                f"certifying it may take {forecast:,} more. Reword it, or leave it out."
            )
        elif memory.fitted >= _LABELS_TO_JUDGE and forecast > len(unseen) * 3 / 4:
            warning = (
                f"After {memory.fitted:,} labels, {np.sum(outlook.labels > 0):,} of them yes, it "
                "seems that most rows will need a label. Weaken the claim, or leave it out."
            )
        return Turn(
            self.memories[name],
            np.concatenate([checks, picked]),
            answers=_signs(outlook.odds),
            forecast=forecast if memory.fitted >= _LABELS_TO_JUDGE else None,
            warning=warning,
        )

    def _outlook(self, name: str, line: tuple[float, float]) -> QuestionOutlook:
        memory, labels = self.memories[name], self.pool.labels[name]
        checked, yes = labels[memory.checks], memory.scores[memory.checks] > 0
        high, high_error = _share(checked[yes & (np.abs(checked) == 1)] > 0)
        low, low_error = _share(checked[~yes & (np.abs(checked) == 1)] > 0)
        skill = high - low + 1.5 * math.hypot(high_error, low_error)  # an upper bound
        learnable = memory.fitted < _LABELS_TO_JUDGE or skill > _LEAST_SKILL
        unclear = np.sum(checked == 0) / (len(checked) + _FEWEST_LABELS)
        odds = line[0] * memory.scores + line[1]
        return QuestionOutlook(odds, labels, learnable, float(unclear), self._scope(name))

    def _out_of_reach(self, name: str, outlook: QuestionOutlook, alpha: float) -> bool:
        """Whether even the fewest unclear rows that are likely are too many."""
        unclear, error = _share(outlook.labels[self.memories[name].checks] == 0)
        hopeful = attrs.evolve(outlook, unclear=max(0.0, unclear - 2 * error))
        return hopeful.cheapest_plan(self.claim, alpha, self._batch(name)).cost == math.inf

    def _calibrations(self) -> dict[str, tuple[float, float]]:
        """Each question's calibration, which starts from the median of all the questions'."""
        pairs = {name: (m.scores, self.pool.labels[name]) for name, m in self.memories.items()}
        slopes = [votes.calibration(*p, _USUAL_SLOPE, _USUAL_SPREAD)[0] for p in pairs.values()]
        usual = float(np.median(slopes)) if self.transfer else _USUAL_SLOPE
        spread = _OWN_SPREAD * max(usual, 1.0)
        return {name: votes.calibration(*pair, usual, spread) for name, pair in pairs.items()}

    def _chances(self, name: str, line: tuple[float, float]) -> Array:
        labels, odds = self.pool.labels[name], line[0] * self.memories[name].scores + line[1]
        return np.where(np.abs(labels) == 1, labels > 0, scipy.special.expit(odds))

    def _open(self) -> dict[str, PoolTrial]:
        return {
            name: memory.trial
            for name, memory in self.memories.items()
            if memory.trial and not memory.passed and name not in self.pool.stopped
        }

    def _paid(self, name: str) -> int:
        return int(np.sum(~np.isnan(self.pool.labels[name])))

    def _asked(self, name: str) -> int:
        """The labels that it chose. Others are welcome, but teach too little to replace these."""
        return self._paid(name) - self.pool.volunteered.get(name, 0)

    def _scope(self, name: str) -> Mask:
        scope: Mask = self.pool.covered[name] == 0
        return scope

    def _batch(self, name: str) -> int:
        trained = self._paid(name) - self.memories[name].tested
        return max(_SMALLEST_BATCH, round(_GROWTH * trained))

    def _update(self, name: str, **changes: Any) -> None:
        self.memories[name] = attrs.evolve(self.memories[name], **changes)


def _signs(odds: Array) -> Array:
    return np.where(odds > 0, 1, -1)


def _share(hits: Mask) -> tuple[float, float]:
    """The share of hits, by Jeffreys's prior, and its standard error."""
    share = (float(hits.sum()) + 0.5) / (len(hits) + 1)
    return share, math.sqrt(share * (1 - share) / (len(hits) + 1))
