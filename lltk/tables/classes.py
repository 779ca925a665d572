"""Read a target as many classes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from lltk.core.errors import LltkError
from lltk.core.periods import Panel
from lltk.core.schemas import MAX_CLASSES, Level, Target
from lltk.tables.cells import RawColumn
from lltk.tables.table import Reading
from lltk.tables.words import name_key, quoted

THIRD_VALUE = "is a third value, so the target is read as a number"
TYPO = "is read as a class of its own. If it is a typo, correct it."
_MOST_WORDS = 10_000  # enough to find the commonest, and to know that there are too many
_RARE = 2  # a class with no more rows than this may be a typo
_SHOWN = 6


def count_words(raw: RawColumn) -> Counter[str]:
    """The rows of each word in a text column, under its first spelling."""
    text, filled = raw.text, ~raw.text.missing
    counts, spellings = Counter[str](), dict[str, str]()
    rows = np.bincount(text.codes, minlength=len(filled))[filled].tolist()
    for word, count in zip(text.words.filter(filled).head(_MOST_WORDS), rows, strict=False):
        counts[spellings.setdefault(name_key(word), word)] += count
    return counts


def with_words(raw: RawColumn, target: Target) -> Target:
    """The target, with a class after its own for each new word of the column."""
    counts, known = count_words(raw), set(map(name_key, target.word_levels))
    # Among many classes, "none" is one more, and no missing value.
    nones = [word for word in raw.text.words if word.lower() == "none"][:1]
    new = sorted((word for word in {*counts, *nones} if name_key(word) not in known), key=name_key)
    if len(known) + len(new) > MAX_CLASSES:
        raise raw.error(
            f"it has over {MAX_CLASSES} different words, which is the limit for classes. "
            "Merge the rare ones."
        )
    if known and new:
        raw.note(f"new since the earlier tables, and learned from here on: {_listed(new)}.")
    elif rare := [word for word in new if 0 < counts[word] <= _RARE < max(counts.values())]:
        cell = raw.first_with((raw.text.words == rare[0]).to_numpy())
        cell.note(f"{cell} {TYPO}")
    return attrs.evolve(target, levels=(*target.levels, *new))


def as_classes(table: Any) -> Any:
    """The table, with each value of a target of numbers, or of two words, as a class among many."""
    if isinstance(table, Panel):
        tasks = _with_classes(table.by_task)
        read: dict[str, Any] = {
            "schema": tasks.schema,
            "readings": tasks.readings,
            "notices": tasks.notices,
        }
        whole = attrs.evolve(table._whole, schema=tasks.schema)
        return attrs.evolve(table, by_task=tasks, whole=whole, **read)
    return _with_classes(table)


def _with_classes(table: Any) -> Any:
    target = table.schema.target
    if target.word_levels:
        return table
    levels: tuple[Level, ...] = tuple(filter(None, target.words or ()))
    if not levels:
        if hasattr(table, "sample"):  # it has all the classes that there may be
            table = attrs.evolve(table, sample=as_classes(table.sample))
            values = table.sample.schema.target.levels
        else:
            values = np.unique(table._y[~np.isnan(table._y)]).tolist()
        levels = tuple(dict.fromkeys([*target.levels, *values]))
    if len(levels) > MAX_CLASSES:
        raise LltkError(
            f"{target.name!r} has {len(levels):,} values, and the limit for classes is "
            f"{MAX_CLASSES}. Merge the rare ones or, if it is a quantity, use the square loss."
        )
    target = attrs.evolve(target, classes=None, words=None, levels=levels)
    described = Reading(target.name, "target", describe_classes(target))
    return attrs.evolve(
        table,
        schema=attrs.evolve(table.schema, target=target),
        readings=tuple(described if old.role == "target" else old for old in table.readings),
        notices=tuple(notice for notice in table.notices if THIRD_VALUE not in notice),
    )


def level_name(level: Level) -> str:
    """A class as it is written."""
    return level if isinstance(level, str) else f"{level:.15g}"


def describe_classes(target: Target) -> str:
    """The number of classes, and the first few."""
    return f"{len(target.levels)} classes: {_listed(target.levels)}"


def _listed(levels: Sequence[Level]) -> str:
    names = [quoted(own) if isinstance(own, str) else level_name(own) for own in levels[:_SHOWN]]
    return ", ".join(names) + ", …" * (len(levels) > _SHOWN)
