"""Runs on a Dask cluster. Importing this module needs the `dask` extra."""

# mypy: allow-untyped-calls

import logging
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

from distributed import Client, Worker, WorkerPlugin, get_worker
from distributed.comm.addressing import resolve_address

from lltk.comparing.grids import Grid, GridPoint, RunResult
from lltk.comparing.workers import Submit, pack, unpack
from lltk.core.errors import LltkError, cause

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5.0


class GridPlugin(WorkerPlugin):
    """Gives the grid to each worker once, also to one that joins later or is restarted."""

    def __init__(self, key: str, content: bytes) -> None:
        self.name, self.content = key, content

    def setup(self, worker: Worker) -> None:
        self.grid, self.content = unpack(self.name, self.content), b""


def _run_delivered(key: str, run: GridPoint) -> RunResult:
    return cast(GridPlugin, get_worker().plugins[key]).grid.run(*run)


@contextmanager
def on_cluster(grid: Grid, scheduler: Any) -> Iterator[Submit]:
    """Submit runs to a scheduler, given by its address or by a client, which is left open."""
    with ExitStack() as cleanup:
        given = isinstance(scheduler, Client)
        client = scheduler if given else cleanup.enter_context(_connected(scheduler))
        key, content = pack(grid)
        cleanup.callback(_withdraw, client, key)
        try:
            client.register_plugin(GridPlugin(key, content), name=key)
        except Exception as error:
            raise LltkError(
                f"The Dask workers cannot take the table ({cause(error)}). "
                "Each needs the same versions of Python, lltk and dask as this process."
            ) from None
        if not client.nthreads():
            log.warning("The Dask scheduler has no workers yet. Waiting for one to join.")
        executor = client.get_executor(pure=False)

        def submit(run: GridPoint) -> Future[RunResult]:
            if client.status != "running":
                raise LltkError("The connection to the Dask scheduler was lost.")
            return cast(Future[RunResult], executor.submit(_run_delivered, key, run))

        yield submit


def _connected(scheduler: object) -> Client:
    try:
        if isinstance(scheduler, str):
            resolve_address(scheduler)  # a client given a malformed one takes long to close
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        why = "" if isinstance(error, OSError) else f" ({cause(error)})"
        raise LltkError(
            f"Cannot reach a Dask scheduler at {scheduler!r}{why}. "
            "`dask scheduler` starts one, and prints its address, such as tcp://127.0.0.1:8786."
        ) from None


def _withdraw(client: Client, key: str) -> None:
    if client.status == "running":
        with suppress(Exception):  # the results are in, and a failed cleanup must not lose them
            client.unregister_worker_plugin(key)
