"""Keep linear algebra on one thread, since sums that are shared out end in other bits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any


@contextmanager
def one_thread() -> Iterator[None]:
    """A context in which BLAS uses one thread. It is quick enough for a single row."""
    changed = [(blas, count) for blas in _libraries() if (count := blas.num_threads) != 1]
    try:
        for blas, _ in changed:
            blas.set_num_threads(1)
        yield
    finally:
        for blas, count in changed:
            blas.set_num_threads(count)


@cache
def _libraries() -> Any:
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # as the command sets it
        import_module("scipy.linalg")  # it has a BLAS of its own, which must be loaded to be found
    controller = import_module("threadpoolctl").ThreadpoolController()
    return controller.select(user_api="blas").lib_controllers
