"""What all components have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import attrs
import numpy as np

from lltk.core.arrays import Array
from lltk.core.errors import LltkError, UnmetNeed
from lltk.core.foreign import TRUST_ADVICE, is_untrusted
from lltk.core.losses import Family, Loss
from lltk.core.specs import format_spec
from lltk.core.state_types import init_arguments

if TYPE_CHECKING:
    from lltk.components.context import Context

_TARGETS = {
    "real": "numbers",
    "binary": "two classes",
    "count": "counts",
    "categorical": "many classes",
}


@attrs.frozen(eq=False)
class Component:
    """A named set of options. The first line of a subclass's docstring is its help."""

    kind: ClassVar[str]
    name: ClassVar[str]
    """What users type to choose it. It defaults to the class's name in lower case."""
    losses: ClassVar[tuple[str, ...] | None] = None
    """The names of the losses that it works with, or None for all those of its `families`."""
    families: ClassVar[tuple[Family, ...]] = ("real", "binary")
    """The kinds of target that it handles. Add "count" to opt in.

    Many classes need no declaration, as the engine learns them two at a time.
    """

    saveable: ClassVar[bool] = True
    """False where no state file may hold it. It is then never built from one."""
    example_runs: ClassVar[tuple[Mapping[str, Any], ...]] = ()
    """Runs for `lltk check` to try too. Each may name a meta, learner, ground or loss."""
    exemptions: ClassVar[Mapping[str, str]] = {}
    """The checks of `lltk check` that it is excused from, each with the reason."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        if "__eq__" not in vars(cls):  # with eq=False, a parent's would miss the new options
            cls.__eq__ = Component.__eq__  # type: ignore[method-assign]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            same_option(getattr(self, field.name), getattr(other, field.name))
            for field in attrs.fields(type(self))
            if field.init
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __str__(self) -> str:
        changed = {
            field.alias: value
            for field in attrs.fields(type(self))
            if field.init and not _is_default(value := getattr(self, field.name), field)
        }
        return format_spec(self.name, changed)

    @classmethod
    def wrap(cls, foreign: object) -> Self | None:
        """This component around another library's object, if it is an adapter for that object."""
        return None

    def saved_options(self) -> Mapping[str, Any]:
        """Its options as a state file holds them. An adapter puts a `Foreign` around its model."""
        return init_arguments(self)

    @classmethod
    def imports(cls, options: Mapping[str, Any]) -> bool:
        """Whether building it would import what these options name. A file then needs trust."""
        return False

    def check(self, ctx: Context) -> None:
        """Raise `UnmetNeed` unless it can work in this context. Overrides call this one too."""
        if self.losses is not None and ctx.loss.name not in self.losses:
            raise UnmetNeed(
                f"{self.name} needs the {' or '.join(self.losses)} loss, not {ctx.loss.name}."
            )
        require_family(self, ctx.loss)


def require_trust(cls: type[Component], options: Mapping[str, Any]) -> None:
    """Refuse to build a component from an untrusted file, if that could run any code."""
    if is_untrusted() and (not cls.saveable or cls.imports(options)):
        raise LltkError(
            f"it gives {cls.name} options that may name code to import, and such a component is "
            f"never built from a file unasked. {TRUST_ADVICE}"
        )


def has_family(component: Component, loss: Loss) -> bool:
    """Whether a component has opted in to a loss's kind of target, or names the loss itself."""
    return loss.family in component.families or loss.name in (component.losses or ())


def require_family(component: Component, loss: Loss) -> None:
    """Raise `UnmetNeed` unless `has_family`. A component's own `check` cannot waive this."""
    if not has_family(component, loss):
        handled = " and ".join(_TARGETS.get(family, family) for family in component.families)
        raise UnmetNeed(
            f"{component.name} is for {handled}, and the {loss.name} loss is for "
            f"{_TARGETS[loss.family]}."
        )


def _is_default(value: object, field: attrs.Attribute[object]) -> bool:
    return type(value) is type(field.default) and same_option(value, field.default)


def same_option(first: Any, second: Any) -> bool:
    """Equality of options, which may be arrays. Values that cannot be compared differ."""
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    try:
        return first is second or bool(first == second)
    except ValueError:  # arrays inside a container
        return False


def one_per_row(values: Any, rows: int, source: str, what: str = "scores") -> Array:
    """The values that `source` returned, as floats. Any shape but (rows,) is refused."""
    array = np.asarray(values, dtype=np.float64)
    if array.shape != (rows,):
        raise LltkError(
            f"{source} returned {what} of shape {array.shape} for {rows} rows. "
            f"It must return one number for each row, in the shape ({rows},)."
        )
    return array
