"""Turn state into JSON and raw array bytes, and back, with no pickle.

A value is a JSON scalar or list, or an object with one tag. Arrays, declared types and components
stand once, in a table, and are referred to by their place in it, so shared parts stay shared.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from lltk.components import Component
from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.foreign import Foreign
from lltk.core.nodes import Node
from lltk.core.private_rows import PrivateRows
from lltk.core.state_types import BY_CLASS, init_arguments
from lltk.registry.loading import KINDS
from lltk.registry.lookup import installed_packages, offers, plugins
from lltk.state.folder import Samples
from lltk.state.upgrading import FORMAT, construct, only_scalars, upgrade

_ARRAY_KINDS = "biufmMUS"  # booleans, numbers, times and text: nothing that holds a Python object


class Pieces(list[Array]):
    """Vectors that are saved end to end, and come back as one. They are joined only as written."""


def encode(
    value: Any,
    foreign: list[Any] | None = None,
    *,
    models: list[Any] | None = None,
    samples: Samples | None = None,
) -> tuple[dict[str, Any], Iterator[memoryview]]:
    """A JSON document, and the bytes of the arrays that it describes, in order.

    Given a list `foreign`, any object that lltk and the installed plugins do not declare is put
    there, for the caller to keep. Without one, an object that cannot be saved is refused.
    A list `models` takes only the objects that are marked as `Foreign`. `PrivateRows` go to
    `samples`, and are otherwise left out.
    """
    writer = _Writer(foreign, models, samples)
    root = writer.value(value)
    joined = (np.concatenate(own).data if type(own) is Pieces else own for own in writer.buffers)
    return {"table": writer.table, "root": root}, joined


def decode(
    document: dict[str, Any],
    data: BinaryIO,
    format: int,
    *,
    foreign: Sequence[Any] = (),
    models: Sequence[Any] = (),
    samples: Samples | None = None,
) -> Any:
    """The value that `encode` was given, with each array read straight from `data`.

    A document of an older `format` is decoded into plain nodes, and goes through the migrations.
    """
    plugins()  # importing the plugins declares their types
    reader = _Reader(data, foreign, models, samples, old=format < FORMAT)
    for entry in document["table"]:
        reader.table.append(reader.entry(entry))
    root = reader.value(document["root"])
    return upgrade(root, format, reader.owners) if format < FORMAT else root


class _Writer:
    def __init__(
        self, foreign: list[Any] | None, models: list[Any] | None, samples: Samples | None
    ) -> None:
        self._foreign, self._models, self._samples = foreign, models, samples
        self._installed = installed_packages() if foreign is not None else set()
        self.table: list[dict[str, Any]] = []
        self.buffers: list[Any] = []
        self._places: dict[int, tuple[int, object]] = {}  # holds each object, so ids stay unique

    def value(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, np.bool_ | np.number | np.str_):
            return self.value(value.item())
        if kind is list:
            return value.copy() if only_scalars(value) else [self.value(item) for item in value]
        if kind is dict:
            if {str}.issuperset(map(type, value)):
                return {"dict": dict(zip(value, self.value(list(value.values())), strict=True))}
            return {"pairs": [[self.value(key), self.value(item)] for key, item in value.items()]}
        if kind is Foreign and (self._models is None or value.model is None):
            return self.value(value.model)
        if id(value) not in self._places:
            entry = self._entry(value)
            self._places[id(value)] = len(self.table), value
            self.table.append(entry)
        return {"at": self._places[id(value)][0]}

    def _entry(self, value: Any) -> dict[str, Any]:
        if type(value) is tuple:
            return {"tuple": self.value(list(value))}
        if type(value) is np.ndarray and value.dtype.kind in _ARRAY_KINDS:
            order = "F" if value.flags.fnc else "C"
            self.buffers.append(_bytes_of(value, order))
            return {"array": value.dtype.str, "shape": value.shape, "order": order}
        if type(value) is Pieces:
            self.buffers.append(value)
            return {"array": value[0].dtype.str, "shape": [sum(map(len, value))], "order": "C"}
        if type(value) is PrivateRows and value.arrays and self._samples:
            return {"sample": self._samples.keep(value)}
        if type(value) is Foreign and self._models is not None:
            self._models.append(value.model)
            return {"model": len(self._models) - 1}
        if self._foreign is not None and not self._has_lasting_name(type(value)):
            self._foreign.append(value)
            return {"foreign": len(self._foreign) - 1}
        if declared := BY_CLASS.get(type(value)):
            return {"type": declared.name, "fields": self.value(declared.dump(value))}
        if isinstance(value, Component):
            return self._component(value)
        raise LltkError(
            f"a {type(value).__module__}.{type(value).__qualname__} cannot be saved safely. State "
            "and options may hold arrays, JSON values and classes declared with lltk.state_type"
        )

    def _has_lasting_name(self, cls: type) -> bool:
        if cls.__module__.partition(".")[0] not in self._installed:
            return False
        offered = issubclass(cls, Component) and any(cls is other for _, other in offers(cls.kind))
        return offered or cls in BY_CLASS

    def _component(self, component: Component) -> dict[str, Any]:
        title = f"the {KINDS[component.kind].title} {component.name}"
        if not component.saveable and self._foreign is None:
            raise LltkError(f"{title} cannot be saved safely, as arrays and JSON alone")
        owners = [plugin.name for plugin, cls in offers(component.kind) if cls is type(component)]
        if not owners:
            raise LltkError(f"{title} cannot be saved until it is registered: see lltk.register")
        pickling = self._foreign is not None
        options = init_arguments(component) if pickling else dict(component.saved_options())
        return {
            "component": component.kind,
            "name": component.name,
            "plugin": owners[0],
            "options": self.value(options),
        }


class _Reader:
    def __init__(
        self,
        data: BinaryIO,
        foreign: Sequence[Any],
        models: Sequence[Any],
        samples: Samples | None,
        *,
        old: bool,
    ) -> None:
        self._data, self._foreign, self._models, self._old = data, foreign, models, old
        self._samples = samples
        self.table: list[Any] = []
        self.owners: dict[str, str] = {}

    def value(self, node: Any) -> Any:
        if type(node) is list:
            return node if only_scalars(node) else [self.value(item) for item in node]
        if type(node) is not dict:
            return node
        if "at" in node:
            return self.table[node["at"]]
        if "dict" in node:
            return dict(zip(node["dict"], self.value(list(node["dict"].values())), strict=True))
        if "pairs" in node:
            return {self.value(key): self.value(item) for key, item in node["pairs"]}
        return float(node["float"])

    def entry(self, entry: dict[str, Any]) -> Any:
        if "tuple" in entry:
            return tuple(self.value(entry["tuple"]))
        if "array" in entry:
            return self._array(np.dtype(entry["array"]), entry["shape"], entry["order"])
        if "foreign" in entry:
            return self._foreign[entry["foreign"]]
        if "sample" in entry:
            return self._samples.fetch(entry["sample"]) if self._samples else PrivateRows()
        if "model" in entry:
            return self._models[entry["model"]]
        if "component" in entry:
            name, fields = f"{entry['component']}:{entry['name']}", self.value(entry["options"])
            self.owners[name] = entry["plugin"]
        else:
            name, fields = entry["type"], self.value(entry["fields"])
        return Node(name, fields) if self._old else construct(name, fields, self.owners.get(name))

    def _array(self, dtype: np.dtype[Any], shape: list[int], order: Any) -> Any:
        if dtype.kind not in _ARRAY_KINDS:
            raise ValueError(f"an array of type {dtype}")
        array = np.empty(shape, dtype, order)
        if self._data.readinto(_bytes_of(array, order)) != array.nbytes:  # type: ignore[attr-defined]
            raise ValueError("an array is cut short")
        return array


def _bytes_of(array: Any, order: str) -> memoryview:
    """An array's own memory, or a copy if its items are not side by side."""
    return memoryview(array.ravel(order).view(np.uint8))
