"""The columns that stand for ids: each row's shrunk effects, where indicators would be too many."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import attrs
import numpy as np

from lltk import Array, Batch, Loss, state_type
from lltk.numerics import Factor, Likelihood
from lltk_prior.ids.crossed import CrossedModel

_OWNERS = " "  # the name of the term for a period's tasks, which no column has


@state_type("lltk.IdEffects")
@attrs.frozen(eq=False)
class CrossedEffects:
    """A crossed mixed model of the label, or one for each of many classes."""

    models: tuple[CrossedModel, ...]
    many_classes: bool = False

    @classmethod
    def start(cls, width: int, outputs: int, loss: Loss) -> CrossedEffects:
        many = loss.family == "categorical"
        likelihood = Likelihood() if many else Likelihood.of(loss)
        return cls((CrossedModel.start(width - outputs, likelihood),) * outputs, many)

    def effects(self, ids: Mapping[str, Factor], rows: int) -> Array:
        return np.column_stack([model.effects(ids, rows) for model in self.models])

    def by_column(self, names: Iterable[str], output: int) -> dict[str, dict[str, float]]:
        found: dict[str, dict[str, float]] = {}
        for model in self.models[output : output + 1]:
            for name in (name for name in names if name in model.terms):
                keys = sorted(model.terms[name].sites.keys())
                effects = model.terms[name].means(keys) * (model.unit or 1.0)
                found[name] = dict(zip(keys, effects.tolist(), strict=True))
        return found

    def updated(self, batch: Batch, unit: float | None) -> tuple[CrossedEffects, Array, Array]:
        models = list(self.models)
        before, running = np.empty((2, len(batch.y), len(models)))
        for task, rows, ids in _passes(batch):
            for k, model in enumerate(models):
                y = batch.y[rows]
                y = np.where(y == y, 2.0 * (y == k) - 1, y) if self.many_classes else y
                given = batch.X[rows], y, batch.weights[rows], batch.offsets[rows]
                before[rows, k] = model.effects(ids, len(y))
                models[k], running[rows, k] = model.updated(task, *given, ids, unit)
        return CrossedEffects(tuple(models), self.many_classes), before, running


def _passes(batch: Batch) -> Iterator[tuple[str, slice, dict[str, Factor]]]:
    """Each visit. A period is one pass, in which its tasks' levels are one more term."""
    if batch.times is not None:
        tasks = Factor(list(batch.names), batch.owners)
        yield f"all, at {batch.time}", slice(None), {**batch.ids, _OWNERS: tasks}
        return
    for name, rows in zip(batch.names, batch.slices(), strict=True):
        yield name, rows, {column: factor.take(rows) for column, factor in batch.ids.items()}
