"""One check of one subject, and its outcome."""

import logging
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Literal

import attrs

from lltk.core.errors import LltkError, suggest
from lltk.registry.lookup import registered
from lltk.testing.assertions import NotApplicable, described
from lltk.testing.examples import shown
from lltk.testing.rules import CHECKS, Check, Counterexample, SearchSettings
from lltk.testing.subjects import RunSpec, Subject, subjects_of

Status = Literal["passed", "failed", "skipped", "exempt"]


@attrs.frozen
class Outcome:
    """How one check of one component or plugin ended.

    Attributes
    ----------
    subject, check
        What was checked, as `kind/name`, and the name of the check.
    status
        "passed", "failed", "skipped" or "exempt".
    detail
        What went wrong, or why the check did not run.
    example, error
        For a failure, the shrunk example as Python text, and the exception.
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
        text = f"{self.subject} fails {self.check}.\nRule: {self.rule}\nSeen: {self.detail}"
        example = textwrap.indent(self.example, "  ")
        return f"{text}\nShrunk example:\n{example}" if example else text


@attrs.define(eq=False, slots=False)
class Case:
    """A check of a subject. It runs once, when its `outcome` is first read."""

    subject: Subject
    check: Check
    settings: SearchSettings
    needs: Sequence["Case"]
    exemption: str | None

    def __str__(self) -> str:
        return f"{self.subject}/{self.check.name}"

    @cached_property
    def outcome(self) -> Outcome:
        ended = partial(Outcome, str(self.subject), self.check.name)
        if self.exemption:
            return ended("exempt", self.exemption)
        for needed in self.needs:
            if needed.outcome.status in ("failed", "exempt"):
                return ended("skipped", f"It must pass {needed.check.name} first.")
        try:
            with registered(self.subject.plugin.components), _quietly():
                self.check.judge(self.subject, self.settings)
        except NotApplicable as reason:
            return ended("skipped", str(reason))
        except Counterexample as found:
            return ended("failed", described(found.error), shown(found.example), found.error)
        except Exception as error:
            return ended("failed", described(error), error=error)
        return ended("passed")


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the notices and warnings of the many small runs. A warning breaks no rule."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def cases_of(
    given: object, settings: SearchSettings, exempt: Mapping[str, str], runs: Sequence[RunSpec] = ()
) -> list[Case]:
    """A case for each check of each component. Nothing runs yet."""
    subjects = subjects_of(given, runs)
    _validate(exempt, subjects)
    return [case for subject in subjects for case in _cases(subject, settings, exempt)]


def _cases(subject: Subject, settings: SearchSettings, exempt: Mapping[str, str]) -> Iterator[Case]:
    declared = subject.cls.exemptions if subject.cls else {}
    _validate(declared, [subject])
    reasons, made = {**declared, **exempt}, dict[str, Case]()
    for name, check in CHECKS.items():
        if subject.kind in check.kinds:
            reason = reasons.get(f"{subject.name}/{name}") or reasons.get(name)
            needs = [made[needed] for needed in check.needs if needed in made]
            made[name] = Case(subject, check, settings, needs, reason)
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
