"""What in a scikit-learn model could name a path or code, although skops trusts all its types.

`Pipeline(memory=folder)` unpickles the files in that folder, for one. So only what is known to be
inert passes: numbers, arrays, NumPy's functions, and parameters whose text is a fixed choice.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy

_INERT = (
    *(type(None), int, float, complex, str, bytes, slice, np.generic, np.dtype, np.ufunc),
    *(np.random.RandomState, np.random.Generator),
)
# Vectorisers open the files that their rows name, and searches set other models' parameters.
_ACTIVE_MODULES = "sklearn.feature_extraction", "sklearn.model_selection"


def doubts_about(models: Iterable[Any]) -> set[str]:
    """The types and parameters in these models that need the user's trust."""
    doubts: set[str] = set()
    waiting, seen = list(models), dict[int, object]()
    while waiting:
        item = waiting.pop()
        if id(item) in seen or _is_inert(item):
            continue
        seen[id(item)], cls = item, type(item)
        if isinstance(item, dict):
            waiting += [*item, *item.values()]
        elif isinstance(item, list | tuple | set):
            waiting += item
        elif isinstance(item, np.ndarray):
            waiting += item.ravel().tolist()
        elif cls.__module__.startswith("sklearn.") and not cls.__module__.startswith(
            _ACTIVE_MODULES
        ):
            doubts.update(_free_text(item))
            waiting += getattr(item, "__dict__", {}).values()
        else:
            doubts.add(getattr(item, "__qualname__", cls.__name__))
    return doubts


def _is_inert(item: Any) -> bool:
    if isinstance(item, type):  # a dtype parameter
        return issubclass(item, np.generic) or item in (bool, int, float, str)
    if isinstance(item, np.ndarray | np.void):
        return not item.dtype.hasobject
    return isinstance(item, _INERT) or scipy.sparse.issparse(item)


def _free_text(model: Any) -> Iterator[str]:
    """The parameters that hold text which is none of the choices that their class lists."""
    cls = type(model)
    constraints = getattr(cls, "_parameter_constraints", {})
    # An ensemble hands attributes on to its members, so `memory` counts on any class.
    for name in {"memory", *getattr(cls, "_get_param_names", list)()}:
        if isinstance(value := getattr(model, "__dict__", {}).get(name), str | bytes):
            rules = (getattr(rule, "constraint", rule) for rule in constraints.get(name, ()))
            if not any(value in getattr(rule, "options", ()) for rule in rules):
                yield f"{cls.__name__}({name}=…)"
