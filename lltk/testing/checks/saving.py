"""Checks of what a state file would hold."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.losses import sign
from lltk.core.tasks import OracleTask, Task
from lltk.engine import Engine
from lltk.registry.lookup import registered
from lltk.state.codec import encode
from lltk.testing.assertions import (
    NotApplicable,
    RuleViolation,
    numbers_in,
    require,
    require_same,
)
from lltk.testing.examples import any_stream
from lltk.testing.rules import (
    APPLIES,
    EVERY_KIND,
    REPEATS,
    WITHOUT_TIME,
    Precondition,
    for_all,
    inspection,
    runs_where,
)
from lltk.testing.runs import Harness, Run, ScoreRecorder, Stream, trained, transcript, undisturbed
from lltk.testing.strategies import Concept
from lltk.testing.subjects import Subject

_FEW_ROWS, _MANY_ROWS = 40, 200
_ROW_SEED = 830_516_274_901  # one that no component will choose for random numbers of its own


def _components(run: Run) -> list[Any]:
    return [*run.parts.values(), *filter(None, [run.bound]), ScoreRecorder()]


def _has_saveable_options(run: Run) -> bool:
    with registered(map(type, _components(run))), suppress(LltkError):
        return bool(encode(_components(run), models=[]))
    return False


_SAVEABLE = [
    APPLIES,
    Precondition(lambda run: run.component.saveable, "It declares saveable = False."),
    Precondition(_has_saveable_options, "Its options hold objects that no file may hold."),
]


@for_all(*EVERY_KIND, where=_SAVEABLE, needs=REPEATS, stream=any_stream)
def resumes(run: Run, stream: Stream) -> None:
    """Saving and loading the engine between visits changes nothing."""
    with registered(map(type, _components(run))), tempfile.TemporaryDirectory() as folder:

        def reload(harness: Harness, _: object) -> None:
            try:
                harness.engine.save(path := Path(folder, "engine.lltk"))
            except LltkError as error:
                problem = str(error).replace(f"Cannot save {path}", "Saving failed")
                raise RuleViolation(
                    f"{problem} If that cannot be helped, declare saveable = False."
                ) from None
            harness.engine = Engine.load(path, trust=True)

        stream = [*stream, stream[-1]]
        resumed = transcript(run, stream, before=reload)
    require_same(undisturbed(run, *stream), resumed, "Saved and loaded before each visit")


@inspection("learner", "meta", "bound")
def keeps_no_rows(subject: Subject) -> None:
    """Unless it declares `retains_rows`, its state holds no row, and does not grow with them."""
    runs = runs_where(subject, [WITHOUT_TIME])
    runs = [run for run in runs if APPLIES.holds(run) and run.form != "table"]
    if not runs:
        raise NotApplicable(APPLIES.otherwise)
    # One run for each set of options, in each family of targets.
    undeclared = {
        (id(run.component), run.form, run.loss.family): run
        for run in reversed(runs)
        if not getattr(run.component, "retains_rows", False)
    }
    if not undeclared:
        raise NotApplicable("It declares retains_rows.")
    for run in undeclared.values():
        _holds_no_row(run)
        if run.form != "oracle":
            _does_not_grow(run)


def _holds_no_row(run: Run) -> None:
    """Require that no row has all its values in the state. With under 3 columns, chance could."""
    width, rng = run.widths[-1], np.random.default_rng(_ROW_SEED)
    shown: list[Array] = []
    if run.form == "oracle":
        concept = Concept((1.0,) * width)

        def label(X: Array) -> Array:
            shown.append(X)
            return concept.label(X)

        stream: Stream = [OracleTask(name, concept.sample, label) for name in ("t1", "t2")]
    else:
        shown += [rng.standard_normal((_FEW_ROWS, width)) for _ in range(2)]
        labels = [rng.standard_normal(_FEW_ROWS) for _ in shown]
        stream = [
            Task(f"t{i}", X, run.labels(y))
            for i, (X, y) in enumerate(zip(shown, labels, strict=True))
        ]
    kept = np.sort(_kept(run, stream, shown))
    if width < 3 or not shown:
        return
    rows = np.concatenate(shown)
    margin = np.abs(rows) * 2 * np.finfo(np.float32).eps  # a copy in single precision counts
    found = np.searchsorted(kept, rows - margin) < np.searchsorted(kept, rows + margin, "right")
    for row in rows[found.all(axis=1)]:
        raise RuleViolation(
            f"After {len(rows)} rows in {run}, it still holds {row.round(3).tolist()}."
        )


def _does_not_grow(run: Run) -> None:
    """Require a state of steady size, on labels so easy that a tree would not grow on them."""
    width, sizes = run.widths[-1], []
    for rows in (_FEW_ROWS, _MANY_ROWS):
        X = np.random.default_rng(0).standard_normal((rows, width))
        X[:, 0] += 2 * sign(X[:, 0])
        sizes.append(len(_kept(run, [Task("t1", X, run.labels(sign(X[:, 0])))], [])))
    require(
        sizes[1] - sizes[0] < (_MANY_ROWS - _FEW_ROWS) * max(width / 2, 1),
        f"In {run}, it keeps {sizes[0]} numbers after {_FEW_ROWS} rows of {width} columns, "
        f"and {sizes[1]} after {_MANY_ROWS}.",
    )


def _kept(run: Run, stream: Stream, shown: list[Array]) -> Array:
    """The numbers that the component keeps. The encoded rows are appended to `shown`."""
    if run.kind == "learner":
        tasks = [task for task in stream if isinstance(task, Task)]
        fit = run.learner.fit
        return numbers_in([fit(t.X, t.y, np.zeros(len(t.y)), run.context(t.X)) for t in tasks])
    harness = trained(run, stream)
    if harness.engine.inspect()[2].intercept:
        shown += [harness.engine.encode(X)[:, 1:] for X in shown]
    *metas_own, observed = harness.learned()
    return numbers_in(observed) if run.kind == "bound" else numbers_in(metas_own, learners=False)
