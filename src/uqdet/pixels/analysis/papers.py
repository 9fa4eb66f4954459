"""What Kendall and Gal (2017) report, and the published data sets. Shares are fractions."""

from typing import NamedTuple

from uqdet.pixels.studies import Study

ROLES = ("baseline", "aleatoric", "epistemic", "combined")
ACCURACY: dict[Study, dict[str, tuple[float, float, float, float]]] = {
    "camvid": {"miou": (0.671, 0.674, 0.672, 0.675)},
    "nyu-segmentation": {"miou": (0.365, 0.371, 0.367, 0.373)},
    "nyu-depth": {"rel": (0.117, 0.112, 0.114, 0.110), "rms": (0.517, 0.508, 0.512, 0.506)},
    "make3d": {"rel": (0.167, 0.149, 0.162, 0.149), "rms": (3.92, 3.93, 3.87, 4.08)},
}
"""By metric, one figure for each of ROLES."""
QUARTER_OVER_ALL: dict[str, dict[Study, float]] = {
    "epistemic": {"camvid": 1.96 / 1.36, "make3d": 7.73 / 2.78},
    "aleatoric": {"camvid": 0.106 / 0.111, "make3d": 0.506 / 0.485},
}
NYU_OVER_TEST: dict[Study, float] = {"camvid": 11.8 / 1.36, "make3d": 4.87 / 2.78}
"""The epistemic variance on NYUv2 over that on the study's own test images."""


class Published(NamedTuple):
    title: str
    credit: str
    train: int
    test: int
    size: tuple[int, int]
    """The height and width at which the paper scores its images."""
    is_jpeg: bool = False


_NYU = Published("NYUv2", "Silberman et al. (2012)", 795, 654, (480, 640))
PUBLISHED: dict[Study, Published] = {
    "camvid": Published("CamVid", "Brostow et al. (2009)", 367, 233, (360, 480)),
    "nyu-segmentation": _NYU,
    "nyu-depth": _NYU,
    "make3d": Published("Make3D", "Saxena et al. (2009)", 400, 134, (460, 345), is_jpeg=True),
    "mnist": Published("MNIST", "LeCun et al. (1998)", 60_000, 10_000, (28, 28)),
    "cifar10": Published("CIFAR-10", "Krizhevsky (2009)", 50_000, 10_000, (32, 32)),
}
