"""A visit that ends with a certificate or a reason. If it fails, only what it spent is kept."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, cast

import attrs
import numpy as np

from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import Account, Cover, Ledger, Status, open_ledger
from lltk.certificates.oracles import SamplerOracle, sample
from lltk.certificates.pools import PoolOracle, PopulationOracle, waiting
from lltk.components import Step
from lltk.components.certifiers import Certifier, certifies, resources
from lltk.components.context import Context
from lltk.components.oracles import Oracle, OutOfLabels
from lltk.core.errors import LltkError, UnmetNeed
from lltk.core.records import Certificate, Result
from lltk.core.schemas import Schema
from lltk.core.tasks import OracleTask, Task
from lltk.features import Encoder
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor

log = logging.getLogger(__name__)

_SCALING_ROWS = 1000  # an oracle's free rows that set the scale, where arrays are scaled


def shape_of(task: Task | OracleTask) -> tuple[int, Schema | None]:
    """The width of a task's rows, and their schema."""
    if isinstance(task, Task):
        return task.X.shape[1], task.schema
    return sample(task, 1, np.random.default_rng(0)).shape[1], None


def require_classes(state: EngineState) -> None:
    if not state.loss.classes:
        raise UnmetNeed(f"Certificates are for two classes, not for the {state.loss_name} loss.")


def learn(
    state: EngineState, task: Task | OracleTask, monitor: BoundMonitor, ledgers: dict[str, Any]
) -> Result:
    """Certify a task, and commit the visit to `state`. `Engine.learn` is the usual way to it.

    A table's task that is unchanged, and certified or waiting for a person, is left as it is.
    Nothing shows whether an `OracleTask` has changed, so one that comes back is tested again.

    Parameters
    ----------
    state, monitor
        What the engine has learned, and the watcher of its bounds.
    task
        The source of rows and labels.
    ledgers
        The engine's attachments, among which is the `Ledger`.
    """
    meta = state.model.meta
    if not certifies(meta):
        raise UnmetNeed(
            f"{meta.name} needs labelled rows: it cannot ask an oracle for labels. "
            "Give it an lltk.Task, or choose a meta-updater that certifies."
        )
    require_classes(state)
    ledger = open_ledger(ledgers)
    if ledger.questions:
        raise LltkError("This state certifies questions side by side. Other tasks need a new one.")
    new = task.name not in ledger.accounts
    account = ledger.account(task.name)
    try:
        return _visit(state, task, monitor, ledger)
    except LltkError as error:
        raise type(error)(f"Task {task.name!r}: {error}") from error.__cause__
    finally:
        if new and not (account.labels or account.attempts or account.certificate):
            del ledger.accounts[task.name]  # it failed and spent nothing, so it takes no place


def run(
    visit: Callable[[Task | OracleTask], Result],
    tasks: Iterable[Task | OracleTask],
    inspect: Callable[[], tuple[Any, Any, Context]],
) -> Iterator[Result]:
    """Visit each task, and then once more each that failed with fewer resources than there are.

    Parameters
    ----------
    visit
        Visits one task, as `Engine.learn` does.
    tasks
        The tasks in order.
    inspect
        `Engine.inspect`, for the meta-updater's `resources`.
    """
    failed: dict[str, tuple[Task | OracleTask, dict[str, int]]] = {}
    counts: dict[str, int] = {}

    def counted(task: Task | OracleTask) -> Result:
        result = visit(task)
        shared, _, ctx = inspect()
        counts.update(resources(ctx.meta, shared, result.facts))
        return result

    for task in tasks:
        yield (result := counted(task))
        failed.pop(task.name, None)
        if not (result.certified or result.facts.get("waiting") or result.facts.get("queued")):
            failed[task.name] = task, dict(counts)
    for task, then in failed.values():
        if any(count > then.get(name, 0) for name, count in counts.items()):
            yield counted(task)


def forget(state: EngineState, name: str, ledgers: dict[str, Any]) -> None:
    """`Engine.forget`: void a task's certificate."""
    void(state, name, open_ledger(ledgers))


def void(state: EngineState, name: str, ledger: Ledger) -> None:
    """Forget a task's certificates and predictor. Its labels and its count of attempts stay."""
    account = ledger.accounts[name]
    if account.certified and not account.covers:
        log.warning("Task %r has changed rows or labels, so its certificate is void.", name)
    void_covers(state, ledger, account.covers)
    account.reopen()
    state.model.memories.pop(name, None)


def void_covers(state: EngineState, ledger: Ledger, covers: Collection[Cover]) -> None:
    """Take these covers from their questions, with all those that share a pooled claim."""
    lost, pooled = set(covers), {cover.pooled for cover in covers} - {None}
    names = []
    for name, account in ledger.accounts.items() if lost else ():
        kept = [c for c in account.covers if c not in lost and c.pooled not in pooled]
        if len(kept) < len(account.covers):
            account.covers, account.certificate = kept, None
            state.model.memories.pop(name, None)
            names.append(name)
        elif any(cover.pooled for cover in kept):  # its sentence may speak of the others too
            account.certificate = None
    if names:
        log.warning(
            "Rows, labels or questions have changed, so a certificate is void for %s. Every label "
            "is kept.",
            repr(names[0]) if len(names) == 1 else f"{len(names)} questions",
        )


def _visit(
    state: EngineState, task: Task | OracleTask, monitor: BoundMonitor, ledger: Ledger
) -> Result:
    model, account = state.model, ledger.account(task.name)
    if isinstance(task, Task):
        oracle, encoder = _open_table(state, task, ledger, account)
    else:
        oracle, encoder = _open_sampler(state, task, ledger, account)
    if account.status is Status.WAITING:
        account.certificate = Certificate(certified=False, reason=waiting(account))
    if account.status is Status.WAITING or (account.certified and isinstance(task, Task)):
        latest = state.visits[-1].facts if state.visits else {}
        return _result(task, account, 0, resources(model.meta, model.state, latest))

    ctx, memory = state.context(model, encoder), model.memories.get(task.name)
    try:
        step = cast(Certifier, model.meta).certify(model.state, memory, oracle, ctx)
    except OutOfLabels as error:
        if oracle.waiting:
            ledger.charged, account.asked = ledger.charged - len(account.asked), []
            raise UnmetNeed(f"{model.meta.name} cannot wait for labels that are empty.") from None
        certificate = Certificate(certified=False, reason=str(error))
        step = Step(model.state, memory, certificate=certificate)
    if step.certificate is None:
        raise LltkError(f"{model.meta} returned no certificate and no reason. Nothing was learned.")
    observed, excused = monitor.observe(None, step, ctx)

    shared = state.encoder if account.encoder else encoder  # a task's rows scale later ones once
    labels = account.conclude(step.certificate, encoder, sampled=isinstance(task, OracleTask))
    if account.certified and ledger.mode == "pool" and isinstance(task, Task):
        account.covered, account.extending = np.sort(RowIndex(task).keys), False
    result = attrs.evolve(_result(task, account, labels, step.facts), observed=observed)
    state.commit(result, step, shared, excused)
    return result


def _open_sampler(
    state: EngineState, task: OracleTask, ledger: Ledger, account: Account
) -> tuple[Oracle, Encoder]:
    encoder = account.encoder or state.encoder
    if account.encoder is None and encoder.anchor is not None:
        rows = sample(task, _SCALING_ROWS, state.context(state.model).child(_SCALING_ROWS).rng)
        encoder = encoder.updated(rows, None, task.name)
    return SamplerOracle(ledger, account, state.seed, task, encoder), encoder


def _open_table(
    state: EngineState, task: Task, ledger: Ledger, account: Account
) -> tuple[Oracle, Encoder]:
    """A table's oracle. Changed rows or labels void the task's certificate, at once."""
    y, target = state.encoder.labels(task)
    state.encoder.rows(task.X, task.schema)  # bad rows are refused before anything is entered

    index = RowIndex(task, ledger.mode, state.seed)
    sampled = account.status is Status.CERTIFIED_ON_SAMPLER
    changed = ledger.mode == "pool" and account.digest != index.digest
    if not index.reconcile(account, y, ledger.mode) or sampled:
        void(state, task.name, ledger)
    elif changed:  # rows were added, and only those need a test
        account.certificate = None
    elif account.certified and ledger.mode == "pool":
        account.covered = np.sort(index.keys)
    # No row that is reserved for tests may inform the scale.
    encoder = account.encoder or state.encoder.updated(
        task.X[index.trainable], task.schema, task.name
    )
    encoder = attrs.evolve(encoder, target=target)  # how the classes are spelt may show late
    kind = PopulationOracle if ledger.mode == "population" else PoolOracle
    X = encoder.rows(task.X, task.schema)
    return kind(ledger, account, state.seed, index, X, y), encoder


def _result(
    task: Task | OracleTask, account: Account, labels: int, facts: Mapping[str, Any]
) -> Result:
    """A visit's result. The fact "waiting" lists the task's rows whose labels it waits for."""
    if account.asked and isinstance(task, Task):
        facts = {**facts, "waiting": sorted(RowIndex(task).find(account.asked).tolist())}
    return Result(
        name=task.name,
        rows=len(task.y) if isinstance(task, Task) else labels,
        labels=labels,
        certificate=account.certificate,
        facts=facts,
    )
