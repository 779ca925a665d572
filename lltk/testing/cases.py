"""One check of one subject, and its outcome."""

import logging
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Literal

import attrs

from lltk.core.errors import LltkError, suggest
from lltk.testing.examples import shown
from lltk.testing.faults import Moot, described
from lltk.testing.partners import Wish
from lltk.testing.rules import CHECKS, Check
from lltk.testing.runs import registered
from lltk.testing.searching import Counterexample, Effort
from lltk.testing.subjects import Subject, subjects_of

Status = Literal["passed", "failed", "skipped", "exempt"]


@attrs.frozen
class Outcome:
    """How one `check` of one `subject` ended.

    `detail` is what went wrong, or why the check did not run. A failure also has the `error` that
    was raised, and usually a shrunk `example`.
    """

    subject: str
    check: str
    status: Status
    detail: str = ""
    example: str = ""
    error: Exception | None = attrs.field(default=None, eq=False, repr=False)

    @property
    def rule(self) -> str:
        """What the check demands."""
        return CHECKS[self.check].rule

    def __str__(self) -> str:
        if self.status != "failed":
            return f"{self.subject}: {self.check}: {self.status}. {self.detail}".strip()
        lines = [
            f"{self.subject} fails {self.check}.",
            f"Rule: {self.rule}",
            f"Seen: {self.detail}",
        ]
        example = ["Shrunk example:", textwrap.indent(self.example, "  ")] if self.example else []
        return "\n".join(lines + example)


@attrs.define(eq=False, slots=False)
class Case:
    """A check of a subject. It runs once, when its `outcome` is first read."""

    subject: Subject
    check: Check
    effort: Effort
    needs: Sequence["Case"]
    excuse: str | None

    def __str__(self) -> str:
        return f"{self.subject}/{self.check.name}"

    @cached_property
    def outcome(self) -> Outcome:
        if self.excuse:
            return self._ended("exempt", self.excuse)
        for needed in self.needs:
            if needed.outcome.status in ("failed", "exempt"):
                return self._ended("skipped", f"It must pass {needed.check.name} first.")
        try:
            with registered(self.subject.plugin.components), _quietly():
                self.check.judge(self.subject, self.effort)
        except Moot as reason:
            return self._ended("skipped", str(reason))
        except Counterexample as found:
            return self._ended("failed", described(found.error), shown(found.example), found.error)
        except Exception as error:
            return self._ended("failed", described(error), error=error)
        return self._ended("passed")

    def _ended(
        self, status: Status, detail: str = "", example: str = "", error: Exception | None = None
    ) -> Outcome:
        return Outcome(str(self.subject), self.check.name, status, detail, example, error)


@contextmanager
def _quietly() -> Iterator[None]:
    """Hundreds of small runs have nothing to tell the user, and a warning breaks no rule."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def cases_of(
    given: object, effort: Effort, exempt: Mapping[str, str], runs: Sequence[Wish] = ()
) -> list[Case]:
    """A case for each check of each component. Nothing runs yet."""
    subjects = subjects_of(given, runs)
    _validate(exempt, subjects)
    return [case for subject in subjects for case in _cases(subject, effort, exempt)]


def _cases(subject: Subject, effort: Effort, exempt: Mapping[str, str]) -> Iterator[Case]:
    declared = subject.cls.exemptions if subject.cls else {}
    _validate(declared, [subject])
    excuses, made = {**declared, **exempt}, dict[str, Case]()
    for name, check in CHECKS.items():
        if subject.kind in check.kinds:
            excuse = excuses.get(f"{subject.name}/{name}") or excuses.get(name)
            needs = [made[needed] for needed in check.needs if needed in made]
            made[name] = Case(subject, check, effort, needs, excuse)
            yield made[name]


def _validate(exempt: Mapping[str, str], subjects: Sequence[Subject]) -> None:
    if not isinstance(exempt, Mapping):
        raise LltkError(f"An exemption needs a reason: give {{check: reason}}, not {exempt!r}.")
    pairs = [(s.name, c.name) for s in subjects for c in CHECKS.values() if s.kind in c.kinds]
    known = [check for _, check in pairs] + [f"{name}/{check}" for name, check in pairs]
    for key, reason in exempt.items():
        if key not in known:
            raise LltkError(f"{subjects[0]} has no check {key!r}. {suggest(key, known)}")
        if not isinstance(reason, str) or not reason.strip():
            raise LltkError(f"The exemption of {subjects[0]} from {key} needs a reason.")
