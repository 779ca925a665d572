"""What a state file holds of its journal: the names of the files, and the user's answers."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias

import attrs

from lltk.core.state_types import state_type

JOURNAL, TAUGHT = "journal", "seen rows"
"""The keys of the `Journal` and the `TaughtRows` among an engine's attachments."""

Mode: TypeAlias = Literal["append", "merge", "replace"]
LAG = 8  # stamps: a week of days can be restated without going further back


@state_type("lltk.Segment")
@attrs.frozen
class Segment:
    """A file of `rows` rows, whose stamps run up to `last`. One without a name was never kept.

    A row's stamp is its time or, without a time column, the number of the run that brought it.
    """

    name: str
    last: float
    rows: int = 0


@state_type("lltk.Checkpoint")
@attrs.frozen
class Checkpoint:
    """The file of the state that had learned up to the stamp `last`, and those of its `samples`."""

    name: str
    last: float
    samples: tuple[str, ...] = ()


@state_type("lltk.Journal")
@attrs.frozen(kw_only=True)
class Journal:
    """The files in `STATE.rows`, oldest first, and how tables are merged into them.

    Attributes
    ----------
    visits
        How many the state had learned when this was written. Any more came from no table.
    lag
        How many stamps behind the latest one a checkpoint should be.
    mode, id, no_rows
        As the user last gave them.
    answered
        The kind of doubt about repeated rows to which `mode` was the answer, if it was.
    dropped, kinds
        The columns that were dropped or given a kind, in any table so far.
    mixed
        The stamps whose rows came sorted by their labels, and are learned in a random order.
    unused, judged
        The other columns that are no features, and the number of rows that showed so.
    """

    segments: tuple[Segment, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()
    visits: int = 0
    lag: int = LAG
    mode: Mode | None = None
    answered: Literal["edit", "export"] | None = None
    id: str | None = None
    no_rows: bool = False
    dropped: tuple[str, ...] = ()
    kinds: dict[str, str] = attrs.field(factory=dict)
    unused: tuple[str, ...] = ()
    judged: int = 0
    mixed: tuple[float, ...] = ()

    @property
    def files(self) -> set[str]:
        """The names of all its files."""
        names = {own.name for own in self.segments if own.name}
        return names.union(*((own.name, *own.samples) for own in self.checkpoints))

    @property
    def last(self) -> float:
        """The latest stamp."""
        return self.segments[-1].last if self.segments else -math.inf

    def without_rows(self, last: float) -> Journal:
        """The journal of a state that has learned up to `last`, and kept none of it."""
        return attrs.evolve(self, segments=(Segment("", last),), checkpoints=())
