"""Every check. Importing a module declares its checks, in the order in which they run."""

# isort: off
from lltk.testing.checks import declarations, working, purity, saving
from lltk.testing.checks import grounds, learners, metas, forecasts, periods, bounds

__all__ = [
    "bounds",
    "declarations",
    "forecasts",
    "grounds",
    "learners",
    "metas",
    "periods",
    "purity",
    "saving",
    "working",
]
