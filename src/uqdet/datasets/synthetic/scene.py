"""What stands where in a scene: a pinhole camera over a flat road."""

from dataclasses import dataclass

import numpy as np

from uqdet.datasets.params import Synthetic


@dataclass(frozen=True)
class Kind:
    rate: float
    width: float
    """Metres, as drawn."""
    height: float
    on_pavement: bool = False


KINDS = {
    "car": Kind(0.34, 2.3, 1.6),
    "person": Kind(0.15, 0.95, 2.0, on_pavement=True),
    "truck": Kind(0.09, 2.7, 3.0),
    "bus": Kind(0.07, 2.8, 3.1),
    "bike": Kind(0.07, 2.0, 1.3, on_pavement=True),
    "rider": Kind(0.06, 1.15, 2.0),
    "motor": Kind(0.06, 2.0, 1.4),
    "train": Kind(0.04, 5.5, 3.0),
    # Unlabelled look-alikes of a car, a person, a bus and a bike.
    "skip": Kind(0.04, 2.1, 1.4, on_pavement=True),
    "post": Kind(0.04, 0.8, 1.9, on_pavement=True),
    "kiosk": Kind(0.02, 2.6, 2.8, on_pavement=True),
    "tyres": Kind(0.02, 1.8, 1.0, on_pavement=True),
}
CLUTTER = ("skip", "post", "kiosk", "tyres")
CAMERA_HEIGHT = 1.8
ROAD_HALF_WIDTH = 5.0


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    horizon: float
    centre: float
    """The vanishing point's column."""

    def pixels_per_metre(self, distance: float) -> float:
        return 0.83 * self.width / distance

    def project(self, across: float, distance: float) -> tuple[float, float]:
        """The pixel of a point on the ground."""
        scale = self.pixels_per_metre(distance)
        return self.centre + across * scale, self.horizon + CAMERA_HEIGHT * scale


@dataclass(frozen=True)
class Thing:
    kind: str
    distance: float
    box: tuple[float, float, float, float]
    """xyxy in pixels, hidden parts and parts outside the frame included."""


def place_things(
    rng: np.random.Generator, camera: Camera, settings: Synthetic, without: tuple[str, ...]
) -> list[Thing]:
    """Draw a scene's things at random. They are sorted from far to near, which is the order to paint them in."""
    names = [name for name in KINDS if name not in without]
    rates = np.array([KINDS[name].rate for name in names])
    things: list[Thing] = []
    for name in rng.choice(names, size=rng.integers(*settings.objects, endpoint=True), p=rates / rates.sum()):
        candidates = (_place(rng, camera, str(name), settings.distance) for _ in range(6))
        free = (thing for thing in candidates if all(_shared(thing, other) < settings.max_overlap for other in things))
        if (thing := next(free, None)) is not None:
            things.append(thing)
    return sorted(things, key=lambda thing: -thing.distance)


def _place(rng: np.random.Generator, camera: Camera, name: str, distances: tuple[float, float]) -> Thing:
    kind = KINDS[name]
    distance = rng.uniform(*distances) * (1.35 if kind.height > 2.5 else 1)
    scale = camera.pixels_per_metre(distance)
    reach = 0.48 * camera.width / scale
    across = rng.uniform(0.35, 1) * rng.choice([-reach, reach]) if kind.on_pavement else rng.uniform(-reach, reach)
    column, ground = camera.project(across, distance)
    width, height = np.array([kind.width, kind.height]) * scale * rng.uniform(0.88, 1.12, size=2)
    return Thing(name, distance, (column - width / 2, ground - height, column + width / 2, ground))


def _shared(first: Thing, second: Thing) -> float:
    """The overlap, as a share of the smaller box."""
    boxes = np.array([first.box, second.box])
    overlap = (boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0)).clip(min=0).prod()
    return float(overlap / (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).min())
