"""What has been spent on each task: labels, attempts and test rows. A failed visit undoes none."""

from collections.abc import Callable, Collection
from enum import Enum, auto
from typing import Any, Literal, get_args

import attrs
import numpy as np
from numpy.typing import NDArray

from lltk.core.arrays import Array
from lltk.core.errors import LltkError
from lltk.core.hashing import Hashes
from lltk.core.records import Certificate
from lltk.core.state_types import state_type
from lltk.core.trial_log import TrialLog
from lltk.features import Encoder

Mode = Literal["pool", "population"]
POOL = ""  # in place of a task's name, for the rows that all questions share


class Status(Enum):
    """Where a task stands."""

    OPEN = auto()  # it has not been visited, its certificate is void, or its last visit failed
    WAITING = auto()  # a person has been asked for labels
    CERTIFIED_ON_TABLE = auto()
    CERTIFIED_ON_SAMPLER = auto()


@state_type("lltk.RowSnapshot")
@attrs.frozen
class RowSnapshot:
    """A row as the table last had it, which tells it from other rows of equal features.

    Attributes
    ----------
    row
        Its number in the table, from 1.
    fingerprint, others
        Hashes of its features, and of its cells that are left out of learning, such as an id.
    rank, copies
        Its place, from 0, among the task's rows with these features, and how many those were.
    labels
        A hash of its cells under the questions.
    """

    row: int
    fingerprint: int
    others: int
    rank: int
    copies: int
    labels: int = 0


@state_type("lltk.Cover")
@attrs.define(eq=False)
class Cover:
    """A question's certified answers on some rows. Rows that are added later get another.

    Attributes
    ----------
    keys, digest
        The rows, and a hash of them all.
    answers, checked
        Each row's answer as it was tested, and whether the test drew the row.
    pooled
        A number that it shares with the other questions' covers, if they have one claim.
    """

    keys: Hashes
    digest: int
    answers: NDArray[np.int16]
    checked: NDArray[np.bool_]
    pooled: int | None = None


@state_type("lltk.NewRowClassifier")
@attrs.frozen(eq=False)
class NewRowClassifier:
    """A `function` from rows under this `encoder` to the probabilities of the `names`."""

    function: Callable[[Array], Array]
    encoder: Encoder
    names: list[str]


@state_type("lltk.Account")
@attrs.define(eq=False)
class Account:
    """What one task has cost, and where it stands. A table's rows are listed by their keys.

    Attributes
    ----------
    number
        The task's place in the stream, from 1.
    visits, attempts
        How many visits and tests it has begun. Each has a random stream of its own.
    labels, reported
        How many labels were paid for, and how many of those a `Result` has counted.
    paid
        The label of each row that was paid for: ±1 or an option's number, or 0 for "cannot tell".
    asked, random, tested
        The rows that a person must label, those taken at random, and those of the latest test.
    digest
        A hash of all the table's rows, or None if the last visit was to a sampler.
    bought
        A sampler's rows, labels and whether each was random, by batch, until it is certified.
    encoder, certificate
        The encoder that the predictor was tested under, and how the last visit ended.
    forecast, answers, covers
        For a question: about how many more labels it needs; its best answers so far, in the order
        of the rows' keys; and those that are certified.
    covered, extending
        For a task's pool: the rows on which its predictor is certified, and whether its test draws
        only on the others.
    volunteered, by_oracle
        How many labels came unasked, and the rows that a function labelled in a person's place.
    salt
        A hash of the labels that the table offered unasked, or 0 if it never had any.
    """

    number: int
    visits: int = 0
    attempts: int = 0
    labels: int = 0
    reported: int = 0
    paid: dict[int, float] = attrs.field(factory=dict)
    asked: list[int] = attrs.field(factory=list)
    random: list[int] = attrs.field(factory=list)
    tested: list[int] = attrs.field(factory=list)
    digest: int | None = None
    bought: list[tuple[Array, Array, NDArray[np.bool_]]] = attrs.field(factory=list)
    encoder: Encoder | None = None
    certificate: Certificate | None = None
    forecast: int | None = None
    answers: NDArray[np.int16] | None = None
    covers: list[Cover] = attrs.field(factory=list)
    covered: Hashes = attrs.field(factory=lambda: np.empty(0, np.uint64))
    extending: bool = False
    salt: int = 0
    volunteered: int = 0
    by_oracle: list[int] = attrs.field(factory=list)

    @property
    def certified(self) -> bool:
        return self.certificate is not None and self.certificate.certified

    @property
    def status(self) -> Status:
        if self.asked:
            return Status.WAITING
        if not self.certified:
            return Status.OPEN
        return Status.CERTIFIED_ON_SAMPLER if self.digest is None else Status.CERTIFIED_ON_TABLE

    def conclude(self, certificate: Certificate, encoder: Encoder, *, sampled: bool) -> int:
        """Enter how a visit ended. Return the labels that no earlier result has counted."""
        self.certificate, self.encoder = certificate, encoder
        if sampled:
            self.digest = None
        if self.certified:
            self.bought, self.random, self.tested = [], [], []
        labels, self.reported = self.labels - self.reported, self.labels
        return labels

    def reopen(self) -> None:
        """Forget all that was certified or fitted. What was paid for stays."""
        self.certificate = self.encoder = self.answers = None
        self.covers, self.covered, self.extending = [], self.covered[:0], False

    def settle(self, answers: dict[int, float]) -> None:
        """Enter the labels of rows that a person was asked for."""
        new = answers.keys() - self.paid.keys()
        self.labels += len(new)
        self.volunteered += len(new.difference(self.asked))
        self.paid.update(answers)
        self.asked = [key for key in self.asked if key not in answers]

    def withdraw(self, key: int, *, ask: bool) -> None:
        """Take back a row's label, and perhaps `ask` for it again."""
        del self.paid[key]
        self.labels -= 1
        self.asked += [key] * ask

    def move(self, moves: dict[int, int]) -> None:
        """Give rows new keys. `moves` maps old keys to new ones."""
        self.digest = self.digest and 0  # the table is no longer the one that its tests began on
        self.paid = {moves.get(key, key): label for key, label in self.paid.items()}
        for keys in (self.asked, self.random, self.tested, self.by_oracle):
            keys[:] = [moves.get(key, key) for key in keys]
        for cover in self.covers:
            if not len(cover.keys) or moves.keys() & set(cover.keys.tolist()):
                moved = [moves.get(key, key) for key in cover.keys.tolist()]
                cover.keys, cover.digest = np.array(moved, np.uint64), 0


@state_type("lltk.Ledger")
@attrs.define(eq=False)
class Ledger:
    """Every task's account.

    Attributes
    ----------
    mode
        Whether a table's certificates are about its own rows, or about new ones.
    budget, charged
        The most labels, and how many have been paid or asked for.
    accounts
        By the task's name, earliest first.
    used
        The ids of the reserved rows that any task has drawn.
    trials
        The tests of all tasks, by which δ is recycled. It is None where each task has a share of δ
        instead: in population mode, and in a state that began so.
    digest
        If the tasks are questions about one pool, a hash of its rows.
    options
        If the one question is a choice, what there is to choose from.
    goal
        The claim that the questions' search is trying to prove.
    shown, spare
        How often a row of the pool was put before a person, and the rows that are next in line.
    classifier
        What answers new rows, as of the last time that every question had ended.
    """

    mode: Mode = "pool"
    budget: int | None = None
    charged: int = 0
    accounts: dict[str, Account] = attrs.field(factory=dict)
    used: list[int] = attrs.field(factory=list)
    trials: TrialLog | None = None
    digest: int | None = None
    options: list[str] = attrs.field(factory=list)
    goal: str = ""
    shown: int = 0
    spare: list[int] = attrs.field(factory=list)
    classifier: NewRowClassifier | None = None

    @property
    def questions(self) -> bool:
        """Whether the tasks are questions about one pool, which advance side by side."""
        return self.digest is not None

    def salted(self, seed: int) -> int:
        """The seed of the tests' draws.

        Labels that the table brought along may come from the tests of another state with this
        seed. A predictor is trained on them, so the same rows must not be drawn again.
        """
        return seed + sum(account.salt for account in self.accounts.values())

    def inherit(self, old: "Ledger") -> None:
        """Take over all that another ledger has spent, and nothing that was certified or asked."""
        for field in attrs.fields(Ledger):
            setattr(self, field.name, getattr(old, field.name))
        self.spare = []
        for account in self.accounts.values():
            self.charged -= len(account.asked)
            account.asked, account.tested = [], []
            account.reopen()

    def account(self, name: str) -> Account:
        """A task's account, opened if it is new."""
        return self.accounts.setdefault(name, Account(len(self.accounts) + 1))


@state_type("lltk.Desk")
@attrs.define(eq=False)
class RequestLog:
    """What a person has been asked.

    Attributes
    ----------
    requests
        The task, or `POOL`, and the row's key of each request ever made, by its id.
    snapshots
        By task, or for the `POOL`, the rows that must be known again if the table is sorted.
    spelling
        How the classes -1 and +1 are written.
    file
        Where the requests go, from the state's folder, if not to the usual place.
    """

    requests: dict[str, tuple[str, int]] = attrs.field(factory=dict)
    snapshots: dict[str, dict[int, RowSnapshot]] = attrs.field(factory=dict)
    spelling: dict[float, str] = attrs.field(factory=dict)
    file: str | None = None


def open_ledger(ledgers: dict[str, Any], mode: Mode = "pool") -> Ledger:
    """The `Ledger` among an engine's attachments, `ledgers`. A new one gets this `mode`."""
    if mode not in get_args(Mode):
        raise LltkError(f"The mode must be 'pool' or 'population', not {mode!r}.")
    new = Ledger(mode, trials=TrialLog() if mode == "pool" else None)
    ledger: Ledger = ledgers.setdefault("labels", new)
    return ledger


def known(ledgers: dict[str, Any]) -> Collection[str]:
    """The names of the tasks that have an account."""
    return open_ledger(ledgers).accounts
