"""The labelling page: its server, and the page itself in a real browser."""

import json
import logging
import os
import queue
import shutil
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pytest

import lltk
from lltk.labelling import page
from lltk.labelling.wide_form import WideForm

pytest.importorskip("flask")

PATIENCE = 120  # seconds
SIZES = np.random.default_rng(0).permutation(300) / 300
MARKUP = "<img src=x onerror=document.title='ran'> <b>note</b>"
TABLE = pl.DataFrame({"size": SIZES, "note": MARKUP})


def truth(row):
    return {"small": bool(SIZES[row - 1] < 0.4), "large": bool(SIZES[row - 1] > 0.7)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    TABLE.with_columns(small=None, large=None).write_csv("t.csv")


@contextmanager
def served(**options):
    """The page's address, the session, and the future of its run."""
    addresses, stop, handler = queue.Queue(), threading.Event(), logging.Handler()
    handler.emit = lambda record: addresses.put(record.args[0])
    page.log.addHandler(handler)
    with (
        lltk.QuestionSession("t.csv", drop="note", serve=True, **options) as session,
        ThreadPoolExecutor(1) as threads,
    ):
        run = threads.submit(session.run, stopping=stop.is_set)
        try:
            yield addresses.get(timeout=PATIENCE), session, run
        finally:
            stop.set()
            page.log.removeHandler(handler)


def call(address, path, body=None, **headers):
    parts, opener = urlsplit(address), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"X-Token": parts.query[6:], "Content-Type": "application/json"} | headers
    data = None if body is None else json.dumps(body).encode()
    try:
        with opener.open(
            urllib.request.Request(f"http://{parts.netloc}{path}", data, headers)
        ) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def answer(address, card):
    words = {name: "yes" if truth(card["row"])[name] else "no" for name in card["questions"]}
    return call(address, "/answer", {"request": card["request"], "answers": words})


def test_it_listens_on_loopback_and_needs_its_token(monkeypatch):
    monkeypatch.setattr(page, "_FAREWELL", 0)
    with served() as (address, _, _):
        assert urlsplit(address).hostname == "127.0.0.1"
        assert call(address, "/") == call(address, "/view", **{"X-Token": "é"}) == 403
        assert call(address, "/undo", {}, **{"X-Token": ""}) == 403
        assert call(address, "/view", Host="example.test") == 400
        card = call(address, "/view")["card"]
        assert call(address, "/answer", {"request": card["request"]}) == 400
        slip = {"request": card["request"], "answers": {"small": "yse", "large": "no"}}
        assert call(address, "/answer", slip) == 409


def test_an_answer_survives_a_crash_once_it_is_acknowledged(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_FAREWELL", 0)
    with served() as (address, _, _):
        view, rows = call(address, "/view"), []
        for _ in range(3):
            rows.append(view["card"]["row"])
            view = answer(address, view["card"])
        assert call(address, "/undo", {})["card"]["row"] == rows.pop()
        shutil.copytree(tmp_path, crashed := tmp_path.with_name(f"{tmp_path.name}-crashed"))
    with (journal := crashed / "t.certify.answers.jsonl").open("a") as file:
        file.write('\n{"request": "r')
    assert journal.stat().st_mode & 0o077 == 0
    with lltk.QuestionSession(crashed / "t.csv", drop="note") as session:
        session.run()
    labelled = (session.filled()["small (by)"] == "person").arg_true() + 1
    assert (labelled.to_list(), journal.exists()) == (sorted(rows), False)


def test_the_person_goes_on_while_the_model_trains(monkeypatch):
    training, release = threading.Event(), threading.Event()

    def slow(form, progress, advance=WideForm.advance):
        training.set()
        release.wait(PATIENCE)
        return advance(form, progress)

    with served() as (address, session, _):
        monkeypatch.setattr(WideForm, "advance", slow)
        view = call(address, "/view")
        for _ in range(60):
            view = answer(address, view["card"])
        assert training.wait(PATIENCE)
        release.set()
        assert (view["read"], view["forecast"], bool(view["card"])) == (60, None, True)
    assert session.rows_read == 60


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("There is no chromedriver.")
    options = webdriver.ChromeOptions()
    for argument in ["--headless=new", "--disable-background-networking", "--no-proxy-server"]:
        options.add_argument(argument)
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium has no sandbox for root
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def next_row(browser, last=None):
    """The row that the page shows after the `last`, or 0 once it has ended."""
    from selenium.webdriver.support.wait import WebDriverWait

    script = """const id = (name) => document.getElementById(name);
        return id("actions").hidden ? "0" : !id("work").hidden && id("cells").dataset.row"""

    def shown(_):
        row = browser.execute_script(script)
        return row != str(last) and row

    return int(WebDriverWait(browser, PATIENCE, 0.01).until(shown))


def press(browser, keys):
    browser.switch_to.active_element.send_keys(keys)


ENTER, BACKSPACE = "\ue007", "\ue003"


def test_a_person_certifies_with_the_keyboard(browser):
    with served() as (address, session, run):
        browser.get(address)
        first = next_row(browser)
        assert MARKUP in browser.find_element("id", "cells").text
        assert browser.title != "ran"
        press(browser, "1?2" + ENTER)
        second = next_row(browser, first)
        press(browser, BACKSPACE)
        assert next_row(browser, second) == first
        marked = browser.find_elements("css selector", "[data-answer]")
        assert [button.get_attribute("data-answer") for button in marked] == ["yes", "?"]
        press(browser, "12")
        rows = [first]
        for _ in range(5):
            press(browser, "1" * truth(rows[-1])["small"] + "2" * truth(rows[-1])["large"] + ENTER)
            rows.append(next_row(browser, rows[-1]))
        while (view := call(address, "/view"))["status"] == "labelling":  # quicker than by keys
            if view["card"]:
                rows.append(view["card"]["row"])
                answer(address, view["card"])
            else:
                time.sleep(0.05)
        assert next_row(browser, rows[5]) == 0
        assert run.result(PATIENCE) == 0
        assert "The claim is proved" in browser.find_element("id", "progress").text
    assert len(rows) - 1 == len(set(rows)) < 200
    person = session.filled().with_row_index().filter(pl.col("small (by)") == "person")
    assert len(set(rows)) == len(person) == session.rows_shown
    assert all(
        (small == "yes") == truth(i + 1)["small"] for i, small in person["index", "small"].rows()
    )


def test_one_of_many_options_is_found_by_typing(browser):
    TABLE.write_csv("t.csv")
    with served(choice="tag", option=[f"kind {i}" for i in range(50)]) as (address, session, run):
        browser.get(address)
        first = next_row(browser)
        press(browser, "kind 4" + ENTER)
        next_row(browser, first)
        browser.find_element("id", "stop").click()
        assert run.result(PATIENCE) > 0
    assert session.filled()["tag"][first - 1] == "kind 4"
    assert Path("t.certify.requests.csv").exists()
