"""The protocol of a meta-updater that certifies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

if TYPE_CHECKING:
    from lltk.components.context import Context
    from lltk.components.metas import Step
    from lltk.components.oracles import Oracle


@runtime_checkable
class Certifier(Protocol):
    """A meta-updater that buys labels until it can prove a predictor good.

    It needs only `certify`. It may also define these:

    `resources(state, facts)`
        Counts of what `certify` can draw on, such as base hypotheses. A run visits an uncertified
        task once more if any count has grown since it failed.
    `for_tasks(count)`
        Itself, with any default that depends on knowing how many tasks the first table has.
    """

    def certify(self, state: Any, memory: Any, oracle: Oracle, ctx: Context) -> Step:
        """Ask the oracle for labels until the task is certified, or say why it is not."""


def certifies(meta: object) -> bool:
    """Whether a meta-updater is a `Certifier`."""
    return isinstance(meta, Certifier)


def resources(meta: Any, state: Any, facts: Mapping[str, Any]) -> Mapping[str, int]:
    """A certifier's `resources`, if it counts any."""
    counts: Mapping[str, int] = meta.resources(state, facts) if hasattr(meta, "resources") else {}
    return counts
