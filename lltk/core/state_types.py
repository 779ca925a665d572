"""The types that a state file may hold, beside arrays and JSON values."""

from collections.abc import Callable
from typing import Any, TypeVar

import attrs

from lltk.core.errors import LltkError

T = TypeVar("T")


@attrs.frozen
class StateType:
    """How instances of one class become saveable values, and come back."""

    name: str
    cls: type
    dump: Callable[[Any], Any]
    restore: Callable[[Any], Any]


BY_NAME: dict[str, StateType] = {}
BY_CLASS: dict[type, StateType] = {}


def init_arguments(instance: Any) -> dict[str, Any]:
    """The arguments that would build this attrs instance again."""
    return {f.alias: getattr(instance, f.name) for f in attrs.fields(type(instance)) if f.init}


def state_type(
    name: str,
    *,
    dump: Callable[[Any], Any] | None = None,
    restore: Callable[[Any], Any] | None = None,
) -> Callable[[type[T]], type[T]]:
    """Decorate a class so that state files can hold its instances.

    Parameters
    ----------
    name
        What the files call it, for ever. The class itself may then be renamed or moved.
    dump, restore
        For a class that is not an attrs class: how an instance becomes arrays and JSON values,
        and how those become an instance again.

    Examples
    --------
    >>> @state_type("example.RunningMean")
    ... @attrs.frozen
    ... class RunningMean:
    ...     total: float = 0.0
    ...     count: int = 0
    """

    def declare(cls: type[T]) -> type[T]:
        if not (dump and restore) and not attrs.has(cls):
            raise LltkError(f"{cls.__name__} is no attrs class, so it needs dump= and restore=.")
        owner = BY_NAME[name].cls if name in BY_NAME else cls
        if (owner.__module__, owner.__qualname__) != (cls.__module__, cls.__qualname__):
            raise LltkError(f"The state type {name!r} is taken by {owner.__module__}.")
        BY_NAME[name] = BY_CLASS[cls] = StateType(
            name, cls, dump or init_arguments, restore or (lambda fields: cls(**fields))
        )
        return cls

    return declare
