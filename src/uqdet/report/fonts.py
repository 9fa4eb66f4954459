"""Text in any script, in pictures, figures and pages. A character that no font has is spelled in Latin letters."""

import atexit
import re
import string
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from anyascii import anyascii
from jinja2.utils import htmlsafe_json_dumps
from PIL import ImageDraw, ImageFont

from uqdet.core.errors import log_remarks

# Found without importing matplotlib, which is slow, and which `predict` needs for nothing else.
OWN_FONT = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
"""It has Latin, Greek and Cyrillic letters."""
_PLAIN = re.compile("[\n -~\xa0-\u017f]+")
_LATIN = frozenset(string.printable + "\N{MINUS SIGN}±")


def legible(text: str) -> tuple[str, Path]:
    """The text as it can be drawn, and a font that has all of its characters."""
    text = unicodedata.normalize("NFC", text)
    if not _PLAIN.sub("", text):
        return text, OWN_FONT
    needed = set(text) - {"\n"}
    if needed <= _characters(OWN_FONT):
        return text, OWN_FONT
    if font := next((font for font in _installed_fonts() if needed <= _characters(font)), None):
        return text, font
    _tell_once()
    return text.translate(str.maketrans(_spellings(needed))), OWN_FONT


def least_font(text: str, font: Path) -> Path:
    """A font with only Latin letters if that is enough for the text. A PDF embeds it several times as fast."""
    return Path(_latin_folder().name) / OWN_FONT.name if font == OWN_FONT and set(text) <= _LATIN else font


@cache
def _latin_folder() -> TemporaryDirectory[str]:
    """A folder with a copy of OWN_FONT that has only the characters of _LATIN. It lasts until the process ends."""
    from fontTools import subset

    folder = TemporaryDirectory(ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    options = subset.Options(glyph_names=True, name_IDs=["*"], name_legacy=True, notdef_outline=True, legacy_kern=True)
    # Each PDF would subset the layout tables again. The plain table `kern` spaces Latin letters just as well.
    options.drop_tables += ["FFTM", "MATH", "GDEF", "GPOS", "GSUB"]
    with subset.load_font(OWN_FONT, options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(text="".join(_LATIN))
        subsetter.subset(font)
        font.save(Path(folder.name) / OWN_FONT.name)
    return folder


def with_spellings(page: str) -> str:
    """The HTML page, with a script that spells the characters for which the reader's browser has no font."""
    unusual = set(_PLAIN.sub("", page))
    if not unusual or not (spellings := _spellings(unusual)):
        return page
    table = f"const spellings = {htmlsafe_json_dumps(spellings)};"
    script = Path(__file__).with_name("spelling.js").read_text(encoding="utf-8")
    content, end, rest = page.rpartition("</body>")
    return f'{content}<script type="module">\n{table}\n{script}</script>\n{end}{rest}'


def _spellings(characters: set[str]) -> dict[str, str]:
    """Latin spellings of the characters that OWN_FONT lacks."""
    return {each: anyascii(each) or f"U+{ord(each):04X}" for each in sorted(characters - _characters(OWN_FONT))}


@dataclass(frozen=True)
class Lettering:
    """Writes `legible` text into pictures."""

    size: int

    def write(self, pen: ImageDraw.ImageDraw, place: tuple[float, float], text: str, colour: str) -> None:
        shown, font = legible(text)
        pen.text(place, shown, colour, _sized(font, self.size))

    def extent(self, text: str) -> tuple[float, float]:
        """How far one line reaches to the right and down, in pixels."""
        shown, font = legible(text)
        return _sized(font, self.size).getbbox(shown)[2:]


@cache
def _sized(font: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font, size)


@cache
def _installed_fonts() -> list[Path]:
    """The system's fonts, regular sans-serif ones first. Fonts of last resort draw only boxes, and are left out."""
    from matplotlib.font_manager import findSystemFonts

    fonts = [Path(name) for name in findSystemFonts() if "lastresort" not in name.lower()]
    return sorted(fonts, key=lambda font: ([word not in font.name.lower() for word in ("regular", "sans")], font))


@cache
def _characters(font: Path) -> frozenset[str]:
    """The characters that a font has. It has none if it is damaged or made of bitmaps."""
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):
        if (face := FT2Font(str(font))).scalable:
            return frozenset(map(chr, face.get_charmap()))
    return frozenset()


@cache
def _tell_once() -> None:
    log_remarks(
        [
            "no font here has the characters of some names, so pictures and PDF figures spell them in Latin letters. "
            "Install one that does, such as Noto Sans CJK for Chinese."
        ]
    )
