"""Estimate a candidate's error before paying for its test. No certificate rests on an estimate."""

import math
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

import attrs
import numpy as np
import scipy
from numpy.typing import NDArray

from lltk import Array, Context, sign
from lltk_certify.streams.votes import Classifier, Voter, fit_votes

FIRST_ROWS = 12  # the random rows that every search begins with
_EARLIER_EFFORT = 0.8  # a base is compared with its fit at this share of the effort,
_REUSABLE = 0.6, 0.87  # or with the previous fit, if that had a share in this range
_EXCESS_PER_CHANGE = 0.85  # its excess error, over the share of rows on which the two differ

C = TypeVar("C", bound=Classifier, covariant=True)


@attrs.frozen(eq=False)
class LabelledRows:
    """A task's labelled rows in the order of buying, and which of them were taken at `random`.

    A label is ±1, or 0 where a person could not tell.
    """

    X: Array
    y: Array
    random: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.y)

    @property
    def efforts(self) -> Array:
        """The effective size of the training set up to each row.

        A picked row counts as one. Random rows teach less and less, so n of them count as √(12n).
        """
        efforts: Array = np.cumsum(~self.random) + np.sqrt(FIRST_ROWS * np.cumsum(self.random))
        return efforts

    @property
    def effort(self) -> float:
        """The effective size of the whole training set."""
        return float(self.efforts.max(initial=0.0))

    def training_set(self, rows: int | None = None) -> tuple[Array, Array]:
        """The first so many rows and labels, without those that a person could not tell."""
        X, y = self.X[:rows], self.y[:rows]
        return (X, y) if y.all() else (X[y != 0], y[y != 0])


@attrs.frozen(eq=False)
class CandidateFit(Generic[C]):
    """A classifier that might be tested, with an estimate of its error.

    Attributes
    ----------
    kind
        "base", "single" or a kind of vote.
    training_error
        Its share of mistakes on all the labelled rows.
    floor, excess
        The error that would remain with more labels, and the error that they would remove.
    margins
        One for each unlabelled row. The rows with the smallest would teach it most.
    """

    classifier: C
    kind: str
    training_error: float
    floor: float
    excess: float
    margins: Array

    @property
    def error(self) -> float:
        return self.floor + self.excess


@attrs.define(eq=False)
class CandidateFitter:
    """Fits one visit's candidates. `wins` counts the tasks that each kind of vote has certified."""

    voters: Sequence[Voter]
    wins: Mapping[str, int]
    epsilon: float
    ctx: Context
    _previous: tuple[float, Voter] | None = None  # the last base fitted, with its effort

    def votes(self, known: LabelledRows, pool: Array) -> list[CandidateFit[Classifier]]:
        """The most probable vote, if there are voters. Its excess comes from its own posterior."""
        if not self.voters:
            return []
        fits = fit_votes(self.voters, *known.training_set(), self.ctx)
        kind = max(fits, key=lambda k: fits[k].evidence + math.log1p(self.wins.get(k, 0)))
        best = fits[kind]
        margins = best.margins(pool, self.ctx)
        # Draws from the posterior err about twice as often as its mode does.
        excess = 0.0 if best.root is None else float(scipy.special.ndtr(-margins).mean()) / 2
        if kind == "signs":  # rows with one pattern of signs teach the same, so put repeats back
            rank = scipy.stats.rankdata
            margins = margins + (rank(margins, "ordinal") - rank(margins, "min"))
        return [CandidateFit(best.vote, kind, *self._errors(best.vote, known), excess, margins)]

    def base(self, known: LabelledRows, pool: Array) -> CandidateFit[Voter]:
        """The learner's own fit. Its excess comes from how far the latest rows moved it."""
        ctx, effort = self.ctx, known.effort
        if self._previous and _REUSABLE[0] * effort <= self._previous[0] <= _REUSABLE[1] * effort:
            earlier = self._previous[1]
        else:
            rows = int(np.searchsorted(known.efforts, _EARLIER_EFFORT * effort))
            earlier = Voter.fit(*known.training_set(rows), ctx)
        voter = Voter.fit(*known.training_set(), ctx)
        self._previous = effort, voter
        scores = voter.scores(pool, ctx)
        changed = sign(scores) != sign(earlier.scores(pool, ctx))
        excess = _EXCESS_PER_CHANGE * float(changed.mean())
        voter = Voter(voter.predictor, float(np.sqrt(np.mean(scores**2))) or 1.0)
        return CandidateFit(voter, "base", *self._errors(voter, known), excess, np.abs(scores))

    def _errors(self, classifier: Classifier, known: LabelledRows) -> tuple[float, float]:
        """The error on all rows, and on the random ones, shrunk towards 0 while they are few."""
        wrong = sign(classifier.scores(known.X, self.ctx)) != known.y
        errors, rows = float(wrong[known.random].sum()), int(known.random.sum())
        return float(wrong.mean()), max(0.0, errors - 0.5) / (rows + 1 / self.epsilon)
