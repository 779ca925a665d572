"""The text form of a component: `name:key=value,key=[a,b],key=(name:key=value)`."""

import re
from collections.abc import Mapping
from typing import Any

from lltk.core.errors import LltkError

_WORDS = {"true": True, "false": False, "none": None}
_INTEGER = re.compile(r"[+-]?\d+")
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_CLOSERS = {"[": "]", "(": ")"}


def parse_spec(text: str) -> tuple[str, dict[str, Any]]:
    """A component's name and options. A nested component stays text, for its owner to build.

    Examples
    --------
    >>> parse_spec("auto:candidates=[alone,(ewa-ll:learning_rate=5)],boosted=true")
    ('auto', {'candidates': ('alone', 'ewa-ll:learning_rate=5'), 'boosted': True})
    """
    name, _, rest = text.partition(":")
    options: dict[str, Any] = {}
    for item in split_items(rest, text):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key and equals and value):
            raise LltkError(f"In {text!r}, write the option {item.strip()!r} as key=value.")
        if key in options:
            raise LltkError(f"In {text!r}, the option {key!r} is given twice.")
        options[key] = _parse_value(value, text)
    return name.strip(), options


def format_spec(name: str, options: Mapping[str, Any]) -> str:
    """The text that `parse_spec` reads as this name and these options."""
    items = ",".join(f"{key}={format_value(value)}" for key, value in options.items())
    return f"{name}:{items}" if items else name


def _parse_value(value: str, text: str) -> Any:
    if value.startswith("[") and value.endswith("]"):
        return tuple(_parse_value(item.strip(), text) for item in split_items(value[1:-1], text))
    if value.startswith("(") and value.endswith(")"):
        return value[1:-1].strip()
    if _INTEGER.fullmatch(value):
        return int(value)
    if _DECIMAL.fullmatch(value):
        return float(value)
    return _WORDS.get(value.lower(), value)


def format_value(value: object) -> str:
    """One option's value as text."""
    if isinstance(value, list | tuple | Mapping):
        return f"[{','.join(map(format_value, value))}]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    shown = " ".join(str(getattr(value, "__name__", value)).split())
    return f"({shown})" if ":" in shown or "," in shown else shown


def split_items(items: str, text: str) -> list[str]:
    """Split at the commas that stand outside all brackets."""
    parts, expected, start = [], [], 0
    for i, character in enumerate(items):
        if character in _CLOSERS:
            expected.append(_CLOSERS[character])
        elif character in _CLOSERS.values() and (not expected or expected.pop() != character):
            raise LltkError(f"In {text!r}, a {character!r} closes no matching bracket.")
        elif character == "," and not expected:
            parts.append(items[start:i])
            start = i + 1
    if expected:
        raise LltkError(f"In {text!r}, a {expected[-1]!r} is missing.")
    return [part for part in [*parts, items[start:]] if part.strip()]
