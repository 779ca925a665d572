"""The log of statistical tests, from which their levels follow."""

import attrs

from lltk.core.state_types import state_type


@state_type("lltk.TrialLog")
@attrs.define(eq=False)
class TrialLog:
    """Whether each test has `passed`, in the order in which the tests began.

    The engine keeps it with the labels that were paid for, so no error or restart takes an entry
    back.

    >>> log = TrialLog()
    >>> first, second, third = log.begin(), log.begin(), log.begin()
    >>> log.confirm(first)
    >>> log.failures(before=third)
    1
    """

    passed: list[bool] = attrs.field(factory=list)

    def begin(self) -> int:
        """Enter a test, before any of its rows is drawn, and return its number, from 0."""
        self.passed.append(False)
        return len(self.passed) - 1

    def confirm(self, number: int) -> None:
        """Enter that a test has passed."""
        self.passed[number] = True

    def failures(self, before: int | None = None) -> int:
        """How many tests have not passed, be they failed, open or abandoned.

        With `before`, only those that began before the test of that number are counted.
        """
        return self.passed[:before].count(False)
