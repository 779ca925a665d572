"""Read a column as a feature: a number, a date, a boolean or a category."""

import attrs
import numpy as np
import polars as pl

from lltk.core import units
from lltk.core.arrays import LARGEST, Array
from lltk.core.schemas import EMPTY, Column
from lltk.tables.cells import NumberCells, RawColumn
from lltk.tables.notations import POINT
from lltk.tables.sources import MAX_CATEGORIES
from lltk.tables.words import boolean_words, lookalikes, parse_booleans, quoted

_NO_DATA = (3.4028235e38, 9.96921e36)  # float32's largest and netCDF's fill value
_NO_DATA_TOLERANCE = 1e-5  # relative, since they are printed with few digits
HUGE = 1e36  # below both, so that few values need a closer look
_ALSO_CATEGORIES = ("none", "nil", "missing")  # as in none, low and high
_SHOWN = 3  # the categories that a description names


def read_feature(raw: RawColumn) -> tuple[Array, Column]:
    """A column's values, one for each row, and its entry in the schema."""
    cells, expected = raw.cells, raw.expected
    began_empty = expected is not None and expected.notation == EMPTY
    if isinstance(cells, NumberCells):
        values, column = _numbers(raw, cells)
    elif expected and began_empty and not boolean_words(cells.words):
        values, column = _categories(raw, attrs.evolve(expected, kind="category"))
    elif expected and expected.kind != "category":
        values, column = _booleans(raw, expected), expected
    elif not expected and (words := boolean_words(cells.words)):
        values, column = (
            parse_booleans(cells.words)[cells.codes],
            Column(raw.name, "boolean", words),
        )
    else:
        values, column = _categories(raw, expected or Column(raw.name, "category"))
    missing = np.count_nonzero(np.isnan(values))
    raw.description = _describe(raw, column) + (f", {missing:,} missing" if missing else "")
    return values, attrs.evolve(column, has_missing=column.has_missing or bool(missing))


def finite_values(raw: RawColumn, values: Array) -> Array:
    """The values, changed in place: NaN for any that would spoil arithmetic, and 0 for -0."""
    values += 0.0
    if not (huge := (values > HUGE) | (values < -HUGE)).any():
        return values
    sizes = np.minimum(np.abs(values[huge]), LARGEST)
    no_data = np.isclose(sizes[:, None], _NO_DATA, rtol=_NO_DATA_TOLERANCE).any(axis=1)
    huge[huge.copy()] = (sizes == LARGEST) | no_data
    if huge.any():
        problem = f"{values[huge][0]:g} is too large to be a measurement"
        raw.first(huge).note(f"{problem}, and is read as missing{_like_others(huge.sum())}.")
        values[huge] = np.nan
    return values


def note_lookalikes(raw: RawColumn, names: pl.Series) -> None:
    """Warn of two categories or tasks that may be one, typed in two ways."""
    if (pair := lookalikes(names)) and (here := (raw.text.words == pair[1]).to_numpy()).any():
        cell = raw.first_with(here)
        cell.note(f"{cell} and {quoted(pair[0])} are kept apart. Are they the same?")


def describe_numbers(cells: NumberCells) -> str:
    """The kind of a numeric column, with whatever is unusual in how it was written."""
    notation = "" if cells.notation == POINT.name else cells.notation
    unit = f"in {quoted(cells.unit)}" if cells.unit and cells.unit != units.CLOCK else ""
    unit = "1% read as 0.01" if cells.unit == units.PERCENT else unit
    return ", ".join(filter(None, [cells.kind, notation, unit]))


def _describe(raw: RawColumn, column: Column) -> str:
    count, names = len(column.categories), [quoted(name) for name in column.categories[:_SHOWN]]
    if column.kind == "category":
        shown = ", ".join(names + ["…"] * (count > _SHOWN))
        return f"{count:,} {'category' if count == 1 else 'categories'} ({shown})"
    if column.kind == "boolean":
        return f"boolean ({' or '.join(names)})"
    return describe_numbers(raw.cells) if isinstance(raw.cells, NumberCells) else column.kind


def _numbers(raw: RawColumn, cells: NumberCells) -> tuple[Array, Column]:
    values, column = finite_values(raw, cells.values), raw.expected
    if not (filled := cells.filled_rows()).any():
        return values, column or Column(raw.name, cells.kind, notation=EMPTY)
    if column and column.kind != cells.kind and column.notation != EMPTY:
        if (column.kind, cells.kind) == ("boolean", "number"):
            filled &= (values != 0) & (values != 1)
        if filled.any():
            message = f"this is a {cells.kind}, where {_expected_by(raw)} a {column.kind}."
            raise raw.first(filled).error(message)
    if column and column.notation == EMPTY and cells.kind == "date":
        column = attrs.evolve(column, kind="date")
    if column is None or raw.declared:
        column = Column(raw.name, cells.kind, notation=cells.notation, unit=cells.unit)
    return values, column


def _booleans(raw: RawColumn, column: Column) -> Array:
    """The values of text in a column of numbers, dates or booleans. Only yes and no have any."""
    text = raw.text
    values = (
        parse_booleans(text.words) if column.kind != "date" else np.full(len(text.words), np.nan)
    )
    if (strays := (np.isnan(values) & ~text.missing)[text.codes]).any():
        cell, others = raw.first(strays), _like_others(strays.sum())
        if column.kind != "boolean":
            raise cell.error(
                f"{cell} is not a {column.kind}, but {_expected_by(raw)} one. Correct or empty it."
            )
        cell.note(f"the first table had yes or no here, so {cell} is read as missing{others}.")
    return values[text.codes]


def _categories(raw: RawColumn, column: Column) -> tuple[Array, Column]:
    """Each row's index among the categories: those of `column`, then those that are new here."""
    text = raw.text
    words = text.words.filter(~text.missing | text.words.is_in(_ALSO_CATEGORIES).to_numpy())
    categories = pl.concat([pl.Series(column.categories, dtype=pl.String), words])
    categories = categories.unique(maintain_order=True)
    # A later table's column cannot be dropped, so it is taken whatever it holds.
    if len(categories) > MAX_CATEGORIES and not (column.categories or column.notation == EMPTY):
        raise raw.error(too_many_categories(len(categories)))
    note_lookalikes(raw, categories)
    codes = text.words.cast(pl.Enum(categories), strict=False).to_physical().cast(pl.Float64)
    return codes.to_numpy()[text.codes], attrs.evolve(column, categories=tuple(categories))


def too_many_categories(count: int) -> str:
    return (
        f"it has {count:,} categories. The limit is {MAX_CATEGORIES:,}. "
        "Group the rare ones, or drop the column."
    )


def _expected_by(raw: RawColumn) -> str:
    return "`kinds=` asks for" if raw.declared else "the first table had"


def _like_others(count: int) -> str:
    return f", like {count - 1:,} more in this column" if count > 1 else ""
