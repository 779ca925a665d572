"""The blend: an average of the candidates' scores, with weights that change after every row.

A task's first row, its next two, its next four and so on are *stages*. Each stage has its own
record, so a candidate that is good only on first rows gains nothing on later ones. A weight is

    prior × exp(evidence / 2) / (loss ratio at this stage)² / (recent loss ratio in this task).

The *evidence* is a t-statistic of how much the blend would have gained, at this stage, by leaning
toward the candidate. It separates close rivals, and no single row can make it large. The ratios,
of the candidate's loss to the blend's, drop a bad candidate at once. No part has a unit.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from lltk import Array, kernel, state_type

_STAGES = 8  # the last one holds all rows from the 128th on
_VISIT_DECAY, _ROW_DECAY = 0.995, 0.9  # of the stages' records, and of a task's recent losses
_CAUTION = 0.3  # the share of a candidate's distance from the blend that counts against it
_PSEUDO_ROWS = 2  # imaginary rows on which all were equal, which steady a stage's first ratios
_MIN_RATIO, _MAX_RATIO = 0.1, 1e6  # of a candidate's loss to the blend's
_TINY, _MAX_EXPONENT = 1e-300, 700.0  # against division by zero, and overflow
_MAX_LOG_COUNT = 100.0  # keeps the squared gains of counts finite
_MAX_HARM = 1.0  # of a candidate in one visit, as a share of the loss, like the most that it saves
_GAIN, _SQUARE, _EXCESS = range(3)  # the rows of a stage's record


class Blended(NamedTuple):
    """What `Blend.run` gives for n rows and K candidates."""

    blend: Blend
    recent: Array
    scores: Array
    """Shape (n,)."""
    weights: Array
    """Their means over the rows, of shape (K,)."""
    worth: Array
    """The share of the first one's loss that is saved by blending it with each other one: (K,)."""


@state_type("lltk_ewa.Blend")
@attrs.frozen(eq=False)
class Blend:
    """What the blend has learned of K candidates.

    Attributes
    ----------
    log_prior
        Shape (K,).
    records
        Shape (stages, 3, K + 1): each candidate's summed gain, squared gain and excess loss. The
        last column holds the count of rows, the weighted squared gain, and the blend's loss.
    span
        The least and the greatest label that it has learned from.
    errors
        The candidates' relative errors in small tasks, which `small_tasks.py` keeps.
    """

    log_prior: Array
    records: Array
    span: Array
    errors: Array | None = None

    @classmethod
    def start(cls, prior: Array) -> Blend:
        return cls(
            np.log(prior), np.zeros((_STAGES, 3, len(prior) + 1)), np.array([np.inf, -np.inf])
        )

    def run(
        self, recent: Array | None, scores: Array, y: Array, family: str, absent: Sequence[int] = ()
    ) -> Blended:
        """Blend `scores`, indexed (candidate, row), and learn from each label that is not NaN.

        `recent` is None for a new task, or else each candidate's recent excess loss in it, the
        blend's recent loss, and the count of its rows. The `absent` candidates get no weight, and
        keep their standing. Counts are blended as means, not as their logarithms.
        """
        recent = np.zeros(len(scores) + 2) if recent is None else recent.copy()
        records, span = self.records.copy(), self.span.copy()
        classes, counts = family == "binary", family == "count"
        advice = np.exp(scores.clip(-_MAX_LOG_COUNT, _MAX_LOG_COUNT)) if counts else scores
        log_prior = self.log_prior.copy()
        log_prior[list(absent)] = -np.inf
        blended, weights, worth = _run(
            log_prior, records, span, recent, advice, y.copy(), classes, counts
        )
        after = Blend(self.log_prior, records * _VISIT_DECAY, span, self.errors)
        return Blended(after, recent, np.log(blended) if counts else blended, weights, worth)

    def of_first(self, recent: Array | None, scores: Array, labels: int) -> Blended:
        """The blend of the first candidate alone, over so many `labels`. It learns nothing."""
        size = len(self.log_prior)
        recent, weights = np.zeros(size + 2) if recent is None else recent.copy(), np.zeros(size)
        recent[-1] += labels
        weights[0] = 1.0
        return Blended(self, recent, scores, weights, np.zeros(size))


@kernel
def _log_ratio(excess: float, loss: float) -> float:
    return float(np.log(min(max(1 + excess / (loss + _TINY), _MIN_RATIO), _MAX_RATIO)))


@kernel
def _weigh(log_prior: Array, record: Array, recent: Array, weights: Array) -> None:
    size = len(weights)
    at_stage = record[_EXCESS, size] * (1 + _PSEUDO_ROWS / (record[_GAIN, size] + _TINY))
    task_exponent = 1 - _ROW_DECAY ** recent[size + 1]
    top, total = -np.inf, 0.0
    for k in range(size):
        evidence = record[_GAIN, k] / np.sqrt(record[_SQUARE, k] + record[_SQUARE, size] + _TINY)
        stage, task = _log_ratio(record[_EXCESS, k], at_stage), _log_ratio(recent[k], recent[size])
        weights[k] = log_prior[k] + evidence / 2 - 2 * stage - task_exponent * task
        top = max(top, weights[k])
    for k in range(size):
        weights[k] = np.exp(weights[k] - top)
        total += weights[k]
    for k in range(size):
        weights[k] /= total


@kernel
def _run(
    log_prior: Array,
    records: Array,
    span: Array,
    recent: Array,
    scores: Array,
    y: Array,
    classes: bool,
    counts: bool,
) -> tuple[Array, Array, Array]:
    size, rows = scores.shape
    blended, mean_weights = np.zeros(rows), np.zeros(size)
    weights, advice, worth, total = np.zeros(size), np.zeros(size), np.zeros(size), 0.0
    for i in range(rows):
        stage = judged = min(int(np.log2(recent[size + 1] + 1.5)), _STAGES - 1)
        while judged and not records[judged, _GAIN, size]:  # a new stage goes by the one before
            judged -= 1
        record = records[stage]
        _weigh(log_prior, records[judged], recent, weights)
        # No candidate may go further beyond the labels so far than the first one does.
        low, high = min(span[0], scores[0, i]), max(span[1], scores[0, i])
        low = min(low, 0.0) if counts else low
        high = max(high, 1.0) if counts else high
        for k in range(size):
            advice[k] = scores[k, i] if classes else min(max(scores[k, i], low), high)
            blended[i] += weights[k] * advice[k]
            mean_weights[k] += weights[k] / rows
        if y[i] != y[i]:
            continue

        # The loss, as a parabola about the blend's score.
        loss, slope, curvature = (blended[i] - y[i]) ** 2, 2 * (blended[i] - y[i]), 1.0
        if counts:  # the deviance's slope, with Pearson's statistic for its value
            loss, slope, curvature = loss / blended[i], slope / blended[i], 1 / blended[i]
        if classes:
            miss = 1 / (1 + np.exp(min(y[i] * blended[i], _MAX_EXPONENT)))
            loss, slope, curvature = (
                -np.log(max(1 - miss, _TINY)),
                -y[i] * miss,
                miss * (1 - miss) / 2,
            )
        first = advice[0] - blended[i]
        total += max(loss + first * (slope + curvature * first), loss)
        for k in range(size):
            if log_prior[k] == -np.inf:  # its ratio to the blend's loss stays as it is
                record[_EXCESS, k] *= 1 + loss / max(record[_EXCESS, size], loss + _TINY)
                continue
            distance = advice[k] - blended[i]
            pair = first + (distance - first) * weights[k] / (weights[0] + weights[k] + _TINY)
            worth[k] += (first - pair) * (slope + curvature * (first + pair))
            gain, excess = (
                -distance * (slope + _CAUTION * curvature * distance),
                distance * (slope + curvature * distance),
            )
            record[_GAIN, k] += gain
            record[_SQUARE, k] += gain * gain
            record[_SQUARE, size] += weights[k] * gain * gain
            record[_EXCESS, k] += excess
            recent[k] = _ROW_DECAY * recent[k] + excess
        record[_GAIN, size] += 1
        record[_EXCESS, size] += loss
        recent[size], recent[size + 1] = _ROW_DECAY * recent[size] + loss, recent[size + 1] + 1
        span[0], span[1] = min(span[0], y[i]), max(span[1], y[i])
    for k in range(size):
        worth[k] = max(worth[k] / (total + _TINY), -_MAX_HARM)
    return blended, mean_weights, worth
