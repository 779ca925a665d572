"""The request file: the rows whose labels a person is asked for, and then their answers."""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from lltk.certificates.ledger import RequestLog
from lltk.core.errors import LltkError
from lltk.core.foreign import TRUST_ADVICE
from lltk.labelling.answers import first_edit
from lltk.labelling.table_file import CellFile
from lltk.labelling.tracking import Request
from lltk.tables import read_cells
from lltk.tables.words import clean_text, name_key
from lltk.tables.writing import write_csv

log = logging.getLogger(__name__)

PRIVATE = 0o600  # the mode of a new file that holds rows
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")  # what a spreadsheet may save it as


class Answer(NamedTuple):
    """What was written under one `title` for one `request`, and the `place` for a message.

    It is on a `line` of the request file, from 1, or else in the journal.
    """

    request: str
    title: str
    text: str
    place: str
    oracle: bool = False
    line: int = 0


def request_paths(
    state: Path, requests: RequestLog, named: str | os.PathLike[str] | None, *, trust: bool
) -> tuple[Path, Path]:
    """The last run's request file and this run's, which the state then remembers.

    A file that only the state names is not touched without `trust`.
    """
    usual = state.with_name(f"{state.stem}.requests.csv")
    earlier = state.parent / (requests.file or usual.name)
    if not (trust or earlier == usual or (named and earlier.resolve() == Path(named).resolve())):
        raise LltkError(
            f"{state} keeps its requests in {earlier}, and a file that only a state names is not "
            f"read or written unasked. Add `requests={str(earlier)!r}`. "
            f"{TRUST_ADVICE}."
        )
    if not named:
        return earlier, earlier
    if (path := Path(named)).suffix.lower() != ".csv":
        raise LltkError(f"Requests are written as CSV, so {path} must end in .csv.")
    try:
        requests.file = os.path.relpath(path.resolve(), state.resolve().parent)
    except ValueError:  # on Windows, no relative path leads to another drive
        requests.file = str(path.resolve())
    return earlier, path


class RequestFile:
    """The request file at `path`, as it is at this moment, for this `table` and these `requests`.

    Unless it is empty, it must have the ids and the columns that the table requires.
    """

    def __init__(self, path: Path, table: CellFile, requests: RequestLog) -> None:
        self.path, self._table, self._made = path, table, requests.requests
        self._id, self._row = table.unused("request"), table.unused("row")
        self._content = self._bytes()  # taken first, so that a save while reading is noticed
        titles, read = (self._id, *table.required), pl.DataFrame()
        if self._content.strip():
            read = read_cells(path, having=titles, encoding=table.encoding)
        self._titles = {name_key(title): title for title in read.columns}
        self._columns = {name_key(column.name): clean_text(column).to_list() for column in read}
        if self._columns and (absent := [t for t in titles if name_key(t) not in self._columns]):
            raise LltkError(
                f"{path} has no column {absent[0]!r}, so it is no request file for this table. "
                "Restore that column, or copy any answers into the table and move the file away."
            )
        self._requests: list[str] = [cell.lower() for cell in self._columns.get(self._id, ())]

    @property
    def changed(self) -> bool:
        """Whether somebody has saved the file since it was read."""
        return self._bytes() != self._content

    def columns(self) -> dict[str, list[Answer]]:
        """The cells of every column but the ids and rows, blank or not, by folded title."""
        places = [f"{self.path}, data row {line + 1}" for line in range(len(self._requests))]
        return {
            key: [
                Answer(self._requests[i], self._titles[key], text, places[i], line=i + 1)
                for i, text in enumerate(cells)
            ]
            for key, cells in self._columns.items()
            if key not in (self._id, self._row)
        }

    def key_of(self, answer: Answer) -> tuple[str, int]:
        """The task, or `POOL`, and the key of the row that an answer is for."""
        if answer.request not in self._made:
            raise LltkError(
                f"{answer.place}: this state made no request {answer.request!r}. Restore the id, "
                "or give the `state=` that the file was written for. Failing that, move the "
                "answer to its row of the table."
            )
        return self._made[answer.request]

    def note_copies(self) -> None:
        """Where no answer was found, say if they may be in a workbook of the same name."""
        for copy in map(self.path.with_suffix, _WORKBOOKS):
            if self._requests and copy.exists():
                log.warning("Note: answers in %s are not read. Save it as %s.", copy, self.path)

    def check(self, answers: Iterable[Answer], known: Mapping[tuple[str, int], int]) -> None:
        """Refuse an answered line that does not show its row, where that is `known`."""
        lines = {answer.line: answer for answer in answers if self.key_of(answer) in known}
        rows = {line: known[self.key_of(answer)] for line, answer in lines.items()}
        for title in [t for t in self._table.shown if t in self._columns] if rows else ():
            written = self._table.shown[title].gather([row - 1 for row in rows.values()])
            returned = pl.Series([self._columns[title][line - 1] for line in rows])
            if (i := first_edit(written, returned)) is not None:
                line, row = list(rows.items())[i]
                raise LltkError(
                    f"{lines[line].place}: {title!r} is {returned[i]!r}, but row {row} of the "
                    f"table has {written[i]!r}. Change only the labels, and sort only whole rows. "
                    "If a spreadsheet has rewritten this column, delete it from the request file."
                )

    def replace(self, requests: Sequence[Request], columns: dict[str, list[Any]]) -> bool:
        """Write these requests and columns, unless the file has changed. Say if it was written."""
        first: dict[str, list[Any]] = {self._id: [request.id for request in requests]}
        first[self._row] = [request.row for request in requests]
        ours = {*map(name_key, self._table.answered), *self._table.shown}
        draft = self.path.resolve().with_name(f".{self.path.name}.next")
        try:
            draft.touch(PRIVATE)
            write_csv(draft, self._with_comments(first | columns, ours), marked=True)
            if self.path.exists():
                shutil.copymode(self.path, draft)
            if self.changed:
                return False
            draft.replace(self.path.resolve())
        except OSError as error:
            raise LltkError(
                f"Cannot write {self.path}: {error.strerror}. Your answers are kept in the state. "
                "Close any program that has the file open, and run the same command again."
            ) from None
        finally:
            draft.unlink(missing_ok=True)
        return True

    def _with_comments(
        self, columns: dict[str, list[Any]], ours: Collection[str]
    ) -> dict[str, list[Any]]:
        """The columns, with what the person has written beside these requests, outside `ours`."""
        ids, titles = columns[self._id], self._titles | {name_key(t): t for t in columns}
        for key, written in self._columns.items():
            if key not in (self._id, self._row, *ours) and any(written):
                lines = zip(self._requests, written, strict=True)
                comments: dict[object, str] = {request: text for request, text in lines if text}
                cells = columns.get(titles[key], [None] * len(ids))
                columns[titles[key]] = list(map(comments.get, ids, cells))
        return columns

    def _bytes(self) -> bytes:
        try:
            return self.path.read_bytes() if self.path.exists() else b""
        except OSError as error:
            raise LltkError(
                f"Cannot read {self.path}: {error.strerror}. "
                "Close any program that has the file open, and run the same command again."
            ) from None
