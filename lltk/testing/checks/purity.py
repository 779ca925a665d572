"""Checks that results depend on the seed and on earlier labels, and on nothing else."""

from contextlib import suppress
from copy import deepcopy
from functools import partial

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.state_types import init_arguments
from lltk.core.tasks import OracleTask, Task
from lltk.testing.assertions import (
    REPETITIONS,
    NotApplicable,
    RuleViolation,
    described,
    difference,
    digest,
    numbers_in,
    require,
    require_same,
)
from lltk.testing.examples import any_seed, any_stream, any_task
from lltk.testing.rules import APPLIES, EVERY_KIND, ON_ARRAYS, ON_ROWS, REPEATS, WORKS, for_all
from lltk.testing.runs import Harness, Interrupted, Run, Stream, fixed_rows, transcript, undisturbed

_gappy_stream = partial(any_stream, unlabelled=True)
_BLOCK_STARTS = (0, 1, 2, 8, 16, 32, 64)  # a pass that works in blocks tends to leak at these rows
_BATCH_ROUNDING = 1e-5  # single precision rounds differently in batches of different sizes


@for_all(*EVERY_KIND, needs=WORKS, stream=any_stream, seed=any_seed)
def seed_repeats(run: Run, stream: Stream, seed: int) -> None:
    """The same input and seed give the same output: all randomness comes from `ctx.rng`."""
    first, second = transcript(run, stream, seed=seed), transcript(run, stream, seed=seed)
    require_same(first, second, "On a second run")


@for_all(*EVERY_KIND, where=[APPLIES, ON_ROWS], stream=any_stream)
def inputs_unchanged(run: Run, stream: list[Task]) -> None:
    """It changes none of the arrays that it is given."""
    harness = Harness(run, stream[0])
    for task in stream:
        lent, X = Task(task.name, task.X.copy(), task.y.copy()), task.X.copy()
        try:
            harness.learn(lent)
            harness.engine.predict(task.name, X)
            harness.guarantee()
        except RuleViolation:
            raise
        except Exception as error:
            if "read-only" in str(error):
                raise RuleViolation(
                    f"It writes to a read-only input. {described(error)}"
                ) from error
            raise NotApplicable("It must pass finite-scores first.") from error
        for name, given, now in (("X", task.X, lent.X), ("y", task.y, lent.y), ("X", task.X, X)):
            require(np.array_equal(given, now), f"{name} of {task.name} became {now.tolist()}.")


@for_all(*EVERY_KIND, needs=WORKS, stream=any_stream)
def options_unchanged(run: Run, stream: Stream) -> None:
    """What it learns goes into its state, and never into its options."""
    before = {name: numbers_in(value) for name, value in init_arguments(run.component).items()}
    transcript(run, stream)
    for name, value in init_arguments(run.component).items():
        require(not difference(before[name], numbers_in(value)), f"The option {name} changed.")


@for_all("learner", "meta", where=[ON_ROWS], needs=REPEATS, stream=_gappy_stream, seed=any_seed)
def no_look_ahead(run: Run, stream: list[Task], seed: int) -> None:
    """No prediction depends on its own label, or on a later one."""
    *earlier, last = stream
    harness = Harness(run, last, seed)
    for task in earlier:
        harness.learn(task)
    scores = np.asarray(deepcopy(harness).visit(last))
    rows = len(last.y)
    others = {"binary": -last.y, "count": 2 * last.y + 1}  # no drawn label stays the same
    other = others.get(run.loss.family, 0.317 - 0.6 * last.y)
    for row in sorted({*_BLOCK_STARTS, seed % rows, rows - 1} & set(range(rows))):
        y = np.concatenate([last.y[:row], other[row:]])
        changed = np.asarray(deepcopy(harness).visit(Task(last.name, last.X, y)))
        found = difference(scores[: row + 1], changed[: row + 1])
        require(
            not found,
            f"Changing the last visit's labels from index {row} on changed a score "
            f"that comes no later: {found}.",
        )


@for_all(*EVERY_KIND, needs=REPEATS, stream=any_stream)
def predicting_changes_nothing(run: Run, stream: Stream) -> None:
    """Predicting, or evaluating a bound, changes no state and no later result."""

    def ask(harness: Harness, _: object) -> None:
        before = digest(harness.learned())
        harness.outputs()
        require(digest(harness.learned()) == before, "The state is not as it was before.")

    stream = [*stream, stream[-1]]
    asked = transcript(run, stream, before=ask)
    require_same(undisturbed(run, *stream), asked, "With predictions between the visits")


@for_all("learner", "meta", needs=REPEATS, stream=any_stream)
def old_state_unchanged(run: Run, stream: Stream) -> None:
    """A visit leaves the state and memory that it was given as they were, so it can be undone."""

    def abandon(harness: Harness, task: Task | OracleTask) -> None:
        before = digest(harness.learned())
        harness.recorder.interrupts.append(Interrupted())
        with suppress(Interrupted):
            harness.learn(task)
        harness.recorder.interrupts.clear()
        require(digest(harness.learned()) == before, f"A visit to {task.name} changed it in place.")

    stream = [*stream, stream[-1]]
    undone = transcript(run, stream, before=abandon)
    if run.form != "oracle":  # an oracle's draws move on, even when a visit is undone
        require_same(undisturbed(run, *stream), undone, "With each visit first tried and undone")


@for_all("ground", "learner", where=[ON_ARRAYS], needs=REPEATS, task=any_task)
def rows_independent(run: Run, task: Task) -> None:
    """A row's score does not depend on the other rows that are predicted with it."""
    state = run.learner.fit(task.X, task.y, np.zeros(len(task.y)), run.context(task.X))
    X = fixed_rows(6, task.X.shape[1])

    def scores(rows: Array, seed: int = 0) -> Array:
        return run.learner.predict(state, rows, np.zeros(len(rows)), run.context(task.X, seed))

    together = scores(X)
    found = difference(together, [scores(X[i : i + 1])[0] for i in range(len(X))], _BATCH_ROUNDING)
    if found and not any(difference(together, scores(X, seed)) for seed in range(1, REPETITIONS)):
        raise RuleViolation(f"Six rows together and one at a time give {found}.")


@for_all("bound", needs=REPEATS, stream=any_stream)
def bound_only_watches(run: Run, stream: Stream) -> None:
    """A run gives the same results with the bound as without it."""
    watched = transcript(run, stream)
    del watched["the bound"]
    require_same(transcript(attrs.evolve(run, bound=None), stream), watched, "With the bound")
