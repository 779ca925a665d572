"""Pickled engines. They name lltk's classes as a state file does, so no move can break them.

The first release's pickles name each class by the module that it was then in. When Python fails to
import such a module, `MovedModules` puts back every old name that `first_release.json` lists.
"""

import json
import pkgutil
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.resources import files
from types import ModuleType
from typing import Any

from lltk.core.state_types import BY_NAME
from lltk.registry.lookup import find, plugins
from lltk.state.codec import decode, encode


def to_pickle(content: dict[str, Any]) -> dict[str, Any]:
    """An engine's content as JSON, bytes, and the other libraries' objects that it holds."""
    foreign: list[Any] = []
    document, buffers = encode(content, foreign)
    return {"document": document, "data": b"".join(buffers), "foreign": foreign}


def from_pickle(pickled: dict[str, Any]) -> dict[str, Any]:
    """The content that `to_pickle` was given, or that an engine of the first release held."""
    if "_life" in pickled:  # building its objects again gives them the fields added since
        pickled = to_pickle({key: pickled[f"_{key}"] for key in ("settings", "life", "ledgers")})
    return dict(decode(pickled["document"], memoryview(pickled["data"]), pickled["foreign"]))


class MovedModules(MetaPathFinder, Loader):
    """The last finder on `sys.meta_path`. It serves the first release's modules that are gone."""

    def __init__(self) -> None:
        self._restored = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        known = name.startswith("lltk") and name in _old_names()
        return ModuleSpec(name, self, is_package=True) if known else None

    def exec_module(self, module: ModuleType) -> None:
        if self._restored:
            return
        self._restored = True
        plugins()  # importing the plugins declares their types
        # A module that is still there may have lost a name too, so all are restored at once.
        for old_module, names in _old_names().items():
            namespace = vars(import_module(old_module))
            for old_name, successor in names.items():
                namespace.setdefault(old_name, _resolve(*successor.split()))


@cache
def _old_names() -> dict[str, dict[str, str]]:
    """For each old module and name in it, the kind and the lasting name of its successor."""
    return dict(json.loads((files(__package__) / "first_release.json").read_text("utf-8")))


def _resolve(kind: str, name: str) -> object:
    if kind == "type":
        return BY_NAME[name].cls
    return pkgutil.resolve_name(name) if kind == "object" else find(kind, name)


sys.meta_path.append(MovedModules())
