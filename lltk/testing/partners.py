"""Find runs for a component: the losses, ground classes, learners and meta-updaters it accepts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from lltk.components import Bound, Learner
from lltk.core.errors import LltkError, UnmetNeed, suggest
from lltk.core.losses import LOSSES, Loss, loss_named
from lltk.registry.lookup import build, offers
from lltk.state.engine_state import EngineState, Settings
from lltk.testing.examples import iid_stream
from lltk.testing.faults import Broken
from lltk.testing.runs import BestFit, Form, Run
from lltk.testing.trials import fixed_rows, guarantee

Wish = Mapping[str, Any]
"""Part of a run, as `example_runs` gives it. What it leaves out is searched for."""

_PARTS = ("meta", "learner", "ground", "bound")
_KEYS = (*_PARTS, "loss", "columns")
_NARROW, _WIDE = (1, 2, 3, 4, 5), (6, 8, 10, 16, 32, 64)


def runs_for(kind: str, wish: Wish) -> list[Run]:
    """A run for each loss and form of data that the wish allows. `UnmetNeed` if there is none."""
    for key in wish.keys() - _KEYS:
        raise LltkError(f"A run has no part {key!r}. {suggest(key, _KEYS)}")
    parts = {key: build(key, wish[key]) for key in _PARTS if key in wish}
    parts.setdefault("meta", build("meta", "alone"))
    if kind == "ground":
        parts.setdefault("learner", BestFit())
    runs, refusals = [], []
    for form, loss in _settings(parts, wish.get("loss")):
        try:
            runs += _accepted(kind, parts, form, loss, wish.get("columns"))
        except UnmetNeed as need:
            refusals.append(str(need))
    if not runs:
        raise UnmetNeed(" ".join(dict.fromkeys(refusals)) or "It neither learns nor certifies.")
    return [_audited(run) for run in runs] if kind == "bound" else runs


def runs_of_others(bound: Bound, *, thorough: bool) -> list[Run]:
    """Runs that a bound will meet: each meta-updater's own, and if `thorough`, all named ones.

    Of those in which it does not apply, one is kept for each reason.
    """
    wishes: list[Wish] = [{"meta": cls} for _, cls in offers("meta")]
    for kind in ("meta", "learner", "ground") if thorough else ():
        wishes += [{kind: cls, **wish} for _, cls in offers(kind) for wish in cls.example_runs]
    kept: dict[object, Run] = {}
    for wish in wishes:
        try:
            runs = runs_for("bound", {**wish, "bound": bound})
        except Broken:
            raise
        except Exception:  # another component's trouble
            continue
        for run in runs:
            assert run.guarantee
            kept.setdefault(run if run.guarantee.applies else run.guarantee.reason, run)
    return list(kept.values())


def has_regret(run: Run) -> bool:
    """Whether the learner states a regret bound β in this run, on some mild rows."""
    if type(run.learner).regret is Learner.regret:
        return False
    X = fixed_rows(4, run.widths[-1]) / 10
    y = np.sign(X[:, 0]) if run.loss.classes else X[:, 0]
    with suppress(UnmetNeed):
        return run.learner.regret(X, y, run.context(X)) < np.inf
    return False


def _settings(parts: Mapping[str, Any], named: str | None) -> Iterator[tuple[Form, Loss]]:
    meta = parts["meta"]
    if meta.learns:
        yield from (("arrays", loss_named(name)) for name in ([named] if named else LOSSES))
    if meta.certifies and (loss := loss_named(named or meta.default_loss or "zero-one")).classes:
        yield "oracle", loss


def _accepted(
    kind: str, parts: Mapping[str, Any], form: Form, loss: Loss, columns: int | None
) -> list[Run]:
    """The first run that all accept, on arrays and on a table, and the first with a regret."""
    candidates = _candidates(kind, parts, form, loss, columns)
    runs = [first := next(candidates)]
    if form == "arrays":
        with suppress(UnmetNeed):
            runs.append(_with_widths(attrs.evolve(first, form="table"), columns))
    if kind == "learner" and type(first.learner).regret is not Learner.regret:
        runs += [] if has_regret(first) else list(filter(has_regret, candidates))[:1]
    return runs


def _candidates(
    kind: str, parts: Mapping[str, Any], form: Form, loss: Loss, columns: int | None
) -> Iterator[Run]:
    """Every run that its parts accept, the defaults first. At least one, or their refusal."""
    pairs = (
        (one, other) for one in _choices("learner", parts) for other in _choices("ground", parts)
    )
    refusal, found = None, False
    for place, (learner, ground) in enumerate(pairs):
        settings = Settings(
            meta=parts["meta"], learner=learner, ground=ground, loss=None, seed=0, baselines=False
        )
        try:
            model = settings.model(parts["meta"], loss)
            chosen = {**parts, "learner": model.learner, "ground": model.ground}
            run = _with_widths(Run(kind=kind, loss=loss, form=form, **chosen), columns)
        except UnmetNeed as need:
            refusal = refusal or need
        except Exception:
            if not place:  # further on, the trouble may be another component's
                raise
        else:
            found = True
            yield run
        if any(loss.name not in (part.losses or LOSSES) for part in parts.values()):
            break
    if refusal and not found:
        raise refusal


def _choices(kind: str, parts: Mapping[str, Any]) -> Iterator[Any]:
    """The wished component. Or else the default, and each installed one with each named option.

    They are built only as needed, since building one may import a large library.
    """
    yield parts.get(kind)
    for _, cls in () if kind in parts else offers(kind):
        for spec in (cls, *(wish[kind] for wish in cls.example_runs if kind in wish)):
            with suppress(Exception):
                yield build(kind, spec)


def _with_widths(run: Run, columns: int | None) -> Run:
    refusals = []
    choices: Sequence[Sequence[int]] = [(columns,)] if columns else [_NARROW, _WIDE]
    settings = run.engine()._settings
    for widths in choices:
        accepted = []
        for width in widths:
            try:
                EngineState.begin(settings, width, run.schema(width))
                accepted.append(width)
            except UnmetNeed as need:
                refusals.append(need)
        if accepted:
            return attrs.evolve(run, widths=tuple(accepted))
    raise refusals[0]


def _audited(run: Run) -> Run:
    """The run, with what its bound says of a small, well-behaved stream."""
    stream = iid_stream(run, min(run.widths, key=lambda width: abs(width - 3)), seed=0)
    try:
        return attrs.evolve(run, guarantee=guarantee(run, stream))
    except Broken as fault:
        raise Broken(f"In {run}: {fault}") from fault
