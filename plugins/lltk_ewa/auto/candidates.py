"""The candidates of `auto`: how users name them, and the default ones."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeAlias

import attrs

from lltk import Context, GroundClass, Learner, MetaUpdater, UnmetNeed, build, state_type
from lltk_ewa.auto.additive import Additive
from lltk_ewa.auto.proportional import Proportional

Choice: TypeAlias = MetaUpdater | tuple[MetaUpdater, Learner]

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
BOOSTED, BOOSTED_WEIGHT = "boosted-prior:noise=per-task", 0.4


@state_type("lltk_ewa.Candidate")
@attrs.frozen(eq=False)
class EnsembleMember:
    """A meta-updater, with the learner and ground class that it runs with."""

    meta: MetaUpdater
    learner: Learner
    ground: GroundClass

    @classmethod
    def of(cls, choice: Choice, ctx: Context) -> EnsembleMember:
        """The candidate for a choice. Raise `UnmetNeed` if it cannot run in this context."""
        meta, learner = choice if isinstance(choice, tuple) else (choice, ctx.learner)
        candidate = cls(meta, learner, ctx.ground_for(learner))
        if not meta.learns:
            raise UnmetNeed(f"auto needs candidates that predict rows, and {meta.name} does not.")
        candidate.context(0, ctx).check()
        return candidate

    def context(self, key: int, ctx: Context) -> Context:
        return ctx.child(key, meta=self.meta, learner=self.learner, ground=self.ground)


def usable_defaults(ctx: Context) -> list[tuple[Choice, float]]:
    """The default candidates that can run in this context, with their prior weights."""
    usable: list[tuple[Choice, float]] = []
    wide = ctx.in_use.sum() > _WIDE_NUMBERS or len(ctx.columns) > _WIDE_COLUMNS
    specs = WIDE_DEFAULTS if wide else COUNT_DEFAULTS if ctx.loss.family == "count" else DEFAULTS
    if ctx.in_use.sum() > _MANY_NUMBERS:
        specs = {WIDE_PRIOR if spec == _FULL else spec: weight for spec, weight in specs.items()}
    defaults: list[tuple[MetaUpdater, float]] = [
        (Additive(build("meta", WIDE_PRIOR if wide else ADDITIVE)), ADDITIVE_WEIGHT),
        *((build("meta", spec), weight) for spec, weight in specs.items()),
        (Proportional(build("meta", WIDE_PRIOR if wide else PROPORTIONAL)), PROPORTIONAL_WEIGHT),
    ]
    for meta, weight in defaults:
        with suppress(UnmetNeed):
            usable.append((EnsembleMember.of(meta, ctx).meta, weight))
    return usable


def applies(meta: MetaUpdater, ctx: Context) -> bool:
    """False for a candidate that the target has ruled out. The first one then answers for it."""
    return not isinstance(meta, Proportional) or meta.applies(ctx)


def keeps_rows(choice: Choice) -> bool:
    """Whether the choice keeps raw rows, beyond any that the run's own learner keeps."""
    if isinstance(choice, tuple):
        return choice[0].retains_rows or choice[1].online().retains_rows
    return choice.retains_rows


def as_choices(specs: object) -> tuple[Choice, ...] | None:
    """Build a list in which each item is a meta-updater, or a pair of one and a learner."""
    if specs is None:
        return None
    items = specs if isinstance(specs, list | tuple) else [specs]
    if not items:
        raise ValueError("candidates must list at least one meta-updater.")
    return tuple(map(_choice, items))


def names_of(choices: Sequence[Choice]) -> list[str]:
    """A distinct name for each choice."""
    plain = [" with ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in choices]
    repeats = [plain[:k].count(name) for k, name in enumerate(plain)]
    return [f"{name} ({n + 1})" if n else name for name, n in zip(plain, repeats, strict=True)]


def _choice(spec: object) -> Choice:
    if not isinstance(spec, list | tuple):
        return build("meta", spec)
    if len(spec) != 2:
        raise ValueError("a candidate with its own learner is a pair, such as [pooled,oga].")
    return build("meta", spec[0]), build("learner", spec[1])
