"""Give each column of a source its role, and read the columns that have one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.schemas import MAX_INDICATORS, Column, Schema
from lltk.tables.cells import NumberCells, RawColumn, TextCells, collect
from lltk.tables.features import read_feature
from lltk.tables.identifiers import is_key
from lltk.tables.keys import name_rows
from lltk.tables.kinds import Kind, declare
from lltk.tables.parsing import parse
from lltk.tables.sentences import SentenceModel
from lltk.tables.sources import MAX_FEATURES, Source
from lltk.tables.table import Reading, Role
from lltk.tables.targets import is_boolean
from lltk.tables.texts import embed_texts, text_columns
from lltk.tables.times import prepare_times
from lltk.tables.vectors import read_vectors, table_columns, vector_size
from lltk.tables.words import canonical_text, name_key, quoted

NOT_A_FEATURE = "left out, as not among the first table's features"
_SHOWN = 10  # the columns that a notice names


class Roles:
    """The columns of a source. Assign their roles, `load` them, and then read their values.

    `like` is the first table's schema, if this is a later table.
    """

    def __init__(self, source: Source, like: Schema | None) -> None:
        self.source, self.like = source, like
        self.columns = [RawColumn(source, j, name) for j, name in enumerate(source.names)]
        self.features: list[RawColumn] = []  # in the order of the schema
        self.models: dict[str, SentenceModel] = {}  # by text column, once the features are read
        self.extra: list[RawColumn] = []  # those that the first table did not have as features
        self.written: list[pl.Series] = []  # the cells of those, and of any that may be ids

    def assign(self, index: int, role: Role, description: str = "") -> RawColumn:
        column = self.columns[index]
        if column.role not in (None, role):
            names = {"feature": "a feature, as in the first table", "left out": "dropped"}
            one, other = (names.get(str(r), f"the {r}") for r in (column.role, role))
            raise column.error(f"it cannot be both {one} and {other}.")
        column.role, column.description = role, description
        if role == "target" and self.like:
            target = self.like.target
            column.expected = Column(target.name, notation=target.notation, unit=target.unit)
        return column

    def assign_target(self, name: str | None, drop: Iterable[str]) -> RawColumn | None:
        """The target's column. Unnamed, it is the first table's, unless absent or dropped."""
        source, like = self.source, self.like
        if name is None:
            index = source.find(like.target.name) if like else None
            dropped = list(map(source.find, drop))
            return None if index is None or index in dropped else self.assign(index, "target")
        column = self.assign(source.require(str(name)), "target")
        if like and like.task and name_key(str(name)) != name_key(like.target.name):
            raise column.error(f"the first table's target was {quoted(like.target.name)}.")
        return column

    def assign_times(self, names: Sequence[str]) -> list[RawColumn]:
        """The columns that give the time. In a later table they are those of the first."""
        like, why = self.like, ", which gives the time" if self.like else ""
        firsts = (like.time_parts or (like.time,)) if like and like.time else ()
        columns = [self.assign(self.source.require(name, why), "time") for name in names]
        if not (like and columns):
            return columns
        by_name = {name_key(column.name): column for column in columns}
        if set(by_name) != {name_key(first.name) for first in firsts}:
            had = f"its time in {quoted(like.time.name)}" if like.time else "no time column"
            raise columns[0].error(f"the first table had {had}. Start again with a new state.")
        for first in firsts:
            by_name[name_key(first.name)].expected = first
        return [by_name[name_key(first.name)] for first in firsts]

    def assign_features(self, drop: Iterable[str], *, quietly: bool = False) -> None:
        """Make features of the columns that are left, or of those that the first table had."""
        source, like = self.source, self.like
        for name in drop:
            if not like or source.find(name) is not None:  # a later table need not have it
                self.assign(source.require(name), "left out", "as asked")
        for expected in table_columns(like.columns) if like else ():
            name = expected.name
            column = self.assign(source.require(name, ", which the first table had"), "feature")
            if column.expected:
                raise column.error(f"the first table had two such columns, as {quoted(name)}.")
            column.expected = expected
            self.features.append(column)
        rest = [column for column in self.columns if column.role is None]
        if like is None:
            self.features = [self.assign(column.index, "feature") for column in rest]
        elif rest := [column for column in rest if column.name]:
            self.extra = rest
            for column in rest:
                self.assign(column.index, "left out", "not a feature of the first table")
            names = ", ".join(quoted(column.name) for column in rest[:_SHOWN])
            more = f" and {len(rest) - _SHOWN:,} more" if len(rest) > _SHOWN else ""
            if not quietly:
                source.note(f"{NOT_A_FEATURE}: {names}{more}.")

    def declare_kinds(self, kinds: Mapping[str, str]) -> None:
        """Apply the user's `kinds`. Call it once every column has its role."""
        for name, kind in kinds.items():
            optional = self.like and name_key(str(name)) == name_key(self.like.target.name)
            if not optional or self.source.find(str(name)) is not None:
                column = self.columns[self.source.require(str(name))]
                if not (column in self.extra and kind in get_args(Kind)):  # a replay may use that
                    declare(column, kind, self.like)

    def load(
        self,
        key: Sequence[RawColumn] = (),
        *,
        times: Sequence[RawColumn] = (),
        also: Sequence[RawColumn] = (),
        date_format: str | None = None,
        skip_missing_task: bool = False,
    ) -> None:
        """Collect and parse the columns in use, and `also` these.

        `key` and `times` are the columns of the task and of the time, in their order. Rows to
        which the key gives no task are left out.
        """
        used = [c for c in self.columns if c.role not in (None, "left out") or c in also]
        text = {*key, *(c for c in used if c.expected and c.expected.kind == "category")}
        text |= {column for column in used if column.expected and column.expected.model}
        target = self.like.target if self.like else None
        if target and (target.word_levels or (target.words and not is_boolean(target))):
            text |= {column for column in used if column.role == "target"}
        text |= {*(times if date_format else ()), *(c for c in also if c.role == "left out")}
        ids = [c for c in self.features if key and not c.expected and is_key(c.name)]
        self.written = collect(self.source, used, text, [*self.extra, *ids])
        if (key or times) and not len([*key, *times][0].cells.filled_rows()):
            raise self.source.error("it has a header, but no rows.")
        if key:
            self.source.kept = name_rows(key, used, skip_missing_task)
        if (kept := self.source.kept) is not None:
            self.written = [cells.gather(kept) for cells in self.written]
        text = text.union(times).difference(prepare_times(times, date_format) if times else ())
        parse([column for column in used if column not in text and column.name], date_format)
        for column in used:
            if isinstance(column.cells, TextCells):
                column.cells.words = canonical_text(column.cells.words)

    def read_features(self, rows: int) -> tuple[Array, tuple[Column, ...]]:
        """The matrix of shape (rows, features), and the schema's columns.

        The matrix is stored by column, so it takes up memory only as fast as the cells are freed.
        """
        features = [column for column in self.features if column.role == "feature"]
        known = self.like.columns if self.like else ()
        models = {raw: embed_texts(raw) for raw in features if raw.expected and raw.expected.model}
        sizes = [vector_size(raw, known) for raw in features]
        X = np.empty((rows, sum(size or 1 for size in sizes)), order="F")
        columns: list[Column] = []
        for raw, size in zip(features, sizes, strict=True):
            if size:
                block = read_vectors(raw, known, X[:, len(columns) : len(columns) + size])
                if raw in models:
                    block = text_columns(raw, block, models[raw])
                    self.models[block[0].vector] = models[raw]
                columns += block
            else:
                if isinstance(
                    raw.cells, NumberCells
                ):  # they may be the user's, and are tidied here
                    X[:, len(columns)] = raw.cells.values
                    raw.cells.values = X[:, len(columns)]
                X[:, len(columns)], column = read_feature(raw)
                columns.append(column)
            del raw.cells
        width = sum(len(c.categories) if _has_indicators(c) else 1 for c in columns)
        if width > MAX_FEATURES and self.like is None:
            raise self.source.error(
                f"its numbers and categories come to {width:,} features. "
                f"The limit is {MAX_FEATURES:,}. Drop some columns, or shorten the vectors."
            )
        return X, tuple(columns)

    def readings(self) -> tuple[Reading, ...]:
        return tuple(
            Reading(self.source.title(column.index), column.role, column.description)
            for column in self.columns
            if column.role and column.description
        )


def _has_indicators(column: Column) -> bool:
    return column.kind == "category" and len(column.categories) <= MAX_INDICATORS
