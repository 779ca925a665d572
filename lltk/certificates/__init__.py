"""Visits that ask an oracle for labels, and end with a certificate or a reason."""

from lltk.certificates.ledger import Mode, open_ledger
from lltk.certificates.visits import learn, predict, run, shape_of
from lltk.components.oracles import Oracle, OutOfLabels, Rows

__all__ = [
    "Mode",
    "Oracle",
    "OutOfLabels",
    "Rows",
    "learn",
    "open_ledger",
    "predict",
    "run",
    "shape_of",
]
