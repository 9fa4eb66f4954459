import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import uqdet

BOX = [20, 10, 70, 50]


def picture():
    pixels = np.zeros((80, 200, 3), np.uint8)
    pixels[10:50, 20:70] = 255
    return pixels


def bright_box(pixels, label=1):
    rows, columns = np.nonzero(pixels[..., 0] > 127)
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    return np.array([[*box, 0.5 + box[0] / 1000, label]])


def test_the_boxes_of_mirrored_and_resized_views_are_put_back(tmp_path):
    Image.fromarray(picture()).save(tmp_path / "007.png")
    found = uqdet.sample_detections(bright_box, tmp_path, augment=True, classes=["bike", "car"])
    assert found.rows[["image", "label", "found_by"]].to_numpy().tolist() == [["007", "car", 4]]
    assert found.boxes[0] == pytest.approx(BOX, abs=0.5)
    assert (found.provenance.views, found.provenance.passes, found.provenance.classes) == (4, 4, ("bike", "car"))


@pytest.mark.parametrize(("canvas", "widths"), [(True, [80, 80, 100, 100]), (False, [100] * 4)])
def test_a_detector_that_resizes_its_input_sees_smaller_objects_on_the_canvas(canvas, widths):
    seen = []

    def resizing(pixels):
        found = bright_box(np.asarray(Image.fromarray(pixels).resize((400, 160))))
        seen.append(found[0, 2] - found[0, 0])
        found[:, :4] *= pixels.shape[1] / 400
        found[:, 4] += len(seen) / 100
        return found

    found = uqdet.sample_detections(resizing, picture(), augment=True, canvas=canvas)
    assert sorted(seen) == pytest.approx(widths, abs=2) and found.boxes[0] == pytest.approx(BOX, abs=0.5)
    assert found.provenance.form.canvas == canvas


def test_the_bare_canvas_holds_no_object_and_no_part_of_one():
    def greedy(pixels):
        height, width = pixels.shape[:2]
        on_grey = [[170, 10, 195, 40, 0.9, 2]] if (pixels[:, -1] == 114).all() else []
        return np.array([[0, 0, width, height, 0.5 + bright_box(pixels)[0, 0] / 1000, 1], *on_grey])

    assert uqdet.sample_detections(greedy, picture(), augment=True).boxes.tolist() == [[0, 0, 200, 80]]


@pytest.mark.slow
def test_a_random_function_gives_its_spread():
    rng = np.random.default_rng(0)

    def noisy(_):
        return {"boxes": torch.tensor(BOX + rng.normal(0, 2, (1, 4))), "scores": [0.8], "labels": torch.tensor([3])}

    found = uqdet.sample_detections(noisy, [picture()] * 20, passes=10, method="dropout", box_prior=0)
    assert np.sqrt(found.box_variance().mean()) == pytest.approx(2, rel=0.08)
    assert found.provenance.has_dropout and set(found.rows["label"]) == {"3"}


def test_a_list_of_functions_is_an_ensemble_and_an_empty_image_stays_listed():
    def nothing(_):
        return np.empty((0, 6))

    def member(pixels):
        return bright_box(pixels) if pixels.any() else nothing(pixels)

    found = uqdet.sample_detections([member, nothing], [picture(), picture() * 0])
    assert (found.provenance.members, len(found.frames), list(found.rows["score"])) == (2, 2, [0.26])


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "no spread"), ({"passes": 2}, "dropout was on"), ({"augment": True, "classes": ["car"]}, "counts from 0")],
)
def test_what_cannot_give_a_spread_is_refused(options, message):
    with pytest.raises(uqdet.UqdetError, match=message):
        uqdet.sample_detections(bright_box, picture(), **options)


def varies(module, *inputs):
    with torch.no_grad():
        return not torch.equal(module(*inputs), module(*inputs))


def test_dropout_is_turned_on_and_batch_norm_is_not():
    model = uqdet.enable_dropout(nn.Sequential(nn.BatchNorm1d(32), nn.Dropout(0.5)))
    assert varies(model, torch.ones(4, 32))
    assert not model[0].running_mean.any()
    assert not varies(model.eval(), torch.ones(4, 32))


def test_dropout_inside_a_transformer_layer_and_as_a_number_is_found():
    class Functional(nn.Module):
        def __init__(self):
            super().__init__()
            self.activation_dropout = 0.3

        def forward(self, values):
            return nn.functional.dropout(values, self.activation_dropout, self.training)

    for module in (nn.TransformerEncoderLayer(16, 2, 16, batch_first=True), Functional()):
        assert varies(uqdet.enable_dropout(module), torch.randn(2, 5, 16))


def test_a_model_without_dropout_says_what_to_do():
    with pytest.raises(uqdet.UqdetError, match="augment=True"):
        uqdet.enable_dropout(nn.Linear(2, 2))
    with pytest.raises(uqdet.UqdetError, match="Give `rate`"):
        uqdet.enable_dropout(nn.Dropout(0.0))
    assert varies(uqdet.enable_dropout(nn.Dropout(0.0), rate=0.5), torch.ones(64))


@pytest.mark.parametrize("odd", [[np.nan, 5, 9, 9, 0.5, 1], [9, 5, 8, 9, 0.5, 1], [1, 5, 9, 9, 0.5, np.nan]])
def test_an_odd_row_does_not_stop_the_run(odd, caplog):
    rng = np.random.default_rng(0)

    def detect(pixels):
        return np.array([*([3 * n, 10, 3 * n + 2, 30, rng.uniform(0.5, 0.6), 1] for n in range(60)), odd])

    found = uqdet.sample_detections(detect, picture(), passes=2, classes=["bike", "car"])
    assert found.rows["found_by"].tolist() == [2] * 60 and "1 of 61" in caplog.text


def test_a_detector_that_ignores_the_image_is_not_blamed_for_the_mirroring():
    def detect(pixels):
        boxes = [[2 + 3 * place, 10 * place, 22 + 3 * place, 10 * place + 9] for place in range(8)]
        return {"boxes": boxes, "scores": [0.9] * 8, "labels": [0] * 8}

    found = uqdet.sample_detections(detect, [np.zeros((100, 200, 3), np.uint8)] * 12, augment=True)
    assert len(found.frames) == 12 and found.rows["found_by"].max() < 4
