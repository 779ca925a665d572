"""The calibrator: a quantile is the prediction, plus a scale times a quantile of scaled errors."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np

from lltk.calibration.scale import RECORD, ErrorScale
from lltk.calibration.shape import ErrorShape
from lltk.core.arrays import Array, Indices
from lltk.core.buffers import Buffer
from lltk.core.state_types import state_type


@attrs.frozen(eq=False)
class Errors:
    """Rows to give ranges to, and perhaps to learn from. Arrays have the shape (n,).

    Attributes
    ----------
    tasks, owners
        The numbers of some tasks, and each row's index among them.
    predictions, y
        In the target's own units. NaN marks a row that has none.
    variances, deviations
        Those of the forecast, or NaN.
    widening
        A factor on each row's range that needs no learning.
    weight
        How many times each row counts, or None for once each.
    """

    tasks: Indices
    owners: Indices
    predictions: Array
    y: Array
    variances: Array
    deviations: Array
    widening: Array
    weight: Array | None = None

    def take(self, rows: Indices) -> Errors:
        by_row = attrs.astuple(self, recurse=False)[1:]
        parts: list[Any] = [own if own is None else own[rows] for own in by_row]
        return Errors(self.tasks, *parts)


@state_type("lltk.ErrorModel")
@attrs.frozen(eq=False)
class ErrorModel:
    """What all tasks' errors have in common, and the sums by which weighted rows are `drawn`."""

    scale: ErrorScale = attrs.field(factory=ErrorScale)
    shape: ErrorShape = attrs.field(factory=ErrorShape)
    drawn: Array = attrs.field(factory=lambda: np.zeros(3))


@attrs.frozen(eq=False)
class Calibration:
    """The `quantiles` of some rows, (rows, levels), and what their labels would teach."""

    quantiles: Array
    model: ErrorModel
    tasks: Indices
    records: Array


@state_type("lltk.Calibrator")
@attrs.define(eq=False)
class Calibrator:
    """What a model's errors have shown: the `model`, and a row of `records` for each task.

    With a time column, ranges come from the model as it was `served` at the end of the last block.
    """

    model: ErrorModel = attrs.field(factory=ErrorModel)
    records: Buffer = attrs.field(factory=lambda: Buffer(np.zeros((0, RECORD))))
    served: ErrorModel | None = None
    warned: bool = attrs.field(default=False, init=False)
    """Whether this process has said that the errors are few. It is not saved."""
    needed: bool = attrs.field(default=False, init=False)
    """Whether the model was seen to have no quantiles of its own. It is not saved either."""

    def run(self, errors: Errors, levels: Array) -> Calibration:
        """Each row's quantiles at these rising `levels`, and then what its label teaches.

        The quantiles are NaN until there has been an error. Nothing changes until `commit`.
        """
        return self._run(self.model, errors, levels)

    def quantiles(self, errors: Errors, levels: Array) -> Array:
        """The quantiles of rows that see none of each other's labels."""
        blank = attrs.evolve(errors, y=np.full(len(errors.y), np.nan))
        return self._run(self.served or self.model, blank, levels).quantiles

    def commit(self, calibration: Calibration, *, serve: bool) -> None:
        """Keep what a `run` learned, and `serve` it at once, or else keep serving what was."""
        self.served = None if serve else self.served or self.model
        self.model = calibration.model
        self.records.put(calibration.tasks, calibration.records)

    def _run(self, model: ErrorModel, errors: Errors, levels: Array) -> Calibration:
        records = self.records.take(errors.tasks)
        y, drawn = errors.y, model.drawn
        if errors.weight is not None:
            y, drawn = _drawn(y, errors.weight, drawn)
        rows = np.array([errors.predictions, errors.variances, y, errors.widening])
        scale, scales, first = model.scale.run(records, errors.owners, rows)
        scales = np.where(errors.deviations > 0, errors.deviations * errors.widening, scales)
        shape, quantiles = model.shape.run(rows, scales, first, levels)
        return Calibration(quantiles, ErrorModel(scale, shape, drawn), errors.tasks, records)


def _drawn(y: Array, weight: Array, sums: Array) -> tuple[Array, Array]:
    """The labels of a systematic sample of rows, drawn by their weights, with NaN for the others.

    A row is sure to be drawn if it is as heavy as the usual unit of weight so far. The `sums` are
    those of the weights, of their squares, and of the chances.
    """
    weight = np.where(np.isnan(y), 0.0, weight)
    total, squares = (np.cumsum(np.append(sums[k], weight ** (k + 1))) for k in range(2))
    chances = np.divide(weight * total[1:], squares[1:], np.zeros(len(y)), where=weight > 0)
    due = np.cumsum(np.append(sums[2], np.minimum(chances, 1.0)))
    return np.where(np.diff(np.floor(due + 0.5)) > 0, y, np.nan), np.array(
        [total[-1], squares[-1], due[-1]]
    )
