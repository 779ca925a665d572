"""Send a function to another process, with the components that the caller has registered."""

import pickle
import secrets
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any, Generic, TypeVar

import cloudpickle

from lltk.components import Component
from lltk.core.errors import LltkError, cause
from lltk.registry import lookup as registry

T = TypeVar("T")

_ADVICE = "Install it on every worker as a plugin, or do without workers."
_adopted: dict[tuple[str, str], type[Component]] = {}  # by kind and name


class Unsendable(LltkError):
    """A function, or something that it holds, cannot be taken to the workers."""


def pack(function: Callable[[Any], Any]) -> tuple[str, bytes]:
    """A unique key for a function, and its pickle, which has all that it holds."""
    classes = [Pickled(cls, [cls]) for cls in registry.registered_classes()]
    try:
        content = pickle.dumps((classes, cloudpickle.dumps(function)), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        raise Unsendable(f"The tasks cannot be sent to workers ({cause(error)}).") from None
    return f"lltk-{secrets.token_hex(8)}", content


def unpack(content: bytes) -> Any:
    """The function that `pack` was given. The caller's components replace an earlier caller's."""
    classes, function = pickle.loads(content)
    for pickled in classes:
        with suppress(LltkError):  # whatever needs it will say so
            cls = pickled.load()
            if earlier := _adopted.pop((cls.kind, cls.name), None):
                registry.unregister(earlier)
            if all(known.name != cls.name for _, known in registry.offers(cls.kind)):
                _adopted[cls.kind, cls.name] = registry.register(cls)
    try:
        return pickle.loads(function)
    except Exception as error:
        raise Unsendable(f"A worker cannot load its work ({cause(error)}).") from None


class Pickled(Generic[T]):
    """A value that is pickled apart from its container, so that a failure affects only itself.

    It is pickled twice: by reference, and with the code of each module of `classes` that no
    installed plugin offers. A worker uses the first that it can load.
    """

    def __init__(self, value: T, classes: Iterable[type]) -> None:
        installed = {cls for plugin in registry.plugins() for cls in plugin.components}
        installed -= set(registry.registered_classes())
        self._value: tuple[T] | None = (value,)
        self._modules = {cls.__module__ for cls in classes if cls not in installed}
        self._pickles: list[bytes] = []
        self._error = ""

    def __getstate__(self) -> dict[str, Any]:
        pickles, message = [], ""
        for modules in [set(), self._modules] if self._modules else [set()]:
            try:
                pickles.append(_pickled(self._value, modules))
            except Exception as error:
                message = message or f"It cannot be sent to a worker ({cause(error)})."
        return {**vars(self), "_value": None, "_pickles": pickles, "_error": message}

    def load(self) -> T:
        """The value, or an error that says why it did not arrive."""
        if self._value:
            return self._value[0]
        message = self._error
        for data in self._pickles:
            try:
                self._value = cloudpickle.loads(data)
                return self.load()
            except Exception as error:
                message = f"A worker cannot load it ({cause(error)})."
        raise LltkError(f"{message} {_ADVICE}")


def _pickled(value: object, modules: set[str]) -> bytes:
    with ExitStack() as undo:
        for name in (modules & set(sys.modules)) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(value))
