"""What is checked, a plugin or a component, and the search for runs that it accepts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from lltk.components import BatchLearner, Bound, Component, Learner
from lltk.components.base import has_family
from lltk.components.certifiers import certifies
from lltk.components.context import Context
from lltk.components.metas import Forecaster
from lltk.core.arrays import Array
from lltk.core.errors import LltkError, UnmetNeed, suggest
from lltk.core.losses import LOSSES, Loss, loss_named
from lltk.core.specs import parse_spec
from lltk.registry.loading import KINDS, Plugin, component_fault, load_plugin
from lltk.registry.lookup import build, find, offers, plugins
from lltk.registry.options import option_fields
from lltk.state.engine_state import Settings
from lltk.testing.assertions import RuleViolation, require
from lltk.testing.examples import iid_stream
from lltk.testing.runs import Form, Run, fixed_rows, guarantee

RunSpec = Mapping[str, Any]
"""Part of a run, as `example_runs` gives it. What it leaves out is searched for."""

_PARTS = ("meta", "learner", "ground", "bound")
_KEYS = (*_PARTS, "loss", "columns")
_NARROW, _WIDE = (1, 2, 3, 4, 5), (6, 8, 10, 16, 32, 64)  # wide rows are tried if these are refused
_USUAL_WIDTH = 3


@attrs.frozen
class BestFit(BatchLearner):
    """A learner that is the ground class's own `fit` and `predict`, to test those in an engine."""

    name = "best-fit"

    def fit(self, Z: Array, y: Array, offset: Array, ctx: Context) -> Any:
        return ctx.ground.fit(Z, y, ctx).params

    def predict(self, state: Any, Z: Array, offset: Array, ctx: Context) -> Array:
        return ctx.ground.predict(state, Z)


@attrs.define(eq=False, slots=False)
class Subject:
    """A `plugin` itself, or one of its component classes, `cls`.

    `options` is an instance of that class, where the user chose its options.
    """

    plugin: Plugin
    cls: type[Component] | None = None
    options: Component | None = None
    named_runs: Sequence[RunSpec] = ()

    def __str__(self) -> str:
        return f"{self.kind}/{self.options or self.name}"

    @property
    def kind(self) -> str:
        return self.cls.kind if self.cls else "plugin"

    @property
    def name(self) -> str:
        return self.cls.name if self.cls else self.plugin.name

    @cached_property
    def runs(self) -> list[Run]:
        """The runs that its author names, and those with its default or given options."""
        assert self.cls
        kind, own = self.kind, self.options or self.cls
        declared = [spec for spec in self.cls.example_runs if not (self.options and kind in spec)]
        named = self.named_runs or declared
        runs = [run for spec in named for run in _named_runs(kind, {kind: own, **spec})]
        needs_options = any(f.default is attrs.NOTHING for f in option_fields(self.cls).values())
        if self.named_runs or (runs and not self.options and needs_options):
            return runs
        if kind == "bound":
            return runs + runs_of_others(build("bound", own), thorough=not named)
        try:
            return runs_for(kind, {kind: own}) + runs
        except UnmetNeed:
            if not runs:
                raise
        return runs


def subjects_of(given: object, runs: Sequence[RunSpec] = ()) -> list[Subject]:
    """The subjects of a name, a component or its class, or a module with hooks."""
    if isinstance(given, str):
        given = _named(given)
    cls = given if isinstance(given, type) else type(given)
    if issubclass(cls, Component):
        if fault := component_fault(cls, KINDS[cls.kind]):
            raise LltkError(fault)
        if given is cls and not (cls.example_runs or runs):
            build(cls.kind, cls)  # refuses if an option is needed
        options = given if isinstance(given, Component) else None
        return [Subject(Plugin(cls.name, (cls,), ()), cls, options, runs)]
    if runs:
        raise LltkError("runs= is for one component. In a plugin, give each its example_runs.")
    name = getattr(given, "__name__", cls.__name__)
    plugin = given if isinstance(given, Plugin) else load_plugin(name, lambda: given)
    return [Subject(plugin), *(Subject(plugin, offered) for offered in plugin.components)]


def _named(text: str) -> object:
    """The plugin, component class or component that `[KIND/]NAME[:options]` names."""
    prefix = re.match(r"([\w-]*)/", text)
    kinds, spec = [*KINDS, "plugin"], text[prefix.end() :] if prefix else text
    if prefix and prefix[1] not in kinds:
        raise LltkError(f"There is no kind {prefix[1]!r}. {suggest(prefix[1], kinds)}")
    kinds = [prefix[1]] if prefix else kinds
    name, options = parse_spec(spec)
    classes = [cls for kind in kinds if kind in KINDS for _, cls in offers(kind)]
    installed = plugins() if "plugin" in kinds and not options else []
    matches = {cls.kind: find(cls.kind, name) for cls in classes if cls.name == name}
    for plugin in installed:
        same = plugin.name.replace("-", "_") == name.replace("-", "_")
        if same and set(matches.values()) <= set(plugin.components):
            return plugin
    if len(matches) > 1:
        raise LltkError(f"Say which: {' or '.join(f'{kind}/{name}' for kind in matches)}.")
    for kind, cls in matches.items():
        return build(kind, spec) if options else cls
    if prefix and prefix[1] in KINDS:
        find(prefix[1], name)  # refuses, and knows the other kinds' names
    known = [*(cls.name for cls in classes), *(plugin.name for plugin in installed)]
    raise LltkError(f"There is no component or plugin {name!r}. {suggest(name, known)}")


def _named_runs(kind: str, spec: RunSpec) -> list[Run]:
    """A named run must be accepted, and a bound must apply in it."""
    runs = runs_for(kind, spec)
    if first := runs[0].guarantee:
        applies = any(run.guarantee and run.guarantee.applies for run in runs)
        require(applies, f"It names the run {runs[0]}, and does not apply there: {first.reason}")
    return runs


def runs_for(kind: str, spec: RunSpec) -> list[Run]:
    """A run for each loss and form of data that `spec` allows. `UnmetNeed` if there is none."""
    for key in spec.keys() - _KEYS:
        raise LltkError(f"A run has no part {key!r}. {suggest(key, _KEYS)}")
    parts = {key: build(key, spec[key]) for key in _PARTS if key in spec}
    parts.setdefault("meta", build("meta", "alone"))
    if kind == "ground":
        parts.setdefault("learner", BestFit())
    runs, refusals = [], []
    for form, loss in _forms_and_losses(parts, spec.get("loss")):
        try:
            runs += _accepted(kind, parts, form, loss, spec.get("columns"))
        except UnmetNeed as need:
            refusals.append(str(need))
    if not runs:
        raise UnmetNeed(" ".join(dict.fromkeys(refusals)) or "It neither learns nor certifies.")
    return [_with_guarantee(run) for run in runs] if kind == "bound" else runs


def runs_of_others(bound: Bound, *, thorough: bool) -> list[Run]:
    """Runs that a bound will watch: each meta-updater's default and, if `thorough`, all named ones.

    Of those in which the bound does not apply, one is kept for each reason.
    """
    specs: list[RunSpec] = [
        {"meta": cls} for _, cls in offers("meta") if not issubclass(cls, Forecaster)
    ]
    for kind in ("meta", "learner", "ground") if thorough else ():
        specs += [{kind: cls, **spec} for _, cls in offers(kind) for spec in cls.example_runs]
    kept: dict[object, Run] = {}
    for spec in specs:
        try:
            runs = runs_for("bound", {**spec, "bound": bound})
        except RuleViolation:
            raise
        except Exception:  # another component's error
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


def _forms_and_losses(parts: Mapping[str, Any], named: str | None) -> Iterator[tuple[Form, Loss]]:
    meta = parts["meta"]
    if meta.learns:
        taken = [
            loss for loss in LOSSES.values() if all(has_family(p, loss) for p in parts.values())
        ]
        form: Form = "periods" if isinstance(meta, Forecaster) else "arrays"
        yield from ((form, loss) for loss in ([loss_named(named)] if named else taken))
    if certifies(meta) and (loss := loss_named(named or meta.default_loss or "zero-one")).classes:
        yield "oracle", loss


def _accepted(
    kind: str, parts: Mapping[str, Any], form: Form, loss: Loss, columns: int | None
) -> list[Run]:
    """The first accepted run, on arrays and as a table, and the first that has a regret bound."""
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
    """Every accepted run, the defaults first. If there is none, the first refusal is raised."""
    pairs = ((a, b) for a in _choices("learner", parts) for b in _choices("ground", parts))
    refusal, found = None, False
    for place, (learner, ground) in enumerate(pairs):
        chosen = {"meta": parts["meta"], "learner": learner, "ground": ground}
        try:
            model = Settings(**chosen, loss=None, seed=0, baselines=False).model(
                parts["meta"], loss
            )
            chosen = {**parts, "learner": model.learner, "ground": model.ground}
            run = _with_widths(Run(kind=kind, loss=loss, form=form, **chosen), columns)
        except UnmetNeed as need:
            refusal = refusal or need
        except Exception:
            if not place:  # further on, the error may be another component's
                raise
        else:
            found = True
            yield run
        if any(loss.name not in (part.losses or LOSSES) for part in parts.values()):
            break
    if refusal and not found:
        raise refusal


def _choices(kind: str, parts: Mapping[str, Any]) -> Iterator[Any]:
    """The component in `parts`. Or else the default, then each installed one and its examples.

    They are built only as needed, since building one may import a large library.
    """
    yield parts.get(kind)
    for _, cls in () if kind in parts else offers(kind):
        for choice in (cls, *(spec[kind] for spec in cls.example_runs if kind in spec)):
            with suppress(Exception):
                yield build(kind, choice)


def _with_widths(run: Run, columns: int | None) -> Run:
    """The run, with the numbers of columns that its components accept."""
    refusals = []
    for widths in [(columns,)] if columns else [_NARROW, _WIDE]:
        accepted = []
        for width in widths:
            try:
                run.first_context(width)
                accepted.append(width)
            except UnmetNeed as need:
                refusals.append(need)
        if accepted:
            return attrs.evolve(run, widths=tuple(accepted))
    raise refusals[0]


def _with_guarantee(run: Run) -> Run:
    """The run, with what its bound says of a small, well-behaved stream."""
    stream = iid_stream(run, min(run.widths, key=lambda width: abs(width - _USUAL_WIDTH)), seed=0)
    try:
        return attrs.evolve(run, guarantee=guarantee(run, stream))
    except RuleViolation as fault:
        raise RuleViolation(f"In {run}: {fault}") from fault
