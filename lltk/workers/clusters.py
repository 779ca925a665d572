"""Workers on a Dask cluster. Importing this module needs the `dask` extra."""

# mypy: allow-untyped-calls

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, cast

from distributed import Client, Worker, WorkerPlugin, get_worker
from distributed.comm.addressing import resolve_address

from lltk.core.errors import LltkError, cause
from lltk.workers.parcels import Unsendable, pack, unpack
from lltk.workers.pools import Pool, Submit, ThreadPool

log = logging.getLogger(__name__)

CONNECT_SECONDS = 5.0


@contextmanager
def cluster(scheduler: Any) -> Iterator[Pool]:
    """The workers of a scheduler, given by its address or by a client, which is left open."""
    with nullcontext(scheduler) if isinstance(scheduler, Client) else _connected(scheduler) as own:
        if not own.nthreads():
            log.warning("The Dask scheduler has no workers yet. Waiting for one to join.")
        yield Cluster(own)


class Cluster(ThreadPool):
    """Dask chooses the worker for each item, and another if that one dies."""

    def __init__(self, client: Client) -> None:
        super().__init__(client.get_executor(pure=False).submit)
        self._client, self.count = client, max(sum(client.nthreads().values()), 1)

    @contextmanager
    def _holding(self, function: Callable[[Any], Any]) -> Iterator[Submit]:
        client, (key, content) = self._client, pack(function)

        def submit(item: Any, /, *, again: bool = False) -> Future[Any]:
            if client.status != "running":
                raise LltkError("The connection to the Dask scheduler was lost.")
            return self._submit(_call_delivered, key, item)

        try:
            try:
                client.register_plugin(Delivery(key, content), name=key)
            except Exception as error:
                raise Unsendable(
                    f"The Dask workers cannot take the work ({cause(error)}). "
                    "Each needs the same versions of Python, lltk and dask as this process."
                ) from None
            yield submit
        finally:
            _withdraw(client, key)


class Delivery(WorkerPlugin):
    """Gives a function to each worker once, also to one that joins later or is restarted."""

    def __init__(self, key: str, content: bytes) -> None:
        self.name, self.content = key, content

    def setup(self, worker: Worker) -> None:
        self.function, self.content = unpack(self.content), b""


def _call_delivered(key: str, item: Any) -> Any:
    return cast(Delivery, get_worker().plugins[key]).function(item)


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
