"""Search for an example that breaks a rule, and shrink it."""

import math
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from typing import Any

import attrs
import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory

from lltk.core.errors import LltkError, UnmetNeed
from lltk.testing.faults import Broken, Moot

Example = dict[str, Any]
Examples = st.SearchStrategy[Example]

_SPARE = 3  # examples that may be drawn for each that the rule has something to say about
_ROUND = hypothesis.settings(
    max_examples=2,
    phases=[Phase.generate, Phase.shrink],
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
    verbosity=Verbosity.quiet,
)


@attrs.frozen
class Effort:
    """How many `examples` to try, from which `seed`, and how long to shrink one that fails."""

    examples: int = 30
    seed: int = 0
    shrinking_seconds: float = 5.0

    def __attrs_post_init__(self) -> None:
        if self.examples < 1:
            raise LltkError(f"A check needs at least one example, not {self.examples}.")


class Counterexample(Exception):
    """An `example` on which a rule raised `error`."""

    def __init__(self, example: Example, error: Exception) -> None:
        self.example, self.error = example, error


class _OutOfTime(BaseException):
    """Leaves Hypothesis, which would take an ordinary exception for a failure."""


def search(rule: Callable[..., None], sources: Sequence[Examples], effort: Effort) -> None:
    """Raise the smallest `Counterexample` found, or `Moot` if no example put the rule to the test.

    Hypothesis spends most of a short run on variations of its first few examples. So each round
    is a run of its own, on the next of the `sources`: the simplest example, and one fresh one.
    """
    tally, chance = _Tally(rule, effort.shrinking_seconds), random.Random(effort.seed)
    plainest, *others = sources
    order = [plainest, *chance.sample(others, len(others))]
    rounds = islice(cycle(order), _SPARE * effort.examples)
    # A component that does not repeat itself makes Hypothesis raise Flaky. It has failed even so.
    with _no_traces(), suppress(_OutOfTime, Counterexample, hypothesis.errors.Flaky):
        for source in rounds:
            if tally.tested < 2 * effort.examples:
                test = hypothesis.given(source)(lambda example: tally.attempt(example))
                hypothesis.seed(chance.random())(_ROUND(test))()
    tally.conclude()


@attrs.define
class _Tally:
    """What became of the examples so far. Hypothesis shrinks, so the last failure is the least."""

    rule: Callable[..., None]
    shrinking_seconds: float
    tested: int = 0
    failure: Counterexample | None = None
    refusal: Counterexample | None = None
    moot: Moot | None = None
    deadline: float = math.inf

    def attempt(self, example: Example) -> None:
        if time.process_time() > self.deadline:
            raise _OutOfTime
        try:
            self.rule(**example)
            self.tested += 1
        except Moot as reason:
            self.moot = reason
        except UnmetNeed as need:
            refused = Broken(f"It refused every example: {need}")
            self.refusal = self.refusal or Counterexample(example, refused)
        except Exception as error:
            self.deadline = min(self.deadline, time.process_time() + self.shrinking_seconds)
            self.failure = Counterexample(example, error)
            raise self.failure from None

    def conclude(self) -> None:
        """A component may refuse some examples with `UnmetNeed`, but not all of them."""
        if ending := self.failure or (not self.tested and (self.refusal or self.moot)):
            raise ending


@contextmanager
def _no_traces() -> Iterator[None]:
    """Keep Hypothesis's caches out of the working folder."""
    home: Any = storage_directory(intent_to_write=False)
    with tempfile.TemporaryDirectory() as scratch:
        set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            set_hypothesis_home_dir(getattr(home, "path", home))  # a plain path in older versions
