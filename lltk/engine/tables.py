"""Predict all the rows of a table."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from lltk.core.errors import LltkError
from lltk.core.notices import Notice, log_notices
from lltk.engine import streams
from lltk.engine.base import EngineBase
from lltk.predictions import ranges
from lltk.predictions.blocks import MOST_CELLS
from lltk.predictions.outcomes import Outcome
from lltk.predictions.serving import past_rows, predicted
from lltk.tables.predictions import (
    Predictions,
    check_keepable,
    probability_columns,
    read_kept,
    with_kept,
)

if TYPE_CHECKING:
    import polars as pl


def predict_table(
    engine: EngineBase,
    source: Any,
    *,
    interval: float | None,
    keep: str | Iterable[str],
    **options: Any,
) -> pl.DataFrame:
    """`Engine.predict_table`, for a meta-updater that learns."""
    schema = engine.schema
    if schema is None or schema.task is None:
        raise LltkError("The engine knows no task column: it has learned from no table with one.")
    state = engine._begun()
    if interval is not None:
        ranges.ends_of(interval, state.loss)
        if not state.timeline:
            ranges.require_errors(state)
    table = engine.read_tasks(source, drop=schema.target.name, **options)
    check_keepable(schema, keep)
    kept = read_kept(source, keep, schema.named_columns, options["encoding"])
    log_notices(Notice(kind="reading", message=str(notice)) for notice in table.notices)
    predictions = Predictions(table, ranges=interval is not None)
    for raw in streams.of_any_table(table):
        log_notices(past_rows(state, raw))
        step = max(MOST_CELLS * len(raw.names) // (raw.X.size + len(raw.y)), 1)
        for start in range(0, len(raw.names), step):
            outcome = predicted(state, raw.take(slice(start, start + step)), interval)
            log_notices(outcome.notices)
            collect(predictions, outcome)
    if new := len(table.names) - sum(map(state.model.memories.__contains__, table.names)):
        message = f"{new:,} of {len(table.names):,} tasks are new, and predicted zero-shot."
        log_notices([Notice(kind="new tasks", message=message, count=new)])
    frame = predictions.frame(state.loss_name)
    return with_kept(frame.cast({"task": str, "status": str}), kept)


def collect(predictions: Predictions, outcome: Outcome) -> None:
    """Add a batch's outcome to a table's predictions."""
    extras = probability_columns(outcome.probabilities or {})
    if outcome.asked is not None:
        extras = {"lower": outcome.asked[:, 0], "upper": outcome.asked[:, 1]}
    raw, values, learned = outcome.raw, outcome.predictions, outcome.learned
    assert raw.rows is not None
    if not (own := raw.rows > 0).all():  # the others come from the journal
        raw, values, learned = raw.where(own), values[own], learned[own]
        extras = {title: column[own] for title, column in extras.items()}
    predictions.add(raw, values, extras, learned=learned)
