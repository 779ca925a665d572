"""Checks that a bound is true where it says that it applies, and gives a reason elsewhere."""

import math

from hypothesis import strategies as st

from lltk.core.records import Guarantee
from lltk.core.tasks import Task
from lltk.testing.assertions import (
    DEFAULT_RISK,
    ROUNDING,
    NotApplicable,
    RuleViolation,
    excess_failures,
    require,
)
from lltk.testing.examples import any_seed, any_stream, iid_stream
from lltk.testing.rules import APPLIES, Precondition, for_all
from lltk.testing.runs import Harness, Run, Stream, guarantee

_MEASURES = Precondition(
    lambda run: run.guarantee and run.guarantee.measured is not None, "It measures nothing."
)


def _hostile_stream(run: Run, width: int) -> st.SearchStrategy[Stream]:
    """Streams as theorems assume them, any streams, and streams far outside the usual ranges."""
    if run.form == "oracle":
        return any_stream(run, width)

    def enlarged(stream: Stream) -> Stream:
        scale = 1 if run.loss.classes else 30  # which leaves counts whole
        return [Task(t.name, 5 * t.X, scale * t.y) for t in stream if isinstance(t, Task)]

    regular = st.integers(1, 30).flatmap(
        lambda rows: any_stream(
            run, width, min_rows=rows, max_rows=rows, bounded=True, returning=False
        )
    )
    return regular | any_stream(run, width, unlabelled=True) | regular.map(enlarged)


def _exceeded(found: Guarantee) -> bool:
    if found.value is None or found.measured is None:
        return False
    return found.measured > found.value + ROUNDING * (1 + abs(found.value))


@for_all("bound", where=[], stream=_hostile_stream)
def value_or_reason(run: Run, stream: Stream) -> None:
    """In any run, it gives a number or says why it does not apply."""
    found = guarantee(run, stream)
    if found.value is None:
        require((found.reason or "").strip(), "It gives no value, and no reason.")
    else:
        numbers = (found.value, found.measured or 0.0)
        require(all(map(math.isfinite, numbers)), f"It gives {found}.")


@for_all("bound", where=[APPLIES, _MEASURES], stream=_hostile_stream)
def bound_covers(run: Run, stream: Stream) -> None:
    """A guarantee that lists no assumptions covers what it measured, on any stream."""
    harness, verdicts = Harness(run, stream[0]), []
    for visits, task in enumerate(stream, 1):
        harness.learn(task)
        found = harness.guarantee()
        verdicts.append(found.applies and not found.assumptions)
        require(
            found.assumptions or not _exceeded(found),
            f"After visit {visits}, it measured {found.measured}, above its {found.value}.",
        )
    if not any(verdicts):
        raise NotApplicable("It gave no guarantee without assumptions. See bound-covers-iid.")


def _shape(run: Run, width: int) -> st.SearchStrategy[tuple[int, int, int]]:
    tasks = st.integers(1, 4 if run.form == "oracle" else 12)
    return st.tuples(tasks, st.integers(1, 40), st.just(width))


@for_all("bound", where=[APPLIES, _MEASURES], shape=_shape, seed=any_seed)
def bound_covers_iid(run: Run, shape: tuple[int, int, int], seed: int) -> None:
    """Any guarantee covers what it measured on nine in ten streams of independent tasks."""
    (tasks, rows, width), seen = shape, []

    def exceeded(repeat: int) -> bool:
        stream = iid_stream(run, width, seed + repeat, tasks, rows)
        seen.append(guarantee(run, stream, repeat))
        return _exceeded(seen[-1])

    if share := excess_failures(exceeded, DEFAULT_RISK):
        found = next(filter(_exceeded, seen))
        raise RuleViolation(
            f"On {tasks} tasks of {rows} rows and {width} columns, it was exceeded in {share}: "
            f"in the first, it measured {found.measured}, above its {found.value}."
        )
    if not any(found.applies for found in seen):
        raise NotApplicable(f"It did not apply: {seen[-1].reason}")
