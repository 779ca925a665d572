"""The protocol of a bound calculator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from lltk.components.base import Component
from lltk.components.metas import Step
from lltk.core.errors import UnmetNeed
from lltk.core.records import Guarantee, Record
from lltk.core.tasks import Task

if TYPE_CHECKING:
    from lltk.components.context import Context


class Bound(Component, ABC):
    """Turns a run's record into a guarantee.

    Where an assumption fails, raise `UnmetNeed` with the reason, from `check`, `observe` or
    `evaluate`. After the first two, the bound is never called again by that engine.
    """

    kind = "bound"

    def observe(self, task: Task | None, step: Step, ctx: Context) -> Mapping[str, Any]:
        """Small, saveable facts about a visit, while its rows exist. An oracle's task is None.

        `task` and `step.scores` are the meta-updater's own: encoded, and with no row left out.
        """
        return {}

    @abstractmethod
    def evaluate(self, record: Record, ctx: Context) -> Guarantee:
        """The guarantee for all visits so far."""

    def accumulate(self, total: Any, step: Step, ctx: Context) -> Any:
        """Where single visits leave no facts, as in time: return a small, saveable total instead.

        `total` is what this returned for the batch before, or None. `step` is `learn_batch`'s.
        """
        raise UnmetNeed("It is proved for tasks that come one at a time, and not for periods.")

    def evaluate_total(self, total: Any, ctx: Context) -> Guarantee:
        """The guarantee for all batches so far, from what `accumulate` returned last."""
        raise NotImplementedError
