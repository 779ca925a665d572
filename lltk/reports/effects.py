"""Effects in words, for the terminal and the page."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lltk.core.losses import loss_named
from lltk.reports.text import number

if TYPE_CHECKING:
    from lltk.engine import Engine
    from lltk.predictions.effects import Effect

SPREAD = (
    "The interval is how well that is known. The spread is how much tasks differ in it (a standard "
    "deviation), and a column that is constant within tasks has none."
)
UNDETERMINED = (
    "An effect with no interval cannot be told from those of other columns, or has too little data."
)
CURVES = (
    "A curve shows how far {} lies above its mean at each value of a column, on average over "
    "the other columns. The importance is how much that varies with the column, interactions "
    "included (a standard deviation)."
)
SUMMARY = "Where the model has curves, the linear effects below are only a summary."
_SCALES = {
    "real": "{}",
    "count": "the logarithm of the expected {}",
    "binary": "the log-odds of {}",
    "categorical": "the log-odds of each class of {}",
}


def scale_of(engine: Engine) -> str:
    """What an engine's effects are measured in, such as "the log-odds of churn = yes"."""
    family, target = (
        loss_named(engine.choices["loss"]).family,
        engine.schema and engine.schema.target,
    )
    name = target.name if target else "target" if family == "count" else "the target"
    if family == "binary" and target and target.words and target.words[1]:
        name = f"{name} = {target.words[1]}"
    return _SCALES[family].format(name)


def date_columns(engine: Engine) -> set[str]:
    """The features whose values are days since 1970."""
    columns = engine.schema.columns if engine.schema else ()
    return {column.name for column in columns if column.kind == "date"}


def cells(effect: Effect) -> list[str]:
    """The estimate, standard error, interval and spread, and any level that it is compared with."""
    ends = "-" if effect.lower is None else f"{number(effect.lower)} to {number(effect.upper)}"
    rival = "" if effect.reference is None else f"against {effect.reference}"
    estimate, error, spread = map(number, (effect.estimate, effect.standard_error, effect.spread))
    return [estimate, error, ends, spread, rival]
