"""Compile numeric loops with numba, on first use, so that importing them costs nothing."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial, update_wrapper
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast, overload

P = ParamSpec("P")
R = TypeVar("R")

log = logging.getLogger(__name__)

# Reordering sums lets loops vectorise. NaN keeps its meaning: it marks a missing label.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_DEFAULTS = {
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "nogil": True,
    "no_cfunc_wrapper": True,
}


class Kernel(Generic[P, R]):
    """A function that is compiled when first called. `python` is the function as written."""

    def __init__(self, function: Callable[P, R], options: dict[str, Any]) -> None:
        # numba reads `py_func` and `targetoptions` to inline one kernel in another.
        self.python = self.py_func = function
        self.targetoptions = options
        update_wrapper(self, function)

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    else:
        __call__ = property(attrgetter("_compiled"))  # a call then passes through no Python frame

    def __reduce__(self) -> str | tuple[Any, ...]:
        importable = self.python.__module__ != "__main__" and "<" not in self.python.__qualname__
        parts = self.python, self.targetoptions
        return self.python.__qualname__ if importable else (Kernel, parts)

    @cached_property
    def _compiled(self) -> Callable[P, R]:
        import numba

        _announce_compilation()
        compiled: Any = numba.njit(**self.targetoptions)(self.python)
        if compiled is not self.python:  # NUMBA_DISABLE_JIT leaves it as it is
            from lltk.core.kernel_cache import KernelCache

            with suppress(RuntimeError, OSError):  # no writable folder, or no source file
                compiled._cache = KernelCache(self.python)
        return cast("Callable[P, R]", compiled)

    @cached_property
    def _inner(self) -> Any:
        """The version that other kernels call. Python cannot, so it is quicker to compile."""
        import numba

        # A second copy could be optimised otherwise, and a first run would then round otherwise.
        inner = {"no_cpython_wrapper": True, "forceinline": True}
        return numba.njit(**self.targetoptions, **inner)(self.python)

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        import numba

        return numba.typeof(self._inner)


@overload
def kernel(function: Callable[P, R], /) -> Kernel[P, R]: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[P, R]], Kernel[P, R]]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Decorate a loop to have numba compile it on first use, and cache it on disk if possible.

    A kernel may call any kernel of its own package or of the core. It is compiled again when a
    file that holds one of those changes.

    Parameters
    ----------
    options
        Any of `numba.njit`'s, as in `@kernel(inline="always")`. By default a kernel releases the
        GIL, may reorder sums, and divides by zero as NumPy does.
    """
    decorate = partial(Kernel, options=_DEFAULTS | options)
    return decorate if function is None else decorate(function)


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
