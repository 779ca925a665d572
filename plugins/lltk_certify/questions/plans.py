"""Guess what certifying a question will cost, and choose the cheapest way. No claim rests on it."""

from __future__ import annotations

import attrs
import numpy as np
import scipy

from lltk import Array
from lltk_certify.questions.claims import (
    Claim,
    ErrorClaim,
    Indices,
    Mask,
    RetrievalClaim,
    delivered,
)
from lltk_certify.wealth import expected_draws

_LEARNING_EXPONENT = 1.2  # the errors are taken to fall as the labels to this power
_MOST_UNCERTIFIED = 0.25  # expected errors of a kind that no claim limits, for each yes
_THRESHOLDS = (0.0, -0.75, 0.75, -1.5, 1.5)  # log-odds above which an answer may be yes


@attrs.frozen(eq=False)
class Plan:
    """Label `training` more rows, and then test the answers `yes`.

    `split` is the place of the chosen limits among the claim's. `draws` is what each of the
    claim's groups is expected to take, and `risk` the largest share of a limit that the expected
    errors fill.
    """

    training: int
    yes: Mask
    split: int = 0
    draws: tuple[float, ...] = (np.inf,)
    risk: float = np.inf

    @property
    def cost(self) -> float:
        """The labels in all, or infinity if the claim is out of reach."""
        return self.training + sum(self.draws)


@attrs.frozen(eq=False)
class QuestionOutlook:
    """What is believed of one question.

    Attributes
    ----------
    odds, labels
        Each row's log-odds of a yes, and its label or NaN.
    learnable
        Whether labels improve the answers of other rows.
    unclear
        The share of rows that a person cannot tell.
    scope
        The rows that the claim is about.
    """

    odds: Array
    labels: Array
    learnable: bool
    unclear: float
    scope: Mask

    def cheapest_plan(self, claim: Claim, alpha: float, step: int) -> Plan:
        """The plan with the fewest labels, for a test at level α and training in such steps."""
        thresholds = _THRESHOLDS[: 1 if isinstance(claim, ErrorClaim) else None]
        plans = (self._plan(claim, alpha, step, threshold) for threshold in thresholds)
        return min(plans, key=lambda plan: plan.cost)

    def _plan(self, claim: Claim, alpha: float, step: int, threshold: float) -> Plan:
        """Try ever more training, which takes the least sure rows out of the piles.

        Arrays have an axis for the amounts of training, and then for the claim's splits and groups.
        """
        answers = delivered(self.odds > threshold, self.labels)
        labels, yes, odds = self.labels[self.scope], answers[self.scope], self.odds[self.scope]
        unseen = np.flatnonzero(np.isnan(labels))
        unseen = unseen[np.argsort(np.abs(odds[unseen]))]
        chances, groups = scipy.special.expit(odds[unseen]), np.array(claim.groups(yes)).T
        training = training_sizes(step, len(unseen))

        def left(values: Array | Mask) -> Array:
            """Sums over the unseen rows that each amount of training leaves."""
            sums = np.cumsum(np.insert(values, 0, 0, axis=0), axis=0, dtype=np.float64)
            return np.asarray(sums[-1] - sums[training])

        to_gain = left(chances - yes[unseen])
        said_yes = np.maximum(np.round(yes.sum() + to_gain[0] - to_gain), 0)
        limits = claim.limits(len(labels), said_yes, left(yes[unseen]) + yes[labels == 0].sum())
        rows = left(groups[unseen])[:, None]
        allowed = (
            limits - groups[labels == 0].sum(axis=0) - np.floor(self.unclear * (rows[0] - rows))
        )

        paid = len(labels) - len(unseen) + 1
        learned = (paid / (paid + training)) ** (_LEARNING_EXPONENT * self.learnable)
        wrong = np.abs(yes[unseen] - chances)[:, None] * groups[unseen]
        errors = (np.maximum(left(wrong), 0) * learned[:, None])[:, None]
        feared = errors + np.sqrt(errors) + self.unclear * rows  # a failed test is dear
        draws = _draws(rows, feared, allowed, alpha)
        if isinstance(claim, RetrievalClaim):  # one alone is not to be bought by ruining the other
            uncertified = errors[:, 0] @ [claim.precision is None, claim.recall is None]
            draws[uncertified > _MOST_UNCERTIFIED * said_yes] = np.inf
        costs = training[:, None] + draws.sum(axis=-1)
        i, split = np.unravel_index(costs.argmin(), costs.shape)
        risks = (draws[i, split] > 0) * feared[i, 0] / (np.maximum(allowed[i, split], 0) + 1)
        own = tuple(draws[i, split].tolist())
        return Plan(int(training[i]), answers, int(split), own, risks.max())


def training_sizes(step: int, most: int) -> Indices:
    """Numbers from 0 to `most`, which are `step` apart at first, and later grow by a quarter."""
    sizes = [0]
    while sizes[-1] < most:
        sizes.append(min(most, sizes[-1] + max(step, sizes[-1] // 4)))
    return np.array(sizes)


def _draws(rows: Array, errors: Array, allowed: Array, alpha: float) -> Array:
    """The draws that piles of so many rows and errors take, to show at most `allowed` errors."""
    size = np.maximum(rows, 1)
    replaced = expected_draws(
        np.minimum(errors / size, 1), np.maximum(allowed + 1, 0) / size, alpha
    )
    draws = np.where(np.isfinite(replaced), -size * np.expm1(-replaced / size), np.inf)
    return np.where(rows <= allowed, 0.0, np.where(allowed < 0, np.inf, draws))
