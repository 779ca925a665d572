import pytest

import lltk
from lltk.core.specs import parse_spec


def test_lists_and_nested_components():
    text = "auto: candidates=[alone,(ewa-ll:learning_rate=5,x=1),[pooled,oga]], rate=1e-3,on=True"
    assert parse_spec(text) == (
        "auto",
        {
            "candidates": ("alone", "ewa-ll:learning_rate=5,x=1", ("pooled", "oga")),
            "rate": 0.001,
            "on": True,
        },
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("ogaa", "Did you mean 'oga'"),
        ("alone", "'alone' is a meta-updater"),
        ("oga:stepsize=1", "Did you mean 'step_size'"),
        ("oga:step_size", "key=value"),
        ("oga:step_size=1,step_size=2", "given twice"),
        ("oga:step_size=[1", "']' is missing"),
        ("oga:step_size=1)", "closes no matching bracket"),
        ("oga:step_size=fast", "must be a number or 'theorem'"),
        ("oga:step_size=1e999", "must be a number"),
        ("oga:step_size=-1", "above 0"),
        ("bayes:penalty=0", "'penalty' must be > 0"),
        (3, "A learner is a name"),
    ],
)
def test_a_bad_spec_says_what_is_wrong(spec, message):
    with pytest.raises(lltk.LltkError, match=message):
        lltk.build("learner", spec)


@pytest.mark.parametrize("spec", ["oga", "oga:step_size=0.5", "oga:step_size=theorem,lipschitz=2"])
def test_a_component_prints_as_its_spec(spec):
    assert str(lltk.build("learner", spec)) == spec
