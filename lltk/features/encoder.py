"""The encoder, from the columns and labels of visits to numbers. Each batch gives a new one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from lltk.components.ids import IdEffects
from lltk.core import units
from lltk.core.arrays import Array, Mask, read_only
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.losses import Loss
from lltk.core.notices import log_notices
from lltk.core.representations import Identity, Representation, Standardised
from lltk.core.schemas import Schema, Target
from lltk.core.state_types import state_type
from lltk.core.tasks import Task, refuse_extremes
from lltk.core.times import Clock
from lltk.features.calendar import calendar
from lltk.features.classes import CategoricalTarget
from lltk.features.counts import CountTarget
from lltk.features.fence import Fence
from lltk.features.layout import Layout
from lltk.features.scaling import Anchor, standardiser
from lltk.features.screening import Screening, screen, screen_rows
from lltk.features.targets import LEAST_UNIT, BinaryTarget, RealTarget, TargetEncoder
from lltk.numerics.moments import Moments

_TREND_SHARE = 0.03  # time first varies over one step, and its unit should be some tens of steps
_IDENTITY = Identity()


@state_type("lltk.Scale")
@attrs.frozen(eq=False)
class Scale:
    """A context's `standard` and `unit`. They stay as they are for a whole block."""

    standard: Representation = _IDENTITY
    unit: float | None = None


@attrs.frozen(eq=False)
class Encoded:
    """A batch's rows as components see them, and the `encoder` to keep if it is learned.

    Attributes
    ----------
    X, y, taught
        The rows, all the labels that are scored, and those of them that are learned.
    before
        The target as it was known without these labels.
    unscaled
        The rows that came before the labels had a spread. The origin and the unit come from those
        rows' own labels, so no component's score for them may be used.
    reshaped
        Whether the rows gave the columns or the labels a new meaning, as a new category does.
    """

    X: Array
    y: Array
    taught: Array
    screening: Screening
    before: TargetEncoder
    encoder: Encoder
    unscaled: int = 0
    reshaped: bool = False


@state_type("lltk.Encoder")
@attrs.frozen(eq=False, kw_only=True)
class Encoder:
    """Tables have a `layout`. Tables and scaled arrays have an `anchor`, `moments` and fences.

    `block` is the scale of a block that has begun, and `ids` has the effects of any ids.
    """

    width: int
    target: TargetEncoder
    layout: Layout | None = None
    anchor: Anchor | None = None
    moments: Moments | None = None
    cell_fence: Fence | None = None
    label_fence: Fence | None = None
    block: Scale | None = None
    ids: IdEffects | None = None

    @classmethod
    def start(
        cls, width: int, schema: Schema | None, loss: Loss, *, scale: bool, learns: bool = False
    ) -> Encoder:
        """An encoder for rows of this width that has met none. Tables are always scaled.

        One that `learns` rows in order has columns for the effects of ids, and its fences are open
        until it is `opened`. One for certifying gives ids indicators.
        """
        scale = scale or schema is not None
        target = _first_target(schema.target if schema else Target("y"), loss, scale)
        if not scale:
            return cls(width=width, target=target)
        layout = Layout.of(schema, max((1, *target.shape)) if learns else 0) if schema else None
        anchor = Anchor.empty(len(layout.names()) if layout else width)
        if layout and (own := layout.effects + max(layout.calendar - 1, 0)):
            anchor.centre[-own:], anchor.factor[-own:] = 0.0, 1.0  # these come in their own scale
        fence = Fence.open if learns else Fence.empty
        return cls(
            width=width,
            target=target,
            layout=layout,
            anchor=anchor,
            moments=Moments.empty(len(anchor.centre) + 1),
            cell_fence=fence(len(layout.numeric) if layout else width),
            label_fence=fence(1) if loss.family in ("real", "count") else None,
        )

    @property
    def schema(self) -> Schema | None:
        return self.layout.schema if self.layout else None

    @cached_property
    def scale(self) -> Scale:
        """The scale that a new task would start from."""
        return self.block or Scale(self._standard(self.moments), self.target.spread)

    def columns(self) -> tuple[str, ...]:
        """A name for each column that components see. A spare column's name is empty."""
        names = self.layout.names() if self.layout else self._numeric
        return ("(intercept)", *names) if self.anchor else tuple(names)

    def read(self, raw: RawVisits, clock: Clock | None = None) -> tuple[Array, Screening]:
        """Encode rows that are only predicted. The columns of ids' effects are filled in."""
        numbers = self._numbers(raw)
        if not (self.anchor and self.cell_fence):
            return numbers, Screening.none(numbers)
        screening = screen_rows(self.cell_fence, numbers, raw, self._numeric)
        X = self.anchor.rows(self._matrix(raw, screening, clock, learn=False)[0])
        if self.ids and self.layout:
            factors = self.layout.factors(raw.X, raw.schema)
            X[:, -self.layout.effects :] = self.ids.effects(factors, len(X))
        return read_only(X), screening

    def unknown(self, raw: RawVisits, numbers: Array, *, ahead: bool) -> Mask | None:
        """The encoded cells whose values are not known, if any: see `Layout.unknown`."""
        if not (self.layout and np.isnan(raw.X).any()):
            return None
        cells = self.layout.unknown(numbers, raw.X, raw.schema, ahead=ahead)
        unknown = np.pad(cells, [(0, 0), (1, len(self.columns()) - 1 - cells.shape[1])])
        return unknown if unknown.any() else None

    def rows(self, X: Array, schema: Schema | None = None) -> Array:
        """`read`, for the bare rows of one task."""
        return self.read(RawVisits.of_rows("", X, schema))[0]

    def labels(self, task: Task | RawVisits) -> tuple[Array, TargetEncoder]:
        """Labels as components see them, and the target after them."""
        y, target = self._aligned(task)
        target = target.updated(y[y == y]) if (y == y).any() else target
        return read_only(target.encode(y)), target

    def updated(self, X: Array, schema: Schema | None, task: str) -> Encoder:
        """The encoder once these rows of a `task` count toward the scale. It needs no labels."""
        if not (len(X) and self.anchor and self.cell_fence):
            return self
        raw = RawVisits.of_rows(task, X, schema)
        found = screen(self.cell_fence, None, self._numbers(raw), raw, self._numeric, raw.labelled)
        log_notices(found.notices)
        X, after = self._anchored(raw, found, None)
        return attrs.evolve(after, moments=self.moments and self.moments.updated(X))

    def opened(self, first: Sequence[RawVisits]) -> tuple[Encoder, bool]:
        """The encoder with fences about a stream's `first` rows, and whether any is far."""
        numbers = np.concatenate([self._numbers(raw) for raw in first])
        y = np.concatenate([self._aligned(raw)[0] for raw in first])[:, None]
        cells, labels = Fence.about(numbers), self.label_fence and Fence.about(y)
        usual = cells.holds(numbers) and (labels is None or labels.holds(y))
        return attrs.evolve(self, cell_fence=cells, label_fence=labels), not usual

    def visit(self, raw: RawVisits, new: Mask, clock: Clock | None) -> Encoded:
        """Encode visits that are to be learned. The columns of ids' effects are left at zero.

        `new` marks the visits to new tasks.
        A block's scale comes from the features up to its first visit, and the labels before that.
        With a time column, it comes from earlier periods, unless this one has `reshaped` the rows.
        """
        (y, before), numbers = self._aligned(raw), self._numbers(raw)
        screening = Screening.none(numbers)
        if self.cell_fence:
            aligned = raw if y is raw.y else attrs.evolve(raw, y=y)
            fences = self.cell_fence, self.label_fence
            screening = screen(*fences, numbers, aligned, self._numeric, new)
        learned = raw.labelled & ~screening.unlearned
        weight = None if raw.weight is None else raw.weight[learned]
        exposure = None if raw.offset is None else np.exp(raw.offset[learned])
        target = before.updated(y[learned], weight, exposure) if learned.any() else before
        if screening.unlearned.any():
            before.updated(y[raw.labelled & ~screening.unscored])  # it refuses what is no label
            y = np.where(screening.unscored, np.nan, y)
        y = taught = read_only(target.encode(y))
        if screening.unlearned.any():
            taught = read_only(np.where(learned, y, np.nan))
        reshaped = target.reshapes(self.target)
        if not (self.anchor and self.moments):
            after = attrs.evolve(self, target=target)
            return Encoded(numbers, y, taught, screening, before, after, 0, reshaped)
        X, after = self._anchored(raw, screening, clock)
        reshaped |= after.layout is not self.layout or after.anchor is not self.anchor
        scale, unscaled = self.block, 0
        if scale is None or reshaped:
            first = X[: raw.bounds[1]] if raw.times is None else X[: len(X) * reshaped]
            scale = Scale(self._standard(self.moments.updated(first)), self.target.spread)
        if scale.unit is None and isinstance(target, RealTarget):
            differing = np.flatnonzero(np.abs(taught) > LEAST_UNIT)
            unscaled = int(differing[0]) + 1 if len(differing) else len(y)
            scale = Scale(scale.standard, abs(float(y[unscaled - 1])) if len(differing) else None)
        after = attrs.evolve(
            after,
            target=target,
            moments=self.moments.updated(X, learned * raw.weights),
            label_fence=screening.labels or self.label_fence,
            block=scale,
        )
        return Encoded(X, y, taught, screening, before, after, unscaled, reshaped)

    def _aligned(self, task: Task | RawVisits) -> tuple[Array, TargetEncoder]:
        refuse_extremes(task.y, "y", allow_nan=True)
        if not task.schema:
            return task.y, self.target
        unit = self.schema.target.unit if self.schema else None
        if conflict := units.conflict(unit, task.schema.target.unit, task.y):
            raise LltkError(f"The target: {conflict}")
        return self.target.aligned(task.y, task.schema.target)

    @property
    def _numeric(self) -> list[str]:
        return self.layout.numeric if self.layout else [f"x{j}" for j in range(self.width)]

    def _numbers(self, raw: RawVisits) -> Array:
        """The numeric columns, in our order."""
        X, schema = raw.X, raw.schema
        refuse_extremes(X, "X", allow_nan=self.layout is not None)
        if self.layout:
            return self.layout.numbers(X, schema)
        if schema and any(column.kind == "category" for column in schema.columns):
            raise LltkError("This engine learned from arrays, so it cannot take text columns.")
        if X.shape[1] != self.width:
            raise LltkError(f"X has {X.shape[1]} columns, but earlier tasks had {self.width}.")
        return X

    def _matrix(
        self, raw: RawVisits, screening: Screening, clock: Clock | None, *, learn: bool
    ) -> tuple[Array, Layout | None]:
        if not self.layout:
            return screening.numbers, None
        matrix, layout = self.layout.matrix(screening.numbers, raw.X, raw.schema, learn=learn)
        if layout.calendar and clock and raw.times is not None and raw.local is not None:
            end = matrix.shape[1] - layout.effects
            matrix[:, end - layout.calendar : end] = calendar(raw.times, raw.local, clock)
        return matrix, layout

    def _anchored(
        self, raw: RawVisits, screening: Screening, clock: Clock | None
    ) -> tuple[Array, Encoder]:
        """The anchored rows, and the encoder with the categories and anchors that they bring."""
        assert self.anchor is not None
        matrix, layout = self._matrix(raw, screening, clock, learn=True)
        usual = matrix
        if screening.far is not None:
            usual = matrix.copy()
            usual[:, : screening.far.shape[1]][screening.far] = np.nan
        anchor = self.anchor.updated(usual, layout.vectors if layout else ())
        if layout and layout.calendar and anchor is not self.anchor:
            trend = -layout.effects - layout.calendar
            anchor.factor[trend] *= 1.0 if self.anchor.factor[trend] else _TREND_SHARE
        fence = screening.cells or self.cell_fence
        return read_only(anchor.rows(matrix)), attrs.evolve(
            self, layout=layout, anchor=anchor, cell_fence=fence
        )

    def _standard(self, moments: Moments | None) -> Representation:
        if moments is None:
            return _IDENTITY
        vectors = self.layout.vectors if self.layout else ()
        return Standardised(*standardiser(moments, vectors), self.target.offset)


def _first_target(target: Target, loss: Loss, scale: bool) -> TargetEncoder:
    """The encoder for the loss's family of targets, before any label."""
    if loss.family == "categorical":
        return CategoricalTarget().aligned(np.empty(0), target)[1]
    if loss.family == "count":
        return CountTarget()
    if loss.family == "binary":
        return BinaryTarget(*target.classes, target.words) if target.classes else BinaryTarget()
    is_share = target.unit == units.PERCENT
    return RealTarget(scale, words=target.words, never_negative=scale, is_share=is_share)
