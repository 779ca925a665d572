"""Read what a person typed, in a file that may have been through a spreadsheet."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from difflib import get_close_matches

import attrs
import polars as pl

from lltk.core.errors import LltkError
from lltk.core.schemas import Target
from lltk.tables.words import folded, gaps, truths

UNSURE = "?"
_UNSURE = (UNSURE, "can't tell", "can’t tell", "cannot tell", "unsure")
_NUMBER = re.compile(r"[+-]?(?:\d+|(?=[.,]\d))(?:[.,](\d*))?(e[+-]?\d+)?", re.ASCII)
_FORMATTED = re.compile(r"[\W\d]*\d[\W\dtz]*(?:[ap]m|utc)?")  # dates, times, money, per cents
_MOST_SLIPS = 3  # a word in more answers than this is taken to be meant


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
        if folded(answer) in _UNSURE:
            return 0.0
        for label, word in self.words.items():
            if folded(word) == folded(answer) or _number(word) == _number(answer):
                return label
        meant = _truth(answer)
        if meant and all(_truth(word) == label for label, word in self.words.items()):
            return meant
        if any(_truth(word) and word.isalpha() for word in (answer, *self.words.values())):
            return None
        return next((label for label in (-1.0, 1.0) if label not in self.words), None)

    def make_room(self, word: str, count: int, earlier: Mapping[float, int]) -> float | None:
        """Free the class whose name looks like a slip, if that lets `word` be read.

        `word` is written `count` times. `earlier` counts the answers of each class whose name
        stands in no file any more. A name looks like a slip if few answers have it, and it is
        rarer than `word` or close to the other class's name. Returns the freed class, if any.
        """
        for label in sorted(earlier, key=earlier.__getitem__):
            others = {other: name for other, name in self.words.items() if other != label}
            close = get_close_matches(folded(self.words[label]), list(map(folded, others.values())))
            doubtful = earlier[label] <= _MOST_SLIPS and (earlier[label] < count or close)
            if doubtful and Spelling(others).meaning(word):
                del self.words[label]
                return label
        return None


def same_cell(written: str, returned: str) -> bool:
    """Whether a cell came back as it was written, but for what spreadsheets do unasked."""
    written, returned = folded(written), folded(returned)
    if written == returned or gaps(pl.Series([written, returned])).all():
        return True
    before, after = _number(written), _number(returned)
    if (found := _NUMBER.fullmatch(returned)) and not math.isnan(before):
        decimals = 0 if found[2] else len(found[1] or "")
        rounded = decimals >= 2 and abs(before - after) <= 0.5001 * 10.0**-decimals
        return rounded or math.isclose(before, after, rel_tol=1e-5 if found[2] else 1e-8)
    if _truth(written) or _truth(returned):
        return _truth(written) == _truth(returned)
    if _FORMATTED.fullmatch(written) and math.isnan(before):
        return bool(returned) and re.sub(r"\d", "0", written) != re.sub(r"\d", "0", returned)
    garbled = not written.isascii() and re.search("[?\ufffdãâä]", returned) is not None
    return garbled and _skeleton(written) == _skeleton(returned)


def _number(text: str) -> float:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text.lower()) else math.nan


def _truth(text: str) -> float:
    """+1 for a word that means yes, -1 for no, and 0 for any other."""
    truth = {1.0: 1.0, -1.0: 0.0}.get(_number(text), truths(pl.Series([text]))[0])
    return 0.0 if math.isnan(truth) else 2 * float(truth) - 1


def _skeleton(text: str) -> str:
    """What is left of a text in any encoding."""
    return re.sub(r"[^a-z0-9]", "", text)
