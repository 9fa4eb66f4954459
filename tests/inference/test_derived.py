from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import uqdet
from tests.inference.predictors import detect, origins, predictor
from tests.models.models import lively_model, noise_image
from uqdet.core.covariance import to_rows
from uqdet.inference.params import Inference
from uqdet.inference.predictors import EnsemblePredictor, predictor_for
from uqdet.inference.results import to_detections
from uqdet.models.file import write_model
from uqdet.models.recipe import Recipe, write_recipe
from uqdet.study.stages.predictor import scale_of
from uqdet.tables.detections import Detections, variance_columns
from uqdet.tables.labels import Labels
from uqdet.tables.provenance import Provenance

PIXELS = noise_image()


def member(shift, logit=0.0, **changes):
    """The same network, with its boxes moved and its logits raised."""
    model = lively_model(**{"head": "laplace"} | changes)
    with torch.no_grad():
        model.box_subnet.output.bias.view(model.box_subnet.anchors, -1)[:, [0, 2]] += shift
        model.class_subnet.output.bias += logit
    return predictor_for(model, Inference(passes=4), str((shift, logit)))


def run(predictor):
    return to_detections([predictor.run(predictor.frame("a", PIXELS))[predictor.passes]], predictor.provenance())


@pytest.mark.parametrize("head", ["laplace", "full_gaussian"])
def test_before_nms_each_anchor_gets_the_mean_and_the_spread_of_the_members(head):
    members = [member(0, head=head), member(0.1, 0.3, head=head), member(0.5, -0.2, head=head)]
    found = run(EnsemblePredictor.of(members, "before_nms"))
    outputs = []
    for each in members:
        with each.encode(each.frame("a", PIXELS)) as image:
            outputs.append(next(image.passes(None, 1e9)))
    scores, boxes = (np.concatenate([getattr(each, name) for each in outputs]) for name in ("scores", "boxes"))
    anchor, label = np.unravel_index(scores.mean(axis=0).argmax(), scores.shape[1:])
    best, own = found.rows.iloc[0], scores[:, anchor, label]
    assert (best["score"], best["score_var"]) == pytest.approx((own.mean(), own.var(ddof=1)), rel=1e-4)
    spread = np.cov(boxes[:, anchor].T) * (1 if head == "full_gaussian" else np.eye(4))
    assert found.box_covariance("epistemic")[0] == pytest.approx(spread, abs=1e-3)
    assert (found.provenance.members, found.provenance.passes) == (3, 3)


def test_after_nms_a_member_that_finds_nothing_counts_as_0():
    alone, found = run(member(0)), run(EnsemblePredictor.of([member(0), member(0.1, -9)], "after_nms"))
    assert found.rows["score"].iloc[0] == pytest.approx(alone.rows["score"].iloc[0] / 2)


@pytest.mark.parametrize("merge", ["before_nms", "after_nms"])
def test_the_order_of_members_makes_no_difference_and_dropout_counts_in_the_cost(merge):
    members = [member(0), member(0.1, 0.2, dropout="subnets", rate=0.1)]
    one, other = (run(EnsemblePredictor.of(each, merge)) for each in (members, members[::-1]))
    pd.testing.assert_frame_equal(one.rows, other.rows)
    assert one.provenance == other.provenance and one.provenance.passes == 5 and one.has("score_var")


@pytest.mark.parametrize("method", ["dense", "sparse"])
def test_passes_with_a_full_head_keep_their_own_covariance(method):
    sampler = predictor(head="full_gaussian", method=method, screen=0.0)
    found = detect(sampler, PIXELS)[5].candidates
    with sampler.encode(frame := sampler.frame("frame", PIXELS)) as image:
        passes = list(image.passes(sampler.keys(frame), 1e9))
    boxes, learned = (np.concatenate([each[part][:, found.origin[0]] for each in passes]) for part in (0, 2))
    assert found.epistemic[0] == pytest.approx(to_rows(np.cov(boxes.T)), abs=1e-3)
    assert found.aleatoric[0] == pytest.approx(learned.mean(axis=0), abs=1e-3)


@pytest.mark.parametrize("fusion", ["cluster", "bayesod"])
def test_a_fusion_keeps_the_detections_of_nms_and_is_another_model_to_a_calibration(fusion):
    plain = replace(predictor(), model_hash="same")
    fused = plain.with_settings(fusion=fusion)
    assert origins(detect(fused, PIXELS)[5]) == origins(detect(plain, PIXELS)[5])
    assert fused.provenance().fusion == fusion and fused.provenance().model_hash != "same"


def test_without_a_variance_bayesod_gives_way_to_nms_and_says_so():
    assert predictor("none", "smooth_l1", fusion="bayesod").provenance().fusion == "nms"


def test_the_scale_is_that_of_the_errors():
    images, box = [str(number) for number in range(500)], [100, 100, 200, 200]
    table = pd.DataFrame([box] * 500, columns=["x1", "y1", "x2", "y2"], dtype=float).assign(image=images, label="car")
    rows = table.assign(score=0.9, **dict.fromkeys(variance_columns("aleatoric"), 0.25))
    rows.iloc[:, :4] += np.random.default_rng(0).normal(0, 3, (500, 4))
    frames = pd.DataFrame({"image": images})
    found = Detections(rows, frames, Provenance(name="", title="", classes=("car",), box_family="gaussian"))
    labels = Labels(frames=frames, boxes=table.assign(ignore=False), classes=("car",))
    assert scale_of(found, labels) == pytest.approx(6, rel=0.05)
    assert scale_of(found.select(images[:5]), labels) is None


def test_an_ensemble_loads_with_its_members_beside_it(tmp_path):
    members = {"one": member(0), "two": member(0.2)}
    for name, each in members.items():
        write_model(each.model, tmp_path / f"{name}.safetensors")
    recipe = Recipe(name="both", group=None, of=tuple(members), merge="before_nms", fusion=None)
    write_recipe(recipe, path := tmp_path / "both.safetensors")
    found = uqdet.load_model(path, device="cpu").predict(PIXELS)
    assert found.boxes == pytest.approx(run(EnsemblePredictor.of(list(members.values()), "before_nms")).boxes)
    assert (found.provenance.name, found.provenance.title) == ("both", "Laplace+DeepEnsemble-2")
    (tmp_path / "two.safetensors").unlink()
    with pytest.raises(uqdet.UqdetError, match=r"two\.safetensors is not beside it"):
        uqdet.load_model(path)
