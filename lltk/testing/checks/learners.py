"""Checks of what a learner declares: its fast passes, its offset, its form and its regret."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from lltk.components import OnlineLearner
from lltk.core.arrays import Array, read_only
from lltk.core.losses import sign
from lltk.core.representations import Identity
from lltk.core.tasks import Task
from lltk.numerics import Gaussian, Likelihood
from lltk.testing.assertions import (
    REPETITIONS,
    ROUNDING,
    WEIGHT_SLACK,
    NotApplicable,
    RuleViolation,
    difference,
    require,
)
from lltk.testing.checks.grounds import rivals
from lltk.testing.examples import any_seed, any_stream, any_task
from lltk.testing.rules import REPEATS, Precondition, declares, on_arrays, overrides
from lltk.testing.runs import Run, fixed_rows
from lltk.testing.subjects import has_regret

Pass = Callable[[list[Task], int], Array]
"""One implementation of a pass: from visits and a seed to scores or losses."""

_COMPILED = 1e-7  # compiled sums are reordered, and a long pass adds their differences up
_NUDGE = 1e-12  # a relative change of the inputs, which a stable pass does not notice
_SURE = 1e-5  # the standard deviation of a posterior that leaves no doubt about the weights
_PAIRS = 20  # of rows that disagree, between which their weights decide
_STANDARD_ERRORS = 5  # by which a randomised learner's mean regret may exceed its β

_OWN_RUN = overrides(OnlineLearner, "run", "It has no pass of its own.")
_OWN_FOLLOW = overrides(OnlineLearner, "follow", "It has no follow of its own.")
_OWN_REPLAY = overrides(OnlineLearner, "replay", "It has no replay of its own.")
_OFFSETS = Precondition(
    lambda run: not run.loss.residuals, "Only classes and counts come with offsets."
)
_REGRET = Precondition(has_regret, "It declares no regret bound β in any run that was tried.")

_few_visits = partial(any_stream, unlabelled=True, returning=False, max_tasks=3)


def _offset(run: Run, rows: int) -> Array:
    taken = run.learner.takes_offset and not run.loss.residuals
    return read_only(np.cos(3 * np.arange(rows)).round(1) * taken)


@on_arrays("learner", needs=REPEATS, first=any_task, second=any_task)
def tasks_stay_apart(run: Run, first: Task, second: Task) -> None:
    """Learning one task does not change what the state of another predicts."""
    learner, offset = run.learner, _offset(run, len(first.y))
    state = learner.fit(first.X, first.y, offset, run.context(first.X))
    before = np.array(learner.predict(state, first.X, offset, run.context(first.X)))
    learner.fit(second.X, second.y, _offset(run, len(second.y)), run.context(second.X))
    found = difference(before, learner.predict(state, first.X, offset, run.context(first.X)))
    require(not found, f"Before and after learning the second, the first scores {found}.")


@on_arrays("learner", _OWN_RUN, needs=REPEATS, visits=_few_visits)
def run_agrees(run: Run, visits: list[Task]) -> None:
    """Its own `run`, compiled or not, equals `predict` and `update` row by row."""
    learner = run.learner.online()

    def through(method: Callable[..., tuple[Any, Array]], visits: list[Task], seed: int) -> Array:
        X = fixed_rows(6, visits[0].X.shape[1])
        state, scores = learner.init(X.shape[1], run.context(visits[0].X)), []
        for task in visits:
            ctx = run.context(task.X, seed)
            state, own = method(learner, state, task.X, task.y, _offset(run, len(task.y)), ctx)
            scores.append(own)
        last = learner.predict(state, X, _offset(run, len(X)), run.context(X, seed))
        return np.concatenate([*scores, last])

    fast, plain = partial(through, type(learner).run), partial(through, OnlineLearner.run)
    if found := _disagreement(run, fast, plain, visits):
        raise RuleViolation(f"On these visits to one task, then six more rows, they give {found}.")


@on_arrays("learner", _OWN_REPLAY, needs=REPEATS, stream=partial(any_stream, returning=False))
def replay_agrees(run: Run, stream: list[Task]) -> None:
    """Its own `replay` equals a fresh pass over each task, for tasks of unequal length too."""
    learner = run.learner.online()

    def through(method: Callable[..., Array], stream: list[Task], seed: int) -> Array:
        rows = max(len(task.y) for task in stream)
        X = np.zeros((rows, stream[0].X.shape[1], len(stream)))
        y = np.full((rows, len(stream)), np.nan)
        for t, task in enumerate(stream):
            X[: len(task.y), :, t], y[: len(task.y), t] = task.X, task.y
        # No rotation: under one, most linear learners suffer the same loss as under none.
        mixing = np.tri(X.shape[1]) / (X.shape[1] + 1)
        return method(learner, read_only(X), read_only(y), mixing, run.context(X[:, :, 0], seed))

    fast, plain = partial(through, type(learner).replay), partial(through, OnlineLearner.replay)
    if found := _disagreement(run, fast, plain, stream):
        raise RuleViolation(f"They give the tasks mean losses of {found}.")


def _disagreement(run: Run, fast: Pass, plain: Pass, visits: list[Task]) -> str | None:
    """How two implementations differ, unless chance or rounding decides the plain one's result."""
    expected = plain(visits, 0)
    found = difference(fast(visits, 0), expected, _COMPILED)
    for seed in range(1, REPETITIONS if found else 0):
        rng = np.random.default_rng(seed)

        def nudged(values: Array, rng: np.random.Generator = rng) -> Array:
            return values * (1 + _NUDGE * rng.standard_normal(values.shape))

        near = [
            Task(t.name, nudged(t.X), nudged(t.y) if run.loss.residuals else t.y) for t in visits
        ]
        if difference(plain(near, seed), expected, _COMPILED):
            raise NotApplicable("Its pass is random, so two versions of it need not agree.")
    return found


@on_arrays("learner", declares("takes_offset"), _OFFSETS, needs=REPEATS, seed=any_seed)
def offset_is_used(run: Run, seed: int) -> None:
    """A learner that declares `takes_offset` adds it to its scores, and trains with it."""
    rng, learner = np.random.default_rng(seed), run.learner

    def scores(X: Array, y: Array, trained: Array, given: float) -> Array:
        state = learner.fit(X, y, read_only(trained), run.context(X))
        return learner.predict(state, X, read_only(np.full(len(y), given)), run.context(X))

    for _ in range(REPETITIONS):
        X = read_only(rng.standard_normal((20, run.widths[-1])))
        y, none = read_only(run.labels(sign(rng.standard_normal(20)))), np.zeros(20)
        raised = scores(X, y, none, 10.0) - scores(X, y, none, -10.0)
        require(raised.mean() > 0, "Offsets of 10 give no higher scores than offsets of -10.")
        if difference(scores(X, y, none, 0.0), scores(X, y, rng.normal(0, 2, 20), 0.0)):
            return
    raise RuleViolation(
        f"On {REPETITIONS} random tasks, it learned the same with and without offsets."
    )


@on_arrays("learner", declares("proper"), task=any_task)
def hypothesis_agrees(run: Run, task: Task) -> None:
    """A `proper` learner's scores have the signs of the member that `hypothesis` names."""
    ctx, X = run.context(task.X), fixed_rows(30, task.X.shape[1])
    state = run.learner.fit(task.X, task.y, np.zeros(len(task.y)), ctx)
    own = run.learner.predict(state, X, np.zeros(len(X)), ctx)
    params = run.learner.hypothesis(state, ctx)
    found = difference(sign(own), sign(run.ground.predict(params, X)))
    require(not found, f"On {len(X)} new rows, its classes and those of {params} are {found}.")


@on_arrays("learner", declares("conjugate"), task=any_task)
def conjugate_as_declared(run: Run, task: Task) -> None:
    """A `conjugate` learner scores as `Gaussian` does from N(0, I), which may run in its place."""
    X, y, offset = task.X, task.y, _offset(run, len(task.y))
    ctx, classes = run.context(X), not run.loss.residuals
    scores = run.learner.predict(run.learner.fit(X, y, offset, ctx), X, offset, ctx)
    found = []
    for moderated in (False, True):
        belief = Gaussian.isotropic(X.shape[1], 1.0, Likelihood.of(run.loss, moderated=moderated))
        belief.run(X, y, offset, classes)
        found.append(difference(scores, belief.predict(X, offset, classes), _COMPILED))
    require(not all(found), f"Its scores and the filter's are {found[0]}.")


@on_arrays("learner", declares("takes_weights"), needs=REPEATS)
def weight_is_used(run: Run) -> None:
    """A learner that declares `takes_weights` learns about as much from a weight as from copies."""
    X = np.abs(fixed_rows(1, run.widths[-1]))

    def score(values: list[float], weight: Array | None = None) -> float:
        y = run.labels(np.tile(values, _PAIRS))
        ctx = run.context(Z := X.repeat(len(y), axis=0))
        return float(ctx.predict(ctx.run(Identity(), Z, y, weight)[0], X)[0])

    found, plain = score([-1.0, 1.0], np.tile([1.0, 3.0], _PAIRS)), score([-1.0, 1.0])
    expected = score([-1.0, 1.0, 1.0, 1.0])
    require(
        abs(found - expected) <= WEIGHT_SLACK * abs(expected - plain) + ROUNDING,
        f"It scores {found:.4g} after rows of weight 3, {expected:.4g} after three copies of them, "
        f"and {plain:.4g} after neither. Does its `run` read `ctx.weight`?",
    )


@on_arrays("learner", _OWN_FOLLOW, needs=REPEATS, task=any_task)
def follow_uses_posterior(run: Run, task: Task) -> None:
    """`follow` changes neither argument, and its state scores as a sure posterior's mean does."""
    learner, ctx, d = run.learner.online(), run.context(task.X), task.X.shape[1]
    X, zero = fixed_rows(6, d), read_only(np.zeros(6))
    old = learner.fit(task.X, task.y, _offset(run, len(task.y)), ctx)
    before = np.array(learner.predict(old, X, zero, ctx))
    mean = np.full(d, min(run.ground.norm_limit() or 1.0, 1.0) / d)
    for given in (old, None):
        posterior = Gaussian(mean.copy(), _SURE * np.eye(d), likelihood=Likelihood.of(run.loss))
        state = learner.follow(given, posterior, ctx)
        changed = difference(posterior.mean, mean) or difference(posterior.root, _SURE * np.eye(d))
        require(not changed, "It changed the posterior.")
        if state is not None:
            found = difference(learner.predict(state, X, zero, ctx), X @ mean, _SURE)
            require(not found, f"Its scores and those of the posterior's mean are {found}.")
            learner.run(state, task.X, task.y, _offset(run, len(task.y)), ctx)
        found = difference(before, learner.predict(old, X, zero, ctx))
        require(not found, f"Before and after following, the old state scores {found}.")


@st.composite
def _adversarial_task(draw: st.DrawFn, run: Run, width: int) -> Task:
    """A task, often with each label chosen against the learner's score for its row."""
    task = draw(any_task(run, width, max_rows=200, bounded=draw(st.booleans())))
    if not draw(st.booleans()):
        return task
    learner, ctx, zero = run.learner.online(), run.context(task.X), read_only([0.0])
    state, y = learner.init(width, ctx), np.empty(len(task.y))
    for i, z in enumerate(task.X):
        y[i] = run.labels(-sign(learner.predict(state, z[None], zero, ctx)))[0]
        state = learner.update(state, z, float(y[i]), 0.0, ctx)
    return Task(task.name, task.X, y)


@on_arrays("learner", _REGRET, tailored=True, task=_adversarial_task)
def regret_holds(run: Run, task: Task) -> None:
    """Its mean loss exceeds no member's by more than the β that it declares.

    For a randomised learner, β bounds the expected loss on labels that are fixed beforehand.
    """
    X, y, learner = task.X, task.y, run.learner.online()
    beta = run.learner.regret(X, y, run.context(X))
    fitted = run.ground.fit(X, y, run.context(X)).params
    members = (fitted, *rivals(run, task, 0, fitted))
    best = min(run.loss.mean(run.ground.predict(member, X), y) for member in members)

    def regret(seed: int) -> float:
        ctx = run.context(X, seed)
        _, scores = learner.run(learner.init(X.shape[1], ctx), X, y, read_only(0.0 * y), ctx)
        return run.loss.mean(scores, y) - best

    limit = beta + ROUNDING * (1 + best)
    if not regret(0) <= limit:
        regrets = np.array([regret(seed) for seed in range(1, REPETITIONS + 1)])
        margin = _STANDARD_ERRORS * regrets.std() / np.sqrt(REPETITIONS)
        require(
            regrets.mean() - margin <= limit,
            f"Its regret is {regrets.mean():.6g}, and it declares β = {beta:.6g}.",
        )
