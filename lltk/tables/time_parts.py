"""A time in several columns, such as a year and a week, or a date and an hour."""

import re
from collections.abc import Sequence

import attrs
import numpy as np
import polars as pl

from lltk.core import units
from lltk.core.arrays import Array
from lltk.core.days import months_of
from lltk.core.schemas import Column
from lltk.tables import calendars
from lltk.tables.cells import NumberCells, RawColumn
from lltk.tables.identifiers import spaced
from lltk.tables.table import Mask

UNITS = {
    "year": "year|yr|yyyy|fy|jahr|annee|année|año|ano|anio",
    "quarter": "quarter|qtr|q|quartal|trimestre",
    "month": "month|mon|mo|mnth|mth|mm|monat|mois|mes",
    "week": "week|wk|ww|kw|cw|woche|semaine|semana",
    "day": "day|dd|dy|tag|jour|dia|día",
    "hour": "hour|hr|hh|stunde|heure|hora",
    "minute": "minute|min",
    "second": "second|sec",
}
"""Each part of a time, longest first, and what a column of it may be called."""

_PREFIX = r"(?:(?:iso|epi|mmwr|fiscal|financial|cal|calendar|order|sales?|report) ?)?"
_SUFFIX = r"(?: ?(?:no|nr|num|number|name|of ?(?:the )?(?:year|month|day)|ending))?"
_FISCAL = re.compile(r"fy|fiscal|financial")
_CLOCK = {"hour": 24, "minute": 24 * 60, "second": 86_400}  # how many make a day
_BY_GREATEST = {4: "quarter", 12: "month", 52: "week", 53: "week"}
_BY_LETTER = {"q": "quarter", "m": "month", "p": "month", "w": "week"}
_ADVICE = (
    "Name the columns year, quarter, month, week, day, hour or minute, or give `date_format=` "
    "for their cells joined by spaces, as in '%Y %V'."
)


def unit_named(name: str) -> str | None:
    """The part of a time that a column of this name holds, if the name says."""
    patterns = {unit: f"{_PREFIX}(?:{names}){_SUFFIX}" for unit, names in UNITS.items()}
    return next((unit for unit in UNITS if re.fullmatch(patterns[unit], spaced(name))), None)


def combined(
    columns: Sequence[RawColumn], first: Column | None
) -> tuple[RawColumn, tuple[Column, ...]]:
    """One column with the times that parsed columns give together, and the schema's for each.

    In the schema, a part that is no date has its unit as its notation.
    """
    parts: dict[str, RawColumn] = {}
    values: dict[str, Array] = {}
    for column in columns:
        unit, numbers = _part(column)
        if parts.setdefault(unit, column) is not column:
            raise column.error(f"it gives the {unit}, and so does {parts[unit].name!r}. {_ADVICE}")
        if (missing := np.isnan(numbers)).any():
            cell = column.first(missing)
            raise cell.error(f"the cell has no {unit}. Every row needs one.")
        values[unit] = numbers
    base = parts.get("date") or parts.get("year")
    if base is None or {"date", "year"} <= set(parts) or {"week", "day"} <= set(parts):
        raise columns[0].error(f"the {' and the '.join(parts)} do not make a time. {_ADVICE}")
    if "month" in parts and not isinstance(parts["month"].cells, NumberCells):
        named = parts["month"].text.words.str.contains("^[A-Za-z]+$").any()
        if named and _FISCAL.match(spaced(base.name)):
            raise base.error("a fiscal year may begin in any month. Give the calendar year.")
    days, notation = _days(parts, values, first.notation if first else "")
    for unit, count in _CLOCK.items():
        days = days + values.get(unit, 0) / count
    days = np.round((days + values.get("time of day", 0)) * 86_400, 6) / 86_400
    whole = attrs.evolve(base, expected=None)
    whole.cells = NumberCells(days, "date", notation)
    known = {column: unit for unit, column in parts.items()}
    return whole, tuple(
        Column(column.name, "date", notation=column.cells.notation)
        if known[column] == "date" and isinstance(column.cells, NumberCells)
        else Column(column.name, notation=known[column])
        for column in columns
    )


def _days(
    parts: dict[str, RawColumn], values: dict[str, Array], notation: str
) -> calendars.Periods:
    """The first day that each row's parts name."""
    if "date" in values:
        days = values["date"]
        year = months_of(days) // 12 + 1970
    else:
        year = calendars.full_years(values["year"])
        days = calendars.month_starts(year, np.ones_like(year))
    finest = next((unit for unit in ("week", "month", "quarter") if unit in values), None)
    if finest == "week":
        days, notation = calendars.week_starts(year, values[finest], notation)
    elif finest:
        days = calendars.month_starts(year, values[finest], 12 if finest == "month" else 4)
    wrong: dict[str, Mask] = {finest or "year": np.isnan(days)}
    if "day" in values and not np.isnan(days).any():
        span = "M8[M]" if finest == "month" or "date" in values else "M8[Y]"
        start, days = days, days + values["day"] - 1
        before, after = (own.astype(np.int64).astype("M8[D]").astype(span) for own in (start, days))
        wrong["day"] = before != after
    wrong |= {
        u: (values[u] < 0) | (values[u] > (24 if u == "hour" else 59))
        for u in _CLOCK
        if u in values
    }
    for unit, rows in wrong.items():
        if rows.any():
            cell = parts[unit].first(rows)
            raise cell.error(f"there is no such {unit} as {cell}.")
    return calendars.Periods(days, notation)


def _part(column: RawColumn) -> tuple[str, Array]:
    """The part of a time in a column, by the first table, its name or its cells, and its values."""
    cells = column.cells
    unit = column.expected.notation if column.expected else None
    unit = unit if unit in UNITS else unit_named(column.name)
    if isinstance(cells, NumberCells):
        if cells.kind == "date" or cells.unit == units.CLOCK or cells.unit is None:
            return "date" if cells.kind == "date" else "time of day", cells.values
        values, greatest = cells.values, np.fmax.reduce(cells.values)
        unit = unit or ("year" if 1800 < greatest < 2200 else _BY_GREATEST.get(greatest))
    else:
        words = cells.words.str.to_lowercase()
        months = {name: k + 1.0 for k, name in enumerate(calendars.MONTH_NAMES)}
        named = words.str.head(3).replace_strict(months, default=None, return_dtype=pl.Float64)
        numbers = words.str.extract(r"^[a-z]*\.? ?([0-9]+)$").cast(pl.Float64)
        values = named.fill_null(numbers).to_numpy()[cells.codes]
        unit = "month" if named.count() else unit or _BY_LETTER.get(words[0][:1])
    if unit is None:
        raise column.error(f"lltk cannot tell which part of the time it holds. {_ADVICE}")
    return unit, values
