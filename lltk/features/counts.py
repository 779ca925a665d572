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
from lltk.features.targets import TargetEncoder
from lltk.numerics.moments import running_total


@state_type("lltk.Counts")
@attrs.frozen
class CountTarget(TargetEncoder):
    """Counts, which components see as they are. A score is the logarithm of an expected count.

    `count` sums the rows' exposures, and `total` their labels.
    """

    count: float = 0
    total: float = 0.0

    @property
    def offset(self) -> float:
        return math.log((self.total + 1) / (self.count + 1))

    def aligned(self, y: Array, target: Target) -> tuple[Array, CountTarget]:
        if target.words or target.word_levels:
            raise LltkError(f"the poisson loss needs counts, and {target.name!r} holds words.")
        return y, self

    def updated(
        self, labels: Array, weight: Array | None = None, exposure: Array | None = None
    ) -> CountTarget:
        if (wrong := labels[(labels < 0) | (labels != np.floor(labels))]).size:
            raise LltkError(
                f"the label {wrong[0]:.15g} is not a count. The poisson loss needs whole numbers, "
                "0 or more. For amounts or rates, use the square loss."
            )
        weight = np.ones(len(labels)) if weight is None else weight
        terms = np.column_stack(
            [weight if exposure is None else weight * exposure, weight * labels]
        )
        return CountTarget(*running_total(np.array([self.count, self.total]), terms).tolist())

    def reshapes(self, before: TargetEncoder) -> bool:
        return False

    def encode(self, y: Array) -> Array:
        return y

    def decode(self, scores: Array, loss: Loss) -> Array:
        return expected_counts(scores)
