"""From a stage's name in dvc.yaml to its code. Only that stage's module is imported, since most need no torch."""

import importlib

from uqdet.core.params import Params
from uqdet.study.stages.models import PipelineModel

_MODULES = {
    "synthetic": "data.synthetic",
    "download": "data.download",
    "prepare": "data.prepare",
    "split": "data.split",
    "base": "train.base",
    "train": "train.train",
    "infer": "infer.infer",
    "derive": "infer.derive",
    "study_base": "train.base",
    "study_train": "train.train",
    "study_infer": "infer.infer",
    "autoencoder": "analyse.autoencoder",
    "losses": "analyse.losses",
    "summary": "analyse.summary",
    "claims": "analyse.claims",
    "report": "analyse.report",
}
"""Any other stage is one of `ANALYSES`."""


def module_of(stage: str) -> str:
    return f"uqdet.study.stages.{_MODULES.get(stage, 'analyse.analysis')}"


def run_stage(stage: str, params: Params, key: str | None = None) -> None:
    """`key` names the variant or the study, in a stage that runs once for each."""
    if "study" in params.values:  # of segmentation, depth or classification, with a dvc.yaml of its own
        return importlib.import_module(f"uqdet.study.stages.pixels.{stage}").run(params, *filter(None, [key]))
    run = importlib.import_module(module_of(stage)).run
    if stage not in _MODULES:
        run(params, stage)
    elif key is None:
        run(params)
    else:
        run(params, PipelineModel(key, is_study=stage.startswith("study_")))
