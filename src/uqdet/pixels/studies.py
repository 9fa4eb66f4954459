"""The studies that `uqdet init --study` makes, and the task of each."""

from typing import Literal

from uqdet.core.params import Params

Study = Literal["camvid", "nyu-segmentation", "nyu-depth", "make3d", "mnist", "cifar10"]
Task = Literal["segmentation", "depth", "classification"]
DataKind = Literal["synthetic", "real"]

TASKS: dict[Study, Task] = {
    "camvid": "segmentation",
    "nyu-segmentation": "segmentation",
    "nyu-depth": "depth",
    "make3d": "depth",
    "mnist": "classification",
    "cifar10": "classification",
}
VOID = -1
"""The target of a pixel that counts nowhere, as a class and as a depth."""


def study_of(params: Params) -> Study:
    return params.get("study", Study)  # type: ignore[arg-type]


def task_of(params: Params) -> Task:
    return TASKS[study_of(params)]
