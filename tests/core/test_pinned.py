import json

import pytest

from tests.core.pinned import PINS, RUNS, result


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_its_pinned_results(name):
    assert result(name) == pytest.approx(json.loads(PINS.read_text())[name], rel=1e-6, abs=1e-9)
