"""Predict all the rows of a table."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import attrs
import polars as pl

from lltk import certificates, workers
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.notices import Notice, log_notices
from lltk.core.periods import Panel
from lltk.engine import streams
from lltk.engine.base import EngineBase
from lltk.predictions import ranges
from lltk.predictions.blocks import MOST_CELLS
from lltk.predictions.outcomes import Outcome
from lltk.predictions.serving import past_rows, predicted
from lltk.tables.large import AnyTable, LargeTable, rows_of
from lltk.tables.large_predictions import LargePredictions, keeper
from lltk.tables.parts import Parts
from lltk.tables.predictions import Predictions, probability_columns
from lltk.tables.records import table_of
from lltk.tables.table import Table


def predict_table(
    engine: EngineBase,
    source: Any,
    *,
    interval: float | None,
    keep: str | Iterable[str],
    **options: Any,
) -> Parts:
    """The rows of `Engine.predict_table`."""
    if not engine._settings.meta.learns:
        given = engine._begun(), engine._attachments, partial(engine.read_tasks, in_memory=True)
        frame = certificates.predict_table(*given, source, interval=interval, keep=keep, **options)
        return Parts.of(frame)
    schema = engine.schema
    if schema is None or schema.task is None:
        raise LltkError("The engine knows no task column: it has learned from no table with one.")
    state = engine._begun()
    if interval is not None:
        ranges.ends_of(interval, state.loss)
        if not state.timeline:
            ranges.require_errors(state)
    table = engine.read_tasks(source, drop=schema.target.name, in_memory=False, **options)
    with_kept = keeper(table, source, keep, None, options["encoding"])
    log_notices(Notice(kind="reading", message=str(notice)) for notice in table.notices)
    lines, notices = engine._served(partial(_all_lines, table, interval))
    log_notices(_summed(notices))
    if new := len(table.names) - sum(map(state.model.memories.__contains__, table.names)):
        message = f"{new:,} of {len(table.names):,} tasks are new, and predicted zero-shot."
        log_notices([Notice(kind="new tasks", message=message, count=new)])
    return with_kept(lines)


def _all_lines(
    table: AnyTable, interval: float | None, engine: EngineBase
) -> tuple[Parts, list[Notice]]:
    if not isinstance(table, LargeTable):
        frame, notices = _lines(engine, interval, table, workers.current().map)
        return Parts.of(frame), notices
    predict = partial(_lines_of_part, engine, interval, table.schema)
    lines, by_part = Parts.made(predict, rows_of(table).filled(), "Predicting")
    return lines, [notice for own in by_part for notice in own]


def _lines_of_part(
    engine: EngineBase, interval: float | None, schema: Any, rows: pl.LazyFrame
) -> tuple[pl.DataFrame, list[Notice]]:
    return _lines(engine, interval, table_of(schema, rows.collect()), map)


def _lines(
    engine: EngineBase, interval: float | None, table: Table | Panel, map: Any
) -> tuple[pl.DataFrame, list[Notice]]:
    """The predictions for a table in memory, whose batches go through `map`, and notices."""
    state, notices = engine._begun(), list[Notice]()
    predictions = Predictions(table, ranges=interval is not None)
    for outcome in map(partial(_predicted, engine, interval), _batches(table)):
        notices += [*past_rows(state, outcome.raw), *outcome.notices]
        collect(predictions, outcome)
    return predictions.frame(state.loss_name).cast({"task": str, "status": str}), notices


def _batches(table: Table | Panel) -> Iterator[RawVisits]:
    for raw in streams.of_any_table(table):
        step = max(MOST_CELLS * len(raw.names) // (raw.X.size + len(raw.y)), 1)
        yield from (raw.take(slice(k, k + step)) for k in range(0, len(raw.names), step))


def _predicted(engine: EngineBase, interval: float | None, raw: RawVisits) -> Outcome:
    return predicted(engine._begun(), raw, interval)


def _summed(notices: list[Notice]) -> list[Notice]:
    """The notices, with one for all the rows that lie in the past."""
    past = [notice for notice in notices if notice.kind == "past rows"]
    count = sum(notice.count for notice in past)
    whole = (
        attrs.evolve(own, message=re.sub(r"^[\d,]+", f"{count:,}", own.message), count=count)
        for own in past[:1]
    )
    return [*whole, *(notice for notice in notices if notice.kind != "past rows")]


def collect(predictions: Predictions | LargePredictions, outcome: Outcome) -> None:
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
