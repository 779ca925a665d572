"""Checks of what only a meta-updater does: spreading work, explaining and certifying."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

from lltk.components import MetaUpdater
from lltk.core.tasks import OracleTask
from lltk.testing import strategies
from lltk.testing.chances import DEFAULT_RISK, too_often
from lltk.testing.examples import any_stream
from lltk.testing.faults import Broken, require, require_same
from lltk.testing.rules import ON_ROWS, REPEATS, Where, for_all, overrides
from lltk.testing.runs import Run
from lltk.testing.trials import Stream, Trial, after, transcript

T = TypeVar("T")

_TEST_ROWS = 20_000
_MEASURING_ERROR = 5 * 0.5 / _TEST_ROWS**0.5


class _Backwards(Executor):
    """Workers that happen to finish in reverse order."""

    used = False

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], **_: Any) -> Iterator[T]:
        self.used = True
        calls = list(zip(*iterables, strict=False))
        return reversed([fn(*arguments) for arguments in reversed(calls)])


@for_all("meta", where=[ON_ROWS], needs=REPEATS, stream=any_stream)
def workers_agree(run: Run, stream: Stream) -> None:
    """The calls of `ctx.map` give the same results in any order."""
    workers = _Backwards()
    spread = transcript(
        run, stream, before=lambda trial, _: setattr(trial.engine, "_executor", workers)
    )
    if workers.used:
        require_same(transcript(run, stream), spread, "With the calls in reverse order")


@for_all(
    "meta", where=[overrides(MetaUpdater, "explain", "It explains nothing.")], stream=any_stream
)
def explanation_finite(run: Run, stream: Stream) -> None:
    """What it explains has one finite number for each column or candidate."""
    state, memories, ctx = after(run, stream).engine.inspect()
    d = len(ctx.columns)
    for memory in (None, *memories.values()):
        told = run.meta.explain(state, memory, ctx)
        for name, shape in (("shared", (d,)), ("own", (d,)), ("covariance", (d, d))):
            if (part := getattr(told, name)) is not None:
                fine = np.shape(part) == shape and np.isfinite(part).all()
                require(fine, f"For {d} columns, its `{name}` is {np.asarray(part).tolist()}.")
        require(np.isfinite(list(told.weights.values())).all(), f"It weighs {told.weights}.")


def _hard_oracles(run: Run, width: int) -> st.SearchStrategy[list[OracleTask]]:
    """Noise a little above ε makes every certificate false. Without it, a poor fit may."""
    noises = st.sampled_from((min(1.25 * run.component.epsilon + 0.02, 0.5), 0.0))
    return noises.flatmap(lambda noise: strategies.oracle_streams(columns=width, noise=noise))


@for_all(
    "meta",
    where=[
        Where(lambda run: run.form == "oracle", "It does not certify."),
        Where(lambda run: getattr(run.meta, "epsilon", None), "It has no option `epsilon`."),
    ],
    stream=_hard_oracles,
)
def certificates_hold(run: Run, stream: list[OracleTask]) -> None:
    """The true error of every certified task is within `epsilon`, in all but `delta` of runs."""
    epsilon, errors = run.component.epsilon, []

    def certifies_falsely(seed: int) -> bool:
        trial = Trial(run, stream[0], seed)
        for task in stream:
            if trial.learn(task).certified:
                X = np.asarray(task.sample(_TEST_ROWS, np.random.default_rng(2**20)))
                errors.append(np.mean(trial.engine.predict(task.name, X) != task.label(X)))
                if errors[-1] > epsilon + _MEASURING_ERROR:
                    return True
        return False

    if share := too_often(certifies_falsely, getattr(run.meta, "delta", None) or DEFAULT_RISK):
        raise Broken(
            f"In {share}, it certified errors of up to {max(errors):.3f} at ε = {epsilon}."
        )
