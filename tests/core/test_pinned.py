import json

import pytest

from tests.core.pinned import DEFAULT_MODELS, PINS, RUNS, result

AS_WELL = 1.02  # the most that a default model's loss may rise


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_its_pinned_results(name):
    found, pinned = result(name), json.loads(PINS.read_text())[name]
    if any(word in name for word in DEFAULT_MODELS):
        assert all(now <= AS_WELL * then for now, then in zip(found, pinned, strict=True)), found
    else:
        assert found == pytest.approx(pinned, rel=1e-6, abs=1e-9)
