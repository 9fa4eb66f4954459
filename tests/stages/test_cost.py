"""The cost that `infer` records is that of using the model."""

import json
from types import SimpleNamespace

import pandas as pd

from tests.models.models import lively_model, noise_image
from uqdet.inference.params import Inference
from uqdet.inference.retinanet import sparse
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.devices import pick_device
from uqdet.models.distributed import joined
from uqdet.study.stages.caching import cache_predictions
from uqdet.study.stages.models import PipelineModel
from uqdet.tables.detections_file import load_detections


def test_scoring_fewer_passes_widens_the_screen_but_leaves_the_cost(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sparse, "gathering_pays", lambda *_: True)
    network = lively_model(dropout="subnets", rate=0.05)
    network.class_subnet.output.bias.data -= 2
    settings = Inference(method="sparse", passes=10, audit_frames=1, max_detections=1000, audit_min_kept=0.5)
    predictor = RetinaNetPredictor(network, settings)
    labels = SimpleNamespace(frames=pd.DataFrame({"image": list("abcd"), "source": "main", "file": "same"}))

    def screen_and_cost(name, pass_counts):
        model = PipelineModel(name)
        (scratch := tmp_path / name).mkdir()
        with joined(pick_device("cpu")) as distributed:
            reader, runtime = SimpleNamespace(read=lambda *_: noise_image(1)), SimpleNamespace(workers=1)
            context = SimpleNamespace(distributed=distributed, scratch=scratch, reader=reader, runtime=runtime)
            cache_predictions(context, model, predictor, {"test": labels}, pass_counts, features=False)
        screen = load_detections(model.predictions_file("test")).provenance.screen
        return screen["threshold"], json.loads(model.cost_file.read_text())

    (narrow, alone), (wide, with_fewer) = screen_and_cost("alone", []), screen_and_cost("with_fewer", [1])
    assert wide < narrow
    assert with_fewer == alone
