"""Labels as components see them, and scores as users want them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Self

import attrs
import numpy as np

from lltk.core.arrays import Array, within
from lltk.core.errors import LltkError
from lltk.core.losses import Loss
from lltk.core.schemas import MORE_CLASSES, Level, Target
from lltk.core.state_types import state_type
from lltk.numerics.moments import Moments

LEAST_UNIT = 1e-40
"""Labels closer than this count as equal: a later one, in so small a unit, could overflow."""


class TargetEncoder(ABC):
    """All that the engine knows of one family of targets. Each visit gives a new one."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row's scores."""
        return ()

    @property
    def offset(self) -> float | None:
        """The score that a new task starts from, if the labels so far suggest one."""
        return None

    @property
    def spread(self) -> float | None:
        """The unit in which a learner sees its labels, if they have one."""
        return None

    def floor(self, before: TargetEncoder) -> float | None:
        """The label that stands for 0, if the target `before` a visit had never been negative."""
        return None

    def ceiling(self, before: TargetEncoder) -> float | None:
        """The label that stands for 100%, if the target `before` a visit was a share within it."""
        return None

    def expected(self, first: Target) -> Target:
        """How a later table's target is to be read, given the `first` table's."""
        # One that is learned as a number may take any value, whatever it showed at first.
        return first if first.words else attrs.evolve(first, classes=None)

    @abstractmethod
    def aligned(self, y: Array, target: Target) -> tuple[Array, Self]:
        """Labels that a table numbered by the words of its `target`, numbered by ours."""

    @abstractmethod
    def updated(
        self, labels: Array, weight: Array | None = None, exposure: Array | None = None
    ) -> Self:
        """The target after these labels, none of which is NaN. It refuses any that do not fit."""

    def reshapes(self, before: TargetEncoder) -> bool:
        """Whether labels or scores have a meaning that they lacked `before`."""
        return self != before

    @abstractmethod
    def encode(self, y: Array) -> Array:
        """Labels as components see them."""

    def restricted(self, scores: Array, y: Array | None, before: TargetEncoder) -> Array:
        """A model's scores, within what was known to be possible before each row's label.

        `y` holds the visit's encoded labels, if any, and `before` is the target without them.
        """
        return scores

    @abstractmethod
    def decode(self, scores: Array, loss: Loss) -> Array:
        """The prediction for each row, of shape (rows,)."""

    def probabilities(self, scores: Array) -> dict[Level, Array] | None:
        """For many classes, each one's probability in each row."""
        return None


@state_type("lltk.Classes")
@attrs.frozen
class BinaryTarget(TargetEncoder):
    """Two classes, which components see as ±1. Arrays show their lesser label when it comes.

    `words` spell the classes 0 and 1 of a table. An empty word is a class not yet seen.
    """

    lesser: float | None = None
    greater: float = 1.0
    words: tuple[str, ...] | None = None

    def expected(self, first: Target) -> Target:
        return first

    def aligned(self, y: Array, target: Target) -> tuple[Array, BinaryTarget]:
        words = target.words or target.word_levels or None
        if words is None or words == self.words:
            return y, self
        y, ours = _aligned(y, words, self.words, one_is_yes=self.greater == 1)
        return np.where(y == 0, self.lesser or 0.0, y), attrs.evolve(self, words=ours)

    def updated(
        self, labels: Array, weight: Array | None = None, exposure: Array | None = None
    ) -> BinaryTarget:
        others = labels[labels != self.greater]
        if not len(others):
            return self
        lesser = self.lesser
        if lesser is None:
            lesser = 0.0 if others[0] == 0 else -1.0
        if (outliers := others[others != lesser]).size:
            raise LltkError(
                f"the label {outliers[0]:g} is neither of the two classes, {lesser:g} and "
                f"{self.greater:g}. {MORE_CLASSES}"
            )
        return self if lesser == self.lesser else attrs.evolve(self, lesser=lesser)

    def encode(self, y: Array) -> Array:
        return np.where(np.isnan(y), np.nan, np.where(y == self.greater, 1.0, -1.0))

    def decode(self, scores: Array, loss: Loss) -> Array:
        if not loss.predicts_labels:
            return np.exp(-np.logaddexp(0.0, -scores))
        return np.where(scores >= 0, self.greater, -1.0 if self.lesser is None else self.lesser)


@state_type("lltk.Numbers")
@attrs.frozen
class RealTarget(TargetEncoder):
    """A numeric target. If `scaled`, components see it less its `origin`, the very first label.

    That shift changes no loss, so every rate and bound stays in the target's own units.
    `words` spell the numbers 0 and 1, where a table of two words is learned as numbers.
    While it is `never_negative`, no prediction is. While it `is_share`, which is a percentage that
    has never passed 100%, no prediction does.
    """

    scaled: bool
    origin: float | None = None
    count: float = 0
    mean: float = 0.0
    squares: float = 0.0
    words: tuple[str, ...] | None = None
    never_negative: bool = False
    is_share: bool = False

    @property
    def spread(self) -> float | None:
        """The standard deviation of the labels so far, once two of them differ."""
        spread = math.sqrt(self.squares / (self.count or 1))
        return spread if spread > LEAST_UNIT else None

    @property
    def offset(self) -> float:
        return self.mean

    def floor(self, before: TargetEncoder) -> float | None:
        holds = isinstance(before, RealTarget) and before.never_negative
        return -(self.origin or 0.0) if holds else None

    def ceiling(self, before: TargetEncoder) -> float | None:
        holds = isinstance(before, RealTarget) and before.is_share
        return 1 - (self.origin or 0.0) if holds else None

    def aligned(self, y: Array, target: Target) -> tuple[Array, RealTarget]:
        words = target.words or target.word_levels or None
        if words is None or words == self.words:
            return y, self
        y, ours = _aligned(y, words, self.words, one_is_yes=True)
        return y, attrs.evolve(self, words=ours)

    def updated(
        self, labels: Array, weight: Array | None = None, exposure: Array | None = None
    ) -> RealTarget:
        if not self.scaled:
            return self
        origin = float(labels[0]) if self.origin is None else self.origin
        moments = Moments(self.count, np.array([self.mean]), np.array([self.squares]))
        moments = moments.updated((labels - origin)[:, None], weight)
        sums = moments.count, float(moments.mean[0]), float(moments.squares[0])
        never_negative = self.never_negative and bool(labels.min() >= 0)
        is_share = self.is_share and bool(labels.max() <= 1)
        return RealTarget(True, origin, *sums, self.words, never_negative, is_share)

    def reshapes(self, before: TargetEncoder) -> bool:
        unscaled = self.scaled and before.spread is None
        return unscaled or self._limits(before) != self._limits(self)

    def restricted(self, scores: Array, y: Array | None, before: TargetEncoder) -> Array:
        return within(scores, y, *self._limits(before))

    def _limits(self, before: TargetEncoder) -> tuple[float | None, float | None]:
        return self.floor(before), self.ceiling(before)

    def encode(self, y: Array) -> Array:
        return y - self.origin if self.origin else y

    def decode(self, scores: Array, loss: Loss) -> Array:
        return scores + (self.origin or 0.0)


def _aligned(
    y: Array, theirs: tuple[str, ...], ours: tuple[str, ...] | None, *, one_is_yes: bool
) -> tuple[Array, tuple[str, ...] | None]:
    """The labels numbered by our words, and those words, with any that was unseen filled in."""
    from lltk.tables.words import are_no_and_yes  # loaded already: only tables have words

    yes_or_no = len(theirs) == 2 and are_no_and_yes(theirs)
    if yes_or_no and (are_no_and_yes(ours) if ours else one_is_yes):
        return y, ours
    words, aligned = list(ours or ()), y.copy()
    for code, word in enumerate(theirs):
        if not (y == code).any():
            continue
        if not words:
            raise LltkError(f"the label {word!r} is not a number, as the earlier labels were.")
        known = [own.casefold() for own in words]
        if word.casefold() not in known and "" not in known:
            raise LltkError(
                f"the label {word!r} is neither of the two classes, {words[0]!r} and {words[1]!r}. "
                + MORE_CLASSES
            )
        place = known.index(word.casefold() if word.casefold() in known else "")
        aligned[y == code], words[place] = place, words[place] or word
    return aligned, tuple(words) or None
