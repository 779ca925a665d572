"""Predict with what was certified, and say which rows a certificate covers."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lltk.certificates.covers import Answers
from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import Account, Ledger, open_ledger
from lltk.components.base import one_per_row
from lltk.components.oracles import Mask
from lltk.core.arrays import Array
from lltk.core.errors import LltkError, suggest
from lltk.core.forecasts import as_forecast
from lltk.core.hashing import Hashes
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
    ledger, model = open_ledger(ledgers), state.model
    account = ledger.accounts.get(name)
    if account is None:
        raise LltkError(
            f"There is no task {name!r}, and {model.meta.name} predicts only for tasks that "
            f"it has certified. {suggest(name, ledger.accounts)}"
        )
    if not account.certified or account.encoder is None:
        reason = account.certificate.reason if account.certificate else "Its visit did not end."
        raise LltkError(f"Task {name!r} is not certified, so it has no predictions. {reason}")
    if not len(X):
        return np.empty(0)
    if ledger.questions:
        task = Task(name, X, np.zeros(len(X)), schema=schema)
        scores, _, covered = _answer(ledger, task, [name])[name]
        _note_uncovered(int(np.sum(~covered)))
        if ledger.options:
            return scores - 1
    else:
        rows, ctx = account.encoder.rows(X, schema), state.context(model, account.encoder)
        made = model.meta.predict(model.state, model.memories.get(name), rows, ctx)
        scores = one_per_row(as_forecast(made).scores, len(X), str(model.meta))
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
    from lltk.tables.predictions import read_kept, with_kept
    from lltk.tables.questions import read_rows

    ledger, schema = open_ledger(ledgers), state.encoder.schema
    if interval is not None:
        raise LltkError("A certified task has classes, so there is no interval to give.")
    if schema is None or not (schema.task or ledger.questions):
        raise LltkError("The engine knows no task column: it has learned from no table with one.")
    if ledger.questions:
        frame = _questions_frame(ledger, read_rows(source, schema, encoding))
    else:
        table = read_tasks(
            source, drop=schema.target.name, encoding=encoding, skip_missing_task=skip_missing_task
        )
        frame = _tasks_frame(state, ledgers, table)
    _note_uncovered(frame.filter(~frame["certified"]).drop_nulls("prediction")["row"].n_unique())
    return with_kept(frame, read_kept(source, keep, schema.task_columns, encoding))


def _tasks_frame(state: EngineState, ledgers: dict[str, Any], table: Any) -> pl.DataFrame:
    import polars as pl

    from lltk.tables.predictions import predict_tasks

    for notice in table.notices:
        log.warning("Note: %s", notice)
    ledger, covered = open_ledger(ledgers), list[int]()

    def classify(task: Task) -> Result:
        classes = predict(state, task.name, task.X, task.schema, ledgers)
        covered.extend(np.asarray(task.rows)[_covered(task, ledger.accounts[task.name], ledger)])
        return Result(name=task.name, rows=len(classes), labels=0, predictions=classes)

    predictions = predict_tasks(table, classify, ledger.accounts, may_refuse=True)
    requests = ledgers.get("requests")  # a person's answers may name the classes
    frame = predictions.frame("zero-one", requests and requests.spelling)
    frame = frame.cast({"task": str, "status": str})
    return frame.with_columns(certified=pl.Series(np.isin(frame["row"].to_numpy(), covered)))


def _questions_frame(ledger: Ledger, task: Task) -> pl.DataFrame:
    """A line for each row and question, or for a choice a line for each row."""
    import polars as pl

    names = ledger.classifier.names if ledger.classifier else list(ledger.accounts)
    frames = []
    for name, (answers, probabilities, covered) in _answer(ledger, task, names).items():
        columns: dict[str, Any] = {"row": np.arange(1, len(answers) + 1)}
        if ledger.options:
            columns["prediction"] = pl.Series(ledger.options).gather(answers.astype(int) - 1)
        else:
            columns |= {"task": [name] * len(answers), "prediction": (answers > 0).astype(int)}
        columns["probability"] = pl.Series(probabilities.round(6), nan_to_null=True)
        frames.append(pl.DataFrame(columns | {"certified": covered}))
    return pl.concat(frames).sort("row", maintain_order=True)


def _answer(ledger: Ledger, task: Task, names: list[str]) -> dict[str, tuple[Array, Array, Mask]]:
    """For each question: the answers, their probabilities, and which are certified.

    A row of the pool has its delivered answer. Any other has that of the classifier. A probability
    is the classifier's: of a yes, or in a choice of the option that is answered.
    """
    index, found = RowIndex(task), {}
    chances = np.full((len(task.X), len(ledger.options or names)), np.nan)
    if (classifier := ledger.classifier) and set(names) <= set(classifier.names):
        chances = classifier.function(classifier.encoder.rows(task.X, task.schema))
        if ledger.options:
            chances = chances / chances.sum(axis=1, keepdims=True)
        else:
            chances = chances[:, [classifier.names.index(name) for name in names]]
    for j, name in enumerate(names):
        account = ledger.accounts[name]
        known = Answers.of(account, index)
        keys = np.concatenate([np.empty(0, np.uint64), *(c.keys for c in account.covers)])
        whole = account.digest == index.digest or bool((index.find(keys) >= 0).all())
        old = ~np.isnan(known.delivered) & (whole | ~_repeated(index, keys))
        if np.isnan(chances[~old]).any():
            raise LltkError(
                f"Question {name!r} has no classifier for new rows yet. Run `lltk certify` on its "
                "table to the end, which fits one."
            )
        new = chances.argmax(axis=1) + 1 if ledger.options else np.where(chances[:, j] > 0.5, 1, -1)
        answers = np.where(old, known.delivered, new)
        column = answers.astype(int) - 1 if ledger.options else j
        covered = old & known.covered & _unanimous(index, answers)
        found[name] = answers, chances[np.arange(len(answers)), column], covered
    return found


def _covered(task: Task, account: Account, ledger: Ledger) -> Mask:
    """Which of a task's rows its certificate is about. That of a source is about all of them."""
    index = RowIndex(task)
    if ledger.mode == "population" or account.digest in (None, index.digest):
        return np.ones(len(task.X), bool)
    whole = bool((index.find(account.covered) >= 0).all())
    return np.isin(index.keys, account.covered) & (whole | ~_repeated(index, account.covered))


def _repeated(index: RowIndex, keys: Hashes) -> Mask:
    """The rows whose features several of these keys have, so that they may be new rows."""
    second_copies = index.keys - (index.ids - index.prints) + np.uint64(1)
    return np.isin(second_copies, keys)


def _unanimous(index: RowIndex, answers: Array) -> Mask:
    """The rows whose answers would be the same in any order of the rows of equal features."""
    _, first, groups = np.unique(index.prints, return_index=True, return_inverse=True)
    return ~np.isin(groups, groups[answers != answers[first][groups]])


def _note_uncovered(rows: int) -> None:
    if rows:
        log.warning(
            f"Note: no certificate covers {rows:,} of these rows. To cover new rows, add them to "
            "the table that was certified, and certify it again."
        )
