"""Find components by name, among installed plugins and those registered in this process."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal, TypeVar, overload

from lltk.components import Bound, Component, GroundClass, Learner, MetaUpdater
from lltk.components.ids import IdEffects
from lltk.core.errors import LltkError, suggest
from lltk.core.specs import parse_spec
from lltk.registry.loading import KINDS, Plugin, component_fault, load_plugin
from lltk.registry.options import construct

T = TypeVar("T")

_loading = threading.RLock()
_installed: list[Plugin] | None = None
_registered: dict[str, Plugin] = {}


def plugins() -> list[Plugin]:
    """Every plugin, working or not. Entry points are read once, on first need."""
    global _installed
    with _loading:
        if _installed is None:
            _installed = []  # a plugin that builds components as it loads sees the earlier ones
            points = entry_points(group="lltk")
            for point in sorted(points, key=_loading_order):
                name = point.name
                if point.dist and len(points.select(name=name)) > 1:
                    name += f" ({point.dist.name})"  # only their packages tell these apart
                _installed.append(load_plugin(name, point.load))
    return [*_installed, *_registered.values()]


def installed_packages() -> set[str]:
    """The top-level packages whose types any process declares: lltk, and the installed plugins."""
    installed = (plugin for plugin in plugins() if plugin.name not in _registered)
    modules = (cls.__module__ for plugin in installed for cls in plugin.components)
    return {"lltk", *(module.partition(".")[0] for module in modules)}


def plugin_packages() -> list[str]:
    """The top-level packages of all components, those registered in this process included."""
    modules = (cls.__module__ for plugin in plugins() for cls in plugin.components)
    return sorted({module.partition(".")[0] for module in modules} & sys.modules.keys())


def offers(kind: str) -> Iterator[tuple[Plugin, type[Component]]]:
    """Each component of one kind, with the plugin that first offered it."""
    seen = set()
    for plugin in plugins():
        for cls in plugin.components:
            if cls.kind == kind and cls not in seen:
                seen.add(cls)
                yield plugin, cls


def id_effects() -> type[IdEffects]:
    """The model that gives ids their effects."""
    for plugin in reversed(plugins()):
        if plugin.id_effects:
            return plugin.id_effects
    raise LltkError("A column has too many categories for indicators, and no plugin models ids.")


def register(plugin: T) -> T:
    """Make a component class, or a module or object with hooks, usable by name in this process.

    Registering a new version, as a notebook cell does when it runs again, replaces the old one.

    Parameters
    ----------
    plugin
        The class, module or object. It is returned, so `register` works as a class decorator.

    Examples
    --------
    >>> class Mine(type(build("meta", "alone"))):
    ...     name = "mine"
    >>> print(build("meta", register(Mine).name))
    mine
    >>> unregister(Mine)
    """
    name = _plugin_name(plugin)
    if isinstance(plugin, type) and issubclass(plugin, Component):
        fault = component_fault(plugin, KINDS[plugin.kind])
        loaded = Plugin(name, (plugin,), (fault,) if fault else ())
    else:
        loaded = load_plugin(name, lambda: plugin)
    if loaded.failures:
        raise LltkError(f"Cannot register {name}. {' '.join(loaded.failures)}")
    _registered[name] = loaded
    return plugin


def unregister(plugin: object) -> None:
    """Undo `register`."""
    if _registered.pop(name := _plugin_name(plugin), None) is None:
        raise LltkError(f"{name} is not registered in this process.")


def registered_classes() -> list[type[Component]]:
    """The components that `register` added, which no other process knows by name."""
    return [cls for plugin in _registered.values() for cls in plugin.components]


@contextmanager
def registered(classes: Iterable[type[Component]]) -> Iterator[None]:
    """Register those of the classes that no plugin offers, until the block ends."""
    before = dict(_registered)
    try:
        for cls in classes:
            if all(cls is not offered for _, offered in offers(cls.kind)):
                register(cls)
        yield
    finally:
        _registered.clear()
        _registered.update(before)


def find(kind: str, name: str) -> type[Component]:
    """The one class of this kind that has this name."""
    title = KINDS[kind].title
    owners = [(plugin, cls) for plugin, cls in offers(kind) if cls.name == name]
    if len(owners) == 1:
        return owners[0][1]
    if owners:
        both = " and ".join(plugin.name for plugin, _ in owners)
        raise LltkError(f"The {title} {name!r} is offered by {both}. Remove or rename one.")
    hints = [suggest(name, (cls.name for _, cls in offers(kind)))]
    hints += [
        f"{name!r} is a {other.title}."
        for key, other in KINDS.items()
        if any(cls.name == name for _, cls in offers(key))
    ]
    if broken := [plugin.name for plugin in plugins() if plugin.failures]:
        hints.append(f"These plugins have failures (see `lltk plugins`): {', '.join(broken)}.")
    raise LltkError(f"There is no {title} {name!r}. {' '.join(hints)}")


@overload
def build(kind: Literal["ground"], spec: object) -> GroundClass: ...
@overload
def build(kind: Literal["learner"], spec: object) -> Learner: ...
@overload
def build(kind: Literal["meta"], spec: object) -> MetaUpdater: ...
@overload
def build(kind: Literal["bound"], spec: object) -> Bound: ...
@overload
def build(kind: str, spec: object) -> Component: ...
def build(kind: str, spec: object) -> Any:
    """Build a component from its name and options.

    Parameters
    ----------
    kind
        "ground", "learner", "meta" or "bound".
    spec
        Text such as `oga:step_size=0.1`, a component class, a component, or another library's
        object that an installed adapter wraps.

    Examples
    --------
    >>> build("learner", "oga:step_size=0.1").step_size
    0.1
    """
    if kind not in KINDS:
        raise LltkError(f"There is no kind of component {kind!r}. {suggest(kind, KINDS)}")
    base = KINDS[kind].base
    if isinstance(spec, str):
        name, options = parse_spec(spec)
        return construct(find(kind, name), options)
    if isinstance(spec, type) and issubclass(spec, base):
        return construct(spec, {})
    if isinstance(spec, base):
        return spec
    for _, cls in offers(kind):
        if (wrapped := cls.wrap(spec)) is not None:
            return wrapped
    raise LltkError(f"A {KINDS[kind].title} is a name or an lltk.{base.__name__}, not {spec!r}.")


def _loading_order(point: EntryPoint) -> tuple[bool, str, str]:
    return not point.module.startswith("lltk_"), point.name, point.value


def _plugin_name(plugin: object) -> str:
    named: Any = plugin if hasattr(plugin, "__name__") else type(plugin)
    return f"{named.__module__}.{named.__name__}" if isinstance(named, type) else named.__name__
