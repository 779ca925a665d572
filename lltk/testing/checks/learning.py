"""The check that a learner learns."""

import numpy as np

from lltk.components.base import one_per_row
from lltk.core.arrays import Array, read_only
from lltk.core.errors import UnmetNeed
from lltk.testing.assertions import NotApplicable, RuleViolation, require
from lltk.testing.causes import blaming
from lltk.testing.rules import ON_ARRAYS, inspection
from lltk.testing.runs import HELD_OUT_SEED, Run
from lltk.testing.subjects import Subject

_ROWS = 128  # to learn from, and as many to be judged on
_POSITIVE = 0.75  # the share of the rows that are, so that even a running mean can gain
_COUNT = 4.0  # the count of a positive row. The others have none
_STEP = "Does its step go against the loss's derivative, and is it small enough?"


@inspection("learner")
def learns_easy_task(subject: Subject) -> None:
    """On an easy task, it beats both a score of 0 and itself taught the opposite labels."""
    runs = [
        run for run in subject.runs if ON_ARRAYS.holds(run) and run.loss.family != "categorical"
    ]
    if not sum(map(_learns, runs)):
        raise NotApplicable("It refuses the easy task, or its ground class cannot express it.")


def _learns(run: Run) -> bool:
    """Whether the run could be judged. Raise if it fails."""
    rng = np.random.default_rng(HELD_OUT_SEED)
    X = rng.normal(0, 0.1, (2 * _ROWS, run.widths[-1]))
    X[:, 0] = np.where(rng.random(len(X)) < _POSITIVE, 1, -1) * rng.uniform(0.5, 0.9, len(X))
    X, held_out, zeros = read_only(X[:_ROWS]), read_only(X[_ROWS:]), read_only(np.zeros(_ROWS))

    def loss(scores: Array) -> float:
        return run.loss.mean(scores, _labels(run, held_out[:, 0]))

    def taught(y: Array) -> float:
        learner, ctx = run.learner.online(), run.context(X)
        with blaming("learns-easy-task", run):
            state, scores = learner.run(learner.init(X.shape[1], ctx), X, y, zeros, ctx)
            require(np.isfinite(scores).all(), f"In {run}, its scores diverge. {_STEP}")
            return loss(
                one_per_row(learner.predict(state, held_out, zeros, ctx), _ROWS, learner.name)
            )

    def fitted(y: Array) -> float:
        return loss(run.ground.predict(run.ground.fit(X, y, run.context(X)).params, held_out))

    y, opposite = _labels(run, X[:, 0]), _labels(run, -X[:, 0])
    nothing = 0.5 if run.loss.name == "zero-one" else loss(zeros)
    if not fitted(y) < min(nothing, fitted(opposite)):
        return False
    try:
        right, wrong = taught(y), taught(opposite)
    except UnmetNeed:
        return False
    if right < min(nothing, wrong):
        return True
    hint = "Does it keep, and use, what it learns?" if right == wrong else _STEP
    raise RuleViolation(
        f"In {run}, the first column decides the label. After {_ROWS} rows its loss on new ones is "
        f"{right:.4g}, against {nothing:.4g} for knowing nothing, and {wrong:.4g} after the "
        f"opposite labels. {hint}"
    )


def _labels(run: Run, deciding: Array) -> Array:
    if run.loss.family == "count":
        return read_only(_COUNT * (deciding > 0))
    return read_only(np.sign(deciding) if run.loss.classes else deciding)
