"""Where runs happen: in local processes or on an executor. Each worker gets the grid once."""

import os
import pickle
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from joblib.externals import loky

from lltk.comparing.grids import Grid, Outcome, Run
from lltk.comparing.parcels import adopt
from lltk.core.errors import LltkError, cause

T = TypeVar("T")
Submit = Callable[[Run], Future[Outcome]]

_grids: dict[str, Grid] = {}  # those that this process holds, by key
_fetched: list[str] = []  # the key of the one that it read for somebody's executor


def gather(submit: Submit, runs: Sequence[Run]) -> Iterator[tuple[Run, Outcome]]:
    """Each run's outcome, as it comes.

    A worker that dies may take other runs with it. They are tried again one at a time, so that
    only a run that kills its worker is reported as failed.
    """
    futures: dict[Future[Outcome], Run] = {}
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
            outcome = Outcome(reason="Its worker process died." if died else cause(error))
        yield run, outcome


@contextmanager
def packed(grid: Grid) -> Iterator[tuple[str, bytes]]:
    """A key for the grid, and its bytes. A worker inside this process uses the grid itself."""
    try:
        content = pickle.dumps(grid, pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        raise LltkError(f"The tasks cannot be sent to workers ({cause(error)}).") from None
    key = f"lltk-compare-{secrets.token_hex(8)}"
    _grids[key] = grid
    try:
        yield key, content
    finally:
        release(key)


def hold(key: str, content: bytes) -> None:
    """Keep a grid in this worker."""
    if key not in _grids:
        grid = pickle.loads(content)
        adopt(grid.registered)
        _grids[key] = grid


def release(key: str) -> None:
    """Undo `hold`."""
    _grids.pop(key, None)


def run_held(key: str, run: Run) -> Outcome:
    """Do a run of a grid that this worker holds."""
    return _grids[key].run(run)


class _Processes(Executor):
    """A pool of local processes, which starts again if one of them dies."""

    def __init__(self, jobs: int) -> None:
        self._pool = loky.ProcessPoolExecutor(jobs)

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        try:
            future: Future[T] = self._pool.submit(function, *args, **kwargs)
        except BrokenExecutor:
            self._pool = loky.ProcessPoolExecutor(1)  # what is left is tried one run at a time
            future = self._pool.submit(function, *args, **kwargs)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._pool.shutdown(wait, kill_workers=True)


@contextmanager
def on_processes(grid: Grid, jobs: int) -> Iterator[Submit]:
    """Local processes. Unlike those of `multiprocessing`, they never run the user's script."""
    with _Processes(jobs) as pool, on_executor(grid, pool) as submit:
        yield submit


@contextmanager
def on_executor(grid: Grid, executor: Executor) -> Iterator[Submit]:
    """Any executor. Each worker reads the grid from a temporary file, at its first run.

    Where workers cannot see that file, the grid goes with each run.
    """
    if isinstance(executor, ThreadPoolExecutor):
        yield lambda run: executor.submit(grid.run, run)
        return
    with packed(grid) as (key, content), ExitStack() as cleanup:
        source: Path | bytes = content
        with suppress(Exception):
            path = Path(cleanup.enter_context(TemporaryDirectory())) / key
            path.write_bytes(content)
            source = path if executor.submit(os.path.isfile, path).result() else content
        tried: set[Run] = set()

        def submit(run: Run) -> Future[Outcome]:
            future = executor.submit(_run_fetched, key, run, content if run in tried else source)
            tried.add(run)
            return future

        yield submit


def _run_fetched(key: str, run: Run, source: Path | bytes) -> Outcome:
    if key not in _grids:
        while _fetched:
            release(_fetched.pop())
        hold(key, source.read_bytes() if isinstance(source, Path) else source)
        _fetched.append(key)
    return run_held(key, run)
