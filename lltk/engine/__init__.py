"""The engine: give it tasks one after another. Its methods stand in one file for each job."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Executor
from numbers import Integral
from typing import Any

import numpy as np

from lltk import certificates
from lltk.core.errors import LltkError
from lltk.core.losses import loss_named
from lltk.core.periods import Period
from lltk.core.tasks import Task
from lltk.engine.serving import Serving
from lltk.registry.lookup import build
from lltk.state.engine_state import Settings
from lltk.state.files import serialise

_TRIAL_ROWS = 32  # enough for `check_saveable` to see the kind of state that a run builds


class Engine(Serving):
    """Learns a stream of tasks, with one meta-updater and one within-task learner.

    Parameters
    ----------
    meta, learner, ground
        Components, or text such as `oga:step_size=0.1`. The first task decides any default.
    loss
        The name of the loss. By default, square for numbers and logistic for two classes.
    seed
        The source of all randomness.
    baselines
        Whether `alone` and `pooled` run beside the model. By default, they do for tables.
    bounds
        The bounds to apply. By default, all that are registered.
    mode
        Whether a table's certificates are about its own rows, the "pool", or about new ones from
        its "population".
    scale
        Whether arrays get a scale and an intercept, as tables do, under any meta-updater.
    executor
        Where a meta-updater may spread its work.

    Examples
    --------
    >>> engine = Engine()
    >>> X = np.linspace(0, 1, 20).reshape(-1, 1)
    >>> for level in (5.0, 6.0, 7.0):
    ...     result = engine.learn(Task(f"store {level:g}", X, level + 2 * X[:, 0]))
    >>> engine.predict("store 7", [[0.5]]).round()
    array([8.])
    """

    def __init__(
        self,
        meta: object = "auto",
        *,
        learner: object = None,
        ground: object = None,
        loss: str | None = None,
        seed: int = 0,
        baselines: bool | None = None,
        bounds: Iterable[object] | None = None,
        mode: certificates.Mode = "pool",
        scale: bool = False,
        executor: Executor | None = None,
    ) -> None:
        if not isinstance(seed, Integral) or seed < 0:
            raise LltkError(f"The seed must be a whole number, 0 or more, not {seed!r}.")
        settings = Settings(
            meta=build("meta", meta),
            learner=None if learner is None else build("learner", learner),
            ground=None if ground is None else build("ground", ground),
            loss=None if loss is None else loss_named(loss).name,
            seed=int(seed),
            baselines=baselines,
            bounds=None if bounds is None else tuple(build("bound", bound) for bound in bounds),
            scale=bool(scale),
        )
        self._adopt({"settings": settings, "life": None, "ledgers": {}}, executor)
        if certificates.certifies(settings.meta):
            certificates.open_ledger(self._attachments, mode)

    def __repr__(self) -> str:
        return f"Engine(meta={str(self._settings.meta)!r}, tasks={len(self.tasks)})"

    def check_saveable(self, task: Task | Period | None = None) -> None:
        """Raise now if `save` would refuse later. A `task` lets a new engine try out its state."""
        trial = Engine(**self.choices, bounds=self._settings.bounds, scale=self._settings.scale)
        _check_saveable(trial._content())
        if task is not None and self._state is None and self._settings.meta.learns:
            labelled_first = np.argsort(np.isnan(task.y), kind="stable")
            trial.learn(task.take(labelled_first[:_TRIAL_ROWS]))
            _check_saveable(trial._content())


def _check_saveable(content: dict[str, Any]) -> None:
    try:
        serialise(content)
    except LltkError as error:
        raise LltkError(f"This run could not be saved: {error}.") from None
