"""The screen of the sparse method loses no detection in silence, in the pipeline or in `predict`."""

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import uqdet
from tests.inference.predictors import detect, origins, predictor
from tests.models.models import SMALL, lively_model, noise_image
from uqdet.inference.cost import multiply_adds_per_frame
from uqdet.inference.params import Inference
from uqdet.inference.retinanet import predictor as screening
from uqdet.inference.retinanet import sparse
from uqdet.inference.retinanet import sparse as dropping
from uqdet.inference.retinanet.predictor import RetinaNetPredictor, Trial, audit_screen, frames_to_audit
from uqdet.models.file import write_model


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    """On a network this small, no screen saves time."""
    monkeypatch.setattr(sparse, "gathering_pays", lambda *_: True)


@pytest.fixture
def audit_alone(monkeypatch):
    """No frame is checked by itself, which would make up for a bad audit."""
    monkeypatch.setattr(screening, "_SUSPECT", np.inf)


def trial(plain):
    return Trial(np.array(plain), lambda screen: np.array(plain) >= 0.05 * screen)


def screen_after(*frames):
    """The screen starts at a plain score of 0.025, and each round has one frame."""
    return audit_screen(map(trial, frames), Inference(audit_frames=1))


def test_a_screen_is_set_on_some_frames_and_accepted_on_others():
    assert screen_after([0.02, 0.3], [0.013, 0.5]) == (pytest.approx(0.24), {"kept": 1, "frames": 1, "detections": 2})


def test_a_screen_that_loses_a_detection_is_widened_and_tried_again():
    assert screen_after([0.3], [0.01], [0.007])[0] == pytest.approx(0.12)


def test_a_screen_that_fails_twice_is_given_up():
    assert screen_after([0.3], [0.01], [0.001, 0.4]) == (None, {"kept": 0.5, "frames": 1, "detections": 2})


def test_the_audit_records_what_the_widened_screen_and_the_dropping_keep(audit_alone):
    model = lively_model(dropout="subnets", rate=0.3)
    model.class_subnet.output.bias.data -= 2
    settings = Inference(method="sparse", audit_frames=1, max_detections=1000, audit_min_kept=0.9)
    narrow = RetinaNetPredictor(model, settings)
    widened = narrow.audited(list("abcd"), lambda names: (narrow.frame(name, noise_image(1)) for name in names))
    dense, found = (
        origins(detect(each, noise_image(1))[30]) for each in (narrow.with_settings(method="dense"), widened)
    )
    assert 0 < widened.settings.screen < settings.screen
    assert widened.audit["kept"] == pytest.approx(len(set(dense) & set(found)) / len(dense))


def test_the_audit_notices_cells_that_are_dropped_too_early(monkeypatch):
    assert audited([noise_image(seed) for seed in (0, 1, 1)])[1].method == "sparse"
    monkeypatch.setattr(dropping, "_STANDARD_ERRORS", -3)
    assert audited([noise_image(seed) for seed in (0, 1, 1)])[1].method == "dense"


def test_frames_without_detections_are_no_evidence():
    assert screen_after([], [], [0.02], [], [0.5]) == (pytest.approx(0.24), {"kept": 1, "frames": 1, "detections": 1})
    assert screen_after([], [0.3], [], [])[0] == 0


def audited(pictures):
    narrow = predictor(method="sparse", screen=1, max_detections=1000, audit_frames=1)
    order = iter(pictures)
    return narrow, narrow.audited(list("abcd"), lambda names: (narrow.frame(name, next(order)) for name in names))


def test_the_audit_widens_a_screen_that_loses_detections(audit_alone):
    narrow, widened = audited([noise_image(seed) for seed in (0, 1, 1)])
    dense = origins(detect(narrow.with_settings(method="dense"), noise_image(1))[5])
    assert len(origins(detect(narrow, noise_image(1))[5])) < len(dense)
    assert (widened.method, widened.audit["kept"], widened.audit["detections"]) == ("sparse", 1, len(dense))
    assert origins(detect(widened, noise_image(1))[5]) == dense


def test_a_screen_that_saves_no_time_is_left_open_and_costs_no_pass(monkeypatch):
    monkeypatch.undo()
    opened = audited([noise_image()] * 3)[1]
    assert (opened.method, opened.audit["threshold"], opened.audit["frames"]) == ("sparse", 0, 0)
    frames = [opened.frame("", noise_image())]
    assert multiply_adds_per_frame(opened, frames) <= multiply_adds_per_frame(
        opened.with_settings(method="dense"), frames
    )


def test_where_no_screen_passes_the_method_is_dense(monkeypatch):
    lowest = iter([0.3, 0.01, 0.001])
    monkeypatch.setattr(RetinaNetPredictor, "_trial", lambda *_: trial([next(lowest)]))
    made = audited([noise_image()] * 3)[1].provenance()
    assert (made.method, made.screen) == ("dense", {"kept": 0, "frames": 1, "detections": 1, "threshold": None})


@pytest.mark.parametrize(("count", "blank"), [(1, 0), (12, 0), (12, 6)])
def test_predict_finds_what_the_default_screen_would_lose(tmp_path, audit_alone, count, blank):
    """At so high a rate, dropout lifts many scores from far below the screen to above the threshold."""
    model = lively_model(dropout="subnets", rate=0.5)
    model.class_subnet.output.bias.data -= 2
    write_model(model, tmp_path / "model.safetensors")
    pictures, opened = (
        [noise_image(seed) for seed in range(count)],
        uqdet.load_model(tmp_path / "model.safetensors", device="cpu"),
    )
    for name in frames_to_audit([str(position) for position in range(count)], Inference())[:blank]:
        pictures[int(name)] = np.full((75, 205, 3), 116, np.uint8)
    dense, screened = (opened.predict(pictures, method=method, passes=5) for method in ("dense", None))
    unaudited = RetinaNetPredictor(model, Inference(method="sparse", passes=5))
    assert sum(len(origins(detect(unaudited, pixels)[5])) for pixels in pictures) < 0.9 * len(dense.rows)
    assert dense.rows["image"].nunique() == count - blank
    assert screened.provenance.method == "sparse"
    assert screened.rows["image"].tolist() == dense.rows["image"].tolist()
    np.testing.assert_allclose(screened.boxes, dense.boxes, atol=1e-2)


@pytest.mark.slow
def test_night_frames_that_the_audit_never_saw_lose_no_detection(tmp_path):
    """They are 5% of the frames. By day dropout hardly moves this model's scores, and in the dark it lifts some far."""
    model = lively_model(dropout="subnets", rate=0.3)
    bias = model.class_subnet.output.bias.data
    bias[0], bias[1:] = -2.9, -30
    model.class_subnet.output.weight.data *= 2
    write_model(model, tmp_path / "model.safetensors")
    pictures = [110 + noise_image(seed) // 20 for seed in range(40)]
    names = [str(position) for position in range(40)]
    night = [name for name in names if name not in frames_to_audit(names, Inference())[:9]][:2]
    for name in night:
        pictures[int(name)] = noise_image(int(name)) // 8
    opened = uqdet.load_model(tmp_path / "model.safetensors", device="cpu")
    found = opened.predict(pictures, passes=6)
    assert found.provenance.method == "sparse" and found.provenance.screen["threshold"] > 0

    dense = RetinaNetPredictor(model, Inference(passes=6, max_detections=100))
    below_the_screen = 0
    for name in [*night, names[-1]]:
        with dense.encode(dense.frame(name, pictures[int(name)])) as image:
            expected = dense.detect(image)[6].candidates
            plain = image.best_plain_score[expected.origin // image.anchors.shape[1]]
        below_the_screen += int((plain < found.provenance.screen["threshold"]).sum())
        np.testing.assert_allclose(found.select([name]).boxes, expected.boxes, atol=1e-2)
    assert below_the_screen >= 3


def test_a_frame_on_which_the_screen_holds_is_not_run_again():
    model = lively_model(dropout="subnets", rate=0.001)
    model.class_subnet.output.bias.data -= 0.5
    screened = RetinaNetPredictor(model, Inference(method="sparse", passes=5))
    with screened.encode(screened.frame("", noise_image())) as image:
        scores, _ = screened.estimate(image, {5})[5]
    assert 0 < len(scores.cells_reaching(0.05)) <= len(scores.cells) < len(image.all_cells) / 2


@pytest.mark.parametrize(
    "network", [{"depth": 18, "width": 64, "pyramid_channels": 32}, {"depth": 50, "subnet_layers": 2}]
)
def test_the_backbones_share_of_the_work_is_near_the_counted_one(network):
    model = lively_model(model=SMALL.model_copy(update=network))
    with FlopCounterMode(display=False) as backbone:
        stages = model.backbone(model.backbone.prefix(torch.zeros(1, 3, 128, 128)))
    levels = model.pyramid(stages)
    with FlopCounterMode(display=False) as subnets:
        model.class_subnet(levels), model.box_subnet(levels)
    counted = backbone.get_total_flops() / subnets.get_total_flops()
    assert 0.6 * counted < sparse._backbone_work(model) < 1.1 * counted  # the estimate leaves out the stem
