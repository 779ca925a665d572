import numpy as np
import polars as pl
import pytest

import lltk
from lltk.reports.text import number


@pytest.fixture(scope="module")
def tasks():
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    names = np.repeat([f"<b>{k}" for k in range(12)], 10)
    frame = pl.DataFrame({"task": names, "price": x, "y": 3 * x + noise})
    return lltk.read_tasks(frame, task="task", target="y")


def test_results_print_their_figures_and_no_flags(tasks):
    engine = lltk.Engine("learned-prior")
    report = engine.run(tasks)
    result, explanation = report.tasks[3], engine.explain("<b>3")
    evaluation = lltk.evaluate(lltk.Engine("pooled"), tasks[:3], tasks[:3])
    expected = [
        (report, report.loss**0.5),
        (result, result.loss),
        (explanation, explanation.own_effects["price"].estimate),
        (evaluation, evaluation.forgetting),
    ]
    for found, figure in expected:
        assert number(figure) in str(found)
        assert number(figure) in found._repr_html_()
        assert "--" not in str(found)
    assert "&lt;b&gt;3" in result._repr_html_()


def test_certificates_print_their_claims():
    task = lltk.OracleTask("a", lambda n, rng: rng.normal(size=(n, 2)), lambda X: np.sign(X[:, 0]))
    report = lltk.Engine("vote-sequential").run([task])
    assert "Certified 1 of 1 task" in str(report)
    assert report.tasks[0].certificate.claim in " ".join(str(report.tasks[0]).split())
