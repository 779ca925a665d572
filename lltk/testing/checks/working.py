"""Checks that a component works, on ordinary streams and on degenerate ones."""

from functools import partial

import numpy as np
from hypothesis import strategies as st

from lltk.core.tasks import Task
from lltk.testing.assertions import require
from lltk.testing.causes import blaming, works
from lltk.testing.examples import any_seed, any_stream
from lltk.testing.rules import APPLIES, ON_COUNTS, ON_ROWS, for_all
from lltk.testing.runs import Harness, Run, Stream
from lltk.testing.strategies import Concept

_PREDICTORS = ("ground", "learner", "meta")
_MEAN_COUNT, _ROWS, _FACTOR = 20, 200, 3


def _one_class(run: Run, width: int) -> st.SearchStrategy[Stream]:
    if run.form == "oracle":
        return st.just([Concept((0.0,) * width).task(name) for name in ("t1", "t2")])

    def relabelled(stream: Stream) -> Stream:
        return [Task(t.name, t.X, np.full_like(t.y, t.y[0])) for t in stream if isinstance(t, Task)]

    return any_stream(run, width).map(relabelled)


@st.composite
def _constant_columns(draw: st.DrawFn, run: Run, width: int) -> Stream:
    varies = np.arange(width) >= draw(st.integers(1, width))
    if run.form == "oracle":
        return [Concept((1.0,) * width, spread=tuple((1.0 * varies).tolist())).task("t1")]
    value, stream = draw(st.sampled_from((0.0, 1.0, 0.1))), draw(any_stream(run, width))
    return [Task(t.name, np.where(varies, t.X, value), t.y) for t in stream if isinstance(t, Task)]


@for_all(*_PREDICTORS, stream=any_stream)
def finite_scores(run: Run, stream: Stream) -> None:
    """It gives each row a finite score, for new tasks, returning tasks and unknown ones."""
    works(run, stream)


@for_all(*_PREDICTORS, where=[APPLIES, ON_ROWS], stream=partial(any_stream, max_rows=1))
def one_row(run: Run, stream: Stream) -> None:
    """It works on visits of one row."""
    with blaming("one-row", run):
        works(run, stream)


@for_all(*_PREDICTORS, stream=_one_class)
def one_class(run: Run, stream: Stream) -> None:
    """It works on tasks whose labels are all the same."""
    with blaming("one-class", run):
        works(run, stream)


@for_all(*_PREDICTORS, stream=_constant_columns)
def constant_columns(run: Run, stream: Stream) -> None:
    """It works where some or all columns are constant, zero included."""
    with blaming("constant-columns", run):
        works(run, stream)


@for_all("learner", "meta", where=[ON_ROWS], stream=partial(any_stream, unlabelled=True))
def unlabelled_rows(run: Run, stream: Stream) -> None:
    """It works where some labels are NaN, which marks a row that is only predicted."""
    with blaming("unlabelled-rows", run):
        works(run, stream)


@for_all("learner", "meta", where=[ON_ROWS, ON_COUNTS], seed=any_seed)
def counts_on_log_scale(run: Run, seed: int) -> None:
    """Its score for a count is the logarithm of the mean, and not the mean itself."""
    rng = np.random.default_rng(seed)
    task = Task("t1", np.ones((_ROWS, run.widths[-1])), rng.poisson(_MEAN_COUNT, _ROWS))
    harness = Harness(run, task)
    harness.learn(task)
    predictions = harness.learn(task).predictions
    assert predictions is not None
    require(
        predictions[-1] < _FACTOR * _MEAN_COUNT,
        f"After counts that average {_MEAN_COUNT}, the engine expects {predictions[-1]:.3g}.",
    )
