"""The meta-updater `vote-sequential`."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import attrs
import numpy as np
from attrs.validators import ge, gt, in_, le, lt, optional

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
from lltk_certify.classifier import LinearClassifier
from lltk_certify.logistic import CLASS_LOSSES
from lltk_certify.questions.claims import Claim, ErrorClaim, RetrievalClaim
from lltk_certify.questions.features import shared_features
from lltk_certify.questions.search import QuestionMemory, QuestionSearch
from lltk_certify.rows.search import RowMemory, RowSearch
from lltk_certify.streams.candidates import CandidateFitter
from lltk_certify.streams.search import ClassifierSearch, GaveUp, SearchState
from lltk_certify.streams.votes import Voter

_USUAL_EPSILON = 0.1
_USUAL_SHARE = 0.8  # the recall and precision of questions, where no claim is given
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
        With probability 1 − δ, every certified task has an error of at most ε. By default ε is
        0.1, or less where a constant answer would pass that on a table.
    horizon
        The number of tasks. No later one is certified.
    planned
        Where each task has a share of δ and there is no horizon, the first so many cost least.
    budget, task_budget
        The most labels for all tasks together, and for each.
    transfer
        If false, each task is learned alone.
    recall, precision
        For questions about one pool, what to certify in place of ε. With none of the three, both
        are 0.8, and pooled.
    pooled
        Whether the questions share one claim, about all their answers together.
    ask
        "rows" asks every question of a row at once. "cells" asks for the fewest answers.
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

    epsilon: float | None = attrs.field(default=None, validator=optional([gt(0), lt(1)]))
    delta: float = attrs.field(default=0.05, validator=[gt(0), lt(1)])
    horizon: int | None = attrs.field(default=None, validator=optional(ge(1)))
    planned: int | None = attrs.field(default=None, validator=optional(ge(1)))
    budget: int | None = attrs.field(default=None, validator=optional(ge(0)))
    task_budget: int | None = attrs.field(default=None, validator=optional(ge(0)))
    transfer: bool = True
    recall: float | None = attrs.field(default=None, validator=optional([gt(0), le(1)]))
    precision: float | None = attrs.field(default=None, validator=optional([gt(0), le(1)]))
    pooled: bool = False
    ask: str = attrs.field(default="rows", validator=in_(("rows", "cells")))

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
        best = memory and (
            memory.trial.candidate if memory.trial and memory.trial.passed else memory.best
        )
        if not best:
            raise lltk.LltkError(f"{self.name} predicts only for a task that it has labels of.")
        return best.scores(X, ctx)

    def certify(
        self, state: Bases, memory: SearchState | None, oracle: Oracle, ctx: Context
    ) -> Step:
        if self.recall or self.precision or self.pooled:
            raise lltk.UnmetNeed("Recall, precision and pooled claims are only for questions.")
        epsilon = self.epsilon or _USUAL_EPSILON
        oracle.limit(total=self.budget, task=self.task_budget)
        voters = state.voters if self.transfer else ()
        fitter = CandidateFitter(voters, state.wins, epsilon, ctx)
        share, unrelated = self.share(oracle.number), state.drought >= _UNRELATED_AFTER
        share = self.delta if share and oracle.trials else share
        memory = memory or SearchState()
        search = ClassifierSearch(oracle, fitter, epsilon, share, memory, unrelated)
        search.table = None if self.epsilon else oracle.features()
        try:
            state, route = self._search(state, search)
            assert search.memory.trial
            certificate = oracle.certificate(route, search.memory.trial.test.epsilon)
        except (GaveUp, OutOfLabels) as stop:
            certificate = Certificate(certified=False, reason=str(stop))
            if not oracle.waiting:
                search.keep_best()
        facts = {"bases": len(state.voters), "tested_at": (epsilon, self.delta)}
        if trial := search.memory.trial:
            facts |= {"kind": trial.kind, "attempts": trial.attempt}
        return Step(state, search.memory, facts=facts, certificate=certificate)

    def rounds(
        self, memories: Mapping[str, Any], pool: QuestionPool, ctx: Context
    ) -> Iterator[Mapping[str, Turn]]:
        """Rounds in which all the questions about one pool advance, and learn from each other."""
        if any(limit is not None for limit in (self.horizon, self.budget, self.task_budget)):
            raise lltk.UnmetNeed(
                "For questions, the meta-updater takes no horizon, budget or task_budget. "
                "Limit the session's labels with `budget=`."
            )
        if pool.options and (self.recall or self.precision):
            raise lltk.UnmetNeed("A choice is certified by epsilon, not by recall or precision.")
        return self._rounds(memories, pool, ctx)

    def classifier(self, X: Array, yes: Array, ctx: Context) -> LinearClassifier:
        return LinearClassifier.fit(X, yes, ctx)

    def _rounds(
        self, memories: Mapping[str, Any], pool: QuestionPool, ctx: Context
    ) -> Iterator[Mapping[str, Turn]]:
        unclaimed = not (self.epsilon or self.recall or self.precision)
        claim: Claim = RetrievalClaim(self.recall, self.precision)
        if self.epsilon or pool.options:
            claim = ErrorClaim(self.epsilon or _USUAL_EPSILON)
        elif unclaimed:
            claim = RetrievalClaim(_USUAL_SHARE, _USUAL_SHARE)
        features = shared_features(pool.X, ctx.rng)
        search: QuestionSearch | RowSearch | None = None
        if self.ask == "cells" and not pool.options:  # claims for each imply the pooled one
            new = QuestionMemory(np.zeros(len(pool.X)))
            begun = {name: memory or new for name, memory in memories.items()}
            search = QuestionSearch(pool, features, begun, claim, self.delta, self.transfer, ctx)
        search = search or RowSearch(
            pool,
            features,
            {name: memory or RowMemory() for name, memory in memories.items()},
            claim,
            pooled=self.pooled or unclaimed,
            guard=unclaimed,
            delta=self.delta,
            transfer=self.transfer,
            ctx=ctx,
        )
        pooled = isinstance(search, RowSearch) and search.pooled and len(pool.labels) > 1
        measure = "pooled " * pooled + claim.measure
        facts = {"tested_at": (claim.shortfall, self.delta), "measure": measure}
        goal = claim.sentence(len(pool.X), 1, len(pool.labels) if pooled else 1)
        while True:
            turns = search.round().items()
            yield {name: attrs.evolve(turn, goal=goal, facts=facts) for name, turn in turns}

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
