"""How a check is declared: its name is its function's, and its rule that function's docstring."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import attrs
from hypothesis import strategies as st

from lltk.core.errors import cause
from lltk.testing.faults import Broken, Moot
from lltk.testing.runs import Run
from lltk.testing.searching import Effort, Example, search
from lltk.testing.subjects import Subject

Given = Callable[[Run, int], st.SearchStrategy[Any]]
"""The strategy for one argument of a rule, given the run and the number of columns."""

EVERY_KIND = ("ground", "learner", "meta", "bound")
# What a check needs, so that one fault is not blamed on rules that it does not break.
RUNS = ("can-run",)
WORKS = (*RUNS, "finite-scores")
REPEATS = (*WORKS, "seed-repeats")

_ORACLE_COST = 3  # certifying a stream costs about as much as this many other examples


@attrs.frozen
class Check:
    """A named `rule` for components of some `kinds`. It is skipped unless those it `needs` pass."""

    name: str
    rule: str
    kinds: tuple[str, ...]
    needs: tuple[str, ...] = attrs.field(repr=False)
    judge: Callable[[Subject, Effort], None] = attrs.field(repr=False)


@attrs.frozen
class Where:
    """The runs that a rule is about, and why it is skipped `otherwise`."""

    holds: Callable[[Run], object]
    otherwise: str


CHECKS: dict[str, Check] = {}

ON_ROWS = Where(lambda run: run.form != "oracle", "It only certifies.")
ON_ARRAYS = Where(lambda run: run.form == "arrays", "It takes no arrays.")
APPLIES = Where(
    lambda run: not run.guarantee or run.guarantee.applies,
    "It applies in none of the runs that were tried. Name one in its example_runs.",
)


def overrides(base: type, method: str, otherwise: str) -> Where:
    """Runs whose component under test has its own version of a method of `base`."""
    inherited = getattr(base, method)
    return Where(
        lambda run: getattr(type(run.component), method, inherited) != inherited, otherwise
    )


def inspection(
    *kinds: str, needs: tuple[str, ...] = RUNS
) -> Callable[[Callable[[Subject], None]], Check]:
    """Declare a check that looks at its subject once."""
    return lambda rule: _declared(rule, kinds, needs, lambda subject, _: rule(subject))


def for_all(
    *kinds: str, where: Sequence[Where] = (APPLIES,), needs: tuple[str, ...] = RUNS, **given: Given
) -> Callable[[Callable[..., None]], Check]:
    """Declare a rule that holds in every run `where` it applies, for all arguments `given`."""

    def declare(rule: Callable[..., None]) -> Check:
        def judge(subject: Subject, effort: Effort) -> None:
            runs = subject.runs
            for condition in where:
                if not (runs := list(filter(condition.holds, runs))):
                    raise Moot(condition.otherwise)
            blamed = _blaming_only_the_bound(rule) if subject.kind == "bound" else rule
            if all(run.form == "oracle" for run in runs):
                effort = attrs.evolve(effort, examples=max(2, effort.examples // _ORACLE_COST))
            search(blamed, [_examples(run, given) for run in runs], effort)

        return _declared(rule, kinds, needs, judge)

    return declare


def _declared(
    rule: Callable[..., None],
    kinds: tuple[str, ...],
    needs: tuple[str, ...],
    judge: Callable[[Subject, Effort], None],
) -> Check:
    name, summary = rule.__name__.replace("_", "-"), (inspect.getdoc(rule) or "").split("\n\n")[0]
    CHECKS[name] = Check(name, " ".join(summary.split()), kinds, needs, judge)
    return CHECKS[name]


@st.composite
def _examples(draw: st.DrawFn, run: Run, given: dict[str, Given]) -> Example:
    width = draw(st.sampled_from(run.widths))
    return {"run": run} | {name: draw(strategy(run, width)) for name, strategy in given.items()}


def _blaming_only_the_bound(rule: Callable[..., None]) -> Callable[..., None]:
    """The rule, with no verdict where the components that the bound watches fail."""

    def guarded(**example: Any) -> None:
        try:
            rule(**example)
        except (Broken, Moot):
            raise
        except Exception as error:
            raise Moot(f"The run that it watches failed: {cause(error)}") from error

    return guarded
