"""Turn the pickles of format 1 into plain nodes, so that they need none of the old classes.

They name classes by module, and `pickle` builds them before the engine has a say. So when one
names a module that is gone, every name in `old_names.json` is given something to build: today's
class if there is one, and otherwise a stand-in. Either keeps the old fields for `content_of`.
"""

import json
import pickle
import pkgutil
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from importlib.resources import files
from io import BytesIO
from types import ModuleType
from typing import Any

import attrs
import numpy as np

from lltk.core.errors import LltkError
from lltk.core.nodes import Node
from lltk.core.state_types import BY_NAME, StateType
from lltk.registry.lookup import find, plugins
from lltk.state.codec import decode
from lltk.state.upgrading import Walk, upgrade

# Pickles hold these fields and all private ones, which were derived and which no file holds.
_CACHES = {
    "lltk.Calibrator": "warned",
    "lltk.WideGaussian": "last_pass",
    "lltk_basics.CountPosterior": "last_pass",
    "lltk_basics.Posterior": "last_pass",
    "lltk_ewa.Hedge": "weights",
}
_HOLDER = "lltk.Holder"  # the node of a user's object that holds some of lltk's
_saved_names: dict[type, str] = {}  # of the classes that old names stand for
_old_fields: dict[int, tuple[object, dict[str, Any]]] = {}  # of objects that cannot hold them


def content_of(pickled: dict[str, Any]) -> dict[str, Any]:
    """The content of an engine that was pickled in format 1: as a document, or as it stood."""
    if "document" not in pickled:
        content = {key: pickled[f"_{key}"] for key in ("settings", "life", "ledgers")}
        return upgrade(_nodes(content), 1, {})
    foreign = _nodes(pickled["foreign"])
    return dict(decode(pickled["document"], BytesIO(pickled["data"]), 1, foreign=foreign))


def spec_of(module: str) -> ModuleSpec | None:
    """How to import a module that is gone, if an old pickle may name it."""
    known = any(f"{old}.".startswith(f"{module}.") for old in _old_names())
    return ModuleSpec(module, _NameRestorer(), is_package=True) if known else None


def _nodes(value: Any) -> Any:
    """`value` with a node for each of lltk's objects, even inside an object of the user's."""
    import cloudpickle

    _NameRestorer.restore()

    def convert(item: Any) -> Any:
        if name := _saved_names.get(type(item)):
            fields = {key: v for key, v in _fields(item).items() if not key.startswith("_")}
            return Node(name, walk(fields)).without(_CACHES.get(name, ""))
        if isinstance(item, np.ndarray | np.generic):
            return item if isinstance(item, np.ndarray) else item.item()
        parts: list[Any] = []

        class Extractor(cloudpickle.Pickler):  # type: ignore[misc]
            def persistent_id(self, part: object) -> int | None:
                if type(part) not in _saved_names:
                    return None
                parts.append(walk(part))
                return len(parts) - 1

        Extractor(shell := BytesIO()).dump(item)
        return Node(_HOLDER, {"shell": shell, "parts": parts}) if parts else item

    walk = Walk(convert, object)
    return walk(value)


def _refill(fields: dict[str, Any]) -> Any:
    """An object of the user's, around today's objects for the old ones that it held."""

    class Filler(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return fields["parts"][place]

    # No file can hold a BytesIO, so only `_nodes` can get anything unpickled here.
    return Filler(BytesIO(BytesIO.getvalue(fields["shell"]))).load()


def _fields(item: Any) -> dict[str, Any]:
    if id(item) in _old_fields:
        return _old_fields.pop(id(item))[1]
    if not attrs.has(type(item)):
        return dict(vars(item))
    names = attrs.fields_dict(type(item))
    return {name: getattr(item, name) for name in names if hasattr(item, name)}


class _NameRestorer(Loader):
    """Importing any module that is gone restores all old names, as those that remain lack some."""

    restored = False

    def exec_module(self, module: ModuleType) -> None:
        self.restore()

    @classmethod
    def restore(cls) -> None:
        if cls.restored:
            return
        cls.restored = True
        plugins()  # importing the plugins declares their types
        for module, names in _old_names().items():
            namespace = vars(import_module(module))
            for name, saved in names.items():
                found = namespace.setdefault(name, _successor(saved) or type(name, (), {}))
                if not saved.startswith("="):
                    _saved_names[found] = saved
        for found in filter(attrs.has, _saved_names):
            _keep_old_fields(found)


def _successor(saved: str) -> Any:
    """Today's class of a state type or component, or the object at the path after an `=`."""
    with suppress(LltkError, LookupError, ImportError, AttributeError):
        if saved.startswith("="):
            return pkgutil.resolve_name(saved[1:])
        cls = find(*saved.split(":")) if ":" in saved else BY_NAME[saved].cls
        return cls if attrs.has(cls) else None
    return None


def _keep_old_fields(cls: Any) -> None:
    """attrs drops the fields that a class no longer has, and leaves its new ones unset."""
    fields, usual = attrs.fields_dict(cls), vars(cls).get("__setstate__")
    if usual is None:
        return

    def restore(self: Any, state: dict[str, Any]) -> None:
        if not isinstance(state, dict) or state.keys() == fields.keys():
            usual(self, state)
            return
        _old_fields[id(self)] = self, state
        for name, field in fields.items():
            value = state.get(name, field.default)
            if value is not attrs.NOTHING and not isinstance(value, attrs.Factory):  # type: ignore[arg-type]
                object.__setattr__(self, name, value)

    cls.__setstate__ = restore


@cache
def _old_names() -> dict[str, dict[str, str]]:
    """For each old module and each name in it, what a state file called that class."""
    return dict(json.loads((files(__package__) / "old_names.json").read_text("utf-8")))


BY_NAME[_HOLDER] = StateType(_HOLDER, object, vars, _refill)
