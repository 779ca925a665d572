"""Every component that ships with lltk passes every check."""

import re

import pytest

from lltk.registry.lookup import plugins
from lltk.testing.cases import cases_of
from lltk.testing.rules import APPLIES, SearchSettings

BUILT_IN = [plugin for plugin in plugins() if plugin.name.startswith("lltk_")]
COMPONENTS = [cls for plugin in BUILT_IN for cls in plugin.components]

# A skip must follow from what the component is, and not from a run that went wrong.
NOT_ITS_KIND = re.compile(r"It (?!must pass|did not apply|applies in none)")
IN_BATCHES = {"cuts-agree-in-time", "weights-count", "offsets-count"}
# Each check that depends on a declaration must really run on these components.
EXERCISED = {
    "linear": {"exact-fit", "linear-as-declared", "vc-dimension-holds"},
    "finite": {"exact-fit", "members-complete"},
    "oga": {"run-agrees", "replay-agrees", "offset-is-used", "hypothesis-agrees", "regret-holds"},
    "bayes": {"run-agrees", "replay-agrees", "offset-is-used", "resumes", "keeps-no-rows"},
    "ewa": {"run-agrees", "regret-holds"},
    "auto": {"no-look-ahead", "workers-agree", "explanation-finite", "resumes", "keeps-no-rows"},
    "alone": {*IN_BATCHES, "single-visits-agree", "cuts-agree"},
    "pooled": {*IN_BATCHES, "single-visits-agree", "cuts-agree"},
    "learned-prior": {*IN_BATCHES, "cuts-agree", "forecast-sound", "variances-causal"},
    "dynamic-prior": {*IN_BATCHES, "periods-resume", "batch-does-not-peek", "forecast-sound"},
    "vote": {"certificates-hold", "refuses-other-losses", "resumes"},
    "vote-sequential": {"certificates-hold", "resumes"},
    "best-candidate": {"bound-covers", "bound-covers-iid"},
    "best-representation": {"bound-covers", "bound-covers-iid"},
    "sampled-mixture": {"bound-covers-iid"},
}


def test_every_plugin_loads_and_every_kind_is_there():
    assert [plugin.failures for plugin in BUILT_IN if plugin.failures] == []
    assert {cls.kind for cls in COMPONENTS} == {"ground", "learner", "meta", "bound"}
    assert set(EXERCISED) <= {cls.name for cls in COMPONENTS}


@pytest.mark.parametrize("cls", COMPONENTS, ids=lambda cls: f"{cls.kind}/{cls.name}")
def test_a_built_in_component_passes(cls):
    cases = cases_of(cls, SearchSettings(examples=2), {})
    others = [case.outcome for case in cases if case.outcome.status != "passed"]
    assert [
        str(o) for o in others if o.status != "skipped" or not NOT_ITS_KIND.match(o.detail)
    ] == []
    assert EXERCISED.get(cls.name, set()) <= {c.check.name for c in cases} - {
        o.check for o in others
    }
    assert any(map(APPLIES.holds, cases[0].subject.runs)), APPLIES.otherwise
