"""What a study adds to a published detector: its own classes, learned heads, and the cache of the frozen part."""

import numpy as np
import pytest
import torch

import uqdet
from tests.models.models import CPU
from tests.pretrained.published import photo, save_detector
from uqdet.inference.frames import Frame
from uqdet.inference.params import Inference
from uqdet.inference.predictors import derived_predictor, predictor_for
from uqdet.inference.pretrained.predictor import EncodedQueries
from uqdet.inference.results import to_detections
from uqdet.models.cache import FrozenCache
from uqdet.models.detector import IGNORE_REGION, Sample
from uqdet.models.distributed import Distributed
from uqdet.models.file import write_model
from uqdet.models.params import InitialWeights, Learning, Model
from uqdet.models.pretrained import frozen
from uqdet.models.pretrained.detector import Pretrained
from uqdet.models.pretrained.losses import Matches, Truth, set_loss
from uqdet.models.recipe import Recipe
from uqdet.models.spec import ModelSpec
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer

CLASSES = ("vehicle", "person", "rider")
OWN_OUTPUTS = {"vehicle": (2, 3), "person": (0,)}


def base_of(folder, kind="detr", shorter_side=64):
    if not (folder / "config.json").exists():
        save_detector(folder, kind)
    weights = InitialWeights(source=str(folder), own_outputs=OWN_OUTPUTS)
    return Pretrained.initial(ModelSpec(name="base", classes=CLASSES), Model(shorter_side=shorter_side), weights, 0)


def variant_of(base, **changes):
    model = base.build(base.spec.model_copy(update=changes))
    model.inherit(base)
    return model


@torch.no_grad()
def plain_pass(model, pixels):
    (outputs,) = EncodedQueries(model, Frame("photo", pixels, model.resize(pixels))).passes(None, 2**30)
    return outputs


def sample_of(model, pixels, boxes, classes, seed=0, resized=None):
    """`boxes` are in the pixels of the original."""
    image = model.resize(pixels) if resized is None else resized
    scale = torch.tensor([image.shape[1] / pixels.shape[1], image.shape[0] / pixels.shape[0]] * 2)
    return Sample(f"frame {seed}", image, torch.as_tensor(boxes).float() * scale, torch.tensor(classes).long(), seed)


def train(model, batches, rate, **settings):
    trainer = Trainer(model, Train(**settings), Distributed(CPU))
    return [trainer.step(batch, rate * (1 - step / len(batches))).loss for step, batch in enumerate(batches)]


@pytest.mark.parametrize("kind", ["detr", "conditional"])
def test_classes_are_pooled_as_the_models_scores_are_meant(tmp_path, kind):
    network, processor = save_detector(tmp_path, kind)
    with torch.no_grad():
        size = {"shortest_edge": 48, "longest_edge": 1333}
        logits = network(**processor(images=photo(), size=size, return_tensors="pt")).logits[0]
    theirs = logits.softmax(-1) if kind == "detr" else logits.sigmoid()
    vehicle = theirs[:, 2:4].sum(-1) if kind == "detr" else theirs[:, 2:4].amax(-1)
    expected = torch.stack([vehicle, theirs[:, 0], torch.zeros(12)], dim=1)
    ours = plain_pass(base_of(tmp_path, shorter_side=48), photo()).scores[0]
    torch.testing.assert_close(ours, expected, atol=5e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["detr", "two_stage", "d_fine"])
def test_tuning_the_decoder_teaches_a_new_class_and_the_file_keeps_it(tmp_path, kind):
    model = base_of(tmp_path, kind)
    before = {name: value.clone() for name, value in model.published.state_dict().items()}
    box = plain_pass(model, photo()).boxes[0, 3].clamp(min=0).minimum(torch.tensor([150, 90] * 2))
    batch = [sample_of(model, photo(), box[None], [2]), sample_of(model, photo(1, 120, 100), torch.zeros(0, 4), [])]
    train(model, [batch] * 80, 0.05, tune="decoder", backbone_factor=0.02, focal_alpha=0.75)
    changed = [name for name, value in model.published.state_dict().items() if not value.equal(before[name])]
    assert changed and all(".decoder.layers." in name for name in changed)

    write_model(model, tmp_path / "tuned.safetensors")
    best = uqdet.load_model(tmp_path / "tuned.safetensors", device="cpu").predict(photo()).rows.iloc[0]
    assert best["label"] == "rider" and best["score"] > 0.3
    assert best["score"] == pytest.approx(float(plain_pass(model, photo()).scores.max()), abs=1e-4)


def strongest_vehicle(model):
    outputs = plain_pass(model, photo())
    query = int(outputs.scores[0, :, 0].argmax())
    return query, outputs.boxes[0, query]


@pytest.mark.slow
@pytest.mark.parametrize("head", ["laplace", "gaussian"])
def test_the_box_head_recovers_a_known_noise_and_the_chance_head_a_known_rate(tmp_path, head):
    model = variant_of(base_of(tmp_path), head=head, chance=True)
    model.use_cache(FrozenCache(tmp_path / "cache", 2**30))
    model.class_head.requires_grad_(False)
    query, box = strongest_vehicle(model)
    rng, size = np.random.default_rng(0), (box[2:] - box[:2]).tile(2).numpy()
    bias, std = size * [0.03, 0, 0, -0.03], size * [0.01, 0.04, 0.02, 0.03]
    pixels, resized = photo(), model.resize(photo())

    def labelled(present):
        noise = rng.laplace(0, std / np.sqrt(2)) if head == "laplace" else rng.normal(0, std)
        return sample_of(model, pixels, (box.numpy() + bias + noise)[None][:present], [0][:present], resized=resized)

    train(model, [[labelled(present) for present in (1, 1, 1, 0) * 2] for _ in range(400)], 0.01)
    outputs = plain_pass(model, photo())
    np.testing.assert_allclose(outputs.box_variance[0, query].sqrt(), std, rtol=0.2)
    np.testing.assert_allclose((outputs.boxes[0, query] - box).numpy() / size, bias / size, atol=0.006)
    assert float(outputs.scores[0, query, 0]) == pytest.approx(0.75, abs=0.02)


def test_an_ensembles_members_differ_and_each_makes_one_pass(tmp_path):
    model = variant_of(base_of(tmp_path), head="laplace", chance=True, members=3)
    _, box = strongest_vehicle(model)
    train(model, [[sample_of(model, photo(), box[None] + seed % 3, [0], seed)] for seed in range(12)], 0.01)
    write_model(model, tmp_path / "ensemble.safetensors")
    found = uqdet.load_model(tmp_path / "ensemble.safetensors", device="cpu").predict(photo(), passes=30)
    assert (found.provenance.passes, found.provenance.title) == (3, "Laplace+Chance+Ensemble-3")
    assert len(found.rows) and (found.rows["score_var"] > 0).all()
    assert (found.box_variance("aleatoric") > 0).all() and (found.box_variance("epistemic") > 0).all()


def test_the_cache_runs_frozen_layers_once_and_never_serves_other_weights(tmp_path, monkeypatch):
    runs, encode = [], frozen.encode
    monkeypatch.setattr(frozen, "encode", lambda *arguments: runs.append(1) or encode(*arguments))
    expected = plain_pass(base_of(tmp_path, "rt_detr"), photo()).scores

    def scores(change=lambda network: None, limit=2**30):
        model = base_of(tmp_path)
        change(model.published.network.model)
        model.use_cache(FrozenCache(tmp_path / "cache", limit))
        runs.clear()
        return plain_pass(model, photo()).scores

    assert scores(limit=0).equal(expected) and not list(tmp_path.glob("cache/*/*"))
    assert scores().equal(expected) and len(runs) == 1
    assert scores().equal(expected) and not runs
    assert not scores(lambda network: network.decoder.layers[1].mlp.fc2.weight.mul_(2)).equal(expected) and not runs
    assert not scores(lambda network: network.enc_output[0].weight.neg_()).equal(expected) and len(runs) == 1
    for path in tmp_path.glob("cache/*/*"):
        path.write_bytes(path.read_bytes()[:-5])
    assert scores().equal(expected) and len(runs) == 1


def test_an_object_goes_to_the_highest_score_that_reaches_it_and_a_crowd_excuses():
    boxes = torch.tensor([[0, 0, 0.2, 0.2], [0, 0, 0.2, 0.25], [0.5, 0.5, 0.6, 0.6]])
    image, labelled = torch.zeros(100, 100, 3), torch.tensor([[0, 0, 20, 20.0], [40, 40, 90, 90]])
    truth = Truth.of(Sample("a", image, labelled, torch.tensor([0, IGNORE_REGION]), 0), CPU)
    scores = torch.tensor([[0.4], [0.8], [0.9]])
    assert [part.tolist() for part in Matches.of(scores, boxes, truth, 0.5)] == [[1], [0]]
    assert [part.tolist() for part in Matches.of(scores, boxes, truth, 0.9)] == [[0], [0]]
    logits = torch.cat([scores, 1 - scores], dim=1).log()
    # The first query is assigned, and its box is exact. The second learns "no object" at a tenth of the weight.
    assert float(set_loss(logits, scores, boxes, truth, Learning(), 0.1)) == pytest.approx(
        -np.log(0.4) - 0.1 * np.log(0.2), abs=1e-4
    )


@pytest.mark.parametrize(
    ("members", "merge", "fusion"),
    [(1, "before_nms", "cluster"), (2, "before_nms", "bayesod"), (2, "before_nms", "nms"), (2, "after_nms", "nms")],
)
def test_a_full_covariance_passes_through_fusions_and_ensembles(tmp_path, members, merge, fusion):
    models = [variant_of(base_of(tmp_path), head="full_gaussian", loss="energy") for _ in range(members)]
    for model in models:
        _, box = strongest_vehicle(model)
        model.loss([sample_of(model, photo(), box[None] + 0.2, [0])], Train(), True).summed.backward()
        (head,) = model.heads
        assert head.output.weight.grad.abs().sum() > 0
        torch.nn.init.normal_(head.output.weight, std=0.03)
    recipe = Recipe(name="made", group=None, of=("a", "b")[:members], merge=merge, fusion=fusion)
    predictor = derived_predictor(recipe, [predictor_for(model, Inference(), "hash") for model in models])
    result = predictor.run(predictor.frame("photo", photo()))[predictor.passes]
    found = to_detections([result], predictor.provenance())
    assert (found.provenance.fusion, found.provenance.networks) == (fusion, members)
    covariance = found.box_covariance()
    assert len(covariance) and np.linalg.eigvalsh(covariance).min() > 0 and np.abs(covariance[:, 0, 1]).max() > 0
