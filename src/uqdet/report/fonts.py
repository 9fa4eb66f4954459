"""Text in any script, in pictures and PDF figures. A character that no font here has is spelled in Latin letters."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageDraw, ImageFont

from uqdet.core.errors import log_remarks

# Found without importing matplotlib, which is slow, and which `predict` needs for nothing else.
OWN_FONT = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
"""It has Latin, Greek and Cyrillic letters."""
_PLAIN = re.compile("[\n -~\xa0-\u017f]*")


def legible(text: str) -> tuple[str, Path]:
    """The text as it can be drawn, and a font that has all of its characters."""
    text = unicodedata.normalize("NFC", text)
    if _PLAIN.fullmatch(text):
        return text, OWN_FONT
    needed = set(text) - {"\n"}
    if needed <= _characters(OWN_FONT):
        return text, OWN_FONT
    if font := next((font for font in _installed_fonts() if needed <= _characters(font)), None):
        return text, font
    from anyascii import anyascii

    _tell_once()
    lacking = needed - _characters(OWN_FONT)
    return "".join(anyascii(each) or f"U+{ord(each):04X}" if each in lacking else each for each in text), OWN_FONT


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
    """Regular sans-serif ones first. A font of last resort has every character, but only as a box."""
    from matplotlib.font_manager import findSystemFonts

    fonts = [Path(name) for name in findSystemFonts() if "lastresort" not in name.lower()]
    return sorted(fonts, key=lambda font: ([word not in font.name.lower() for word in ("regular", "sans")], font))


@cache
def _characters(font: Path) -> frozenset[str]:
    """Empty for a damaged font, and for one of bitmaps, which cannot be drawn at any size."""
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
