"""Take a tree of old nodes through the migrations of each later format, and build its objects."""

from collections.abc import Callable, Iterable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lltk.components.base import require_trust
from lltk.core.errors import LltkError
from lltk.core.nodes import MIGRATIONS, Node, builder
from lltk.core.state_types import BY_NAME
from lltk.registry.loading import KINDS
from lltk.registry.lookup import find, offers, plugin_packages

FORMAT = 2
ROOT = "lltk.Engine"  # the type under which migrations see a file's whole content
LEARNED = "lltk.Learned"  # and a meta-updater's `ctx`, `state` and list of `memories`

_SCALARS = frozenset({type(None), bool, int, str})


def only_scalars(values: Iterable[Any]) -> bool:
    """Whether JSON holds these as they are. It costs a million names no Python call."""
    return _SCALARS.issuperset(map(type, values))


def require_known(format: int) -> None:
    """Refuse what a later version wrote."""
    if format > FORMAT:
        raise LltkError(
            f"it has format {format}, newer than this lltk's format {FORMAT}. "
            "Upgrade lltk to open it"
        )


def construct(name: str, fields: Any, plugin: str | None = None) -> Any:
    """The object of today's state type or component `name`, which `plugin` once offered."""
    if name not in BY_NAME and ":" not in name:
        _import_migrations()  # they declare the types that only old data gives rise to
    if name in BY_NAME:
        return BY_NAME[name].restore(fields)
    kind, _, component = name.partition(":")
    if kind not in KINDS:
        raise LltkError(f"it needs the plugin that declares {name!r}. Install that")
    if not any(cls.name == component for _, cls in offers(kind)):
        source = f"the plugin {plugin}" if plugin else "a plugin"
        raise LltkError(
            f"it needs the {KINDS[kind].title} {component!r} of {source}, which is missing"
        )
    cls = find(kind, component)
    require_trust(cls, fields)
    return cls(**fields)


def upgrade(content: dict[str, Any], format: int, owners: dict[str, str]) -> dict[str, Any]:
    """The objects for a tree of nodes in an older `format`. `owners` names components' plugins."""
    _import_migrations()
    root = Node(ROOT, content)
    steps = [_Step(later, root) for later in range(format + 1, FORMAT + 1)]

    def build(node: Node) -> Any:
        fields = objects(node.fields)
        if node.type in (ROOT, LEARNED):
            return fields
        return construct(node.type, fields, owners.get(node.type))

    def finish(value: Any) -> Any:
        for step in steps:
            value = step.walk(value)
        return objects(value)

    objects = Walk(build)
    token = builder.set(finish)
    try:
        for step in steps:
            root = step.walk(step.begin(root))
        return dict(objects(root))
    finally:
        builder.reset(token)


class Walk:
    """Copies lists, tuples and dicts, with `replace(item)` for each item that is `wanted`.

    What is shared stays shared: each item is replaced once.
    """

    def __init__(self, replace: Callable[[Any], Any], wanted: type = Node) -> None:
        self._replace, self._wanted = replace, wanted
        self._done: dict[int, tuple[Any, Any]] = {}  # holds each item, so ids stay unique

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS or kind is float:
            return value
        if kind is list:
            return value if only_scalars(value) else list(map(self, value))
        if kind is dict:
            return dict(zip(self(list(value)), self(list(value.values())), strict=True))
        if kind is not tuple and not isinstance(value, self._wanted):
            return value
        if id(value) not in self._done:
            new = tuple(map(self, value)) if kind is tuple else self._replace(value)
            self._done[id(value)] = new, value
        return self._done[id(value)][0]


class _Step:
    """The migrations to one format."""

    def __init__(self, format: int, root: Node) -> None:
        self._format = format
        self._root: Node = root
        self._old: set[Node] = set()
        self.walk = Walk(self._migrate)

    def begin(self, root: Node) -> Node:
        """Migrate the root itself. All its nodes then count as old, unlike those made later."""
        self._root = Node(ROOT, self._applied(root, root).fields)

        def note(node: Node) -> None:
            self._old.add(node)
            walk(node.fields)

        walk = Walk(note)
        walk(self._root.fields)
        return self._root

    def _migrate(self, node: Node) -> Any:
        old = node in self._old or node.type == LEARNED
        new = self._applied(node, self._root) if old else node
        if not isinstance(new, Node) or (new is not node and new in self._old):
            return self.walk(new)
        return Node(new.type, self.walk(new.fields))

    def _applied(self, node: Node, root: Node) -> Any:
        new: Any = node
        for function in MIGRATIONS.get((self._format, node.type), ()):
            if isinstance(new, Node) and new.type == node.type:
                new = function(new, root)
        return new


def _import_migrations() -> None:
    """Import the `migrations.py` of each package of the core, and of each plugin."""
    core = Path(__file__).parents[1]
    for path in sorted(core.rglob("migrations.py")):
        import_module(".".join(path.relative_to(core.parent).with_suffix("").parts))
    for package in map(import_module, plugin_packages()):
        if hasattr(package, "__path__") and find_spec(name := f"{package.__name__}.migrations"):
            import_module(name)
