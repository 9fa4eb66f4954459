"""Training and inference on the emulated device, against the CPU. `test_emulated.py` runs this file."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch

import uqdet
from tests.device.emulated import CPU, DEVICE
from tests.inference.predictors import DROPOUTS
from tests.models.models import lively_model, noise_image
from tests.pixels.files import save_dinov2
from tests.pixels.test_models import TRAIN, model_of, split_of
from tests.pretrained.published import photo, save_detector
from tests.pretrained.test_learning import base_of, sample_of, variant_of
from tests.training import frames
from tests.wrapped.conftest import CLASSES, study  # noqa: F401
from tests.wrapped.test_libraries import LOADS
from uqdet.api.predict import detector, pixels
from uqdet.core.variants import Augment
from uqdet.inference.cost import multiply_adds_per_frame
from uqdet.inference.params import Inference
from uqdet.inference.predictors import EnsemblePredictor, predictor_for
from uqdet.models import dropout
from uqdet.models.cache import FrozenCache
from uqdet.models.detector import IGNORE_REGION
from uqdet.models.distributed import Distributed
from uqdet.models.file import read_model, write_model
from uqdet.models.params import Runtime
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.pixels.models import file as pixel_file
from uqdet.pixels.models.samples import DenseSamples, ImageSamples
from uqdet.pixels.models.sampling import SCALED, sample
from uqdet.training.loop import fit
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer


def assert_alike(run):
    """`run` takes a device, and gives numbers or arrays in any nesting."""
    torch.testing.assert_close(run(DEVICE), run(CPU), rtol=1e-3, atol=1e-5, equal_nan=True)


def step(model, samples, settings, device):
    """The loss, the gradient and the validation loss after one step."""
    trainer = Trainer(model, settings, Distributed(device))
    loss = trainer.step(samples, 1e-4).loss
    gradient = torch.cat([each.grad.flatten() for each in trainer.trained if each.grad is not None])
    assert gradient.device == device and gradient.any()
    return loss, gradient.cpu(), trainer.validation_loss(samples[:1])


def detections(predictor, image, **options):
    """The numeric columns, by number of passes."""
    results = predictor.run(predictor.frame("frame", image), **options)
    assert len(results[predictor.passes].columns["score"])
    return {
        passes: {name: values for name, values in each.columns.items() if values.dtype.kind in "fi"}
        for passes, each in results.items()
    }


def on(model, device, **settings):
    return predictor_for(model.place_on(device), Inference(**{"passes": 4} | settings), "hash")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there, here: there + here,
        lambda there, here: torch.cat([there, here]),
        lambda there, here: torch.stack([there[0], here[0]]),
        lambda there, here: there @ here,
        lambda there, here: here[there > 0],
        lambda there, here: here[0].add_(there[0]),
        lambda there, here: there.index_select(0, here.long()),
        lambda there, here: there.__setitem__(here.long(), here),
        lambda there, here: there.normal_(generator=torch.Generator()),
        lambda there, here: there.numpy(),
        lambda there, here: np.asarray(there),
    ],
)
@pytest.mark.parametrize("is_inference", [False, True])
def test_the_device_refuses_what_cuda_refuses(mistake, is_inference):
    with torch.inference_mode(is_inference):
        mistake(torch.arange(3.0), torch.arange(3.0))
        with pytest.raises((RuntimeError, TypeError), match=r"emulated|numpy|indices should be"):
            mistake(torch.arange(3.0, device=DEVICE), torch.arange(3.0))


def test_the_device_allows_what_cuda_allows():
    there = torch.tensor([1.0, 2.0, 3.0], device=DEVICE)
    there[:1] = torch.tensor([5.0])
    found = (there * torch.tensor(2.0))[torch.tensor([2, 0])]
    assert (found.device, found.cpu().numpy().tolist()) == (DEVICE, [6, 10])


def test_a_tensor_that_a_model_leaves_on_the_cpu_is_found(monkeypatch):
    monkeypatch.setattr(dropout, "sent", lambda tensor, device: tensor)
    monkeypatch.setattr(dropout, "_channel_keys", dropout._channel_keys.__wrapped__)
    detections(on(lively_model(**DROPOUTS["subnets"]), CPU), noise_image())
    with pytest.raises(RuntimeError, match="is on cpu"):
        detections(on(lively_model(**DROPOUTS["subnets"]), DEVICE), noise_image())


RETINANETS = {
    "plain": {},
    "subnets": DROPOUTS["subnets"] | {"head": "laplace"},
    "subnet channels": DROPOUTS["subnet channels"] | {"head": "gaussian", "loss": "energy", "logit_noise": True},
    "backbone": DROPOUTS["backbone"] | {"head": "full_gaussian"},
    "backbone channels": DROPOUTS["backbone channels"] | {"head": "laplace", "loss": "energy"},
    "full energy": {"head": "full_gaussian", "loss": "energy"},
    "gaussian": DROPOUTS["subnets"] | {"head": "gaussian", "noise": "gaussian"},
}


@pytest.mark.parametrize("name", RETINANETS)
def test_a_step_of_retinanet(name):
    def run(device):
        model = RetinaNet(frames.spec(**RETINANETS[name]))
        source, is_plain = frames.squares(model.spec, model=model), name == "plain"
        samples = [source.load(index, seed=index, flip=index == 1) for index in (0, 1, 7)]
        samples[1].classes[0] = IGNORE_REGION
        return step(model, samples, Train(best_anchor=True, batch_norm="trained" if is_plain else "frozen"), device)

    assert_alike(run)


def test_a_training_resumes_and_writes_its_model(tmp_path):
    def run(device):
        checkpoint, path = tmp_path / device.type, tmp_path / "model.safetensors"
        for steps in (1, 2):
            model = RetinaNet(frames.spec(**RETINANETS["subnets"]))
            trainer = Trainer(model, Train(steps=steps, batch=2, check_every=1, best_anchor=True), Distributed(device))
            source = frames.squares(model.spec, 2, model=model)
            progress = fit(trainer, source, source, 0, checkpoint, Runtime(workers=1))
        write_model(model, path)
        return progress.train_losses, progress.val_losses, read_model(path).state_dict()

    assert_alike(run)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *((name, "dense") for name in RETINANETS),
        *((name, "sparse") for name, keys in RETINANETS.items() if "dropout" in keys),
        ("subnets", "moments"),
    ],
)
def test_each_method_of_retinanet_with_its_audit_and_its_features(name, method):
    def run(device):
        predictor = on(lively_model(**RETINANETS[name]), device, method=method, audit_frames=1, screen=0.9)
        scale = predictor.fit_scale([predictor.frame("", noise_image(1))]) if method == "moments" else None
        predictor = replace(predictor, scale=scale)
        assert predictor.method in (method, "plain")
        found = detections(predictor, noise_image(), pass_counts=predictor.pass_counts([2]), features=True)
        if name != "subnets" or method == "dense":
            return found
        trial = predictor._trial(predictor.frame("", noise_image(2)), [])
        return found, trial.plain, trial.is_kept(0.5), predictor._screen_pays([predictor.frame("", noise_image(2))])

    assert_alike(run)


@pytest.mark.parametrize("method", ["dense", "sparse"])
def test_a_frame_without_detections(method):
    predictor = on(lively_model(**RETINANETS["subnets"]), DEVICE, method=method, min_score=0.999)
    assert not len(predictor.run(predictor.frame("", noise_image()), features=True)[4].columns["score"])


@pytest.mark.parametrize("fusion", ["cluster", "bayesod"])
def test_augmentation_and_the_fusions(fusion):
    def run(device):
        model = lively_model(**RETINANETS["subnets"], augment=Augment() if fusion == "cluster" else None)
        predictor = on(model, device, fusion=fusion, passes=2)
        cost = multiply_adds_per_frame(predictor, [predictor.frame("", noise_image())])
        return detections(predictor, noise_image()), cost

    assert_alike(run)


@pytest.mark.parametrize("merge", ["before_nms", "after_nms"])
def test_an_ensemble(merge):
    def run(device):
        members = [on(lively_model(head="laplace", **own), device, passes=2) for own in ({}, DROPOUTS["subnets"])]
        return detections(EnsemblePredictor.of(members, merge), noise_image())

    assert_alike(run)


PRETRAINED = [
    ("detr", {"head": "laplace", "chance": True, "members": 2}),
    ("detr", {"head": "full_gaussian", "loss": "energy", "dropout": "decoder", "rate": 0.1}),
    ("rt_detr", {"head": "gaussian", "dropout": "decoder", "rate": 0.1, "noise": "gaussian"}),
]


@pytest.mark.parametrize(("kind", "changes"), PRETRAINED)
def test_a_pretrained_detector_learns_and_infers_through_its_cache(tmp_path, kind, changes):
    base = base_of(tmp_path, kind)
    # Objects near its detections, so that the heads learn. Right on them, rounding would pick the gradient's sign.
    found = detections(on(base, CPU, min_score=0.001), photo())[1]
    boxes = np.stack([found[side][:2] for side in ("x1", "y1", "x2", "y2")], axis=1) + 0.3

    def run(device):
        model = variant_of(base, **changes)
        model.use_cache(FrozenCache(tmp_path / device.type, 1e9))
        samples = [sample_of(model, photo(), boxes, [0, IGNORE_REGION], seed) for seed in (0, 1)]
        stepped = step(model, samples, Train(tune="decoder" if model.spec.drops else "heads"), device)
        assert any((tmp_path / device.type).glob("*/*.safetensors"))
        if kind == "detr":
            write_model(model, tmp_path / "written")
            model = read_model(tmp_path / "written")
            model.use_cache(FrozenCache(tmp_path / device.type, 1e9))
        return stepped, detections(on(model, device, min_score=0.001, scores="corrected"), photo(), features=True)

    assert_alike(run)


def predicted(path, device):
    """As a user would, with dropout and augmentation."""
    with patch.object(detector, "pick_device", return_value=device):
        rows = uqdet.load_model(path).predict(photo(), passes=2, augment=True).rows
    assert rows["epistemic_var_left"].max() > 0
    return rows.select_dtypes("number").to_numpy()


def test_a_published_detector(tmp_path):
    save_detector(tmp_path, "detr", dropout=0.1)
    assert_alike(partial(predicted, tmp_path))


def test_a_detector_of_torchvision_with_inserted_dropout(study):  # noqa: F811
    assert_alike(partial(predicted, study(code=LOADS, classes=CLASSES, dropout="inserted")))


@pytest.mark.parametrize(
    ("task", "encoder", "variant"),
    [
        ("segmentation", None, {"aleatoric": True}),
        ("segmentation", "trained", {}),
        ("depth", "frozen", {"aleatoric": True}),
        ("classification", None, {"sites": "all"}),
        ("classification", None, {"sites": "ip", "aleatoric": True}),
    ],
)
def test_a_pixel_model_learns_and_samples(tmp_path, task, encoder, variant):
    split, folder = split_of(task), encoder and save_dinov2(tmp_path / "dino")

    def run(device):
        model = model_of(task, 0.2, folder, **variant).place_on(device)
        settings = TRAIN.model_copy(update={"encoder": encoder or "frozen"})
        model.set_trainable(settings)
        model.cache = FrozenCache(tmp_path / device.type, 1e9)
        source = ImageSamples(split, [0, 1]) if task == "classification" else DenseSamples(split, [0, 1], model, 4, 0)
        stepped = step(model, [source.load(index, index) for index in (0, 1)], settings, device)
        pixel_file.write_model(model, tmp_path / "written")
        found = sample(model, split.images[:2], split.targets.shape[1:], [SCALED, 2], seed=0)
        with patch.object(pixels, "pick_device", return_value=device):
            loaded = uqdet.load_pixel_model(tmp_path / "written").predict(photo(), passes=2)
        return stepped, [each.maps() for _, each in found], loaded.maps()

    assert_alike(run)
