"""The encoder, from the columns and labels of a task to numbers. Each visit gives a new one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core import units
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.losses import Loss
from lltk.core.representations import Identity, Representation, Standardised
from lltk.core.schemas import Schema, Target
from lltk.core.state_types import state_type
from lltk.core.tasks import Task, refuse_extremes
from lltk.encoding.blocks import pooled_anchor, pooled_moments
from lltk.encoding.classes import CategoricalTarget
from lltk.encoding.columns import Layout
from lltk.encoding.counts import CountTarget
from lltk.encoding.crossed import Factor
from lltk.encoding.fences import Mask, WildValue, log_wild
from lltk.encoding.ids import IdEffects
from lltk.encoding.scaling import Anchor, Moments
from lltk.encoding.targets import LEAST_UNIT, BinaryTarget, RealTarget, TargetEncoder

_IDENTITY = Identity()
_OWNERS = " "  # the name of their term, which no column has
_CLAMPED = "Such values are put at its edge."

Scale = tuple[Representation, float | None, float | None]
"""A context's `standard`, `unit` and `floor`."""


@attrs.define(eq=False)
class Encoded:
    """A visit as components see it, and the `encoder` to keep if the visit succeeds.

    The first `unscaled` rows came before the labels had a spread. The origin and unit come from
    those rows' own labels, so no component's score for them may be used. `before` is the
    target as it was known without this visit's labels. The `wild` cells were clamped.

    Any effects of ids in `X` are those from before the visit. In `running` they also draw on the
    visit's earlier labels, so those rows are only for a meta-updater that does not read ahead.
    """

    X: Array
    y: Array
    labels: int
    standard: Representation
    unit: float | None
    unscaled: int
    encoder: Encoder
    before: TargetEncoder
    wild: Sequence[WildValue] = ()
    running: Array | None = None

    @property
    def scale(self) -> Scale:
        return self.standard, self.unit, self.encoder.target.floor(self.before)

    def restricted(self, scores: Array) -> Array:
        """A model's scores for the visit, within what was known before each row's label."""
        return self.encoder.target.restricted(scores, self.y, self.before)


@state_type("lltk.Encoder")
@attrs.frozen(eq=False)
class Encoder:
    """Tables have a `layout`. Tables and scaled arrays have an `anchor` and `moments`."""

    width: int
    target: TargetEncoder
    layout: Layout | None = None
    anchor: Anchor | None = None
    moments: Moments | None = None
    ids: IdEffects | None = None

    @classmethod
    def start(
        cls, width: int, schema: Schema | None, loss: Loss, *, scale: bool, ids: bool = False
    ) -> Encoder:
        """An encoder for rows of this width that has met none. Tables are always scaled.

        With `ids`, those get effects, which only `visit` can learn. Otherwise they get indicators.
        """
        scale = scale or schema is not None
        target = _first_target(schema.target if schema else Target("y"), loss, scale)
        layout = Layout.of(schema, max((1, *target.shape)) if ids else 0) if schema else None
        if not scale:
            return cls(width, target)
        d = len(layout.names()) if layout else width
        anchor = Anchor.empty(d)
        if layout and layout.effects:  # they come in a scale of their own
            anchor.centre[-layout.effects :], anchor.factor[-layout.effects :] = 0.0, 1.0
        return cls(width, target, layout, anchor, Moments.empty(d + 1))

    @property
    def schema(self) -> Schema | None:
        return self.layout.schema if self.layout else None

    def columns(self) -> tuple[str, ...]:
        """A name for each column that components see. A spare column's name is empty."""
        names = self.layout.names() if self.layout else [f"x{j}" for j in range(self.width)]
        return ("(intercept)", *names) if self.anchor else tuple(names)

    def rows(
        self,
        X: Array,
        schema: Schema | None = None,
        task: str | None = None,
        rows: NDArray[np.integer[Any]] | None = None,
    ) -> Array:
        """Encode rows, and learn nothing.

        Given their `task`, and perhaps their numbers in a table, it logs any wild cell.
        """
        matrix, _ = self._matrix(X, schema, learn=False)
        if not self.anchor:
            return matrix
        wild = self.anchor.wild(matrix)
        if wild is not None and task is not None:
            log_wild(task, self._cells(matrix, wild), rows, _CLAMPED)
        encoded = read_only(self.anchor.rows(matrix, wild))
        if self.ids and self.layout:
            return self.ids.rows(encoded, self.layout.factors(X, schema))
        return encoded

    def standard(self) -> Scale:
        """The scale that a new task would start from."""
        return self._standard(self.moments), self.target.spread, self.target.floor(self.target)

    def visit(self, task: Task, owners: Factor | None = None) -> Encoded:
        """Encode a visit. Its features count toward the scale, its labels not.

        A period's rows have their `owners`, whose levels are then kept out of the effects of ids.
        """
        y, before, target, labels = self._labels(task)
        complete = labels == len(y)
        X, layout = self._matrix(task.X, task.schema, learn=True)
        if self.anchor is None or self.moments is None:
            after = self if target is self.target else Encoder(self.width, target)
            return Encoded(X, y, labels, _IDENTITY, None, 0, after, before)
        anchor, X, wild = self._anchored(self.anchor, X)
        moments = self.moments.updated(X)
        kept = moments if complete else self.moments.updated(read_only(X[~np.isnan(y)]))
        unit, unscaled = self.target.spread, 0
        if unit is None and isinstance(target, RealTarget):
            differing = np.flatnonzero(np.abs(y) > LEAST_UNIT)
            unscaled = int(differing[0]) + 1 if len(differing) else len(y)
            unit = abs(float(y[unscaled - 1])) if len(differing) else None
        ids, running = self.ids, None
        if layout and layout.shrunk:  # the effects come from labels, so they stay out of the scale
            factors = layout.factors(task.X, task.schema)
            old = ids or IdEffects.start(X.shape[1], layout.effects, target)
            terms = {**factors, _OWNERS: owners} if owners else factors
            ids, running = old.updated(task.name, X, y, terms, before)
            X = old.rows(X, factors)
        after = Encoder(self.width, target, layout, anchor, kept, ids)
        standard = self._standard(moments)
        return Encoded(X, y, labels, standard, unit, unscaled, after, before, wild, running)

    def labels(self, task: Task) -> tuple[Array, TargetEncoder, int]:
        """A task's labels as components see them, the target after them, and their number."""
        y, _, target, labels = self._labels(task)
        return y, target, labels

    def _labels(self, task: Task) -> tuple[Array, TargetEncoder, TargetEncoder, int]:
        complete = not refuse_extremes(task.y, "y", allow_nan=True)
        y, target = task.y, self.target
        if task.schema:
            unit = self.schema.target.unit if self.schema else None
            if conflict := units.conflict(unit, task.schema.target.unit, y):
                raise LltkError(f"The target: {conflict}")
            y, target = target.aligned(y, task.schema.target)
        labels = y if complete else y[~np.isnan(y)]
        after = target.updated(labels) if len(labels) else target
        return read_only(after.encode(y)), target, after, len(labels)

    def updated(self, X: Array, schema: Schema | None, task: str) -> Encoder:
        """The encoder once these rows of a `task` count toward the scale. It needs no labels."""
        if not len(X) or self.anchor is None or self.moments is None:
            return self
        X, layout = self._matrix(X, schema, learn=True)
        anchor, X, wild = self._anchored(self.anchor, X)
        log_wild(task, wild, None, _CLAMPED)
        return attrs.evolve(self, layout=layout, anchor=anchor, moments=self.moments.updated(X))

    def _anchored(self, anchor: Anchor, X: Array) -> tuple[Anchor, Array, list[WildValue]]:
        """The anchor after these rows, the rows under it, and their wild cells."""
        updated, wild = anchor.updated(X)
        if updated.factor is not anchor.factor:  # only unusual rows touch the factors
            updated = pooled_anchor(updated, self.layout.blocks if self.layout else ())
        cells = [] if wild is None else self._cells(X, wild)
        return updated, read_only(updated.rows(X, wild)), cells

    def _cells(self, X: Array, wild: Mask) -> list[WildValue]:
        names = self.columns()
        return [WildValue(i, names[j + 1], float(X[i, j])) for i, j in np.argwhere(wild).tolist()]

    def _standard(self, moments: Moments | None) -> Representation:
        if moments is None:
            return _IDENTITY
        moments = pooled_moments(moments, self.layout.blocks if self.layout else ())
        return Standardised(*moments.standardiser(), self.target.offset)

    def _matrix(
        self, X: Array, schema: Schema | None, *, learn: bool
    ) -> tuple[Array, Layout | None]:
        refuse_extremes(X, "X", allow_nan=self.layout is not None)
        if self.layout:
            matrix, layout = self.layout.matrix(X, schema, learn=learn)
            return read_only(matrix), layout
        if schema and any(column.kind == "category" for column in schema.columns):
            raise LltkError("This engine learned from arrays, so it cannot take text columns.")
        if X.shape[1] != self.width:
            raise LltkError(f"X has {X.shape[1]} columns, but earlier tasks had {self.width}.")
        return X, None


def _first_target(target: Target, loss: Loss, scale: bool) -> TargetEncoder:
    """The encoder for the loss's family of targets, before any label."""
    if loss.family == "categorical":
        return CategoricalTarget().aligned(np.empty(0), target)[1]
    if loss.family == "count":
        return CountTarget()
    if loss.family == "binary":
        return BinaryTarget(*target.classes, target.words) if target.classes else BinaryTarget()
    return RealTarget(scale, words=target.words, never_negative=scale)
