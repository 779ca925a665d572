"""The request sheet for a table of questions: a line for each row, and a column for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from lltk.core.errors import LltkError
from lltk.engine import Engine
from lltk.labelling.answers import Spelling
from lltk.labelling.requests import RequestFile
from lltk.labelling.table_file import CellFile
from lltk.labelling.tracking import Tracker
from lltk.tables.questions import QuestionTable, read_questions
from lltk.tables.words import clean_text, name_key

SKIP = "skip"  # in a cell that needs no answer
YES_OR_NO = Spelling({-1.0: "no", 1.0: "yes"})
_LONGEST_CELL = 32_000  # a spreadsheet holds no more characters


class QuestionFile(CellFile):
    """A wide table's file, read for an `engine` with the options of `read_questions`."""

    table: QuestionTable

    def __init__(self, path: Path, engine: Engine, known: list[str], **options: Any) -> None:
        super().__init__(path, options.get("encoding"))
        self.table = read_questions(path, like=engine.schema, known=known, **options)
        self.cells, self.readings = self.table.cells, self.table.readings
        self.targets = list(self.table.titles.values())
        self.check_unchanged()

    @cached_property
    def shown(self) -> dict[str, pl.Series]:
        """The texts, which are all that a person sees of the features, by folded title."""
        texts = {name_key(c.vector) for c in self.table.schema.columns if c.model}
        return {
            name_key(cells.name): clean_text(cells).str.slice(0, _LONGEST_CELL)
            for cells in self.cells
            if name_key(cells.name) in texts
        }


class RequestSheet(RequestFile):
    """A line has the id of the first request that was ever made for its row."""

    marked = True

    def __init__(self, path: Path, table: QuestionFile, tracker: Tracker) -> None:
        self._file, self._tracker = table, tracker
        super().__init__(path, table, ())

    def cells(self) -> Iterator[tuple[str, int, str, str]]:
        """The id, number, question and answer of each answered cell, asked for or not."""
        accounts = self._tracker.ledger.accounts
        questions = {name_key(name): name for name in accounts}
        self._refuse_renamed(set(questions))
        for title in [title for title in self._columns if title in questions]:
            for request, line, answer in self.answers(self._tracker.log.requests, title):
                if name_key(answer) != SKIP:
                    yield request, line, questions[title], answer

    def _refuse_renamed(self, questions: set[str]) -> None:
        """A column of answers under an unknown header would be taken for comments, and lost."""
        accounts = self._tracker.ledger.accounts
        absent = [n for n, a in accounts.items() if a.asked and name_key(n) not in self._columns]
        ours = {self._id, self._row, *questions, *(name_key(r.name) for r in self._file.readings)}
        for title, cells in self._columns.items():
            if absent and title not in ours and any(map(YES_OR_NO.meaning, set(cells))):
                raise LltkError(
                    f"{self.path} has answers under {self._titles[title]!r}, which is no question. "
                    f"Restore its header. Was it {absent[0]!r}?"
                )

    def _next(self, rows: dict[str, int]) -> dict[str, list[object]]:
        log, table = self._tracker.log, self._file
        asked = defaultdict[str, set[int]](set)
        for request, row in rows.items():
            asked[log.requests[request][0]].add(row)
        places, ids = self._tracker.all_rows(), dict[int, str]()
        for request, cell in log.requests.items():
            ids.setdefault(places.get(cell, 0), request)
        lines = sorted(set(rows.values()))
        columns: dict[str, list[object]] = {
            self._id: [ids[row] for row in lines],
            self._row: list(lines),
        }
        chosen = table.cells[[row - 1 for row in lines]].drop(pl.selectors.nested())
        known = {name_key(name) for name in self._tracker.ledger.accounts}
        for reading in table.readings:
            if (key := name_key(reading.name)) in table.shown:
                columns[reading.name] = table.shown[key].gather([r - 1 for r in lines]).to_list()
            elif reading.role == "left out" and reading.name in chosen and key not in known:
                cells = clean_text(chosen[reading.name])
                if (cells != "").any():  # an empty column would look like a request
                    columns[reading.name] = cells.to_list()
        answers: dict[str, list[object]] = {
            title: [None if row in asked[name] else SKIP for row in lines]
            for name, title in table.table.titles.items()
            if asked[name]
        }
        return self._with_comments(columns | answers, {*known, *table.shown})
