"""A target of counts."""

from __future__ import annotations

import math

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.losses import Loss, expected_counts
from lltk.core.schemas import Target
from lltk.core.state_types import state_type
from lltk.encoding.targets import TargetEncoder


@state_type("lltk.Counts")
@attrs.frozen
class CountTarget(TargetEncoder):
    """Counts, which components see as they are. A score is the logarithm of an expected count."""

    count: int = 0
    total: float = 0.0

    @property
    def offset(self) -> float:
        return math.log((self.total + 1) / (self.count + 1))

    def aligned(self, y: Array, target: Target) -> tuple[Array, CountTarget]:
        if target.words or target.word_levels:
            raise LltkError(f"the poisson loss needs counts, and {target.name!r} holds words.")
        return y, self

    def updated(self, labels: Array) -> CountTarget:
        if (wrong := labels[(labels < 0) | (labels != np.floor(labels))]).size:
            raise LltkError(
                f"the label {wrong[0]:.15g} is not a count. The poisson loss needs whole numbers, "
                "0 or more. For amounts or rates, use the square loss."
            )
        return CountTarget(self.count + len(labels), self.total + float(labels.sum()))

    def encode(self, y: Array) -> Array:
        return y

    def decode(self, scores: Array, loss: Loss) -> Array:
        return expected_counts(scores)
