"""What earlier releases saved keeps its names, certificates, ranges, guarantees and records."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.workflows import learn_new_rows
from tests.core import released_details as cases
from tests.streams import related_tasks

FOLDER = Path(__file__).with_name("fixtures") / "format-1-details"


@pytest.fixture
def opened(tmp_path):
    def open_case(name):
        lltk.Engine.load(FOLDER / f"{name}.lltk").save(tmp_path / name)
        return lltk.Engine.load(tmp_path / name), json.loads((FOLDER / f"{name}.json").read_text())

    return open_case


def test_the_first_releases_tasks_are_known_by_their_values(opened):
    engine, served = opened("names")
    task = related_tasks(3, 10)[0]
    for name, predictions in zip(cases.OLD_NAMES, served, strict=True):
        assert engine.predict(name, task.X) == pytest.approx(predictions)
    engine.run(lltk.Task(name, task.X, task.y) for name in cases.OLD_NAMES)
    assert len(engine.tasks) == len(engine.report().tasks) == engine.inspect()[0].history.tasks == 3


def test_a_certified_predictor_sees_far_cells_as_it_did(opened):
    engine, rows = opened("certified")
    encoder = engine.attachment("labels", dict).accounts["s0"].encoder
    assert encoder.rows(cases.far_cells().to_numpy()).tolist() == rows


def test_a_stopped_run_still_writes_the_predictions_that_it_held(opened):
    engine, held = opened("stopped")
    table = engine.read_tasks(cases.repeated_rows())
    update = learn_new_rows(engine, table, predictions=True, interval=0.8)
    written = update.predictions.filter(pl.col("task") < "s2").select("prediction", "upper")
    assert (update.skipped, written.rows()) == (len(held), list(map(tuple, held)))


def test_a_panel_serves_its_ranges_at_once(opened):
    engine, seen = opened("forecasts")
    now, then = cases.ranges(engine), np.array(seen["ranges"])
    assert (np.abs(now - then) < 0.1 * np.diff(then)).all()


def test_a_panels_guarantee_goes_on(opened):
    engine, seen = opened("forecasts")
    value, measured = cases.guarantees(engine)["best-candidate"]
    assert measured == pytest.approx(seen["bounds"]["best-candidate"][1])
    assert measured <= value <= 1.01 * seen["bounds"]["best-candidate"][0]
    engine.run(engine.read_tasks(cases.panel().filter(pl.col("time") >= 30)))
    value, measured = cases.guarantees(engine)["best-candidate"]
    assert measured <= value


def test_a_guarantee_still_leaves_out_what_was_not_learned(opened):
    engine, seen = opened("wild")
    assert cases.guarantees(engine) == {"best-candidate": pytest.approx(seen["best-candidate"])}
    assert (1e6,) in [notice.values for notice in engine.report().notices]


def test_a_stopped_run_in_time_still_writes_the_predictions_that_it_held():
    """The file is `naive`, stopped after four periods of this table."""
    labels = [float(k * k) for k in range(16)]
    frame = pl.DataFrame({"s": ["a", "b"] * 8, "t": [k // 2 for k in range(16)], "y": labels})
    engine = lltk.Engine.load(FOLDER / "stopped-periods.lltk")
    update = learn_new_rows(engine, engine.read_tasks(frame), predictions=True)
    assert (update.skipped, update.predictions["prediction"].to_list()[2:]) == (8, labels[:-2])
