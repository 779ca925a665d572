"""Between a user's columns and labels, and the numbers that components see."""

from lltk.features.encoder import Encoded, Encoder

__all__ = ["Encoded", "Encoder"]
