"""The meta-updater `vote-sequential`."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import attrs
from attrs.validators import ge, gt, le, lt, optional

import lltk
from lltk import (
    Array,
    Certificate,
    Context,
    MetaUpdater,
    Oracle,
    OutOfLabels,
    QuestionPool,
    Step,
    Turn,
)
from lltk_certify.logistic import CLASS_LOSSES
from lltk_certify.questions.claims import ErrorClaim, RetrievalClaim
from lltk_certify.questions.search import rounds
from lltk_certify.streams.candidates import CandidateFitter
from lltk_certify.streams.search import ClassifierSearch, GaveUp, SearchState
from lltk_certify.streams.votes import Voter

_USUAL_PLAN = 20  # tasks, where neither a horizon nor a plan is given
_PLANNED_SHARE = 0.8  # of δ; the rest lasts for any number of later tasks
_UNRELATED_AFTER = 10  # bases with no cheap vote between them: votes are then distrusted


@lltk.state_type("lltk_vote.Electorate")
@attrs.frozen(eq=False)
class Bases:
    """What all tasks share.

    Attributes
    ----------
    voters
        The base hypotheses.
    wins
        The number of tasks that each kind of vote has certified.
    effort
        The effective size of the latest base's training set.
    drought
        The number of bases added since a vote last took less than half of that effort.
    """

    voters: tuple[Voter, ...] = ()
    wins: Mapping[str, int] = attrs.field(factory=dict)
    effort: float = 0.0
    drought: int = 0


@attrs.frozen
class VoteSequential(MetaUpdater):
    """Certify each task with few labels: by a vote of earlier tasks, or else by a new base.

    The loop is Pentina and Urner's, but a sequential test on fresh labels gives the certificate,
    so it holds for any learner.

    Parameters
    ----------
    epsilon, delta
        With probability 1 − δ, every certified task has an error of at most ε.
    horizon
        The number of tasks. No later one is certified.
    planned
        Where each task has a share of δ and there is no horizon, the first so many cost least.
    budget, task_budget
        The most labels for all tasks together, and for each.
    transfer
        If false, each task is learned alone.
    recall, precision
        For questions about one pool, what to certify in place of ε.
    """

    name = "vote-sequential"
    default_learner = "logistic"
    question_learner: ClassVar[str] = "bayes"
    default_loss = "zero-one"
    losses = CLASS_LOSSES
    example_runs = (
        {"meta": "vote-sequential:epsilon=0.3"},
        {"meta": "vote-sequential:epsilon=0.3,horizon=8,transfer=false", "learner": "bayes"},
    )

    epsilon: float = attrs.field(default=0.1, validator=[gt(0), lt(1)])
    delta: float = attrs.field(default=0.05, validator=[gt(0), lt(1)])
    horizon: int | None = attrs.field(default=None, validator=optional(ge(1)))
    planned: int | None = attrs.field(default=None, validator=optional(ge(1)))
    budget: int | None = attrs.field(default=None, validator=optional(ge(0)))
    task_budget: int | None = attrs.field(default=None, validator=optional(ge(0)))
    transfer: bool = True
    recall: float | None = attrs.field(default=None, validator=optional([gt(0), le(1)]))
    precision: float | None = attrs.field(default=None, validator=optional([gt(0), le(1)]))

    def share(self, number: int) -> float:
        """The part of δ for the task at this place, where δ is not recycled. They sum to δ."""
        if self.horizon is not None:
            return self.delta / self.horizon if number <= self.horizon else 0.0
        planned = self.planned or _USUAL_PLAN
        if number <= planned:
            return self.delta * _PLANNED_SHARE / planned
        return self.delta * (1 - _PLANNED_SHARE) * planned / (number * (number - 1))

    def for_tasks(self, count: int) -> Self:
        return attrs.evolve(self, planned=self.planned or count)

    def init(self, ctx: Context) -> Bases:
        return Bases()

    @staticmethod
    def resources(state: Bases, facts: Mapping[str, Any]) -> Mapping[str, int]:
        return {"bases": len(state.voters)}

    def predict(self, state: Bases, memory: SearchState | None, X: Array, ctx: Context) -> Array:
        if not (memory and memory.trial and memory.trial.passed):
            raise lltk.LltkError(f"{self.name} predicts only for a task that it has certified.")
        return memory.trial.candidate.scores(X, ctx)

    def certify(
        self, state: Bases, memory: SearchState | None, oracle: Oracle, ctx: Context
    ) -> Step:
        if self.recall or self.precision:
            raise lltk.UnmetNeed("Recall and precision are certified only with --questions.")
        oracle.limit(total=self.budget, task=self.task_budget)
        voters = state.voters if self.transfer else ()
        fitter = CandidateFitter(voters, state.wins, self.epsilon, ctx)
        share, unrelated = self.share(oracle.number), state.drought >= _UNRELATED_AFTER
        share = self.delta if share and oracle.trials else share
        memory = memory or SearchState()
        search = ClassifierSearch(oracle, fitter, self.epsilon, share, memory, unrelated)
        try:
            state, route = self._search(state, search)
            certificate = oracle.certificate(route, self.epsilon)
        except (GaveUp, OutOfLabels) as stop:
            certificate = Certificate(certified=False, reason=str(stop))
        facts = {"bases": len(state.voters), "tested_at": (self.epsilon, self.delta)}
        if trial := search.memory.trial:
            facts |= {"kind": trial.kind, "attempts": trial.attempt}
        return Step(state, search.memory, facts=facts, certificate=certificate)

    def certify_questions(
        self, memories: Mapping[str, Any], pool: QuestionPool, ctx: Context
    ) -> Iterator[Mapping[str, Turn]]:
        """Rounds in which all the questions about one pool advance, and vote for each other."""
        if any(limit is not None for limit in (self.horizon, self.budget, self.task_budget)):
            raise lltk.UnmetNeed("Questions take no horizon, budget or task_budget. Use --budget.")
        claim: ErrorClaim | RetrievalClaim = ErrorClaim(self.epsilon)
        if self.recall or self.precision:
            claim = RetrievalClaim(self.recall, self.precision)
        return rounds(memories, pool, claim, self.delta, self.transfer, ctx)

    def _search(self, state: Bases, search: ClassifierSearch) -> tuple[Bases, str]:
        """Run the search to a pass. Return the new state, and the route."""
        if not search.delta:
            raise GaveUp(
                f"It is past the horizon of {self.horizon} tasks, so it is not tested. "
                "A run with a larger horizon, or with none, would help."
            )
        unchanged = search.retest()
        trial = search.certify()
        if unchanged:
            return state, "base" if isinstance(trial.candidate, Voter) else "vote"
        if not isinstance(trial.candidate, Voter):
            wins = {**state.wins, trial.kind: state.wins.get(trial.kind, 0) + 1}
            drought = 0 if trial.effort < state.effort / 2 else state.drought
            return attrs.evolve(state, wins=wins, drought=drought), "vote"
        last = search.oracle.number == (self.horizon or self.planned)
        polish = self.transfer and not search.distrusts_votes and not last
        voter = search.polished(trial) if polish else trial.candidate
        return Bases((*state.voters, voter), state.wins, trial.effort, state.drought + 1), "base"
