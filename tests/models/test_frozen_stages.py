"""RetinaNet's frozen stages are computed once for an image, and the cache changes no result."""

import numpy as np
import pytest
import torch

from tests.inference.predictors import columns, detect
from tests.models.models import lively_model, noise_image
from uqdet.inference.cost import multiply_adds_per_frame
from uqdet.inference.params import Inference
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.cache import FrozenCache
from uqdet.models.detector import Sample
from uqdet.models.params import Learning


def frozen_model(stages, folder=None, **changes):
    model = lively_model(**changes)
    if folder:
        model.use_cache(FrozenCache(folder, 2**30))
    model.set_trainable(Learning(frozen_stages=stages))
    return model


def loss_and_gradients(model, widths=(205, 205)):
    box, label = torch.tensor([[60.0, 30, 80, 44]]), torch.zeros(1, dtype=torch.int64)
    samples = [
        Sample("", torch.from_numpy(noise_image(n, width=width)), box, label, n) for n, width in enumerate(widths)
    ]
    model.zero_grad()
    loss = model.loss(samples, Learning(best_anchor=True), dropout=True).summed
    loss.backward()
    return {"loss": loss.detach()} | {name: each.grad for name, each in model.named_parameters() if each.requires_grad}


def files_in(folder):
    return list(folder.glob("*/*.safetensors"))


@pytest.mark.parametrize("stages", [3, 4, 5])
def test_a_step_from_the_cache_is_the_plain_step_and_runs_no_frozen_layer(tmp_path, monkeypatch, stages):
    plain = loss_and_gradients(frozen_model(stages))
    first = loss_and_gradients(frozen_model(stages, tmp_path))
    torch.testing.assert_close(first, plain, rtol=1e-3, atol=1e-4)
    later = frozen_model(stages, tmp_path)
    monkeypatch.setattr(later.backbone, "prefix", None)
    torch.testing.assert_close(loss_and_gradients(later), first, rtol=0, atol=0)


def test_a_batch_may_hold_images_of_several_sizes(tmp_path):
    model = frozen_model(5, tmp_path)
    images = [torch.from_numpy(noise_image(0, width=width)) for width in (205, 128)]
    together, alone = model.pyramid_of(images)[0], model.pyramid_of(images[1:])[0]
    torch.testing.assert_close(together[1, :, :, :15], alone[0, :, :, :15], rtol=1e-4, atol=1e-4)


def test_other_frozen_weights_get_other_files_and_other_trained_ones_do_not(tmp_path):
    for layer, files in [(None, 2), ("layer4", 2), ("layer3", 4)]:
        model = frozen_model(4, tmp_path)
        if layer:
            getattr(model.backbone, layer)[0].bn1.running_mean += 1
        loss_and_gradients(model)
        assert len(files_in(tmp_path)) == files


def test_dropout_in_frozen_stages_still_drops(tmp_path):
    cached, plain = (frozen_model(5, folder, dropout="backbone", rate=0.2) for folder in (tmp_path, None))
    torch.testing.assert_close(loss_and_gradients(cached), loss_and_gradients(plain), rtol=0, atol=0)
    assert not files_in(tmp_path)


def test_predictions_and_their_cost_are_those_without_a_cache(tmp_path):
    models = (frozen_model(5, folder, dropout="subnets", rate=0.2) for folder in (tmp_path, None))
    cached, plain = (RetinaNetPredictor(model, Inference(passes=3)) for model in models)
    for _ in ("written", "read"):
        found, expected = (columns(detect(each, noise_image())[3]) for each in (cached, plain))
        np.testing.assert_array_equal(found["score"], expected["score"])
    assert len(found["score"]) and len(files_in(tmp_path)) == 1
    frames = [plain.frame("", noise_image())]
    assert multiply_adds_per_frame(cached, frames) == multiply_adds_per_frame(plain, frames)
