"""The name of a task."""

import csv
import re
import unicodedata
from collections.abc import Sized
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from lltk.core.errors import LltkError

_EDGES = re.compile(r"^[\s\x00\u200b\ufeff]+|[\s\x00\u200b\ufeff]+$")
# Each pattern matches a whole name, and its groups are what is kept.
_SPELLINGS = re.compile(
    r"""="(.*)"|'([=+\-@].*)"""  # guards for spreadsheets
    r"|(0|-?[1-9][0-9]*)(?:\.0+|,00?)"
    r"|(\d{4}-\d\d-\d\d)[ T](?:00:00:00|(\d\d:\d\d:\d\d))(?:\.0+)?"
)
LOCAL_BOOLEANS = (("falsch", "wahr"), ("faux", "vrai"), ("falso", "verdadero"))
"""False and true, as spreadsheets in other languages write them."""


def task_name(value: object) -> str:
    """The name of the task that a cell or an argument stands for.

    Parameters
    ----------
    value
        Text, a number, a date or a boolean; or a tuple of those, for a key of several columns.

    Examples
    --------
    >>> [task_name(value) for value in (7, 7.0, " 7.0 ", "007", True, ("north", 7.0))]
    ['7', '7', '7', '007', 'true', 'north|7']
    """
    if isinstance(value, tuple):
        return join_key([task_name(part) for part in value])
    text = value if type(value) is str else _as_text(value)
    if not (text.isascii() and text.isalnum()):
        text = unicodedata.normalize("NFC", _EDGES.sub("", text))
        text = text.replace("\xa0", " ").replace("\u202f", " ")
        if match := _SPELLINGS.fullmatch(text):
            kept = " ".join(filter(None, match.groups()))
            return text if kept == text else task_name(kept)
    return text.lower() if text.lower() in ("true", "false") else text


def join_key(parts: list[str]) -> str:
    """One name for the parts of a key. They are quoted as in a CSV file, so no two keys collide."""
    if len(parts) == 1:
        return parts[0]
    return "|".join(
        '"' + part.replace('"', '""') + '"' if re.search(r'[|"\r\n]', part) else part
        for part in parts
    )


def split_key(name: str) -> list[str]:
    """The parts that `join_key` was given, if there were several."""
    with suppress(csv.Error):
        return next(csv.reader([name], delimiter="|"))
    return [name]


def _as_text(value: Any) -> str:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, Sized) and not isinstance(value, str | bytes | frozenset):
        raise LltkError(
            f"A task's name is one value, not a {type(value).__name__} of {len(value):,}. Take "
            "one task at a time, and write a key of several columns as a tuple. For a frame of "
            "many tasks, use lltk.read_tasks."
        )
    if not isinstance(value, str) and str(value) in ("nan", "NaT", "<NA>"):
        raise LltkError(f"A task needs a name, and {value} is a missing value.")
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return str(value)
