"""A batch that is being learned: what it is given, how it is cut short, and how it is kept."""

from __future__ import annotations

from concurrent.futures import Executor
from itertools import repeat
from operator import is_not
from typing import Any

import attrs
import numpy as np

from lltk.calibration.calibrator import Calibration
from lltk.components import Step
from lltk.core.batches import Batch
from lltk.features import Encoder
from lltk.numerics.schedule import Schedule
from lltk.predictions.outcomes import Outcome
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor
from lltk.state.timeline import Timeline


class TooMany(Exception):
    """A batch must be cut after so many `visits`, or in half: something in it ends a block.

    If that is a rise of the loss, `changed` is as in a `Batch`.
    """

    def __init__(self, visits: int | None = None, changed: int = 0) -> None:
        self.visits, self.changed = visits, changed


@attrs.frozen(kw_only=True)
class Setting:
    """What a run gives to each of its batches."""

    monitor: BoundMonitor
    executor: Executor | None = None
    interval: float | None = None


@attrs.define(eq=False, kw_only=True)
class Attempt:
    """A batch that has been learned, and not yet committed. With no `steps`, it taught nothing."""

    outcome: Outcome
    encoder: Encoder
    schedule: Schedule
    timeline: Timeline | None
    batch: Batch | None = None
    steps: list[Step] = attrs.field(factory=list)
    calibration: Calibration | None = None
    totals: dict[str, Any] = attrs.field(factory=dict)
    excused: dict[str, str] = attrs.field(factory=dict)

    def commit(self, state: EngineState) -> None:
        """Keep it all. That cannot fail."""
        outcome, batch = self.outcome, self.batch
        tally, names = outcome.tally(order=bool(state.baselines)), outcome.raw.names
        if state.timeline:  # it keeps no record of rows that are only forecast
            labelled = np.flatnonzero(outcome.raw.sums(outcome.raw.labelled))
            tally, names = tally[labelled], list(map(names.__getitem__, labelled.tolist()))
        state.visits.extend(names, tally, outcome.extras, outcome.notices)
        state.encoder, state.schedule, state.timeline = self.encoder, self.schedule, self.timeline
        if batch is None:
            return
        for model, step in zip(state.models, self.steps, strict=True):
            model.state = step.state
            if model is state.model or any(map(is_not, step.memory, repeat(None))):
                model.memories.update(zip(batch.names, step.memory, strict=True))
        if self.calibration:
            state.calibrator.commit(self.calibration, serve=batch.closes or not state.timeline)
        state.learned += len(batch.names)
        state.totals.update(self.totals)
        state.excused.update(self.excused)
