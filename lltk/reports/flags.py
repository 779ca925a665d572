"""Options in messages: Python's arguments, which the command line shows as its flags.

A message names an option as a Python caller would write it, in backticks: `task=`, `trust=True`
or `kinds={'zip': 'category'}`. Text for people passes through `for_reader` on its way out.
"""

import ast
import re
import shlex
from contextvars import ContextVar

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)

_ARGUMENT = re.compile(r"`([a-z_]+)=([^`]*)`")
_RENAMED = {"kinds": "--kind", "seasons": "--season", "future": "TABLE"}


def for_reader(text: str) -> str:
    """The text with flags while a command runs, and otherwise as it is."""
    return with_flags(text) if on_command_line.get() else text


def with_flags(text: str) -> str:
    """The text with each argument in backticks written as on the command line.

    Examples
    --------
    >>> with_flags("Add `sum_by=`, `trust=True` or `time=['year', 'week no']`.")
    "Add --sum-by, --trust or --time year --time 'week no'."
    >>> with_flags("Say `kinds={'zip': 'category'}`.")
    'Say --kind zip=category.'
    """
    return _ARGUMENT.sub(_as_flags, text)


def _as_flags(argument: re.Match[str]) -> str:
    name, written = argument.groups()
    flag = _RENAMED.get(name, f"--{name.replace('_', '-')}")
    try:
        value = ast.literal_eval(written or "True")
    except (
        ValueError,
        SyntaxError,
        TypeError,
    ):  # a table's own text, which only looks like an argument
        return argument[0]
    if value is True:
        return flag
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"{flag} {shlex.quote(str(item))}" for item in values)
