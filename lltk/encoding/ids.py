"""The columns that stand for ids: each row's shrunk effects, where indicators would be too many."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import attrs
import numpy as np

from lltk.core.arrays import Array, read_only
from lltk.core.state_types import state_type
from lltk.encoding.classes import CategoricalTarget
from lltk.encoding.counts import CountTarget
from lltk.encoding.crossed import CrossedModel, Factor
from lltk.encoding.crossed_filter import Link
from lltk.encoding.targets import RealTarget, TargetEncoder


@state_type("lltk.IdEffects")
@attrs.frozen(eq=False)
class IdEffects:
    """A model for each of the encoded rows' last columns: one, or one for each of many classes."""

    models: tuple[CrossedModel, ...]

    @classmethod
    def start(cls, width: int, columns: int, target: TargetEncoder) -> IdEffects:
        """The effects before any label, for rows of this `width` whose last `columns` they fill."""
        link = {RealTarget: Link.IDENTITY, CountTarget: Link.LOG}.get(type(target), Link.LOGIT)
        return cls((CrossedModel.start(width - columns, link),) * columns)

    def rows(self, X: Array, factors: Mapping[str, Factor]) -> Array:
        """Encoded rows, with the effects as they stand."""
        return _filled(X, [model.effects(factors, len(X)) for model in self.models])

    def by_column(self, names: Iterable[str], place: int) -> dict[str, dict[str, float]]:
        """Each category's effect in the model at this `place`, in the units of the scores."""
        found: dict[str, dict[str, float]] = {}
        for model in self.models[place : place + 1]:
            for name in (name for name in names if name in model.terms):
                keys = sorted(model.terms[name].sites.keys())
                effects = model.terms[name].means(keys) * (model.unit or 1.0)
                found[name] = dict(zip(keys, effects.tolist(), strict=True))
        return found

    def updated(
        self, task: str, X: Array, y: Array, factors: Mapping[str, Factor], before: TargetEncoder
    ) -> tuple[IdEffects, Array]:
        """The effects after a visit, and its rows with the effects from just before each label."""
        labels = [y]
        if isinstance(before, CategoricalTarget):
            labels = [np.where(y == y, 2.0 * (y == k) - 1, y) for k in range(len(self.models))]
        steps = [
            model.updated(task, X, own, factors, before.spread)
            for model, own in zip(self.models, labels, strict=True)
        ]
        return IdEffects(tuple(model for model, _ in steps)), _filled(X, [e for _, e in steps])


def _filled(X: Array, columns: list[Array]) -> Array:
    return read_only(np.column_stack([X[:, : -len(columns)], *columns]))
