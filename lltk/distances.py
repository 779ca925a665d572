"""Distances between hypotheses and between distributions (Pentina and Urner, 2016, section 3.2).

A distribution is a weight for each of n points. A hypothesis is its n scores on those points, of
which only the signs count, and a set of hypotheses is a matrix with one in each row.
"""

import math
from collections.abc import Iterator
from functools import cache

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk.components import GroundClass
from lltk.components.context import Context
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named, sign
from lltk.core.tasks import as_rows
from lltk.registry.lookup import build

_BLOCK = 2**22  # the most pairs of hypotheses that are held in memory at once
_FEW_POINTS = 10  # up to here, every labelling is tried on a ground class
_SAMPLED = 1000  # members of a ground class that stand in for it on more points
# For each number of voters, whole weights up to this size give every vote, ties included.
_LARGEST_WEIGHT = {1: 1, 2: 1, 3: 2, 4: 3, 5: 5}


@attrs.frozen
class Bracket:
    """A `lower` and an `upper` bound on a quantity. They are equal where it is known exactly."""

    lower: float
    upper: float

    @property
    def exact(self) -> bool:
        """Whether the bounds meet."""
        return self.lower == self.upper


def distance(first: ArrayLike, second: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The most weight on which a member of `first` disagrees with its nearest in `second`.

    This is equation (6) for two hypotheses, (7) for a hypothesis and a set, and (8) for two sets.
    It is exact. The distance to an empty set is infinite.

    Parameters
    ----------
    first, second
        A hypothesis, of shape (points,), or a set, of shape (hypotheses, points).
    weights
        The distribution, of shape (points,). By default it is uniform.

    Examples
    --------
    >>> distance([1, 1, -1, -1], [[1, 1, 1, -1], [-1, -1, 1, 1]])
    0.25
    """
    ours, theirs = _signs(first), _signs(second)
    if not len(ours):
        return 0.0
    mass = _distribution(weights, ours.shape[1])
    if not len(theirs):
        return math.inf
    if ours.shape[1] != theirs.shape[1]:
        raise LltkError(
            f"Hypotheses must score the same points, not {ours.shape[1]} and {theirs.shape[1]}."
        )
    return max(float(block.min(axis=1).max()) for block in _disagreements(ours, theirs, mass))


def discrepancy(
    hypotheses: ArrayLike | GroundClass | str,
    first: ArrayLike,
    second: ArrayLike,
    X: ArrayLike | None = None,
) -> Bracket:
    """Equation (9): the most that two distributions differ on the distance of two hypotheses.

    The result is exact for a set, for a finite class, and on up to 10 points for a class whose
    fits are exact. Otherwise sampled members give the lower bound, and the total variation
    distance the upper.

    Parameters
    ----------
    hypotheses
        A set, of shape (hypotheses, points), or a ground class.
    first, second
        The two distributions, each of shape (points,).
    X
        For a ground class, the points, of shape (points, d).

    Examples
    --------
    >>> discrepancy([[1, 1], [1, -1]], [0.5, 0.5], [0.25, 0.75])
    Bracket(lower=0.25, upper=0.25)
    """
    if isinstance(hypotheses, GroundClass | str):
        if X is None:
            raise LltkError("The discrepancy of a ground class needs the points, as X.")
        members, complete = _labellings(build("ground", hypotheses), as_rows(X))
    else:
        members, complete = _signs(hypotheses), True
    if not len(members):
        raise LltkError("The discrepancy needs at least one hypothesis.")
    shift = _distribution(first, members.shape[1]) - _distribution(second, members.shape[1])
    found = max(float(np.abs(block).max()) for block in _disagreements(members, members, shift))
    return Bracket(found, found if complete else max(found, float(np.abs(shift).sum()) / 2))


def majority_votes(voters: ArrayLike) -> Array:
    """MV(h₁, …, hₖ): every labelling sign(Σ wᵢhᵢ) with real weights.

    Parameters
    ----------
    voters
        Up to five hypotheses, of shape (k, points). The result has shape (labellings, points).
    """
    signs = _signs(voters)
    if not len(signs):
        return signs
    if len(signs) not in _LARGEST_WEIGHT:
        raise LltkError(
            f"The votes of {len(signs)} voters are too many to list. Give at most 5, or use "
            "lltk_vote.distance_to_votes."
        )
    return np.unique(sign(_vote_weights(len(signs)) @ signs), axis=0)


@cache
def _vote_weights(voters: int) -> Array:
    """One vector of weights for each function that a vote of this many voters can compute."""
    limit = _LARGEST_WEIGHT[voters]
    weights = np.indices((2 * limit + 1,) * voters, np.int8).reshape(voters, -1).T - limit
    tables = np.zeros(len(weights), dtype=np.int64)
    for pattern in np.ndindex((2,) * voters):
        tables = 2 * tables + (weights @ (2 * np.array(pattern, np.int8) - 1) >= 0)
    return read_only(weights[np.unique(tables, return_index=True)[1]])


def _disagreements(ours: Array, theirs: Array, weights: Array) -> Iterator[Array]:
    """The weight on which each pair disagrees, for one block of `ours` at a time."""
    positive, negative = (theirs.T > 0) * weights[:, None], (theirs.T < 0) * weights[:, None]
    step = max(1, _BLOCK // len(theirs))
    for start in range(0, len(ours), step):
        block = ours[start : start + step]
        yield (block < 0) @ positive + (block > 0) @ negative


def _labellings(ground: GroundClass, X: Array) -> tuple[Array, bool]:
    """The labellings of X that members of the class give, and whether those are all of them."""
    d = X.shape[1]
    ctx = Context(
        loss=loss_named("zero-one"),
        meta=build("meta", "alone"),
        learner=build("learner", ground.default_learner or "erm"),
        ground=ground,
        columns=tuple(f"x{i}" for i in range(d)),
    )
    members, complete = ground.members(d), True
    if members is None and len(X) <= _FEW_POINTS:
        wanted = (read_only(2 * np.array(bits) - 1) for bits in np.ndindex((2,) * len(X)))
        fits = [ground.fit(X, y, ctx) for y in wanted]
        members, complete = [fit.params for fit in fits], all(fit.exact for fit in fits)
    elif members is None:
        members, complete = [ground.sample(d, ctx.rng) for _ in range(_SAMPLED)], False
    return np.unique([sign(ground.predict(h, X)) for h in members], axis=0), complete


def _signs(hypotheses: ArrayLike) -> Array:
    """One hypothesis or a set of them, as a matrix of ±1."""
    try:
        given = np.asarray(hypotheses)
        scores = given - 0.5 if given.dtype == bool else given.astype(np.float64)
    except (TypeError, ValueError):
        scores = np.array(np.nan)
    if scores.ndim not in (1, 2) or np.isnan(scores).any():
        raise LltkError(
            "A hypothesis is a vector with a score for each point, and a set is a matrix of them."
        )
    return sign(np.atleast_2d(scores)) if len(scores) else np.empty((0, scores.shape[-1]))


def _distribution(weights: ArrayLike | None, points: int) -> Array:
    given = np.ones(points) if weights is None else np.asarray(weights, dtype=np.float64)
    if given.shape != (points,) or (given < 0).any() or not 0 < given.sum() < np.inf:
        raise LltkError(
            f"A distribution needs a finite weight for each of the {points} points: "
            "none below 0, and not all 0."
        )
    return given / float(given.sum())
