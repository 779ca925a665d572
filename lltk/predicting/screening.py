"""Keep wild values from being learned. Their rows are still predicted, and still scored."""

from __future__ import annotations

import logging
from collections.abc import Iterator

import attrs
import numpy as np

from lltk.core.arrays import LARGEST, Array, read_only
from lltk.core.errors import LltkError
from lltk.core.periods import Period
from lltk.core.records import Screened
from lltk.core.tasks import Task
from lltk.encoding import Encoded, Encoder
from lltk.encoding.fences import LabelFence, Mask, WildValue, log_wild, lone_outlier
from lltk.encoding.targets import RealTarget
from lltk.state.engine_state import EngineState

log = logging.getLogger(__name__)

_OUTCOME = "Such rows are predicted, but not learned."
_IN_TIME = "Such rows are forecast and scored, but not learned."
_ON_RECORD = 5  # of a visit's wild values
_USUAL_SPREADS = 3  # standard deviations that stand in for the range of labels that no fence saw


@attrs.define(eq=False)
class Screening:
    """A visit under each ruling on its labels, and the `fence` to keep if it succeeds.

    Each of the `versions` comes with the first row that it predicts. The last one is learned.
    `labels` are the wild ones, and `y` holds all labels, numbered as the engine's are.
    """

    versions: list[tuple[int, Encoded]]
    fence: LabelFence | None
    labels: list[WildValue]
    y: Array

    @property
    def cells(self) -> list[WildValue]:
        return [*self.labels, *self.versions[-1][1].wild]

    @property
    def altered(self) -> bool:
        return len(self.versions) > 1 or bool(self.versions[0][1].wild)

    def spliced(self, parts: list[Array]) -> Array:
        """Each row from its own version's part."""
        whole = parts[0].copy()
        for (row, _), part in zip(self.versions[1:], parts[1:], strict=True):
            whole[row:] = part[row:]
        return whole

    def record(self, task: Task, loss: float | None) -> Screened:
        """What goes on record, given the `loss` on the rows that were learned."""
        values = tuple(
            (i + 1 if task.rows is None else int(task.rows[i]), column, value)
            for i, column, value in self.cells[:_ON_RECORD]
        )
        unlearned = int(np.count_nonzero(~np.isnan(task.y))) - self.versions[-1][1].labels
        return Screened(values, unlearned, loss)

    def commit(self, state: EngineState, task: Task) -> None:
        """Keep the fence of a visit that was committed, and give the notices."""
        state.fence = self.fence
        if self.altered:
            log_wild(task.name, self.cells, task.rows, _OUTCOME)
        _restart_if_spoiled(state)


def screen(state: EngineState, task: Task) -> Screening:
    """Encode a visit that has a label, without the labels of its wild rows."""
    encoder = state.encoder
    try:
        whole = encoder.visit(task)
    except LltkError as error:
        raise LltkError(f"Task {task.name!r}: {error}") from None
    y = whole.encoder.target.aligned(task.y, task.schema.target)[0] if task.schema else task.y
    rulings: list[tuple[int, Mask]] = []
    if fence := _label_fence(state):
        rulings, fence = fence.judged(task.name, y, task.name not in state.model.memories)
    if not (rulings or whole.wild):
        return Screening([(0, whole)], fence, [], y)

    clamped = np.zeros(len(y), bool)
    clamped[[cell.row for cell in whole.wild]] = True
    versions = []
    for row, wild in [(0, clamped), *rulings]:
        labels = np.where(wild | clamped, np.nan, task.y)
        if np.isnan(labels).all() and not state.visits:  # an engine must begin with something
            labels = task.y
        versions.append((row, encoder.visit(Task(task.name, task.X, labels, schema=task.schema))))
    rows = np.flatnonzero(rulings[-1][1]).tolist() if rulings else []
    return Screening(
        versions, fence, [WildValue(i, _target_name(state), y[i].item()) for i in rows], y
    )


def screen_period(state: EngineState, period: Period) -> tuple[Mask, LabelFence | None]:
    """The wild labels of a period, and the fence to keep if it succeeds."""
    fence = _label_fence(state)
    if fence is None or not np.fmax.reduce(np.abs(period.y)) <= LARGEST:  # none, or to be refused
        return np.zeros(len(period.y), bool), fence
    return fence.judged_together(period.y, lambda row: period.names[period.owners[row]])


def commit_period(state: EngineState, period: Period, wild: Mask, fence: LabelFence | None) -> None:
    """Keep the fence of a period that was committed, and give the notices."""
    state.fence = fence
    for row in np.flatnonzero(wild).tolist():
        cell = WildValue(row, _target_name(state), float(period.y[row]))
        log_wild(period.names[period.owners[row]], [cell], period.rows, _IN_TIME)


def _label_fence(state: EngineState) -> LabelFence | None:
    """The fence about the labels, if they are numbers or counts and the stream is scaled."""
    target = state.encoder.target
    if state.fence or state.encoder.anchor is None or state.loss.family not in ("real", "count"):
        return state.fence
    if isinstance(target, RealTarget) and target.origin is not None:  # saved without a fence
        mean, margin = target.origin + target.mean, _USUAL_SPREADS * (target.spread or 0.0)
        return LabelFence(mean - margin, mean + margin)
    return LabelFence(early=np.empty(0))


def _target_name(state: EngineState) -> str:
    return state.encoder.schema.target.name if state.encoder.schema else "y"


def _restart_if_spoiled(state: EngineState) -> None:
    """Start afresh if one of the stream's first values, learned in a small visit, proves wild.

    It has set the scale for good, and the rows that came with it are gone.
    """
    found = [(name, value) for name, early in _early(state) if (value := lone_outlier(early))]
    if not found:
        return
    old, fence = state.encoder, state.fence
    ids = bool(old.layout and old.layout.effects)
    encoder = Encoder.start(old.width, old.schema, state.loss, scale=True, ids=ids)
    target = old.target
    if fence:
        labels = np.array([fence.low, fence.high]) if fence.early is None else fence.early
        labels = read_only(labels[labels != lone_outlier(labels)])
        target = encoder.target.updated(labels)
        state.fence = LabelFence(float(labels.min()), float(labels.max()), early=np.empty(0))
    state.restart(attrs.evolve(encoder, target=target, layout=old.layout))
    log.warning(
        "Note: one of the first values of %r, %.15g, lies far outside that column's usual range, "
        "and was learned before that could be told. Learning starts afresh here. "
        "To keep the rows so far, mend that value and run again.",
        *found[0],
    )


def _early(state: EngineState) -> Iterator[tuple[str, Array]]:
    """The name and the first values of each column, while those are kept."""
    if state.fence and state.fence.early is not None:
        yield _target_name(state), state.fence.early
    if (anchor := state.encoder.anchor) and anchor.early is not None:
        yield from zip(state.encoder.columns()[1:], anchor.early.T, strict=True)
