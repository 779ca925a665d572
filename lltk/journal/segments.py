"""Read and write the journal's rows, as Parquet files that each hold a range of stamps."""

from __future__ import annotations

import math
from io import BytesIO

import numpy as np
import polars as pl

from lltk.journal.frames import ROW, STAMP, stacked
from lltk.journal.index import Segment
from lltk.state.folder import RowFolder

_ROWS = 2**16  # about the most in one segment: a night reads and writes its last few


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

    def before(self, frame: pl.DataFrame, since: float = -math.inf) -> pl.DataFrame:
        """`frame`, below the unread segments that reach the stamp `since`, or the latest one."""
        frames = [frame]
        while len(self.unread) > self._floor and (self.unread[-1].last >= since or not self.read):
            if (content := self._folder.read(self.unread[-1].name)) is None:
                raise Damaged
            self.read.append(self.unread.pop())
            frames.append(pl.read_parquet(content).with_columns(pl.lit(0, pl.Int64).alias(ROW)))
        return stacked(reversed(frames))

    def discard(self) -> None:
        """Give up all the rows, as a table takes their place."""
        self.unread, self.read, self._floor, self.lost = [], [], 0, -math.inf

    def rewritten(self, frame: pl.DataFrame, since: float) -> tuple[Segment, ...]:
        """The segments, once those that were read hold `frame`, which differs from `since` on."""
        segments = self.unread + [own for own in self.read[:0:-1] if own.last < since]
        if len(segments) > len(self.unread):
            frame = frame.filter(pl.col(STAMP) > segments[-1].last)
        frame = frame.drop(ROW).sort(STAMP, maintain_order=True)
        stamps, start = frame[STAMP].to_numpy(), 0
        while start < len(frame):
            last = float(stamps[min(start + _ROWS, len(frame)) - 1])
            stop, file = int(np.searchsorted(stamps, last, "right")), BytesIO()
            frame[start:stop].write_parquet(file, statistics=False)
            segments.append(
                Segment(self._folder.add(file.getvalue(), "parquet"), last, stop - start)
            )
            start = stop
        return tuple(segments)
