"""Read and write the journal's rows, as Parquet files that each hold a range of stamps."""

from __future__ import annotations

import math
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lltk.journal.index import Segment
from lltk.state.folder import RowFolder, name_of
from lltk.tables.parts import Parts, Spool
from lltk.tables.records import PLACE, ROW, STAMP, in_order
from lltk.tables.scratch import Scratch, spill

_ROWS = 2**16  # about the most in one segment: a night reads and writes its last few
_PARQUET: dict[str, Any] = {"statistics": False, "compression_level": 2}  # 3 is only slower


class Damaged(Exception):
    """A segment has proved unreadable. The folder knows that from now on."""


class History:
    """The rows in some `segments`, read from the latest backwards as they are needed.

    Attributes
    ----------
    lost
        The stamp up to which rows are missing, or minus infinity. Only later ones are read.
    unread
        The segments before those that were read.
    """

    def __init__(self, segments: tuple[Segment, ...], folder: RowFolder) -> None:
        self._folder, self.unread = folder, list(segments)
        gone = [k for k, segment in enumerate(segments) if not folder.has(segment.name)]
        self._floor = gone[-1] + 1 if gone else 0
        self.lost = segments[gone[-1]].last if gone else -math.inf
        self.read: list[Segment] = []

    @property
    def is_whole(self) -> bool:
        return not self._floor

    def earlier(self, since: float = -math.inf) -> list[Parts]:
        """The rows of the unread segments that reach the stamp `since`, or of the latest one."""
        segments: list[Segment] = []
        while len(self.unread) > self._floor and (self.unread[-1].last >= since or not self.read):
            self.read.append(self.unread.pop())
            segments.append(self.read[-1])
        spool, start = Spool(), -sum(segment.rows for segment in self.read)
        for segment in reversed(segments):
            if (content := self._folder.read(segment.name)) is None:
                raise Damaged
            places = pl.int_range(start, start := start + segment.rows).alias(PLACE)
            spool.add(pl.read_parquet(content).with_columns(pl.lit(0, pl.Int64).alias(ROW), places))
        return spool.parts()

    def before(self, rows: Parts, since: float = -math.inf) -> Parts:
        """Some `rows`, below the `earlier` ones."""
        earlier = self.earlier(since)
        return Parts.stacked([*earlier, rows]) if earlier else rows

    def discard(self) -> None:
        """Give up all the rows, as a table takes their place."""
        self.unread, self.read, self._floor, self.lost = [], [], 0, -math.inf

    def kept(self, since: float) -> tuple[list[Segment], int]:
        """The segments that a change from a stamp on leaves, and the first place after them."""
        kept = [own for own in self.read[:0:-1] if own.last < since]
        start = sum(own.rows for own in kept) - sum(own.rows for own in self.read)
        return [*self.unread, *kept], start

    def rewritten(self, rows: Parts, since: float, *, timed: bool) -> tuple[Segment, ...]:
        """The segments, once those that were read hold `rows`, which differ from `since` on.

        Their parts are in order. If they are `timed`, those of one time stay in one segment.
        """
        (segments, start), scratch = self.kept(since), Scratch() if rows.folders else None
        write = partial(_written, timed, scratch.path if scratch else None)
        for files in rows.filter(pl.col(PLACE) >= start).each(write, "Journalling"):
            for segment, content in files:
                self._folder.hold(segment.name, content, scratch)
                segments.append(segment)
        return tuple(segments)


def _written(
    timed: bool, folder: Path | None, frame: pl.DataFrame
) -> list[tuple[Segment, bytes | Path]]:
    """The segments of some rows, each with its content, or its file if there is a `folder`."""
    frame, files, start = in_order(frame, STAMP, PLACE), list[tuple[Segment, bytes | Path]](), 0
    stamps = frame[STAMP].to_numpy()
    while start < len(frame):
        stop = min(start + _ROWS, len(frame))
        stop = int(np.searchsorted(stamps, stamps[stop - 1], "right")) if timed else stop
        rows, file = frame[start:stop].drop(ROW, PLACE), BytesIO()
        path = folder and spill(rows, folder, **_PARQUET)
        if not path:
            rows.write_parquet(file, **_PARQUET)
        content = path.read_bytes() if path else file.getvalue()
        segment = Segment(name_of(content, "parquet"), frame[STAMP][stop - 1], len(rows))
        files.append((segment, path or content))
        start = stop
    return files
