"""Read a wide table: a row for each item, features, and its questions or one column to choose."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.schemas import Schema, Target
from lltk.core.tasks import Task
from lltk.tables import answers
from lltk.tables.formats import open_source
from lltk.tables.identifiers import leave_out_identifier
from lltk.tables.roles import Roles
from lltk.tables.sources import Source
from lltk.tables.table import Reading
from lltk.tables.texts import likeness
from lltk.tables.vectors import table_columns
from lltk.tables.words import name_key, quoted

log = logging.getLogger(__name__)

SOURCE_SUFFIX = " (by)"  # of the column that says who gave a question's answers, in a filled table
GUESS_SUFFIX = " (guess)"

_TARGET = Target("answer", classes=(0.0, 1.0))
_TAGS = "tags"  # the kind of a column that holds a question for each tag


@attrs.frozen(eq=False)
class QuestionTable:
    """A wide table, as tasks that share their rows.

    Attributes
    ----------
    tasks
        One for each question, with the labels 1 for yes, 0 for no and NaN for an empty cell. A
        choice is one task, whose labels are places among the `options`.
    hints, mentions, guesses
        As in `lltk.QuestionPool`.
    titles
        The title of each question's column. One that `cells` lacks is written after the others.
    cells
        Every cell as it is written.
    schema, notices, readings
        As in `Table`.
    """

    tasks: tuple[Task, ...]
    options: tuple[str, ...]
    hints: Mapping[str, Array]
    mentions: Mapping[str, Array]
    guesses: Mapping[str, Array]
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


@attrs.define(eq=False)
class _Answers:
    """Finds a table's answers and guesses, in the columns that are not `taken`.

    `known` has the names of earlier tables' questions, by their folded form.
    """

    source: Source
    cells: pl.DataFrame
    taken: set[str]
    known: dict[str, str]
    labels: dict[str, Array] = attrs.Factory(dict)
    titles: dict[str, str] = attrs.Factory(dict)
    guesses: dict[str, Array] = attrs.Factory(dict)
    options: list[str] = attrs.Factory(list)
    described: dict[int, str] = attrs.Factory(dict)  # the columns that hold labels

    def free(self) -> dict[int, str]:
        """The columns that may hold labels."""
        names = self.source.names
        guesses = self.guess_columns().values()
        return {
            j: title
            for j, title in enumerate(names)
            if title and name_key(title) not in self.taken and j not in (*guesses, *self.described)
        }

    def guess_columns(self) -> dict[str, int]:
        """The column of each guess, by the title of what it guesses."""
        return {
            title[: -len(GUESS_SUFFIX)]: j
            for j, title in enumerate(self.source.names)
            if title.lower().endswith(GUESS_SUFFIX)
            and name_key(title) not in self.taken | self.known.keys()
        }

    def add(self, title: str, y: Array) -> None:
        name = self.known.get(name_key(title), title)
        self.labels[name], self.titles[name] = y, title

    def read_questions(self, tagged: Collection[str]) -> None:
        source, cells = self.source, self.cells
        for title in tagged:
            if not self._read_tags(source.require(title), declared=True):
                raise source.error(f"{quoted(title)} holds no tags, or too many.")
        for j, title in self.free().items():
            known = name_key(title) in self.known
            if (y := answers.yes_or_no(cells[title], source, j, known=known)) is not None:
                self.add(title, y)
                self.described[j] = "yes or no"
        self._read_ticks()
        if not self.labels or self.known.keys() - map(name_key, self.labels):
            found = [j for j, t in self.free().items() if answers.tags(cells[t], declared=False)]
            if len(found) == 1:
                self._read_tags(found[0], declared=False)
        names = {name_key(name): name for name in self.labels}
        for title, j in self.guess_columns().items():
            if name_key(title) not in names and name_key(title) not in self.taken:
                self.add(title, np.full(len(cells), np.nan))
                names[name_key(title)] = list(self.labels)[-1]
            if name := names.get(name_key(title)):
                self.guesses[name] = answers.guessed(cells[source.title(j)])
        if not self.labels:
            raise source.error(
                "it has no question. Add a column for each, with its wording as the header, and "
                "cells that are yes, no or empty. For one category of many, use `choice=`, and for "
                "a column of tags, `kinds={'COL': 'tags'}`."
            )

    def read_choice(self, title: str, earlier: Sequence[str], named: Sequence[str]) -> None:
        source, column = self.source, pl.Series([""] * len(self.cells))
        if not (named or earlier or title in self.guess_columns()):
            source.require(title)
        if (j := source.find(title)) is not None:
            title, self.described[j] = source.title(j), "one of many"
            column = self.cells[title]
        guesses = {name_key(name): j for name, j in self.guess_columns().items()}
        guess = (
            self.cells[source.title(guesses[name_key(title)])]
            if name_key(title) in guesses
            else None
        )
        found = answers.options_in(column)
        new = named or found or (() if earlier or guess is None else answers.options_in(guess))
        options = {name_key(option): option for option in reversed([*earlier, *new])}
        self.options = list(dict.fromkeys(options[name_key(option)] for option in (*earlier, *new)))
        answers.check_options(source, title, self.options, found)
        self.add(title, answers.chosen(column, self.options))
        if guess is not None:
            places = answers.chosen(guess, self.options)
            for place, option in enumerate(self.options):
                self.guesses[option] = np.where(np.isnan(places), 0, 2.0 * (places == place) - 1)

    def _read_ticks(self) -> None:
        """Beside a tick, a blank in a column of ticks is a no."""
        ticked = {
            name: answers.ticks(self.cells[self.titles[name]])
            for name, y in self.labels.items()
            if self.titles[name] in self.cells and not (y == 0).any()
        }
        ticked = {name: rows for name, rows in ticked.items() if rows.any()}
        if ticked:
            read = np.any(list(ticked.values()), axis=0)
            for name in ticked:
                self.labels[name][read & np.isnan(self.labels[name])] = 0
            self.source.note(
                f"in the {read.sum():,} rows that have a tick, a blank under a ticked question is "
                "a no. Rows without a tick are taken as not yet read."
            )

    def _read_tags(self, j: int, *, declared: bool) -> bool:
        column = self.source.title(j)
        found = answers.tags(self.cells[column], declared=declared) or {}
        for tag, y in found.items():
            self.add(tag if self.source.find(tag) is None else f"{tag} ({column})", y)
        self.described[j] = f"{len(found):,} tags"
        return bool(found)


def read_questions(
    path: str | os.PathLike[str],
    *,
    choice: str | None = None,
    option: Sequence[str] = (),
    drop: str | Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    encoding: str | None = None,
    like: Schema | None = None,
    known: Collection[str] = (),
    known_options: Sequence[str] = (),
) -> QuestionTable:
    """Read each column that holds only yes, no or nothing as a question, and the rest as features.

    A column that is dropped, or is given a kind other than "tags", is no question.

    Parameters
    ----------
    choice, option
        A column that holds one category of many, in place of questions; and those categories, if
        they are not just the ones that it names.
    known, known_options
        The questions and the options of earlier tables.
    drop, kinds, encoding, like
        As for `read_tasks`.
    """
    drop, kinds = [drop] if isinstance(drop, str) else list(drop), kinds or {}
    tagged = [title for title, kind in kinds.items() if kind == _TAGS]
    kinds = {title: kind for title, kind in kinds.items() if kind != _TAGS}
    features = [column.name for column in table_columns(like.columns)] if like else []
    with open_source(path, [*kinds, *features], encoding) as source:
        source.may_end_in_notes = False
        cells = source.cells()
    with open_source(path, [*kinds, *features], encoding) as source:
        source.may_end_in_notes = False
        taken = set(map(name_key, [*drop, *kinds, *features]))
        _refuse_filled(source, taken)
        found = _Answers(source, cells, taken, {name_key(name): name for name in known})
        if choice is None:
            found.read_questions(tagged)
        else:
            found.read_choice(choice, known_options, option)
        roles = Roles(source, like)
        for j in found.described:
            roles.assign(j, "left out", "a question")
        for j in found.guess_columns().values():
            roles.assign(j, "left out", "a first guess")
        roles.assign_features(drop)
        roles.declare_kinds(kinds)
        roles.load()
    for column in roles.features:
        if not column.expected:
            leave_out_identifier(column, np.arange(len(cells)))
    X, columns = roles.read_features(len(cells))
    if not columns:
        raise source.error(
            "it has no features to learn from. If a column holds texts, say "
            "`kinds={'COL': 'text'}`."
        )
    schema = like if like and like.columns == columns else Schema(columns, _TARGET)
    shared, rows = Task("", X, np.zeros(len(X))).X, np.arange(1, len(X) + 1)  # one read-only copy
    described = {source.title(j): text for j, text in found.described.items()}
    wordings = found.options or list(found.labels)
    texts = [own for own in cells if name_key(own.name) in map(name_key, roles.models)]
    return QuestionTable(
        tasks=tuple(Task(n, shared, y, schema=schema, rows=rows) for n, y in found.labels.items()),
        options=tuple(found.options),
        hints=likeness(X, columns, roles.models, wordings),
        mentions=answers.mentions(texts, wordings),
        guesses=found.guesses,
        titles=found.titles,
        cells=cells,
        schema=schema,
        notices=tuple(source.notices),
        readings=tuple(
            Reading(r.name, "target", described[r.name]) if r.name in described else r
            for r in roles.readings()
        ),
    )


def read_rows(table: Any, like: Schema, encoding: str | None) -> Task:
    """The rows of a file or a dataframe that has a wide table's features. Notices are logged."""
    with open_source(table, [c.name for c in table_columns(like.columns)], encoding) as source:
        source.may_end_in_notes = False
        roles = Roles(source, like)
        roles.assign_features((), quietly=True)
        roles.load()
    X, columns = roles.read_features(len(roles.features[0].cells.filled_rows()))
    for notice in source.notices:
        log.warning("Note: %s", notice)
    schema = like if like.columns == columns else Schema(columns, _TARGET)
    return Task("", X, np.zeros(len(X)), schema=schema)


def _refuse_filled(source: Source, taken: Collection[str]) -> None:
    for title in source.names:
        marks = title.endswith(SOURCE_SUFFIX) and name_key(title) not in taken
        if marks and source.find(title[: -len(SOURCE_SUFFIX)]) is not None:
            raise source.error(
                "this table was filled in by lltk, and the model's answers would pass for a "
                "person's. Give the table that it was made from."
            )
