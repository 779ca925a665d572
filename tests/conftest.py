import gc
import os
import sys

# One thread per process: the suite's tables are small, and its workers share the cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ.setdefault(variable, "1")
# Dozens of processes are started. Without bytecode, each would compile every module again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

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

# The fewest come first. Both workers would compile a kernel that they needed at the same time.
FEW_KERNELS = tuple(
    f"tests/{start}" for start in ("labelling/test_s", "vote/", "labelling/", "certify/")
)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Give each worker one stretch of the tests, so that a file's tests share what they make."""
    from xdist.scheduler import WorkStealingScheduling

    return WorkStealingScheduling(config, log) if config.getvalue("dist") == "load" else None


def pytest_collection_modifyitems(items):
    """Start the second half with tests that need few kernels, while the first compiles the rest."""
    light = [*{item: 0 for start in FEW_KERNELS for item in items if item.nodeid.startswith(start)}]
    rest = [item for item in items if not item.nodeid.startswith(FEW_KERNELS)]
    items[:] = rest[: len(items) // 2] + light + rest[len(items) // 2 :]


@frozen
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def _command_line():
    """The parsers of all the commands, which take longer to build than a small run does."""
    from typer.main import get_command

    from lltk.cli import application

    return get_command(application())


@pytest.fixture
def text_only(monkeypatch):
    """Pages build their plots, but do not render them. That would take most of a second."""
    monkeypatch.setattr("lltk.reports.page._data_url", lambda _: "data:,PHN2Zy8+")  # <svg/>


@pytest.fixture
def cli(capsys, monkeypatch, _command_line):
    """Run the `lltk` command in this process."""
    from lltk.cli import main

    monkeypatch.setattr("lltk.cli.application", lambda: _command_line)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["lltk", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return call
