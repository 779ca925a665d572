"""Saved values before they become objects, and the migrations that bring old ones up to date."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import attrs

builder: ContextVar[Callable[[Any], Any]] = ContextVar("builder")
"""What `Node.build` calls. It is set while old data is being opened."""


@attrs.frozen(eq=False)
class Node:
    """One saved object as plain data, which needs no class.

    Parameters
    ----------
    type
        The name of a state type, or a component's kind and name, as in `learner:bayes`.
    fields
        Its fields, or a component's options. `node["name"]` reads one. They may hold arrays,
        JSON values, tuples, other nodes and finished objects.
    """

    type: str
    fields: Any = attrs.field(factory=dict, repr=False)

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def get(self, name: str, default: Any = None) -> Any:
        """A field that the oldest files may lack."""
        return self.fields.get(name, default)

    def evolve(self, **changes: Any) -> Node:
        """A copy with these fields set."""
        return Node(self.type, self.fields | changes)

    def without(self, *names: str) -> Node:
        """A copy that has none of these fields."""
        return Node(self.type, {key: v for key, v in self.fields.items() if key not in names})

    def build(self) -> Any:
        """Inside a migration, today's object for this node, after its own migrations."""
        return builder.get()(self)


Migration = Callable[[Node, Node], Any]
M = TypeVar("M", bound=Migration)

MIGRATIONS: defaultdict[tuple[int, str], list[Migration]] = defaultdict(list)


def migration(*types: str, to_format: int) -> Callable[[M], M]:
    """Decorate a function that converts a saved type when an older file or pickle is opened.

    Keep it in your package's `migrations.py`, which is imported only when old data is opened.
    It is called as `function(node, root)`, once for each saved object, parents first. Both are
    as the format before `to_format` had them, and must not be changed. `root` is the whole engine.

    It returns what takes the node's place: a `Node` of any type, or a finished object. The old
    nodes that it keeps are then migrated in their turn, and the nodes that it makes are not.

    Parameters
    ----------
    types
        The old names of state types, or of components, as in `meta:auto`.
    to_format
        The first format that has the new form.

    Examples
    --------
    >>> @migration("example.Total", to_format=2)
    ... def mean(node, root):
    ...     return Node("example.Mean", {"mean": node["total"] / node["count"]})
    """

    def declare(function: M) -> M:
        for name in types:
            MIGRATIONS[to_format, name].append(function)
        return function

    return declare
