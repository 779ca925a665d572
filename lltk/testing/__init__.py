"""Property tests for components, and the Hypothesis strategies that they draw from.

In a test file, one line gives a pytest case for each check of each component of a plugin:

    test_plugin = lltk.testing.suite("my_plugin")
"""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

if find_spec("hypothesis") is None:
    raise ModuleNotFoundError(
        "lltk.testing needs Hypothesis. Install it with: pip install 'lltk-lifelong[testing]'",
        name="hypothesis",
    )

from lltk.testing import checks as checks
from lltk.testing import strategies
from lltk.testing.cases import Case, Outcome, cases_of
from lltk.testing.rules import SearchSettings

__all__ = ["Outcome", "run_checks", "strategies", "suite"]


def run_checks(
    subject: object,
    *,
    exempt: Mapping[str, str] | None = None,
    runs: Sequence[Mapping[str, Any]] = (),
    examples: int = 30,
    seed: int = 0,
) -> list[Outcome]:
    """Check a component or a plugin, and return the outcome of each check.

    Parameters
    ----------
    subject
        `[KIND/]NAME[:options]`, a component or its class, or a module with hooks.
    exempt
        The reason for each `check` or `component/check` that is not to run.
    runs
        Runs to use in place of those that would be searched for, written as `example_runs` are.
    examples
        How many examples each check tries.
    seed
        Which examples are drawn.

    Examples
    --------
    >>> outcomes = run_checks("ground/stumps", runs=[{"loss": "zero-one"}], examples=1)
    >>> print(outcomes[0])
    ground/stumps: options-declared: passed.
    """
    return [
        case.outcome
        for case in cases_of(subject, SearchSettings(examples, seed), exempt or {}, runs)
    ]


def suite(
    subject: object,
    *,
    exempt: Mapping[str, str] | None = None,
    runs: Sequence[Mapping[str, Any]] = (),
    examples: int = 30,
    seed: int = 0,
) -> Callable[..., None]:
    """A pytest test with one case for each check. Assign it to a name that starts with `test_`.

    The parameters are those of `run_checks`.
    """
    import pytest

    def test(case: Case) -> None:
        __tracebackhide__ = True
        outcome = case.outcome
        if outcome.status == "failed":
            pytest.fail(str(outcome), pytrace=False)
        if outcome.status != "passed":
            pytest.skip(f"{outcome.status}: {outcome.detail}".removeprefix("skipped: "))

    cases = cases_of(subject, SearchSettings(examples, seed), exempt or {}, runs)
    return pytest.mark.parametrize("case", cases, ids=str)(test)
