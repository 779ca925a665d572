"""What an engine holds: its state, the names of its tasks, and how they are saved."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self, TypeVar

import attrs

from lltk import certificates, workers
from lltk.components.context import Context
from lltk.core.backtests import Backtest
from lltk.core.errors import LltkError
from lltk.core.foreign import reading
from lltk.core.records import Result
from lltk.core.results import Report
from lltk.core.schemas import Schema
from lltk.core.tasks import OracleTask, Task
from lltk.engine.names import NameFinder
from lltk.engine.requests import RequestReader
from lltk.journal.index import JOURNAL, Journal
from lltk.state.engine_state import EngineState, Settings
from lltk.state.files import read_state, write_state
from lltk.state.folder import RowFolder
from lltk.state.monitor import BoundMonitor
from lltk.state.pickles import from_pickle, to_pickle

T = TypeVar("T")


class EngineBase:
    """The part of `Engine` that neither learns nor predicts."""

    trusted: bool = True
    """False if it was loaded without `trust`. No path, model or code that it names is then used."""

    @property
    def tasks(self) -> tuple[str, ...]:
        """The names of the tasks that it has learned from."""
        return tuple(self._state.model.memories) if self._state else ()

    @property
    def schema(self) -> Schema | None:
        """The schema of the first table that it learned from, if any."""
        return self._state.encoder.schema if self._state else None

    @property
    def choices(self) -> dict[str, Any]:
        """Its meta, learner, ground, loss and seed, with the defaults that the first task chose."""
        settings, state = self._settings, self._state
        parts = state.model if state else settings
        return {
            "meta": parts.meta,
            "learner": parts.learner,
            "ground": parts.ground,
            "loss": state.loss_name if state else settings.loss,
            "seed": settings.seed,
        }

    def name_of(self, task: object) -> str:
        """The name that a task, or a value that names one, has or would get in this engine.

        A known task keeps its name when a later table spells it anew, as 7 for 007.
        """
        known = self._known()
        if isinstance(task, Task | OracleTask):
            return self._finder.of_task(task.name, getattr(task, "peers", ()), known)
        return self._finder.of_argument(
            task, known, self.schema.task_columns if self.schema else ()
        )

    def read_tasks(self, source: Any, **options: Any) -> Any:
        """`lltk.read_tasks` with these `options`, for a table that goes on from earlier ones.

        Its columns are read like the first table's, and its tasks get the names known here.
        """
        from lltk.tables import read_tasks
        from lltk.tables.classes import as_classes

        if not self._settings.meta.learns:  # a pool's rows keep their order between rounds
            options["shuffle"] = bool(options.get("shuffle"))
        if like := self.schema:
            like = attrs.evolve(like, target=self._begun().encoder.target.expected(like.target))
            chosen = self._settings.loss or self._settings.meta.default_loss
            if JOURNAL in self._attachments and not chosen:
                options["may_be_number"] = True  # a replay can then learn a third value
        table = self._with_names(read_tasks(source, like=like, **options), aloud=False)
        return as_classes(table) if self.choices["loss"] == "multinomial" else table

    def report(self, visits: Iterable[Result] | None = None) -> Report:
        """A report on these `visits`, by default all that it has learned from, in any process."""
        state, settings = self._state, self._settings
        whole = state is not None and visits is None
        return Report(
            meta=str(settings.meta),
            learner=str(state.model.learner if state else settings.learner or ""),
            loss_name=state.loss_name if state else settings.loss or "",
            visits=state.visits.results() if state and whole else visits or (),
            bounds=(self._monitor or BoundMonitor(state)).evaluate() if state else (),
            backtest=Backtest(clock=state.timeline.latest) if state and state.timeline else None,
            notices=state.visits.notices if state and whole else (),
        )

    def inspect(self) -> tuple[Any, Mapping[str, Any], Context]:
        """The meta-updater's state, its memory of each task, and their context. Only read them."""
        state = self._begun()
        return state.model.state, MappingProxyType(state.model.memories), state.context(state.model)

    def attachment(self, key: str, factory: Callable[[], T]) -> T:
        """A mutable value that is saved with the engine, such as the rows already taught.

        Parameters
        ----------
        key
            The name that it is saved under.
        factory
            Makes it on first use. It may hold whatever a component's state may.
        """
        if key not in self._attachments:
            self._attachments[key] = factory()
        value: T = self._attachments[key]
        return value

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the engine to one file. A failure at any moment leaves the old file whole.

        Any rows that it keeps go to the folder `path`.rows, which only its owner can read.
        """
        journal, path = self._journal, Path(path)
        is_device = path.exists() and not path.is_file()
        folder = None if journal.no_rows or is_device else self._folder
        write_state(path, self._content(), folder, journal.files)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, executor: Executor | None = None, trust: bool = False
    ) -> Self:
        """Read the engine that `save` wrote to `path`.

        No code that the file holds or names is run unless you `trust` it, as pickled models need.
        """
        engine, folder = cls.__new__(cls), RowFolder(Path(path))
        engine._adopt(read_state(Path(path), folder, trust=trust), executor)
        engine.trusted, engine._folder = trust, folder
        return engine

    def __getstate__(self) -> dict[str, Any]:
        return to_pickle(self._content()) | {"trusted": self.trusted}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        self.trusted = pickled.get("trusted", True)
        with reading(trust=self.trusted):
            self._adopt(from_pickle(pickled), None)

    def _served(self, work: Callable[[EngineBase], T]) -> T:
        """Do some `work` with a copy for the workers, which has the model and nothing else."""
        copy = EngineBase()
        copy._adopt({**self._content(), "ledgers": {}}, None)
        copy.trusted = self.trusted
        model = self._begun().model
        return workers.or_here(partial(work, copy), f"{model.meta} with {model.learner}")

    def _content(self) -> dict[str, Any]:
        """What a state file holds. The keys are part of its format."""
        return {"settings": self._settings, "life": self._state, "ledgers": self._attachments}

    def _adopt(self, content: dict[str, Any], executor: Executor | None) -> None:
        self._settings: Settings = content["settings"]
        self._state: EngineState | None = content["life"]
        self._attachments: dict[str, Any] = content["ledgers"]
        self._executor = executor
        self._monitor: BoundMonitor | None = None
        self._finder = NameFinder()
        self._reader = RequestReader()
        self._folder = RowFolder()

    @property
    def _has_many_classes(self) -> bool:
        """Whether the user chose to learn any target as classes."""
        return (self._settings.loss or self._settings.meta.default_loss) == "multinomial"

    @property
    def _journal(self) -> Journal:
        journal: Journal = self._attachments.get(JOURNAL) or Journal()
        return journal

    def _known(self) -> Collection[str]:
        """The names of the tasks that it has learned from, or paid labels for."""
        if self._state and not self._settings.meta.learns:
            return certificates.known(self._attachments)
        return self._state.model.memories if self._state else ()

    def _begun(self) -> EngineState:
        if self._state is None:
            raise LltkError("The engine has learned nothing yet.")
        return self._state

    def _with_names(self, table: Any, *, aloud: bool = True) -> Any:
        """A table, with the known name for each task that it spells in another way."""
        return self._finder.of_table(table, self._known(), aloud=aloud)
