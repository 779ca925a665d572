"""How a check is declared, and how a counterexample to it is searched for and shrunk.

A check's name is its function's, and its rule is the first paragraph of that function's docstring.
"""

import inspect
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from typing import Any, TypeVar

import attrs
import hypothesis

from lltk.core.errors import LltkError, UnmetNeed, cause
from lltk.testing.assertions import NotApplicable, RuleViolation
from lltk.testing.drawing import EXAMPLES_PER_ROUND, Example, Given, Source, drawn
from lltk.testing.runs import Run
from lltk.testing.strategies import LARGEST_SEED
from lltk.testing.subjects import Subject

T = TypeVar("T")
Rule = Callable[..., None]

EVERY_KIND = ("ground", "learner", "meta", "bound")
# The checks that another needs to have passed, so that one fault is not blamed on many rules.
RUNS = ("can-run",)
WORKS = (*RUNS, "finite-scores")
REPEATS = (*WORKS, "seed-repeats")

_ORACLE_COST = 3  # certifying a stream costs about as much as this many other examples
_ROUNDS_PER_EXAMPLE = 3  # at most: a rule does not apply to every example that is drawn


@attrs.frozen
class SearchSettings:
    """How many `examples` to try, from which `seed`, and how long to shrink one that fails."""

    examples: int = 30
    seed: int = 0
    shrinking_seconds: float = 5.0

    def __attrs_post_init__(self) -> None:
        if self.examples < 1:
            raise LltkError(f"A check needs at least one example, not {self.examples}.")


@attrs.frozen
class Check:
    """A named `rule` for components of some `kinds`. It is skipped unless those it `needs` pass."""

    name: str
    rule: str
    kinds: tuple[str, ...]
    needs: tuple[str, ...] = attrs.field(repr=False)
    judge: Callable[[Subject, SearchSettings], None] = attrs.field(repr=False)


@attrs.frozen
class Precondition:
    """Selects the runs that a rule is about. With none, it is skipped: `otherwise` says why."""

    holds: Callable[[Run], object]
    otherwise: str


CHECKS: dict[str, Check] = {}

WITHOUT_TIME = Precondition(lambda run: run.form != "periods", "It needs a time column.")
ON_ROWS = Precondition(lambda run: run.form != "oracle", "It only certifies.")
ON_ARRAYS = Precondition(lambda run: run.form == "arrays", "It takes no arrays.")
ON_TABLES = Precondition(lambda run: run.form in ("table", "periods"), "It takes no tables.")
ON_COUNTS = Precondition(lambda run: run.loss.family == "count", "It does not take counts.")
APPLIES = Precondition(
    lambda run: not run.guarantee or run.guarantee.applies,
    "It applies in none of the runs that were tried. Name one in its example_runs.",
)


def overrides(base: type, method: str, otherwise: str) -> Precondition:
    """Runs whose component under test has its own version of a method of `base`."""
    own = getattr(base, method)
    return Precondition(lambda run: getattr(type(run.component), method, own) != own, otherwise)


def declares(attribute: str) -> Precondition:
    """Runs whose component under test declares this attribute to be true."""
    message = f"It does not declare {attribute} = True."
    return Precondition(lambda run: getattr(run.component, attribute), message)


def runs_where(subject: Subject, where: Sequence[Precondition]) -> list[Run]:
    """The subject's runs that meet every condition. If none does, raise `NotApplicable`."""
    runs = subject.runs
    for condition in where:
        if not (runs := list(filter(condition.holds, runs))):
            raise NotApplicable(condition.otherwise)
    return runs


def inspection(*kinds: str, needs: tuple[str, ...] = RUNS) -> Callable[[Rule], Check]:
    """Declare a check that looks at its subject once."""
    return lambda rule: _declared(rule, kinds, needs, lambda subject, _: rule(subject))


def for_all(
    *kinds: str,
    where: Sequence[Precondition] = (APPLIES,),
    needs: tuple[str, ...] = RUNS,
    timed: bool = False,
    tailored: bool = False,
    **given: Given,
) -> Callable[[Rule], Check]:
    """Declare a rule for all the arguments that `given` draws, in each run that passes `where`.

    Runs that need a time column are tried only if the rule is `timed`. A rule must be `tailored` if
    its strategies read more of a run than its widths, its kind of labels and if it has oracles.
    """

    def declare(rule: Rule) -> Check:
        def judge(subject: Subject, settings: SearchSettings) -> None:
            runs = runs_where(subject, where if timed else [WITHOUT_TIME, *where])
            blamed = _blaming_only_the_bound(rule) if subject.kind == "bound" else rule
            if all(run.form == "oracle" for run in runs):
                fewer = max(2, settings.examples // _ORACLE_COST)
                settings = attrs.evolve(settings, examples=fewer)
            if given.keys() == {"seed"}:
                try_seeds(blamed, runs, settings)
            else:
                search(blamed, [Source(run, (*given.items(),), tailored) for run in runs], settings)

        return _declared(rule, kinds, needs, judge)

    return declare


def on_arrays(kind: str, *where: Precondition, **options: Any) -> Callable[[Rule], Check]:
    """`for_all`, for a rule that calls a learner or a ground class directly."""
    return for_all(kind, where=[ON_ARRAYS, *where], **options)


def _declared(
    rule: Rule, kinds: tuple[str, ...], needs: tuple[str, ...], judge: Callable[..., None]
) -> Check:
    name, summary = rule.__name__.replace("_", "-"), (inspect.getdoc(rule) or "").split("\n\n")[0]
    CHECKS[name] = Check(name, " ".join(summary.split()), kinds, needs, judge)
    return CHECKS[name]


def _blaming_only_the_bound(rule: Rule) -> Rule:
    """The rule, made inapplicable where the components that the bound watches fail."""

    def guarded(**example: Any) -> None:
        try:
            rule(**example)
        except (RuleViolation, NotApplicable):
            raise
        except Exception as error:
            raise NotApplicable(f"The run that it watches failed: {cause(error)}") from error

    return guarded


class Counterexample(Exception):
    """An `example` on which a rule raised `error`."""

    def __init__(self, example: Example, error: Exception) -> None:
        self.example, self.error = example, error


class _OutOfTime(BaseException):
    """Leaves Hypothesis, which would take an ordinary exception for a failure."""


def search(rule: Rule, sources: Sequence[Source], settings: SearchSettings) -> None:
    """Raise the smallest `Counterexample`, or `NotApplicable` if the rule applied to no example."""
    tally, rng = _Tally(rule, settings.shrinking_seconds), random.Random(settings.seed)
    for source in _rounds(sources, settings, rng):
        if tally.failure or tally.tested >= EXAMPLES_PER_ROUND * settings.examples:
            break
        attempt, seed = partial(tally.attempt, source.run), rng.random()
        try:
            for example in drawn(source, seed):
                attempt(example)
        except Counterexample:
            # Hypothesis raises Flaky if a component does not repeat itself. It has failed even so.
            with suppress(_OutOfTime, Counterexample, hypothesis.errors.Flaky):
                source.play(seed, attempt)
    tally.conclude()


def try_seeds(rule: Rule, runs: Sequence[Run], settings: SearchSettings) -> None:
    """`search`, for a rule that makes its own data from a seed. No seed is simpler than another."""
    tally, rng = _Tally(rule, settings.shrinking_seconds), random.Random(settings.seed)
    for run in _rounds(runs, settings, rng):
        if tally.tested < settings.examples:
            tally.attempt(run, {"seed": rng.randint(0, LARGEST_SEED)})
    tally.conclude()


def _rounds(sources: Sequence[T], settings: SearchSettings, rng: random.Random) -> Iterator[T]:
    """The first source, then the others in a random order, and so on round."""
    first, *others = sources
    order = [first, *rng.sample(others, len(others))]
    return islice(cycle(order), _ROUNDS_PER_EXAMPLE * settings.examples)


@attrs.define
class _Tally:
    """The outcomes of the examples so far. Hypothesis shrinks, so the last failure is smallest."""

    rule: Rule
    shrinking_seconds: float
    tested: int = 0
    failure: Counterexample | None = None
    refusal: Counterexample | None = None
    skip: NotApplicable | None = None
    deadline: float = math.inf

    def attempt(self, run: Run, arguments: Example) -> None:
        if time.process_time() > self.deadline:
            raise _OutOfTime
        example = {"run": run} | arguments
        try:
            self.rule(**example)
            self.tested += 1
        except NotApplicable as reason:
            self.skip = reason
        except UnmetNeed as need:
            refused = RuleViolation(f"It refused every example: {need}")
            self.refusal = self.refusal or Counterexample(example, refused)
        except Exception as error:
            self.deadline = min(self.deadline, time.process_time() + self.shrinking_seconds)
            self.failure = Counterexample(example, error)
            raise self.failure from None

    def conclude(self) -> None:
        """Raise the failure, if any. A component may refuse some examples, but not all of them."""
        if ending := self.failure or (not self.tested and (self.refusal or self.skip)):
            raise ending
