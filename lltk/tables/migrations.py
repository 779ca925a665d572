"""Bring what earlier releases saved about tables up to date."""

from lltk.core.nodes import Node, migration


@migration("lltk.Column", to_format=2)
def column(node: Node, root: Node) -> Node:
    """A text's model was "NAME@DIGEST", and always pooled by the mean."""
    name, _, digest = node.get("model", "").rpartition("@")
    model = Node("lltk.TextModel", {"name": name, "digest": digest, "pooling": "mean"})
    return node.evolve(model=model if name else None)
