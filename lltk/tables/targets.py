"""Read a column as the target: a number, or a class."""

import attrs
import numpy as np
import polars as pl

from lltk.core.arrays import Array, Mask
from lltk.core.schemas import MORE_CLASSES, Target
from lltk.tables.cells import NumberCells, RawColumn, TextCells
from lltk.tables.classes import THIRD_VALUE, count_words, describe_classes, with_words
from lltk.tables.features import describe_numbers, finite_values
from lltk.tables.words import are_no_and_yes, boolean_words, name_key, parse_booleans, quoted

_BOOLEAN_CLASSES = ((0.0, 1.0), (-1.0, 1.0))
_CODES = {-1, 0, 1, 2, 3, 4}  # two of these, without a unit, are classes unasked
_START_AGAIN = (
    "If the target is a quantity, start again from a fuller table, or with the square loss."
)
_FEW_ROWS = 4  # three values in so few rows do not suggest two classes and a typo


def read_target(
    raw: RawColumn, target: Target | None, *, whole: bool, may_be_number: bool = False
) -> tuple[Array, Target]:
    """A column's labels, one for each row, and its entry in the schema.

    Parameters
    ----------
    target
        The first table's target, if this is a later table.
    whole
        Whether the column has the rows of all tasks. In one task's rows, two values may be
        chance, and the second class may not have come yet.
    may_be_number
        Whether a third value makes a number or many classes of two, and is no error.
    """
    cells, declared = raw.cells, raw.expected.kind if raw.expected and raw.declared else None
    if isinstance(cells, NumberCells):
        y, raw.description = finite_values(raw, cells.values), describe_numbers(cells)
        filled = cells.filled_rows()
        if target is None:
            if declared and declared != cells.kind and filled.any():
                raise raw.error(f"it holds {cells.kind}s, where `kinds=` asks for {declared}s.")
            classes = None if declared else _number_classes(raw, y, whole)
            unit = cells.unit if filled.any() else None
            is_amount = classes is not None and (bool(unit) or not set(classes) <= _CODES)
            target = Target(raw.name, classes, None, cells.notation, unit, is_amount=is_amount)
        elif (target.is_amount or may_be_number) and (
            filled & ~np.isin(y, target.classes or ())
        ).any():
            target = attrs.evolve(target, classes=None)
        elif target.classes and (strays := filled & ~np.isin(y, target.classes)).any():
            third = _third_class(f"{y[strays][0]:g}", target)
            raise raw.first(strays).error(f"{third} {_START_AGAIN}")
    else:
        if target is None:
            numeric = declared in ("number", "date")
            target = Target(raw.name) if numeric else _text_classes(raw, whole)
        elif target.word_levels:
            target = with_words(raw, target)
        elif may_be_number and target.words and _strays(raw, _word_labels(raw, target)).any():
            target = _with_third_word(raw, target)
        y, raw.description = _text_labels(raw, target), "number"
    if target.word_levels:
        raw.description = describe_classes(target)
    if target.classes and target.is_amount:
        raw.description += f", only {_class_names(target)} (classes only under a loss for classes)"
    elif target.classes:
        raw.description = f"two classes, {_class_names(target)} (the greater)"
    if empty := np.count_nonzero(np.isnan(y)):
        raw.description += f", {empty:,} empty"
    return y, target


def is_boolean(target: Target) -> bool:
    """Whether the classes are no and yes, which a later table may spell in any way."""
    return are_no_and_yes(target.words) if target.words else target.classes in _BOOLEAN_CLASSES


def _number_classes(raw: RawColumn, y: Array, whole: bool) -> tuple[float, float] | None:
    values: list[float] = []  # the first distinct ones, found without sorting a large column
    rest = ~np.isnan(y)
    while len(values) <= 3 and rest.any():
        values.append(float(y[rest.argmax()]))
        rest &= y != values[-1]
    for classes in _BOOLEAN_CLASSES:
        if set(values) <= set(classes):
            return classes
    if whole and len(values) == 3 and len(y) > _FEW_ROWS:
        rarest = min(values[::-1], key=lambda value: np.count_nonzero(y == value))
        raw.first(y == rarest).note(
            f"{rarest:g} {THIRD_VALUE}, not as classes. Correct it, confirm that with "
            f"{raw.kind_option('number')}, or choose the multinomial loss."
        )
    return (min(values), max(values)) if whole and len(values) == 2 else None


def _text_classes(raw: RawColumn, whole: bool) -> Target:
    """The target whose classes are the column's words."""
    text = raw.text
    if words := boolean_words(text.words):
        return Target(raw.name, (0.0, 1.0), words)
    names = [word for word, _ in count_words(raw).most_common()]
    if len(names) > 2:
        return with_words(raw, Target(raw.name))
    if len(names) == 1:  # the other class may look like a missing value: + and -, some and none
        names += [word for word in text.words.unique() if word.lower() in ("-", "none")][:1]
    if [name.lower() for name in names] in (["n"], ["y"]):
        names = ["N", "Y"] if names[0].isupper() else ["n", "y"]
    if len(names) == 1 and whole:
        raise raw.error(
            f"every label is {quoted(names[0])}. lltk needs numbers, or two or more classes."
        )
    lesser, greater = sorted(["", "", *names][-2:], key=lambda name: (name == "+", name_key(name)))
    return Target(raw.name, (0.0, 1.0), (lesser, greater) if names else None)


def _with_third_word(raw: RawColumn, target: Target) -> Target:
    """A target of two words as one of many. The column's yes and no are spelt as before."""
    words, labels = raw.text.words.to_list(), _word_labels(raw, target).tolist()
    first = target.words or ()
    spelt = [first[int(k)] if k == k else word for word, k in zip(words, labels, strict=True)]
    raw.cells = TextCells(pl.Series(spelt), raw.text.codes)
    return with_words(raw, attrs.evolve(target, classes=None, words=None, levels=first))


def _text_labels(raw: RawColumn, target: Target) -> Array:
    if (strays := _strays(raw, labels := _word_labels(raw, target))).any():
        cell = raw.first_with(strays)
        wrong = _third_class(str(cell), target) if target.classes else f"{cell} is not a number."
        raise cell.error(wrong)
    return labels[raw.text.codes]


def _strays(raw: RawColumn, labels: Array) -> Mask:
    return np.isnan(labels) & ~raw.text.missing


def _word_labels(raw: RawColumn, target: Target) -> Array:
    """The label that each word stands for, or NaN."""
    text = raw.text
    labels, lower = np.full(len(text.words), np.nan), text.words.str.to_lowercase()
    if target.classes and is_boolean(target):
        truth = parse_booleans(text.words)
        labels[truth == 0], labels[truth == 1] = target.classes
    for label, word in enumerate(target.words or ()):
        if word:
            labels[(lower == word.lower()).to_numpy()] = label
    if target.word_levels:
        positions = {name_key(word): k for k, word in enumerate(target.word_levels)}
        labels = np.array([positions.get(name_key(word), np.nan) for word in text.words])
    return labels


def _class_names(target: Target) -> str:
    numbers = (f"{value:g}" for value in target.classes or ())
    return " and ".join(map(quoted, target.words) if target.words else numbers)


def _third_class(label: str, target: Target) -> str:
    return f"{label} is a third class, beside {_class_names(target)}. {MORE_CLASSES}"
