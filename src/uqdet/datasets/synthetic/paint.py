"""Painting a scene, by day or at night. Each kind of thing is filled shapes in a unit box, painted in order."""

import colorsys
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from uqdet.datasets.synthetic.scene import ROAD_HALF_WIDTH, Camera, Thing

Colour = tuple[int, ...]
_OVERSAMPLING = 3
_PAINTS: dict[str, Colour] = {
    "dark": (22, 22, 26),
    "glass": (45, 70, 95),
    "pale": (228, 228, 222),
    "amber": (250, 190, 30),
    "skin": (215, 165, 125),
    "lamp": (235, 35, 25),
}


class Shape(NamedTuple):
    form: Literal["box", "oval", "ring", "line"]
    paint: str
    """`body` and `trim` are drawn at random for each thing; `lamp` shines at night."""
    x1: float
    y1: float
    x2: float
    y2: float


def _pair(shape: Shape) -> list[Shape]:
    """The shape and its mirror image."""
    return [shape, shape._replace(x1=1 - shape.x2, x2=1 - shape.x1)]


_TYRES = _pair(Shape("box", "dark", 0.06, 0.8, 0.26, 1))
_LAMPS = _pair(Shape("box", "lamp", 0.04, 0.62, 0.2, 0.74))

SHAPES: dict[str, list[Shape]] = {
    "car": [
        *_TYRES,
        Shape("box", "body", 0.16, 0, 0.84, 0.5),
        Shape("box", "body", 0, 0.42, 1, 0.86),
        Shape("box", "glass", 0.23, 0.1, 0.77, 0.4),
        *_LAMPS,
    ],
    "truck": [
        *_TYRES,
        Shape("box", "body", 0, 0.6, 1, 0.88),
        Shape("box", "pale", 0, 0, 1, 0.62),
        Shape("box", "dark", 0.46, 0, 0.54, 0.62),
        *_LAMPS,
    ],
    "bus": [
        *_TYRES,
        Shape("box", "body", 0, 0, 1, 0.9),
        Shape("box", "amber", 0.12, 0.03, 0.88, 0.16),
        Shape("box", "glass", 0.08, 0.2, 0.92, 0.52),
        *_LAMPS,
    ],
    "train": [
        Shape("box", "dark", 0.04, 0.84, 0.96, 1),
        Shape("box", "pale", 0, 0, 1, 0.86),
        Shape("box", "body", 0, 0.56, 1, 0.72),
        *(Shape("box", "glass", left, 0.14, left + 0.15, 0.46) for left in (0.07, 0.31, 0.55, 0.79)),
    ],
    "person": [
        *_pair(Shape("box", "trim", 0.14, 0.56, 0.44, 1)),
        Shape("box", "body", 0, 0.22, 1, 0.6),
        Shape("oval", "skin", 0.24, 0, 0.76, 0.24),
    ],
    "rider": [
        Shape("box", "dark", 0.36, 0.55, 0.64, 1),
        Shape("oval", "body", 0.1, 0.2, 0.9, 0.68),
        Shape("box", "amber", 0, 0.36, 1, 0.48),
        Shape("oval", "pale", 0.24, 0, 0.76, 0.26),
    ],
    "bike": [
        *_pair(Shape("ring", "pale", 0, 0.34, 0.44, 1)),
        Shape("line", "body", 0.22, 0.66, 0.42, 0.1),
        Shape("line", "body", 0.38, 0.25, 0.72, 0.25),
        Shape("line", "body", 0.78, 0.66, 0.68, 0),
    ],
    "motor": [
        *_pair(Shape("oval", "dark", 0, 0.48, 0.36, 1)),
        Shape("oval", "body", 0.12, 0.2, 0.88, 0.74),
        Shape("line", "pale", 0.82, 0.72, 0.68, 0),
        Shape("box", "lamp", 0.04, 0.28, 0.18, 0.44),
    ],
    "skip": [*_TYRES, Shape("box", "body", 0, 0.1, 1, 0.86), Shape("box", "dark", 0, 0, 1, 0.2)],
    "post": [Shape("box", "trim", 0.34, 0.5, 0.66, 1), Shape("box", "body", 0, 0.05, 1, 0.55)],
    "kiosk": [Shape("box", "body", 0, 0, 1, 1), Shape("box", "glass", 0.1, 0.22, 0.9, 0.55)],
    "tyres": _pair(Shape("oval", "dark", 0, 0.1, 0.48, 1)),
}


class Canvas:
    """Takes the frame's coordinates and paints larger, so that edges fall between pixels."""

    def __init__(self, camera: Camera, mode: str = "RGB") -> None:
        self.image = Image.new(mode, (camera.width * _OVERSAMPLING, camera.height * _OVERSAMPLING))
        self.draw = ImageDraw.Draw(self.image)

    def shape(self, shape: Shape, box: tuple[float, ...], colour: Colour | int) -> None:
        left, top, right, bottom = (_OVERSAMPLING * side for side in box)
        width, height = right - left, bottom - top
        corners = [left + shape.x1 * width, top + shape.y1 * height, left + shape.x2 * width, top + shape.y2 * height]
        stroke = max(2, round(0.08 * width))
        if shape.form == "box":
            self.draw.rectangle(corners, fill=colour)
        elif shape.form == "oval":
            self.draw.ellipse(corners, fill=colour)
        elif shape.form == "ring":
            self.draw.ellipse(corners, outline=colour, width=stroke)
        else:
            self.draw.line(corners, fill=colour, width=stroke)

    def box(self, box: tuple[float, ...], colour: Colour) -> None:
        self.shape(Shape("box", "", 0, 0, 1, 1), box, colour)

    def polygon(self, points: list[tuple[float, float]], colour: Colour) -> None:
        self.draw.polygon([(_OVERSAMPLING * x, _OVERSAMPLING * y) for x, y in points], fill=colour)

    def thing(self, thing: Thing, paints: Mapping[str, Colour | int], otherwise: Colour | int = 0) -> None:
        for shape in SHAPES[thing.kind]:
            self.shape(shape, thing.box, paints.get(shape.paint, otherwise))

    def frame(self) -> Image.Image:
        return self.image.reduce(_OVERSAMPLING)


def paint(rng: np.random.Generator, camera: Camera, things: list[Thing], night: bool, weather: str) -> Image.Image:
    scene, lights = Canvas(camera), Canvas(camera)
    _paint_street(rng, camera, scene, lights)
    for thing in things:
        scene.thing(
            thing,
            _PAINTS | {"body": _colour(rng, (0.4, 0.9), (0.5, 0.95)), "trim": _colour(rng, (0.2, 0.7), (0.1, 0.4))},
        )
        lights.thing(thing, {"lamp": _PAINTS["lamp"]})
    frame = scene.frame().filter(ImageFilter.GaussianBlur(0.7)) if weather == "rainy" else scene.frame()
    pixels = np.asarray(frame, float) * rng.uniform(0.8, 1.1)
    if weather != "clear":
        pixels = 0.75 * pixels + 0.25 * 140
    if night:
        glow = np.asarray(lights.frame().filter(ImageFilter.GaussianBlur(camera.width / 75)), float)
        headlights = np.linspace(0.6, 1.3, camera.height)[:, None, None]
        pixels = (
            pixels * rng.uniform(0.3, 0.55) * headlights * (0.9, 0.9, 1.1) + 0.6 * np.asarray(lights.frame()) + glow
        )
    noise = rng.normal(0, 8 if night else 2.5, pixels.shape)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


def hidden_shares(camera: Camera, things: list[Thing]) -> list[float]:
    """For each thing, the share of its silhouette in the frame that nearer things hide."""
    covered = np.zeros((camera.height * _OVERSAMPLING, camera.width * _OVERSAMPLING), bool)
    shares = []
    for thing in reversed(things):
        canvas = Canvas(camera, "L")
        canvas.thing(thing, {}, otherwise=1)
        silhouette = np.asarray(canvas.image).view(bool)
        shares.append(int(np.count_nonzero(silhouette & covered)) / max(int(np.count_nonzero(silhouette)), 1))
        covered |= silhouette
    return shares[::-1]


def _paint_street(rng: np.random.Generator, camera: Camera, scene: Canvas, lights: Canvas) -> None:
    scene.box((0, 0, camera.width, camera.horizon), _colour(rng, (0.05, 0.4), (0.8, 1), hue=0.58))
    left = 0.0
    while left < camera.width:
        width, height = rng.uniform(0.08, 0.22) * camera.width, rng.uniform(0.2, 0.95) * camera.horizon
        scene.box((left, camera.horizon - height, left + width, camera.horizon), _colour(rng, (0.05, 0.3), (0.4, 0.75)))
        for x, y in rng.uniform(0.1, 0.7, size=(rng.integers(5), 2)):
            corner = np.array([left + x * width, camera.horizon - (1 - y) * height])
            window = (*corner, *(corner + 0.02 * camera.width))
            scene.box(window, _PAINTS["glass"])
            lights.box(window, (255, 215, 130))
        left += width * rng.uniform(0.8, 1.3)
    scene.box((0, camera.horizon, camera.width, camera.height), _colour(rng, (0.05, 0.25), (0.5, 0.65), hue=0.15))
    scene.polygon(_strip(camera, 0, ROAD_HALF_WIDTH, 2, 500), _colour(rng, (0, 0.08), (0.33, 0.48)))
    for start in np.arange(rng.uniform(2, 6), 60, 5):
        for lane in (-ROAD_HALF_WIDTH / 3, ROAD_HALF_WIDTH / 3):
            scene.polygon(_strip(camera, lane, 0.07, start, start + 2), (205, 205, 195))


def _strip(camera: Camera, across: float, half_width: float, near: float, far: float) -> list[tuple[float, float]]:
    corners = [(-half_width, near), (half_width, near), (half_width, far), (-half_width, far)]
    return [camera.project(across + side, distance) for side, distance in corners]


def _colour(
    rng: np.random.Generator, saturation: tuple[float, float], value: tuple[float, float], hue: float | None = None
) -> Colour:
    rgb = colorsys.hsv_to_rgb(rng.random() if hue is None else hue, rng.uniform(*saturation), rng.uniform(*value))
    return tuple(round(255 * channel) for channel in rgb)
