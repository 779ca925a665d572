"""Scores on labelled rows that teach nothing."""

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.losses import Loss
from lltk.core.tasks import Task
from lltk.features.targets import TargetEncoder
from lltk.predictions.serving import Served
from lltk.state.engine_state import EngineState

_NEVER = -1000.0  # the log-probability of a class that only the held-out labels show


@attrs.frozen(eq=False)
class HeldOut:
    """A model's `scores` for rows, with their labels `y`, both as components see them."""

    scores: Array
    y: Array
    target: TargetEncoder
    loss: Loss


def held_out(state: EngineState, name: str, task: Task) -> HeldOut:
    """Score a task's rows, all of which have labels. The labels reach no component."""
    try:
        y, target = state.encoder.labels(task)
    except LltkError as error:
        raise LltkError(f"Task {name!r}: {error}") from None
    known = state.encoder.target
    if known.shape == (0,):  # no class has been seen, so all are equally likely
        scores = np.full((len(y), *target.shape), -np.log(target.shape[0]))
    else:
        scores = Served(state, RawVisits.of_task(name, task)).scores
    if scores.ndim == 2:
        unseen = target.shape[0] - scores.shape[1]
        scores = np.pad(scores, [(0, 0), (0, unseen)], constant_values=_NEVER)
    elif state.loss.residuals:  # before any label, the held-out ones would set the origin
        scores = target.encode(known.decode(scores, state.loss))
    return HeldOut(scores, y, target, state.loss)
