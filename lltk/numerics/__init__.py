"""The numerics that plugins share: one of each filter, likelihood, average and booster."""

from lltk.core.arrays import (
    Indices,
    Mask,
    distinct,
    padded,
    read_only,
    rows_at,
    run_bounds,
    split,
    with_rows,
    within,
)
from lltk.core.batches import Factor
from lltk.core.forecasts import joined
from lltk.core.hashing import scrambled
from lltk.core.parallel import spans, spread
from lltk.numerics.gaussian import FilterPass, Gaussian, Starts, filter_visits
from lltk.numerics.hedge import Hedge
from lltk.numerics.likelihoods import (
    BERNOULLI,
    MODERATED,
    NEGATIVE_BINOMIAL,
    NORMAL,
    Likelihood,
    dispersion,
    observe,
    weigh_count,
)
from lltk.numerics.moments import Moments, running_total
from lltk.numerics.summaries import COUNT, RANK, Summary, SummaryRows, summarise
from lltk.numerics.trees.boosting import Objective, boost
from lltk.numerics.trees.forests import Forest
from lltk.numerics.trees.growing import Binned
from lltk.numerics.trees.samples import Rows, Sample
from lltk.numerics.wide_gaussian import WideGaussian

__all__ = [
    "BERNOULLI",
    "COUNT",
    "MODERATED",
    "NEGATIVE_BINOMIAL",
    "NORMAL",
    "RANK",
    "Binned",
    "Factor",
    "FilterPass",
    "Forest",
    "Gaussian",
    "Hedge",
    "Indices",
    "Likelihood",
    "Mask",
    "Moments",
    "Objective",
    "Rows",
    "Sample",
    "Starts",
    "Summary",
    "SummaryRows",
    "WideGaussian",
    "boost",
    "dispersion",
    "distinct",
    "filter_visits",
    "joined",
    "observe",
    "padded",
    "read_only",
    "rows_at",
    "run_bounds",
    "running_total",
    "scrambled",
    "spans",
    "split",
    "spread",
    "summarise",
    "weigh_count",
    "with_rows",
    "within",
]
