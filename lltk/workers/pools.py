"""Map a function over items, in order. Each worker gets the function once, with all it holds."""

import math
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from queue import LifoQueue
from tempfile import TemporaryDirectory
from typing import Any, NoReturn, Protocol, TypeVar
from weakref import WeakValueDictionary

from lltk.core.errors import LltkError
from lltk.workers.parcels import pack, unpack

T = TypeVar("T")
R = TypeVar("R")

_THREADS = "POLARS_MAX_THREADS"
_IDLE_SECONDS = 120  # a local worker then ends, so that none outlives a driver that was killed
_originals = WeakValueDictionary[str, Any]()  # by key, for workers inside the caller's process


class Submit(Protocol):
    def __call__(self, item: Any, /, *, again: bool = False) -> Future[Any]: ...


def has_died(error: BaseException) -> bool:
    """Whether an item failed because its worker's process ended."""
    return isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"


def reraise(error: Exception) -> NoReturn:
    """Raise a worker's error, or else say that workers died."""
    if has_died(error):
        raise LltkError("Workers keep dying on one part of the work. Are they short of memory?")
    raise error


class Pool:
    """This process, as the only worker.

    Attributes
    ----------
    count, cores
        The number of workers, and how many of this machine's cores were given to them.
    """

    count = cores = 1

    def map(
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        *,
        ahead: int | None = None,
        failed: Callable[[Exception], R] = reraise,
    ) -> Iterator[R]:
        """The results in order, with at most `ahead` items under way: by default, one to spare.

        An item that fails on a worker is tried once more. Then `failed` gets its error.
        """
        return map(function, items)

    def sees(self, path: Path) -> bool:
        """Whether a worker finds this file or folder."""
        return path.exists()


class ThreadPool(Pool):
    """An executor in this process, given by its `submit`."""

    _tries_again = True  # unless the executor does so itself

    def __init__(self, submit: Callable[..., Future[Any]], count: int = 1) -> None:
        self._submit, self.count = submit, count

    def map(
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        *,
        ahead: int | None = None,
        failed: Callable[[Exception], R] = reraise,
    ) -> Iterator[R]:
        items, pending = iter(items), deque[tuple[T, Future[R]]]()
        with self._holding(function) as submit, ExitStack() as cleanup:
            cleanup.callback(lambda: [future.cancel() for _, future in pending])
            while True:
                for item in islice(items, max((ahead or self.count + 1) - len(pending), 0)):
                    pending.append((item, _attempt(submit, item)))
                if not pending:
                    return
                item, future = pending.popleft()
                if future.cancelled() or (future.exception() and self._tries_again):
                    future = _attempt(partial(submit, again=True), item)
                try:
                    result = future.result()
                except Exception as error:
                    result = failed(error)
                yield result

    @contextmanager
    def _holding(self, function: Callable[[Any], Any]) -> Iterator[Submit]:
        yield lambda item, again=False: self._submit(function, item)


class ProcessPool(ThreadPool):
    """Any other executor. Each worker reads the function from a temporary file.

    Where workers cannot see that file, the function goes with each item. An `initializer` would
    not do: an executor takes one only when it is made, and this one may be the user's.
    """

    def sees(self, path: Path) -> bool:
        return bool(self._submit(os.path.exists, path).result())

    @contextmanager
    def _holding(self, function: Callable[[Any], Any]) -> Iterator[Submit]:
        key, content = pack(function)
        source: Path | bytes = content
        _originals[key] = function
        with ExitStack() as cleanup:
            with suppress(Exception):
                path = Path(cleanup.enter_context(TemporaryDirectory())) / key
                path.write_bytes(content)
                source = path if self.sees(path) else content
            yield lambda item, again=False: self._submit(
                _call_packed, key, content if again else source, item
            )


class _LocalPool(ProcessPool):
    """Processes on this machine, which see what this one does."""

    sees = Pool.sees

    def __init__(self, submit: Callable[..., Future[Any]], count: int) -> None:
        super().__init__(submit, count)
        self.cores = count


def _attempt(submit: Submit, item: Any) -> Future[Any]:
    """The item's future, which also holds any error in submitting it."""
    try:
        return submit(item)
    except Exception as error:
        future = Future[Any]()
        future.set_exception(error)
        return future


@lru_cache(maxsize=2)
def _unpacked(key: str, source: Path | bytes) -> Any:
    return unpack(source.read_bytes() if isinstance(source, Path) else source)


def _call_packed(key: str, source: Path | bytes, item: Any) -> Any:
    return (_originals.get(key) or _unpacked(key, source))(item)


@contextmanager
def local_processes(count: int) -> Iterator[Pool]:
    """Processes that start when they are needed, and never run the user's script.

    Each has an executor to itself, since one that loses a process fails all its work.
    """
    from joblib.externals import loky

    started: list[Any] = []
    share = {_THREADS: os.environ.get(_THREADS, str(max(loky.cpu_count() // count, 1)))}

    def prepare() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        # loky would take the model that a worker loads for a leak, and replace the worker.
        loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf

    def start() -> Any:
        own = loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, env=share, initializer=prepare)
        started.append(own)
        return own

    def call(*work: object) -> Any:
        executor = idle.get()
        try:
            return executor.submit(*work).result()
        except BrokenExecutor:
            executor = start()
            raise
        finally:
            idle.put(executor)

    idle, threads = LifoQueue[Any](), ThreadPoolExecutor(count)
    for _ in range(count):
        idle.put(start())
    try:
        yield _LocalPool(partial(threads.submit, call), count)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for executor in started:
            executor.shutdown(kill_workers=True)
