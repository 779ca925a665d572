"""Results that read well under `print`, and in a notebook."""

from collections.abc import Callable
from html import escape
from typing import Any, ClassVar


class Printable:
    """`str` gives text for people, and a notebook shows the same text."""

    __slots__ = ()

    # Text is written above the core, so the package hands its writer in when it is imported.
    _write: ClassVar[Callable[[Any], str]]

    def __str__(self) -> str:
        return Printable._write(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"
