"""A learner's state with its representation, and rows as that learner sees them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from lltk.components.base import one_per_row
from lltk.components.resampling import Resampling
from lltk.core.arrays import Array, read_only
from lltk.core.errors import UnmetNeed
from lltk.core.representations import Representation
from lltk.core.state_types import state_type

if TYPE_CHECKING:
    from lltk.components.context import Context


@state_type("lltk.Predictor")
@attrs.frozen(eq=False)
class Predictor:
    """A learner's state, tied to the representation and the target's unit that it learned in.

    `batch` marks a state from `Context.fit`. `resampling` stands in for the offset, where the
    representation has one and a classifier does not take it.
    """

    representation: Representation
    state: Any
    unit: float | None
    batch: bool = False
    resampling: Resampling | None = None


class LearnerView:
    """Rows as the learner sees them, and the way back from its scores."""

    __slots__ = ("Z", "learner", "offset", "resampling", "shift", "unit")

    def __init__(
        self,
        ctx: Context,
        representation: Representation,
        X: Array,
        unit: float | None,
        resampling: Resampling | None = None,
        offset: Array | None = None,
    ) -> None:
        features, head_start = representation(X)
        if isinstance(head_start, np.ndarray) and head_start.shape not in ((), (1,)):
            head_start = one_per_row(head_start, len(X), "A representation", "offsets")
        if offset is not None:
            head_start = offset if head_start is None else offset + head_start
        self.Z, self.unit, self.learner = read_only(features), unit, ctx.learner
        self.offset = np.zeros(len(X))
        self.resampling = resampling
        self.shift = head_start if ctx.loss.residuals else None
        if not ctx.loss.residuals and head_start is not None:
            if ctx.loss.family == "binary" and not ctx.learner.takes_offset:
                self.resampling = resampling or Resampling()
            elif not ctx.learner.takes_offset:
                raise UnmetNeed(f"{ctx.learner.name} takes no offset, which counts need here.")
            self.offset += head_start
        self.offset.setflags(write=False)

    def labels(self, y: Array) -> Array:
        residuals = y if self.shift is None else y - self.shift
        return read_only(residuals if self.unit is None else residuals / self.unit)

    def scores(self, scores: Array) -> Array:
        scores = one_per_row(scores, len(self.offset), self.learner.name)
        scaled = scores if self.unit is None else scores * self.unit
        return scaled if self.shift is None else scaled + self.shift
