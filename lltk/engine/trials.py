"""Try an engine on rows that it must not keep, as an evaluation does."""

from copy import deepcopy
from typing import Any

from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.predictions.held_out import HeldOut, held_out
from lltk.state.engine_state import EngineState


def scratch_copy(engine: Engine) -> Engine:
    """A quick copy for one visit. It shares all that a visit replaces and never changes."""
    shared: list[Any] = []
    if state := engine._state:
        shared += [state.encoder, state.calibrator.model, *state.visits.extras.values()]
        for model in state.models:
            shared += [model.state, *model.memories.values()]
    content = deepcopy({**engine._content(), "ledgers": {}}, {id(part): part for part in shared})
    scratch = Engine.__new__(Engine)
    scratch._adopt(content, engine._executor)
    return scratch


def held_out_rows(engine: Engine, task: Task) -> HeldOut:
    """The engine's scores on a task's labelled rows, from which it learns nothing."""
    state = engine._state or EngineState.begin(engine._settings, task.X.shape[1], task.schema)
    return held_out(state, engine.name_of(task), task)
