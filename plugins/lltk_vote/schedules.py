"""How Algorithms 1 and 2 share out δ and ε, and the labels that this costs."""

import attrs
from attrs.validators import ge, gt, lt, optional

from lltk import LltkError
from lltk_vote.complexity import rows_needed


@attrs.frozen(kw_only=True)
class LabelPlan:
    """The most labels for one `base` hypothesis, for one `vote`, and for all tasks in `total`.

    `isolation` is the total for learning each task alone to the same ε and δ, by the same bound.
    """

    base: int
    vote: int
    total: int
    isolation: int


@attrs.frozen
class Schedule:
    """Algorithm 1's parameters if `horizon` (n) and `dimension` (k) are given, or Algorithm 2's.

    Tasks and base hypotheses are counted from 1.
    """

    epsilon: float = attrs.field(default=0.1, validator=[gt(0), lt(1)])
    delta: float = attrs.field(default=0.05, validator=[gt(0), lt(1)])
    horizon: int | None = attrs.field(default=None, validator=optional(ge(1)))
    dimension: int | None = attrs.field(default=None, validator=optional(ge(1)))

    def confidence(self, task: int, attempt: int = 1) -> float:
        """δ′ or δᵢ: the chance of failure that each of this task's two estimates may have.

        The paper has only first attempts. A certificate rests on inequality (1) alone, which fails
        with half this chance, so later attempts share the other half: Σ 1/(j(j − 1)) = 1.
        """
        if self.horizon and self.dimension:
            first = self.delta / (2.0 * self.horizon)
        else:
            first = self.delta / (2 if task == 1 else 4 ** (_log2(task) + 1))
        return first / max(1, int(attempt) * (int(attempt) - 1))

    def base_accuracy(self, base: int) -> float:
        """ε′: the deviation to which this base hypothesis is learned."""
        if self.horizon and self.dimension:
            return self.epsilon / (8.0 * self.dimension)
        return self.epsilon / (16 * 4.0 ** _log2(base))

    def vote_accuracy(self) -> float:
        """The deviation to which a vote is learned."""
        return self.epsilon / 40

    def plan_labels(
        self,
        vc_dimension: int,
        *,
        tasks: int | None = None,
        bases: int | None = None,
        constant_voter: bool = True,
    ) -> LabelPlan:
        """The label counts of Theorem 2 or 3, for `tasks` tasks of which `bases` need a base.

        Those default to the horizon and the dimension. The counts hold wherever in the stream the
        bases come: votes are dearest when they come first, and bases when they come last.
        """
        tasks, bases = int(tasks or self.horizon or 0), int(bases or self.dimension or 0)
        if tasks < 1 or bases < 1:
            raise LltkError("A plan needs tasks and bases, 1 or more, or a horizon and dimension.")
        bases = min(bases, tasks)
        votes = [
            rows_needed(
                min(task - 1, bases) + constant_voter, self.confidence(task), self.vote_accuracy()
            )
            for task in range(2, tasks + 1)
        ]
        latest = [1, *range(tasks - bases + 2, tasks + 1)]
        fits = [
            rows_needed(vc_dimension, self.confidence(task), self.base_accuracy(base))
            for base, task in enumerate(latest, start=1)
        ]
        return LabelPlan(
            base=max(fits),
            vote=max(votes, default=0),
            total=sum(fits) + sum(votes),
            isolation=tasks * rows_needed(vc_dimension, self.delta / tasks, self.epsilon),
        )


def _log2(count: int) -> int:
    """⌊log₂ count⌋. With natural logarithms, Algorithm 2 would overspend δ."""
    return int(count).bit_length() - 1
