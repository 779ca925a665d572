"""Make today's calibrator from what format 1 knew of a model's errors."""

import math

import numpy as np

from lltk.calibration import scale, shape
from lltk.calibration.calibrator import Calibrator, ErrorModel
from lltk.core.arrays import Array
from lltk.core.buffers import Buffer
from lltk.core.nodes import Node

_NORMAL_MEDIAN = 0.6745  # of a normal error's size, in standard deviations
_CERTAINTY = 100  # how many times as precise as a first guess a seeded scale is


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
        A usual standard deviation, a usual label's size, and the least label.
    """
    factor = float(sizes[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]) / _NORMAL_MEDIAN
    sizing = scale.ErrorScale()
    sizing.mean[:] = 0.0
    sizing.mean[[scale._CONSTANT, scale._SD]] = math.log(factor), 1.0
    sizing.covariance[:] /= _CERTAINTY
    sizing.totals[: scale._ROWS] = np.log([deviation, deviation, size])
    sizing.totals[scale._ROWS] = rows = counts.sum()

    within = np.interp(np.abs(shape._EDGES), np.append(0, sizes / factor), np.cumsum([0, *counts]))
    shaping = shape.ErrorShape(np.zeros((shape._ALL + 1, shape._BINS)))
    shaping.histograms[shape._ALL] = np.abs(np.diff(within)) / 2
    shaping.counts[shape._ALL] = rows
    shaping.totals[[shape._ROWS, shape._LEAST]] = round(rows), least
    return ErrorModel(sizing, shaping)
