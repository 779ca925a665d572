"""Bring what earlier releases saved about tables up to date."""

import ast
import re
from collections.abc import Collection
from contextlib import suppress

from lltk.core.names import task_name
from lltk.core.nodes import Node, migration


@migration("lltk.Column", to_format=2)
def column(node: Node, root: Node) -> Node:
    """A text's model was "NAME@DIGEST", and always pooled by the mean."""
    name, _, digest = node.get("model", "").rpartition("@")
    model = Node("lltk.TextModel", {"name": name, "digest": digest, "pooling": "mean"})
    return node.evolve(model=model if name else None)


def respelt_tasks(names: Collection[str]) -> dict[str, str]:
    """Today's name for each task that was saved under another, unless that name is taken.

    The first release named a task `str(value)`, so its states may hold "7.0" or "('a', 1)".
    """
    taken, respelt = set(names), {}
    for name in names:
        spelling = task_name(name)
        if name.startswith("("):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                spelling = task_name(ast.literal_eval(re.sub(r"np\.\w+\(", "(", name)))
        if spelling not in taken:
            taken.add(spelling)
            respelt[name] = spelling
    return respelt


@migration("lltk.Clock", to_format=2)
def clock(node: Node, root: Node) -> Node:
    """It knew only whether any period had fallen on a weekend."""
    weekdays = 0b1111111 if node["weekends"] else 0b11111
    return node.without("weekends").evolve(weekdays=weekdays, hours=2**24 - 1)
