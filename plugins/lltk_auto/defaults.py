"""The candidates that `auto` runs unless it is given others."""

from __future__ import annotations

from contextlib import suppress

from lltk import Context, LltkError, MetaUpdater, UnmetNeed, build
from lltk_auto.candidates import Candidate, Choice
from lltk_auto.transformed import Additive, Proportional

_FULL = "learned-prior:covariance=full"
# Each default candidate with its prior weight in the blend. The first is the most cautious.
DEFAULTS = {
    "learned-prior": 1.0,
    _FULL: 0.6,
    "learned-curves:noise=per-task": 0.4,
    "learned-prior:window=64": 0.1,
    "alone": 0.08,
    "pooled": 0.2,
}
# A count says so little of its task's own slopes that a model with none is often the best.
COUNT_DEFAULTS = {
    "learned-prior": 0.6,
    "learned-prior:covariance=intercept": 3.0,
    "learned-curves": 0.3,
    "learned-prior:window=64": 0.1,
    "alone": 0.08,
    "pooled": 0.2,
}
ADDITIVE, ADDITIVE_WEIGHT = "learned-prior:noise=per-task", 0.4  # for counts, where it is first
PROPORTIONAL, PROPORTIONAL_WEIGHT = "learned-prior", 0.2  # it runs on the labels' logarithms
# On a wide table, one prior stands in for all the others, which keep the square of the width.
WIDE_PRIOR = "low-rank-prior"
WIDE_DEFAULTS = {WIDE_PRIOR: 1.0, "alone": 0.04, "pooled": 0.1}
_WIDE_NUMBERS, _WIDE_COLUMNS = 96, 256  # it has more numeric columns, or more in all
_MANY_NUMBERS = 32  # beyond this, it finds the tasks' few directions sooner than a full covariance

TREES, TREES_WEIGHT = "shared-trees", 0.5
BOOSTED, BOOSTED_WEIGHT = "boosted-prior:noise=per-task", 0.4
# In time, the dynamic prior is a blend already, so another takes over only if it clearly leads.
_LEADER, _INSURANCE_WEIGHT = "dynamic-prior", 0.001
_MANY_COLUMNS = 32  # the leader leaves columns out beyond this, so `pooled` joins, which has all


def defaults(ctx: Context) -> list[tuple[Choice, float]]:
    """The default candidates that can run in this context, with their prior weights."""
    return _in_time(ctx) if ctx.clock else _usual(ctx)


def _usual(ctx: Context) -> list[tuple[Choice, float]]:
    """The default candidates that can run in this context, with their prior weights."""
    usable: list[tuple[Choice, float]] = []
    numbers = ctx.in_use.sum() - len(ctx.calendar)
    wide = numbers > _WIDE_NUMBERS or len(ctx.columns) > _WIDE_COLUMNS
    specs = WIDE_DEFAULTS if wide else COUNT_DEFAULTS if ctx.loss.family == "count" else DEFAULTS
    if numbers > _MANY_NUMBERS:
        specs = {WIDE_PRIOR if spec == _FULL else spec: weight for spec, weight in specs.items()}
    metas: list[tuple[MetaUpdater, float]] = [
        (Additive(build("meta", WIDE_PRIOR if wide else ADDITIVE)), ADDITIVE_WEIGHT),
        *((build("meta", spec), weight) for spec, weight in specs.items()),
        (Proportional(build("meta", WIDE_PRIOR if wide else PROPORTIONAL)), PROPORTIONAL_WEIGHT),
        *[(build("meta", TREES), TREES_WEIGHT)] * (not ctx.clock),
    ]
    for meta, weight in metas:
        with suppress(UnmetNeed):
            usable.append((Candidate.of(meta, ctx).meta, weight))
    return usable


def _in_time(ctx: Context) -> list[tuple[Choice, float]]:
    """The leader has a filter of its own. Any other learner runs beside it, in the usual ones."""
    usable: list[tuple[Choice, float]] = []
    with suppress(LltkError):
        leader = build("meta", _LEADER)
        choice: Choice = leader if ctx.learner.conjugate else (leader, build("learner", "bayes"))
        Candidate.of(choice, ctx)
        usable = [(choice, 1.0), (build("meta", "seasonal-naive"), _INSURANCE_WEIGHT)]
    if usable and ctx.learner.conjugate:
        wide = len(ctx.columns) - len(ctx.calendar) > _MANY_COLUMNS
        return usable + [(build("meta", "pooled"), _INSURANCE_WEIGHT)] * wide
    share = _INSURANCE_WEIGHT if usable else 1.0
    return usable + [
        (meta, share * w) for meta, w in _usual(ctx) if not isinstance(meta, Proportional)
    ]
