"""Losses against torch.distributions, passes against plain sums, and noise that a model must recover."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Laplace, Normal

from tests.pixels.files import save_dinov2
from uqdet.models.cache import FrozenCache
from uqdet.models.devices import pick_device
from uqdet.models.distributed import Distributed
from uqdet.models.params import Runtime
from uqdet.models.pretrained.network import read_weights
from uqdet.pixels.data import synthetic
from uqdet.pixels.models.base import class_nll, depth_nll, logit_noise
from uqdet.pixels.models.file import build_model, read_model, write_model
from uqdet.pixels.models.params import Dense, LeNet, Spec, Train, Variant
from uqdet.pixels.models.published import open_encoder
from uqdet.pixels.models.samples import DenseSamples, ImageSamples, class_shares, relative_scale
from uqdet.pixels.models.sampling import SCALED, sample
from uqdet.pixels.split import Split
from uqdet.training.loop import fit
from uqdet.training.trainer import Trainer

DEVICE = pick_device()
DENSE = Dense(encoder="patches", layers=(1, 2), input_size=synthetic.SIZE, width=16, blocks=1, upsample=2, detail=8)
TRAIN = Train(steps=400, batch=8, learning_rate=0.01, schedule="one_cycle", clip_norm=1.0, crop=4)


def split_of(task, name="train"):
    dataset = synthetic.generate(task, 64)
    examples = dataset.splits[name]
    images, targets = (np.stack(each) for each in zip(*((e.image(), e.target(())) for e in examples), strict=True))
    return Split([example.name for example in examples], images, targets, dataset.classes, "synthetic")


def model_of(task, rate=0.0, encoder=None, network=DENSE, **variant):
    split, checkpoint = split_of(task), encoder and open_encoder(str(encoder))
    spec = Spec(
        name="model",
        task=task,
        classes=split.classes,
        data_kind="synthetic",
        image_shape=split.images.shape[1:],
        variant=Variant(rate="dropout.p", **variant),
        rate=rate,
        network=LeNet(channels=(6, 10), units=30) if task == "classification" else network,
        encoder_config=checkpoint and checkpoint.config,
        class_shares=() if task == "depth" else class_shares(split, range(len(split))),
        typical_depth=2.5,
    )
    return build_model(spec, read_weights(checkpoint) if checkpoint else {}).place_on(DEVICE)


def trained(model, folder, **changes):
    split, settings = split_of(model.spec.task), TRAIN.model_copy(update=changes)
    trainer, rows = Trainer(model, settings, Distributed(DEVICE)), range(len(split))
    is_lenet = model.spec.task == "classification"
    samples = ImageSamples(split, rows) if is_lenet else DenseSamples(split, rows, model, settings.crop, 1e9)
    fit(trainer, samples, [], 0, folder / "checkpoint", Runtime(workers=0))
    return model


def predict(model, images, passes=SCALED, seed=0):
    size = (1, 1) if model.spec.task == "classification" else images.shape[1:3]
    return dict(sample(model, images, size, [passes], seed))[passes]


def by_colour(images, values):
    """The median of each colour's pixels."""
    colour = np.linalg.norm(images[..., None, :] - np.array(list(synthetic.COLOURS.values())), axis=-1).argmin(-1)
    return [np.median(values[colour == index]) for index in range(len(synthetic.COLOURS))]


@pytest.fixture
def outputs():
    return torch.randn(2, 6, 3, 4, generator=torch.Generator().manual_seed(0))


def test_the_depth_loss_is_laplace(outputs):
    spec, truth = model_of("depth", aleatoric=True).spec, outputs[:, 2].exp()
    depth = 2.5 * outputs[:, 0].exp()
    expected = -Laplace(depth, spec.relative_scale * depth * outputs[:, 1].exp()).log_prob(truth)
    torch.testing.assert_close(depth_nll(outputs[:, :2], truth, spec), expected)


def test_the_class_loss_is_categorical(outputs):
    truth = outputs.abs().argmax(1)
    expected = -Categorical(logits=outputs.movedim(1, -1)).log_prob(truth)
    torch.testing.assert_close(class_nll(outputs, truth, None), expected)


def test_the_noisy_class_loss_is_that_of_the_mean_probability(outputs):
    truth, (logits, log_std) = outputs[:, :3].abs().argmax(1), outputs.movedim(1, -1).chunk(2, -1)
    torch.manual_seed(0)
    draws = Categorical(logits=Normal(logits, log_std.exp()).sample((40_000,)))
    expected = -draws.log_prob(truth).exp().mean(0).log()
    torch.testing.assert_close(
        class_nll(outputs, truth, logit_noise([0, 1], (40_000, 3, 1, 1))), expected, atol=0.04, rtol=0
    )


@pytest.mark.parametrize("task", ["segmentation", "depth"])
def test_void_pixels_count_nowhere(task):
    model, split = model_of(task, aleatoric=True), split_of(task)
    split.targets[1] = -1
    whole, void = (DenseSamples(split, range(2), model, None, 0).load(index) for index in range(2))
    alone, both = model.loss([whole], TRAIN, dropout=False), model.loss([whole, void], TRAIN, dropout=False)
    assert (both.summed.item(), both.divisor) == (pytest.approx(alone.summed.item()), (whole.target >= 0).sum())


def test_a_window_and_a_flip_move_the_image_and_its_target_alike():
    model, split = model_of("depth"), split_of("depth")
    split.targets[:] = split.images[..., 0] = np.arange(32) * 4 + np.arange(24)[:, None] * 4
    samples = DenseSamples(split, range(8), model, 3, 0)
    for seed in range(8):
        drawn = samples.load(seed, seed, flip=bool(seed % 2))
        red = drawn.encoded.colours[model.cells_of(drawn.window)][..., 0].cpu().numpy()
        assert drawn.target.shape == (6, 6)
        # A cell's target is one of its 2x2 pixels, and its colour is their mean.
        assert np.abs(red - drawn.target).max() <= 5


@pytest.mark.slow
def test_the_aleatoric_head_recovers_the_noise_of_each_colour(tmp_path):
    images = split_of("depth", "test").images
    predicted = predict(trained(model_of("depth", aleatoric=True), tmp_path), images)
    assert by_colour(images, predicted.prediction) == pytest.approx(synthetic.DEPTHS, rel=0.04)
    scale = np.sqrt(predicted.aleatoric / 2) / predicted.prediction
    assert by_colour(images, scale) == pytest.approx(synthetic.DEPTH_NOISE, rel=0.25)


@pytest.mark.slow
def test_a_model_without_the_head_gets_the_mean_noise(tmp_path):
    model = trained(model_of("depth"), tmp_path)
    # The rest is the blur at the edges of the blocks.
    assert 0.9 < relative_scale(model, split_of("depth", "val")) / np.mean(synthetic.DEPTH_NOISE) < 1.5


@pytest.mark.slow
def test_noisy_logits_recover_the_share_of_wrong_labels(tmp_path):
    images = split_of("segmentation", "test").images
    predicted = predict(trained(model_of("segmentation", aleatoric=True), tmp_path), images)
    assert by_colour(images, predicted.probabilities[:, 0]) == pytest.approx([1, 0, 0, synthetic.RELABELLED], abs=0.05)


@pytest.mark.parametrize("task", ["depth", "classification"])
def test_the_moments_are_those_of_the_passes(task, tmp_path):
    model, images = trained(model_of(task, rate=0.3), tmp_path, steps=30), split_of(task).images[:3]
    size = (1, 1) if task == "classification" else model.cells
    by_count = dict(sample(model, images, size, range(1, 6), 0))
    means = [each.prediction[:, None] if task == "depth" else each.probabilities for each in by_count.values()]
    passes = np.diff(np.array(means, float) * np.arange(1, 6)[:, None, None, None, None], axis=0, prepend=0)
    assert passes.std(axis=0).mean() > 1e-3
    assert by_count[5].epistemic == pytest.approx(passes.var(axis=0, ddof=1).mean(axis=1), rel=0.01, abs=1e-7)


def test_passes_depend_on_the_image_and_the_seed_alone():
    model, images = model_of("classification", rate=0.5), split_of("classification").images[:4]
    together = predict(model, images, 3).probabilities
    assert predict(model, images[2:3], 3).probabilities == pytest.approx(together[2:3], abs=1e-5)
    assert predict(model, images, 3, seed=1).probabilities != pytest.approx(together, abs=1e-3)


def test_logit_noise_adds_no_epistemic_variance(tmp_path):
    model = trained(model_of("segmentation", rate=1e-9, aleatoric=True), tmp_path, steps=20)
    assert predict(model, split_of("segmentation").images[:1], 4).epistemic.max() < 1e-10


@pytest.mark.parametrize(("sites", "varies"), [("ip", False), ("all", True)])
def test_only_all_drops_before_the_inner_product(sites, varies):
    model, seen = model_of("classification", rate=0.5, sites=sites), []
    model.inner.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0]))
    assert predict(model, split_of("classification").images[:1], 2).epistemic > 0
    assert (not torch.equal(seen[0], seen[-1])) == varies


def test_the_encoder_gives_the_tokens_that_transformers_does(tmp_path):
    import transformers

    model, images = model_of("depth", encoder=save_dinov2(tmp_path / "dino")), split_of("depth").images[:1]
    mean, std = transformers.image_utils.IMAGENET_DEFAULT_MEAN, transformers.image_utils.IMAGENET_DEFAULT_STD
    pixels = torch.tensor((images / 255 - mean) / std).float().permute(0, 3, 1, 2)
    backbone = transformers.Dinov2Backbone.from_pretrained(tmp_path / "dino", out_indices=[1, 2])
    expected = torch.cat(backbone(pixels).feature_maps, dim=1)[0].permute(1, 2, 0)
    model.cache = FrozenCache(tmp_path / "cache", 1e9)
    computed, cached = model.encode(images[0]).tokens, model.encode(images[0]).tokens
    torch.testing.assert_close(computed.float().cpu(), expected, atol=0.02, rtol=0.02)
    assert torch.equal(computed, cached)
    assert not torch.equal(computed, model.encode(images[0, :, ::-1]).tokens)


@pytest.mark.parametrize("state", ["frozen", "trained"])
def test_a_model_file_holds_its_encoder(tmp_path, state):
    model, images = model_of("depth", 0.2, save_dinov2(tmp_path / "dino")), split_of("depth").images[:1]
    published = {name: tensor.clone() for name, tensor in model.stored_tensors().items() if name.startswith("encoder.")}
    write_model(trained(model, tmp_path, steps=5, encoder=state), tmp_path / "model.safetensors")
    restored = read_model(tmp_path / "model.safetensors").place_on(DEVICE)
    assert predict(restored, images, 3).prediction == pytest.approx(predict(model, images, 3).prediction, rel=2e-3)
    stored = restored.stored_tensors()
    assert all(torch.equal(tensor, stored[name]) for name, tensor in published.items()) == (state == "frozen")
