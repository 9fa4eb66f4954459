import io

import numpy as np
import pytest
from PIL import Image

from uqdet.core.errors import UqdetError
from uqdet.io.images.reader import decode


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("mode", "colour", "format", "rgb"),
    [
        ("L", 90, "JPEG", (90, 90, 90)),
        ("LA", (90, 10), "PNG", (90, 90, 90)),
        ("CMYK", (55, 155, 255, 0), "JPEG", (200, 100, 0)),
        ("RGBA", (200, 100, 0, 40), "PNG", (200, 100, 0)),
        ("P", (200, 100, 0), "PNG", (200, 100, 0)),
        ("I;16", 90 * 257, "PNG", (90, 90, 90)),
        ("F", 0.4, "TIFF", (102, 102, 102)),
    ],
)
def test_every_mode_becomes_rgb_whatever_the_name(mode, colour, format, rgb):
    pixels = decode(saved(Image.new(mode, (3, 1), colour), format), "a.JPG")
    assert (pixels.shape, pixels.dtype) == ((1, 3, 3), np.uint8)
    assert pixels[0, 0].tolist() == pytest.approx(rgb, abs=1)


def test_exif_rotation_is_applied():
    stored = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    exif = Image.Exif()
    exif[0x0112] = 6  # show it turned a quarter clockwise
    assert np.array_equal(decode(saved(Image.fromarray(stored), "PNG", exif=exif), "a.png"), np.rot90(stored, -1))


@pytest.mark.parametrize("length", [0, 10, 1500])
def test_a_truncated_image_is_named(length):
    with pytest.raises(UqdetError, match=r"^a\.jpg"):
        decode(saved(Image.effect_noise((90, 90), 60), "JPEG")[:length], "a.jpg")


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(UqdetError, match="more than 80,000,000 pixels"):
        decode(f"P5 {side} {side} 255 ".encode(), "a.pgm")
