"""Components on their way to another process, where they may be unknown."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any, Generic, TypeVar

import cloudpickle

from lltk.components import Component
from lltk.core.errors import LltkError, cause
from lltk.registry import lookup as registry

T = TypeVar("T")

_ADVICE = "Install it on every worker as a plugin, or compare without workers."


class Parcel(Generic[T]):
    """A value that is pickled apart from its container, so that its troubles stay its own.

    A worker imports its classes if it can. Otherwise it gets their code, as it always does for
    the classes of a notebook or a script, and here also for the modules of any
    `classes` that no installed plugin offers.
    """

    def __init__(self, value: T, classes: Iterable[type]) -> None:
        installed = {cls for plugin in registry.plugins() for cls in plugin.components}
        installed -= set(registered_here())
        self._value: tuple[T] | None = (value,)
        self._modules = {cls.__module__ for cls in classes if cls not in installed}
        self._forms: list[bytes] = []
        self._trouble = ""

    def __getstate__(self) -> dict[str, Any]:
        forms, trouble = [], ""
        for modules in [set(), self._modules] if self._modules else [set()]:
            try:
                forms.append(_pickled(self._value, modules))
            except Exception as error:
                trouble = trouble or f"It cannot be sent to a worker ({cause(error)})."
        return {**vars(self), "_value": None, "_forms": forms, "_trouble": trouble}

    def open(self) -> T:
        """The value, or an error that says why it did not arrive."""
        trouble = self._trouble
        for form in self._forms:
            if self._value is None:
                try:
                    self._value = cloudpickle.loads(form)
                except Exception as error:
                    trouble = f"A worker cannot load it ({cause(error)})."
        if self._value is None:
            raise LltkError(f"{trouble} {_ADVICE}")
        return self._value[0]


def _pickled(value: object, modules: set[str]) -> bytes:
    with ExitStack() as undo:
        for name in (modules & set(sys.modules)) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return bytes(cloudpickle.dumps(value))


def registered_here() -> list[type[Component]]:
    """The components that `lltk.register` added, which no other process knows by name."""
    return [cls for plugin in registry._registered.values() for cls in plugin.components]


_adopted: dict[tuple[str, str], type[Component]] = {}


def adopt(parcels: Iterable[Parcel[type[Component]]]) -> None:
    """Register the caller's components in a worker, in place of an earlier caller's versions."""
    for parcel in parcels:
        with suppress(LltkError):  # a pair that needs it will say so
            cls = parcel.open()
            if earlier := _adopted.pop((cls.kind, cls.name), None):
                registry.unregister(earlier)
            if all(known.name != cls.name for _, known in registry.offers(cls.kind)):
                _adopted[cls.kind, cls.name] = registry.register(cls)
