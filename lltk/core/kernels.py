"""Compile numeric loops with numba, on first use, so that importing them costs nothing."""

import logging
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

log = logging.getLogger(__name__)

# Reordering sums lets loops vectorise. NaN keeps its meaning: it marks a missing label.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class Kernel(Generic[P, R]):
    """A function that is compiled when first called. `python` is the function as written."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.python = function
        update_wrapper(self, function)

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    else:
        __call__ = property(attrgetter("_compiled"))  # a call then passes through no Python frame

    def __reduce__(self) -> str | tuple[Any, ...]:
        importable = self.python.__module__ != "__main__" and "<" not in self.python.__qualname__
        return self.python.__qualname__ if importable else (Kernel, (self.python,))

    @cached_property
    def _compiled(self) -> Callable[P, R]:
        import numba

        _announce_compilation()
        options = {"fastmath": _FAST_MATH, "error_model": "numpy", "nogil": True}
        compiled: Callable[P, R]
        try:
            compiled = numba.njit(cache=True, **options)(self.python)
        except RuntimeError:  # no writable folder for the cache
            compiled = numba.njit(**options)(self.python)
        if compiled is not self.python:  # NUMBA_DISABLE_JIT leaves it as it is
            _recompile_if_cache_is_damaged(compiled)
        return compiled

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        import numba

        return numba.typeof(self._compiled)


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Decorate a loop to have numba compile it on first use, and cache it on disk if possible.

    Kernels that call each other belong in one file: the cache misses changes in other files.
    """
    return Kernel(function)


def _recompile_if_cache_is_damaged(dispatcher: Any) -> None:
    """numba unpickles its cache files unchecked, and a crash or a full disk can cut one short."""
    from numba.core.errors import NumbaError

    load_or_compile = dispatcher.compile

    def compile(signature: object) -> object:
        try:
            return load_or_compile(signature)
        except NumbaError:  # the function itself is at fault
            raise
        except Exception:
            dispatcher.compile = load_or_compile  # a second failure is real
            dispatcher.recompile()  # this empties the cache's index
            return load_or_compile(signature)

    dispatcher.compile = compile


@cache
def _announce_compilation() -> None:
    """Log one line the first time that the cache does not have a kernel."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                log.info("Compiling the numeric loops. Later runs reuse them.")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())
