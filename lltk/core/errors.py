"""The errors that lltk raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class LltkError(ValueError):
    """Bad input. The message is written for the user, and says what would help."""


class UnmetNeed(LltkError):
    """A component cannot work with these other components, or on this data."""


def suggest(word: str, valid: Iterable[str]) -> str:
    """A sentence that offers the `valid` names nearest to `word`, or all when none is near.

    Examples
    --------
    >>> suggest("sqare", ["square", "hinge"])
    "Did you mean 'square'?"
    """
    by_folded = {name.casefold(): name for name in valid}
    near = get_close_matches(word.casefold(), by_folded, n=3, cutoff=0.5)
    if near:
        return f"Did you mean {' or '.join(repr(by_folded[name]) for name in near)}?"
    if not by_folded:
        return "There are none to choose from."
    names = list(by_folded.values())
    return f"Choose from: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."


def cause(error: BaseException) -> str:
    """An error on one line, with its type unless the message was written for users."""
    message = " ".join(str(error).split())
    return message if isinstance(error, LltkError) else f"{type(error).__name__}: {message}"
