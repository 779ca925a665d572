"""The answers of the page and of a function, saved as they come until the state holds them."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from lltk.core.atomic import replacing
from lltk.core.errors import LltkError
from lltk.labelling.requests import PRIVATE, Answer


class Journal:
    """A file with a line of JSON for each answered row. Any thread may add to it."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock, self._taken = path, threading.Lock(), 0

    def add(self, rows: Iterable[tuple[str, Mapping[str, str]]], *, oracle: bool = False) -> None:
        """Put answers on the disk, by request and title. An empty one takes back an earlier one."""
        records = ({"request": id_, "answers": answers, "oracle": oracle} for id_, answers in rows)
        text = "".join(f"\n{json.dumps(record)}" for record in records)  # apart from a torn line
        opener = partial(os.open, mode=PRIVATE)
        try:
            with self._lock, open(self.path, "a", encoding="ascii", opener=opener) as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise LltkError(f"Cannot write {self.path}: {error.strerror}.") from None

    def take(self, leaving: int = 0) -> list[Answer]:
        """The last word on each cell, but for so many of the latest lines."""
        with self._lock:
            lines = self._lines()
        self._taken, last = max(len(lines) - leaving, 0), {}
        for line in lines[: self._taken]:
            try:
                record = json.loads(line)
            except ValueError:  # a crash tore it, so it was never acknowledged
                continue
            match record:
                case {"request": str(id_), "answers": dict(answers), "oracle": bool(oracle)}:
                    for title, text in answers.items():
                        last[id_, title] = Answer(id_, title, str(text), str(self.path), oracle)
                case _:
                    raise LltkError(f"{self.path} is no journal of answers. Move it away.")
        return list(last.values())

    def release(self) -> None:
        """Remove the lines that were taken, now that the state is saved."""
        with self._lock:
            rest, self._taken = self._lines()[self._taken :], 0
            if rest:
                with replacing(self.path, private=True) as file:
                    file.write(b"\n".join(rest))
            else:
                self.path.unlink(missing_ok=True)

    def _lines(self) -> list[bytes]:
        try:
            return list(filter(None, self.path.read_bytes().splitlines()))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise LltkError(f"Cannot read {self.path}: {error.strerror}.") from None
