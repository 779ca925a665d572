"""Predict with what was certified, and say which rows a certificate covers."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import Account, Ledger, open_ledger
from lltk.components.base import one_per_row
from lltk.components.oracles import Mask
from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest
from lltk.core.losses import loss_named
from lltk.core.records import Result
from lltk.core.schemas import Schema
from lltk.core.tasks import Task
from lltk.state.engine_state import EngineState

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)


def predict(
    state: EngineState, name: str, X: Array, schema: Schema | None, ledgers: dict[str, Any]
) -> Array:
    """The class of each row, by the very predictor and encoder that were certified."""
    accounts, model = open_ledger(ledgers).accounts, state.model
    account = accounts.get(name)
    if account is None:
        raise LltkError(
            f"There is no task {name!r}, and {model.meta.name} predicts only for tasks that "
            f"it has certified. {suggest(name, accounts)}"
        )
    if not account.certified or account.encoder is None:
        reason = account.certificate.reason if account.certificate else "Its visit did not end."
        raise LltkError(f"Task {name!r} is not certified, so it has no predictions. {reason}")
    if account.answers is not None:
        index = RowIndex(Task(name, X, np.zeros(len(X)), schema=schema))
        if index.digest != account.digest:
            raise LltkError(
                f"Question {name!r} is certified for the rows of its own table, and answers no "
                "others. Add new rows to that table, and certify it again."
            )
        return account.encoder.target.decode(index.answers(account), loss_named("zero-one"))
    rows, ctx = account.encoder.rows(X, schema), state.context(model, account.encoder)
    scores = model.meta.predict(model.state, model.memories.get(name), rows, ctx) if len(X) else []
    scores = one_per_row(scores, len(X), str(model.meta))
    if not np.isfinite(scores).all():
        raise LltkError(f"{model.meta} returned scores that are not finite.")
    return account.encoder.target.decode(scores, loss_named("zero-one"))


def predict_table(
    state: EngineState,
    ledgers: dict[str, Any],
    read_tasks: Callable[..., Any],
    source: Any,
    *,
    interval: float | None,
    keep: str | Iterable[str],
    encoding: str | None,
    skip_missing_task: bool,
) -> pl.DataFrame:
    """`Engine.predict_table`, with a column that says whether each row is `certified`.

    `read_tasks` is the engine's.
    """
    import polars as pl

    from lltk.tables.predictions import predict_tasks, read_kept, with_kept

    ledger, schema = open_ledger(ledgers), state.encoder.schema
    if interval is not None:
        raise LltkError("A certified task has classes, so there is no interval to give.")
    if schema is None or schema.task is None:
        raise LltkError("The engine knows no task column: it has learned from no table with one.")
    table = read_tasks(
        source, drop=schema.target.name, encoding=encoding, skip_missing_task=skip_missing_task
    )
    for notice in table.notices:
        log.warning("Note: %s", notice)
    covered: list[int] = []

    def classify(task: Task) -> Result:
        classes = predict(state, task.name, task.X, task.schema, ledgers)
        covered.extend(np.asarray(task.rows)[_covered(task, ledger.accounts[task.name], ledger)])
        return Result(name=task.name, rows=len(classes), labels=0, predictions=classes)

    predictions = predict_tasks(table, classify, ledger.accounts, may_refuse=True)
    requests = ledgers.get("requests")  # a person's answers may name the classes
    frame = predictions.frame("zero-one", requests and requests.spelling)
    frame = frame.cast({"task": str, "status": str})
    frame = frame.with_columns(certified=pl.Series(np.isin(frame["row"].to_numpy(), covered)))
    if uncovered := frame["prediction"].count() - len(covered):
        _note_uncovered(uncovered)
    return with_kept(frame, read_kept(source, keep, schema.task_columns, encoding))


def _covered(task: Task, account: Account, ledger: Ledger) -> Mask:
    """Which of a task's rows its certificate is about. That of a source is about all of them."""
    if ledger.mode == "population" or account.digest is None:
        return np.ones(len(task.X), bool)
    index = RowIndex(task)
    return np.isin(index.keys, account.covered) | (index.digest == account.digest)


def _note_uncovered(rows: int) -> None:
    log.warning(
        f"Note: no certificate covers {rows:,} of these rows, since they were not in the table "
        "that was certified. To cover them, add them to that table and certify it again."
    )
