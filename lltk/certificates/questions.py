"""Certify many questions about the same rows side by side, in rounds of labels."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import Ledger, open_ledger
from lltk.certificates.pools import waiting
from lltk.certificates.visits import void
from lltk.components import MetaUpdater, Step
from lltk.components.context import Context
from lltk.components.questions import QuestionCertifier, QuestionPool, Turn
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError, UnmetNeed
from lltk.core.hashing import Hashes
from lltk.core.records import Certificate, Result
from lltk.core.tasks import Task
from lltk.features import Encoder
from lltk.registry.lookup import build
from lltk.state.engine_state import EngineState, Settings
from lltk.state.monitor import BoundMonitor

log = logging.getLogger(__name__)

_VECTOR_WEIGHT = 10  # texts and vectors count for at most so many times the other columns
_SCOPE = "the answers for the table's own rows, with each label as given"
BLOCKED = "It has the labels that it needs, and waits for the verdicts on earlier questions."


def certifier(meta: MetaUpdater) -> QuestionCertifier:
    """The meta-updater, if it can certify questions."""
    if not isinstance(meta, QuestionCertifier):
        raise UnmetNeed(f"{meta.name} does not certify questions. vote-sequential does.")
    return meta


def begin(settings: Settings, tasks: Sequence[Task]) -> EngineState:
    """A new state for these questions, with the learner that suits them unless one was chosen."""
    learner = certifier(settings.meta).question_learner
    if settings.learner is None and not (settings.ground and settings.ground.default_learner):
        settings = attrs.evolve(settings, learner=build("learner", learner))
    return EngineState.begin(settings, _first(tasks).X.shape[1], tasks[0].schema)


def learn_questions(
    state: EngineState,
    tasks: Sequence[Task],
    monitor: BoundMonitor,
    ledgers: dict[str, Any],
    *,
    hints: Mapping[str, ArrayLike] | None = None,
) -> Iterator[int]:
    """Enter the questions, and return their rounds: see `Engine.learn_questions`."""
    ledger = open_ledger(ledgers)
    if ledger.accounts and not ledger.questions:
        raise LltkError("This state certifies tasks one by one. Questions need a new one.")
    if not state.loss.classes:
        raise UnmetNeed(f"Certificates are for two classes, not for the {state.loss_name} loss.")
    if ledger.trials is None:
        raise LltkError("Questions are certified for their own rows, so the mode must be 'pool'.")
    first = _first(tasks)
    if len({task.name for task in tasks}) < len(tasks):
        raise LltkError("Two questions have the same name.")
    for task in tasks:
        if task.X is not first.X and not np.array_equal(task.X, first.X, equal_nan=True):
            raise LltkError(f"Questions {first.name!r} and {task.name!r} have different rows.")

    # Rows and questions are sorted, so that their order in the table changes nothing.
    index = RowIndex(first)
    order = np.argsort(index.keys)
    rows, encoder = read_only(first.X[order]), state.encoder
    if ledger.digest != index.digest:  # the scale is that of the pool as it is now
        scale = encoder.anchor is not None
        encoder = Encoder.start(rows.shape[1], first.schema, state.loss, scale=scale)
        encoder = encoder.updated(rows, first.schema, first.name)
    ctx = attrs.evolve(state.context(state.model, encoder), key=(state.seed,))
    X = _balanced(ctx.standard(encoder.rows(rows, first.schema))[0], encoder)
    given = {}
    for task in sorted(tasks, key=lambda task: task.name):
        y, target = encoder.labels(task)
        given[task.name], encoder = y, attrs.evolve(encoder, target=target)
    sorted_hints = {name: _hint(name, hint, len(X))[order] for name, hint in (hints or {}).items()}

    labels: dict[str, Array] = {}
    pool = QuestionPool(X, labels, sorted_hints, ledger.trials, seed=state.seed)
    memories: dict[str, Any] = {}
    certifier(state.model.meta).certify_questions(memories, pool, ctx)  # it may refuse
    ledger.digest, state.encoder = index.digest, encoder
    for name, y in given.items():
        account = ledger.account(name)
        if not index.reconcile(account, y, ledger.mode):
            void(state, name, account)
        if (empty := np.isnan(y)).any():  # a person's earlier work is free, so all of it is used
            account.settle(dict(zip(index.keys[~empty].tolist(), y[~empty].tolist(), strict=True)))
        labels[name], memories[name] = index.paid(account)[order], state.model.memories.get(name)
        if account.certified:
            pool.stopped.add(name)
        elif account.asked:
            pool.waiting.add(name)
            _pause(ledger, name, account.certificate.warning if account.certificate else None)

    pool = attrs.evolve(pool, seed=ledger.salted(state.seed))
    rounds = certifier(state.model.meta).certify_questions(memories, pool, ctx)
    given = {name: y[order] for name, y in given.items()}
    return _Rounds(state, monitor, ledger, pool, ctx, index.keys[order], given).run(rounds)


@attrs.frozen(eq=False)
class _Rounds:
    """Enters the turns of a round. `keys` and the `given` labels are in the pool's order."""

    state: EngineState
    monitor: BoundMonitor
    ledger: Ledger
    pool: QuestionPool
    ctx: Context
    keys: Hashes
    given: Mapping[str, Array]

    def run(self, rounds: Iterator[Mapping[str, Turn]]) -> Iterator[int]:
        pool, moved = self.pool, [True]
        while any(moved) and len(pool.stopped | pool.waiting) < len(pool.labels):
            moved = [self._take(name, turn) for name, turn in next(rounds).items()]
            yield sum(self.ledger.accounts[name].labels for name in pool.labels)

    def _take(self, name: str, turn: Turn) -> bool:
        """Keep a turn, and get its labels. Return whether another round could get further."""
        ledger, account, labels = self.ledger, self.ledger.accounts[name], self.pool.labels[name]
        self.state.model.memories[name], account.forecast = turn.memory, turn.forecast
        if turn.certificate:
            self._end(name, turn, turn.certificate)
            return False
        rows = np.unique(turn.rows[np.isnan(labels[turn.rows])])
        if len(rows) and ledger.budget is not None and ledger.charged + len(rows) > ledger.budget:
            reason = f"Its next labels would exceed the budget, {ledger.budget:,}. Raise that."
            self._end(name, turn, Certificate(certified=False, reason=reason))
            return True
        warned = account.certificate and account.certificate.warning
        ledger.charged += len(rows)
        account.asked = self.keys[rows].tolist()
        if np.isnan(self.given[name][rows]).any():
            self.pool.waiting.add(name)
        else:
            labels[rows] = self.given[name][rows]
            account.settle(dict(zip(account.asked, labels[rows].tolist(), strict=True)))
            if turn.warning and not warned:  # no report comes before its labels are spent
                log.warning("Warning for %s: %s", name, turn.warning)
        _pause(ledger, name, turn.warning)
        return len(rows) > 0 and not account.asked

    def _end(self, name: str, turn: Turn, certificate: Certificate) -> None:
        state, account = self.state, self.ledger.accounts[name]
        self.pool.stopped.add(name)
        if certificate.certified:
            certificate = attrs.evolve(certificate, scope=_SCOPE)
            account.answers = turn.answers
        step = Step(state.model.state, turn.memory, facts=turn.facts, certificate=certificate)
        observed, excused = self.monitor.observe(None, step, self.ctx)
        result = Result(
            name=name,
            rows=len(self.keys),
            labels=account.conclude(certificate, state.encoder, sampled=False),
            certificate=certificate,
            facts=turn.facts,
            observed=observed,
        )
        state.commit(result, step, state.encoder, excused)


def _balanced(X: Array, encoder: Encoder) -> Array:
    """The rows, with vectors scaled down so that their many coordinates do not drown the rest."""
    plain, variances = np.ones(X.shape[1], bool), X.var(axis=0)
    for block in encoder.layout.vectors if encoder.layout else ():
        plain[1:][block] = False  # the constant is in front
    rest, vectors = variances[plain].sum(), variances[~plain].sum()
    if 0 < _VECTOR_WEIGHT * rest < vectors:
        X = X * np.where(plain, 1.0, np.sqrt(_VECTOR_WEIGHT * rest / vectors))
    return read_only(X)


def _first(tasks: Sequence[Task]) -> Task:
    if not (len(tasks) and all(isinstance(task, Task) for task in tasks)):
        raise LltkError("Questions are a list of one lltk.Task or more, with the same rows.")
    return tasks[0]


def _pause(ledger: Ledger, name: str, warning: str | None) -> None:
    account = ledger.accounts[name]
    reason = waiting(account) if account.asked else BLOCKED
    account.certificate = Certificate(certified=False, reason=reason, warning=warning)


def _hint(name: str, hint: ArrayLike, rows: int) -> Array:
    if (values := read_only(hint)).shape != (rows,) or not np.isfinite(values).all():
        raise LltkError(f"The hint for {name!r} must be {rows:,} finite numbers, one for each row.")
    return values
