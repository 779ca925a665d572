"""Which kind of degenerate task a component fails on, so that the check for that kind is blamed.

Drawn streams mix the kinds: a task of one row also has one class and constant columns, and a batch
learner's first fit in an engine is always to one row. Each probe here differs from an ordinary task
in one way only.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from lltk.components import BatchLearner
from lltk.core.arrays import read_only
from lltk.core.errors import UnmetNeed
from lltk.core.tasks import Task
from lltk.testing.assertions import NotApplicable, require
from lltk.testing.runs import Harness, Run, Stream, fixed_rows, transcript

_ROWS = 16


def works(run: Run, stream: Stream) -> None:
    """Predict before anything is learned, learn the stream, and predict again."""
    Harness(run, stream[0]).predictions()
    for what, values in transcript(run, stream).items():
        require(np.isfinite(values).all(), f"{what.capitalize()} is not finite: {values!r}.")


@contextmanager
def blaming(check: str, run: Run) -> Iterator[None]:
    """Let a failure stand as this `check`'s, unless the probes show that it is another's."""
    try:
        yield
    except (UnmetNeed, NotApplicable):
        raise
    except Exception as error:
        failed = [name for name, task in _probes(run).items() if not _passes(run, task)]
        if failed and ("finite-scores" in failed or check not in failed):
            raise NotApplicable(f"It must pass {failed[0]} first.") from error
        raise


def _probes(run: Run) -> dict[str, Task]:
    if run.form not in ("arrays", "table"):
        return {}
    X = fixed_rows(_ROWS, run.widths[-1])
    y = run.labels(np.cos(2.0 * np.arange(_ROWS)))
    return {
        "finite-scores": Task("t1", X, y),
        "one-class": Task("t1", X, np.full(_ROWS, y[0])),
        "constant-columns": Task("t1", X * (np.arange(X.shape[1]) > 0), y),
        "one-row": Task("t1", X[:1], y[:1]),
    }


def _passes(run: Run, task: Task) -> bool:
    try:
        if run.kind == "meta" or not isinstance(run.learner, BatchLearner):
            works(run, [task])
            return True
        zeros, ctx = read_only(np.zeros(len(task.y))), run.context(task.X)
        state = run.learner.fit(task.X, task.y, zeros, ctx)
        scores = run.learner.predict(state, task.X, zeros, ctx)
        return np.shape(scores) == zeros.shape and bool(np.isfinite(scores).all())
    except Exception:
        return False
