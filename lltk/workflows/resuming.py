"""Go on from a state file night after night, and learn each row of a table only once."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from lltk.core.atomic import require_writable
from lltk.core.batches import RawVisits
from lltk.core.errors import LltkError
from lltk.core.periods import Panel
from lltk.core.results import Report
from lltk.engine import Engine
from lltk.engine.runs import Run
from lltk.reports.text import counted
from lltk.state.files import locked
from lltk.workflows.deduplication import TaughtRows, hashes_of, keys_of
from lltk.workflows.periods import learn_new_periods

if TYPE_CHECKING:
    import polars as pl

    from lltk.tables import Table
    from lltk.tables.predictions import Predictions

log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class TableUpdate:
    """What `learn_new_rows` did.

    Attributes
    ----------
    report
        The report on this call's visits.
    skipped
        The number of rows that an earlier call taught.
    complete
        False if `stop` ended the call early.
    predictions
        If asked for and complete, the rows of `lltk run --predictions` as a polars frame.
    """

    report: Report
    skipped: int
    complete: bool
    predictions: pl.DataFrame | None


def learn_new_rows(
    engine: Engine,
    table: Table | Panel,
    *,
    append: bool = False,
    predictions: bool = False,
    interval: float | None = None,
    resumable: bool = True,
    stop: Callable[[], bool] = lambda: False,
    progress: Callable[[Any], Iterable[Any]] = iter,
) -> TableUpdate:
    """Learn the rows of a table that no earlier call taught this engine, as `lltk run` does.

    Parameters
    ----------
    engine
        It keeps a hash of each taught row, and saves those with its state.
    table
        The tasks, from `engine.read_tasks`. With a time column, the periods after the last one
        learned are new, so no hashes are kept and `append` changes nothing.
    append
        Whether the table holds new rows only, so that none is skipped.
    predictions
        Whether to collect each row's prediction.
    interval
        The level of the ranges that go with the predictions, and whose coverage is reported.
    resumable
        If False, no hashes are kept and each task is forgotten once learned, which saves memory.
    stop
        Asked before each batch of tasks. After True, the same call again goes on from there.
    progress
        Wraps a sequence with an item for each task or period, as `tqdm` does.

    Examples
    --------
    >>> import polars as pl
    >>> sales = pl.DataFrame({"store": list("aabb"), "price": [1, 2, 1, 3], "sold": [9, 7, 8, 4]})
    >>> engine = Engine("alone")
    >>> for export in (sales[:3], sales):
    ...     table = engine.read_tasks(export, task="store", target="sold")
    ...     print(learn_new_rows(engine, table).skipped)
    0
    3
    """
    from lltk.tables.predictions import Predictions

    if not engine.choices["meta"].learns:
        raise LltkError(f"{engine.choices['meta']} certifies tasks: use `lltk certify`.")
    collected = Predictions(table, ranges=interval is not None) if predictions else None
    run, resumed = Run(engine, interval), bool(engine.tasks)
    if isinstance(table, Panel):
        complete, skipped = learn_new_periods(run, table, collected, stop, progress)
    else:
        taught = engine.attachment("seen rows", TaughtRows) if resumable else None
        complete, skipped = _learn_tasks(run, table, taught, append, collected, stop, progress)
    report = run.finish() if complete else run.report()
    if not complete:
        return TableUpdate(report, skipped, complete=False, predictions=None)
    if not engine.tasks:
        raise LltkError(f"No row has a value in {table.schema.target.name!r}: nothing to learn.")
    if resumed and report.labels and not (append or skipped or isinstance(table, Panel)):
        log.warning(
            "Note: no row matched one that an earlier run taught, so all were learned as new. "
            "If the table holds new rows only, say so with --append."
        )
    frame = collected.frame(report.loss_name) if collected else None
    if frame is not None and interval is not None and _lacks_ranges(frame):
        log.warning(
            "Note: no row has a range. Ranges come from the errors made while learning, and this "
            "state has none on record. Teach it new labelled rows."
        )
    return TableUpdate(report, skipped, complete=True, predictions=frame)


def _learn_tasks(
    run: Run,
    table: Table,
    taught: TaughtRows | None,
    append: bool,
    collected: Predictions | None,
    stop: Callable[[], bool],
    progress: Callable[[Any], Iterable[Any]],
) -> tuple[bool, int]:
    """Whether the table was finished, and the number of rows skipped."""
    from lltk.engine.tables import collect

    seen, table = taught or TaughtRows(), run.engine._with_names(table)
    seen.begin(run.visits(table) if append and taught else None)
    if seen.appending and (again := seen.taught_again(run.visits(table))):
        log.warning(
            "Warning: an earlier run already taught %s of this table, and --append teaches every "
            "row again, which flatters the loss. Leave --append out to skip known rows.",
            counted(again, "row"),
        )
    seen.ask(run.interval)
    skipped, hashes, names, ticks = 0, list[Any](), list[str](), iter(progress(table.names))

    def fresh() -> Iterator[RawVisits]:
        nonlocal skipped
        for raw in run.visits(table):
            if collected and len(seen.held):
                rows, columns = seen.release(raw)
                collected.add(raw.where(rows), columns.pop("prediction"), columns, learned=True)
            known = seen.taught(raw)
            skipped += int(known.sum())
            if not known.all():
                yield raw.where(~known) if known.any() else raw

    try:
        stopped = stop()
        for outcome in () if stopped else run.learn(fresh()):
            raw = outcome.raw
            if taught:
                hashes.append(hashes_of(raw)[raw.labelled])
                names += raw.names
            elif run.engine._state:
                run.engine._state.forget(raw.names)
            if collected:
                collect(collected, outcome)
            deque(islice(ticks, len(raw.names)), maxlen=0)
            if stopped := raw.names[-1] != table.names[-1] and stop():
                break
    finally:
        seen.add(hashes, names)
    if not stopped:
        deque(ticks, maxlen=0)
        seen.begin(None)
    if collected and stopped:
        seen.hold([_taught_columns(raw, collected) for raw in run.visits(table)], run.interval)
    elif collected:
        seen.held, seen.unwritten = seen.held[:0].copy(), {}
    return not stopped, skipped


def _taught_columns(raw: RawVisits, collected: Predictions) -> tuple[Any, dict[str, Any]]:
    predictions, extras = collected.of(raw)
    rows = ~np.isnan(predictions + raw.y)
    columns = {"prediction": predictions, **extras}
    return keys_of(raw)[rows], {title: values[rows] for title, values in columns.items()}


def _lacks_ranges(predictions: pl.DataFrame) -> bool:
    return bool(predictions["prediction"].count()) and not predictions["lower"].count()


@contextmanager
def opened(state: Path | None, *, trust: bool = False, **choices: Any) -> Iterator[Engine]:
    """The engine in the state file, or a new one. `choices` are `Engine`'s, or None if not given.

    A saved engine keeps the choices that it was made with, and others are refused.
    """
    given = {key: value for key, value in choices.items() if value is not None}
    if state is None:
        yield Engine(**given)
        return
    with locked(state):
        if not state.exists():
            yield Engine(**given)
            return
        engine = Engine.load(state, trust=trust)
        saved = engine.choices
        asked = Engine(**{"meta": saved["meta"], **given}).choices
        for key in given:
            if asked[key] != saved[key]:
                raise LltkError(
                    f"{state} was made with --{key} {saved[key]}, not {asked[key]}. "
                    f"Leave --{key} out to go on with it, or name a new state file."
                )
        yield engine


def check_outputs(inputs: list[Path], *outputs: Path | None) -> None:
    """Refuse, before any work, to write over an input or another output, or into no folder."""
    taken = list(inputs)
    for path in filter(None, outputs):
        require_writable(path)
        if any(_same_file(path, other) for other in taken):
            raise LltkError(f"Writing {path} would overwrite another file that this command uses.")
        taken.append(path)


def _same_file(one: Path, other: Path) -> bool:
    """Whether two paths name one file, however they are spelt. A device may serve twice."""
    if one.exists() and other.exists():
        return one.is_file() and one.samefile(other)
    return one.resolve() == other.resolve()
