"""Checks of what a ground class declares, and of the geometry of its members."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

from lltk.core.arrays import Array, read_only
from lltk.core.losses import sign
from lltk.core.tasks import Task
from lltk.distances import distance, majority_votes
from lltk.testing import strategies
from lltk.testing.assertions import ROUNDING, NotApplicable, RuleViolation, difference, require
from lltk.testing.examples import always, any_seed, any_task
from lltk.testing.rules import Precondition, declares, on_arrays
from lltk.testing.runs import Run, fixed_rows

_SLACK = 1e-6  # what a solver may leave of the least loss, and of a constraint
_SAMPLES = 100  # random members that a fit is compared with
_POINTS = 6  # of a finite distribution
_LARGEST_VC = 5  # beyond it, the labellings to fit are too many

_FINITE = Precondition(
    lambda run: run.ground.members(run.widths[0]) is not None, "It lists no members."
)


def _fit(run: Run, X: Array, y: Array) -> Any:
    return run.ground.fit(read_only(X), read_only(y), run.context(X)).params


def _samples(run: Run, width: int, seed: int, count: int = _SAMPLES) -> list[Any]:
    rng = np.random.default_rng(seed)
    return [run.ground.sample(width, rng) for _ in range(count)]


def _some_members(run: Run, task: Task, seed: int) -> Iterator[tuple[str, Any]]:
    yield "fit", _fit(run, task.X, task.y)
    yield "fit to rows 100 times smaller", _fit(run, task.X / 100, task.y)
    yield from (("sample", params) for params in _samples(run, task.X.shape[1], seed, 10))


@on_arrays("ground", task=any_task, seed=any_seed)
def samples_repeat(run: Run, task: Task, seed: int) -> None:
    """A sampled member depends on the generator alone, and gives each row a finite score."""
    first, second = (
        [run.ground.predict(params, task.X) for params in _samples(run, task.X.shape[1], seed, 5)]
        for _ in range(2)
    )
    for scores in first:
        fine = np.shape(scores) == task.y.shape and np.isfinite(scores).all()
        require(fine, f"A sampled member gives {len(task.y)} rows the scores {scores}.")
    found = difference(first, second)
    require(not found, f"Two generators with one seed gave members that score {found}.")


@on_arrays("ground", task=partial(any_task, max_rows=24), seed=any_seed)
def exact_fit(run: Run, task: Task, seed: int) -> None:
    """A fit that says it is exact is beaten by no sampled, listed or otherwise fitted member."""
    fit = run.ground.fit(task.X, task.y, run.context(task.X))
    if not fit.exact:
        raise NotApplicable("None of its fits said that it was exact.")
    least = run.loss.mean(run.ground.predict(fit.params, task.X), task.y)
    for rival in rivals(run, task, seed, fit.params):
        loss = run.loss.mean(run.ground.predict(rival, task.X), task.y)
        require(
            loss >= least - _SLACK * (1 + least),
            f"The fit {fit.params} has a mean loss of {least:.8g}, and {rival} has {loss:.8g}.",
        )


def rivals(run: Run, task: Task, seed: int, fitted: Any) -> Iterator[Any]:
    """Members that may do well on a task: sampled, listed, fitted to part of it, or near a fit."""
    (rows, width), rng = task.X.shape, np.random.default_rng(seed)
    yield from _samples(run, width, seed)
    yield from (run.ground.members(width) or ())[: 10 * _SAMPLES]
    for size in {1, (rows + 1) // 2, rows - 1} - {0, rows}:
        part = rng.permutation(rows)[:size]
        yield _fit(run, task.X[part], task.y[part])
    if run.ground.linear:
        limit = run.ground.norm_limit() or np.inf
        for step in np.geomspace(1e-3, 1, 40):
            theta = fitted + step * rng.standard_normal(width)
            yield theta * min(1.0, limit / float(np.linalg.norm(theta)))


@on_arrays("ground", declares("linear"), task=any_task, seed=any_seed)
def linear_as_declared(run: Run, task: Task, seed: int) -> None:
    """A linear class scores X·θ, and its fits and samples lie within its `norm_limit`."""
    limit = run.ground.norm_limit() or np.inf
    for source, theta in _some_members(run, task, seed):
        found = difference(run.ground.predict(theta, task.X), task.X @ theta)
        require(not found, f"For θ = {theta}, predict and X·θ give {found}.")
        norm = np.linalg.norm(theta)
        require(norm <= limit * (1 + _SLACK), f"A {source} has norm {norm:.8g}, above {limit:g}.")


@on_arrays("ground", _FINITE, task=any_task, seed=any_seed)
def members_complete(run: Run, task: Task, seed: int) -> None:
    """A finite class fits and samples only members that it lists."""
    if (members := run.ground.members(task.X.shape[1])) is None:
        raise NotApplicable("It lists no members for this many columns.")
    listed = np.array([run.ground.predict(member, task.X) for member in members])
    for source, params in _some_members(run, task, seed):
        among = np.isclose(listed, run.ground.predict(params, task.X)).all(axis=1).any()
        require(among, f"The {source} {params} scores the rows as no listed member does.")


def _small_vc(run: Run) -> list[tuple[int, int]]:
    """Each width at which the class declares a VC dimension that can be tried, with it."""
    declared = ((width, run.ground.vc_dimension(width)) for width in run.widths)
    return [(width, vc) for width, vc in declared if vc is not None and vc <= _LARGEST_VC]


def _beyond_vc(run: Run, _: int) -> st.SearchStrategy[Array]:
    return st.sampled_from(_small_vc(run)).flatmap(
        lambda pair: strategies.points(columns=pair[0], min_rows=pair[1] + 1, max_rows=pair[1] + 1)
    )


_SMALL_VC = Precondition(_small_vc, f"It declares no VC dimension of at most {_LARGEST_VC}.")


@on_arrays("ground", _SMALL_VC, tailored=True, X=_beyond_vc)
def vc_dimension_holds(run: Run, X: Array) -> None:
    """Its members shatter no more points than the VC dimension that it declares."""

    def labelling(params: Any) -> tuple[float, ...]:
        scores = run.ground.predict(params, X)
        return tuple(sign(np.where(np.abs(scores) < ROUNDING, 0.0, scores)))  # rounding is no sign

    seen = set(map(labelling, _samples(run, X.shape[1], 0)))
    for wanted in product((1.0, -1.0), repeat=len(X)):
        if wanted not in seen and labelling(_fit(run, X, np.array(wanted))) != wanted:
            return
    raise RuleViolation(
        f"It declares {len(X) - 1}, and gives these {len(X)} points every labelling."
    )


def _rows(run: Run, width: int) -> st.SearchStrategy[Array]:
    plain = strategies.points(columns=width, min_rows=_POINTS, max_rows=_POINTS)
    return plain | st.just(fixed_rows(_POINTS, width).round(2))


def _scores(run: Run, members: list[Any], X: Array) -> Array:
    """Each member's scores. They are computed anew each time, to catch a member that varies."""
    return np.array([run.ground.predict(params, X) for params in members])


_weights, _voters = always(strategies.distributions(_POINTS)), always(st.integers(1, 3))
_geometry = on_arrays("ground", X=_rows, weights=_weights, k=_voters, seed=any_seed)


@_geometry
def lemma_1(run: Run, X: Array, weights: Array, k: int, seed: int) -> None:
    """Replacing one voter moves the set of majority votes no further than that voter moved."""
    g, other, *voters = _samples(run, X.shape[1], seed, k + 1)
    votes = (majority_votes(_scores(run, [*voters, last], X)) for last in (g, other))
    moved = distance(next(votes), next(votes), weights)
    limit = distance(_scores(run, [g], X), _scores(run, [other], X), weights)
    require(moved <= limit + ROUNDING, f"The votes moved by {moved:g}, the voter by {limit:g}.")


@_geometry
def lemma_2(run: Run, X: Array, weights: Array, k: int, seed: int) -> None:
    """Replacing every voter moves the votes no further than the voters moved in all."""
    members = _samples(run, X.shape[1], seed, 2 * k)
    sides = members[:k], members[k:]
    first, second = (majority_votes(_scores(run, side, X)) for side in sides)
    moved = distance(first, second, weights)
    pairs = zip(*(_scores(run, side, X) for side in sides), strict=True)
    limit = sum(distance(old, new, weights) for old, new in pairs)
    require(moved <= limit + ROUNDING, f"The votes moved by {moved:g}, the voters by {limit:g}.")


@_geometry
def triangle_inequality(run: Run, X: Array, weights: Array, k: int, seed: int) -> None:
    """Distances between its members, and between sets of them, obey the triangle inequality."""
    members = _samples(run, X.shape[1], seed, 3 * k)
    a, b, c = members[::3], members[1::3], members[2::3]
    itself, direct, first, second = (
        distance(_scores(run, start, X), _scores(run, end, X), weights)
        for start, end in ((a, a), (a, c), (a, b), (b, c))
    )
    require(itself == 0, f"A set of {k} is at distance {itself:g} from itself.")
    require(direct <= first + second + ROUNDING, f"{direct:g} exceeds {first:g} + {second:g}.")
