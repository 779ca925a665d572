"""Lay a table's columns out as a matrix whose width never changes.

Stored predictors need a fixed width, yet later files bring new categories and new gaps. So the
indicators of each come in blocks with room to spare, handed out in order of first appearance.
When a block is full, its last slot serves all latecomers, and each also gets a shrunk effect.
A column of many categories, an *id*, has those effects and no indicators.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from itertools import groupby

import attrs
import numpy as np

from lltk.core import units
from lltk.core.arrays import Array, Mask
from lltk.core.batches import Factor
from lltk.core.errors import LltkError, suggest
from lltk.core.notices import Notice
from lltk.core.schemas import EMPTY, MAX_INDICATORS, Column, Schema
from lltk.core.state_types import state_type
from lltk.features import calendar

_MISSING = ""  # the category of an empty cell
_LATE_SLOTS = 8  # room for the categories of columns that the first table left empty
_MAX_PLAIN, _MAX_PLAIN_TOTAL = 1_000, 5_000  # categories in a column, and in all, without effects
_CATEGORY_BLOCK, _FLAG_BLOCK = 4, 2  # slots come in multiples of these, with at least one spare


@state_type("lltk.Slots")
@attrs.frozen
class Slots:
    """`size` indicator columns, and the keys that have taken one so far."""

    size: int
    keys: tuple[str, ...] = ()

    @classmethod
    def for_count(cls, count: int, block: int) -> Slots:
        return cls((count // block + 1) * block)

    def updated(self, keys: list[str]) -> Slots:
        return Slots(self.size, tuple(dict.fromkeys([*self.keys, *keys]))[: self.size + 1])

    def find(self, keys: list[str]) -> list[int]:
        """The slot of each key, or -1 for a key that has none yet."""
        last = self.size - 1
        taken = {key: min(slot, last) for slot, key in enumerate(self.keys)}
        return [taken.get(key, last if self.overflows else -1) for key in keys]

    @property
    def overflows(self) -> bool:
        return len(self.keys) > self.size

    def names(self) -> list[str | None]:
        """The key of each slot, or None while it is free."""
        if self.overflows:
            return [*self.keys[: self.size - 1], "(other)"]
        return [*self.keys, *[None] * (self.size - len(self.keys))]


@state_type("lltk.Layout")
@attrs.frozen(eq=False)
class Layout:
    """The numeric columns, then each category's indicators, then flags for missing numbers.

    A column that was empty counts as numeric. Should it bring text, that goes in the `late` block.
    Last come so many columns of the `calendar`, and of `effects`, which are those of the `shrunk`
    columns. This class leaves both at zero.
    """

    schema: Schema
    categories: dict[str, Slots]
    flags: Slots
    late: Slots = Slots(0)
    effects: int = 0
    shrunk: tuple[str, ...] = ()
    calendar: int = 0

    @classmethod
    def of(cls, schema: Schema, effects: int = 0) -> Layout:
        """The layout of a first table. With no columns of `effects`, ids get indicators too."""
        texts = [column for column in schema.columns if column.kind == "category"]
        if not effects:
            _refuse_too_many(texts)
        categories = {
            column.name: Slots.for_count(
                len(column.categories) + column.has_missing, _CATEGORY_BLOCK
            )
            for column in texts
            if not effects or len(column.categories) <= MAX_INDICATORS
        }
        numeric = (column for column in schema.columns if column.kind != "category")
        gaps = len({column.vector or column.name for column in numeric if column.has_missing})
        late = _LATE_SLOTS * any(column.notation == EMPTY for column in schema.columns)
        flags = Slots.for_count(gaps, _FLAG_BLOCK)
        timed = len(calendar.NAMES) if schema.time else 0
        return cls(schema, categories, flags, Slots(late), effects if texts else 0, calendar=timed)

    @cached_property
    def numeric(self) -> list[str]:
        return [column.name for column in self.schema.columns if column.kind != "category"]

    @cached_property
    def vectors(self) -> tuple[slice, ...]:
        """The columns of the matrix that each vector takes."""
        found, start = [], 0
        numeric = (column for column in self.schema.columns if column.kind != "category")
        for vector, members in groupby(column.vector for column in numeric):
            stop = start + len(list(members))
            found += [slice(start, stop)] * bool(vector)
            start = stop
        return tuple(found)

    def names(self) -> list[str]:
        """A name for each column of the matrix. A free slot's name is empty."""
        names = list(self.numeric)
        for column, slots in self.categories.items():
            keys = slots.names()
            names += ["" if key is None else f"{column} = {key or '(missing)'}" for key in keys]
        names += ["" if key is None else f"{key} is missing" for key in self.flags.names()]
        names += [key or "" for key in self.late.names()]
        names += calendar.NAMES[: self.calendar]
        title = f"(effect of {' and '.join(self.shrunk)}" if self.shrunk else ""
        classes = [f" on class {k}" for k in range(self.effects)] if self.effects != 1 else [""]
        return names + [title and f"{title}{own})" for own in classes]

    def factors(self, X: Array, schema: Schema | None) -> dict[str, Factor]:
        """The categories of these rows that have effects, by column."""
        sources, factors = self._sources(X, schema), {}
        for name in self.shrunk:
            index, source = sources[name]
            cells, codes = np.unique(X[:, index], return_inverse=True)
            keys = [_category(source, cell) for cell in cells.tolist()]
            own = self.categories[name].names()[:-1] if name in self.categories else ()
            places = {
                key: k for k, key in enumerate(dict.fromkeys(k for k in keys if k not in own))
            }
            codes = np.array([places.get(key, -1) for key in keys], np.intp)[codes]
            factors[name] = Factor(list(places), codes)
        return factors

    def numbers(self, X: Array, schema: Schema | None) -> Array:
        """The numeric columns, in our order. One that has brought text is missing."""
        if schema is self.schema and len(self.numeric) == X.shape[1]:
            return X
        sources = self._sources(X, schema)
        numbers = X.take([sources[name][0] for name in self.numeric], axis=1)
        for j, name in enumerate(self.numeric if self.late.size else ()):
            if sources[name][1].kind == "category":
                numbers[:, j] = np.nan
        return numbers

    def unknown(self, numbers: Array, X: Array, schema: Schema | None, *, ahead: bool) -> Mask:
        """The cells of the numbers, indicators and flags that stand for a value that is not known.

        A blank number is never known. That it is blank may tell something, and so may a blank
        category in a column that has had one, unless the rows lie `ahead`.
        """
        sources, blank = self._sources(X, schema), np.isnan(numbers)
        blocks = [blank]
        for name, slots in self.categories.items():
            absent = np.isnan(X[:, [sources[name][0]]]) & (ahead or _MISSING not in slots.keys)
            blocks.append(absent.repeat(slots.size, axis=1))
        flags = np.zeros((len(X), self.flags.size), bool)
        for j, flag in enumerate(self.flags.find(self.numeric)):
            if ahead and flag >= 0:
                flags[:, flag] |= blank[:, j]
        return np.hstack([*blocks, flags])

    def matrix(
        self, numbers: Array, X: Array, schema: Schema | None, *, learn: bool
    ) -> tuple[Array, Layout]:
        """The rows X with these `numbers`, of which some may be NaN, and the layout after them."""
        sources, names = self._sources(X, schema), self.numeric
        slots_taken = sum(own.size for own in (*self.categories.values(), self.flags, self.late))
        matrix = np.zeros((len(X), len(names) + slots_taken + self.calendar + self.effects))
        matrix[:, : len(names)] = numbers
        start, categories = len(names), {}
        for name, slots in self.categories.items():
            index, source = sources[name]
            key = partial(_category, source)
            categories[name] = _indicate(matrix[:, start:], slots, X[:, index], key, learn)
            start += slots.size

        missing = np.isnan(numbers)
        for j, name in enumerate(names if self.late.size else ()):
            if sources[name][1].kind == "category":
                missing[:, j] = np.isnan(X[:, sources[name][0]])
        gaps = np.flatnonzero(missing.any(axis=0)).tolist() if missing.any() else []
        keys = [sources[names[j]][1].vector or names[j] for j in gaps]
        flags = self.flags.updated(keys) if learn else self.flags
        for j, flag in zip(gaps, flags.find(keys), strict=True):
            if flag >= 0:
                matrix[missing[:, j], start + flag] = 1.0

        start, late = start + flags.size, self.late
        for name in names if late.size else ():
            if (source := sources[name][1]).kind == "category":
                cells, late_key = X[:, sources[name][0]], partial(_late_category, name, source)
                late = _indicate(matrix[:, start:], late, cells, late_key, learn)
        if not learn:
            return matrix, self
        shrunk = tuple(
            column.name
            for column in (self.schema.columns if self.effects else ())
            if column.kind == "category"
            and (column.name not in categories or categories[column.name].overflows)
        )
        parts = categories, flags, late, self.effects, shrunk
        same = parts == (self.categories, self.flags, self.late, self.effects, self.shrunk)
        return matrix, self if same else Layout(self.schema, *parts, self.calendar)

    def notices(self, before: Layout) -> list[Notice]:
        """A notice for each block of indicators that has overflowed since, and has no effects."""
        blocks = {"a column that began empty": (before.late, self.late)}
        for name in () if self.effects else self.categories:
            blocks[repr(name)] = before.categories[name], self.categories[name]
        return [
            Notice(
                kind="categories merged",
                message=f"{title} has more new categories than the first table left room for. "
                f"{', '.join(repr(key or '(missing)') for key in new.keys[-2:])} and any "
                "later ones are learned as one.",
            )
            for title, (old, new) in blocks.items()
            if new.overflows and not old.overflows
        ]

    def _sources(self, X: Array, schema: Schema | None) -> dict[str, tuple[int, Column]]:
        """Where each of our columns is in X, matched by name, and how X describes it."""
        if schema is None:
            schema = self.schema
            if self.categories or self.effects or X.shape[1] != len(schema.columns):
                names = ", ".join(column.name for column in schema.columns)
                raise LltkError(
                    f"This engine learned from a table. Pass a dataframe with: {names}."
                )
        if schema is self.schema:
            return self._own_sources
        theirs = {column.name: (j, column) for j, column in enumerate(schema.columns)}
        sizes = _vector_sizes(schema)
        for name, size in _vector_sizes(self.schema).items():
            if sizes.get(name, size) != size:
                raise LltkError(
                    f"The column {name!r} held vectors of {size:,} numbers before, "
                    f"and now of {sizes[name]:,}."
                )
        folded = {name.casefold(): source for name, source in theirs.items()}
        sources = {}
        for ours in self.schema.columns:
            found = theirs.get(ours.name) or folded.get(ours.name.casefold())
            if found is None:
                raise LltkError(
                    f"The column {ours.name!r} is missing. {suggest(ours.name, theirs)}"
                )
            j, column = sources[ours.name] = found
            if column is ours:
                continue
            if self._refuses(ours, column) and not np.isnan(X[:, j]).all():
                raise LltkError(_changed_kind(ours, column))
            if conflict := units.conflict(ours.unit, column.unit, X[:, j]):
                raise LltkError(f"The column {ours.name!r}: {conflict}")
        return sources

    @cached_property
    def _own_sources(self) -> dict[str, tuple[int, Column]]:
        return {column.name: (j, column) for j, column in enumerate(self.schema.columns)}

    def _refuses(self, ours: Column, theirs: Column) -> bool:
        if ours.kind == "category" or (ours.notation == EMPTY and self.late.size):
            return False
        return theirs.kind == "category" or (ours.kind == "date") != (theirs.kind == "date")


def _indicate(
    block: Array,
    slots: Slots,
    cells: Array,
    key: Callable[[float], str | None],
    learn: bool,
) -> Slots:
    """Set each row's indicator, if its cell has a key. Return the slots, updated with the keys."""
    codes, first, inverse = np.unique(cells, return_index=True, return_inverse=True)
    keys = {i: word for i in np.argsort(first).tolist() if (word := key(codes[i])) is not None}
    updated = slots.updated(list(keys.values())) if learn else slots
    places = np.full(len(codes), -1)
    places[list(keys)] = updated.find(list(keys.values()))
    slot = places[inverse]
    block[np.flatnonzero(slot >= 0), slot[slot >= 0]] = 1.0
    return updated


def _refuse_too_many(texts: list[Column]) -> None:
    sizes = {column.name: len(column.categories) for column in texts}
    if max(sizes.values(), default=0) > _MAX_PLAIN or sum(sizes.values()) > _MAX_PLAIN_TOTAL:
        name = max(sizes, key=sizes.__getitem__)
        raise LltkError(
            f"The column {name!r} has {sizes[name]:,} categories. For certifying, the limit is "
            f"{_MAX_PLAIN:,} in a column and {_MAX_PLAIN_TOTAL:,} in all. Drop the column."
        )


def _vector_sizes(schema: Schema) -> Counter[str]:
    return Counter(column.vector for column in schema.columns if column.vector)


def _changed_kind(ours: Column, theirs: Column) -> str:
    before = f"The column {ours.name!r} held a {ours.kind} in each row before, and now holds"
    if theirs.kind != "category":
        return f"{before} a {theirs.kind}."
    return (
        f"{before} text such as {theirs.categories[0]!r}. "
        "If it holds categories, read all the tasks as one table, with lltk.read_tasks."
    )


def _late_category(name: str, column: Column, code: float) -> str | None:
    return f"{name} = {column.categories[int(code)]}" if code == code else None


def _category(column: Column, code: float) -> str:
    if code != code:
        return _MISSING
    # A later table may hold only those categories that look like numbers or booleans.
    return column.categories[int(code)] if column.categories else f"{code:.15g}"
