"""Corruptions of a frame at five severities, in the manner of Hendrycks and Dietterich (2019). No box moves.

A frame's random numbers are the same at every severity, so its severities differ in strength alone.
"""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

from uqdet.core.seeds import stable_seed

_GAMMA = 2.2
_AIRLIGHT = 0.8
_FOG_PATCHES = 4, 6
"""Down and across."""
_FULL_WELL, _READ_NOISE = 4000, 2
"""Of the sensor in low light, in electrons."""


def _noise(pixels: np.ndarray, std: float, rng: np.random.Generator) -> np.ndarray:
    """Gaussian, on each value. `std` is a share of white."""
    return _bytes(pixels / 255 + std * rng.standard_normal(pixels.shape))


def _blur(pixels: np.ndarray, std: float, _: np.random.Generator) -> np.ndarray:
    """Gaussian. `std` is a share of the root of the frame's area, so the scene is as blurred at any resolution."""
    size = np.sqrt(pixels.shape[0] * pixels.shape[1])
    return np.array(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(float(std * size))))


def _fog(pixels: np.ndarray, depth: float, rng: np.random.Generator) -> np.ndarray:
    """Koschmieder's law. A frame has no distances, so the optical `depth` varies in smooth random patches."""
    patches = Image.fromarray(rng.uniform(0.7, 1.3, _FOG_PATCHES).astype(np.float32))
    thickness = np.asarray(patches.resize(pixels.shape[1::-1], Image.Resampling.BICUBIC), float)
    transmission = np.exp(-depth * thickness)[..., None]
    return _bytes(transmission * pixels / 255 + (1 - transmission) * _AIRLIGHT)


def _jpeg(pixels: np.ndarray, quality: float, _: np.random.Generator) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=int(quality))
    with Image.open(file) as image:
        return np.array(image)


def _low_light(pixels: np.ndarray, stops: float, rng: np.random.Generator) -> np.ndarray:
    """The light is halved `stops` times, and the sensor adds shot and read noise."""
    electrons = (pixels / 255) ** _GAMMA * _FULL_WELL / 2**stops
    seen = electrons + np.sqrt(electrons + _READ_NOISE**2) * rng.standard_normal(pixels.shape)
    return _bytes((seen.clip(min=0) / _FULL_WELL) ** (1 / _GAMMA))


def _bytes(shares: np.ndarray) -> np.ndarray:
    return (255 * shares.clip(0, 1)).round().astype(np.uint8)


CORRUPTIONS: dict[str, tuple[Callable[[np.ndarray, float, np.random.Generator], np.ndarray], tuple[float, ...]]] = {
    "noise": (_noise, (0.03, 0.06, 0.1, 0.16, 0.25)),
    "blur": (_blur, (0.002, 0.004, 0.007, 0.011, 0.016)),
    "fog": (_fog, (0.4, 0.8, 1.3, 1.9, 2.6)),
    "jpeg": (_jpeg, (30, 20, 13, 8, 4)),
    "low_light": (_low_light, (1.5, 3, 4.5, 6, 7.5)),
}
"""Each one's function, and its strength at the severities 1 to 5."""


def corrupt(pixels: np.ndarray, corruption: str, severity: int, seed: int, frame: str) -> np.ndarray:
    """Corrupt `(height, width, 3)` uint8 RGB pixels. Severity 0 changes nothing. `frame` is the frame's short name."""
    if severity == 0:
        return pixels
    function, strengths = CORRUPTIONS[corruption]
    return function(pixels, strengths[severity - 1], np.random.default_rng(stable_seed(corruption, seed, frame)))
