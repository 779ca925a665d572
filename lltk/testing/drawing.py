"""Drawing a rule's arguments with Hypothesis, once for all the checks that ask for the same.

Hypothesis spends most of a short run on variations of its first few examples. So each *round* is a
run of its own: the simplest example, and one fresh one.
"""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import attrs
import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory

from lltk.testing.runs import Run

Example = dict[str, Any]
Given = Callable[[Run, int], st.SearchStrategy[Any]]
"""The strategy for one argument of a rule, given the run and the number of columns."""

EXAMPLES_PER_ROUND = 2
_ROUNDS_KEPT = 2048
_ROUND = hypothesis.settings(
    max_examples=EXAMPLES_PER_ROUND,
    phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
)


@attrs.frozen
class Source:
    """The arguments that are `given` to a rule in a `run`. Equal sources draw the same examples.

    Examples depend only on the run's form, loss and widths, unless they are `tailored` to its
    components.
    """

    run: Run = attrs.field(eq=False)
    given: tuple[tuple[str, Given], ...]
    tailored: bool = False
    _depends_on: object = attrs.field(init=False)

    @_depends_on.default
    def _what_it_depends_on(self) -> object:
        run = self.run
        return run if self.tailored else (run.form == "oracle", run.loss.family, run.widths)

    def play(self, seed: float, test: Callable[[Example], None]) -> None:
        """Call `test` on a round's examples. If it raises, go on with ever smaller ones."""
        with _no_traces():
            tested = hypothesis.given(_examples(self))(lambda example: test(example))
            hypothesis.seed(seed)(_ROUND(tested))()


@lru_cache(maxsize=_ROUNDS_KEPT)
def drawn(source: Source, seed: float) -> list[Example]:
    """The examples of a round. Drawing one takes longer than most rules do."""
    examples: list[Example] = []
    source.play(seed, examples.append)
    return examples


@st.composite
def _examples(draw: st.DrawFn, source: Source) -> Example:
    width = draw(st.sampled_from(source.run.widths))
    return {name: draw(strategy(source.run, width)) for name, strategy in source.given}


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
