"""A question's answers: those that certificates cover, and how good they are thought to be."""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

from lltk.certificates.identities import RowIndex
from lltk.certificates.ledger import Account, Cover, Ledger
from lltk.components.oracles import Indices, Mask
from lltk.core.arrays import Array

_SIMULATIONS = 4000
_QUANTILES = (0.5, 0.025, 0.975)


class Estimate(NamedTuple):
    """A median, and the ends of a 95% interval. Unlike a claim, it is not proved."""

    value: float
    lower: float
    upper: float


@attrs.frozen(eq=False)
class Answers:
    """One question's answers on each of a table's rows.

    Attributes
    ----------
    labels
        As they were given: 0 for "cannot tell", and NaN for none.
    model
        The certified answer, or else the best so far, or NaN.
    covered, checked
        Whether a certificate covers the row, and whether its test drew the row at random.
    """

    labels: Array
    model: Array
    covered: Mask
    checked: Mask

    @classmethod
    def of(cls, account: Account, index: RowIndex) -> Answers:
        """The answers on the rows of this index."""
        size = len(index.keys)
        model, covered, checked = np.full(size, np.nan), np.zeros(size, bool), np.zeros(size, bool)
        if account.answers is not None and account.digest == index.digest:
            model[index.by_key] = account.answers
        for cover in account.covers:
            here = (rows := rows_of(cover, index)) >= 0
            model[rows[here]], checked[rows[here]] = cover.answers[here], cover.checked[here]
            covered[rows[here]] = True
        return cls(index.paid(account), model, covered, checked)

    def take(self, rows: Indices) -> Answers:
        """The same for these rows."""
        return Answers(*(column[rows] for column in attrs.astuple(self)))

    @property
    def told(self) -> Mask:
        """Where a label says what the answer is."""
        told: Mask = np.nan_to_num(self.labels) != 0
        return told

    @property
    def delivered(self) -> Array:
        """The label where it tells, and elsewhere the model's answer."""
        return np.where(self.told, self.labels, self.model)

    def estimates(self) -> dict[str, Estimate]:
        """The recall and precision of the delivered yeses, where each is defined.

        Labelled rows are counted. Among the others, the errors of the yes answers and those of the
        no answers each have the beta-binomial law that follows from the checked rows and from
        Jeffreys's prior.
        """
        rng, wrong = np.random.default_rng(0), []
        for answer in (1, -1):
            same = self.model == answer
            seen = self.labels[same & self.checked]
            rates = rng.beta(
                np.sum(seen != answer) + 0.5, np.sum(seen == answer) + 0.5, _SIMULATIONS
            )
            unread, unclear = (
                np.sum(same & np.isnan(self.labels)),
                np.sum(same & (self.labels == 0)),
            )
            wrong.append(rng.binomial(unread, rates) + unclear)
        if not (yes := np.sum(self.delivered == 1)):
            return {}
        found = yes - wrong[0]
        shares = {"recall": found / np.maximum(found + wrong[1], 1), "precision": found / yes}
        return {
            k: Estimate(*np.quantile(v, _QUANTILES).round(4).tolist()) for k, v in shares.items()
        }


def rows_of(cover: Cover, index: RowIndex) -> Indices:
    """The row of the index that has each of a cover's answers, or -1."""
    if cover.digest == index.digest:
        return index.by_key
    return index.find(cover.keys) if len(cover.keys) else np.full(len(cover.answers), -1)


def broken(ledger: Ledger, index: RowIndex, names: set[str]) -> list[Cover]:
    """The covers that have lost a row, or are pooled with a question that is not among `names`."""
    lost = []
    for name, account in ledger.accounts.items():
        for cover in account.covers:
            if name not in names:
                lost += [cover] * (cover.pooled is not None)
            elif ((rows := rows_of(cover, index)) < 0).any():
                lost.append(cover)
            else:
                cover.keys = cover.keys if len(cover.keys) else index.keys[rows]
    return lost
