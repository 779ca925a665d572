"""Runs in local processes or on an executor. Each worker process gets the table once."""

import os
import pickle
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakValueDictionary

from joblib.externals import loky

from lltk.comparing.grids import Grid, GridPoint, Pickled, RunResult
from lltk.components import Component
from lltk.core.errors import LltkError, cause
from lltk.registry import lookup as registry

Submit = Callable[[GridPoint], Future[RunResult]]

_originals = WeakValueDictionary[str, Grid]()  # by key, for workers inside the caller's process
_adopted: dict[tuple[str, str], type[Component]] = {}  # by kind and name


def gather(submit: Submit, runs: Sequence[GridPoint]) -> Iterator[tuple[GridPoint, RunResult]]:
    """Each run's outcome, as it comes.

    A worker that dies may take other runs with it. They are tried again one at a time, so that
    only a run that kills its worker is reported as failed.
    """
    futures: dict[Future[RunResult], GridPoint] = {}
    missing = dict.fromkeys(runs)
    try:
        with suppress(Exception):  # what cannot be submitted now is tried again below
            for run in runs:
                futures[submit(run)] = run
        for future in as_completed(futures):
            if not future.cancelled() and future.exception() is None:
                del missing[futures[future]]
                yield futures[future], future.result()
    finally:
        for future in futures:
            future.cancel()
    for run in missing:
        try:
            outcome = submit(run).result()
        except Exception as error:
            died = isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
            outcome = RunResult(reason="Its worker process died." if died else cause(error))
        yield run, outcome


def pack(grid: Grid) -> tuple[str, bytes]:
    """A unique key for the grid, and its pickle."""
    key = f"lltk-compare-{secrets.token_hex(8)}"
    _originals[key] = grid
    try:
        return key, pickle.dumps(grid, pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        raise LltkError(f"The tasks cannot be sent to workers ({cause(error)}).") from None


def unpack(key: str, source: Path | bytes) -> Grid:
    """The grid that `pack` was given, with the caller's components registered in this worker."""
    if not (grid := _originals.get(key)):
        grid = pickle.loads(source.read_bytes() if isinstance(source, Path) else source)
        _adopt(grid.registered)
    return grid


def _adopt(classes: Sequence[Pickled[type[Component]]]) -> None:
    """Register the caller's components in a worker, in place of an earlier caller's versions."""
    for pickled in classes:
        with suppress(LltkError):  # a pair that needs it will say so
            cls = pickled.load()
            if earlier := _adopted.pop((cls.kind, cls.name), None):
                registry.unregister(earlier)
            if all(known.name != cls.name for _, known in registry.offers(cls.kind)):
                _adopted[cls.kind, cls.name] = registry.register(cls)


@contextmanager
def on_processes(grid: Grid, jobs: int) -> Iterator[Submit]:
    """Local processes. Unlike those of `multiprocessing`, they never run the user's script."""
    pools = [loky.ProcessPoolExecutor(jobs)]

    def send(*call: object) -> Any:
        with suppress(BrokenExecutor):
            return pools[-1].submit(*call)
        pools.append(loky.ProcessPoolExecutor(1))  # what is left is tried one run at a time
        return pools[-1].submit(*call)

    with ExitStack() as cleanup:
        cleanup.callback(lambda: pools[-1].shutdown(kill_workers=True))
        yield cleanup.enter_context(on_executor(grid, send))


@contextmanager
def on_executor(grid: Grid, send: Callable[..., Future[Any]]) -> Iterator[Submit]:
    """Any executor, given its `submit`. Each worker reads the grid from a temporary file.

    Where workers cannot see that file, the grid goes with each run. An `initializer` would not
    do: an executor takes one only when it is made, and this one may be the user's.
    """
    key, content = pack(grid)
    source: Path | bytes = content
    tried: set[GridPoint] = set()

    def submit(run: GridPoint) -> Future[RunResult]:
        future = send(_run_packed, key, content if run in tried else source, run)
        tried.add(run)
        return future

    with ExitStack() as cleanup:
        with suppress(Exception):
            path = Path(cleanup.enter_context(TemporaryDirectory())) / key
            path.write_bytes(content)
            source = path if send(os.path.isfile, path).result() else content
        yield submit


_unpack_once = lru_cache(maxsize=1)(unpack)


def _run_packed(key: str, source: Path | bytes, run: GridPoint) -> RunResult:
    return (_originals.get(key) or _unpack_once(key, source)).run(*run)
