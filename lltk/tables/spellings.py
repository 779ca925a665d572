"""The names of many tasks at once: as `task_name` spells them, and what they may stand for."""

from collections.abc import Iterable, Sequence

import polars as pl

from lltk.core.names import LOCAL_BOOLEANS, split_key, task_name
from lltk.tables.notations import COMMA, DAY_FIRST, MONTH_FIRST, POINT
from lltk.tables.words import canonical_text

# The cleaned words that `task_name` may still change.
_UNSETTLED = r"""(?i)[\xa0\u202f]|^[='\s]|\s$|^(true|false)$|[.,]0+$|:\d\d:\d\d$"""
_BOOLEANS = {w: ("false", "true")[k] for pair in LOCAL_BOOLEANS for k, w in enumerate(pair)}


def task_names(words: pl.Series) -> pl.Series:
    """`task_name` of each cleaned word. It is `words` itself if none changes."""
    if not (unsettled := words.str.contains(_UNSETTLED)).any():
        return words
    names = words.str.replace(r"^(0|-?[1-9][0-9]*)\.0+$", "${1}")
    places = (unsettled & (names == words)).arg_true()
    return names.scatter(places, [task_name(word) for word in words.gather(places)])


def joined_keys(parts: Sequence[pl.Series]) -> pl.Series:
    """`join_key` of each row of these two or more parts."""

    def guarded(part: pl.Series) -> pl.Series:
        if not (special := part.str.contains(r'[|"\r\n]')).any():
            return part
        return ('"' + part.str.replace_all('"', '""') + '"').zip_with(special, part)

    return pl.select(pl.concat_str(map(pl.lit, map(guarded, parts)), separator="|")).to_series()


def meanings(names: Sequence[str]) -> Iterable[tuple[str, str]]:
    """Each name with the numbers, dates and booleans among its parts in their standard spelling.

    It is given twice: with dates read day first, and month first.
    """
    text = pl.Series(names, dtype=pl.String)
    if text.str.contains('"', literal=True).any():
        keys = pl.Series([split_key(name) for name in names], dtype=pl.List(pl.String))
    else:
        keys = text.str.split("|")
    frame = keys.to_frame("part").with_row_index().explode("part")
    parts = frame["part"].fill_null("").str.replace_all(r"\s+", " ")
    words = parts.unique()
    ways = (parts.replace_strict(words, spelt) for spelt in _standard(words))
    frame = frame.select("index", *(way.alias(str(k)) for k, way in enumerate(ways)))
    if len(frame) > len(names):
        frame = frame.group_by("index", maintain_order=True).agg(pl.all().str.join("|"))
    return frame.drop("index").iter_rows()


def _standard(words: pl.Series) -> Iterable[pl.Series]:
    spelt = words.str.extract(r"^0*([0-9]+)$")  # as text, since a long id is no exact float
    spelt = spelt.fill_null(words.str.to_lowercase().replace_strict(_BOOLEANS, default=None))
    if not len(rest := spelt.is_null().arg_true()):
        return spelt, spelt
    others = words.gather(rest)
    point, comma = (pl.Series(way.read(others), nan_to_null=True) for way in (POINT, COMMA))
    numbers = point.fill_null(comma)
    ways = []
    for notation in (DAY_FIRST, MONTH_FIRST):
        moments = (pl.Series(notation.read(others)) * 86_400).round().cast(pl.Int64, strict=False)
        dates = (moments * 1_000).cast(pl.Datetime("ms")).cast(pl.String)
        values = canonical_text(numbers.cast(pl.String).fill_null(dates))
        ways.append(spelt.clone().scatter(rest, values.fill_null(others)))
    return ways
