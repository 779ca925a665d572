"""Visits that ask an oracle for labels, and end with a certificate or a reason.

The engine reaches certifying through the names below, and no others.
"""

from lltk.certificates.ledger import Mode, known, open_ledger
from lltk.certificates.questions import begin, learn_questions
from lltk.certificates.serving import predict, predict_table
from lltk.certificates.visits import forget, learn, run, shape_of
from lltk.components.certifiers import certifies

__all__ = [
    "Mode",
    "begin",
    "certifies",
    "forget",
    "known",
    "learn",
    "learn_questions",
    "open_ledger",
    "predict",
    "predict_table",
    "run",
    "shape_of",
]
