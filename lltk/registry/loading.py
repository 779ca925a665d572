"""Load one plugin. Its errors are recorded, and do not affect other plugins."""

import inspect
from collections.abc import Callable, Iterator

import attrs
import pluggy

from lltk.components import Bound, Component, GroundClass, Learner, MetaUpdater
from lltk.components.ids import IdEffects
from lltk.core.errors import cause, suggest
from lltk.registry import hooks


@attrs.frozen
class Kind:
    """One of the four kinds of component: its base class, its hook and its name in prose."""

    base: type[Component]
    plural: str
    title: str
    heading: str

    @property
    def hook(self) -> str:
        return f"lltk_{self.plural}"


KINDS = {
    "ground": Kind(GroundClass, "ground_classes", "ground class", "Ground classes"),
    "learner": Kind(Learner, "learners", "learner", "Within-task learners"),
    "meta": Kind(MetaUpdater, "meta_updaters", "meta-updater", "Meta-updaters"),
    "bound": Kind(Bound, "bounds", "bound", "Bounds"),
}


@attrs.frozen
class Plugin:
    """The component classes that a plugin offers, and its errors as sentences."""

    name: str
    components: tuple[type[Component], ...]
    failures: tuple[str, ...]
    id_effects: type[IdEffects] | None = None


def load_plugin(name: str, load: Callable[[], object]) -> Plugin:
    """Import a plugin and call its hooks.

    Each plugin has a manager of its own: in a shared one, the first error ends every hook call.
    """
    manager = pluggy.PluginManager("lltk")
    manager.add_hookspecs(hooks)
    try:
        namespace = load()
        manager.register(namespace, name)
        failures = list(_hook_mistakes(namespace, manager))
        id_effects = manager.hook.lltk_id_effects()
    except (Exception, SystemExit) as error:
        return Plugin(name, (), (f"It could not be loaded: {cause(error)}",))

    components = []
    for kind in KINDS.values():
        try:
            offered = [cls for answer in getattr(manager.hook, kind.hook)() for cls in answer]
        except (Exception, SystemExit) as error:
            failures.append(f"{kind.hook} must return a list of classes, but: {cause(error)}")
            continue
        for cls in offered:
            if fault := component_fault(cls, kind):
                failures.append(fault)
            else:
                components.append(cls)
    if not (components or failures or id_effects):
        failures.append("It offers nothing: no function with @lltk.hookimpl returns a component.")
    return Plugin(name, tuple(components), tuple(failures), id_effects)


def component_fault(cls: object, kind: Kind) -> str | None:
    """Why this cannot be offered as a component of this kind, if it cannot."""
    if not (isinstance(cls, type) and issubclass(cls, kind.base)):
        return f"{kind.hook} returned {cls!r}, which is no subclass of lltk.{kind.base.__name__}."
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(cls.__abstractmethods__))  # type: ignore[attr-defined]
        return f"The {kind.title} {cls.name} does not implement {missing}."
    if not isinstance(cls.name, str) or not cls.name or set(cls.name) & set(":,=[]()/ "):
        return f"The {kind.title} name {cls.name!r} must be text without spaces or :,=[]()/"
    return None


def _hook_mistakes(namespace: object, manager: pluggy.PluginManager) -> Iterator[str]:
    valid = [*(kind.hook for kind in KINDS.values()), "lltk_id_effects"]
    implemented = [caller.name for caller in manager.get_hookcallers(namespace) or ()]
    for hook in implemented:
        if hook not in valid:
            yield f"There is no hook {hook}. {suggest(hook, valid)}"
    for hook in valid:
        if hasattr(namespace, hook) and hook not in implemented:
            yield f"{hook} offers nothing, because it lacks the decorator @lltk.hookimpl."
