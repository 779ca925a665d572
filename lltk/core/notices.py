"""What lltk did that a user should know of, as values that a program can read."""

import logging
from collections.abc import Iterable
from typing import Literal

import attrs

from lltk.core.state_types import state_type

Kind = Literal[
    "far label",
    "far cell",
    "code",
    "categories merged",
    "rough ranges",
    "past rows",
    "new tasks",
    "reading",
]


@state_type("lltk.Notice")
@attrs.frozen(kw_only=True)
class Notice:
    """One thing that lltk did. Its text is a sentence for people.

    Attributes
    ----------
    kind, message
        What happened, as a key and in words.
    task, column, count
        The first task and the column that it is about, if any, and how many values.
    rows, values
        The first few of those values, and their rows: in the table, or else in the visit.
    """

    kind: Kind
    message: str
    task: str | None = None
    column: str | None = None
    count: int = 0
    rows: tuple[int, ...] = ()
    values: tuple[float, ...] = ()

    def __str__(self) -> str:
        return self.message


def log_notices(notices: Iterable[Notice]) -> None:
    """Give them to the logger `lltk`. Each record has its `notice` as an attribute."""
    for notice in notices:
        logging.getLogger("lltk").warning("Note: %s", notice, extra={"notice": notice})
