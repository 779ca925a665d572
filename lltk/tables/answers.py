"""Read the answers in a wide table: yes and no, ticks, tags, one of many, and first guesses."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from lltk.core.arrays import Array
from lltk.core.errors import suggest
from lltk.tables.notations import POINT
from lltk.tables.sources import Source
from lltk.tables.table import Mask
from lltk.tables.words import (
    canonical_text,
    clean_text,
    distinct,
    is_missing,
    name_key,
    parse_booleans,
    quoted,
)

TICKS = ("x", "✓", "✔")
NOTHING = "none"  # says that a row was read, and is a yes to no question

_MOSTLY = 0.8  # a column with this share of yes and no is a question with slips in it
_MOST_OPTIONS = 500  # or tags
_SEPARATORS = "#;|,"
_TAG = re.compile(r"(?=.*[^\W\d]).{1,40}")  # short, and no mere number
_TAG_REPEATS = 3  # how often a tag occurs at least, on average
_TELLING = 4.0  # a word in a share e⁻⁴ of the texts, or fewer, counts as a whole mention
_STEM = 5  # the letters by which two words are taken for one


def yes_or_no(cells: pl.Series, source: Source, index: int, *, known: bool) -> Array | None:
    """1 for yes or a tick, 0 for no and NaN for an empty cell, or None if it is no question.

    A slip in a question is an error. A `known` one was a question in an earlier table.
    """
    if cells.dtype.is_nested() or (not known and cells.dtype.is_float() and cells.n_unique() > 5):
        return None  # more numbers than the answers and the gaps can be
    words, codes = distinct(cells)
    values = _parsed(words := clean_text(words))
    strays = np.isnan(values) & ~is_missing(words)
    numbers = words.cast(pl.Float64, strict=False)
    if not strays.any():
        return values[codes] if known or not {-1.0, 0.0} <= set(numbers) else None
    answered, wrong = np.count_nonzero(~np.isnan(values[codes])), strays[codes]
    mostly = answered >= _MOSTLY * (answered + wrong.sum())
    if not (known or (mostly and numbers.filter(strays).is_null().all())):
        return None
    row = int(wrong.argmax())
    raise source.error(
        f"{quoted(words[int(codes[row])])} is neither yes nor no. Correct or empty it. If the "
        "column is no question, drop it or give its kind with `kinds=`.",
        index,
        row,
    )


def ticks(cells: pl.Series) -> Mask:
    """Which cells hold a tick."""
    words, codes = distinct(cells)
    return np.asarray(clean_text(words).str.to_lowercase().is_in(TICKS))[codes]


def tags(cells: pl.Series, *, declared: bool) -> dict[str, Array] | None:
    """A question for each tag in cells such as `a#b`, or None if they do not look like tags.

    An empty cell is a row that has not been read, and `none` is one that has no tag.
    """
    if cells.dtype.is_nested():
        return None
    words, codes = distinct(cells)
    words = clean_text(words)
    tagged = ~is_missing(words)
    read = tagged | np.asarray(words.str.to_lowercase() == NOTHING)
    separator = max(
        _SEPARATORS, key=lambda s: words.filter(tagged).str.contains(s, literal=True).sum()
    )
    names, lists = dict[str, str](), list[set[str]]()
    for word, has_tags in zip(words, tagged, strict=True):
        own = filter(None, map(str.strip, word.split(separator) if has_tags else ()))
        lists.append({names.setdefault(name_key(tag), tag) for tag in own})
    counts = np.array([len(own) for own in lists])[codes]
    alike = all(map(_TAG.fullmatch, names)) and counts.sum() >= _TAG_REPEATS * len(names)
    if not (0 < len(names) <= _MOST_OPTIONS and (declared or (alike and counts.max() > 1))):
        return None
    return {
        tag: np.where(read, [tag in own for own in lists], np.nan)[codes]
        for tag in sorted(names.values())
    }


def options_in(cells: pl.Series) -> list[str]:
    """The categories that a column names, in alphabetical order."""
    words = _words(cells)[0]
    named = words.filter(~is_missing(words) | np.asarray(words.str.to_lowercase() == NOTHING))
    return sorted({name_key(word): word for word in reversed(named.to_list())}.values())


def chosen(cells: pl.Series, options: Sequence[str]) -> Array:
    """Each cell's place among the options, or NaN if it is none of them."""
    words, codes = _words(cells)
    places = {name_key(option): place for place, option in enumerate(options)}
    found: Array = np.array([places.get(name_key(word), np.nan) for word in words], float)[codes]
    return found


def check_options(
    source: Source, title: str, options: Sequence[str], found: Collection[str]
) -> None:
    """Refuse too few or too many options, and a word `found` in the column that is none of them."""
    keys = set(map(name_key, options))
    if stray := next((word for word in found if name_key(word) not in keys), None):
        raise source.error(
            f"{quoted(stray)} under {quoted(title)} is no option. {suggest(stray, options)} If it "
            "is a new one, name it with `option=`."
        )
    if not 2 <= len(options) <= _MOST_OPTIONS:
        raise source.error(
            f"{quoted(title)} has {len(options):,} options, and a choice takes from 2 to "
            f"{_MOST_OPTIONS}. Name each with `option=`."
        )


def guessed(cells: pl.Series) -> Array:
    """From −1 for no to 1 for yes. A cell is a word or a probability, and any other counts as 0."""
    words, codes = distinct(cells)
    values, numbers = _parsed(words := clean_text(words)), POINT.read(words)
    values = np.where((numbers >= 0) & (numbers <= 1), numbers, values)
    return np.nan_to_num(2 * values - 1)[codes]


def mentions(texts: Sequence[pl.Series], wordings: Collection[str]) -> dict[str, Array]:
    """For each wording, whether each row has one of its words: from 0, to 1 for a rare word."""
    if not texts:
        return {}
    joined = pl.select(pl.concat_str(map(clean_text, texts), separator=" ")).to_series()
    joined, found = joined.str.to_lowercase(), {}
    for wording in wordings:
        found[wording] = np.zeros(len(joined))
        for word in re.findall(r"\w+", wording.lower()):
            has = joined.str.contains(rf"\b{word[:_STEM]}" + r"\b" * (len(word) < _STEM)).to_numpy()
            rarity = min(np.log(len(has) / max(has.sum(), 1)) / _TELLING, 1.0)
            found[wording] = np.maximum(found[wording], rarity * has)
    return found


def _words(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    words, codes = distinct(cells)
    return canonical_text(clean_text(words)), codes


def _parsed(words: pl.Series) -> Array:
    """1 for each cleaned word that means yes, 0 for no, and NaN for any other."""
    values = parse_booleans(canonical_text(words).str.replace(r"^-1(\.0+)?$", "0"))
    return np.where(words.str.to_lowercase().is_in(TICKS).to_numpy(), 1.0, values)
