"""Make today's calibrator from what format 1 knew of a model's errors."""

import numpy as np

from lltk.calibration import scale, shape
from lltk.calibration.calibrator import Calibrator, ErrorModel
from lltk.core.arrays import Array
from lltk.core.buffers import Buffer
from lltk.core.nodes import Node


def calibrator(old: Node | None, labels: dict[str, float]) -> Calibrator:
    """The calibrator of a model that has had so many `labels` of each task, in their order."""
    records = np.zeros((len(labels), scale.RECORD))
    records[:, scale.LABELS] = list(labels.values())
    if old is None:
        model = ErrorModel()
        model.shape.totals[shape._LEAST] = -np.inf  # a label may have been negative
        return Calibrator(model, Buffer(records))
    for record, name in zip(records, labels, strict=True):
        record[:] = old["records"].get(name, record)
    return Calibrator(ErrorModel(old["scale"].build(), old["shape"].build()), Buffer(records))


def seeded(sizes: Array, counts: Array, deviation: float, size: float, least: float) -> ErrorModel:
    """What the errors of a model that calibrated itself would have taught.

    Parameters
    ----------
    sizes, counts
        A histogram of the errors' sizes, in standard deviations of their forecasts.
    deviation, size, least
        A usual standard deviation and size of a label, for forecasts that have no deviations of
        their own; and the least label.
    """
    sizing, rows = scale.ErrorScale(), counts.sum()
    sizing.totals[[scale._ERROR_ORIGIN, scale._SIZE_ORIGIN]] = np.log([deviation, size])
    within = np.interp(np.abs(shape._EDGES), np.append(0, sizes), np.cumsum([0, *counts]))
    shaping = shape.ErrorShape(np.zeros((shape._ALL + 1, shape._BINS)))
    shaping.histograms[shape._ALL] = np.abs(np.diff(within)) / 2
    shaping.counts[shape._ALL] = rows
    shaping.totals[[shape._ROWS, shape._LEAST]] = round(rows), least
    return ErrorModel(sizing, shaping)
