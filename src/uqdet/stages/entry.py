"""From a stage's name in dvc.yaml to its code. Only that stage's module is imported, since most need no torch."""

import importlib

from uqdet.core.params import Params

_FOLDERS = {
    "data": ("synthetic", "download", "prepare", "split"),
    "train": ("base", "train", "study_base", "study_train"),
    "infer": ("infer", "study_infer"),
}


def module_of(stage: str) -> str:
    folder = next((folder for folder, stages in _FOLDERS.items() if stage in stages), "analyse")
    return f"uqdet.stages.{folder}.{stage}"


def run_stage(stage: str, params: Params, *key: str) -> None:
    importlib.import_module(module_of(stage)).run(params, *key)
