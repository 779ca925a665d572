"""Share compiled work among threads. Each part writes its own results, so no bit changes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_LEAST_STEPS = 200_000  # of arithmetic, in a part that repays waking a thread


class _Threads(NamedTuple):
    pool: ThreadPoolExecutor
    size: int


_current: ContextVar[_Threads | None] = ContextVar("threads", default=None)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """A context in which `spread` uses so many threads."""
    with ThreadPoolExecutor(count) as pool:
        token = _current.set(_Threads(pool, count) if count > 1 else None)
        try:
            yield
        finally:
            _current.reset(token)


def spread(work: Callable[..., T], *parts: Iterable[object]) -> list[T]:
    """`map`, on the run's threads if it has `jobs`. It pays where the `work` is a `kernel`'s.

    >>> spread(pow, [2, 3], [2, 2])
    [4, 9]
    """
    calls, threads = list(zip(*parts, strict=True)), _current.get()
    if threads is None or len(calls) < 2:
        return [work(*arguments) for arguments in calls]
    return list(threads.pool.map(work, *zip(*calls, strict=True)))


def spans(items: int, steps: int) -> list[slice]:
    """Cut so many `items`, which take so many `steps` of arithmetic in all, for `spread`.

    >>> spans(10, 50)
    [slice(0, 10, None)]
    """
    threads = _current.get()
    parts = max(min(threads.size, items, steps // _LEAST_STEPS), 1) if threads else 1
    return [slice(*ends) for ends in pairwise(items * k // parts for k in range(parts + 1))]
