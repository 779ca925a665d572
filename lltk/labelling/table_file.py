"""The table that a person labels: its tasks, its cells, and the words in its column of labels."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk.certificates.ledger import Ledger
from lltk.components.oracles import Indices
from lltk.core.errors import LltkError
from lltk.core.hashing import Hashes, hashed
from lltk.core.tasks import Task
from lltk.engine import Engine
from lltk.labelling.answers import Spelling
from lltk.tables import Reading, Table, read_cells
from lltk.tables.classes import TYPO
from lltk.tables.questions import GUESS_SUFFIX, read_questions
from lltk.tables.table import row_numbers
from lltk.tables.words import clean_text, is_missing, name_key

_LONGEST_CELL = 32_000  # a spreadsheet holds no more characters


class CellFile:
    """A table's file, as a person sees it.

    Attributes
    ----------
    readings, tasks
        How its columns were read, and the tasks that they make.
    targets, required
        The titles of the columns that hold labels, and of those that a request file must have.
    answered
        The titles under which a request file may have answers.
    """

    readings: tuple[Reading, ...]
    tasks: Collection[Task]
    targets: list[str]
    required: list[str]
    answered: list[str]

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.encoding, self._version = path, encoding, _version(path)

    @cached_property
    def cells(self) -> pl.DataFrame:
        """Every cell as it is written. Row n of the table is the frame's row n - 1."""
        having = [r.name for r in self.readings if r.role in ("task", "feature")]
        cells = read_cells(self.path, having=having, encoding=self.encoding)
        self.check_unchanged()
        return cells

    @cached_property
    def shown(self) -> dict[str, pl.Series]:
        """The columns that an answer depends on, the task and the features, by folded title."""
        return {name_key(c.name): clean_text(c) for c in self._used() if not c.dtype.is_nested()}

    def check_unchanged(self) -> None:
        if _version(self.path) != self._version:
            raise LltkError(f"{self.path} was saved while it was read. Run the same command again.")

    def unused(self, title: str) -> str:
        """A title for a column of ours that none of the table's has."""
        while title in map(
            name_key, [*(reading.name for reading in self.readings), *self.answered]
        ):
            title += "_"
        return title

    def rows(self, numbers: Sequence[int]) -> pl.DataFrame:
        """These rows, from 1, for a function to label. Columns of plain numbers are numbers."""
        columns = [pl.Series(self.unused("row"), numbers), *self._blind(numbers)]
        return pl.DataFrame(
            cells.cast(self._types.get(cells.name, cells.dtype), strict=False) for cells in columns
        )

    def hashes(self, numbers: Indices) -> tuple[Hashes, Hashes]:
        """For each of these rows, from 1, a hash of its cells that are left out of learning, such
        as an id, and for a wide table one of its labels.
        """
        cells = self.cells[numbers - 1]
        labels = cells.select(sorted(set(self.targets) - set(self.required)))
        others = cells.drop(*self.targets, *self._used().columns, pl.selectors.nested())
        return _hashes(others, len(cells)), _hashes(labels, len(cells)) * bool(labels.width)

    def _blind(self, numbers: Sequence[int]) -> pl.DataFrame:
        """These rows without their labels and guesses, which would sway whoever labels them."""
        answers = set(map(name_key, [*self.targets, *self.answered]))
        hidden = [
            t
            for t in self.cells.columns
            if name_key(t) in answers or t.lower().endswith(GUESS_SUFFIX)
        ]
        return self.cells[[number - 1 for number in numbers]].drop(hidden)

    @cached_property
    def _types(self) -> dict[str, type[pl.DataType]]:
        """The type of each column of text in which every cell is a number, and none is a code."""
        types: dict[str, type[pl.DataType]] = {}
        for cells in self.cells.select(pl.selectors.string()):
            filled = cells.filter(cells != "")
            for kind in (
                () if filled.str.contains(r"^0\d|^\d{16}").any() else (pl.Float64, pl.Int64)
            ):
                if len(filled) and not filled.cast(kind, strict=False).has_nulls():
                    types[cells.name] = kind
        return types

    def _used(self) -> pl.DataFrame:
        names = {name_key(r.name) for r in self.readings if r.role in ("task", "feature")}
        return self.cells[[title for title in self.cells.columns if name_key(title) in names]]


class TableFile(CellFile):
    """A table's file, read for an `engine` with the options of `read_tasks`.

    A first table's labels may not have shown both classes. So where they were words or empty,
    a later table's labels are read as a person's answers are, and `table` is without them.
    """

    def __init__(
        self,
        path: Path,
        engine: Engine,
        *,
        target: str,
        drop: str | Iterable[str] = (),
        encoding: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, encoding)
        if engine.schema and engine.attachment("labels", Ledger).questions:
            raise LltkError("The state certifies a wide table: give `questions=True` or `choice=`.")
        old = engine.schema.target if engine.schema else None
        if old and name_key(old.name) != name_key(target):
            raise LltkError(f"The state certifies {old.name!r}, not {target!r}.")
        self._as_words = bool(old and old.classes == (0, 1))
        self.table: Table = engine.read_tasks(
            path,
            target=None if self._as_words else target,
            drop=[*([drop] if isinstance(drop, str) else drop), *[target] * self._as_words],
            encoding=encoding,
            in_memory=True,
            **options,
        )
        if self.table.schema.target.classes is None:
            refusal = f"Certificates are for two classes, and {target!r} has more."
            raise LltkError(" ".join([refusal, *(n for n in self.table.notices if TYPO in n)]))
        if self._as_words:
            reading = Reading(self.target, "target", "two classes")
            readings = (reading if r.name == self.target else r for r in self.table.readings)
            self.table = attrs.evolve(self.table, readings=tuple(readings))
        self.readings, self.tasks = self.table.readings, self.table
        self.targets = self.required = self.answered = [self.target]

    @cached_property
    def target(self) -> str:
        """The title of the column of labels."""
        name = self.table.schema.target.name
        for reading in self.table.readings:
            if name_key(reading.name) == name_key(name):
                return reading.name
        raise LltkError(f"{self.path}: there is no column {name!r}.")

    @property
    def names_classes(self) -> bool:
        """Whether the schema tells how the classes are written."""
        labelled = (not np.isnan(task.y).all() for task in self.table)
        return bool(self.table.schema.target.words) or any(labelled)

    def words(self, spelling: Spelling) -> pl.Series:
        """Each row's label as a word, or "" where it has none."""
        rows = np.concatenate([task.rows for task in self.table]) - 1
        if self._as_words:
            words = clean_text(self.cells[self.target]).gather(rows)
            classes = words.str.to_lowercase().is_in(list(map(name_key, spelling.words.values())))
            words = words.set(pl.Series(is_missing(words)) & ~classes, "")
        else:
            y = np.concatenate([task.y for task in self.table])
            lesser, greater = self.table.schema.target.classes or (0, 1)
            choices = pl.Series(["", spelling.of(-1.0), spelling.of(1.0)])
            words = choices.gather((y == lesser) + 2 * (y == greater))
        if (words == "").any():
            _ = self.cells  # requests will show them, and the file may be saved before that
        return pl.repeat("", int(rows.max()) + 1, eager=True).scatter(rows, words)

    def counted(self, words: pl.Series) -> Iterable[tuple[str, int, int]]:
        """Each of these words, how many rows have it, and the first of those rows."""
        frame = words.to_frame("word").with_row_index(offset=1).filter(pl.col("word") != "")
        groups = frame.group_by("word", maintain_order=True)
        return groups.agg(pl.len(), pl.first("index")).iter_rows()

    def labelled(self, words: pl.Series, labels: Mapping[str, float]) -> Table:
        """The table with these words as its labels, given the ±1 or 0 that each means."""
        if not self._as_words:
            return self.table
        classes = {"": np.nan} | {word: (label + 1) / 2 for word, label in labels.items() if label}
        y = words.replace_strict(classes, default=np.nan, return_dtype=pl.Float64)
        return attrs.evolve(self.table, y=y.to_numpy()[row_numbers(self.table) - 1])


class QuestionFile(CellFile):
    """A wide table's file, read for an `engine` with the options of `read_questions`."""

    def __init__(
        self, path: Path, engine: Engine, choice: str | None, option: Sequence[str], **options: Any
    ) -> None:
        super().__init__(path, options.get("encoding"))
        ledger = engine.attachment("labels", Ledger) if engine.schema else Ledger()
        if engine.schema and not ledger.questions:
            raise LltkError("The state certifies a long table: give `task=` and `target=`.")
        chosen = next(iter(ledger.accounts)) if ledger.options else ""
        if engine.schema and name_key(chosen) != name_key(choice or ""):
            needed = f"`choice={chosen!r}`" if chosen else "`questions=True`"
            raise LltkError(f"The state needs {needed}.")
        self.table = read_questions(
            path,
            choice=choice,
            option=[option] if isinstance(option, str) else list(map(str, option)),
            like=engine.schema,
            known=list(ledger.accounts),
            known_options=ledger.options,
            **options,
        )
        self.cells, self.readings = self.table.cells, self.table.readings
        self.tasks = self.table.tasks
        self.targets = [reading.name for reading in self.readings if reading.role == "target"]
        self.required, self.answered = [], [*self.table.titles.values(), *ledger.accounts]
        self.check_unchanged()

    @cached_property
    def shown(self) -> dict[str, pl.Series]:
        """The texts, which are all that a sheet shows of the features, by folded title."""
        texts = {name_key(c.vector) for c in self.table.schema.columns if c.model}
        return {
            name_key(cells.name): clean_text(cells).str.slice(0, _LONGEST_CELL)
            for cells in self.cells
            if name_key(cells.name) in texts
        }

    def visible(self, rows: Sequence[int], *, features: bool = False) -> dict[str, list[Any]]:
        """What a person sees of these rows: texts, dropped columns, and perhaps `features`."""
        cells, columns = self._blind(rows).drop(pl.selectors.nested()), {}
        for reading in self.readings:
            key, dropped = name_key(reading.name), reading.role == "left out"
            if key in self.shown:
                columns[reading.name] = self.shown[key].gather([row - 1 for row in rows]).to_list()
            elif reading.name in cells and (dropped or features):
                own = clean_text(cells[reading.name])
                if (own != "").any():  # an empty column would look like a request
                    columns[reading.name] = own.to_list()
        return columns


def _hashes(cells: pl.DataFrame, rows: int) -> Hashes:
    lines = zip([""] * rows, *(clean_text(column).to_list() for column in cells), strict=True)
    return np.array([hashed("\t".join(line)) for line in lines], np.uint64)


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None
