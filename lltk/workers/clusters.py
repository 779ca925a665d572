"""Workers on a Dask cluster. Importing this module needs the `dask` extra."""

# mypy: allow-untyped-calls

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar, cast

from dask import bag
from distributed import Client, Worker, WorkerPlugin, get_worker
from distributed.comm.addressing import resolve_address

from lltk.core.errors import LltkError, cause
from lltk.workers.parcels import Unsendable, pack, unpack
from lltk.workers.pools import Pool, Submit, ThreadPool, reraise

log = logging.getLogger(__name__)

T = TypeVar("T")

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

    _tries_again = False

    def __init__(self, client: Client) -> None:
        super().__init__(client.get_executor(pure=False, retries=1).submit)
        self._client, self.count = client, max(sum(client.nthreads().values()), 1)

    def sees(self, path: Path) -> bool:
        return next(self.map(os.path.exists, [path]))

    def shuffle(
        self,
        split: Callable[[Any], list[tuple[int, Any]]],
        items: Sequence[Any],
        join: Callable[[list[Any]], T],
        shown: Callable[[Collection[Any]], Iterable[Any]],
    ) -> list[T]:
        """`split` items into numbered pieces, and `join` those of each number, in rising order.

        This is the shuffle of a bag, of which a death costs only what that worker held. Dask's
        peer-to-peer shuffle would start again, and needs pandas and pyarrow. Its steps are `shown`.
        """
        pieces = bag.from_sequence(items, partition_size=1).map(split).flatten()
        joined = pieces.groupby(itemgetter(0), shuffle="tasks").starmap(partial(_joined, join))
        steps = self._client.compute(joined.to_delayed(), retries=1)
        try:
            found = dict(
                own for _, step in zip(shown(steps), steps, strict=True) for own in step.result()
            )
        except Exception as error:
            reraise(error)
        return [found[number] for number in sorted(found)]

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


def _joined(join: Callable[[list[Any]], T], number: int, pieces: Any) -> tuple[int, T]:
    return number, join([piece for _, piece in pieces])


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
