"""Other libraries' models in a state file, and the trust that opening some of them needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import attrs

TRUST_ADVICE = "If you trust where the file came from, add `trust=True`"

_untrusted: ContextVar[bool] = ContextVar("untrusted", default=False)


@attrs.frozen(eq=False)
class Foreign:
    """Marks another library's `model` among the values to save. Loading gives the model itself.

    It is saved with skops if skops can vouch for all of it. Otherwise it is pickled, and the file
    opens only with the user's `trust`.
    """

    model: Any


@contextmanager
def reading(*, trust: bool) -> Iterator[None]:
    """Within this block, whatever is built has its options from a state file."""
    token = _untrusted.set(not trust)
    try:
        yield
    finally:
        _untrusted.reset(token)


def is_untrusted() -> bool:
    """Whether a file is being read without trust."""
    return _untrusted.get()
