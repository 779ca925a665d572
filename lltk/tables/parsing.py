"""Find the columns whose words are numbers or dates, and settle those that read in two ways."""

from collections.abc import Mapping

import attrs
import numpy as np
import polars as pl

from lltk.core import units
from lltk.core.arrays import Array
from lltk.core.schemas import Column
from lltk.tables.gathering import Numbers, Words
from lltk.tables.identifiers import is_key
from lltk.tables.kinds import DECLARED, note_doubt, option
from lltk.tables.notations import COMMA, DIGITS, POINT, RIVALS, TIME, Notation, digit_dates, unit_of
from lltk.tables.sheets import Sheet
from lltk.tables.table import Mask
from lltk.tables.words import quoted, truths

_SAMPLE = 2_000  # the words that show whether a notation is worth trying on all
_NOTABLE = 0.1  # the share of numbers among categories that deserves a notice
_LEVELS = 20  # this many whole numbers may be the codes of categories, as in 1, 2, 3 and 4+
_REPEATS = 3  # sizes like 500 ml and 1 l are categories if each fills this many cells, on average
_FULL_DATE = 10_000_000  # the least number with the digits of yyyymmdd


@attrs.frozen(eq=False)
class _Parse:
    """The value of each word in the notations that read most words: one, or two that tie."""

    values: dict[Notation, Array]
    unit: str

    @property
    def notation(self) -> Notation:
        return next(iter(self.values))

    @property
    def read(self) -> Mask:
        return ~np.isnan(self.values[self.notation])


def parse(
    sheet: Sheet, columns: dict[int, Numbers | Words], earlier: Mapping[int, Column | None]
) -> None:
    """Among the columns in `earlier`, replace words by the numbers that they spell.

    `earlier` gives each column as first read or as declared, or None if it is new.
    """
    parses = {}
    for j, old in earlier.items():
        column = columns[j]
        if isinstance(column, Words) and column.gaps.all():
            columns[j] = Numbers(np.full(len(column.codes), np.nan))
        elif isinstance(column, Words) and (found := _numeric(sheet, j, column, old)):
            parses[j] = column, found
    proven = {column.notation for column in columns.values() if isinstance(column, Numbers)}
    proven |= {found.notation.name for _, found in parses.values() if len(found.values) == 1}
    for j, old in earlier.items():
        written = numbers = columns[j]
        if j in parses:
            column, found = parses.pop(j)
            notation = _settle(sheet, j, column, found, proven, old)
            values = found.values[notation or found.notation][column.codes]
            unit = units.CLOCK if notation is TIME else found.unit
            numbers = Numbers(values, found.notation.kind, notation.name if notation else "", unit)
        if isinstance(numbers, Numbers) and old:
            numbers = _as_known(sheet, j, numbers, old)
        elif isinstance(numbers, Numbers):
            note_doubt(sheet, j, numbers, written)
        columns[j] = numbers


def _as_known(sheet: Sheet, j: int, numbers: Numbers, old: Column) -> Numbers:
    """Hold numbers to the unit of their column, or read them as dates if it is one of dates."""
    filled = ~np.isnan(numbers.values)
    if numbers.kind == "date" or not filled.any():
        return numbers
    row = int(filled.argmax())
    if old.kind == "date" or old.notation == DIGITS:
        days = digit_dates(numbers.values)
        if old.notation not in (DECLARED, DIGITS):
            days[numbers.values < _FULL_DATE] = np.nan
        if not (strays := filled & np.isnan(days)).any():
            return Numbers(days, "date", DIGITS)
        if old.notation in (DECLARED, DIGITS):
            row = int(strays.argmax())
            message = f"{numbers.values[row]:.15g} is not a date like 20240131 or 2024-01-31."
            raise sheet.error(message, j, row)
    elif conflict := units.conflict(old.unit, numbers.unit, numbers.values):
        raise sheet.error(conflict, j, row)
    elif units.changed(old.unit, numbers.unit):
        unit = quoted(old.unit or numbers.unit or "")
        where = "only the first table" if old.unit else "only this table"
        sheet.note(f"{where} writes {unit}. The numbers are taken to be on the same scale.", j)
    return numbers


def _numeric(sheet: Sheet, j: int, column: Words, old: Column | None) -> _Parse | None:
    """The column's parse, or None if it holds text. A stray word among numbers is an error."""
    filled = ~column.gaps
    found = None if column.declared and not old else _best_parse(column, filled, old)
    if found is None:
        return None
    strays = filled & ~found.read
    if not strays.any():
        _check_bare_numbers(sheet, j, column, found)
        return found
    row = column.first_row(strays)
    word, kind = quoted(column.at(row)), found.notation.kind
    if not np.isnan(truths(column.words.filter(filled))).any():
        return None  # yes and no, among ones and zeros
    other = _other_unit(column.at(row), found.unit)
    are_codes = _codes(column, found, strays) and (not other or _sizes(column, other))
    if old is None and (is_key(sheet.names[j]) or are_codes):
        if found.read[column.codes].mean() >= _NOTABLE:
            what = f"{kind} in {quoted(found.unit)}" if other else kind
            sheet.note(
                f"{word} is no {what}, so the whole column is read as text. "
                f"If it is not, correct such cells: {option(sheet, j, kind)} points at them.",
                j,
                row,
            )
        return None
    like, fix = quoted(column.at(column.first_row(found.read))), "Correct the cell, or empty it."
    if other:
        like += f": it is in {quoted(other)}, not {quoted(found.unit)}"
        fix = "Write the whole column in one unit."
        fix += f" If it holds categories, say {option(sheet, j, 'category')}." * (old is None)
    raise sheet.error(f"{word} is not a {kind} like {like}. {fix}", j, row)


def _other_unit(word: str, unit: str) -> str:
    """The word's unit, if it is a number in another than its column's."""
    other = unit_of([word], joined=True) if unit else ""
    if not other or not units.changed(unit, other):
        return ""
    values = [notation.read(pl.Series([word]), other) for notation in (POINT, COMMA)]
    return "" if np.isnan(values).all() else other


def _sizes(column: Words, unit: str) -> bool:
    """Whether a column of mixed units is a short list of sizes, such as 500 ml and 1 l."""
    levels = column.words.n_unique()
    is_sign = unit in units.CURRENCIES + units.PERCENT
    return not is_sign and levels <= _LEVELS and len(column.codes) >= _REPEATS * levels


def _check_bare_numbers(sheet: Sheet, j: int, column: Words, found: _Parse) -> None:
    """Point out numbers that lack the unit of the others. Among percentages, that is an error."""
    if not found.unit:
        return
    has_unit = column.words.str.contains(units.singular(found.unit), literal=True).to_numpy()
    bare = found.read & ~has_unit & (found.values[found.notation] != 0)
    if not bare.any():
        return
    if found.unit != units.PERCENT:
        row = column.first_row(bare)
        message = f"{quoted(column.at(row))} has no unit, and is taken to be in {found.unit!r} too."
        sheet.note(message, j, row)
        return
    rarer, usual = sorted((bare, has_unit), key=lambda words: words[column.codes].sum())
    row, other = column.first_row(rarer), column.at(column.first_row(usual))
    raise sheet.error(
        f"{quoted(column.at(row))} is not written like {quoted(other)}, and they may be on "
        "different scales. Write % after every number of the column, or after none.",
        j,
        row,
    )


def _best_parse(column: Words, filled: Mask, old: Column | None) -> _Parse | None:
    expected = old.unit if old else None
    joined = bool(old and (old.unit or old.notation == DECLARED))
    chosen = np.flatnonzero(filled)
    sample = column.words.gather(chosen[:: len(chosen) // _SAMPLE + 1])
    best, most = None, 0
    for rivals, screen in RIVALS.items():
        likely = (
            sample if joined and POINT in rivals else sample.filter(sample.str.contains(screen))
        )
        # A few among thousands of distinct words are chance, as among random identifiers.
        if len(likely) <= len(sample) // 100:
            continue
        unit = unit_of(sample.to_list(), expected, joined=joined) if POINT in rivals else ""
        values = {notation: notation.read(column.words, unit) for notation in rivals}
        counts = {notation: int(np.sum(~np.isnan(v))) for notation, v in values.items()}
        if max(counts.values()) > most:
            most = max(counts.values())
            best = _Parse({n: v for n, v in values.items() if counts[n] == most}, unit)
    return best


def _codes(column: Words, found: _Parse, strays: Mask) -> bool:
    """Whether a mix of numbers and words is a set of categories, and not numbers with mistakes."""
    cells = np.bincount(column.codes, minlength=len(strays))
    number_cells, word_cells = cells[found.read].sum(), cells[strays].sum()
    if word_cells < number_cells and word_cells <= max(2, number_cells / 100):
        return False
    numbers = np.unique(found.values[found.notation][found.read])
    words = column.words.filter(strays).n_unique()
    if len(numbers) > _LEVELS and len(numbers) > 10 * words:
        return False
    whole = found.notation.kind == "number" and (numbers == np.round(numbers)).all()
    return bool(whole or word_cells >= number_cells)


def _settle(
    sheet: Sheet, j: int, column: Words, found: _Parse, proven: set[str], old: Column | None
) -> Notation | None:
    """The notation that the column is written in, or None if both give the same values."""
    if len(found.values) == 1:
        return found.notation
    one, other = found.values.values()
    differing = found.read & (one != other)
    if not differing.any():
        return None
    row = column.first_row(differing)
    word = column.at(row)
    for names, reason in (
        (proven, "as in the other columns"),
        ({POINT.name} if sheet.separator == "," else set(), "as is usual between commas"),
        ({old.notation} if old else set(), "as in the first table"),
        (_customary(word, sheet.separator), "as is usual between semicolons"),
    ):
        named = [notation for notation in found.values if notation.name in names]
        if len(named) == 1:
            if named[0] is not POINT or "," in word:
                sheet.note(f"{quoted(word)} is read with the {named[0].name}, {reason}.", j, row)
            return named[0]
    code = column.codes[row]
    a, b = (_shown(values[code], found.notation) for values in (one, other))
    fix = "dates as year-month-day"
    if found.notation.kind == "number":
        fix = "numbers without thousands separators, or with another count of decimals"
    raise sheet.error(
        f"{quoted(word)} is ambiguous: it could be {a} or {b}, and no other cell settles it. "
        f"Write the {fix}.",
        j,
        row,
    )


def _customary(word: str, separator: str | None) -> set[str]:
    """What may be assumed of 1,234 or 1.234. Semicolons are the custom of decimal commas."""
    if separator == ";":
        return {COMMA.name} if "," in word else set()
    return set() if "," in word else {POINT.name}


def _shown(value: float, notation: Notation) -> str:
    if notation.kind == "date":
        return f"{np.datetime64(int(np.floor(value)), 'D').item():%d %B %Y}".lstrip("0")
    return f"{value:.15g}"
