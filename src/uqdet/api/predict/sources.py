"""The models that `load_model` opens: one that a study trained, one made of such, and a published detector."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

import torch

from uqdet.core.defaults import BOX_PRIOR
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.files import sha256_of
from uqdet.inference.params import Inference
from uqdet.inference.predictor import Predictor
from uqdet.inference.predictors import derived_predictor, open_network, predictor_for
from uqdet.inference.pretrained.predictor import PublishedPredictor, published_model
from uqdet.inference.scales import FORM_FILE, FUSION_FILE, MOMENTS_FILE, load_form, load_scale, with_fusion_scale
from uqdet.models.detector import DetectionModel
from uqdet.models.pretrained.checkpoint import HUB_PREFIX, open_checkpoint
from uqdet.models.pretrained.detector import Pretrained
from uqdet.models.recipe import Recipe, read_recipe
from uqdet.tables.provenance import Form


class ModelSource(ABC):
    """An opened model, which makes a `Predictor` for any settings of inference."""

    model: DetectionModel
    default_passes = 30
    is_derived = False

    @abstractmethod
    def predictor(self, settings: Inference) -> Predictor: ...

    def default_form(self) -> Form:
        """The corrections to ask for, where neither the user nor a calibration does."""
        return Form(scores="corrected", box_prior=BOX_PRIOR) if self.model.spec.corrected_by_default else Form()

    def passes_each(self, total: int) -> int:
        """The `inference.passes` that gives this many passes over one view."""
        return total


class TrainedModel(ModelSource):
    def __init__(self, path: Path, device: torch.device) -> None:
        self.path, self.model, self.hash = path, open_network(path, device), sha256_of(path)

    def default_form(self) -> Form:
        return load_form(_fitted_file(self.path, "predictions", FORM_FILE), self.hash) or super().default_form()

    def predictor(self, settings: Inference) -> Predictor:
        predictor = predictor_for(self.model, settings, self.hash)
        if settings.method == "moments" and predictor.method not in ("moments", "plain"):
            log_remarks([f"moments needs element-wise subnet dropout, so {predictor.method} runs"])
        if predictor.method == "moments":
            scale = load_scale(_fitted_file(self.path, "predictions", MOMENTS_FILE), self.hash)
            predictor = replace(predictor, scale=scale)
        if predictor.fusion == "bayesod":
            return with_fusion_scale(predictor, _fitted_file(self.path, "predictions", FUSION_FILE))
        return predictor


class DerivedModel(ModelSource):
    is_derived = True

    def __init__(self, path: Path, recipe: Recipe, device: torch.device) -> None:
        if absent := [file for file in recipe.files(path) if not file.is_file()]:
            raise UqdetError(f"{path} is made of other models, and {absent[0].name} is not beside it. Copy that too.")
        self.path, self.recipe = path, recipe
        self.members = [TrainedModel(file, device) for file in recipe.files(path)]
        self.model = self.members[0].model

    def default_form(self) -> Form:
        return load_form(_fitted_file(self.path, "derived", FORM_FILE), sha256_of(self.path)) or super().default_form()

    def predictor(self, settings: Inference) -> Predictor:
        members = [predictor_for(member.model, settings, member.hash) for member in self.members]
        predictor = derived_predictor(self.recipe, members)
        if predictor.fusion == "bayesod":
            return with_fusion_scale(predictor, _fitted_file(self.path, "derived", FUSION_FILE))
        return predictor

    def passes_each(self, total: int) -> int:
        specs = [member.model.spec for member in self.members]
        sampled = sum(spec.drops for spec in specs)
        return max(1, (total - sum(spec.members for spec in specs if not spec.drops)) // max(sampled, 1))


class PublishedModel(ModelSource):
    model: Pretrained
    default_passes = 1

    def __init__(self, source: str, device: torch.device) -> None:
        checkpoint = open_checkpoint(source)
        self.model, self.hash = published_model(checkpoint).place_on(device), checkpoint.sha256

    def predictor(self, settings: Inference) -> Predictor:
        return PublishedPredictor.of(self.model, settings, self.hash)


def open_model(name: str, device: torch.device) -> ModelSource:
    path = Path(name).expanduser()
    if name.startswith(HUB_PREFIX) or path.is_dir():
        return PublishedModel(name, device)
    return DerivedModel(path, recipe, device) if (recipe := read_recipe(path)) else TrainedModel(path, device)


def _fitted_file(model: Path, folder: str, name: str) -> Path:
    """`<model>.<name>` beside the model, or else where the pipeline writes it."""
    beside, in_pipeline = model.with_suffix(f".{name}"), model.absolute().parent.parent / folder / model.stem / name
    return in_pipeline if in_pipeline.exists() and not beside.exists() else beside
