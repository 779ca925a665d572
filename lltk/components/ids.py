"""The protocol of the model that turns columns of ids into their effects."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol, Self

from lltk.core.arrays import Array
from lltk.core.batches import Batch, Factor
from lltk.core.losses import Loss


class IdEffects(Protocol):
    """What is known of each id's effect. It is immutable, saveable state.

    An effect has c numbers: one, or one for each of many classes.
    """

    @classmethod
    def start(cls, width: int, outputs: int, loss: Loss) -> Self:
        """The effects before any label, for rows of this `width` whose last c columns they fill."""

    def effects(self, ids: Mapping[str, Factor], rows: int) -> Array:
        """The summed effects of each row's ids, of shape (rows, c)."""

    def updated(self, batch: Batch, unit: float | None) -> tuple[Self, Array, Array]:
        """The effects after a batch, and its rows' from before their visit and their label.

        The batch's last c columns await the effects. `unit` is the spread of earlier labels.
        """

    def by_column(self, names: Iterable[str], output: int) -> dict[str, dict[str, float]]:
        """Each id's effect on one of the c outputs, in the units of the scores."""
