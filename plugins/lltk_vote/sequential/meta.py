"""The meta-updater `vote-sequential`."""

from collections.abc import Mapping

import attrs
from attrs.validators import ge, gt, lt, optional

from lltk import (
    Array,
    Certificate,
    Context,
    LltkError,
    MetaUpdater,
    Oracle,
    OutOfLabels,
    Step,
    state_type,
)
from lltk_vote.sequential.logistic import CLASS_LOSSES
from lltk_vote.sequential.prospects import Scout
from lltk_vote.sequential.search import Progress, Search
from lltk_vote.sequential.votes import Voter

_USUAL_PLAN = 20
_PLANNED_SHARE = 0.8  # of δ; the rest lasts for any number of later tasks
_DROUGHT = 10  # after this many bases in a row, the tasks are taken to be unrelated


@state_type("lltk_vote.Electorate")
@attrs.frozen(eq=False)
class Electorate:
    """The base hypotheses, and how many tasks each kind of vote has won.

    `effort` is what the latest base took to train, and `drought` counts the bases added since a
    vote last took less than half of that.
    """

    voters: tuple[Voter, ...] = ()
    wins: Mapping[str, int] = attrs.field(factory=dict)
    effort: float = 0.0
    drought: int = 0


@attrs.frozen
class VoteSequential(MetaUpdater):
    """Certify each task with few labels: by a vote of earlier tasks, or else by a new base.

    The loop is Pentina and Urner's, but a sequential test on fresh labels gives the certificate,
    so it holds for any learner. With probability 1 − `delta`, every certified task has an error
    of at most `epsilon`.

    No task past a `horizon` is certified. Without one the stream may go on for ever, and the
    first `planned` tasks are the cheapest. `budget` limits the labels of all tasks together, and
    `task_budget` those of each. Without `transfer`, each task is learned alone.
    """

    name = "vote-sequential"
    default_learner = "logistic"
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

    def share(self, number: int) -> float:
        """The part of δ that the task at this place may spend. The parts sum to at most δ."""
        if self.horizon is not None:
            return self.delta / self.horizon if number <= self.horizon else 0.0
        planned = self.planned or _USUAL_PLAN
        if number <= planned:
            return self.delta * _PLANNED_SHARE / planned
        return self.delta * (1 - _PLANNED_SHARE) * planned / (number * (number - 1))

    def init(self, ctx: Context) -> Electorate:
        return Electorate()

    def predict(self, state: Electorate, memory: Progress | None, X: Array, ctx: Context) -> Array:
        if not (memory and memory.trial and memory.trial.passed):
            raise LltkError(f"{self.name} predicts only for a task that it has certified.")
        return memory.trial.candidate.scores(X, ctx)

    def certify(
        self, state: Electorate, memory: Progress | None, oracle: Oracle, ctx: Context
    ) -> Step:
        oracle.limit(total=self.budget, task=self.task_budget)
        scout = Scout(state.voters if self.transfer else (), state.wins, self.epsilon, ctx)
        share, wary = self.share(oracle.number), state.drought >= _DROUGHT
        search = Search(oracle, scout, self.epsilon, share, memory or Progress(), wary)
        try:
            state, route = self._searched(state, search)
            certificate = oracle.certificate(route, self.epsilon)
        except OutOfLabels as stop:
            certificate = Certificate(certified=False, reason=str(stop))
        facts: dict[str, object] = {
            "bases": len(state.voters),
            "tested_at": (self.epsilon, self.delta),
        }
        if trial := search.progress.trial:
            facts |= {"kind": trial.kind, "attempts": trial.attempt}
        return Step(state, search.progress, facts=facts, certificate=certificate)

    def _searched(self, state: Electorate, search: Search) -> tuple[Electorate, str]:
        """The state after a successful search, and its route."""
        if not search.delta:
            raise OutOfLabels(
                f"It is past the horizon of {self.horizon} tasks, so no share of δ is left for it. "
                "A run with a larger horizon, or with none, would help."
            )
        confirmed = search.confirms()
        trial = search.certify()
        if confirmed:
            return state, "base" if isinstance(trial.candidate, Voter) else "vote"
        if not isinstance(trial.candidate, Voter):
            wins = {**state.wins, trial.kind: state.wins.get(trial.kind, 0) + 1}
            drought = 0 if trial.effort < state.effort / 2 else state.drought
            return attrs.evolve(state, wins=wins, drought=drought), "vote"
        last = search.oracle.number == (self.horizon or self.planned)
        polish = self.transfer and not search.wary and not last
        voter = search.polished(trial) if polish else trial.candidate
        voters = (*state.voters, voter)
        return Electorate(voters, state.wins, trial.effort, state.drought + 1), "base"
