"""What is checked: a component, or a plugin and each of its components."""

import re
from collections.abc import Sequence
from functools import cached_property

import attrs

from lltk.components import Component
from lltk.core.errors import LltkError, UnmetNeed, suggest
from lltk.core.specs import parse_spec
from lltk.registry.loading import KINDS, Plugin, component_fault, load_plugin
from lltk.registry.lookup import build, find, offers, plugins
from lltk.registry.options import option_fields
from lltk.testing.faults import require
from lltk.testing.partners import Wish, runs_for, runs_of_others
from lltk.testing.runs import Run


@attrs.define(eq=False, slots=False)
class Subject:
    """A `plugin` itself, or its component class `cls`, with the `options` given, if any."""

    plugin: Plugin
    cls: type[Component] | None = None
    options: Component | None = None
    named_runs: Sequence[Wish] = ()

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
        declared = [wish for wish in self.cls.example_runs if not (self.options and kind in wish)]
        named = self.named_runs or declared
        runs = [run for wish in named for run in _named_runs(kind, {kind: own, **wish})]
        if self.named_runs or (runs and not self.options and _needs_options(self.cls)):
            return runs
        if kind == "bound":
            return runs + runs_of_others(build("bound", own), thorough=not named)
        try:
            return runs_for(kind, {kind: own}) + runs
        except UnmetNeed:
            if not runs:
                raise
        return runs


def subjects_of(given: object, runs: Sequence[Wish] = ()) -> list[Subject]:
    """The subjects that text, a component, its class, or a module with hooks stands for."""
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
    if not isinstance(given, Plugin):
        namespace = given
        given = load_plugin(getattr(namespace, "__name__", cls.__name__), lambda: namespace)
    return [Subject(given), *(Subject(given, offered) for offered in given.components)]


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


def _named_runs(kind: str, wish: Wish) -> list[Run]:
    """A named run must be accepted, and a bound must apply in it."""
    runs = runs_for(kind, wish)
    if first := runs[0].guarantee:
        applies = any(run.guarantee and run.guarantee.applies for run in runs)
        require(applies, f"It names the run {runs[0]}, and does not apply there: {first.reason}")
    return runs


def _needs_options(cls: type[Component]) -> bool:
    return any(field.default is attrs.NOTHING for field in option_fields(cls).values())
