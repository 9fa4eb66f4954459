"""Each page as a user meets it, with real key events. A study's page is in test_stage.py."""

from contextlib import chdir

import pytest

import uqdet
from tests.analysis.simulate import simulate
from tests.pixels import test_stages as pixels
from tests.report.in_browser import check_tabbing, check_width, run
from uqdet.cli.main import app

pytestmark = pytest.mark.slow
LONG_NAME = "faster_rcnn_r50_fpn_with_a_long_schedule"
MEANING = "document.getElementById('meaning').textContent"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A folder for each kind of page."""
    root, settings = tmp_path_factory.mktemp("pages"), {"statistics.resamples": 40}
    labels, first = simulate(30, 8, name="first")
    later = simulate(30, 8, name=LONG_NAME, score_noise=4.0)[1]
    uqdet.evaluate(labels, [first, later], out=root / "evaluate", settings=settings)
    uqdet.review(labels, first, out=root / "review")
    with chdir(root), pytest.MonkeyPatch.context() as patch:
        patch.setattr("uqdet.report.contents.write_report", lambda *_: None)
        for name, found in {"old": first, LONG_NAME: later}.items():
            uqdet.evaluate(labels, found, out=name, analyses=["accuracy"], settings=settings)
        app(["compare", "old", LONG_NAME, "--out", "compare"], standalone_mode=False)
    (root / "pixels").mkdir()
    with chdir(root / "pixels"):
        pixels.make("camvid", "train.steps=2")
        pixels.run(*pixels.STAGES)
    return root


@pytest.mark.parametrize(
    ("page", "width"), [("evaluate", 390), ("compare", 1366), ("review", 390), ("pixels/report", 1366)]
)
def test_tab_passes_through_the_page(tab, pages, page, width):
    check_tabbing(tab, pages / page / "index.html", width)


@pytest.mark.parametrize("width", [390, 1366])
@pytest.mark.parametrize("page", ["evaluate", "compare", "review", "pixels/report"])
def test_the_page_fits_the_screen(tab, pages, page, width):
    check_width(tab, pages / page / "index.html", width)


def role_of_the_focus(tab):
    focus = tab.call("Runtime.evaluate", expression="document.activeElement")["result"]["objectId"]
    return tab.call("Accessibility.getPartialAXTree", objectId=focus, fetchRelatives=False)["nodes"][0]["role"]["value"]


def test_enter_and_space_sort_by_a_heading(tab, pages):
    tab.open(pages / "evaluate/index.html", 1366, fragment="#ap_test")
    column = "return all('#ap_test tbody tr').map((row) => parseFloat(row.cells[2].innerText))"
    mean, *classes = run(tab, column)
    tab.press(["Tab"] * 4)
    assert role_of_the_focus(tab) == "button"
    for key, order in {"Enter": "descending", " ": "ascending"}.items():
        tab.press([key])
        assert run(tab, column) == [mean, *sorted(classes, reverse=order == "descending")]
        assert tab.value("document.activeElement.closest('th').getAttribute('aria-sort')") == order


def test_a_term_opens_and_closes_by_keyboard(tab, pages):
    tab.open(pages / "evaluate/index.html", 1366, fragment="#ap_test")
    tab.press(["Tab"] * 6)  # past the title and four headings
    assert role_of_the_focus(tab) == "button"
    assert tab.value(MEANING).startswith("mAP: mean average precision")
    for key, is_open in [("Escape", False), ("Enter", True), (" ", False)]:
        tab.press([key])
        assert bool(tab.value(MEANING)) == tab.value("document.activeElement.ariaExpanded === 'true'") == is_open


def test_a_heading_explains_its_term(tab, pages):
    tab.open(pages / "evaluate/index.html", 1366, fragment="#score_repair_errors")
    run(tab, "all('#score_repair_errors th button').find((each) => each.textContent === 'D-ECE').focus()")
    assert tab.value(MEANING).startswith("D-ECE: detection calibration error")


def test_a_link_opens_what_is_folded_each_time(tab, pages):
    tab.open(pages / "evaluate/index.html", 390)
    for _ in range(2):
        run(tab, "all('#ap_test details')[0].open = false; all('a[href=\"#ap_test\"]')[0].focus()")
        tab.press(["Enter"])
        tab.settle()
        assert tab.value("document.querySelector('#ap_test table').checkVisibility()")
        assert 0 < tab.value("document.querySelector('#ap_test table').getBoundingClientRect().top") < 200
