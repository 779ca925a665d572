"""Find the text columns that hold numbers or dates, and settle those that read in two ways."""

import re
from collections.abc import Sequence

import attrs
import numpy as np
import polars as pl

from lltk.core import units
from lltk.core.arrays import Array
from lltk.core.schemas import Column
from lltk.tables import notations
from lltk.tables.cells import NumberCells, RawColumn, TextCells
from lltk.tables.identifiers import is_key
from lltk.tables.kinds import note_doubt
from lltk.tables.notations import COMMA, DAY_FIRST, DIGITS, MONTH_FIRST, POINT, TIME, Notation
from lltk.tables.table import Mask
from lltk.tables.words import parse_booleans, quoted

_SAMPLE = 2_000  # the words that show whether a notation is worth trying on all
_CHANCE = 0.01  # this share of random identifiers may look like numbers
_TYPOS, _TYPO_RATE = 2, 0.01  # up to this count or share of cells, words among numbers are typos
_NOTABLE = 0.1  # the share of numbers among categories that deserves a notice
_LEVELS = 20  # this many whole numbers may be the codes of categories, as in 1, 2, 3 and 4+
_NUMBERS_PER_WORD = 10  # more of them are codes only with a distinct word for each this many
_REPEATS = 3  # sizes like 500 ml and 1 l are categories if each fills this many cells, on average
_UNEVEN = 10  # times are uneven if their longest gap is this many of the usual one
_FULL_DATE = 10_000_000  # the least number with the digits of yyyymmdd


@attrs.frozen(eq=False)
class _Parsed:
    """The value of each word in the notations that read most words: one, or two that tie."""

    values: dict[Notation, Array]
    unit: str

    @property
    def notation(self) -> Notation:
        return next(iter(self.values))

    @property
    def valid(self) -> Mask:
        return ~np.isnan(self.values[self.notation])


def parse(columns: Sequence[RawColumn], date_format: str | None = None) -> None:
    """Replace the cells of each column that spells numbers or dates by their values.

    The order of the day and the month in a `date_format` settles dates that read in two ways.
    """
    parses = {}
    for column in columns:
        if isinstance(column.cells, TextCells) and column.cells.missing.all():
            column.cells = NumberCells(np.full(len(column.cells.codes), np.nan))
        elif isinstance(column.cells, TextCells) and (parsed := _parse_text(column)):
            parses[column] = parsed
    proven = {c.cells.notation for c in columns if isinstance(c.cells, NumberCells)}
    proven |= {parsed.notation.name for parsed in parses.values() if len(parsed.values) == 1}
    if order := re.search("%d.*%m|%m.*%d", date_format or ""):
        proven -= {DAY_FIRST.name, MONTH_FIRST.name}
        proven.add((DAY_FIRST if order[0].startswith("%d") else MONTH_FIRST).name)
    for column in columns:
        cells = column.cells
        if parsed := parses.pop(column, None):
            notation = _resolve_ambiguity(column, parsed, proven)
            values = parsed.values[notation or parsed.notation][column.text.codes]
            name = notation.name if notation else ""
            unit = units.CLOCK if notation is TIME else parsed.unit
            cells = NumberCells(values, parsed.notation.kind, name, unit)
        if isinstance(cells, NumberCells) and not column.expected and column.role != "time":
            note_doubt(column, cells)
        column.cells = cells
        if isinstance(cells, NumberCells) and column.expected and cells.kind == "number":
            _conform(column, cells, column.expected)


def _conform(column: RawColumn, numbers: NumberCells, expected: Column) -> None:
    """Read numbers as dates if the column is one of dates, or else hold them to its unit."""
    if not (filled := numbers.filled_rows()).any():
        return
    if expected.kind == "date" or expected.notation == DIGITS:
        days = notations.digit_dates(numbers.values)
        digits_expected = column.declared or expected.notation == DIGITS
        if not digits_expected:
            days[numbers.values < _FULL_DATE] = np.nan
        if not (invalid := filled & np.isnan(days)).any():
            column.cells = NumberCells(days, "date", DIGITS)
        elif digits_expected:
            cell = column.first(invalid)
            raise cell.error(f"{cell.text} is not a date like 20240131 or 2024-01-31.")
    elif conflict := units.conflict(expected.unit, numbers.unit, numbers.values):
        raise column.first(filled).error(conflict)
    elif units.changed(expected.unit, numbers.unit):
        unit = quoted(expected.unit or numbers.unit or "")
        table = "the first table" if expected.unit else "this table"
        column.note(f"only {table} writes {unit}. The numbers are taken to be on the same scale.")


def _parse_text(column: RawColumn) -> _Parsed | None:
    """The words' values, or None for categories. A stray word among numbers is an error."""
    text, is_new = column.text, column.expected is None
    # A target's values alone say whether it has classes, whatever its type in a dataframe.
    if is_new and text.categorical and column.role != "target":
        return None
    if not (parsed := _best_notations(column)):
        return None
    if not (strays := ~text.missing & ~parsed.valid).any():
        _check_bare_numbers(column, parsed)
        return parsed
    if not np.isnan(parse_booleans(text.words.filter(~text.missing))).any():
        return None  # yes and no, among ones and zeros
    stray, kind, unit = column.first_with(strays), parsed.notation.kind, quoted(parsed.unit)
    other = _other_unit(stray.text, parsed.unit)
    are_codes = _are_codes(text, parsed, strays) and (not other or _are_sizes(text, other))
    if is_new and (is_key(column.name) or are_codes):
        if parsed.valid[text.codes].mean() >= _NOTABLE:
            stray.note(
                f"{stray} is no {f'{kind} in {unit}' if other else kind}, so the whole column is "
                f"read as text. If that is wrong, correct such cells. To find them, say "
                f"{column.kind_option(kind)}."
            )
        return None
    fix = ". Correct the cell, or empty it."
    if other:
        fix = f": it is in {quoted(other)}, not {unit}. Write the whole column in one unit."
        fix += f" If it holds categories, say {column.kind_option('category')}." * is_new
    raise stray.error(f"{stray} is not a {kind} like {column.first_with(parsed.valid)}{fix}")


def _best_notations(column: RawColumn) -> _Parsed | None:
    expected = column.expected.unit if column.expected else None
    joined = bool(expected) or column.declared  # only then is 5kg a number, and not a name
    words, filled = column.text.words, np.flatnonzero(~column.text.missing)
    sample = words.gather(filled[:: len(filled) // _SAMPLE + 1])
    best, most = None, 0
    for rivals, pattern in notations.RIVALS.items():
        numeric = POINT in rivals
        if not (numeric and joined) and sample.str.contains(pattern).sum() <= _CHANCE * len(sample):
            continue
        unit = notations.unit_of(sample.to_list(), expected, joined=joined) if numeric else ""
        values = {notation: notation.read(words, unit) for notation in rivals}
        counts = {notation: int(np.sum(~np.isnan(v))) for notation, v in values.items()}
        if max(counts.values()) > most:
            most = max(counts.values())
            tied = {notation: v for notation, v in values.items() if counts[notation] == most}
            best = _Parsed(tied, unit)
    return best


def _are_codes(text: TextCells, parsed: _Parsed, strays: Mask) -> bool:
    """Whether a mix of numbers and words is a set of categories, and not numbers with mistakes."""
    number_cells, word_cells = parsed.valid[text.codes].sum(), strays[text.codes].sum()
    if word_cells < number_cells and word_cells <= max(_TYPOS, _TYPO_RATE * number_cells):
        return False
    numbers = np.unique(parsed.values[parsed.notation][parsed.valid])
    if len(numbers) > max(_LEVELS, _NUMBERS_PER_WORD * text.words.filter(strays).n_unique()):
        return False
    whole = parsed.notation.kind == "number" and (numbers == np.round(numbers)).all()
    return bool(whole or word_cells >= number_cells)


def _are_sizes(text: TextCells, unit: str) -> bool:
    """Whether a column of mixed units is a short list of sizes, such as 500 ml and 1 l."""
    few = text.words.n_unique() <= min(_LEVELS, len(text.codes) / _REPEATS)
    return few and unit not in units.CURRENCIES + units.PERCENT


def _other_unit(word: str, unit: str) -> str:
    """The word's unit, if it is a number in another unit than its column's."""
    other = notations.unit_of([word], joined=True)
    values = [notation.read(pl.Series([word]), other) for notation in (POINT, COMMA)]
    return other if unit and units.changed(unit, other) and not np.isnan(values).all() else ""


def _check_bare_numbers(column: RawColumn, parsed: _Parsed) -> None:
    """Point out numbers that lack the unit of the others. Among percentages, that is an error."""
    text, unit = column.text, parsed.unit
    has_unit = text.words.str.contains(units.singular(unit), literal=True).to_numpy()
    bare = parsed.valid & ~has_unit & (parsed.values[parsed.notation] != 0)
    if bare.any() and unit == units.PERCENT:
        rows = sorted((bare[text.codes], has_unit[text.codes]), key=np.count_nonzero)
        rarer, usual = map(column.first, rows)
        raise rarer.error(
            f"{rarer} is not written like {usual}, and they may be on different scales. "
            "Write % after every number of the column, or after none."
        )
    if bare.any():
        cell = column.first_with(bare)
        cell.note(f"{cell} has no unit, and is taken to be in {unit!r} too.")


def _resolve_ambiguity(column: RawColumn, parsed: _Parsed, proven: set[str]) -> Notation | None:
    """The notation that the column is written in, or None if both give the same values.

    `proven` names the notations that other columns of the table are known to have.
    """
    if len(parsed.values) == 1:
        return parsed.notation
    one, other = parsed.values.values()
    if not (differing := parsed.valid & (one != other)).any():
        return None
    cell, separator = column.first_with(differing), column.source.separator
    has_comma = "," in cell.text
    for names, reason in (
        (proven, "as in the other columns"),
        ([POINT.name] * (separator == ","), "as is usual between commas"),
        ([column.expected.notation] if column.expected else [], "as in the first table"),
        (_evenly_spaced(parsed) if column.role == "time" else [], "which spaces the times evenly"),
        ([COMMA.name] * (separator == ";" and has_comma), "as is usual between semicolons"),
        ([POINT.name] * (separator != ";" and not has_comma), "as it stands"),
    ):
        named = [notation for notation in parsed.values if notation.name in names]
        if len(named) == 1:
            if named[0] is not POINT or has_comma:
                cell.note(f"{cell} is read with the {named[0].name}, {reason}.")
            return named[0]
    values = [values[column.text.codes[cell.row]] for values in (one, other)]
    meanings = [f"{value:.15g}" for value in values]
    fix = "numbers without thousands separators, or with another count of decimals"
    if parsed.notation.kind == "date":
        days = np.floor(values).astype("M8[D]").tolist()
        meanings = [f"{day.day} {day:%B %Y}" for day in days]
        fix = "dates as year-month-day, or give `date_format=`, as in %d/%m/%Y"
    raise cell.error(
        f"{cell} is ambiguous: it could be {' or '.join(meanings)}, and no other cell settles it. "
        f"Write the {fix}."
    )


def _evenly_spaced(parsed: _Parsed) -> list[str]:
    """The notation in which dates are evenly spaced, if in the other they come in bursts."""
    even, uneven = [], 0
    for notation, values in parsed.values.items():
        gaps = np.diff(np.unique(np.floor(values[parsed.valid])))
        if notation.kind != "date" or len(gaps) < 3:
            return []
        usual = np.median(gaps)
        if gaps.max() > _UNEVEN * usual:
            uneven += 1
        elif np.mean(np.abs(gaps / usual - 1) < 0.12) >= 0.75:  # months vary in length
            even.append(notation.name)
    return even if uneven else []
