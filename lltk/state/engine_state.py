"""Everything that an engine has chosen and learned: the content of a state file."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import count, islice, repeat
from typing import Any

import attrs
import numpy as np
from attrs.setters import NO_OP
from attrs.validators import deep_iterable, instance_of, optional

from lltk.calibration.calibrator import Calibrator
from lltk.components import Bound, Component, GroundClass, Learner, MetaUpdater, Step
from lltk.components.context import Context
from lltk.components.one_vs_rest import OneVsRest
from lltk.core.arrays import Indices
from lltk.core.batches import RawVisits
from lltk.core.errors import UnmetNeed
from lltk.core.losses import LOSSES, Loss, loss_named
from lltk.core.names import split_key
from lltk.core.records import BASELINES, Result
from lltk.core.results import SORTABLE_COLUMNS
from lltk.core.schemas import Schema
from lltk.core.state_types import init_arguments, state_type
from lltk.core.times import Clock
from lltk.features import Encoder
from lltk.numerics.schedule import Schedule
from lltk.registry.lookup import build, offers
from lltk.state import memories
from lltk.state.log import VisitLog
from lltk.state.timeline import Timeline

_NAIVE = ("naive", "seasonal-naive")  # the further baselines of a run in time
_SHOWN = 5  # classes that a message names
_INIT = 2**31  # keeps the random stream of `init` apart from the first visit's
_MANY_TASKS = 2048  # beyond these, memories are saved as columns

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
        usual = "poisson" if schema and schema.exposure else usual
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

    def recalled(self, names: Sequence[str]) -> list[Any]:
        """The memory of each of these tasks."""
        return list(map(self.memories.get, names)) if self.memories else [None] * len(names)


def _dumped(state: EngineState) -> dict[str, Any]:
    fields = init_arguments(state)
    if len(state.model.memories) > _MANY_TASKS:
        names, models = list(state.model.memories), state.models
        fields["packed"] = names, memories.pack([model.recalled(names) for model in models])
        fields["model"], *others = (attrs.evolve(model, memories={}) for model in models)
        fields["baselines"] = dict(zip(state.baselines, others, strict=True))
    return fields


def _restored(fields: dict[str, Any]) -> EngineState:
    names, packed = fields.get("packed", ((), None))
    state = EngineState(**{key: value for key, value in fields.items() if key != "packed"})
    for model, column in zip(state.models, memories.unpack(packed) if packed else (), strict=False):
        if model is state.model or any(memory is not None for memory in column):
            model.memories = dict(zip(names, column, strict=True))
    return state


@state_type("lltk.EngineState", dump=_dumped, restore=_restored)
@attrs.define(eq=False, kw_only=True, on_setattr=NO_OP)
class EngineState:
    """An engine from its first task on.

    Attributes
    ----------
    model, baselines
        The keys of the model's memories are all the tasks, in the order of their numbers.
    visits, learned
        The record of the visits that it learned from, and how many there were.
    totals, excused
        What each bound has accumulated, and the reason of each that cannot apply any more.
    opening
        The stream's first labelled rows, until there are enough to tell which are far. Then None.
    """

    seed: int
    loss_name: str
    encoder: Encoder
    model: Model = attrs.field(validator=instance_of(Model))
    baselines: dict[str, Model] = attrs.field(factory=dict)
    bounds: tuple[Bound, ...] | None = None
    visits: VisitLog = attrs.field(factory=VisitLog)
    learned: int = 0
    totals: dict[str, Any] = attrs.field(factory=dict)
    excused: dict[str, str] = attrs.field(factory=dict)
    calibrator: Calibrator = attrs.field(factory=Calibrator)
    schedule: Schedule = attrs.field(factory=Schedule)
    timeline: Timeline | None = None
    opening: tuple[RawVisits, ...] | None = None
    own_ranges: bool | None = attrs.field(default=None, init=False)
    """Whether the model's forecasts bring their own quantiles, once this process has seen one."""
    _numbers: dict[str, int] = attrs.field(factory=dict, init=False)
    _parts: tuple[list[str], list[dict[str, list[int]]]] | None = attrs.field(
        default=None, init=False
    )
    _columns: tuple[object, tuple[str, ...]] | None = attrs.field(default=None, init=False)

    @classmethod
    def begin(cls, settings: Settings, width: int, schema: Schema | None) -> EngineState:
        """Fill in the defaults for this kind of data, and refuse components that do not fit."""
        meta, loss = settings.meta, settings.loss_for(schema)
        scale, names = settings.scale or meta.scales_arrays, []
        if meta.learns and (
            schema is not None if settings.baselines is None else settings.baselines
        ):
            timed = schema is not None and schema.time is not None
            names = [*BASELINES, *(name for name in _NAIVE if timed and _is_offered(name))]
        return cls(
            seed=settings.seed,
            loss_name=loss.name,
            encoder=Encoder.start(width, schema, loss, scale=scale, learns=meta.learns),
            model=settings.model(meta, loss),
            baselines={name: settings.model(build("meta", name), loss) for name in names},
            bounds=settings.bounds,
        )._started()

    def afresh(self) -> EngineState:
        """A state with the same choices and columns, which has learned nothing."""
        old = self.encoder
        model, *others = (Model(own.meta, own.learner, own.ground) for own in self.models)
        return EngineState(
            seed=self.seed,
            loss_name=self.loss_name,
            encoder=Encoder.start(old.width, old.schema, self.loss, scale=True, learns=True),
            model=model,
            baselines=dict(zip(self.baselines, others, strict=True)),
            bounds=self.bounds,
        )._started()

    def _started(self) -> EngineState:
        schema = self.encoder.schema
        if schema and schema.time:
            clock = Clock(dates=schema.time.kind == "date", chosen=schema.seasons, zone=schema.zone)
            self.timeline = Timeline(clock, clock)
        names = [c.name for c in schema.columns] if schema else self.encoder.columns()[1:]
        features = tuple(names[:SORTABLE_COLUMNS]) if self.baselines else ()
        self.visits = VisitLog(
            baselines=tuple(self.baselines), features=features, by_task=bool(self.timeline)
        )
        self.opening = () if self.encoder.anchor and self.model.meta.learns else None
        for model in self.models:
            ctx = self.context(model)
            ctx.check()
            model.state = ctx.meta.init(ctx.child(_INIT))
        return self

    def become(self, other: EngineState) -> None:
        """Take on all that another state holds."""
        for field in attrs.fields(EngineState):
            setattr(self, field.name, getattr(other, field.name))

    @property
    def loss(self) -> Loss:
        return LOSSES[self.loss_name]

    @property
    def models(self) -> list[Model]:
        return [self.model, *self.baselines.values()]

    @property
    def clock(self) -> Clock | None:
        return self.timeline.clock if self.timeline else None

    def commit(self, result: Result, step: Step, encoder: Encoder, excused: dict[str, str]) -> None:
        """Keep a visit that certified, with the bounds that it has `excused`. It cannot fail."""
        self.model.state, self.model.memories[result.name] = step.state, step.memory
        self.encoder, self.learned = encoder, self.learned + 1
        self.excused.update(excused)
        self.visits.append(result)

    def forget(self, names: Sequence[str]) -> None:
        """Free the memories of any of these tasks that are known. They keep their numbers."""
        for model in self.models:
            model.memories.update(dict.fromkeys(filter(model.memories.__contains__, names)))

    def numbers(self, names: Sequence[str]) -> Indices:
        """Each task's place in the order in which they were first learned, or −1 if it is new."""
        numbers = self._numbers
        if len(numbers) < len(self.model.memories):
            numbers.update(zip(self._names_after(len(numbers)), count(len(numbers)), strict=False))
        return np.fromiter(map(numbers.get, names, repeat(-1)), np.intp, len(names))

    def tasks_by_part(self) -> tuple[list[str], list[dict[str, list[int]]]]:
        """The tasks' names and, for each column of their key, their numbers by its values."""
        assert self.encoder.schema
        names, parts = self._parts or ([], [{} for _ in self.encoder.schema.task_columns])
        self._parts = names, parts
        for name in self._names_after(len(names)):
            for sharing, part in zip(parts, split_key(name), strict=False):
                sharing.setdefault(part, []).append(len(names))
            names.append(name)
        return names, parts

    def _names_after(self, tasks: int) -> list[str]:
        """The names of all tasks but the first so many, without a pass over those."""
        known = self.model.memories
        return list(islice(reversed(known), len(known) - tasks))[::-1]

    def context(
        self, model: Model, encoder: Encoder | None = None, executor: Executor | None = None
    ) -> Context:
        """The context of the next visit, by default under the encoder as it stands.

        Call its `meta`, not the model's: with many classes, it runs one of those for each.
        """
        encoder = encoder or self.encoder
        layout, scale = encoder.layout, encoder.scale
        if self._columns is None or self._columns[0] is not layout:
            self._columns = layout, encoder.columns()
        width = len(self._columns[1])
        effects, calendar = (layout.effects, layout.calendar) if layout else (0, 0)
        return Context(
            loss=self.loss,
            meta=OneVsRest(model.meta) if self.loss.family == "categorical" else model.meta,
            learner=model.learner,
            ground=model.ground,
            columns=self._columns[1],
            intercept=encoder.anchor is not None,
            standard=scale.standard,
            unit=scale.unit,
            floor=encoder.target.floor(encoder.target),
            ceiling=encoder.target.ceiling(encoder.target),
            outputs=math.prod(encoder.target.shape),
            clock=self.clock,
            calendar=range(width - effects - calendar, width - effects),
            borrowed=range(width - effects, width),
            key=(self.seed, self.learned),
            executor=executor,
            build=build,
        )


def _is_offered(meta: str) -> bool:
    return any(cls.name == meta for _, cls in offers("meta"))
