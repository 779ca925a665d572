"""The request file: the rows whose labels a person is asked for, and then their answers."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from lltk.core.errors import LltkError
from lltk.tables import read_cells
from lltk.tables.words import clean_text, name_key
from lltk.tables.writing import write_csv
from lltk.workflows.labelling.answers import first_edit
from lltk.workflows.labelling.table_file import TableFile

log = logging.getLogger(__name__)

_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")  # what a spreadsheet may save it as


class RequestFile:
    """The request file at `path`, as it is at this moment, for this `table`."""

    def __init__(self, path: Path, table: TableFile) -> None:
        self.path, self._table = path, table
        self._id, self._row = table.unused("request"), table.unused("row")
        self._content = self._bytes()  # taken first, so that a save while reading is noticed
        titles = self._id, table.target
        read = self._read(titles) if self._content.strip() else pl.DataFrame()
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

    def answers(self, made: Collection[str]) -> Iterator[tuple[str, int, str]]:
        """The request id, number and answer of each answered line. The id must be one `made`."""
        answers = self._columns.get(name_key(self._table.target), [])
        for line, (request, answer) in enumerate(zip(self._requests, answers, strict=True), 1):
            if answer and request not in made:
                raise LltkError(
                    f"{self.place(line)}: this state made no request {request!r}. Restore the id, "
                    "or give the --state that the file was written for. Failing that, move the "
                    "answer to its row of the table."
                )
            if answer:
                yield request, line, answer
        for copy in map(self.path.with_suffix, _WORKBOOKS):
            if self._requests and not any(answers) and copy.exists():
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
            write_csv(draft, self._next(rows))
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
        """The next file's columns, with what the person has written beside these requests."""
        table = self._table.cells[[row - 1 for row in rows.values()]].drop(self._table.target)
        columns: dict[str, list[object]] = {
            self._id: list(rows),
            self._row: list(rows.values()),
            self._table.target: [None] * len(rows),
        }
        ours = {*map(name_key, columns), *self._table.shown}
        columns |= table.to_dict(as_series=False)
        titles = self._titles | {name_key(title): title for title in columns}
        for key in (key for key, cells in self._columns.items() if key not in ours and any(cells)):
            lines = zip(self._requests, self._columns[key], strict=True)
            comments = {request: text for request, text in lines if text}
            cells = columns.get(titles[key], [None] * len(rows))
            columns[titles[key]] = list(map(comments.get, rows, cells))
        return columns

    def _read(self, titles: tuple[str, str]) -> pl.DataFrame:
        try:
            return read_cells(self.path, having=titles, encoding="utf-8-sig")
        except LltkError:  # a spreadsheet saves in the user's encoding, and not as we wrote it
            return read_cells(self.path, having=titles, encoding=self._table.encoding)

    def _bytes(self) -> bytes:
        try:
            return self.path.read_bytes() if self.path.exists() else b""
        except OSError as error:
            raise LltkError(
                f"Cannot read {self.path}: {error.strerror}. "
                "Close any program that has the file open, and run the same command again."
            ) from None
