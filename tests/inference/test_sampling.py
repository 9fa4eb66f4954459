from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Bernoulli

from tests.inference.predictors import DROPOUTS, columns, detect, origins, predictor
from tests.models.models import CPU, SMALL, lively_model, noise_image
from uqdet.inference.params import MomentsScale
from uqdet.inference.predictor import PLAIN
from uqdet.inference.retinanet import sparse
from uqdet.inference.sampling import sample
from uqdet.models import devices
from uqdet.models.dropout import mask_keys
from uqdet.models.inputs import network_input

KEYS = mask_keys(range(7), CPU)


@pytest.fixture(autouse=True)
def always_gather(monkeypatch):
    """On images this small the sparse method would mostly choose the plain convolution."""
    monkeypatch.setattr(sparse, "gathering_pays", lambda *_: True)


@pytest.mark.parametrize("dropout", DROPOUTS)
def test_moments_equal_a_plain_loop_over_stored_passes(dropout):
    chosen = predictor(dropout)
    with chosen.encode(chosen.frame("", noise_image())) as image:
        results = sample(image.passes(KEYS, 1e9), {3, 7}, 0.0)
        images = network_input([image.frame.resized], chosen.model.spec, CPU)
        passes = [chosen.model(images, key[None]) for key in KEYS]
    anchors = image.anchors.flatten(0, 1).double()
    unit = 0.2 * (anchors[:, 2:] - anchors[:, :2]).tile(2)
    assert set(results) == {3, 7}
    for count, found in results.items():
        scores = torch.cat([outputs.classes for outputs in passes[:count]]).flatten(1, 2).double().sigmoid()
        outputs = torch.cat([outputs.boxes for outputs in passes[:count]]).flatten(1, 2).double()
        boxes = anchors + unit * outputs[..., :4]
        for actual, expected in [
            (found.scores, scores.mean(0)),
            (found.score_variance, scores.var(0, correction=1)),
            (found.expected_entropy, Bernoulli(scores).entropy().mean(0)),
            (found.boxes, boxes.mean(0)),
            (found.epistemic, boxes.var(0, correction=1)),
            (found.aleatoric, (2 * (unit * outputs[..., 4:].exp()) ** 2).mean(0)),
        ]:
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5 * expected.abs().max().item())


@pytest.mark.parametrize("dropout", DROPOUTS)
@pytest.mark.parametrize(("size", "layers"), [((75, 205), 4), ((75, 97), 2), ((205, 9), 5)])
def test_sparse_equals_dense_at_the_borders_of_every_level(dropout, size, layers):
    network = SMALL.model_copy(update={"subnet_layers": layers})
    chosen = replace(predictor(dropout), model=lively_model(**DROPOUTS[dropout], head="laplace", model=network))
    assert len(chosen.model.class_subnet.convs) == len(chosen.model.box_subnet.convs) == layers
    with chosen.encode(chosen.frame("", noise_image(0, *size))) as image:
        ends = np.cumsum([0] + [height * width for height, width in image.shapes])
        cells = torch.tensor([*ends[:-1], *(ends[1:] - 1), image.shapes[0][1] - 1, ends[1] // 2]).unique()
        everywhere = sample(image.passes(KEYS, 1e9), {7}, 0.0)[7]
        there = image.candidates(*sparse.sample_cells(image, KEYS, {7}, cells, 0.0, 1e9)[7], 0.0)
    assert len(there.origin) == len(cells) * image.anchors.shape[1]
    for name, values in vars(there).items():
        if values is not None:
            np.testing.assert_allclose(
                values, getattr(everywhere, name)[there.origin], rtol=1e-3, atol=1e-4 if name == "boxes" else 1e-6
            )


@pytest.mark.parametrize("dropout", DROPOUTS)
def test_dropping_cells_leaves_the_detections_of_dense_after_any_number_of_passes(dropout):
    chosen, counts = predictor(dropout, method="sparse", passes=20, screen=1e-6, max_detections=10**6), {1, 3, 5, 20}
    dense, screened = (detect(each, noise_image(), counts) for each in (chosen.with_settings(method="dense"), chosen))
    for count in counts:
        assert origins(screened[count]) == origins(dense[count]) != []
        for name, expected in columns(dense[count]).items():
            if name != "label":
                np.testing.assert_allclose(columns(screened[count])[name], expected, rtol=1e-3, atol=1e-5)
    with chosen.encode(chosen.frame("", noise_image())) as image:
        estimates = chosen.estimate(image, counts)
    assert (len(estimates[20][0].cells) < len(estimates[3][0].cells)) == ("channels" not in dropout)


@pytest.mark.parametrize("dropout", [*DROPOUTS, "none"])
def test_no_candidate_gives_no_detection_and_the_usual_columns(dropout):
    (nothing,) = detect(predictor(dropout, method="sparse", min_score=0.999, screen=1), noise_image()).values()
    (something,) = detect(predictor(dropout, method="sparse"), noise_image()).values()
    assert (len(origins(nothing)), list(columns(nothing))) == (0, list(columns(something)))
    assert len(origins(something)) > 0


def test_the_first_passes_give_what_a_shorter_run_gives():
    pass_counts = detect(predictor(passes=6), noise_image(), {PLAIN, 1, 3})
    assert origins(pass_counts[3]) != origins(pass_counts[6])
    for passes, alone in [(3, predictor(passes=3)), (1, predictor(passes=1)), (PLAIN, predictor("none"))]:
        (expected,) = detect(alone, noise_image()).values()
        assert origins(pass_counts[passes]) == origins(expected)
        np.testing.assert_allclose(columns(pass_counts[passes])["score"], columns(expected)["score"], rtol=1e-5)
    assert np.isnan(columns(pass_counts[1])["score_var"]).all()


def test_boxes_and_variances_are_in_the_original_images_pixels():
    """A flat image is the same input at any size, and a plain pass has no masks that could differ."""
    (small,), (large,) = (
        detect(
            predictor("none", min_score=0.011, nms_iou=1), np.full((75 * scale, 205 * scale, 3), 250, np.uint8)
        ).values()
        for scale in (1, 2)
    )
    assert len(origins(small)) > 0
    np.testing.assert_allclose(columns(large)["x2"], 2 * columns(small)["x2"], rtol=1e-5)
    np.testing.assert_allclose(columns(large)["aleatoric_var_top"], 4 * columns(small)["aleatoric_var_top"], rtol=1e-5)


def test_the_memory_budget_changes_nothing_but_rounding():
    roomy, tight = (detect(replace(predictor(), memory_gb=budget), noise_image())[5] for budget in (4, 1e-9))
    assert origins(roomy) == origins(tight)
    np.testing.assert_allclose(columns(roomy)["score_var"], columns(tight)["score_var"], rtol=1e-3)


@pytest.mark.parametrize(("method", "logit_noise"), [("moments", False), ("sparse", True)])
def test_quadrature_stays_in_float32_under_mixed_precision(monkeypatch, method, logit_noise):
    monkeypatch.setattr(devices, "uses_half", lambda device, precision: True)
    model = lively_model(**DROPOUTS["subnets"], logit_noise=logit_noise)
    chosen = replace(predictor(method=method), model=model, scale=MomentsScale())
    with chosen.encode(chosen.frame("", noise_image())) as image:
        (_, scores), _ = chosen.estimate(image, {chosen.passes})[chosen.passes]
    assert scores.mean.dtype == scores.variance.dtype == scores.expected_entropy.dtype == torch.float32


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dropout", ["subnets", "backbone"])
def test_mixed_precision_keeps_float32_moments_near_the_exact_ones(monkeypatch, device, dropout):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    monkeypatch.setattr(devices, "uses_half", lambda device, precision: precision == "mixed")
    exact = columns(detect(predictor(dropout, method="sparse", precision="float32"), noise_image())[5])
    chosen = predictor(dropout, method="sparse", precision="mixed")
    on_device = replace(chosen, model=chosen.model.place_on(torch.device(device)))
    mixed = columns(detect(on_device, noise_image())[5])
    assert mixed["score_var"].dtype == np.float32
    np.testing.assert_allclose(mixed["score"][:3], exact["score"][:3], rtol=0.02)


@pytest.mark.parametrize("limit", [1, 3, 40])
def test_a_limit_on_detections_gives_the_first_of_the_unlimited_ones(limit):
    many, few = (predictor("none", min_score=0.005, nms_iou=0.1, max_detections=count) for count in (10_000, limit))
    assert origins(detect(few, noise_image())[1]) == origins(detect(many, noise_image())[1])[:limit]


@pytest.mark.parametrize("method", ["dense", "sparse"])
@pytest.mark.parametrize("dropout", ["subnets", "backbone"])
def test_bfloat16_moves_scores_and_spreads_far_less_than_other_masks_do(method, dropout):
    def spreads(**settings):
        chosen = predictor(dropout, method=method, passes=30, **settings)
        with chosen.encode(chosen.frame("", noise_image(width=96))) as image:
            found = chosen.sample(image, {30})[30]
        values = np.column_stack([found.scores.max(axis=1), np.sqrt(found.epistemic).mean(axis=1)])
        return dict(zip(found.origin.tolist(), values, strict=True))

    exact, rounded, other = spreads(), spreads(precision="bfloat16"), spreads(seed=1)
    shared = exact.keys() & rounded.keys() & other.keys()
    by_rounding, by_masks = (np.mean([abs(each[n] - exact[n]) for n in shared], axis=0) for each in (rounded, other))
    assert len(shared) >= 5 and (by_rounding > 0).all()
    assert (by_rounding < by_masks / 4).all()
