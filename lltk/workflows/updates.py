"""Bring an engine up to date with a table: its new, late, corrected and deleted rows."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.results import Report
from lltk.engine import Engine, streams
from lltk.engine.forecasting import check_horizon, with_outlook
from lltk.engine.runs import Run, count_of
from lltk.journal.fingerprints import TaughtRows, keys_of
from lltk.journal.index import TAUGHT, Mode

if TYPE_CHECKING:
    import polars as pl

    from lltk.tables.large import AnyTable
    from lltk.tables.large_predictions import LargePredictions
    from lltk.tables.parts import Parts
    from lltk.tables.predictions import Predictions

log = logging.getLogger(__name__)

_SHOWN = 5  # the columns that a notice names


@attrs.frozen(eq=False, kw_only=True)
class TableUpdate:
    """What `learn_new_rows` did.

    Attributes
    ----------
    report
        The report on this call's visits, from the first change on.
    new, changed, deleted
        The numbers of labelled rows that were added, corrected and removed.
    skipped
        The number of the table's rows that an earlier call taught.
    complete
        False if `stop` ended the call early.
    """

    report: Report
    new: int = 0
    changed: int = 0
    deleted: int = 0
    skipped: int = 0
    complete: bool
    _lines: Parts | None = None

    @cached_property
    def predictions(self) -> pl.DataFrame | None:
        """If asked for and complete, the rows of `lltk run --predictions`, all in memory."""
        return self._lines.collect() if self._lines else None


def learn_new_rows(
    engine: Engine,
    table: AnyTable,
    *,
    append: bool = False,
    merge: bool = False,
    replace: bool = False,
    id: str | None = None,
    no_rows: bool | None = None,
    predictions: bool | str | os.PathLike[str] = False,
    interval: float | None = None,
    horizon: int | None = None,
    resumable: bool = True,
    keep_tasks: bool = False,
    stop: Callable[[], bool] = lambda: False,
    progress: Callable[[Any], Iterable[Any]] = iter,
    jobs: int = 1,
    scheduler: object = None,
) -> TableUpdate:
    """Merge a table into the rows that an engine has learned, as `lltk run --state` does.

    New rows are learned, and known ones skipped. After a late, corrected or deleted row, the model
    is as if the data had been so from the start. An ambiguous table raises `LltkError`, and changes
    nothing. The engine remembers `append`, `merge`, `replace`, `id` and `no_rows`.

    Parameters
    ----------
    engine
        It keeps a journal of the rows, which `engine.save` writes beside the state file.
    table
        The tasks or periods, from `engine.read_tasks`.
    append, merge, replace
        At most one. All rows are new; rows replace their earlier versions, and absent ones stay; or
        the table is the whole history.
    id
        The column by which a row's earlier version is known. By default, its task and time.
    no_rows
        Whether to keep no journal, and no sample of rows in any file.
    predictions
        Whether to collect the prediction of each row that is not skipped. Or a Parquet or CSV file,
        or an empty folder, to write them to, for which they need not fit in memory.
    interval
        The level of the ranges that go with the predictions, and whose coverage is reported.
    horizon
        With a time column, how many coming periods the report forecasts and backtests.
    resumable, keep_tasks
        If not `resumable`, all rows are learned and none is recorded. To save memory, each task is
        then forgotten once it is learned, unless `keep_tasks`.
    stop
        Asked between batches. After True, the same call again goes on from there.
    progress
        Wraps a sequence with an item for each task or period, as `tqdm` does.
    jobs, scheduler
        As for `Engine.run`.

    Examples
    --------
    >>> import polars as pl
    >>> sales = pl.DataFrame({"store": list("aabb"), "price": [1, 2, 1, 3], "sold": [9, 7, 8, 4]})
    >>> engine = Engine("alone")
    >>> for export in (sales[:3], sales):
    ...     update = learn_new_rows(engine, engine.read_tasks(export, task="store", target="sold"))
    ...     print(update.new, update.skipped)
    3 0
    1 3
    """
    from lltk.tables.large_predictions import collector
    from lltk.tables.writing import check_destination, write_table

    if not engine.choices["meta"].learns:
        raise LltkError(f"{engine.choices['meta']} certifies tasks: use `lltk certify`.")
    given: dict[Mode, bool] = {"append": append, "merge": merge, "replace": replace}
    if len(modes := [mode for mode, chosen in given.items() if chosen]) > 1:
        raise LltkError(f"Give only one of {' and '.join(f'`{m}=True`' for m in modes)}.")
    check_horizon(horizon, table)
    if not isinstance(predictions, bool) and predictions:
        check_destination(Path(predictions))
    table, run, counts = engine._with_names(table), Run(engine, interval, horizon), dict[str, Any]()
    collected = collector(table, ranges=interval is not None) if predictions else None
    first = engine.schema or table.schema
    with run.with_workers(jobs, scheduler):
        if resumable and bool(first.time) == bool(table.schema.time):
            answers = {"id": None if id is None else str(id), "no_rows": no_rows}
            mode = modes[0] if modes else None
            complete, counts = _revise(run, table, mode, answers, collected, stop, progress)
        else:
            complete = _learn_all(run, table, collected, stop, progress, keep_tasks=keep_tasks)
            counts["new"] = run.report().labels
        if not complete:
            return TableUpdate(report=run.report(), complete=False, **counts)
        report = run.finish()
        if not engine.tasks:
            raise LltkError(
                f"No row has a value in {table.schema.target.name!r}: nothing to learn."
            )
        report = with_outlook(report, engine, table, horizon, interval)
        lines = collected.lines(report.loss_name) if collected else None
        if lines and not isinstance(predictions, bool):
            write_table(predictions, lines)
    if lines and interval is not None and _lacks_ranges(lines):
        log.warning(
            "Note: no row has a range. Ranges come from the errors made while learning, and this "
            "state has none on record. Teach it new labelled rows."
        )
    return TableUpdate(report=report, complete=True, lines=lines, **counts)


def _revise(
    run: Run,
    table: AnyTable,
    mode: Mode | None,
    answers: dict[str, Any],
    collected: Predictions | LargePredictions | None,
    stop: Callable[[], bool],
    progress: Callable[[Any], Iterable[Any]],
) -> tuple[bool, dict[str, int]]:
    """Whether the table was finished, and its counts of rows."""
    from lltk.engine.replaying import Replay
    from lltk.engine.tables import collect
    from lltk.journal.merging import Reviser
    from lltk.journal.segments import Damaged

    engine, replay = run.engine, None
    answers = {name: value for name, value in answers.items() if value is not None}
    reviser = Reviser(
        state=engine._state,
        journal=attrs.evolve(engine._journal, **answers),
        taught=engine._attachments.get(TAUGHT) or TaughtRows(),
        folder=engine._folder,
        mode=mode,
        many_classes=engine._has_many_classes,
    )
    while replay is None:
        with suppress(Damaged):  # the next attempt does without that file
            replay = Replay(engine, found := reviser.revise(table), table, run.horizon)
    counts = {name: getattr(found, name) for name in ("new", "changed", "deleted", "skipped")}
    if stop():
        return False, counts
    if found.reshaped and engine._state:
        names = ", ".join(map(repr, found.reshaped[:_SHOWN])) + ", …" * (
            len(found.reshaped) > _SHOWN
        )
        log.warning("Note: all rows are learned again, as these columns have changed: %s.", names)
    taught, ticks, done = found.taught, iter(progress(replay.stream.stamps)), 0
    if held := engine._attachments.pop("unwritten periods", None):
        from lltk.workflows.migrations import hold_periods

        hold_periods(held, next(_visits(table)), run.interval, taught)
    if collected and len(taught.held):
        taught.ask(run.interval)
        for raw in _visits(table):
            rows, columns = taught.release(raw)
            collected.add(raw.where(rows), columns.pop("prediction"), columns, learned=True)
    with closing(replay.learn(run, stop)) as outcomes:
        for outcome in outcomes:
            if collected:
                collect(collected, outcome)
            done += len(list(islice(ticks, replay.done - done)))
            deque(ticks if done == len(replay.stream.stamps) else (), maxlen=0)
    if complete := replay.done == len(replay.stream.stamps):
        deque(ticks, maxlen=0)
    taught = found.taught  # as it was committed
    if collected and complete:
        taught.held, taught.unwritten = taught.held[:0].copy(), {}
    elif collected and replay.done:
        taught.hold([_held(raw, collected) for raw in _visits(table)], run.interval)
    return complete, counts


def _learn_all(
    run: Run,
    table: AnyTable,
    collected: Predictions | LargePredictions | None,
    stop: Callable[[], bool],
    progress: Callable[[Any], Iterable[Any]],
    *,
    keep_tasks: bool,
) -> bool:
    """Learn a table without a record of its rows, and return whether it was finished."""
    from lltk.engine.tables import collect

    ticks, left = iter(progress(range(len(table)))), len(table)
    for outcome in run.learn_all(table):
        if not (table.schema.time or keep_tasks) and run.engine._state:
            run.engine._state.forget(outcome.raw.names)
        if collected:
            collect(collected, outcome)
        if (left := left - len(list(islice(ticks, count_of(outcome))))) and stop():
            return False
    deque(ticks, maxlen=0)
    return True


def _held(raw: RawVisits, collected: Predictions | LargePredictions) -> tuple[Any, dict[str, Any]]:
    predictions, extras = collected.of(raw)
    rows = ~np.isnan(predictions + raw.y)
    columns = {"prediction": predictions, **extras}
    return keys_of(raw)[rows], {title: values[rows] for title, values in columns.items()}


def _visits(table: AnyTable) -> Iterator[RawVisits]:
    from lltk.tables.large import parts_of

    return (raw for part in parts_of(table) for raw in streams.of_any_table(part))


def _lacks_ranges(lines: Parts) -> bool:
    import polars as pl

    predictions, ranges = lines.totals(pl.count("prediction"), pl.count("lower"))
    return bool(predictions and not ranges)
