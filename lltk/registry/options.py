"""Build a component from its options, with an error a user can act on."""

import inspect
import math
import sys
from collections.abc import Mapping
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import attrs

from lltk.components import Component
from lltk.components.base import require_trust
from lltk.core.errors import LltkError, suggest

C = TypeVar("C", bound=Component)

_DESCRIPTIONS: dict[object, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    NoneType: "none",
}


def option_fields(cls: type[Component]) -> dict[str, "attrs.Attribute[Any]"]:
    """A component class's options, by the names that users type."""
    return {field.alias: field for field in attrs.fields(cls) if field.init}


def construct(cls: type[C], options: Mapping[str, Any]) -> C:
    """`cls(**options)`, after checking the options' names and their plain types."""
    require_trust(cls, options)  # an option in a file may itself be a component's text
    fields = option_fields(cls)
    for key, value in options.items():
        if key not in fields:
            raise LltkError(f"{cls.name} has no option {key!r}. {suggest(key, fields)}")
        if not fields[key].converter and (wanted := _mismatch(value, _type_of(fields[key], cls))):
            raise LltkError(f"{cls.name}: {key} must be {wanted}, not {value!r}.")
    for key, field in fields.items():
        if field.default is attrs.NOTHING and key not in options:
            raise LltkError(f"{cls.name} needs the option {key}, as in {cls.name}:{key}=…")
    try:
        return cls(**options)
    except (TypeError, ValueError) as error:
        raise LltkError(f"{cls.name}: {error.args[0] if error.args else repr(error)}") from error


def _type_of(field: "attrs.Attribute[Any]", cls: type) -> object:
    """An option's annotation, evaluated if it is text, in the module of the class that wrote it.

    Each is evaluated alone, so that a name imported only for type checkers hides no other.
    """
    author = next((c for c in cls.__mro__ if field.name in inspect.get_annotations(c)), cls)
    names = getattr(sys.modules.get(author.__module__), "__dict__", {})
    try:
        return get_type_hints(SimpleNamespace(__annotations__={"t": field.type or Any}), names)["t"]
    except Exception:
        return Any


def _mismatch(value: object, annotation: object) -> str | None:
    """What an annotation of plain types asks for, if the value is something else."""
    union = get_origin(annotation) in (Union, UnionType)
    wanted: list[str] = []
    for choice in get_args(annotation) if union else (annotation,):
        if get_origin(choice) is Literal:
            if value in get_args(choice):
                return None
            wanted += map(repr, get_args(choice))
        elif choice not in _DESCRIPTIONS or _is_instance(value, choice):
            return None
        else:
            wanted.append(_DESCRIPTIONS[choice])
    return " or ".join(wanted)


def _is_instance(value: object, plain: object) -> bool:
    if plain is float and type(value) in (int, float):
        return math.isfinite(value)  # type: ignore[arg-type]
    return type(value) is plain
