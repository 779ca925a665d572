"""Read a wide table: a row for each item, a column for each yes-or-no question, and features."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.schemas import Schema, Target
from lltk.core.tasks import Task
from lltk.tables.formats import open_source
from lltk.tables.identifiers import leave_out_identifier
from lltk.tables.roles import Roles
from lltk.tables.sources import Source
from lltk.tables.table import Reading
from lltk.tables.texts import likeness
from lltk.tables.vectors import table_columns
from lltk.tables.words import (
    canonical_text,
    clean_text,
    distinct,
    is_missing,
    name_key,
    parse_booleans,
    quoted,
)

SOURCE_SUFFIX = " (by)"  # of the column that says who gave a question's answers, in a filled table

_TARGET = Target("answer", classes=(0.0, 1.0))
_MOSTLY = 0.8  # a column with this share of yes and no is a question with slips in it


@attrs.frozen(eq=False)
class QuestionTable:
    """A wide table, as tasks that share their rows.

    Attributes
    ----------
    tasks
        One for each question, with the labels 1 for yes, 0 for no and NaN for an empty cell.
    hints
        For each question, how like its wording each row's text is. Without text, it is empty.
    titles
        The column of `cells` that holds each question.
    cells
        Every cell as it is written.
    schema, notices, readings
        As in `Table`.
    """

    tasks: tuple[Task, ...]
    hints: Mapping[str, Array]
    titles: Mapping[str, str]
    cells: pl.DataFrame
    schema: Schema
    notices: tuple[str, ...]
    readings: tuple[Reading, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.titles)

    @property
    def rows(self) -> int:
        return len(self.cells)

    @property
    def has_gaps(self) -> bool:
        """Whether any question has an empty cell."""
        return any(np.isnan(task.y).any() for task in self.tasks)


def read_questions(
    path: str | os.PathLike[str],
    *,
    drop: str | Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    encoding: str | None = None,
    like: Schema | None = None,
    known: Collection[str] = (),
) -> QuestionTable:
    """Read each column that holds only yes, no or nothing as a question, and the rest as features.

    A column that is dropped, or is given a kind, is no question. `known` are the names of the
    questions of earlier tables. The other parameters are as for `read_tasks`.
    """
    drop, kinds = [drop] if isinstance(drop, str) else list(drop), kinds or {}
    features = [column.name for column in table_columns(like.columns)] if like else []
    others = set(map(name_key, [*drop, *kinds, *features]))
    names = {name_key(name): name for name in known}
    with open_source(path, [*kinds, *features], encoding) as source:
        source.may_end_in_notes = False
        cells = source.cells()
    with open_source(path, [*kinds, *features], encoding) as source:
        source.may_end_in_notes = False
        roles, labels, titles = Roles(source, like), {}, {}
        for j, title in enumerate(source.names):
            if not title or name_key(title) in others:
                continue
            if (
                title.endswith(SOURCE_SUFFIX)
                and source.find(title[: -len(SOURCE_SUFFIX)]) is not None
            ):
                raise source.error(
                    "this table was filled in by lltk, and the model's answers would pass for a "
                    "person's. Give the table that it was made from."
                )
            name = names.get(name_key(title), title)
            if (y := _labels(cells[source.title(j)], source, j, name in known)) is not None:
                labels[name], titles[name] = y, source.title(j)
                roles.assign(j, "left out", "a question")
        if not labels:
            raise source.error(
                "it has no question. Add a column for each, with its wording as the header, and "
                "cells that are yes, no or empty."
            )
        roles.assign_features(drop)
        roles.declare_kinds(kinds)
        roles.load()
    for column in roles.features:
        if not column.expected:
            leave_out_identifier(column, np.arange(len(cells)))
    X, columns = roles.read_features(len(cells))
    if not columns:
        raise source.error(
            "it has no features to learn from. If a column holds texts, say --kind COL=text."
        )
    schema = like if like and like.columns == columns else Schema(columns, _TARGET)
    first = Task("", X, np.zeros(len(X)))  # the tasks share this read-only copy
    rows = np.arange(1, len(X) + 1)
    tasks = tuple(Task(name, first.X, y, schema=schema, rows=rows) for name, y in labels.items())
    readings = tuple(
        Reading(reading.name, "target", "yes or no") if reading.name in titles.values() else reading
        for reading in roles.readings()
    )
    hints = likeness(X, columns, roles.models, list(labels))
    return QuestionTable(tasks, hints, titles, cells, schema, tuple(source.notices), readings)


def parse_answers(words: pl.Series) -> Array:
    """1 for each cleaned word that means yes, 0 for no, and NaN for any other."""
    return parse_booleans(canonical_text(words).str.replace(r"^-1(\.0+)?$", "0"))


def _labels(cells: pl.Series, source: Source, index: int, known: bool) -> Array | None:
    """A question's labels, or None if the column is no question. A slip in one is an error."""
    if cells.dtype.is_nested():
        return None
    words, codes = distinct(cells)
    values = parse_answers(words := clean_text(words))
    strays = np.isnan(values) & ~is_missing(words)
    numbers = words.cast(pl.Float64, strict=False)
    if not strays.any():
        return values[codes] if known or not {-1.0, 0.0} <= set(numbers) else None
    answered, wrong = np.count_nonzero(~np.isnan(values[codes])), strays[codes]
    slips = (
        answered >= _MOSTLY * (answered + wrong.sum()) and numbers.filter(strays).is_null().all()
    )
    if not (known or slips):
        return None
    row = int(wrong.argmax())
    raise source.error(
        f"{quoted(words[int(codes[row])])} is neither yes nor no. Correct or empty it. If the "
        "column is no question, drop it or give it a --kind.",
        index,
        row,
    )
