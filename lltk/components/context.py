"""What a component is told of the run, and how a meta-updater runs its learner."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import Executor
from copy import deepcopy
from functools import lru_cache
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.components import GroundClass, Learner, MetaUpdater, Step
from lltk.components.base import one_per_row, require_family
from lltk.components.predictors import LearnerView, Predictor
from lltk.core.arrays import Array
from lltk.core.batches import Batch
from lltk.core.errors import LltkError, UnmetNeed
from lltk.core.forecasts import Forecast, as_forecast
from lltk.core.losses import Loss, loss_named
from lltk.core.representations import Identity, Representation, Standardised
from lltk.core.times import Clock

T = TypeVar("T")


@attrs.define(eq=False, kw_only=True, slots=False)
class Context:
    """The setting of one visit. Components read it, and do not change it.

    Attributes
    ----------
    loss, meta, learner, ground
        The run's loss and components.
    columns, intercept
        The names of the rows' d columns, and whether the first is a constant 1.
    standard
        The representation to start a new task from. For a table it centres and scales by the
        moments so far. For unscaled arrays it is the identity.
    unit
        The spread of the earlier labels, by which the learner's labels are divided, or None.
    floor
        Scaled labels are shifted. This is where a target of 0 lies after that shift, so that a
        model can stay above it. It is None once a target has been negative, and for classes.
    ceiling
        The same for 100%, where the target is a percentage that has never passed it.
    outputs
        The number of scores for each row. It is 1, except in the engine's own many-class context.
    clock
        With a time column, the step and the seasons so far. Otherwise None.
    rows, weight
        The number of labelled rows in this visit. For a learner that `takes_weights`, how many
        times each of its rows counts, or None.
    task
        For `explain`, the number of the task that it is asked about, as in a `Batch`.
    calendar, borrowed
        The columns that hold the trend and the seasons, and those that hold the effects of ids,
        which other tasks have taught.
    watched
        Whether a bound will see the step of each visit.
    """

    loss: Loss
    meta: MetaUpdater
    learner: Learner
    ground: GroundClass
    columns: tuple[str, ...]
    intercept: bool = False
    standard: Representation = attrs.field(factory=Identity)
    unit: float | None = None
    floor: float | None = None
    ceiling: float | None = None
    outputs: int = 1
    clock: Clock | None = None
    rows: int = 1
    weight: Array | None = None
    task: int | None = None
    calendar: range = range(0)
    borrowed: range = range(0)
    key: tuple[int, ...] = (0, 0)
    executor: Executor | None = None
    watched: bool = True
    _build: Callable[[str, str], Any] | None = attrs.field(default=None, repr=False)
    _rng: np.random.Generator | None = attrs.field(default=None, init=False, repr=False)

    @property
    def scale(self) -> Standardised:
        """`standard` as numbers: a `centre` and a `factor` of shape (d,), and an `offset`."""
        if isinstance(self.standard, Standardised):
            return self.standard
        return Standardised(np.zeros(len(self.columns)), np.ones(len(self.columns)))

    @property
    def in_use(self) -> NDArray[np.bool_]:
        """Which columns hold data, of shape (d,). The others are zero, and await new categories."""
        return _named(self.columns)

    @property
    def rng(self) -> np.random.Generator:
        """The only source of randomness: a stream fixed by the seed and the visit's number."""
        if self._rng is None:
            seed = np.random.SeedSequence(self.key[0], spawn_key=self.key[1:])
            self._rng = np.random.default_rng(seed)
        return self._rng

    def child(
        self,
        key: int,
        *,
        meta: MetaUpdater | None = None,
        learner: Learner | None = None,
        ground: GroundClass | None = None,
        loss: str | None = None,
    ) -> Context:
        """A context for one part of the work, with a random stream of its own and no executor."""
        child = self._copy((*self.key, key))
        child.loss, child.meta = loss_named(loss) if loss else self.loss, meta or self.meta
        child.learner, child.ground = learner or self.learner, ground or self.ground
        child.executor = None
        return child

    def visits(self, batch: Batch) -> Iterator[tuple[slice, Context]]:
        """The rows of each of a batch's visits, and a context with that visit's random stream."""
        serials = [self.key[1]] if batch.serials is None else batch.serials[batch.starts].tolist()
        counts = batch.sums(batch.labelled).tolist()
        for rows, serial, count in zip(batch.slices(), serials, counts, strict=True):
            own = self._copy((self.key[0], serial, *self.key[2:]))
            own.rows = int(count)
            yield rows, own

    def _copy(self, key: tuple[int, ...]) -> Context:
        own = object.__new__(Context)
        vars(own).update(vars(self), key=key, _rng=None)
        return own

    def predict_batch(self, state: Any, memories: Sequence[Any], batch: Batch) -> Forecast:
        """The forecast of this context's meta-updater for a batch without labels, checked."""
        made = self._batch_methods(batch).predict_batch(self.meta, state, memories, batch, self)
        return self._checked(as_forecast(made), batch)

    def learn_batch(
        self, state: Any, memories: Sequence[Any], batch: Batch, forecast: Forecast | None
    ) -> Step:
        """Its step for a batch, checked. The step has a memory for each visit, and the scores."""
        meta = self.meta
        step = self._batch_methods(batch).learn_batch(meta, state, memories, batch, forecast, self)
        kept = [None] * len(memories) if step.memory is None else step.memory
        if len(kept) != len(memories):
            raise LltkError(f"{meta} returned no memory for each task. Nothing was learned.")
        for key, values in () if forecast else step.facts.items():
            if not isinstance(values, Sized) or len(values) != len(memories):
                raise LltkError(
                    f"{meta} returned a fact, {key!r}, without an item for each visit of the "
                    "batch. Nothing was learned."
                )
        return attrs.evolve(
            step, memory=kept, scores=forecast or self._checked(step.forecast, batch)
        )

    def _batch_methods(self, batch: Batch) -> type[MetaUpdater]:
        """The class whose batch methods can take this batch: its own, or else the loops."""
        if self.meta.batched:
            return type(self.meta)
        if batch.weight is not None or batch.offset is not None:
            raise UnmetNeed(f"{self.meta.name} cannot take weights or exposures.")
        return MetaUpdater if batch.times is None else type(self.meta)

    def _checked(self, made: Forecast, batch: Batch) -> Forecast:
        rows = len(batch.y)
        shape = (rows, self.outputs) if self.loss.family == "categorical" else (rows,)
        if getattr(made.scores, "shape", None) != shape:
            fault = "no score for each row"
        elif not math.isfinite(np.vdot(made.scores, made.scores)):
            fault = "scores that are not finite"
        else:
            if made.variances is not None:
                one_per_row(made.variances, rows, self.meta.name, "variances")
            return made
        raise LltkError(f"{self.meta} with {self.learner} returned {fault}. Nothing was learned.")

    def ground_for(self, learner: Learner) -> GroundClass:
        """This context's ground class if another learner can use it, or else that one's default."""
        try:
            learner.check(self.child(0, learner=learner))
        except UnmetNeed:
            if self._build is None:
                raise
            ground: GroundClass = self._build("ground", learner.default_ground(self.loss))
            return ground
        return self.ground

    def check(self) -> None:
        """Raise `UnmetNeed` unless the meta-updater, learner and ground class work together."""
        # With many classes, the meta-updater checks the others under the loss that they will see.
        inner = () if self.loss.family == "categorical" else (self.ground, self.learner)
        for component in (*inner, self.meta):
            component.check(self)
            require_family(component, self.loss)

    def map(self, function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
        """`map`, on the user's executor if there is one. Give each call its own `child`."""
        return list((self.executor.map if self.executor else map)(function, *arguments))

    def run(
        self,
        start: Representation | Predictor,
        X: Array,
        y: Array,
        weight: Array | None = None,
        offset: Array | None = None,
    ) -> tuple[Predictor, Array]:
        """One online pass of the learner: the predictor after it, and each row's score.

        Parameters
        ----------
        start
            A representation to start afresh on, or a predictor to go on from, which is not changed.
        X, y
            Shapes (n, d) and (n,). A row whose label is NaN is only scored.
        weight, offset
            As in a `Batch`.
        """
        if weight is not None:
            if not self.learner.takes_weights:
                raise UnmetNeed(f"{self.learner.name} cannot take weights.")
            return attrs.evolve(self, weight=weight).run(start, X, y, None, offset)
        begun, view = self._begin(start, X, offset)
        rows = view.Z, view.labels(y), view.offset
        if view.resampling:
            account, state, scores = view.resampling.run(
                self.learner.online(), begun.state, *rows, self
            )
            return Predictor(begun.representation, state, None, resampling=account), scores
        state, scores = self.learner.online().run(begun.state, *rows, self)
        return Predictor(begun.representation, state, begun.unit), view.scores(scores)

    def _begin(
        self, start: Representation | Predictor, X: Array, offset: Array | None
    ) -> tuple[Predictor, LearnerView]:
        """A predictor that a pass may change, and the rows as it sees them."""
        if isinstance(start, Predictor):
            representation, unit = start.representation, start.unit or self.unit
            view = LearnerView(self, representation, X, unit, start.resampling, offset)
            state = start.state.copy() if type(start.state) is np.ndarray else deepcopy(start.state)
        else:
            representation, unit = start, self.unit
            view = LearnerView(self, representation, X, unit, None, offset)
            state = self.learner.online().init(view.Z.shape[1], self)
        return Predictor(representation, state, unit), view

    def fit(self, representation: Representation, X: Array, y: Array) -> Predictor:
        """The learner fitted to labelled rows in one go. `run` cannot go on from the result."""
        view = LearnerView(self, representation, X, self.unit)
        if view.resampling:
            account, state = view.resampling.fit(self.learner, view.Z, y, view.offset, self)
            return Predictor(representation, state, None, batch=True, resampling=account)
        state = self.learner.fit(view.Z, view.labels(y), view.offset, self)
        return Predictor(representation, state, self.unit, batch=True)

    def predict(self, predictor: Representation | Predictor, X: Array) -> Array:
        """The scores of a predictor, or of a learner that has seen nothing on a representation."""
        learner, state, view = self._serving(predictor, X)
        if view.resampling:
            return view.resampling.predict(learner, state, view.Z, view.offset, self)
        return view.scores(learner.predict(state, view.Z, view.offset, self))

    def linear_weights(self, predictor: Predictor) -> tuple[Array, float]:
        """θ and b, for a linear learner's scores g(x)·θ + b + offset, in the target's own units.

        θ has a weight for each feature of the predictor's representation g. With `loss.derivative`
        it gives the gradient of the loss in those features. Other learners raise `UnmetNeed`.
        """
        learner = self.learner if predictor.batch else self.learner.online()
        weights, intercept = learner.linear_weights(predictor.state, self)
        factor = predictor.resampling.share if predictor.resampling else predictor.unit or 1.0
        return factor * weights, factor * intercept

    def _serving(
        self, predictor: Representation | Predictor, X: Array
    ) -> tuple[Learner, Any, LearnerView]:
        learner: Learner = self.learner.online()
        if isinstance(predictor, Predictor):
            view = LearnerView(
                self, predictor.representation, X, predictor.unit, predictor.resampling
            )
            learner, state = self.learner if predictor.batch else learner, predictor.state
        else:
            view = LearnerView(self, predictor, X, self.unit)
            state = self.learner.online().init(view.Z.shape[1], self)
        return learner, state, view

    def view(
        self, representation: Representation, X: Array, y: Array
    ) -> tuple[Array, Array, float]:
        """The features and labels that a fresh learner would see, for `replay` and `regret`.

        The third value turns a loss on those labels into the target's own units.
        """
        view = LearnerView(self, representation, X, self.unit)
        if view.offset.any():
            raise UnmetNeed("A representation with an offset has no plain view of class labels.")
        return view.Z, view.labels(y), (self.unit or 1.0) ** self.loss.degree


@lru_cache(maxsize=16)
def _named(columns: tuple[str, ...]) -> NDArray[np.bool_]:
    named = np.array([bool(name) for name in columns], dtype=bool)
    named.setflags(write=False)
    return named
