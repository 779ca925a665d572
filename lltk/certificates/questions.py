"""Enter many questions about the same rows, so that they are certified side by side."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from lltk.certificates.covers import Answers, broken
from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import Ledger, open_ledger
from lltk.certificates.rounds import Rounds, pause, pool_certifier
from lltk.certificates.visits import require_classes, void, void_covers
from lltk.components.certifiers import QuestionPool
from lltk.components.oracles import Indices
from lltk.core.arrays import Array, read_only
from lltk.core.errors import LltkError
from lltk.core.hashing import hashed
from lltk.core.tasks import Task
from lltk.features import Encoder
from lltk.registry.lookup import build
from lltk.state.engine_state import EngineState, Settings
from lltk.state.monitor import BoundMonitor

_VECTOR_WEIGHT = 10  # texts and vectors count for at most so many times the other columns

Clues = Mapping[str, ArrayLike] | None


def begin(settings: Settings, tasks: Sequence[Task]) -> EngineState:
    """A new state for these questions, with the learner that suits them unless one was chosen."""
    learner = pool_certifier(settings.meta).question_learner
    if settings.learner is None and not (settings.ground and settings.ground.default_learner):
        settings = attrs.evolve(settings, learner=build("learner", learner))
    return EngineState.begin(settings, _first(tasks).X.shape[1], tasks[0].schema)


def learn_questions(
    state: EngineState,
    tasks: Sequence[Task],
    monitor: BoundMonitor,
    ledgers: dict[str, Any],
    *,
    options: Sequence[str] = (),
    hints: Clues = None,
    mentions: Clues = None,
    guesses: Clues = None,
) -> Iterator[int]:
    """Enter the questions, and return their rounds: see `Engine.learn_questions`.

    Parameters
    ----------
    options
        What there is to choose from, if the one task is a choice. Its labels are places in this
        list, from 0.
    hints, mentions, guesses
        By the name of a task or an option, a number for each row, as in `lltk.QuestionPool`.
    """
    ledger, first = open_ledger(ledgers), _first(tasks)
    _check(state, ledger, tasks, options)
    assert ledger.trials is not None

    # Rows and questions are sorted, so that their order in the table changes nothing.
    index = RowIndex(first)
    rows, encoder = read_only(first.X[index.by_key]), state.encoder
    if ledger.digest != index.digest or not state.model.memories:  # scale the pool as it is now
        scale = encoder.anchor is not None
        encoder = Encoder.start(rows.shape[1], first.schema, state.loss, scale=scale)
        encoder = encoder.updated(rows, first.schema, first.name)
    given = {first.name: first.y + 1}
    if not options:
        given = {}
        for task in sorted(tasks, key=lambda task: task.name):
            given[task.name], target = encoder.labels(task)
            encoder = attrs.evolve(encoder, target=target)
    ctx = attrs.evolve(state.context(state.model, encoder), key=(state.seed,))
    encoded, memories = encoder.rows(rows, first.schema), dict[str, Any]()
    pool = QuestionPool(
        _balanced(ctx.standard(encoded)[0], encoder),
        labels={},
        trials=ledger.trials,
        options=tuple(options),
        hints=_sorted("hint", hints, index.by_key),
        mentions=_sorted("mention", mentions, index.by_key),
        guesses=_sorted("guess", guesses, index.by_key),
    )
    rounds = pool_certifier(state.model.meta).rounds(memories, pool, ctx)  # it may refuse

    _reconcile(state, ledger, index, given)
    if list(options) != ledger.options:
        ledger.classifier = None
    ledger.digest, ledger.options, state.encoder = index.digest, list(options), encoder
    # A guess may be an earlier state's labels, and so it salts the draws as labels do.
    guessed = [hashed(guess.tobytes().hex()) for guess in pool.guesses.values()]
    pool.seed = ledger.salted(state.seed) + sum(guessed)
    for name in given:
        account = ledger.accounts[name]
        answers = Answers.of(account, index).take(index.by_key)
        pool.labels[name], pool.volunteered[name] = answers.labels, account.volunteered
        pool.covered[name] = np.where(answers.covered, answers.model, 0)
        memories[name] = state.model.memories.get(name)
        if account.certified:
            pool.stopped.add(name)
        if account.asked:
            pool.waiting.add(name)
            pause(account, account.certificate.warning if account.certificate else None)
    given = {task.name: given[task.name][index.by_key] for task in tasks}
    return Rounds(state, monitor, ledger, pool, ctx, index, encoded, given).run(rounds)


def _check(
    state: EngineState, ledger: Ledger, tasks: Sequence[Task], options: Sequence[str]
) -> None:
    first = tasks[0]
    if ledger.accounts and not ledger.questions:
        raise LltkError("This state certifies tasks one by one. Questions need a new one.")
    require_classes(state)
    if ledger.trials is None:
        raise LltkError("Questions are certified for their own rows, so the mode must be 'pool'.")
    if len({task.name for task in tasks}) < len(tasks):
        raise LltkError("Two questions have the same name.")
    for task in tasks:
        if task.X is not first.X and not np.array_equal(task.X, first.X, equal_nan=True):
            raise LltkError(f"Questions {first.name!r} and {task.name!r} have different rows.")
    kept = list(options[: len(ledger.options)]) == ledger.options
    if ledger.accounts and (bool(options) != bool(ledger.options) or not kept):
        raise LltkError(
            "A state keeps to questions, or to one choice and the order of its options."
        )
    places = np.isin(first.y, range(len(options))) | np.isnan(first.y)
    if options and (len(tasks) > 1 or len(options) < 2 or not places.all()):
        raise LltkError("A choice is one task, whose labels are places among two options or more.")


def _reconcile(
    state: EngineState, ledger: Ledger, index: RowIndex, given: Mapping[str, Array]
) -> None:
    """Bring the accounts up to date with the table, and void what no longer holds."""
    changed = {name: np.abs(index.paid(ledger.account(name)) - y) > 0 for name, y in given.items()}
    # Rows of equal features whose labels have changed may have changed places, for every question.
    repeated = index.shares_features
    shuffled = any((rows & repeated).any() for rows in changed.values())
    void_covers(state, ledger, broken(ledger, index, set(given)))
    for name, y in given.items():
        account = ledger.accounts[name]
        if shuffled or changed[name].any():
            void(state, name, ledger)
        if account.digest != index.digest:  # its covers stand, and the other rows are open
            account.certificate = account.answers = None
            state.model.memories.pop(name, None)
        index.reconcile(account, y, ledger.mode)
        if (empty := np.isnan(y)).any():  # a person's earlier work is free, so all of it is used
            account.settle(dict(zip(index.keys[~empty].tolist(), y[~empty].tolist(), strict=True)))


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


def _sorted(kind: str, clues: Clues, order: Indices) -> dict[str, Array]:
    arrays = {name: read_only(clue) for name, clue in (clues or {}).items()}
    for name, values in arrays.items():
        if values.shape != order.shape or not np.isfinite(values).all():
            raise LltkError(
                f"The {kind} for {name!r} must be {len(order):,} finite numbers, one for each row."
            )
    return {name: values[order] for name, values in arrays.items()}
