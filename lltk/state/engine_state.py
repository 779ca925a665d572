"""Everything that an engine has chosen and learned: the content of a state file."""

from __future__ import annotations

import math
from collections import Counter
from concurrent.futures import Executor
from itertools import count, islice
from typing import Any

import attrs
import numpy as np
from attrs.setters import NO_OP
from attrs.validators import deep_iterable, instance_of, optional

from lltk.calibration import Calibrator
from lltk.components import Bound, Component, GroundClass, Learner, MetaUpdater, Step
from lltk.components.context import Context
from lltk.components.one_vs_rest import OneVsRest
from lltk.core.errors import UnmetNeed
from lltk.core.losses import LOSSES, Loss, loss_named
from lltk.core.records import BASELINES, Result
from lltk.core.schemas import Schema
from lltk.core.state_types import state_type
from lltk.core.times import Clock
from lltk.encoding import Encoder
from lltk.encoding.encoder import Scale
from lltk.encoding.fences import LabelFence
from lltk.registry.lookup import build, offers
from lltk.state.timeline import LOSSES_AT, Timeline

# Text from a file would be built later, and might import anything.
_BUILT: Any = instance_of(Component)
_ALL_BUILT: Any = deep_iterable(_BUILT)


@state_type("lltk.Settings")
@attrs.frozen(kw_only=True)
class Settings:
    """The user's choices. None stands for a default that the first task decides."""

    meta: MetaUpdater = attrs.field(validator=_BUILT)
    learner: Learner | None = attrs.field(validator=optional(_BUILT))
    ground: GroundClass | None = attrs.field(validator=optional(_BUILT))
    loss: str | None
    seed: int
    baselines: bool | None
    bounds: tuple[Bound, ...] | None = attrs.field(default=None, validator=optional(_ALL_BUILT))
    scale: bool = False

    def loss_for(self, schema: Schema | None) -> Loss:
        two_classes = schema is not None and schema.target.classes is not None
        levels = schema.target.levels if schema else ()
        coded = two_classes and not (schema and schema.target.is_amount)
        usual = "multinomial" if levels else "logistic" if coded else "square"
        name = self.loss or self.meta.default_loss or usual
        loss = loss_named(name)
        if schema and levels and loss.family != "categorical":
            shown = ", ".join(map(repr, levels[:_SHOWN])) + ", …" * (len(levels) > _SHOWN)
            raise UnmetNeed(
                f"{schema.target.name!r} has {len(levels)} classes ({shown}), which the {name} "
                "loss cannot learn. They need the multinomial loss."
            )
        if loss.classes and schema is not None and not two_classes:
            raise UnmetNeed(
                f"The {name} loss needs two classes, and {schema.target.name!r} does not have two."
                + ("" if schema.task else " Give one task's labels as 0 and 1, or as words.")
            )
        return loss

    def model(self, meta: MetaUpdater, loss: Loss) -> Model:
        """A meta-updater with the chosen learner and ground class, or with defaults that fit."""
        loss = LOSSES["logistic"] if loss.family == "categorical" else loss
        preferred = self.ground.default_learner if self.ground else None
        learner = self.learner or build("learner", preferred or meta.default_learner)
        return Model(meta, learner, self.ground or build("ground", learner.default_ground(loss)))


@state_type("lltk.Model")
@attrs.define(eq=False, on_setattr=NO_OP)
class Model:
    """A meta-updater with its learner, its shared state, and a memory for each task name."""

    meta: MetaUpdater = attrs.field(validator=_BUILT)
    learner: Learner = attrs.field(validator=_BUILT)
    ground: GroundClass = attrs.field(validator=_BUILT)
    state: Any = None
    memories: dict[str, Any] = attrs.field(factory=dict)

    def commit(self, name: str, step: Step) -> None:
        self.state, self.memories[name] = step.state, step.memory


def _calibrator_for(state: EngineState) -> Calibrator:
    """A new state's, or that of one whose file has visits but no record of their errors."""
    labels: Counter[str] = Counter()
    for visit in state.visits:
        labels[visit.name] += visit.labels
    return Calibrator.after(labels)


@state_type("lltk.Life")
@attrs.define(eq=False, kw_only=True, on_setattr=NO_OP)
class EngineState:
    """An engine from its first task on.

    `visits` are those that it learned from. `excused` holds the reason of each bound that
    cannot apply any more. The `calibrator` has the model's errors on numbers or counts. With a
    time column, a `timeline` takes the place of the visits. The `fence` tells wild labels, and the
    first `restarted` visits were forgotten because of one.
    """

    seed: int
    loss_name: str
    encoder: Encoder
    model: Model = attrs.field(validator=instance_of(Model))
    baselines: dict[str, Model] = attrs.field(factory=dict)
    bounds: tuple[Bound, ...] | None = None
    visits: list[Result] = attrs.field(factory=list)
    excused: dict[str, str] = attrs.field(factory=dict)
    calibrator: Calibrator = attrs.field(default=attrs.Factory(_calibrator_for, takes_self=True))
    timeline: Timeline | None = None
    _numbers: dict[str, int] = attrs.field(factory=dict, init=False)
    fence: LabelFence | None = None
    restarted: int = 0
    _columns: tuple[object, tuple[str, ...]] | None = attrs.field(default=None, init=False)

    @classmethod
    def begin(cls, settings: Settings, width: int, schema: Schema | None) -> EngineState:
        """Fill in the defaults for this kind of data, and refuse components that do not fit."""
        meta, loss = settings.meta, settings.loss_for(schema)
        state = cls(
            seed=settings.seed,
            loss_name=loss.name,
            encoder=Encoder.start(
                width, schema, loss, scale=settings.scale or meta.scales_arrays, ids=meta.learns
            ),
            model=settings.model(meta, loss),
            bounds=settings.bounds,
        )
        compared = schema is not None if settings.baselines is None else settings.baselines
        timed = schema is not None and schema.time is not None
        if compared and meta.learns:
            names = [*BASELINES, *(name for name in _NAIVE if timed and _is_offered(name))]
            state.baselines = {name: settings.model(build("meta", name), loss) for name in names}
        if schema and schema.time:
            clock = Clock(dates=schema.time.kind == "date", chosen=schema.seasons, zone=schema.zone)
            state.timeline = Timeline(clock, np.zeros((0, LOSSES_AT + 1 + len(state.baselines))))
        for model in (state.model, *state.baselines.values()):
            ctx = state.context(model)
            ctx.check()
            model.state = ctx.meta.init(ctx.child(_INIT))
        return state

    @property
    def loss(self) -> Loss:
        return LOSSES[self.loss_name]

    def commit(self, result: Result, step: Step, encoder: Encoder, excused: dict[str, str]) -> None:
        """Keep a visit that succeeded, with the bounds that it has `excused`. It cannot fail."""
        self.model.commit(result.name, step)
        self.encoder = encoder
        self.excused.update(excused)
        self.visits.append(result)

    def task_numbers(self) -> dict[str, int]:
        """Each task's number: its place in the order in which they were first learned."""
        numbers = self._numbers
        if len(numbers) < len(self.model.memories):
            new = islice(self.model.memories, len(numbers), None)
            numbers.update(zip(new, count(len(numbers)), strict=False))
        return numbers

    def restart(self, encoder: Encoder) -> None:
        """Forget all that was learned, and go on under this encoder. The record stays."""
        self.encoder, self.restarted = encoder, len(self.visits)
        self.calibrator = Calibrator.after({})
        for model in (self.model, *self.baselines.values()):
            ctx = self.context(model)
            model.state = ctx.meta.init(ctx.child(_INIT))
            model.memories.update(dict.fromkeys(model.memories))

    def context(
        self,
        model: Model,
        encoder: Encoder | None = None,
        scale: Scale | None = None,
        rows: int = 1,
        executor: Executor | None = None,
        results: dict[Any, Any] | None = None,
    ) -> Context:
        """The context of the next visit, by default under the encoder as it stands.

        Call its `meta`, not the model's: with many classes, it runs one of those for each.
        Contexts that have the same `results` share what they compute `once`.
        """
        encoder = encoder or self.encoder
        standard, unit, floor = scale or encoder.standard()
        if self._columns is None or self._columns[0] is not encoder.layout:
            self._columns = encoder.layout, encoder.columns()
        return Context(
            loss=self.loss,
            meta=OneVsRest(model.meta) if self.loss.family == "categorical" else model.meta,
            learner=model.learner,
            ground=model.ground,
            columns=self._columns[1],
            intercept=encoder.anchor is not None,
            standard=standard,
            unit=unit,
            floor=floor,
            outputs=math.prod(encoder.target.shape),
            rows=rows,
            results=results,
            clock=self.timeline.clock if self.timeline else None,
            key=(self.seed, self.timeline.periods if self.timeline else len(self.visits)),
            executor=executor,
        )


def _is_offered(meta: str) -> bool:
    return any(cls.name == meta for _, cls in offers("meta"))


_NAIVE = ("naive", "seasonal-naive")  # the further baselines of a run in time
_SHOWN = 5  # classes that a message names
_INIT = 2**31  # keeps the random stream of `init` apart from the first visit's
