"""Make a feature of a column: a number, a date, a boolean or a category."""

import attrs
import numpy as np
import polars as pl

from lltk.core import units
from lltk.core.arrays import LARGEST, Array
from lltk.core.schemas import EMPTY, Column
from lltk.tables import limits
from lltk.tables.gathering import Numbers, Words
from lltk.tables.identifiers import numbers_identify, text_identifies
from lltk.tables.kinds import DECLARED
from lltk.tables.notations import POINT
from lltk.tables.sheets import Sheet
from lltk.tables.words import boolean_words, lookalikes, quoted, truths

_FILLERS = (3.4028235e38, 9.96921e36)  # float32's largest and netCDF's, written for "no data"
_ALSO_CATEGORIES = ("none", "nil", "missing")  # as in none, low and high


def identifies(name: str, column: Numbers | Words, tasks: int) -> bool:
    """Whether a column looks like a row identifier."""
    if isinstance(column, Numbers):
        return column.kind == "number" and numbers_identify(name, column.values, tasks)
    filled = ~column.gaps
    distinct = column.words.hash().filter(filled).n_unique()
    return text_identifies(name, distinct, int(np.count_nonzero(filled[column.codes])))


def feature(
    sheet: Sheet, j: int, cells: Numbers | Words, old: Column | None
) -> tuple[Array, Column]:
    """A column's values and description. `old` is the column as first read, or as declared."""
    name = sheet.names[j]
    if isinstance(cells, Numbers):
        values = finite(sheet, j, cells.values)
        empty = np.isnan(values).all()
        column = old or Column(name, cells.kind, notation=EMPTY if empty else "")
        if column.kind != cells.kind and column.notation != EMPTY:
            _refuse_change(sheet, j, values, cells.kind, column)
        if not empty and (not old or old.notation == DECLARED):
            column = attrs.evolve(column, notation=cells.notation, unit=cells.unit)
    elif old and old.notation == EMPTY and not boolean_words(cells.words):
        values, column = _categories(sheet, j, cells, attrs.evolve(old, kind="category"))
    elif old and old.kind != "category":
        values, column = _without_words(sheet, j, cells, old), old
    elif not old and (words := boolean_words(cells.words)):
        values, column = truths(cells.words)[cells.codes], Column(name, "boolean", words)
    else:
        values, column = _categories(sheet, j, cells, old or Column(name, "category"))
    missing = column.has_missing or bool(np.isnan(values).any())
    notation = "" if column.notation == DECLARED else column.notation
    return values, attrs.evolve(column, has_missing=missing, notation=notation)


def finite(sheet: Sheet, j: int, values: Array) -> Array:
    """The values, changed in place: NaN for any that would spoil arithmetic, and 0 for -0."""
    values += 0.0
    rows = np.flatnonzero((values > 1e36) | (values < -1e36))
    sizes = np.abs(values[rows])
    filler = np.isclose(np.minimum(sizes, LARGEST)[:, None], _FILLERS, rtol=1e-5).any(axis=1)
    rows = rows[(sizes >= LARGEST) | filler]
    if len(rows):
        first = f"{values[rows[0]]:g} is too large to be a measurement"
        sheet.note(f"{first}, and is read as missing{_as_are(len(rows) - 1)}.", j, int(rows[0]))
        values[rows] = np.nan
    return values


def note_lookalikes(sheet: Sheet, j: int, cells: Words, names: pl.Series) -> None:
    """Warn of two categories or tasks that may be one, typed in two ways."""
    if pair := lookalikes(names):
        first, second = pair
        if (here := (cells.words == second).to_numpy()).any():
            message = f"{quoted(second)} and {quoted(first)} are kept apart. Are they the same?"
            sheet.note(message, j, cells.first_row(here))


def describe(column: Column, cells: Numbers | Words, values: Array) -> str:
    """How a feature was read, in a few words."""
    details: list[str] = [column.kind]
    if column.kind == "category":
        count, shown = len(column.categories), ", ".join(map(quoted, column.categories[:3]))
        noun = "category" if count == 1 else "categories"
        details = [f"{count:,} {noun} ({shown}{', …' if count > 3 else ''})"]
    elif column.kind == "boolean":
        details = [f"boolean ({' or '.join(map(quoted, column.categories))})"]
    elif isinstance(cells, Numbers):
        details = [spelling(cells)]
    if missing := np.count_nonzero(np.isnan(values)):
        details.append(f"{missing:,} missing")
    return ", ".join(details)


def spelling(cells: Numbers) -> str:
    """The kind of a numeric column, with whatever is unusual in how it was written."""
    notation = "" if cells.notation == POINT.name else cells.notation
    unit = f"in {quoted(cells.unit)}" if cells.unit and cells.unit != units.CLOCK else ""
    unit = "1% read as 0.01" if cells.unit == units.PERCENT else unit
    return ", ".join(filter(None, [cells.kind, notation, unit]))


def _refuse_change(sheet: Sheet, j: int, values: Array, kind: str, old: Column) -> None:
    changed = ~np.isnan(values)
    if (old.kind, kind) == ("boolean", "number"):
        changed &= (values != 0) & (values != 1)
    if changed.any():
        message = f"this is a {kind}, where {_authority(old)} a {old.kind}."
        raise sheet.error(message, j, int(changed.argmax()))


def _without_words(sheet: Sheet, j: int, cells: Words, old: Column) -> Array:
    """The values of words in a column that held none before, or only a yes or a no."""
    values = truths(cells.words) if old.kind != "date" else np.full(len(cells.words), np.nan)
    strays = np.isnan(values) & ~cells.gaps
    if strays.any():
        row = cells.first_row(strays)
        word = quoted(cells.at(row))
        if old.kind != "boolean":
            message = f"{word} is not a {old.kind}, but {_authority(old)} one. Correct or empty it."
            raise sheet.error(message, j, row)
        others = _as_are(int(strays[cells.codes].sum()) - 1)
        message = f"the first table had yes or no here, so {word} is read as missing{others}."
        sheet.note(message, j, row)
    return values[cells.codes]


def _categories(sheet: Sheet, j: int, cells: Words, old: Column) -> tuple[Array, Column]:
    """Each row's index among the categories: the old ones, then those that are new here."""
    words = cells.words.filter(~cells.gaps | cells.words.is_in(_ALSO_CATEGORIES).to_numpy())
    categories = pl.concat([pl.Series(old.categories, dtype=pl.String), words])
    categories = categories.unique(maintain_order=True)
    # A later table adds nothing to the model's width, and its column can no longer be dropped.
    if len(categories) > limits.CATEGORIES and not (old.categories or old.notation == EMPTY):
        raise sheet.error(
            f"it has {len(categories):,} categories. The limit is {limits.CATEGORIES:,}. "
            "Group the rare ones, or drop the column.",
            j,
        )
    note_lookalikes(sheet, j, cells, categories)
    codes = cells.words.cast(pl.Enum(categories), strict=False).to_physical().cast(pl.Float64)
    return codes.to_numpy()[cells.codes], attrs.evolve(old, categories=tuple(categories))


def _authority(old: Column) -> str:
    return "--kind asks for" if old.notation == DECLARED else "the first table had"


def _as_are(others: int) -> str:
    return f", like {others:,} more in this column" if others else ""
