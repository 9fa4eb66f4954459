"""A library's detector gives here what it gives by itself. The weights are random."""

import copy
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision.models import get_model
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.rpn import AnchorGenerator

from tests.wrapped.conftest import CLASSES, picture, predicted
from uqdet import UqdetError

LOADS = "from tests.wrapped.test_libraries import small_rcnn\nreturn small_rcnn()"


def small_rcnn(**options):
    torch.manual_seed(0)
    backbone = nn.Sequential(nn.Conv2d(3, 6, 8, stride=8), nn.ReLU())
    backbone.out_channels = 6
    parts = {"box_head": TwoMLPHead(6 * 49, 16), "box_predictor": FastRCNNPredictor(16, 4)}
    parts |= {"rpn_anchor_generator": AnchorGenerator(((24,),), ((1.0,),)), "rpn_post_nms_top_n_test": 12}
    own = {"box_score_thresh": 0.9, "box_detections_per_img": 2} | options
    return FasterRCNN(backbone, min_size=64, max_size=128, **parts, **own).eval()


def as_tensor(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1) / 255


def lively(network, size):
    """Under the batch norm of a new model, features fade to nothing."""
    for part in network.modules():
        if isinstance(part, nn.BatchNorm2d):
            part.train().momentum = 1.0
    with torch.no_grad():
        network(torch.stack([as_tensor(picture(seed, size, size)) for seed in range(4)]))
    return network.eval()


def assert_same(found, boxes, scores, names, pixels=1e-3, score=1e-6):
    """In any order, as rounding may swap two scores."""
    boxes, scores, names = np.asarray(boxes), np.asarray(scores), np.asarray(names)
    is_box = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    assert len(found) == is_box.sum() > 5
    same = np.abs(found.boxes[:, None] - boxes).max(axis=2) < pixels
    same &= np.abs(found.rows["score"].to_numpy()[:, None] - scores) < score
    same &= found.rows["label"].to_numpy(object)[:, None] == names
    assert same.any(axis=1).all() and same.any(axis=0)[is_box].all()


def assert_as_torchvision(found, model, names, **tolerance):
    with torch.no_grad():
        (own,) = model([as_tensor(picture())])
    assert_same(found, own["boxes"], own["scores"], np.array(names)[own["labels"]], **tolerance)


def test_torchvision_keeps_weak_detections_and_skips_the_background(study):
    found = predicted(study(code=LOADS, classes=CLASSES))
    uncut = small_rcnn(box_score_thresh=0.05, box_detections_per_img=100)
    assert_as_torchvision(found, uncut, ["", *CLASSES])
    assert not found.rows.columns.str.startswith("score_mean_").any()


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (None, "does not name its 4 outputs"),
        (["car", "bike"], "has 3 classes.* names 2"),
        (dict(enumerate(CLASSES)), "names the id 0.* are 1 to 3"),
        (dict(enumerate(CLASSES, 2)), "names the id 4"),
    ],
)
def test_classes_that_do_not_fit_are_refused(study, classes, message):
    with pytest.raises(UqdetError, match=message):
        predicted(study(code=LOADS, classes=classes))


@pytest.mark.slow
def test_torchvision_by_name_from_a_file(study):
    name = "ssdlite320_mobilenet_v3_large"
    torch.manual_seed(0)
    model = get_model(name, weights_backbone=None, num_classes=4, score_thresh=0.05, detections_per_img=100).eval()
    lively(model.backbone, 64)
    save_file(model.state_dict(), "ssd.safetensors")
    path = study(detector=name, weights="ssd.safetensors", classes=CLASSES)
    assert_as_torchvision(predicted(path), model, ["", *CLASSES])
    with pytest.raises(UqdetError, match="does not hold the state_dict of torchvision's fasterrcnn_mobile"):
        predicted(study(detector="fasterrcnn_mobilenet_v3_large_fpn", weights="ssd.safetensors", classes=CLASSES))


def test_dropout_in_torchvision_is_seeded_by_the_picture(study):
    path = study(code=LOADS, classes=CLASSES, dropout="inserted")
    alone, second = predicted(path, passes=3), predicted(path, [picture(1), picture()], passes=3).select(["1"])
    assert alone.rows.drop(columns="image").equals(second.rows.drop(columns="image"))
    assert (alone.rows["score_var"] > 0).all() and (alone.box_variance() > 0).any()
    assert (alone.provenance.title, alone.provenance.passes) == ("mine+UntrainedDrop-20", 3)


@pytest.mark.slow
def test_onnx_from_torchvision(study):
    pytest.importorskip("onnxruntime")
    model = small_rcnn(box_score_thresh=0.05, box_detections_per_img=100)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, ([as_tensor(picture())],), "rcnn.onnx", opset_version=17, dynamo=False)
    found = predicted(study(detector="onnx", weights="rcnn.onnx", classes=dict(enumerate(CLASSES, 1))))
    assert_as_torchvision(found, model.eval(), ["", *CLASSES], score=1e-5)
    with pytest.raises(UqdetError, match="from 0 or from 1"):
        predicted(study(detector="onnx", weights="rcnn.onnx", classes=CLASSES))


def test_an_onnx_file_that_does_not_describe_itself_is_refused(study):
    pytest.importorskip("onnxruntime")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(nn.Flatten(2), (torch.zeros(1, 3, 2, 3),), "net.onnx", dynamo=False)
    with pytest.raises(UqdetError, match=r"variants.mine: net.onnx takes .*\(1, 3, 6\).*function in methods/"):
        predicted(study(detector="onnx", weights="net.onnx"))


@pytest.fixture
def yolo(monkeypatch, tmp_path_factory):
    """Saves a checkpoint, and opens it as a user of the library would."""
    settings = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": tmp_path_factory.mktemp("yolo")}
    for key, value in settings.items():
        monkeypatch.setenv(key, str(value))
    ultralytics, threads = pytest.importorskip("ultralytics"), torch.get_num_threads()

    def saved(name, design="yolo11n.yaml"):
        torch.manual_seed(0)
        network = pytest.importorskip("ultralytics.nn.tasks").DetectionModel(design, nc=3, verbose=False)
        network.names = dict(enumerate(["Car", "pedestrian", "bicycle"]))
        for key, values in lively(network.eval(), 96).state_dict().items():
            if "cv3." in key and key.endswith(".2.bias") and key.startswith(f"model.{len(network.model) - 1}."):
                values.fill_(-2.0)
        torch.save({"model": copy.deepcopy(network), "train_args": {"imgsz": 96, "task": "detect"}}, name)
        return ultralytics.YOLO(Path(name).absolute())

    yield saved
    torch.set_num_threads(threads)


def assert_as_ultralytics(found, model, **tolerance):
    own = model.predict(Image.fromarray(picture()), conf=0.05, max_det=100, verbose=False)[0].boxes
    assert_same(found, own.xyxy, own.conf, np.array(CLASSES)[own.cls.int()], **tolerance)


@pytest.mark.slow
def test_ultralytics_and_its_dropout_after_fusing(study, yolo):
    model, entry = yolo("best.pt"), {"detector": "ultralytics", "weights": "best.pt", "unpickle": True}
    assert_as_ultralytics(predicted(study(**entry)), model)
    assert (predicted(study(**entry, dropout="inserted"), passes=2).rows["score_var"] > 0).mean() > 0.5
    with pytest.raises(UqdetError, match=r"model\.0\.bn gave no features"):
        predicted(study(**entry, dropout="inserted", layers="model.0.bn"), passes=2)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"nms": True, "conf": 0.05}], ids=["raw", "nms"])
def test_onnx_from_ultralytics(study, yolo, options):
    pytest.importorskip("onnxruntime")
    model = yolo("best.pt")
    with warnings.catch_warnings(action="ignore"):
        exported = type(model)(model.export(format="onnx", simplify=False, **options), task="detect")
    pixels = picture(width=96, height=60)  # it needs no resizing, in which OpenCV rounds otherwise
    own = exported.predict(pixels[..., ::-1], conf=0.05, max_det=100, verbose=False)[0].boxes
    found = predicted(study(detector="onnx", weights="best.onnx"), pixels)
    assert_same(found, own.xyxy, own.conf, np.array(CLASSES)[own.cls.int()])
