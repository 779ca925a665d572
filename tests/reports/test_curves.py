"""The trees' curves, in the terminal, the JSON and the page."""

import json

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.cli.explain import explain
from lltk.reports import write_html
from lltk.reports.effects import SUMMARY
from lltk.reports.findings import findings
from lltk.reports.summaries import plain
from tests.reports.test_page import Page


def learned(meta="auto", classes=False):
    """A model of a step in the price, which is up in the south and down in the north."""
    rng = np.random.default_rng(0)
    price, south = rng.uniform(10, 20, 700).round(), rng.random(700) < 0.5
    y = 6 * ((price > 15) == south) + 3 * (price > 15) + rng.normal(0, 0.2, 700)
    columns = {"$price$": price, "side": np.where(south, "south", "north")}
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [1.5, 7.5])] if classes else y
    frame = pl.DataFrame(columns | {"shop": np.arange(700) // 70, "y": labels})
    engine = lltk.Engine(meta, baselines=False)
    return engine, engine.run(lltk.read_tasks(frame, task="shop", target="y"))


def test_curves_come_before_the_effects_that_summarise_them(tmp_path):
    engine, report = learned()
    found = engine.explain()
    assert found.weights["shared-trees"] > 0.9  # as they serve, though they came late in the stream
    lines = [line.split() for line in str(found).splitlines()]
    place = next(k for k, line in enumerate(lines) if line[:1] == ["$price$"])
    values = list(map(int, lines[place][3:]))
    assert {10, 15, 16, 20} <= set(values)  # the ends, and both sides of the step
    effects = [found.curves["$price$"].effects[value - 10] for value in values]
    assert list(map(float, lines[place + 1][1:])) == pytest.approx(effects, abs=0.006)
    assert SUMMARY in " ".join(str(found).split())
    curve = json.loads(json.dumps(plain(found)))["curves"]["side = south"]
    assert (curve["values"], len(curve["effects"])) == ([0, 1], 2)

    write_html(report, tmp_path / "page.html", engine=engine)
    page = Page(tmp_path / "page.html")
    assert page.text.index("A curve shows how far y lies") < page.text.index(SUMMARY)
    assert {"$price$", "importance", "no", "yes"} <= set(page.drawn.split())


def test_each_class_has_curves_even_without_linear_effects(tmp_path):
    engine, report = learned("shared-trees", classes=True)
    write_html(report, tmp_path / "page.html", engine=engine)
    page, text = Page(tmp_path / "page.html"), str(engine.explain())
    assert page.drawn.count("$price$") == 2 * text.count("$price$") == 6  # wide and narrow
    assert "middle, against the other classes" in page.text
    assert "summary" not in text + page.text
    assert "has no effects" not in text


def test_a_curve_in_a_column_of_dates_is_labelled_with_dates(tmp_path, capsys):
    rng = np.random.default_rng(0)
    day, x = np.datetime64("2020-01-01") + rng.integers(0, 1500, 600), rng.normal(size=600)
    y = np.where(day > np.datetime64("2022-01-01"), 3, -1) * np.abs(x) + rng.normal(0, 0.1, 600)
    frame = pl.DataFrame({"shop": np.arange(600) // 60, "day": day, "x": x, "y": y})
    engine = lltk.Engine("shared-trees", baselines=False)
    engine.run(lltk.read_tasks(frame, task="shop", target="y"))
    engine.save(tmp_path / "state")
    explain(tmp_path / "state")
    first = np.datetime64(int(engine.explain().curves["day"].values[0]), "D")
    assert f" {first} " in capsys.readouterr().out
    assert first < np.datetime64("2020-04-01")
    axis = findings(engine)[0].plot_curves(8.0).axes[0]
    assert "2022" in [label.get_text() for label in axis.get_xticklabels()]
