"""Bring the saved filters and weights of format 1 up to date."""

from lltk.core.nodes import Node, migration


@migration("lltk_ewa.Hedge", to_format=2)
def hedge(node: Node, root: Node) -> Node:
    return Node("lltk.Hedge", node.fields)


@migration("lltk.WideGaussian", to_format=2)
def wide_gaussian(node: Node, root: Node) -> Node:
    """Its likelihood was a belief about no weights, whose class said how labels are observed."""
    return node.evolve(likelihood=node["likelihood"].build().likelihood)
