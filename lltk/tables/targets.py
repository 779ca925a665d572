"""Make the target of a column: a number, or one of two classes."""

from collections import Counter

import numpy as np

from lltk.core.arrays import Array
from lltk.core.schemas import Column, Target
from lltk.tables.features import finite, spelling
from lltk.tables.gathering import Numbers, Words
from lltk.tables.kinds import option
from lltk.tables.sheets import Sheet
from lltk.tables.words import are_no_and_yes, boolean_words, folded, quoted, truths

_BOOLEAN_CLASSES = ((0.0, 1.0), (-1.0, 1.0))
_ONLY_TWO = "lltk predicts a number, or one of two classes."
_START_AGAIN = (
    "The first table fixed those classes. If it was too small to show the target's values, "
    "start again from a fuller one, or with the square loss."
)
_WORDS = 10_000  # enough to find the commonest, where a third is an error in any case


def target(
    sheet: Sheet,
    j: int,
    cells: Numbers | Words,
    old: Target | None,
    declared: Column | None,
    *,
    whole: bool,
) -> tuple[Array, Target]:
    """The labels and their description. `old` is the target as an earlier table had it.

    Unless this is a `whole` table, two values may be chance, and one word may be half the truth.
    """
    numeric = declared is not None and declared.kind != "category"
    if isinstance(cells, Words):
        if numeric:
            old = old or Target(sheet.names[j])
        old = old or _word_classes(sheet, j, cells, whole=whole)
        return _word_labels(sheet, j, cells, old), old
    y = finite(sheet, j, cells.values)
    if old is None:
        classes = None if numeric else _number_classes(sheet, j, y, whole=whole)
        if declared and declared.kind != cells.kind and not np.isnan(y).all():
            raise sheet.error(f"it holds {cells.kind}s, where --kind asks for {declared.kind}s.", j)
        unit = None if np.isnan(y).all() else cells.unit
        return y, Target(sheet.names[j], classes, notation=cells.notation, unit=unit)
    if old.classes:
        strays = ~np.isnan(y) & (y != old.classes[0]) & (y != old.classes[1])
        if strays.any():
            row = int(strays.argmax())
            raise sheet.error(f"{_third(f'{y[row]:g}', old)} {_START_AGAIN}", j, row)
    return y, old


def describe(target: Target, cells: Numbers | Words, y: Array) -> str:
    """How the target was read, in a few words."""
    kind = spelling(cells) if isinstance(cells, Numbers) else "number"
    if target.classes:
        kind = "two classes, {} and {} (the greater)".format(*_class_names(target))
    empty = np.count_nonzero(np.isnan(y))
    return f"{kind}, {empty:,} empty" if empty else kind


def _number_classes(sheet: Sheet, j: int, y: Array, *, whole: bool) -> tuple[float, float] | None:
    values: list[float] = []
    rest = ~np.isnan(y)
    while len(values) < 4 and rest.any():
        values.append(float(y[rest.argmax()]))
        rest &= y != values[-1]
    for classes in _BOOLEAN_CLASSES:
        if set(values) <= set(classes):
            return classes
    if whole and len(values) == 2:
        return min(values), max(values)
    if whole and len(values) == 3 and len(y) > 4:
        rarest = min(values[::-1], key=lambda value: np.count_nonzero(y == value))
        sheet.note(
            f"{rarest:g} is a third value, so the target is read as a number, not as classes. "
            f"Correct it, or confirm that with {option(sheet, j, 'number')}.",
            j,
            int(np.argmax(y == rarest)),
        )
    return None


def _word_classes(sheet: Sheet, j: int, cells: Words, *, whole: bool) -> Target:
    """The target whose classes are the two commonest words."""
    name = sheet.names[j]
    if words := boolean_words(cells.words):
        return Target(name, (0.0, 1.0), words)
    counts, spelt = Counter[str](), dict[str, str]()
    filled = ~cells.gaps
    rows = np.bincount(cells.codes, minlength=len(filled))[filled]
    for word, count in zip(cells.words.filter(filled).head(_WORDS), rows.tolist(), strict=False):
        counts[spelt.setdefault(folded(word), word)] += count
    found = [word for word, _ in counts.most_common(2)]
    if len(found) == 1:  # the other class may be spelt like a gap: + and -, or some and none
        found += [word for word in cells.words.unique() if word.lower() in ("-", "none")][:1]
    if [word.lower() for word in found] in (["n"], ["y"]):
        return Target(name, (0.0, 1.0), ("N", "Y") if found[0].isupper() else ("n", "y"))
    if not found:
        return Target(name, (0.0, 1.0))
    if len(found) == 1 and whole:
        raise sheet.error(f"every label is {quoted(found[0])}. {_ONLY_TWO}", j)
    lesser, greater = sorted(["", *found][-2:], key=lambda word: (word == "+", folded(word)))
    return Target(name, (0.0, 1.0), (lesser, greater))


def _word_labels(sheet: Sheet, j: int, cells: Words, target: Target) -> Array:
    labels = np.full(len(cells.words), np.nan)
    if target.classes and is_boolean(target):
        truth = truths(cells.words)
        labels[truth == 0], labels[truth == 1] = target.classes
    lower = cells.words.str.to_lowercase()
    for label, word in enumerate(target.words or ()):
        if word:
            labels[(lower == word.lower()).to_numpy()] = label
    strays = np.isnan(labels) & ~cells.gaps
    if strays.any():
        row = cells.first_row(strays)
        word = quoted(cells.at(row))
        wrong = _third(word, target) if target.classes else f"{word} is not a number."
        raise sheet.error(wrong, j, row)
    return labels[cells.codes]


def is_boolean(target: Target) -> bool:
    """Whether the classes are no and yes, which a later table may spell in any way."""
    if target.words is None:
        return target.classes in _BOOLEAN_CLASSES
    return are_no_and_yes(target.words)


def _class_names(target: Target) -> list[str]:
    if target.words:
        return [quoted(word) for word in target.words]
    return [f"{value:g}" for value in target.classes or ()]


def _third(label: str, target: Target) -> str:
    return f"{label} is a third class, beside {' and '.join(_class_names(target))}. {_ONLY_TWO}"
