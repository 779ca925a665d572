"""Small streams that need no download, and those behind `lltk demo` and `lltk reproduce`."""

from lltk.datasets.digits import permuted_digits, split_digits
from lltk.datasets.waves import sinusoids

__all__ = ["permuted_digits", "sinusoids", "split_digits"]
