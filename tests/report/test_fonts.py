"""No class name is drawn as empty boxes."""

import matplotlib.style
import numpy as np
import pytest
from fontTools.ttLib import TTFont
from matplotlib.figure import Figure

from uqdet import Detections
from uqdet.pixels.report.draw import Shown, draw_maps, draw_tiles
from uqdet.report import fonts, page
from uqdet.report.blocks import Plot
from uqdet.report.draw import draw_detections

PIXELS = np.zeros((60, 80, 3), np.uint8)


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setattr(fonts, "_installed_fonts", lambda: found)
    return (found := [])


@pytest.fixture
def chinese_font(installed, tmp_path):
    """It draws 猫 as Q."""
    font = TTFont(fonts.OWN_FONT)
    for table in font["cmap"].tables:
        if table.isUnicode():
            table.cmap[ord("猫")] = "Q"
    font.save(tmp_path / "chinese.ttf")
    (tmp_path / "broken.ttf").write_text("no font")
    installed += [tmp_path / "broken.ttf", tmp_path / "chinese.ttf"]


def pictures(name):
    found = Detections.from_arrays([[5, 20, 40, 50]], [0.9], [name], "a")
    maps = draw_maps([Shown(PIXELS, None, {"prediction": np.zeros((60, 80), int)})], [name])
    return [picture.tobytes() for picture in (draw_detections(PIXELS, found), maps, draw_tiles([PIXELS], [name]))]


@pytest.mark.parametrize("names", ["äö", "жщ", "猫狗"])
def test_two_letters_look_different_as_empty_boxes_would_not(names):
    assert all(first != second for first, second in zip(*map(pictures, names), strict=True))


def test_without_a_font_a_name_is_spelled_in_latin_letters():
    assert pictures("猫") == pictures("Mao")
    assert fonts.legible("Ba\u0308r 猫 \ue000")[0] == "Bär Mao U+E000"


def test_an_installed_font_is_used(chinese_font):
    assert pictures("猫") == pictures("Q")


def test_only_a_page_with_unusual_characters_gets_their_spellings():
    assert fonts.with_spellings(plain := "<body>Bär ж ↑</body>") == plain
    assert 'spellings = {"\\u732b": "Mao"};' in fonts.with_spellings("<body>猫</body>")


def plotted():
    with matplotlib.style.context(["default", page.STYLE]):
        figure = Figure()
        axes = figure.subplots()
        axes.set_yticks([0, 1], ["猫", "Bär"])
        axes.set_title("猫")
        page._plot(Plot(figure, ""), "real data")
    return [axes.title, *axes.get_yticklabels()]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_pdf_figure_is_spelled_too():
    assert [text.get_text() for text in plotted()] == ["Mao", "Mao", "Bär"]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_pdf_figure_uses_an_installed_font(chinese_font):
    shown = [(text.get_text(), "chinese" in str(text.get_fontproperties().get_file())) for text in plotted()]
    assert shown == [("猫", True), ("猫", True), ("Bär", False)]
