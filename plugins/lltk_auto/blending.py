"""The blend: an average of the candidates' scores, with weights that change after every row.

A task's first row, its next two, its next four and so on are *stages*. Each stage has its own
record, so a candidate that is good only on first rows gains nothing on later ones. A weight is

    prior × exp(evidence / 2) / (loss ratio at this stage × recent loss ratio in this task)².

The *evidence* is a t-statistic of how much the blend would have gained, at this stage, by leaning
toward the candidate. It separates close rivals, and no single row can make it large. The ratios,
of the candidate's loss to the blend's, drop a bad candidate at once. No part has a unit.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

from lltk import Array, Batch, kernel, state_type
from lltk.numerics import Indices, Mask, read_only

_STAGES = 8  # the last one holds all rows from the 128th on
_VISIT_DECAY, _ROW_DECAY = 0.995, 0.9  # of the stages' records, and of a task's recent losses
_USUAL_DECAY = 0.9  # the weights that are shown average over about ten visits
_CAUTION = 0.3  # the share of a candidate's distance from the blend that counts against it
_PSEUDO_ROWS = 2  # imaginary rows on which all were equal, which steady a stage's first ratios
_MIN_RATIO, _MAX_RATIO = 0.01, 1e6  # of a candidate's loss to the blend's
_TINY, _MAX_EXPONENT = 1e-300, 700.0  # against division by zero, and overflow
_MAX_LOG_COUNT = 100.0  # keeps the squared gains of counts finite
_MAX_HARM = 1.0  # of a candidate in one visit, as a share of the loss, like the most that it saves
_GAIN, _SQUARE, _EXCESS = range(3)  # the rows of a stage's record
_REAL, _BINARY, _COUNT = range(3)
_FAMILIES = {"real": _REAL, "binary": _BINARY, "count": _COUNT}


class Blended(NamedTuple):
    """What `Blend.run` gives for the n rows of k visits, and K candidates."""

    blend: Blend
    recent: Array
    scores: Array
    """Shape (n,)."""
    weights: Array
    """Their means over each visit's rows, of shape (k, K)."""
    worth: Array
    """The share of the first one's loss that is saved by blending it with each other: (k, K)."""


@state_type("lltk_auto.Blend")
@attrs.frozen(eq=False)
class Blend:
    """What the blend has learned of K candidates.

    Attributes
    ----------
    log_prior, usual
        The logarithms of the first weights, and the recent weights, of shape (K,).
    records
        Shape (stages, 3, K + 1): each candidate's summed gain, squared gain and excess loss. The
        last column holds the count of rows, the weighted squared gain, and the blend's loss.
    span
        The least and the greatest label that it has learned from.
    """

    log_prior: Array
    usual: Array
    records: Array
    span: Array

    @classmethod
    def start(cls, prior: Array) -> Blend:
        records = np.zeros((_STAGES, 3, len(prior) + 1))
        return cls(np.log(prior), prior, records, np.array([np.inf, -np.inf]))

    def forgetting(self) -> Blend:
        """The blend after a change, which voids its records. None then starts behind the first."""
        lifted = np.maximum(self.log_prior, self.log_prior[0])
        return Blend(lifted, self.usual, 0 * self.records, self.span)

    def typical(self, awake: Mask, tilts: Array) -> Array:
        """The weights of a row to come, as a mean over the stages by their rows: shape (K,)."""
        weights, blank = np.zeros((_STAGES, len(awake))), np.zeros(len(awake) + 2)
        for stage, own in enumerate(weights):
            _weigh(
                self.log_prior + tilts[min(stage, 1)], awake, self.records[stage].copy(), blank, own
            )
        return np.asarray(np.average(weights, axis=0, weights=self.records[:, _GAIN, -1] + _TINY))

    def run(
        self, recent: Array, awake: Mask, scores: Array, batch: Batch, family: str, tilts: Array
    ) -> Blended:
        """Blend the scores of a batch, and learn from its labels.

        Parameters
        ----------
        recent
            Shape (k, K + 2): in each task, each candidate's recent excess loss, the blend's recent
            loss, and the count of rows.
        awake
            Shape (k, K). The other candidates get no weight, and keep their standing.
        scores
            Shape (K, n). Counts are blended as means, not as their logarithms.
        tilts
            Shape (2, K): what is added to `log_prior` on a task's first row, and on later ones.
        """
        after = Blend(self.log_prior, self.usual.copy(), self.records.copy(), self.span.copy())
        recent, rows = recent.copy(), (batch.bounds, read_only(batch.y), batch.weights)
        state = self.log_prior + tilts, after.usual, after.records, after.span
        return Blended(
            after, recent, *_run(*state, recent, awake, scores, *rows, _FAMILIES[family])
        )


@kernel
def _log_ratio(excess: float, loss: float) -> float:
    return math.log(min(max(1 + excess / (loss + _TINY), _MIN_RATIO), _MAX_RATIO))


@kernel
def _weigh(log_prior: Array, awake: Mask, record: Array, recent: Array, weights: Array) -> None:
    size = len(weights)
    at_stage = record[_EXCESS, size] * (1 + _PSEUDO_ROWS / (record[_GAIN, size] + _TINY))
    task_exponent = 2 * (1 - _ROW_DECAY ** recent[size + 1])
    top, total = -np.inf, 0.0
    for k in range(size):
        if awake[k]:
            spread = math.sqrt(record[_SQUARE, k] + record[_SQUARE, size] + _TINY)
            weights[k] = log_prior[k] + record[_GAIN, k] / spread / 2
            weights[k] -= 2 * _log_ratio(record[_EXCESS, k], at_stage)
            weights[k] -= task_exponent * _log_ratio(recent[k], recent[size])
            top = max(top, weights[k])
    for k in range(size):
        weights[k] = math.exp(weights[k] - top) if awake[k] else 0.0
        total += weights[k]
    for k in range(size):
        weights[k] /= total


@kernel
def _advise(scores: Array, i: int, span: Array, family: int, advice: Array) -> None:
    """A row's scores. No candidate may go further beyond the labels so far than the first does."""
    for k in range(len(advice)):
        advice[k] = scores[k, i]
        if family == _COUNT:
            advice[k] = math.exp(min(max(advice[k], -_MAX_LOG_COUNT), _MAX_LOG_COUNT))
    low, high = min(span[0], advice[0]), max(span[1], advice[0])
    if family == _COUNT:
        low, high = 0.0, max(high, 1.0)
    if family != _BINARY:
        for k in range(len(advice)):
            advice[k] = min(max(advice[k], low), high)


@kernel
def _parabola(score: float, y: float, family: int) -> tuple[float, float, float]:
    """The loss about a score: its value, slope and half its curvature."""
    if family == _BINARY:
        miss = 1 / (1 + math.exp(min(y * score, _MAX_EXPONENT)))
        return -math.log(max(1 - miss, _TINY)), -y * miss, miss * (1 - miss) / 2
    scale = score if family == _COUNT else 1.0  # the deviance's slope, and Pearson's statistic
    return (score - y) ** 2 / scale, 2 * (score - y) / scale, 1 / scale


@kernel
def _run(
    log_priors: Array,
    usual: Array,
    records: Array,
    span: Array,
    recents: Array,
    awakes: Mask,
    scores: Array,
    bounds: Indices,
    y: Array,
    weight: Array,
    family: int,
) -> tuple[Array, Array, Array]:
    visits, size = awakes.shape
    blended, means, worths = scores[0].copy(), np.zeros((visits, size)), np.zeros((visits, size))
    weights, advice = np.zeros(size), np.zeros(size)
    for v in range(visits):
        recent, awake, worth, total, rivals = recents[v], awakes[v], worths[v], 0.0, -1
        for k in range(size):
            rivals += awake[k]
        means[v, 0] = not rivals
        for i in range(bounds[v], bounds[v + 1]):
            if not rivals:
                recent[size + 1] += weight[i] * (y[i] == y[i])
                continue
            stage = judged = min(int(math.log2(recent[size + 1] + 1.5)), _STAGES - 1)
            while judged and not records[judged, _GAIN, size]:  # a new stage goes by the one before
                judged -= 1
            _weigh(log_priors[min(stage, 1)], awake, records[judged], recent, weights)
            _advise(scores, i, span, family, advice)
            score, record, times = 0.0, records[stage], weight[i]
            for k in range(size):
                score += weights[k] * advice[k]
                means[v, k] += weights[k] / (bounds[v + 1] - bounds[v])
            blended[i] = math.log(score) if family == _COUNT else score
            if y[i] != y[i]:
                continue

            loss, slope, curvature = _parabola(score, y[i], family)
            first = advice[0] - score
            total += times * max(loss + first * (slope + curvature * first), loss)
            for k in range(size):
                if not awake[k]:  # its ratio to the blend's loss stays as it is
                    added = times * loss
                    record[_EXCESS, k] *= 1 + added / max(record[_EXCESS, size], added + _TINY)
                    continue
                distance = advice[k] - score
                pair = first + (distance - first) * weights[k] / (weights[0] + weights[k] + _TINY)
                worth[k] += times * (first - pair) * (slope + curvature * (first + pair))
                gain = -distance * (slope + _CAUTION * curvature * distance)
                excess = times * distance * (slope + curvature * distance)
                record[_GAIN, k] += times * gain
                record[_SQUARE, k] += times * gain * gain
                record[_SQUARE, size] += times * weights[k] * gain * gain
                record[_EXCESS, k] += excess
                recent[k] = _ROW_DECAY * recent[k] + excess
            record[_GAIN, size] += times
            record[_EXCESS, size] += times * loss
            recent[size] = _ROW_DECAY * recent[size] + times * loss
            recent[size + 1] += times
            span[0], span[1] = min(span[0], y[i]), max(span[1], y[i])
        for k in range(size):
            worth[k] = max(worth[k] / (total + _TINY), -_MAX_HARM)
            usual[k] += (1 - _USUAL_DECAY) * (means[v, k] - usual[k])
        if total:
            for stage in range(_STAGES):
                for part in range(3):
                    for k in range(size + 1):
                        records[stage, part, k] *= _VISIT_DECAY
    return blended, means, worths
