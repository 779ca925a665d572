"""Where work is done: in this process, in local ones, on an executor or on a Dask cluster.

`using` chooses the workers for a block of code, and `current().map` hands them work.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from numbers import Integral
from typing import TypeVar

from lltk.core.errors import LltkError
from lltk.workers.parcels import Unsendable
from lltk.workers.pools import Pool, ProcessPool, ThreadPool, local_processes

log = logging.getLogger(__name__)

T = TypeVar("T")

_HERE = Pool()
_current = ContextVar("workers", default=_HERE)
_NEEDS_DASK = "A scheduler needs Dask. Install it with: pip install 'lltk-lifelong[dask]'"


def current() -> Pool:
    """The workers of the innermost `using`, or else this process."""
    return _current.get()


@contextmanager
def using(
    jobs: int = 1, scheduler: object = None, executor: Executor | None = None
) -> Iterator[Pool]:
    """Use so many local processes, a Dask scheduler or an executor. With none, nothing changes."""
    with _opened(jobs, scheduler, executor) as pool:
        token = _current.set(pool)
        try:
            yield pool
        finally:
            _current.reset(token)


def or_here(work: Callable[[], T], name: str) -> T:
    """Do some work. If the workers cannot take it, say so by its `name`, and do it here."""
    try:
        return work()
    except Unsendable as error:
        log.warning("Note: %s runs in this process alone. %s", name, error)
    token = _current.set(_HERE)
    try:
        return work()
    finally:
        _current.reset(token)


def _opened(
    jobs: int, scheduler: object, executor: Executor | None
) -> AbstractContextManager[Pool]:
    if not isinstance(jobs, Integral) or jobs < 1:
        raise LltkError(f"jobs must be a whole number, 1 or more, not {jobs!r}.")
    places = {"jobs": jobs if jobs > 1 else None, "scheduler": scheduler, "executor": executor}
    if len(chosen := [name for name, given in places.items() if given is not None]) > 1:
        raise LltkError(f"Choose one place for the runs, not {' and '.join(chosen)}.")
    if scheduler is not None:
        try:
            from lltk.workers.clusters import cluster
        except ImportError:
            raise LltkError(_NEEDS_DASK) from None
        return cluster(scheduler)
    if executor is None:
        return local_processes(jobs) if jobs > 1 else nullcontext(current())
    if hasattr(executor, "get_executor"):
        raise LltkError("Pass a Dask client as scheduler=, not as executor=.")
    if not hasattr(executor, "submit"):
        raise LltkError(f"An executor is a concurrent.futures.Executor, not {executor!r}.")
    kind = ThreadPool if isinstance(executor, ThreadPoolExecutor) else ProcessPool
    return nullcontext(kind(executor.submit))
