"""How each kind of thing looks: filled shapes in a unit box, painted in order."""

from typing import Literal, NamedTuple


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
