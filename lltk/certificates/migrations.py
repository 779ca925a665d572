"""Bring the saved ledgers of earlier formats up to date."""

from lltk.core.nodes import Node, migration

# The first release's claims about a population tested each distinct row once. That is false where
# rows repeat, and a state does not tell whether any did.
_UNSOUND_CLAIM = "distinct rows"
_VOIDED = Node(
    "lltk.Certificate",
    {
        "certified": False,
        "reason": "Its test gave repeated rows too little weight, so its certificate is void. "
        "Certify it again: its labels and its predictor are kept.",
    },
)


@migration("lltk.Certificate", to_format=2)
def certificate(node: Node, root: Node) -> Node:
    return _VOIDED if _UNSOUND_CLAIM in (node.get("claim") or "") else node
