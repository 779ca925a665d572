"""Apply every registered bound to an engine's visits. A broken bound spoils only itself."""

import math
import traceback
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from lltk.components import Bound, Step
from lltk.components.base import require_family
from lltk.components.context import Context
from lltk.core.errors import LltkError, UnmetNeed, cause
from lltk.core.records import BOUND_FAILED, Guarantee, Record, Result
from lltk.core.results import Tally
from lltk.core.tasks import Task
from lltk.registry.lookup import build, offers
from lltk.state.codec import encode
from lltk.state.engine_state import EngineState

_KEY = 2**31 + 1  # bounds draw from a random stream apart from the meta-updater's


class BoundMonitor:
    """The bounds that watch one engine: it shows them each visit, and asks for their guarantees."""

    def __init__(self, state: EngineState) -> None:
        self._state = state
        specs: dict[str, object] = {cls.name: cls.name for _, cls in offers("bound")}
        if state.bounds is not None:
            specs = {bound.name: bound for bound in state.bounds}
        self._names = list(specs)
        self._bounds: dict[str, Bound] = {}
        self._unusable: dict[str, str] = {}
        ctx = state.context(state.model)
        for name, spec in specs.items():
            try:
                bound = build("bound", spec)
                require_family(bound, ctx.loss)
                bound.check(ctx)
                self._bounds[name] = bound
            except Exception as error:
                self._unusable[name] = _reason(error)
        self._observers, self._accumulators = {}, {}
        for name, bound in self._bounds.items():
            observes = type(bound).observe is not Bound.observe
            accumulates = type(bound).accumulate is not Bound.accumulate
            if state.timeline or (ctx.meta.batched and accumulates and not observes):
                self._accumulators[name] = bound
            elif observes:
                self._observers[name] = bound

    @property
    def watching(self) -> set[str]:
        """The bounds that must still see every visit."""
        return self._observers.keys() - self._state.excused.keys()

    def observe(
        self, task: Task | None, step: Step, ctx: Context, besides: Container[str] = ()
    ) -> tuple[dict[str, Mapping[str, Any]], dict[str, str]]:
        """Each bound's facts about a visit, and the reason of each that now stops applying."""
        observed, excused = {}, {}
        for name, bound in self._observers.items():
            if name in self._state.excused or name in besides:
                continue
            try:
                if facts := bound.observe(task, step, ctx.child(_KEY)):
                    observed[name] = self._saveable(facts, bound)
            except Exception as error:
                excused[name] = _reason(error)
        return observed, excused

    def accumulate(self, step: Step, ctx: Context) -> tuple[dict[str, Any], dict[str, str]]:
        """Each bound's total after a batch, and the reason of each that now stops applying."""
        totals: dict[str, Any] = {}
        excused = {}
        for name, bound in self._accumulators.items():
            try:
                if name not in self._state.excused:
                    total = self._state.totals.get(name)
                    totals |= self._saveable(
                        {name: bound.accumulate(total, step, ctx.child(_KEY))}, bound
                    )
            except Exception as error:
                excused[name] = _reason(error)
        return totals, excused

    def _saveable(self, facts: Mapping[str, Any], bound: Bound) -> Mapping[str, Any]:
        """The facts for the record, unless they would stop the whole engine from being saved."""
        facts = dict(facts)
        if bound.saveable or self._state.bounds is None:
            try:
                encode(facts)
            except LltkError as error:
                raise LltkError(f"{bound.name} cannot record its facts: {error}.") from None
        return facts

    def evaluate(self) -> tuple[Guarantee, ...]:
        """Each bound's guarantee for the visits so far, or the reason why there is none."""
        return tuple(attrs.evolve(self._guarantee(name), name=name) for name in self._names)

    def _guarantee(self, name: str) -> Guarantee:
        state = self._state
        reason = self._unusable.get(name) or state.excused.get(name)
        if reason or not (name in state.totals if name in self._accumulators else state.learned):
            unready = (
                "No period has been scored" if state.timeline else "No labels have been learned"
            )
            return Guarantee(value=None, reason=reason or f"{unready} yet.")
        try:
            ctx = state.context(state.model).child(_KEY)
            if name in self._accumulators:
                found = self._bounds[name].evaluate_total(state.totals[name], ctx)
            else:
                found = self._bounds[name].evaluate(Record(_taught(state), name), ctx)
            if not isinstance(found, Guarantee) or found.value != found.value:
                raise LltkError(f"evaluate must return a Guarantee without NaN, not {found!r}.")
            if found.value is not None and math.isinf(found.value):
                raise UnmetNeed("Its value is not finite for this run.")
            return attrs.evolve(found, name=name, quantity=_scoped(state, found))
        except Exception as error:
            return Guarantee(value=None, reason=_reason(error))


def _taught(state: EngineState) -> Sequence[Result]:
    """The visits that the meta-updater has learned from."""
    visits = state.visits.results()
    labels, unlearned = visits.counts(Tally.LABELS), visits.counts(Tally.UNLEARNED)
    taught = (unlearned == 0) | (unlearned < labels)
    return visits if taught.all() else [visits[k] for k in np.flatnonzero(taught).tolist()]


def _scoped(state: EngineState, found: Guarantee) -> str:
    """A bound's quantity, with any labels that lay too far out to be learned."""
    unlearned = int(state.visits.tally.rows[:, Tally.UNLEARNED].sum())
    if not (unlearned and found.applies):
        return found.quantity
    scope = f"It is about the rows that were learned, and leaves out {unlearned:,} wild row(s)."
    return f"{found.quantity.rstrip('.')}. {scope}"


def _reason(error: Exception) -> str:
    """Why a bound does not apply. A crash names the line of the bound's method that raised it."""
    if isinstance(error, UnmetNeed):
        return str(error)
    frames = [] if isinstance(error, LltkError) else traceback.extract_tb(error.__traceback__)[1:2]
    place = "".join(f" ({Path(frame.filename).name}:{frame.lineno})" for frame in frames)
    return f"{BOUND_FAILED}: {cause(error)}{place}"
