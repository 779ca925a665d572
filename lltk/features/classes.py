"""A target of many classes."""

from __future__ import annotations

from collections.abc import Iterable

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.losses import Loss
from lltk.core.schemas import MAX_CLASSES, Level, Target
from lltk.core.state_types import state_type
from lltk.features.targets import TargetEncoder

_NEVER = -1000.0  # a finite logarithm of the probability 0


@state_type("lltk.Categories")
@attrs.frozen
class CategoricalTarget(TargetEncoder):
    """Classes, which components see by their positions in `levels`. New ones go to the end.

    A user's label is the class itself if that is a number, and its position if it is a word.
    Scores have a column for each class, and once `restricted` they are log-probabilities.
    """

    levels: tuple[Level, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.levels),)

    def expected(self, first: Target) -> Target:
        return attrs.evolve(first, classes=None, words=None, levels=self.levels)

    def aligned(self, y: Array, target: Target) -> tuple[Array, CategoricalTarget]:
        theirs = target.levels or target.words or ()
        if self.levels and not np.isnan(y).all() and _are_words(theirs) != _are_words(self.levels):
            were = "words" if _are_words(self.levels) else "numbers"
            raise LltkError(f"the earlier classes were {were}, and those of this table are not.")
        ours = self._with(level for level in theirs if level != "")
        if not _are_words(theirs) or ours.levels[: len(theirs)] == theirs:
            return y, ours
        keys, aligned = list(map(_key, ours.levels)), y.copy()
        for code, word in enumerate(theirs):
            if word:
                aligned[y == code] = keys.index(_key(word))
        return aligned, ours

    def updated(
        self, labels: Array, weight: Array | None = None, exposure: Array | None = None
    ) -> CategoricalTarget:
        new = labels[~np.isin(labels, self._labels())]
        if len(new) and _are_words(self.levels):
            raise LltkError(f"the label {new[0]:g} is not the position of a class.")
        return self._with(dict.fromkeys(new.tolist())) if len(new) else self

    def encode(self, y: Array) -> Array:
        return np.where(np.isnan(y), np.nan, (y[:, None] == self._labels()).argmax(axis=1))

    def restricted(self, scores: Array, y: Array | None, before: TargetEncoder) -> Array:
        """A class that only the labels show has no probability until after its first row."""
        known = np.ones(scores.shape, dtype=bool)
        for k in range(before.shape[0], scores.shape[1]) if y is not None else ():
            known[: int(np.argmax(y == k)) + 1, k] = False
        total = np.logaddexp.reduce(np.where(known, scores, -np.inf), axis=1, keepdims=True)
        return np.where(known, scores - total, _NEVER)

    def decode(self, scores: Array, loss: Loss) -> Array:
        """The likeliest class, or 0 where none is known yet."""
        padded = np.column_stack([np.full(len(scores), _NEVER), scores])
        likeliest: Array = np.append(0.0, self._labels())[padded.argmax(axis=1)]
        return likeliest

    def probabilities(self, scores: Array) -> dict[Level, Array]:
        return dict(zip(self.levels, np.exp(scores.T), strict=True))

    def _labels(self) -> Array:
        labels = range(len(self.levels)) if _are_words(self.levels) else self.levels
        return np.array(labels, dtype=np.float64)

    def _with(self, levels: Iterable[Level]) -> CategoricalTarget:
        keys = set(map(_key, self.levels))
        new = tuple(level for level in levels if _key(level) not in keys)
        if len(self.levels) + len(new) > MAX_CLASSES:
            raise LltkError(
                f"the target has over {MAX_CLASSES} classes, which is the limit. "
                "Merge the rare ones or, if it is a quantity, use the square loss."
            )
        return CategoricalTarget(self.levels + new) if new else self


def _are_words(levels: tuple[Level, ...]) -> bool:
    return bool(levels) and isinstance(levels[0], str)


def _key(level: Level) -> Level:
    return level.casefold() if isinstance(level, str) else level
