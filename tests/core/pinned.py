"""Runs whose results are pinned, so that a change to any of them is a deliberate one.

The default models may change, so only their losses are pinned, and must not rise.
After a deliberate change, write the new values with: python -m tests.core.pinned [NAME ...]
"""

import contextlib
import io
import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import lltk
from lltk.cli import main
from tests.core.released import COMMANDS, contents, oracle, respond
from tests.streams import online_predictions, related_tasks

PINS = Path(__file__).with_name("fixtures") / "pinned.json"
RELEASED = PINS.with_name("format-1")
WAITING = 3  # the exit status of a run that waits for a person


def _command(name):
    """Run a released file's command to its end, as a person who answers every request."""
    status = WAITING
    while status == WAITING:
        respond()
        with (
            patch.object(sys, "argv", ["lltk", *COMMANDS[name], "--state", f"{name}.lltk"]),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            try:
                main()
            except SystemExit as ended:
                status = ended.code or 0
    assert status == 0
    return _numbers(name)


def _numbers(name):
    saved = contents(Path(f"{name}.lltk"))
    return [saved["labels"], *saved["losses"], *saved["predictions"]]


def _from_scratch(name):
    for path in Path().glob(f"{name}.*"):
        path.unlink()
    return _command(name)


def _resumed_oracle(name):
    engine = lltk.Engine.load(f"{name}.lltk")
    engine.learn(oracle("new"))
    engine.save(f"{name}.lltk")
    return _numbers(name)


def _arrays(meta, **options):
    """Every task comes twice, so that what it remembers counts too."""
    tasks = related_tasks(8, 12, classes=options.get("loss") == "logistic")
    engine = lltk.Engine(meta, **options)
    predictions = online_predictions(engine, tasks * 2)[::16]
    bounds = [bound.value for bound in engine.report().bounds if bound.applies]
    return [*predictions.tolist(), *bounds]


def _losses_on_arrays(meta, **options):
    tasks = related_tasks(8, 12, classes=options.get("loss") == "logistic")
    return [lltk.Engine(meta, **options).run(tasks * 2).loss]


def _comparison():
    ranking = lltk.compare(related_tasks(), ["auto", "pooled"], seeds=2).ranking
    return [standing.loss for standing in ranking]


def _loss_of(run):
    return run()[1:2]


DEFAULT_MODELS = ("auto", "prior", "curves", "comparison")
RUNS = {
    **{
        f"resumed {name}": partial(_command, name)
        for name in COMMANDS
        if (RELEASED / f"{name}.lltk").exists()
    },
    **{f"resumed {name}": partial(_resumed_oracle, name) for name in ("vote", "vote-sequential")},
    **{
        f"whole {name}": partial(_from_scratch, name)
        for name in ("auto", "learned-prior", "ewa-ll", "prior-oga", "certify")
    },
}
RUNS |= {
    name: partial(_loss_of, run)
    for name, run in RUNS.items()
    if any(word in name for word in DEFAULT_MODELS)
}
RUNS |= {
    f"arrays {meta} {loss}": partial(run, meta, loss=loss)
    for meta, run in {
        **dict.fromkeys(("auto", "learned-prior"), _losses_on_arrays),
        **dict.fromkeys(("ewa-ll", "ewa-ll-dictionary"), _arrays),
    }.items()
    for loss in ("square", "logistic")
}
RUNS["comparison"] = _comparison


def result(name):
    """A run's numbers. It runs in a copy of the folder of released files."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(shutil.copytree(RELEASED, Path(folder, "copy"))),
    ):
        return RUNS[name]()


if __name__ == "__main__":
    pins = json.loads(PINS.read_text()) if PINS.exists() else {}
    pins |= {name: [float(f"{x:.9g}") for x in result(name)] for name in sys.argv[1:] or RUNS}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(pins[name])}" for name in RUNS)
    PINS.write_text(f"{{\n{lines}\n}}\n")
