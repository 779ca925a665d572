"""What a state certifies, and what becomes of it when a run asks for something else."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from lltk.certificates.ledger import Ledger, Mode, RequestLog
from lltk.components import Certifier, MetaUpdater
from lltk.core.errors import LltkError
from lltk.core.specs import parse_spec
from lltk.engine import Engine
from lltk.registry.lookup import build, find
from lltk.registry.options import construct

log = logging.getLogger(__name__)

_DEFAULT_META = "vote-sequential"
_CLAIM = {"epsilon": None, "recall": None, "precision": None, "pooled": False}
_CHANGEABLE = {*_CLAIM, "ask"}  # no share of δ depends on these


@attrs.frozen
class Terms:
    """What a run was asked for. None stands for the state's choice, or else for the default.

    `options` are those of the meta-updater that have arguments of their own, such as `epsilon`.
    """

    meta: str | None
    options: Mapping[str, Any]
    mode: Mode | None
    learner: object
    ground: object

    def begin(self, engine: Engine, tasks: int) -> Engine:
        """A new state's engine, with the seed of this one, for a table of so many tasks."""
        name, options = self._spec(_DEFAULT_META)
        kind = find("meta", name)
        if not (issubclass(kind, MetaUpdater) and issubclass(kind, Certifier)):
            raise LltkError(f"{name} does not certify tasks: use `lltk run`.")
        meta: Any = construct(kind, options)
        return Engine(
            meta.for_tasks(tasks) if hasattr(meta, "for_tasks") else meta,
            learner=self.learner,
            ground=self.ground,
            seed=engine.choices["seed"],
            mode=self.mode or "pool",
        )

    def check(self, engine: Engine, state: Path) -> None:
        """Refuse what would change how δ is shared, since the tests so far have spent of it."""
        saved = engine.choices["meta"]
        if not isinstance(saved, Certifier):
            raise LltkError(f"{state} was made with {saved.name}, which does not certify tasks.")
        name, options = self._spec(engine.choices["meta"].name)
        fixed = {"meta": engine.choices["meta"].name, "mode": _ledger(engine).mode}
        for key, value in {"meta": name, "mode": self.mode or fixed["mode"], **options}.items():
            old = fixed.get(key, getattr(saved, key, None))
            if value != old and not (key in _CHANGEABLE and hasattr(saved, key)):
                raise LltkError(
                    f"{state} was made with {key} {old}, not {value}, and its certificates rest "
                    "on that. Leave the option out to go on with it, or name a new state file."
                )

    def resume(self, engine: Engine, state: Path) -> Engine:
        """The state's engine or, for another claim or learner, a new one with its ledger.

        The ledger has every label and every test so far, so the chance that any certificate of the
        state is false, under any of its claims, is still at most δ.
        """
        saved, options = engine.choices, self._spec(engine.choices["meta"].name)[1]
        old, wanted = saved["meta"], dict(saved)
        if options.keys() & _CLAIM:  # a claim is given whole
            options = {key: value for key, value in _CLAIM.items() if hasattr(old, key)} | options
        wanted["meta"] = attrs.evolve(old, **options)
        for kind, given in ("learner", self.learner), ("ground", self.ground):
            wanted[kind] = saved[kind] if given is None else build(kind, given)
        if wanted == saved:
            return engine
        if self.ground is None and wanted["learner"] != saved["learner"]:
            wanted["ground"] = None
        log.warning(
            "Note: %s goes on under the new options, with all its labels. Its earlier certificates "
            "are dropped.",
            state,
        )
        new = Engine(**wanted)
        new.attachment("requests", lambda: engine.attachment("requests", RequestLog))
        _ledger(new).inherit(_ledger(engine))
        return new

    def _spec(self, usual: str) -> tuple[str, dict[str, Any]]:
        name, options = parse_spec(self.meta or usual)
        for key, value in self.options.items():
            if value is not None and options.setdefault(key, value) != value:
                raise LltkError(f"{key} is {value}, but `meta=` sets it to {options[key]}.")
        if "epsilon" in options and options.keys() & {"recall", "precision"}:
            raise LltkError(
                "Certify either an error, with `epsilon=`, or `recall=` and `precision=`."
            )
        if options.get("pooled") and not options.keys() & {"epsilon", "recall", "precision"}:
            options["pooled"] = False  # the default claim is pooled already
        return name, options


def check_shape(
    target: str | None,
    questions: bool,
    choice: str | None,
    long: dict[str, Any],
    wide: dict[str, Any],
) -> None:
    """Refuse the options that are for a table of the other shape."""
    if (target is not None) + questions + (choice is not None) != 1:
        raise LltkError(
            "Give one of `questions=True`, `choice=`, or a long table's `task=` and `target=`."
        )
    for name, value in (long if target is None else wide).items():
        if value:
            why = "is for a long table" if target is None else "needs `questions=True` or `choice=`"
            raise LltkError(f"`{name}=` {why}.")
    if wide["option"] and choice is None:
        raise LltkError("`option=` needs `choice=`.")


def _ledger(engine: Engine) -> Ledger:
    return engine.attachment("labels", Ledger)
