import re

import attrs
import pytest

from lltk.testing import run_checks
from lltk.testing.cases import cases_of
from lltk.testing.rules import CHECKS, SearchSettings
from tests.testing import gallery, sound
from tests.testing.gallery import GALLERY


def outcome(check, subject, **settings):
    """One check, unshrunk. Those that it needs get only a glance.

    A bound is tried only in the runs that it names: its fault is the same beside any meta-updater.
    """
    runs = subject.example_runs if getattr(subject, "kind", None) == "bound" else ()
    cases = cases_of(subject, SearchSettings(examples=1), {}, runs)
    [case] = [case for case in cases if case.check.name == check]
    return attrs.evolve(case, settings=SearchSettings(**settings, shrinking_seconds=0)).outcome


@pytest.mark.parametrize("method", ["check", "observe", "evaluate"])
def test_a_crashing_bound_fails_with_its_line(method):
    crashing = type("Crashing", (sound.Worst,), {method: lambda *arguments: {}["absent"]})
    found = outcome("can-run", crashing)
    assert found.status == "failed"
    assert re.search(r"KeyError: 'absent' \(.*test_gallery\.py:\d+\)", found.detail)


def test_the_gallery_covers_every_check():
    assert {check for check, _ in GALLERY} == set(CHECKS)


@pytest.mark.parametrize(("check", "faulty"), GALLERY, ids=lambda x: getattr(x, "__name__", x))
def test_a_fault_is_caught(check, faulty):
    found = outcome(check, faulty)
    assert found.status == "failed", found
    assert "lltk/testing" not in found.detail


@pytest.mark.parametrize(
    ("faulty", "check"),
    [
        (gallery.Ascent, "learns-easy-task"),
        (gallery.UnbiasedVariance, "one-row"),
        (gallery.NeedsBothClasses, "one-class"),
        (gallery.BaseRate, "one-class"),
        (gallery.HasNoZeroShot, "finite-scores"),
        (gallery.CentresInPlace, "inputs-unchanged"),
        (gallery.ReusesABuffer, "tasks-stay-apart"),
    ],
)
def test_the_first_failure_names_the_cause(faulty, check):
    cases = cases_of(faulty, SearchSettings(examples=3, shrinking_seconds=0), {})
    assert next(case.check.name for case in cases if case.outcome.status == "failed") == check


@pytest.mark.parametrize(
    "component",
    [
        sound.Descent,
        sound.Ridge,
        sound.Neighbour,
        sound.RandomExpert,
        sound.Unsaveable,
        sound.Choosy,
        sound.Line,
        sound.Separately,
        sound.Rates,
        sound.Unweighted,
        sound.HoldOut,
        sound.Worst,
    ],
)
def test_a_sound_component_raises_no_alarm(component):
    outcomes = run_checks(component, examples=2)
    assert [str(found) for found in outcomes if found.status == "failed"] == []
    assert sum(found.status == "passed" for found in outcomes) >= 10


@pytest.mark.parametrize(
    ("check", "component"),
    [
        ("regret-holds", sound.RandomExpert),
        ("run-agrees", sound.RandomExpert),
        ("rows-independent", sound.RandomExpert),
        ("predicting-changes-nothing", sound.Unsaveable),
        ("keeps-no-rows", sound.Tree),
        ("keeps-no-rows", sound.RandomFeatures),
        ("certificates-hold", sound.HoldOut),
        ("bound-covers-iid", sound.Hoeffding),
    ],
)
def test_chance_caches_and_growth_are_no_faults(check, component):
    found = outcome(check, component, examples=12)
    assert found.status == "passed", found
