"""How large a row's error will be: a mixed model for the logarithm of its size.

    log scale = β·φ + the task's own effect

φ says how few labels the task has had, and holds the logarithms of the forecast's standard
deviation and of the prediction's size. A Kalman filter learns β. A task keeps its recent means of
φ and of the log errors, so its effect is always measured against the latest β.
"""

from __future__ import annotations

import math

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.kernels import kernel
from lltk.core.state_types import state_type

_CONSTANT, _FIRST, _EARLY, _YOUNG, _SD, _SIZE = range(6)  # the entries of φ
_FEATURES = 6
_PRIOR_MEAN = (0.0, 0.0, 0.3, 0.0, 1.0, 0.3)
_PRIOR_VARIANCE = (2.0, 1.0, 0.5, 0.25, 0.1, 0.25)
_DRIFT = 1e-6  # the share of its prior variance by which a coefficient may move at each row

# A task's record holds its recent mean of φ, and then these.
_LOG_ERROR, _WEIGHT, _STREAK, LABELS = range(_FEATURES, _FEATURES + 4)
RECORD = _FEATURES + 4
_TASK_DECAY = 0.98

# The totals. Logarithms are measured from their first values, the origins.
_ERROR_ORIGIN, _SD_ORIGIN, _SIZE_ORIGIN = range(3)
_ROWS, _MEAN_SIZE, _PRODUCTS, _PAIRS, _BIAS, _MEAN_SD = range(3, 9)
_STAGES = 6  # a task's first row, its next two, and so on: each has a mean log sd
_MEMORY = 2000  # rows

# For a normal error of a·scale, (ln(a + _SOFTENING) − _CENTRE) / _SLOPE estimates ln of the factor
# by which the scale is off, with the variance _NOISE. Softening keeps tiny errors from counting.
_SOFTENING, _CENTRE, _SLOPE, _NOISE = 0.25, -0.12, 0.67, 0.75
_MAX_SURPRISE = 2.0  # how far one error may exceed its log scale, where that is well known
_MAX_DOUBT = 1.0  # the most that an unsure log scale is raised by

# So one error counts little. But a streak of errors that are all far off starts their task afresh.
_FAR, _LONG_STREAK = 3.0, 3

# If the recent tasks' first rows all err on one side of their scales, the constant is set free.
_BIAS_DECAY, _USUAL_BIAS = 0.7, 1.3

# Task effects have a learned variance, except for a few that are far out.
_FIRST_VARIANCE, _PSEUDO_PAIRS, _MIN_VARIANCE = 0.1, 10.0, 1e-3
_OUTLYING_ODDS, _OUTLYING_VARIANCE, _MAX_PRODUCT = 0.02, 2.0, 4.0

_TASK_FLOOR, _STREAM_FLOOR = 0.2, 0.01  # the least size, as a share of the task's or stream's usual
_TINY, _MAX_LOG = 1e-150, 300.0


@state_type("lltk.ErrorScale")
@attrs.frozen(eq=False)
class ErrorScale:
    """The mean and covariance of β, and the running `totals` that all tasks share."""

    mean: Array = attrs.field(factory=lambda: np.array(_PRIOR_MEAN))
    covariance: Array = attrs.field(factory=lambda: np.diag(_PRIOR_VARIANCE))
    totals: Array = attrs.field(
        factory=lambda: np.concatenate([np.full(3, np.nan), np.zeros(_MEAN_SD - 3 + _STAGES)])
    )

    def run(
        self, records: Array, owners: NDArray[np.intp], rows: Array
    ) -> tuple[ErrorScale, Array, NDArray[np.bool_]]:
        """Give each row its scale, and then learn from its label.

        Parameters
        ----------
        records
            The tasks' records, of shape (tasks, RECORD). They are updated in place.
        owners
            Each row's index among the records.
        rows
            The predictions, variances, labels and widenings: (4, rows). NaN marks a missing one.

        Returns
        -------
        tuple
            The model after the rows; their scales, which are 0 until there has been an error; and
            whether each row's task had no label before it.
        """
        after = ErrorScale(self.mean.copy(), self.covariance.copy(), self.totals.copy())
        return after, *_run(after.mean, after.covariance, after.totals, records, owners, rows)


@kernel
def _describe(totals: Array, record: Array, prediction: float, variance: float, phi: Array) -> int:
    """Fill in φ, and return the row's stage. A variance that is missing is that stage's usual."""
    labels = record[LABELS]
    stage = min(int(math.log2(labels + 1.5)), _STAGES - 1)
    phi[_CONSTANT], phi[_FIRST] = 1.0, labels == 0
    phi[_EARLY], phi[_YOUNG] = 1 / (labels + 1), 1 / math.sqrt(labels + 1)
    phi[_SD] = totals[_MEAN_SD + stage]
    if 0 < variance < np.inf and not math.isnan(totals[_SD_ORIGIN]):
        phi[_SD] = math.log(variance) / 2 - totals[_SD_ORIGIN]
    least = totals[_MEAN_SIZE] + math.log(_STREAM_FLOOR)
    if record[_WEIGHT]:
        least = record[_SIZE] + math.log(_TASK_FLOOR)
    phi[_SIZE] = max(math.log(abs(prediction) + _TINY) - totals[_SIZE_ORIGIN], least)
    return stage


@kernel
def _trust(effect: float, weight: float, variance: float) -> float:
    """The share to believe of a task's mean `effect` over this `weight` of rows."""
    if not weight:
        return 0.0
    usual = variance + _NOISE / weight
    outlying = usual + max(_OUTLYING_VARIANCE, effect * effect)
    evidence = min(effect * effect * (1 / usual - 1 / outlying) / 2, _MAX_LOG)
    odds = _OUTLYING_ODDS * math.sqrt(usual / outlying) * math.exp(evidence)
    return 1 - _NOISE / weight * (1 / usual + odds / outlying) / (1 + odds)


@kernel
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(_FEATURES):
        total += first[j] * second[j]
    return total


@kernel
def _surprise(ratio: float, doubt: float) -> float:
    """How far off a log scale with the variance `doubt` looks, after an error of ratio·scale."""
    softened = (math.log(ratio + _SOFTENING) - _CENTRE) / _SLOPE
    return min(softened, math.log1p(ratio), _MAX_SURPRISE + _FAR * math.sqrt(doubt))


@kernel
def _regress(mean: Array, covariance: Array, gain: Array, surprise: float, variance: float) -> None:
    """The Kalman filter's step, and the drift until the next row."""
    for j in range(_FEATURES):
        mean[j] += gain[j] * surprise / variance
        for k in range(_FEATURES):
            covariance[j, k] -= gain[j] * gain[k] / variance
        if covariance[j, j] < _PRIOR_VARIANCE[j]:
            covariance[j, j] += _DRIFT * _PRIOR_VARIANCE[j]


@kernel
def _follow_bias(
    mean: Array, covariance: Array, totals: Array, surprise: float, off: float
) -> None:
    """After a task's first row, whose log error is `off` its log scale, free a stuck constant."""
    totals[_BIAS] += (1 - _BIAS_DECAY) * (min(surprise, _MAX_SURPRISE) - totals[_BIAS])
    if abs(totals[_BIAS]) > _USUAL_BIAS:
        covariance[_CONSTANT, _CONSTANT] += totals[_BIAS] ** 2 - _USUAL_BIAS**2
        side = np.sign(totals[_BIAS])
        mean[_CONSTANT] += side * max(side * off - _FAR, 0.0)


@kernel
def _count(totals: Array, phi: Array, stage: int, weight: float, product: float) -> None:
    """Add a row to the totals.

    The mean `product` of a task's effect before a row and at it is the variance between tasks.
    """
    totals[_ROWS] += 1
    pair, keep = weight / (weight + _NOISE), 1 - 1 / min(totals[_ROWS] / 2 + 1, _MEMORY)
    product = min(max(product, -_MAX_PRODUCT), _MAX_PRODUCT)
    totals[_PRODUCTS] = keep * totals[_PRODUCTS] + pair * product
    totals[_PAIRS] = keep * totals[_PAIRS] + pair
    totals[_MEAN_SIZE] += (phi[_SIZE] - totals[_MEAN_SIZE]) / min(totals[_ROWS], _MEMORY)
    totals[_MEAN_SD + stage] += (phi[_SD] - totals[_MEAN_SD + stage]) * (1 - _TASK_DECAY)


@kernel
def _remember(record: Array, phi: Array, log_scale: float, surprise: float, off: float) -> None:
    """Add a row to its task's record."""
    side = np.sign(off) if abs(off) > _FAR else 0.0
    record[_STREAK] = side + (record[_STREAK] if side * record[_STREAK] > 0 else 0.0)
    if abs(record[_STREAK]) >= _LONG_STREAK:
        record[_WEIGHT], surprise = 0.0, off
    record[LABELS] += 1
    record[_WEIGHT] = _TASK_DECAY * record[_WEIGHT] + 1
    record[_LOG_ERROR] += (log_scale + surprise - record[_LOG_ERROR]) / record[_WEIGHT]
    for j in range(_FEATURES):
        record[j] += (phi[j] - record[j]) / record[_WEIGHT]


@kernel
def _run(
    mean: Array,
    covariance: Array,
    totals: Array,
    records: Array,
    owners: NDArray[np.intp],
    rows: Array,
) -> tuple[Array, NDArray[np.bool_]]:
    scales, first = np.zeros(len(owners)), np.zeros(len(owners), np.bool_)
    phi, own, gain = np.zeros(_FEATURES), np.zeros(_FEATURES), np.zeros(_FEATURES)
    for i in range(len(owners)):
        record, prediction, variance = records[owners[i]], rows[0, i], rows[1, i]
        error, first[i] = abs(rows[2, i] - prediction) / rows[3, i], record[LABELS] == 0
        started = not math.isnan(totals[_ERROR_ORIGIN])
        if not started and not error > _TINY:
            record[LABELS] += not math.isnan(rows[2, i])
            continue
        if not started:
            totals[_ERROR_ORIGIN] = math.log(error)
            totals[_SIZE_ORIGIN] = math.log(max(abs(prediction), error))
        stage = _describe(totals, record, prediction, variance, phi)

        # Taking the trusted share of the task's means off both sides leaves a plain regression.
        between = totals[_PRODUCTS] + _PSEUDO_PAIRS * _FIRST_VARIANCE
        between = max(between / (totals[_PAIRS] + _PSEUDO_PAIRS), _MIN_VARIANCE)
        effect = record[_LOG_ERROR] - _dot(mean, record)
        trust = _trust(effect, record[_WEIGHT], between)
        for j in range(_FEATURES):
            own[j] = phi[j] - trust * record[j]
        for j in range(_FEATURES):
            gain[j] = _dot(covariance[j], own)
        log_scale, doubt = _dot(mean, phi) + trust * effect, max(_dot(own, gain), 0.0)
        scale = math.exp(min(max(totals[_ERROR_ORIGIN] + log_scale, -_MAX_LOG), _MAX_LOG))
        scales[i] = started * rows[3, i] * scale * math.exp(min(doubt / 2, _MAX_DOUBT))
        if math.isnan(error):
            continue

        doubt += between * (1 - trust)
        surprise = _surprise(error / scale, doubt)
        off = 0.0
        if error > _TINY:  # an exact prediction narrows its own task's ranges, and no other's
            off = math.log(error / scale)
            _regress(mean, covariance, gain, surprise, _NOISE + doubt)
            _count(totals, phi, stage, record[_WEIGHT], effect * (trust * effect + surprise))
            if first[i]:
                _follow_bias(mean, covariance, totals, surprise, off)
        _remember(record, phi, log_scale, surprise, off)
        if math.isnan(totals[_SD_ORIGIN]) and 0 < variance < np.inf:
            totals[_SD_ORIGIN] = math.log(variance) / 2
    return scales, first
