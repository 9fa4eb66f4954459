"""Another architecture trains, is saved and predicts through the shared code, by the protocol alone."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import uqdet
from tests.models.models import CPU
from tests.training.frames import Squares, squares
from uqdet.core.variants import Augment
from uqdet.inference.frames import PassOutputs
from uqdet.inference.params import Inference
from uqdet.inference.predictor import Predictor
from uqdet.inference.results import to_detections
from uqdet.models.detector import DetectionModel, TrainableDetector
from uqdet.models.distributed import Distributed
from uqdet.models.dropout import Masks, mask_keys
from uqdet.models.file import METADATA_KEY, read_model, write_model
from uqdet.models.params import Runtime
from uqdet.models.spec import ModelSpec
from uqdet.models.trainable import BatchLoss
from uqdet.training.loop import fit
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer


class OneQuery(TrainableDetector):
    """It reads one box off the brightness of a 64 px wide image's columns."""

    architecture, spec_type = "one_query", ModelSpec
    initial = inherit = set_trainable = lambda self, _: None

    def __init__(self, spec):
        super().__init__()
        self.spec, self.layer = spec, nn.Linear(64, 4)

    @classmethod
    def build(cls, spec, seed=0):
        torch.manual_seed(seed)
        return cls(spec)

    def resize(self, pixels, scale=1.0):
        return torch.tensor(pixels.copy())

    def forward(self, image, keys):
        columns = image.float().mean(dim=(0, 2))[None] / 255
        if keys is not None:
            columns = (
                columns * Masks(keys, self.spec.rate).at("columns", torch.zeros(1, dtype=int), 64, torch.float32)[0]
            )
        return 20 * self.layer(columns)

    def loss(self, samples, settings, dropout):
        errors = [self(each.image, mask_keys([each.seed], CPU) if dropout else None) - each.boxes for each in samples]
        errors = torch.cat(errors)
        return BatchLoss(errors.square().sum(), len(errors), len(errors), 0)


class OneQueryPredictor(Predictor):
    def encoded(self, frame):
        def passes(keys, memory_bytes):
            for key in [None] if keys is None else keys.split(1):
                yield PassOutputs(self.model(frame.resized, key)[None], torch.tensor([[[0.9]]]))

        return SimpleNamespace(frame=frame, passes=passes)


class BrightPart(DetectionModel):
    """It only infers, and is no torch module: its box holds the bright pixels."""

    device, spec = CPU, ModelSpec(name="bright", classes=("car",), augment=Augment(flip=True))
    resize = OneQuery.resize

    def __call__(self, image, keys):
        rows, columns = (image[..., 0] > 127).nonzero().T
        return torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]).float()[None]


def test_a_model_without_a_loss_infers_and_is_augmented():
    pixels = np.zeros((40, 64, 3), np.uint8)
    pixels[5:20, 10:30] = 255
    predictor = OneQueryPredictor(BrightPart(), Inference())
    found = to_detections([predictor.run(predictor.frame("a", pixels))[1]], predictor.provenance())
    assert (found.boxes.tolist(), found.provenance.views) == ([[10, 5, 30, 20]], 2)


def test_another_architecture_learns_and_predicts_with_uncertainty(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "uqdet.models.one_query.detector", SimpleNamespace(DETECTOR=OneQuery))
    monkeypatch.setitem(
        sys.modules, "uqdet.inference.one_query.predictor", SimpleNamespace(PREDICTOR=OneQueryPredictor)
    )
    model = OneQuery.build(ModelSpec(name="toy", classes=("car",), dropout="subnets", rate=0.05))
    settings = Train(steps=150, batch=4, learning_rate=0.03, schedule="one_cycle", flip=False)
    frames = squares(model.spec, model=model)
    fit(Trainer(model, settings, Distributed(CPU)), frames, frames, 0, tmp_path / "checkpoint", Runtime(workers=0))
    write_model(model, tmp_path / "toy.safetensors")

    found = uqdet.load_model(tmp_path / "toy.safetensors", device="cpu").predict(Squares().read("", "3"))
    np.testing.assert_allclose(found.boxes, [[12, 4, 28, 20]], atol=2)
    assert (found.provenance.method, found.provenance.passes) == ("dense", 30)
    assert (found.box_variance("epistemic") > 0).all()


@pytest.mark.parametrize("name", ["yolo99", "shared", "../core", ""])
def test_an_unknown_architecture_is_named(tmp_path, name):
    description = {"format_version": 1, "architecture": name, "spec": {}}
    save_file({}, tmp_path / "m.safetensors", {METADATA_KEY: json.dumps(description)})
    with pytest.raises(uqdet.UqdetError, match=f"holds a {name} model.*Upgrade"):
        read_model(tmp_path / "m.safetensors")
