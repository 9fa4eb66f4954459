from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Bernoulli

from tests.inference.predictors import DROPOUTS, detect, predictor
from tests.models.models import CPU, lively_model, noise_image
from uqdet.inference.predictor import PLAIN
from uqdet.inference.retinanet import sparse as sampling
from uqdet.inference.retinanet.audit import audit
from uqdet.inference.retinanet.moments import MomentsScale
from uqdet.inference.retinanet.sparse import sample
from uqdet.models.shared import devices
from uqdet.models.shared.dropout import mask_keys
from uqdet.models.shared.inputs import network_input

KEYS = mask_keys(range(7), CPU)


@pytest.fixture(autouse=True)
def always_gather(monkeypatch):
    """On images this small the sparse method would mostly choose the plain convolution."""
    monkeypatch.setattr(sampling, "gathering_pays", lambda *_: True)


@pytest.mark.parametrize("dropout", DROPOUTS)
def test_moments_equal_a_plain_loop_over_stored_passes(dropout):
    chosen = predictor(dropout)
    with chosen.encode(chosen.frame("", noise_image())) as image:
        results = sample(image, KEYS, {3, 7}, None, 0.05, 1e9)
        images = network_input([image.frame.resized], chosen.model.spec, CPU)
        passes = [chosen.model(images, key[None]) for key in KEYS]
    for count, (scores, offsets) in results.items():
        stored_scores = torch.cat([outputs.classes for outputs in passes[:count]]).double().sigmoid()
        stored_boxes = torch.cat([outputs.boxes for outputs in passes[:count]]).double()
        for actual, expected in [
            (scores.mean, stored_scores.mean(0)),
            (scores.variance, stored_scores.var(0, correction=1)),
            (scores.expected_entropy, Bernoulli(stored_scores).entropy().mean(0)),
            (offsets.mean, stored_boxes[..., :4].mean(0)),
            (offsets.epistemic, stored_boxes[..., :4].var(0, correction=1)),
            (offsets.aleatoric, (2 * stored_boxes[..., 4:].exp() ** 2).mean(0)),
        ]:
            torch.testing.assert_close(actual.double(), expected, rtol=1e-3, atol=1e-5 * expected.abs().max().item())


@pytest.mark.parametrize("dropout", DROPOUTS)
@pytest.mark.parametrize("size", [(75, 205), (75, 97), (205, 9)])
def test_sparse_equals_dense_at_the_borders_of_every_level(dropout, size):
    chosen = predictor(dropout)
    with chosen.encode(chosen.frame("", noise_image(0, *size))) as image:
        ends = np.cumsum([0] + [height * width for height, width in image.shapes])
        cells = torch.tensor([*ends[:-1], *(ends[1:] - 1), image.shapes[0][1] - 1, ends[1] // 2]).unique()
        (dense,), (sparse,) = (sample(image, KEYS, {7}, where, 0.0, 1e9).values() for where in (None, cells))
    for everywhere, there in zip(dense, sparse, strict=True):
        for name, values in vars(there).items():
            if values is not None:
                torch.testing.assert_close(values, getattr(everywhere, name)[cells], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("dropout", [*DROPOUTS, "none"])
def test_no_candidate_gives_no_detection_and_the_usual_columns(dropout):
    (nothing,) = detect(predictor(dropout, method="sparse", min_score=0.999, screen=1), noise_image()).values()
    (something,) = detect(predictor(dropout, method="sparse"), noise_image()).values()
    assert (len(nothing.origins), list(nothing.columns)) == (0, list(something.columns))
    assert len(something.origins) > 0


def test_a_prefix_is_what_a_shorter_run_gives():
    pass_counts = detect(predictor(passes=6), noise_image(), {PLAIN, 1, 3})
    assert not torch.equal(pass_counts[3].origins, pass_counts[6].origins)
    for passes, alone in [(3, predictor(passes=3)), (1, predictor(passes=1)), (PLAIN, predictor("none"))]:
        (expected,) = detect(alone, noise_image()).values()
        assert torch.equal(pass_counts[passes].origins, expected.origins)
        np.testing.assert_allclose(pass_counts[passes].columns["score"], expected.columns["score"], rtol=1e-5)
    assert np.isnan(pass_counts[1].columns["score_var"]).all()


def test_boxes_and_variances_are_in_the_original_images_pixels():
    """A flat image is the same input at any size, and a plain pass has no masks that could differ."""
    (small,), (large,) = (
        detect(
            predictor("none", min_score=0.011, nms_iou=1), np.full((75 * scale, 205 * scale, 3), 250, np.uint8)
        ).values()
        for scale in (1, 2)
    )
    assert len(small.origins) > 0
    np.testing.assert_allclose(large.columns["x2"], 2 * small.columns["x2"], rtol=1e-5)
    np.testing.assert_allclose(large.columns["aleatoric_var_top"], 4 * small.columns["aleatoric_var_top"], rtol=1e-5)


def test_the_memory_budget_changes_nothing_but_rounding():
    roomy, tight = (detect(replace(predictor(), memory_gb=budget), noise_image())[5] for budget in (4, 1e-9))
    assert torch.equal(roomy.origins, tight.origins)
    np.testing.assert_allclose(roomy.columns["score_var"], tight.columns["score_var"], rtol=1e-3)


def narrow_screen():
    return predictor(method="sparse", screen=1, max_detections=1000, audit_frames=1)


def test_the_audit_widens_a_screen_that_loses_detections():
    narrow = narrow_screen()
    dense = detect(narrow.with_settings(method="dense"), noise_image(1))[5].origins
    assert len(detect(narrow, noise_image(1))[5].origins) < len(dense)
    widened, record = audit(narrow, [narrow.frame("", noise_image(seed)) for seed in (0, 1, 1)])
    assert (widened.method, record["kept"], record["detections"]) == ("sparse", 1, len(dense))
    assert torch.equal(detect(widened, noise_image(1))[5].origins, dense)


def test_a_screen_that_fails_on_new_frames_gives_way_to_dense():
    """A flat grey frame has no detections, so it leaves the screen as narrow as it was."""
    narrow = narrow_screen()
    frames = [narrow.frame("", pixels) for pixels in (np.full((75, 205, 3), 116, np.uint8), noise_image())]
    chosen, record = audit(narrow, frames)
    dense, sparse = ({*map(tuple, detect(one, noise_image())[5].origins.tolist())} for one in (chosen, narrow))
    assert chosen.provenance().method == "dense"
    assert record["kept"] == pytest.approx(len(dense & sparse) / len(dense), abs=0.03)
    assert record["kept"] < 0.999


@pytest.mark.parametrize(("method", "logit_noise"), [("moments", False), ("sparse", True)])
def test_quadrature_stays_in_float32_under_mixed_precision(monkeypatch, method, logit_noise):
    monkeypatch.setattr(devices, "uses_half", lambda device, precision: True)
    model = lively_model(**DROPOUTS["subnets"], logit_noise=logit_noise)
    chosen = replace(predictor(method=method), model=model, scale=MomentsScale())
    with chosen.encode(chosen.frame("", noise_image())) as image:
        scores, _ = chosen.estimate(image)[chosen.passes]
    assert scores.mean.dtype == scores.variance.dtype == scores.expected_entropy.dtype == torch.float32


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("dropout", ["subnets", "backbone"])
def test_mixed_precision_keeps_float32_moments_near_the_exact_ones(monkeypatch, device, dropout):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    monkeypatch.setattr(devices, "uses_half", lambda device, precision: precision == "mixed")
    exact = detect(predictor(dropout, method="sparse", precision="float32"), noise_image())[5].columns
    chosen = predictor(dropout, method="sparse", precision="mixed")
    on_device = replace(chosen, model=chosen.model.place_on(torch.device(device)), device=torch.device(device))
    mixed = detect(on_device, noise_image())[5].columns
    assert mixed["score_var"].dtype == np.float32
    np.testing.assert_allclose(mixed["score"][:3], exact["score"][:3], rtol=0.02)


@pytest.mark.parametrize("limit", [1, 3, 40])
def test_a_limit_on_detections_gives_the_first_of_the_unlimited_ones(limit):
    many, few = (predictor("none", min_score=0.005, nms_iou=0.1, max_detections=count) for count in (10_000, limit))
    assert torch.equal(detect(few, noise_image())[1].origins, detect(many, noise_image())[1].origins[:limit])
