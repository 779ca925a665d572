"""What was learned, in the table's own column names and units."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from lltk.components import Knowledge
from lltk.components.context import Context
from lltk.components.knowledge import Curve
from lltk.components.one_vs_rest import OneVsRest
from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.printable import Printable
from lltk.features.classes import CategoricalTarget
from lltk.predictions.effects import Effect, Terms
from lltk.state.engine_state import EngineState

if TYPE_CHECKING:
    import polars as pl

LEVEL = "(level)"
"""The term for how far a task lies above the typical one.

That is on the average row or, where the model that serves is not linear, on the task's own rows.
"""

_FIGURES = ("estimate", "standard_error", "lower", "upper")


@attrs.frozen(kw_only=True)
class Explanation(Printable):
    """Linear effects by column name, per unit of the column. Any part may be empty.

    They are in the target's units, or log-odds for classes, or the log of the mean for counts.

    Attributes
    ----------
    effects, own_effects
        The `Effect` in a typical task, and in the one that was named. Categories stand against a
        reference level.
    shared, spread, own
        The bare coefficients, one for every category: in a typical task, their standard deviation
        between tasks (NaN for a column that is constant within tasks), and in the named task.
    ids
        For each column of many categories, each one's shrunk effect. A missing cell is "".
    weights
        Each candidate's share in the predictions.
    curves
        Where trees carry the weight, the `Curve` of each column, the most important first.
    classes
        With many classes, the explanation of each against the rest.
    """

    shared: Mapping[str, float]
    spread: Mapping[str, float]
    own: Mapping[str, float]
    weights: Mapping[str, float]
    effects: Mapping[str, Effect] = attrs.field(factory=dict)
    own_effects: Mapping[str, Effect] = attrs.field(factory=dict)
    classes: Mapping[str, Explanation] = attrs.field(factory=dict)
    ids: Mapping[str, Mapping[str, float]] = attrs.field(factory=dict)
    curves: Mapping[str, Curve] = attrs.field(factory=dict)


def explain(state: EngineState, name: str | None) -> Explanation:
    """Undo the encoder's scaling in a meta-updater's coefficients, and perhaps a known task's."""
    terms, ctx = Terms.of(state.encoder), state.context(state.model)
    each = {level: _explanation(known, terms) for level, known in _knowledge(state, name, ctx)}
    if (ids := state.encoder.ids) and (layout := state.encoder.layout):
        for k, level in enumerate(each):
            each[level] = attrs.evolve(each[level], ids=ids.by_column(layout.shrunk, k))
    return each.get(None) or Explanation(
        shared={}, spread={}, own={}, weights={}, classes={str(k): v for k, v in each.items()}
    )


def task_effects(state: EngineState) -> pl.DataFrame:
    """A row for each remembered task and each term, and with many classes for each class."""
    import polars as pl

    terms, ctx = Terms.of(state.encoder), state.context(state.model)
    keys: list[tuple[str, str | None]] = []
    figures = []
    memories = state.model.memories  # without time, a task that was forgotten has none
    for name in (name for name in memories if state.timeline or memories[name] is not None):
        for level, known in _knowledge(state, name, ctx):
            if known.own is not None:
                keys.append((name, level))
                figures.append(terms.own_figures(known))
    if not keys:
        raise LltkError(f"{state.model.meta} has no effects of single tasks to show.")
    names = [LEVEL, *terms.names]
    frame = pl.DataFrame(keys, schema={"task": str, "class": str}, orient="row")
    frame = frame[np.repeat(np.arange(len(keys)), len(names))].with_columns(
        pl.Series("column", names * len(keys)),
        *pl.DataFrame(np.concatenate(figures), schema=_FIGURES, orient="row").fill_nan(None),
    )
    return frame if isinstance(ctx.meta, OneVsRest) else frame.drop("class")


def _knowledge(
    state: EngineState, name: str | None, ctx: Context
) -> Iterator[tuple[str | None, Knowledge]]:
    """What the meta-updater can show: of each of many classes by name, or else under None."""
    memory: Any = None if name is None else state.model.memories[name]
    ctx.task = None if name is None else int(state.numbers([name])[0])
    if isinstance(ctx.meta, OneVsRest) and isinstance(
        target := state.encoder.target, CategoricalTarget
    ):
        names = (level if isinstance(level, str) else f"{level:.15g}" for level in target.levels)
        yield from zip(names, ctx.meta.explain_each(state.model.state, memory, ctx), strict=True)
    else:
        yield None, ctx.meta.explain(state.model.state, memory, ctx)


def _explanation(known: Knowledge, terms: Terms) -> Explanation:
    def named(values: Array | None) -> dict[str, float]:
        pairs = () if values is None else zip(terms.columns, values.tolist(), strict=True)
        return {name: value for name, value in pairs if name}

    spread = {}
    if known.covariance is not None:
        variances = ((terms.to_raw @ known.covariance) * terms.to_raw).sum(axis=1)
        spread = named(
            np.sqrt(np.where(known.covariance.diagonal() > 0, variances.clip(0), math.nan))
        )
    return Explanation(
        shared=named(terms.raw(known.shared)),
        spread=spread,
        own=named(terms.raw(known.own)),
        weights=dict(known.weights),
        effects=terms.effects(known.shared, known.uncertainty, known.freedom, known.covariance),
        own_effects=terms.effects(known.own, known.own_uncertainty, known.freedom),
        curves=terms.curves(known.curves),
    )
