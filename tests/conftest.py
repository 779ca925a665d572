import gc
import os
import sys

# One thread per process: the suite's matrices are small, and its workers share the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import pytest  # noqa: E402
from attrs import frozen  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

# The suite holds many objects, and would spend much of its time looking for cycles among them.
gc.set_threshold(50_000, 20, 100)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@frozen
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the `lltk` command in this process."""
    from lltk.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["lltk", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return call
