"""Run a certifier's rounds over a pool: get the labels that it asks for, and enter its verdicts."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Mapping
from functools import cached_property

import attrs
import numpy as np

from lltk.certificates.covers import Answers
from lltk.certificates.identities import RowIndex, digest_of
from lltk.certificates.ledger import Account, Cover, Ledger, NewRowClassifier
from lltk.certificates.pools import waiting
from lltk.components import MetaUpdater, Step
from lltk.components.certifiers import PoolCertifier, QuestionPool, Turn
from lltk.components.context import Context
from lltk.components.oracles import Indices
from lltk.core.arrays import Array
from lltk.core.errors import UnmetNeed
from lltk.core.hashing import Hashes
from lltk.core.records import Certificate, Result
from lltk.state.engine_state import EngineState
from lltk.state.monitor import BoundMonitor

log = logging.getLogger(__name__)

BLOCKED = "It has the labels that it needs, and waits for the other questions."
_SCOPE = "the answers for the table's own rows, with each label taken as true"


def pool_certifier(meta: MetaUpdater) -> PoolCertifier:
    """The meta-updater, if it can certify questions."""
    if not isinstance(meta, PoolCertifier):
        raise UnmetNeed(f"{meta.name} does not certify questions. vote-sequential does.")
    return meta


def pause(account: Account, warning: str | None) -> None:
    """Enter why a question cannot go on for now, unless it is certified."""
    if not account.certified:
        reason = waiting(account) if account.asked else BLOCKED
        account.certificate = Certificate(certified=False, reason=reason, warning=warning)


@attrs.frozen(eq=False, slots=False)
class Rounds:
    """Enters the turns. The `encoded` rows and the `given` labels are in the pool's order."""

    state: EngineState
    monitor: BoundMonitor
    ledger: Ledger
    pool: QuestionPool
    ctx: Context
    index: RowIndex
    encoded: Array
    given: Mapping[str, Array]

    @cached_property
    def keys(self) -> Hashes:
        return self.index.keys[self.index.by_key]

    def run(self, rounds: Iterator[Mapping[str, Turn]]) -> Iterator[int]:
        """Yield the labels used after each round, until every question has ended or waits."""
        ledger, pool, moved = self.ledger, self.pool, [True]
        fresh = ledger.classifier is None  # whether there are answers that it has not seen
        while any(moved) and len(pool.stopped | pool.waiting) < len(pool.labels):
            pool.affordable = math.inf if ledger.budget is None else ledger.budget - ledger.charged
            covers = [cover for account in ledger.accounts.values() for cover in account.covers]
            number = 1 + max((cover.pooled or 0 for cover in covers), default=0)
            turns, shown = next(rounds), set[int]()
            moved = [self._take(name, turn, number, shown) for name, turn in turns.items()]
            ledger.shown, fresh = ledger.shown + len(shown), True
            spare = (row for turn in turns.values() for row in self.keys[turn.spare].tolist())
            ledger.spare = list(dict.fromkeys(spare)) if turns else ledger.spare
            yield sum(ledger.accounts[name].labels for name in pool.labels)
        if len(pool.stopped) == len(pool.labels) and fresh:
            self._generalise()

    def _take(self, name: str, turn: Turn, number: int, shown: set[int]) -> bool:
        """Keep a turn, and get its labels. Return whether another round could get further."""
        ledger, account, labels = self.ledger, self.ledger.accounts[name], self.pool.labels[name]
        if name not in self.pool.stopped:
            self.state.model.memories[name], account.forecast = turn.memory, turn.forecast
            ledger.goal = turn.goal
            if turn.answers is not None:
                account.answers = turn.answers.astype(np.int16)
            if turn.certificate:
                self._end(name, turn, turn.certificate, number)
                return True
        rows = np.unique(turn.rows[np.isnan(labels[turn.rows])])
        if len(rows) and ledger.budget is not None and ledger.charged + len(rows) > ledger.budget:
            reason = f"Its next labels would exceed the budget, {ledger.budget:,}. Raise that."
            if name not in self.pool.stopped:
                self._end(name, turn, Certificate(certified=False, reason=reason), number)
            return True
        warned = account.certificate and account.certificate.warning
        shown.update(rows.tolist())
        self._buy(name, rows)
        if turn.warning and not warned and not account.asked:  # no report comes before the cost
            log.warning("Warning for %s: %s", name, turn.warning)
        if name not in self.pool.stopped:
            pause(account, turn.warning)
        return len(rows) > 0 and not account.asked

    def _buy(self, name: str, rows: Indices) -> None:
        """Read these labels from the table, or else ask a person for them."""
        account, labels = self.ledger.accounts[name], self.given[name][rows]
        self.ledger.charged += len(rows)
        account.asked = self.keys[rows].tolist()
        if np.isnan(labels).any():
            self.pool.waiting.add(name)
        else:
            self.pool.labels[name][rows] = labels
            account.settle(dict(zip(account.asked, labels.tolist(), strict=True)))

    def _end(self, name: str, turn: Turn, certificate: Certificate, number: int) -> None:
        state, account = self.state, self.ledger.accounts[name]
        self.pool.stopped.add(name)
        account.forecast = 0
        if certificate.certified:
            certificate = attrs.evolve(certificate, scope=_SCOPE)
        if certificate.certified and (new := self.pool.covered[name] == 0).any():
            assert account.answers is not None, "a certificate comes with its answers"
            keys = self.keys if new.all() else self.keys[new]  # the questions share one array
            checked = np.isin(np.flatnonzero(new), turn.checked)
            pooled = number if turn.pooled else None
            cover = Cover(keys, digest_of(keys), account.answers[new], checked, pooled)
            account.covers.append(cover)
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

    def _generalise(self) -> None:
        """Fit the classifier for new rows to the pool's answers."""
        accounts, options = self.ledger.accounts, self.pool.options
        answers = [Answers.of(accounts[name], self.index).delivered for name in self.given]
        yes = np.column_stack(answers)[self.index.by_key] == np.arange(len(options) or 1) + 1
        certifier = pool_certifier(self.state.model.meta)
        function = certifier.classifier(self.encoded, 1.0 * yes, self.ctx)
        self.ledger.classifier = NewRowClassifier(function, self.state.encoder, list(self.given))
