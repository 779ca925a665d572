"""Every check. Importing a module declares its checks, which run in that order but for `_FIRST`."""

# isort: off
from lltk.testing.checks import declarations, working, learning, purity, saving
from lltk.testing.checks import grounds, learners, metas, forecasts, batches, periods, bounds
from lltk.testing.rules import CHECKS

__all__ = [
    "batches",
    "bounds",
    "declarations",
    "forecasts",
    "grounds",
    "learners",
    "learning",
    "metas",
    "periods",
    "purity",
    "saving",
    "working",
]

# One fault may break several rules. The rule that names a cause runs before those that show its
# symptoms, so that the first failure is the one to mend.
_FIRST = (
    *("plugin-loads", "options-declared", "can-run", "inputs-unchanged"),
    *("one-class", "constant-columns", "one-row", "unlabelled-rows", "learns-easy-task"),
    *("finite-scores", "options-unchanged", "seed-repeats", "tasks-stay-apart"),
)
for _name in [*_FIRST, *(name for name in CHECKS if name not in _FIRST)]:
    CHECKS[_name] = CHECKS.pop(_name)
