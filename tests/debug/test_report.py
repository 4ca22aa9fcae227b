"""The drawing of a graph, and the page around it, in a real browser."""

import itertools
import runpy
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from IPython.core.formatters import DisplayFormatter

import autograph
from autograph.debug import drawing
from autograph.debug.plan import Plan
from autograph.debug.report import report
from debugged import HOSTILE_FILE, HOSTILE_PROGRAM, needs_dot


def squash(v):
    return np.tanh(v)


def clipped_sum(x, limit):
    total = 0.0
    for value in squash(x * 2):
        if value > limit:
            total -= limit
        else:
            total += value
    return total


@pytest.fixture(scope="module")
def concrete():
    return autograph.function(clipped_sum).get_concrete_function(np.ones(5), 0.5)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report of a call, which must load nothing else and raise no error."""
    page, problems = browser.new_page(viewport={"width": 1300, "height": 700}), []
    path = tmp_path / "report.html"
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request))

    def open_report(fn, *args):
        path.write_text(report(Plan.of(autograph.function(fn), args, {})), encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert problems == []


def lit(page, pane):
    selector = f"#{pane} .lit code, #{pane} .node.lit text:first-of-type"
    return [text.strip() for text in page.locator(selector).all_text_contents()]


@needs_dot
def test_pointing_lights_up_counterparts(show):
    page = show(clipped_sum, np.ones(5), 0.5)
    page.locator("#source .row", has_text="total -= limit").hover()
    assert lit(page, "source") == lit(page, "converted") == ["total -= limit"]
    assert lit(page, "traced") == ["subtract(%total, 0.5)"]
    assert page.inner_text("#status").endswith("staged; native")

    page.locator("#traced .node", has_text="greater").hover()
    assert lit(page, "source") == ["if value > limit:"]
    assert "ag.if_stmt(value > limit, if_body, else_body)" in lit(page, "converted")

    page.locator("#converted .row", has_text="ag.for_stmt").click()
    page.locator("#source .row", has_text="return total").hover()
    assert lit(page, "source") == ["for value in squash(x * 2):"]
    page.check("input[value=optimized]")
    assert page.is_visible("#optimized svg") and not page.is_visible("#traced svg")
    assert any(text.startswith("tanh(") for text in lit(page, "optimized"))


@needs_dot
def test_blocks_are_drawn_inside_each_other(show):
    page = show(clipped_sum, np.ones(5), 0.5)
    first = clipped_sum.__code__.co_firstlineno
    parts = [(".cluster", f"line {first + 2}"), (".cluster", "then"), (".node", "subtract")]
    boxes = [page.locator(f"#traced {kind}", has_text=text).bounding_box() for kind, text in parts]
    for outer, inner in itertools.pairwise(boxes):
        for start, size in (("x", "width"), ("y", "height")):
            assert outer[start] < inner[start]
            assert inner[start] + inner[size] < outer[start] + outer[size]


@needs_dot
def test_a_long_function_scrolls_to_the_counterparts(show, tmp_path):
    steps = "".join(f"    if x[0] > {n}:\n        x = x / {n + 100}\n" for n in range(30))
    (tmp_path / "long.py").write_text(f"def long(x):\n{steps}    return x\n")
    page = show(runpy.run_path(str(tmp_path / "long.py"))["long"], np.ones(2))
    page.locator("#source .row", has_text="x / 128").hover()
    for pane in ("#converted", "#traced"):
        assert 0 < page.locator(f"{pane} .lit").first.bounding_box()["y"] < 700


@needs_dot
def test_a_wide_graph_opens_at_its_first_node(show, tmp_path):
    step = "    for v in x:\n        if v > {0}:\n            total += v * {0}\n"
    steps = "".join(f"{step.format(n)}    x = np.tanh(x) + total\n" for n in range(14))
    source = f"import numpy as np\ndef wide(x):\n    total = 0.0\n{steps}    return x\n"
    (tmp_path / "wide.py").write_text(source)
    page = show(runpy.run_path(str(tmp_path / "wide.py"))["wide"], np.ones(5))
    pane, node = (page.locator(each).first.bounding_box() for each in ("#traced", "#traced .node"))
    assert pane["x"] <= node["x"] <= pane["x"] + pane["width"] - node["width"]


@needs_dot
def test_the_users_text_stays_text(show, tmp_path):
    (tmp_path / HOSTILE_FILE).write_text(HOSTILE_PROGRAM)
    page = show(runpy.run_path(str(tmp_path / HOSTILE_FILE))["größe"], np.ones(3))
    page.locator("#source .row", has_text="return x").hover()
    assert page.evaluate("window.hacked") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    for pane in ("#source", "#converted"):
        assert '</script><img src=x onerror="window.hacked=1">' in page.inner_text(pane)
    drawn = "".join(page.locator("#traced text").all_text_contents())
    assert r"</script><script>window.hacked=1</script>\\N&amp;\r{x}<b>" in drawn


@needs_dot
def test_a_notebook_shows_the_graph(concrete):
    shown, _ = DisplayFormatter().format(concrete)
    texts = ElementTree.fromstring(shown["image/svg+xml"]).itertext()
    assert any(text.startswith("tanh(") for text in texts)


def test_without_graphviz_a_message_says_what_to_install(concrete, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "apt install graphviz" in concrete._repr_mimebundle_()["text/plain"]
    monkeypatch.setitem(sys.modules, "graphviz", None)
    text = concrete._repr_mimebundle_()["text/plain"]
    assert text.startswith(str(concrete.graph))
    assert "`viz` extra" in text


def test_a_graph_past_the_limit_is_shown_as_text(monkeypatch):
    monkeypatch.setattr(drawing, "MAX_DRAWN_NODES", 3)
    page = report(Plan.of(autograph.function(clipped_sum), (np.ones(5), 0.5), {}))
    assert "at most 3 are drawn" in page
    assert "graph clipped_sum(" in page
