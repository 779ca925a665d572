"""The request file: the rows whose labels a person is asked for, and then their answers."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from lltk.core.errors import LltkError
from lltk.labelling.answers import first_edit
from lltk.labelling.table_file import CellFile
from lltk.tables import read_cells
from lltk.tables.words import clean_text, name_key
from lltk.tables.writing import write_csv

log = logging.getLogger(__name__)

PRIVATE = 0o600  # the mode of a new file that holds rows
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")  # what a spreadsheet may save it as


class RequestFile:
    """The request file at `path`, as it is at this moment, for this `table`.

    Unless it is empty, it must have the ids and the columns that are `required`.
    """

    marked = False  # as `write_csv` takes it

    def __init__(self, path: Path, table: CellFile, required: Sequence[str]) -> None:
        self.path, self._table = path, table
        self._id, self._row = table.unused("request"), table.unused("row")
        self._content = self._bytes()  # taken first, so that a save while reading is noticed
        titles = self._id, *required
        read = pl.DataFrame()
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

    def answers(self, made: Collection[str], title: str) -> Iterator[tuple[str, int, str]]:
        """The request id, number and answer of each line with one under this `title`.

        The id must be one that was `made`.
        """
        answers = self._columns.get(name_key(title), [])
        for line, (request, answer) in enumerate(zip(self._requests, answers, strict=True), 1):
            if answer and request not in made:
                raise LltkError(
                    f"{self.place(line)}: this state made no request {request!r}. Restore the id, "
                    "or give the --state that the file was written for. Failing that, move the "
                    "answer to its row of the table."
                )
            if answer:
                yield request, line, answer

    def note_copies(self) -> None:
        """Where no answer was found, say if they may be in a workbook of the same name."""
        for copy in map(self.path.with_suffix, _WORKBOOKS):
            if self._requests and copy.exists():
                log.warning("Note: answers in %s are not read. Save it as %s.", copy, self.path)

    def place(self, line: int) -> str:
        """A line, for a message."""
        return f"{self.path}, data row {line}"

    def check(self, rows: dict[int, int]) -> None:
        """Refuse a line that does not show its row of the table. `rows` has each line's row."""
        for title in [t for t in self._table.shown if t in self._columns] if rows else ():
            written = self._table.shown[title].gather([row - 1 for row in rows.values()])
            returned = pl.Series([self._columns[title][line - 1] for line in rows])
            if (i := first_edit(written, returned)) is not None:
                line, row = list(rows.items())[i]
                raise LltkError(
                    f"{self.place(line)}: {title!r} is {returned[i]!r}, but row {row} of the table "
                    f"has {written[i]!r}. Change only the labels, and sort only whole rows. If a "
                    "spreadsheet has rewritten this column, delete it from the request file."
                )

    def replace(self, rows: dict[str, int]) -> bool:
        """Write these requests, each with its row, unless the file has changed. Say if written."""
        draft = self.path.resolve().with_name(f".{self.path.name}.next")
        try:
            draft.touch(PRIVATE)
            if self.path.exists():
                shutil.copymode(self.path, draft)
            write_csv(draft, self._next(rows), marked=self.marked)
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

    def _next(self, rows: dict[str, int]) -> dict[str, list[object]]:
        """The next file's columns: each request's id, row, empty label and other cells."""
        (target,) = self._table.targets
        table = self._table.cells[[row - 1 for row in rows.values()]].drop(target)
        columns: dict[str, list[object]] = {
            self._id: list(rows),
            self._row: list(rows.values()),
            target: [None] * len(rows),
        }
        columns |= {cells.name: cells.to_list() for cells in table if not cells.dtype.is_nested()}
        return self._with_comments(columns, {name_key(target), *self._table.shown})

    def _with_comments(
        self, columns: dict[str, list[object]], ours: Collection[str]
    ) -> dict[str, list[object]]:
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
