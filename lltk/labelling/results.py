"""A wide table's answers, as the files that a user gets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
import polars as pl

from lltk.certificates.covers import Answers
from lltk.components.oracles import Mask
from lltk.core.arrays import Array
from lltk.tables.questions import SOURCE_SUFFIX, QuestionTable
from lltk.tables.words import boolean_words, clean_text

_SOURCES = (None, "person", "oracle", "model", "model (uncertified)")


class Outcome(NamedTuple):
    """A question's answers, and which of its labels came from a function."""

    answers: Answers
    by_oracle: Mask

    def sources(self) -> pl.Series:
        """Who gave each row's answer."""
        answers = self.answers
        cases = [
            answers.told & self.by_oracle,
            answers.told,
            answers.covered,
            ~np.isnan(answers.model),
        ]
        return pl.Series(_SOURCES).gather(np.select(cases, [2, 1, 3, 4]))


def filled(table: QuestionTable, outcomes: Sequence[Outcome]) -> pl.DataFrame:
    """The table with its questions answered, and after each a column that says by whom."""
    written = [clean_text(cells) for cells in table.cells if cells.name in table.titles.values()]
    usual = boolean_words(pl.concat(written).unique(maintain_order=True)) if written else None
    answered = {}
    for task, (answers, by_oracle) in zip(table.tasks, outcomes, strict=True):
        title, given = table.titles[task.name], task.y + 1 if table.options else 2 * task.y - 1
        answers = attrs.evolve(answers, labels=np.where(np.isnan(given), answers.labels, given))
        own = boolean_words(clean_text(table.cells[title])) if title in table.cells else None
        words = _spelt(answers.delivered, table.options or own or usual or ("no", "yes"), table)
        sources = Outcome(answers, by_oracle).sources()
        answered[title] = [words.alias(title), sources.alias(title + SOURCE_SUFFIX)]
    columns = [column for cells in table.cells for column in answered.pop(cells.name, [cells])]
    return pl.DataFrame([*columns, *(column for pair in answered.values() for column in pair)])


def predictions(table: QuestionTable, outcomes: Sequence[Outcome]) -> pl.DataFrame:
    """A line for each row and question, with 0 and 1. A choice has one for each row, with words."""
    frames = []
    for name, outcome in zip(table.names, outcomes, strict=True):
        answers, words = outcome.answers, table.options or (0, 1)
        delivered = np.where(np.isnan(answers.model), np.nan, answers.delivered)
        columns = {
            "row": np.arange(1, table.rows + 1),
            **({} if table.options else {"task": [name] * table.rows}),
            "prediction": _spelt(delivered, words, table),
            "label": _spelt(answers.labels, words, table),
            "certified": answers.covered,
            "by": outcome.sources(),
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames).sort("row", maintain_order=True)


def _spelt(labels: Array, words: Sequence[object], table: QuestionTable) -> pl.Series:
    """Labels as these words for no and yes, or for the options. 0 and NaN have none."""
    places = np.nan_to_num(labels) if table.options else (labels < 0) + 2 * (labels > 0)
    return pl.Series([None, *words]).gather(places.astype(int))
