"""Rows that a component keeps, and that must not travel with its model."""

from __future__ import annotations

from typing import Any

import attrs

from lltk.core.arrays import Array
from lltk.core.state_types import state_type


@state_type("lltk.PrivateRows", dump=lambda _: {}, restore=lambda _: PrivateRows())
@attrs.frozen(eq=False)
class PrivateRows:
    """Some `arrays` in a component's state, which neither a state file nor a pickle holds.

    They are saved beside the state, in `STATE.rows`, and must not be changed in place. A component
    may find them gone, and must then go on without them.
    """

    arrays: tuple[Array, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return PrivateRows, ()

    def __deepcopy__(self, _: object) -> PrivateRows:
        return self
