"""The calibrator: a quantile is the prediction, plus a scale times a quantile of scaled errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.calibration.scale import LABELS, RECORD, ErrorScale
from lltk.calibration.shape import ErrorShape
from lltk.core.arrays import Array
from lltk.core.state_types import state_type


@attrs.define(eq=False)
class Calibration:
    """The `quantiles` of some rows, (rows, levels), and what their labels would teach."""

    quantiles: Array
    scale: ErrorScale
    shape: ErrorShape
    records: dict[str, Array]


@state_type("lltk.Calibrator")
@attrs.define(eq=False)
class Calibrator:
    """What a model's errors have shown: a part of fixed size, and a few numbers for each task."""

    scale: ErrorScale = attrs.field(factory=ErrorScale)
    shape: ErrorShape = attrs.field(factory=ErrorShape)
    records: dict[str, Array] = attrs.field(factory=dict)
    warned: bool = attrs.field(default=False, init=False)
    """Whether this process has said that the errors are few. It is not saved."""
    needed: bool = attrs.field(default=False, init=False)
    """Whether the model was seen to have no quantiles of its own. It is not saved either."""

    @classmethod
    def after(cls, labels: Mapping[str, int]) -> Calibrator:
        """One that has seen no error, for a model that has had so many `labels` of each task."""
        records = np.zeros((len(labels), RECORD))
        records[:, LABELS] = list(labels.values())
        shape = ErrorShape.of_any_sign() if labels else ErrorShape()
        return cls(shape=shape, records=dict(zip(labels, records, strict=True)))

    def run(
        self,
        names: Sequence[str],
        predictions: Array,
        variances: Array | None,
        y: Array | None,
        levels: Array,
        owners: NDArray[np.integer] | None = None,
    ) -> Calibration:
        """Each row's quantiles, from the errors before it. Nothing changes until `commit`.

        For rows that must not see each other's labels, take the quantiles from a call with no `y`.

        Parameters
        ----------
        names, owners
            The tasks, and each row's index among them. One task needs no `owners`.
        predictions, y
            Of shape (rows,), in the target's own units. NaN marks a row that has none.
        variances
            Those of the forecast, if any.
        levels
            Rising numbers between 0 and 1.

        Returns
        -------
        Calibration
            Its quantiles are NaN until there has been a prediction with a label.
        """
        rows = np.empty((3, len(predictions)))
        rows[0] = predictions
        rows[1] = np.nan if variances is None else variances
        rows[2] = np.nan if y is None else y
        records = np.array([self.records.get(name, _NO_RECORD) for name in names])
        index = np.zeros(len(predictions), np.intp) if owners is None else owners.astype(np.intp)
        scale, scales, first = self.scale.run(records, index, rows)
        shape, quantiles = self.shape.run(rows, scales, first, levels)
        return Calibration(quantiles, scale, shape, dict(zip(names, records, strict=True)))

    def commit(self, calibration: Calibration) -> None:
        """Keep what a `run` learned. It cannot fail."""
        self.scale, self.shape = calibration.scale, calibration.shape
        for name, record in calibration.records.items():
            self.records[name] = record.copy()  # a view would keep all its batch's records alive


_NO_RECORD = np.zeros(RECORD)
