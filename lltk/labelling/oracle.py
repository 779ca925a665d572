"""A Python function in a person's place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from lltk.core.errors import LltkError
from lltk.labelling.forms import Form
from lltk.labelling.journal import Journal
from lltk.labelling.tracking import Request
from lltk.tables.words import canonical_text, clean_text

Ask = Callable[[pl.DataFrame, list[str]], Any]

_ROWS_AT_ONCE = 50  # the answers to each call are saved before the next


def consult(
    ask: Ask,
    requests: Sequence[Request],
    form: Form,
    journal: Journal,
    stopping: Callable[[], bool],
) -> int:
    """Ask for these labels, and put them in the journal. Return how many were given."""
    alike, given, check = defaultdict[tuple[str, ...], list[Request]](list), 0, form.checker()
    for request in requests:
        alike[tuple(form.titles(request))].append(request)
    for titles, group in alike.items():
        for start in range(0, len(group), _ROWS_AT_ONCE):
            some = group[start : start + _ROWS_AT_ONCE]
            reply = ask(form.file.rows([request.row for request in some]), list(titles))
            columns = {title: _words(reply, title, len(some)) for title in titles}
            good, problems = defaultdict[str, dict[str, str]](dict), list[str]()
            for i, request in enumerate(some):
                for title in filter(lambda title: columns[title][i], titles):
                    try:
                        check(columns[title][i])
                        good[request.id][title], given = columns[title][i], given + 1
                    except LltkError as error:
                        problems.append(f"row {request.row}, under {title!r}: {error}")
            journal.add(good.items(), oracle=True)
            if problems:
                raise LltkError(f"The oracle's answer for {problems[0]} Its others are kept.")
            if stopping():
                return given
    return given


def _words(reply: Any, title: str, rows: int) -> list[str]:
    """One column of a reply as text, with "" for a missing answer."""
    try:
        values = list(reply[title])
    except (LookupError, TypeError, pl.exceptions.ColumnNotFoundError):
        raise LltkError(f"The oracle must return a dataframe with a column {title!r}.") from None
    if len(values) != rows:
        raise LltkError(f"The oracle returned {len(values):,} answers for {rows:,} rows.")
    words = [
        "" if str(value) in ("None", "nan", "<NA>") and not isinstance(value, str) else str(value)
        for value in values
    ]
    return canonical_text(clean_text(pl.Series(words, dtype=pl.String))).to_list()
