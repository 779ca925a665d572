"""Every component that ships with lltk passes every check."""

import pytest

from lltk.registry.lookup import plugins
from lltk.testing.cases import cases_of
from lltk.testing.rules import APPLIES, SearchSettings

BUILT_IN = [plugin for plugin in plugins() if plugin.name.startswith("lltk_")]
COMPONENTS = [cls for plugin in BUILT_IN for cls in plugin.components]


def test_every_plugin_loads_and_every_kind_is_there():
    assert [plugin.failures for plugin in BUILT_IN if plugin.failures] == []
    assert {cls.kind for cls in COMPONENTS} == {"ground", "learner", "meta", "bound"}


@pytest.mark.parametrize("cls", COMPONENTS, ids=lambda cls: f"{cls.kind}/{cls.name}")
def test_a_built_in_component_passes(cls):
    cases = cases_of(cls, SearchSettings(examples=2), {})
    assert [str(c.outcome) for c in cases if c.outcome.status in ("failed", "exempt")] == []
    assert any(map(APPLIES.holds, cases[0].subject.runs)), APPLIES.otherwise
