"""What Theorems 1 to 3 and equation (5) say of a run."""

from typing import Protocol, runtime_checkable

import attrs

from lltk import Bound, Context, Guarantee, Record, UnmetNeed
from lltk_vote.complexity import LabelPlan, votes_vc_dimension
from lltk_vote.vote import ground_dimension


@runtime_checkable
class _PlansLabels(Protocol):
    def plan_labels(self, vc_dimension: int, *, tasks: int, bases: int) -> LabelPlan: ...


class _VoteBound(Bound):
    """A bound for meta-updaters that size their samples by Theorem 1, and so can `plan_labels`."""

    example_runs = ({"meta": "vote:epsilon=0.5,horizon=8,dimension=1"},)

    def check(self, ctx: Context) -> None:
        super().check(ctx)
        _planner(ctx)


@attrs.frozen
class VoteError(_VoteBound):
    """The error of every task that `vote` certified (Theorem 1 of Pentina and Urner)."""

    name = "vote-error"

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        return Guarantee(
            quantity=f"largest error of a certified task, on {record.certified_rows()}",
            value=max(visit.facts["error_bound"] for visit in record.visits if visit.certified),
            assumptions=(
                "Each task's training rows are independent draws from those.",
                "The draws were not unlucky, which has probability at least 1 − delta.",
            ),
        )


@attrs.frozen
class VoteCapacity(_VoteBound):
    """The VC dimension of votes over any k members of the ground class (equation 5)."""

    name = "vote-capacity"

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        bases = _bases(record)
        quantity = f"VC dimension of the votes of any k = {bases} {ctx.ground.name}"
        return Guarantee(value=votes_vc_dimension(bases, ground_dimension(ctx)), quantity=quantity)


@attrs.frozen
class VoteLabels(_VoteBound):
    """The labels that `vote` uses in all, given its number of bases (Theorems 2 and 3)."""

    name = "vote-labels"

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        visits = record.visits
        if not all(visit.certified for visit in visits):
            raise UnmetNeed("The label counts assume realisable tasks, and one was not certified.")
        if set(record.facts("attempt")) != {1} or max(record.facts("task")) > len(visits):
            raise UnmetNeed("The label counts assume one attempt at each task, and none skipped.")
        return Guarantee(
            value=_plan(record, ctx).total,
            measured=sum(visit.labels for visit in visits),
            quantity=f"labels in all, for n = {len(visits)} tasks and k = {_bases(record)} bases",
        )


@attrs.frozen
class IsolationLabels(_VoteBound):
    """The labels that learning each of `vote`'s tasks alone would need, by the same Theorem 1."""

    name = "isolation-labels"

    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        return Guarantee(
            value=_plan(record, ctx).isolation,
            quantity="labels to learn each task alone, to the same epsilon and delta",
            assumptions=("Each task's labels come from a member of the ground class.",),
        )


def _bases(record: Record) -> int:
    if not (bases := max(int(visit.facts.get("bases", 0)) for visit in record.visits)):
        raise UnmetNeed("No task is certified.")
    return bases


def _plan(record: Record, ctx: Context) -> LabelPlan:
    tasks = len({visit.name for visit in record.visits})
    return _planner(ctx).plan_labels(ground_dimension(ctx), tasks=tasks, bases=_bases(record))


def _planner(ctx: Context) -> _PlansLabels:
    if not isinstance(ctx.meta, _PlansLabels):
        raise UnmetNeed(f"{ctx.meta.name} does not certify tasks by a VC bound, as vote does.")
    return ctx.meta
