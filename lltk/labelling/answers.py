"""Read what a person typed, in a file that may have been through a spreadsheet."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache

import attrs
import numpy as np
import polars as pl

from lltk.core.errors import LltkError
from lltk.core.schemas import Target
from lltk.tables.notations import COMMA, POINT
from lltk.tables.words import is_missing, name_key, parse_booleans

UNSURE = "?"
_UNSURE = (UNSURE, "can't tell", "can’t tell", "cannot tell", "unsure")
_FORMATTED = re.compile(r"[\W\d]*\d[\W\dtz]*(?:[ap]m|utc)?")  # dates, times, money, per cents
_MOST_SLIPS = 3  # a word in more answers than this is taken to be meant
_MOST_SPELLINGS = 100  # of two classes and "cannot tell"; a column with more is refused anyway
_LEAST_DECIMALS = 2  # a number that comes back with fewer was edited, not rounded for display
_PLAIN_TOLERANCE, _SCIENTIFIC_TOLERANCE = 1e-8, 1e-5  # a spreadsheet shows nine digits, or six


@attrs.frozen
class Spelling:
    """How the classes -1 and +1 are written. In a table with no labels, the answers decide."""

    words: dict[float, str]

    def adopt(self, target: Target) -> None:
        """Take the spelling of a table's own labels."""
        words = target.words or [f"{value:.15g}" for value in target.classes or ()]
        self.words.update(pair for pair in zip((-1.0, 1.0), words, strict=True) if pair[1])

    def of(self, label: float) -> str | None:
        """The text for a label: ±1, 0 for "cannot tell", or NaN for none."""
        return {-1.0: "0", 0.0: UNSURE, 1.0: "1", **self.words}.get(label)

    def choices(self) -> str:
        """The two classes, for a message."""
        if len(self.words) == 1 and not _truth(word := next(iter(self.words.values()))):
            return f"{word} or a word for the other class"
        return f"{self.of(1.0)} or {self.of(-1.0)}"

    def read(self, answer: str) -> float:
        """The label that an answer means. The first answer for a class names it."""
        label = self.meaning(answer)
        if label is None:
            raise LltkError(
                f"{answer!r} is no label. Write {self.choices()}, or ? if you cannot tell."
            )
        if label:
            self.words.setdefault(label, answer)
        return label

    def meaning(self, answer: str) -> float | None:
        """The label that `read` would give, or None if the answer fits neither class."""
        if is_unsure(answer):
            return 0.0
        for label, word in self.words.items():
            if name_key(word) == name_key(answer) or _number(word) == _number(answer):
                return label
        meant = _truth(answer)
        if meant and all(_truth(word) == label for label, word in self.words.items()):
            return meant
        if any(_truth(word) and word.isalpha() for word in (answer, *self.words.values())):
            return None
        return next((label for label in (-1.0, 1.0) if label not in self.words), None)

    def is_among(self, label: float, words: Counter[str]) -> bool:
        """Whether any of these words means this label."""
        return any(self.meaning(word) == label for word, _ in words.most_common(_MOST_SPELLINGS))

    def make_room(self, word: str, count: int, earlier: Mapping[float, int]) -> float | None:
        """Free the class whose name looks like a slip, if that lets `word` be read.

        `word` is written `count` times. `earlier` counts the answers of each class whose name
        stands in no file any more. A name looks like a slip if few answers have it, and it is
        rarer than `word` or close to the other class's name. Returns the freed class, if any.
        """
        for label in sorted(earlier, key=earlier.__getitem__):
            others = {other: name for other, name in self.words.items() if other != label}
            close = get_close_matches(
                name_key(self.words[label]), list(map(name_key, others.values()))
            )
            doubtful = earlier[label] <= _MOST_SLIPS and (earlier[label] < count or close)
            if doubtful and Spelling(others).meaning(word):
                del self.words[label]
                return label
        return None


def is_unsure(answer: str) -> bool:
    """Whether an answer says "cannot tell"."""
    return name_key(answer) in _UNSURE


def first_edit(written: pl.Series, returned: pl.Series) -> int | None:
    """The first tidy cell that came back changed, beyond what spreadsheets do unasked."""
    changed = np.flatnonzero(
        (written != returned).to_numpy() & ~(is_missing(written) & is_missing(returned))
    )
    if not len(changed):
        return None
    written, returned = written[changed], returned[changed]
    before = np.array([POINT.read(written), COMMA.read(written)])[:, None]
    after = np.array([POINT.read(returned), COMMA.read(returned)])
    decimals = returned.str.extract(r"[.,](\d+)$").str.len_chars().fill_null(0).to_numpy()
    rounding = np.where(decimals >= _LEAST_DECIMALS, 0.5001 * 0.1**decimals, 0)
    scientific = returned.str.contains("[eE]").to_numpy()
    tolerance = np.where(scientific, _SCIENTIFIC_TOLERANCE, _PLAIN_TOLERANCE)
    close = np.isclose(after, before, tolerance, rounding).any(axis=(0, 1))
    was_number, is_number = ~np.isnan(before).all(axis=(0, 1)), ~np.isnan(after).all(axis=0)
    for i in np.flatnonzero(~close).tolist():
        if was_number[i] and is_number[i]:
            return int(changed[i])
        if not _same_text(name_key(written[i]), name_key(returned[i]), number=was_number[i]):
            return int(changed[i])
    return None


def _same_text(written: str, returned: str, *, number: bool) -> bool:
    """Whether a cell differs only as a translated yes or no, a new format, or another encoding."""
    if written == returned:
        return True
    if _truth(written) or _truth(returned):
        return _truth(written) == _truth(returned)
    if _FORMATTED.fullmatch(written) and not number:
        return bool(returned) and re.sub(r"\d", "0", written) != re.sub(r"\d", "0", returned)
    garbled = not written.isascii() and re.search("[?\ufffdãâä]", returned) is not None
    return garbled and _skeleton(written) == _skeleton(returned)


@lru_cache(_MOST_SPELLINGS)
def _number(text: str) -> float:
    """The number that a word spells, with a decimal point or else a comma, or NaN."""
    point, comma = (float(notation.read(pl.Series([text]))[0]) for notation in (POINT, COMMA))
    return comma if math.isnan(point) else point


def _truth(text: str) -> float:
    """+1 for a word that means yes, -1 for no, and 0 for any other."""
    truth = {1.0: 1.0, -1.0: 0.0}.get(_number(text), parse_booleans(pl.Series([text]))[0])
    return 0.0 if math.isnan(truth) else 2 * float(truth) - 1


def _skeleton(text: str) -> str:
    """A text's ASCII letters and digits, which every usual encoding keeps."""
    return re.sub(r"[^a-z0-9]", "", text)
