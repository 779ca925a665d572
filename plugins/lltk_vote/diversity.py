"""Definitions 1 and 2: how diverse a sequence of tasks is.

The tasks share n points. As in the paper, a vote has no constant voter, and a tie goes to +1.
"""

from math import inf

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk import Array, Bracket, LltkError, distance, sign
from lltk_vote.fitting import fit_vote

_ROUNDING = 1e-12  # a distance that only its rounding puts above γ is not above γ
# A fit costs about its voters times its distinct patterns, and a proof the cube of the patterns.
# These limits allow for every subsequence of 12 tasks on 10 points.
_MOST_FIT_WORK = 2**12 * 12 * 10
_MOST_PROOF_WORK = 2**12 * 10**3


def distance_to_votes(
    hypothesis: ArrayLike, voters: ArrayLike, weights: ArrayLike | None = None
) -> Bracket:
    """d(h, MV(h₁, …, hₖ)), which is infinite with no voters.

    It is exact for a few voters or a few points. Beyond that, the upper bound is the distance of
    the best vote found.

    Parameters
    ----------
    hypothesis, voters
        Scores on the n points, of shapes (n,) and (k, n). Only their signs count.
    weights
        The points' probabilities, of shape (n,). By default they are equal.

    Examples
    --------
    >>> distance_to_votes([1, 1, 1, -1], [[1, 1, -1, -1]])
    Bracket(lower=0.25, upper=0.25)
    """
    if distance(hypothesis, voters, weights) == inf:  # this also checks the arguments
        return Bracket(inf, inf)
    target, signs = _signs(hypothesis), _signs(voters)
    if len(target) != 1:
        raise LltkError("Give one hypothesis: a vector with a score for each point.")
    mass = np.ones(target.size) if weights is None else np.asarray(weights, dtype=np.float64)
    return fit_vote(signs.T, target[0], mass / mass.sum())[1]


def separation(labels: ArrayLike, weights: ArrayLike | None = None) -> Bracket:
    """The least distance from a task to the votes over the earlier ones.

    The sequence is γ-separated (Definition 1) for every γ below this, and for no other.

    Parameters
    ----------
    labels
        Each task's labels, in the order of the tasks, of shape (tasks, n).
    weights
        The points' probabilities, of shape (n,) or (tasks, n). By default they are equal.

    Examples
    --------
    >>> separation([[1, 1, -1, -1], [1, -1, 1, -1]])
    Bracket(lower=0.5, upper=0.5)
    """
    tasks, masses = _sequence(labels, weights)
    gaps = [distance_to_votes(tasks[i], tasks[:i], masses[i]) for i in range(len(tasks))]
    return Bracket(min(gap.lower for gap in gaps), min(gap.upper for gap in gaps))


def effective_dimension(
    labels: ArrayLike, gamma: float, weights: ArrayLike | None = None
) -> Bracket:
    """The length of the longest γ-separated subsequence (Definition 2).

    It is exact for up to 12 tasks on 10 points, and often beyond. Otherwise the lower bound is the
    longest subsequence that a bounded search proved separated, and the upper what it left open.

    Parameters
    ----------
    labels, weights
        As in `separation`.
    gamma
        Each task of the subsequence must be more than γ from all votes of those before it.

    Examples
    --------
    >>> effective_dimension([[1, 1, -1, -1], [1, -1, 1, -1]] * 3, gamma=0.1)
    Bracket(lower=2, upper=2)
    """
    if not gamma >= 0:
        raise LltkError(f"gamma must be 0 or more, not {gamma}.")
    test = _SeparationTest(*_sequence(labels, weights), float(gamma) + _ROUNDING)
    greedy: list[int] = []
    for task in range(len(test.tasks)):
        greedy += [task] if test.separated(task, greedy) else []
    # Each entry is a subsequence, whether it is proved separated, and the tasks that may follow.
    # A task near the votes of a subsequence is near those of any longer one, so it stays out.
    stack: list[tuple[list[int], bool, list[int]]] = [([], True, list(range(len(test.tasks))))]
    proved = possible = len(greedy)
    while stack and test.fit_work < _MOST_FIT_WORK:
        chosen, sure, following = stack.pop()
        proved, possible = max(proved, len(chosen) * sure), max(possible, len(chosen))
        if len(chosen) + len(following) <= (proved if sure else possible):
            continue
        verdicts = {task: test.separated(task, chosen) for task in following}
        following = [task for task in following if verdicts[task] is not False]
        for place, task in reversed(list(enumerate(following))):
            stack.append(([*chosen, task], sure and bool(verdicts[task]), following[place + 1 :]))
    untried = (len(chosen) + len(following) for chosen, _, following in stack)
    return Bracket(proved, max([possible, *untried]))


@attrs.define(eq=False)
class _SeparationTest:
    """Says whether a task is more than γ from the votes of others, and counts what that costs."""

    tasks: Array
    masses: Array
    gamma: float
    fit_work: int = 0
    proof_work: int = 0

    def separated(self, task: int, earlier: list[int]) -> bool | None:
        """True or False where it is proved, or else None."""
        if not earlier:
            return True
        problem = self.tasks[earlier].T, self.tasks[task], self.masses[task]
        patterns = len(np.unique(np.packbits(problem[0] > 0, axis=1), axis=0))
        self.fit_work += len(earlier) * patterns
        gap = fit_vote(*problem, exhaustive=False)[1]
        if gap.lower <= self.gamma < gap.upper and self.proof_work < _MOST_PROOF_WORK:
            self.proof_work += patterns**3
            gap = fit_vote(*problem)[1]
        return None if gap.lower <= self.gamma < gap.upper else bool(gap.lower > self.gamma)


def _signs(hypotheses: ArrayLike) -> Array:
    given = np.atleast_2d(hypotheses)
    return sign(given - 0.5 if given.dtype == bool else given.astype(np.float64))


def _sequence(labels: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array]:
    """Each task's labels as ±1, and each task's distribution."""
    distance(labels, labels)  # refuses what is not a set of hypotheses
    tasks = _signs(labels)
    masses = np.ones(tasks.shape) if weights is None else np.asarray(weights, dtype=np.float64)
    if not tasks.size or masses.shape not in (tasks.shape, tasks.shape[1:]):
        raise LltkError(
            "Give a row of labels for each task, and one row of weights or one for each task, "
            f"not shapes {tasks.shape} and {masses.shape}."
        )
    masses = np.broadcast_to(masses, tasks.shape)
    for task, mass in zip(tasks, masses, strict=True):
        distance(task, task, mass)  # refuses what is not a distribution
    return tasks, masses / masses.sum(axis=1, keepdims=True)
