"""Checks of what only a meta-updater does: spreading work, explaining and certifying."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any

import numpy as np
from hypothesis import strategies as st

from lltk.components import MetaUpdater
from lltk.core.tasks import OracleTask
from lltk.testing import strategies
from lltk.testing.assertions import (
    DEFAULT_RISK,
    RuleViolation,
    excess_failures,
    require,
    require_same,
)
from lltk.testing.examples import any_stream
from lltk.testing.rules import ON_ROWS, REPEATS, Precondition, for_all, overrides
from lltk.testing.runs import HELD_OUT_SEED, Harness, Run, Stream, trained, transcript

_TEST_ROWS = 20_000  # on which a certified task's true error is measured
_MEASURING_ERROR = 5 * 0.5 / _TEST_ROWS**0.5  # five standard errors, at the most
_COVARIANCES = ("covariance", "uncertainty", "own_uncertainty", "deviation_uncertainty")

_EXPLAINS = overrides(MetaUpdater, "explain", "It explains nothing.")
_CERTIFIES = Precondition(lambda run: run.form == "oracle", "It does not certify.")
_HAS_EPSILON = Precondition(
    lambda run: getattr(run.meta, "epsilon", None), "It has no option `epsilon`."
)


class _Backwards(Executor):
    """Workers that happen to finish in reverse order."""

    used = False

    def map(self, fn: Callable[..., Any], *iterables: Iterable[Any], **_: Any) -> Iterator[Any]:
        self.used = True
        calls = list(zip(*iterables, strict=False))
        return iter([fn(*arguments) for arguments in calls[::-1]][::-1])


@for_all("meta", where=[ON_ROWS], needs=REPEATS, stream=any_stream)
def workers_agree(run: Run, stream: Stream) -> None:
    """The calls of `ctx.map` give the same results in any order."""
    workers = _Backwards()
    spread = transcript(run, stream, executor=workers)
    if workers.used:
        require_same(transcript(run, stream), spread, "With the calls in reverse order")


@for_all("meta", where=[_EXPLAINS], stream=any_stream)
def explanation_finite(run: Run, stream: Stream) -> None:
    """What it explains has one finite number for each column or candidate."""
    state, memories, ctx = trained(run, stream).engine.inspect()
    d = len(ctx.columns)
    for memory in (None, *memories.values()):
        told = run.meta.explain(state, memory, ctx)
        for name, shape in (("shared", (d,)), ("own", (d,)), *((n, (d, d)) for n in _COVARIANCES)):
            if (part := getattr(told, name)) is not None:
                fine = np.shape(part) == shape and np.isfinite(part).all()
                require(fine, f"For {d} columns, its `{name}` is {np.asarray(part).tolist()}.")
        require(np.isfinite(list(told.weights.values())).all(), f"It weighs {told.weights}.")


def _hard_oracles(run: Run, width: int) -> st.SearchStrategy[list[OracleTask]]:
    """Oracles without noise, or with so much that every certificate would be false."""
    noises = st.sampled_from((min(1.25 * run.component.epsilon + 0.02, 0.5), 0.0))
    return noises.flatmap(lambda noise: strategies.oracle_streams(columns=width, noise=noise))


@for_all("meta", where=[_CERTIFIES, _HAS_EPSILON], tailored=True, stream=_hard_oracles)
def certificates_hold(run: Run, stream: list[OracleTask]) -> None:
    """The true error of every certified task is within `epsilon`, in all but `delta` of runs."""
    epsilon, errors = run.component.epsilon, []

    def certifies_falsely(seed: int) -> bool:
        harness = Harness(run, stream[0], seed)
        for task in stream:
            if harness.learn(task).certified:
                X = np.asarray(task.sample(_TEST_ROWS, np.random.default_rng(HELD_OUT_SEED)))
                errors.append(np.mean(harness.engine.predict(task.name, X) != task.label(X)))
                if errors[-1] > epsilon + _MEASURING_ERROR:
                    return True
        return False

    if share := excess_failures(
        certifies_falsely, getattr(run.meta, "delta", None) or DEFAULT_RISK
    ):
        raise RuleViolation(
            f"In {share}, it certified errors up to {max(errors):.3f} at ε = {epsilon}."
        )
