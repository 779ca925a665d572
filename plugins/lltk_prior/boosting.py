"""`boosted-prior`: the learned prior, with boosted trees on its residuals as one more column."""

from __future__ import annotations

import attrs
from attrs.validators import ge

from lltk import Batch, Context, state_type
from lltk.numerics import Forest, Rows, Sample
from lltk_prior.learned import LearnedPrior
from lltk_prior.meta import Expansion
from lltk_prior.trees.fitting import fit_residuals

_FEWEST_ROWS, _FIRST_ROWS = 40, 512  # of the sample, and before the first trees
_GROWTH = 1.25  # the trees are grown again when the labelled rows have grown by this factor


@state_type("lltk_prior.Boosting")
@attrs.frozen(eq=False)
class Boosting(Expansion):
    """A `forest` that was `fitted` to so many rows of the `sample`, and when the next is `due`."""

    forest: Forest
    sample: Sample
    due: float
    fitted: int = 0

    @property
    def added(self) -> int:
        return 1

    @property
    def columns(self) -> Forest:
        return self.forest

    def updated(self, batch: Batch, ctx: Context) -> Boosting:
        sample = self.sample.updated(Rows.of(batch))
        if not batch.closes or sample.seen < self.due or sample.size < self.fitted:
            return attrs.evolve(self, sample=sample)
        forest = fit_residuals(sample.taken(), ctx.loss.family)
        return Boosting(forest, sample, sample.seen * _GROWTH, sample.size)


@attrs.frozen
class BoostedPrior(LearnedPrior):
    """The learned prior, with the shared trees' score as one more column, under any learner.

    Parameters
    ----------
    rows
        The size of the trees' sample. It is kept beside the state file, and never in it.
    """

    name = "boosted-prior"
    rows: int = attrs.field(default=4096, validator=ge(_FEWEST_ROWS))

    def _expansion(self, ctx: Context) -> Boosting:
        return Boosting(Forest.sum_of([]), Sample(self.rows), min(self.rows, _FIRST_ROWS))
