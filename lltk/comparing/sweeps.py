"""Sweeps: one text, such as `oga:step_size={0.1,1}`, that stands for several components."""

import re
from collections.abc import Iterator

from lltk.core.errors import LltkError
from lltk.core.specs import split_items

_INNERMOST = re.compile(r"\{([^{}]*)\}")


def swept(specs: object) -> list[object]:
    """One component or a list, as a list in which each text is replaced by all that it stands for.

    Examples
    --------
    >>> swept(["oga:step_size={0.1,1}", "{bayes,erm}"])
    ['oga:step_size=0.1', 'oga:step_size=1', 'bayes', 'erm']
    """
    if specs is None:
        return []
    listed = specs if isinstance(specs, list | tuple | Iterator) else [specs]
    return [one for spec in listed for one in (_texts(spec) if isinstance(spec, str) else [spec])]


def _texts(text: str) -> list[str]:
    """Every combination of one value from each pair of braces."""
    braces = _INNERMOST.search(text)
    if not braces and "{" not in text and "}" not in text:
        return [text]
    if not braces or not (values := split_items(braces[1], text)):
        raise LltkError(f"In {text!r}, write a sweep as values in braces, such as {{0.1,1}}.")
    before, after = text[: braces.start()], text[braces.end() :]
    return [whole for value in values for whole in _texts(before + value.strip() + after)]
