import re
import warnings
from base64 import b64decode
from collections.abc import Sequence
from html.parser import HTMLParser
from io import BytesIO
from types import SimpleNamespace
from xml.etree import ElementTree

import attrs
import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.text import Text

from lltk import Certificate, LltkError, Result
from lltk.reports import figures, verdict, write_html
from lltk.reports.columns import columns_of
from lltk.reports.text import printable
from tests.reports.made import BOUNDS, HOSTILE, certified, noisy, predicted, report_of


class Page(HTMLParser):
    """What a reader sees of a page, what it refers to, and the words in its pictures."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self._parts = [], [], []
        self.feed(path.read_text("utf-8").split("</style>")[1])
        self.text = " ".join("".join(self._parts).split())
        pictures = (ElementTree.fromstring(b64decode(a.split(",")[1])) for a in self.addresses)
        self.drawn = " ".join(word for picture in pictures for word in picture.itertext())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for key, value in attributes if key in ("src", "srcset", "href")]
        self._parts.append(" " if tag in ("td", "th", "dd") else "")

    def handle_data(self, data):
        self._parts.append(data)


@pytest.fixture
def page(tmp_path):
    def write(report, **options):
        write_html(report, tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return write


def test_a_page_opens_with_the_answer_and_needs_no_other_file(page):
    report = predicted([*noisy(0.3), -0.5], bounds=BOUNDS)
    found = page(report)
    assert found.text.startswith(verdict(report).sentence)
    expected = [
        "Learning curve",
        "1 task harmed",
        "t40 30 1.225 1.000",
        "Weights over time",
        "tight: at most 0.2500, measured 0.1250",
        "Vacuous",
        "first, second: It needs a vote.",
    ]
    places = [found.text.index(part) for part in expected]
    assert places == sorted(places)
    assert len(found.addresses) == 8
    assert all(address.startswith("data:") for address in found.addresses)


def test_users_text_stays_text_on_the_page_and_in_its_pictures(page):
    report = predicted([-0.1] * len(HOSTILE), HOSTILE, candidates=HOSTILE)
    with warnings.catch_warnings(action="error"):
        found = page(report, title=HOSTILE[0], notes=HOSTILE)
    assert "script" not in found.tags
    assert found.tags.count("img") == 3
    for name in map(printable, HOSTILE):
        assert name in found.text
        assert name in found.drawn


def test_a_page_of_certificates_shows_labels_routes_and_the_base(page):
    found = page(certified("abcde"))
    assert found.text.startswith("Certified 4 of 5 tasks with 2,040 labels: 2 by a base, 2 by")
    for part in (
        "Error at most 0.1.",
        "b 0 70 certified by a vote",
        "c: The pool ran out.",
        "Growth of the base",
    ):
        assert part in found.text
    assert "Transfer" not in found.text


@pytest.mark.usefixtures("text_only")
def test_a_pooled_claim_is_never_put_as_one_about_each_task(page):
    end = Certificate(certified=True, route="pooled test", claim="Recall is 0.8.", scope="its rows")
    facts = {"by_oracle": 9, "recall": (0.5, 0.25, 0.75)}
    visits = [Result(name=name, rows=50, labels=9, certificate=end, facts=facts) for name in "ab"]
    for text in (page(report_of(visits)).text, " ".join(str(report_of(visits)).split())):
        assert "one claim, pooled over them. It proves nothing of any one alone." in text
        assert "a, b: Recall is 0.8." in text
        assert "An oracle gave 18 labels" in text
        assert "0.50 (0.25 to 0.75)" in text
        assert "each certified task" not in text


def test_a_long_stream_gives_a_small_page(page, tmp_path):
    found = page(predicted(noisy(0.05, 3000)))
    assert "These are 1,000 of 3,000" in found.text
    assert (tmp_path / "report.html").stat().st_size < 600_000


def test_an_empty_run_has_a_page(page):
    assert page(report_of([])).text.startswith("No verdict: there was nothing new")


def test_a_page_repeats_whatever_the_users_settings_and_leaves_them_alone(tmp_path):
    report = predicted([0.1], facts={})
    write_html(report, tmp_path / "plain.html")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        write_html(report, tmp_path / "styled.html")
        assert matplotlib.rcParams["font.size"] == 30
    assert (tmp_path / "plain.html").read_bytes() == (tmp_path / "styled.html").read_bytes()


def test_a_missing_folder_is_a_clear_error(tmp_path):
    with pytest.raises(LltkError, match="Cannot write"):
        write_html(report_of([]), tmp_path / "missing" / "report.html")


def test_figures_show_the_reports_numbers_and_are_unknown_to_pyplot():
    gains = [0.5, -0.25, 0.125]
    made = figures(predicted(gains, bounds=BOUNDS))
    assert list(made) == ["learning_curve", "gains", "weights", "bounds"]
    assert all(figure.canvas.manager is None for figure in made.values())
    ends = [line.get_ydata()[-1] for line in made["learning_curve"].axes[0].lines]
    assert ends == np.sqrt([1 - np.mean(gains), 1.0, 2.0]).tolist()
    widths = [bar.get_width() for bar in made["gains"].axes[0].patches]
    assert widths == pytest.approx(1 - np.sqrt([0.5, 0.875, 1.25]))
    assert [bar.get_width() for bar in made["bounds"].axes[0].patches] == [0.25, 0.125]
    assert [t.get_text() for t in made["bounds"].axes[0].get_yticklabels()] == ["bound", "measured"]


@pytest.mark.parametrize("tasks", [6, 3000])
def test_the_bars_of_labels_add_up(tasks):
    report = certified(map(str, range(tasks)))
    bars = figures(report)["labels"].axes[0].patches
    total = sum(bar.get_height() * bar.get_width() / 0.85 for bar in bars)
    assert total == pytest.approx(report.labels)


def test_figures_draw_any_name_without_a_missing_glyph():
    figure = figures(predicted([0.1] * len(HOSTILE), HOSTILE, facts={}))["gains"]
    with warnings.catch_warnings(action="error"):
        figure.savefig(BytesIO(), format="png")
    assert HOSTILE[2] in [text.get_text() for text in figure.findobj(Text)]


def test_no_axis_has_an_exponent():
    visits = predicted(noisy(0.2)).visits
    large = [attrs.evolve(v, loss=v.loss * 1e19, baselines={"alone": 1e19}) for v in visits]
    for name in ("learning_curve", "gains"):
        figure = figures(report_of(large))[name]
        figure.draw_without_rendering()
        texts = " ".join(text.get_text() for text in figure.findobj(Text))
        assert "illion" in texts
        assert not re.search(r"\de", texts)


@pytest.mark.usefixtures("text_only")
def test_a_page_reads_a_bounded_sample_of_tasks_beyond_its_columns(page, monkeypatch):
    class Lazy(Sequence):
        reads = 0

        def __len__(self):
            return len(visits)

        def __getitem__(self, index):
            Lazy.reads += 1
            return visits[index]

    report = predicted(noisy(0.05, 5000))
    visits, columns = report.visits, columns_of(report)
    totals = {key: getattr(report, key) for key in ("loss", "baselines", "coverage", "labels")}
    fields = (
        {
            key: getattr(report, key)
            for key in ("meta", "learner", "loss_name", "bounds", "backtest")
        }
        | totals
        | {"visits": Lazy(), "tasks": Lazy()}
    )
    monkeypatch.setattr("lltk.reports.page.columns_of", lambda _: columns)
    assert "5,000 tasks" in page(SimpleNamespace(**fields)).text
    assert Lazy.reads < 3000


def test_shares_are_plotted_in_place_of_weights():
    facts = {"candidates": ("a", "b", "blend"), "weights": [0, 0, 1], "shares": [0.25, 0.75]}
    legend = figures(predicted([0.1], facts=facts))["weights"].legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["b", "a"]


def test_facts_that_mean_something_else_are_not_plotted():
    odd = {"candidates": 3, "weights": [[1], [2, 3]], "bases": "many"}
    visits = [attrs.evolve(v, facts=odd, baselines={}) for v in predicted([0.1, 0.2]).visits]
    assert list(figures(report_of(visits))) == ["learning_curve"]


def shops(sales):
    """Twelve shops in a rising order of level. `sales` turns scores into the target."""
    rng, shop = np.random.default_rng(0), np.repeat(np.arange(12), 30)
    price, region = rng.normal(size=360), rng.choice(["<north>", "south"], 360)
    score = (shop - 5.5) / 4 - price + rng.normal(0, 0.5, 360)
    columns = {"shop": [f"s{k}" for k in shop], "price": price, "region": region}
    return pl.DataFrame({**columns, "sales": sales(score, rng)})


@pytest.fixture
def run(cli, tmp_path):
    def page_of(frame, *options):
        frame.write_csv(table := tmp_path / "shops.csv")
        outputs = "--report", tmp_path / "r.html", "--predictions", tmp_path / "p.csv"
        columns = "--task", "shop", "--target", "sales", "--meta", "learned-prior"
        assert cli("run", table, *columns, *outputs, *options).status == 0
        return Page(tmp_path / "r.html"), pl.read_csv(tmp_path / "p.csv")["prediction"]

    return page_of


def test_a_page_leads_with_errors_effects_and_ranks_and_counts_wild_rows(run):
    frame = shops(lambda score, _: np.where(np.arange(360) == 99, 99999, 20 + score))
    found, predicted = run(frame)
    squares = frame.with_columns(square=(predicted - frame["sales"]) ** 2)[1:]
    error = squares.group_by("shop").agg(pl.mean("square"))["square"].mean() ** 0.5
    explained = 1 - squares["square"].mean() / squares["sales"].var(ddof=0)
    expected = [
        f"Root mean squared error {error:,.0f}",
        f"Explained {explained:.1%}",
        "80% ranges held",
        "Actual against predicted",
        "region = south against <north>",
        "s11 1 +1.",
        "s0 12 \N{MINUS SIGN}1.",
        "Appendix",
        "learned-prior",
    ]
    places = [found.text.index(part) for part in expected]
    assert places == sorted(places)
    assert "predicted sales" in found.drawn


@pytest.mark.parametrize("words", [("low", "high"), ("low", "mid", "high")])
def test_a_page_on_classes_gives_the_share_that_was_right(run, words):
    edges = np.linspace(-2, 2, len(words) + 1)[1:-1]
    frame = shops(lambda score, _: np.array(words)[np.searchsorted(edges, score)])
    found, predicted = run(frame)
    if len(words) == 2:
        predicted = pl.Series(np.where(predicted > 0.5, "low", "high"))
    right = (predicted == frame["sales"])[1:].mean()
    assert f"Predicted rightly {right:.1%}" in found.text
    assert ("log-odds of sales = low" if len(words) == 2 else "mid, against the") in found.text


@pytest.mark.usefixtures("text_only")
def test_a_page_on_counts_names_the_scale_of_its_effects(run):
    found, _ = run(shops(lambda score, rng: rng.poisson(np.exp(score))), "--loss", "poisson")
    assert "the logarithm of the expected sales" in found.text
    assert "price \N{MINUS SIGN}" in found.text


@pytest.mark.usefixtures("text_only")
def test_a_bare_report_gives_the_error_in_the_targets_units(page):
    assert "Root mean squared error 0.5000" in page(predicted([0.75] * 12)).text
