"""A function in the study as a variant, and the model file that names it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.wrapped.conftest import predicted
from uqdet import UqdetError
from uqdet.core.params import read_yaml
from uqdet.study.stages.code import Source
from uqdet.study.stages.own_files import own_listing

RED = """
import numpy as np
def detect(pixels):
    rows, columns = np.nonzero(pixels[..., 0] > 200)
    pixels[:] = 0
    shift = int(weights.read_text()) if weights else 0
    box = [columns.min(), rows.min(), columns.max() + 1 + shift, rows.max() + 1]
    return {"boxes": [box, box], "scores": [0.8, 0.7], "labels": ["Pedestrian", "kite"]}
return detect
"""
SQUARE = np.zeros((50, 100, 3), np.uint8)
SQUARE[10:30, 20:60, 0] = 255


def test_views_lead_back_to_the_object(study, caplog):
    found = predicted(study(code=RED, augment={"flip": True, "scales": [0.5, 1]}), SQUARE, box_prior=0)
    assert (found.boxes.tolist(), found.rows["label"].tolist()) == ([[20, 10, 60, 30]], ["person"])
    assert found.rows["score"].tolist() == pytest.approx([0.8])
    assert (found.provenance.views, found.provenance.title) == (4, "mine+TTA-4")
    assert caplog.text.count("kite is no class of the study") == 1


def test_an_ensemble_has_the_mean_and_the_variance_of_its_members(study):
    for name, shift in (("one", "0"), ("two", "4")):
        Path(f"{name}.txt").write_text(shift)
        study(name, code=RED, weights=f"{name}.txt")
    found = predicted(study("both", of=["one", "two"], merge="after_nms"), SQUARE, box_prior=0)
    assert (found.boxes.tolist(), found.box_variance().tolist()) == ([[20, 10, 62, 30]], [[0, 0, 8, 0]])
    with pytest.raises(UqdetError, match="merge: after_nms"):
        study("both", of=["one", "two"])


@pytest.mark.parametrize(
    ("output", "keys", "labels"),
    [
        ("[[1, 1, 9, 9, 0.5, 1]]", {"classes": ["bike", "car"]}, ["car"]),
        ("np.array([[[1, 1, 9, 9, 0.5, 1]]])", {"classes": "coco80"}, ["bike"]),
        ("[dict(boxes=[[1, 1, 9, 9]], scores=[0.5], labels=[1])]", {"classes": "coco91"}, ["person"]),
        ("[[1, 1, 9, 9, 0.5, 7]]", {"class_map": {7: "car"}}, ["car"]),
        ("[[1, 1, 9, 9, 0.5, 'lorry']]", {"class_map": {"lorry": "car"}}, ["car"]),
        ("[[1, 1, 9, 9, 0.5, 'car']]", {"class_map": {"car": None}}, []),
        ("[]", {}, []),
        ("np.empty((0, 6))", {}, []),
    ],
)
def test_forms_of_output_and_their_classes(study, output, keys, labels):
    path = study(code=f"import numpy as np\nreturn lambda pixels: {output}", **keys)
    assert predicted(path).rows["label"].tolist() == labels


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("return 1 / 0", "methods/mine.py, line 4: ZeroDivisionError"),
        ("return lambda pixels: 1 / (len(pixels) - 75)", "on 0: methods/mine.py, line 4: ZeroDivisionError"),
        ("return None", "methods/mine.py: it returned a NoneType"),
        ("return lambda pixels: None", "methods/mine.py on 0: it returned a NoneType"),
        ("return lambda pixels: [[1, 1, 9, 9, 0.5, 2]]", "class 2, and it has no name"),
        ("return lambda pixels: [[1, 1, 9, 9, 55, 'car']]", "looks like percent"),
        ("return lambda pixels: [[30, 1, 9, 9, 0.5, 'car']]", "negative width"),
        ("return lambda pixels: [[0.1, 0.1, 0.9, 0.9, 0.5, 'car']]", "fractions of the image"),
        ("return lambda pixels: [[1, 1, 9, 9, float('nan'), 'car']]", "no finite number"),
    ],
)
def test_a_fault_names_the_file(study, code, message):
    with pytest.raises(UqdetError, match=message):
        predicted(study(code=code))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"detector": "ultralytics", "weights": "yolo11n.pt", "unpickle": True}, "yolo11n.pt does not exist"),
        ({"detector": "ultralytics", "weights": "best.pt"}, "unpickle: true"),
        ({"detector": "ultralytics", "weights": "coco"}, "a .pt file"),
        ({"detector": "fcos_resnet50_fpn"}, "or coco"),
        ({"detector": "yolo"}, "Write methods/yolo.py"),
        ({"detector": "onnx", "weights": "a.onnx", "dropout": "inserted"}, "needs a torch model"),
        ({"dropout": "inserted"}, "Add `detector`"),
        ({"code": RED, "dropout": "backbone"}, "dropout: inserted"),
        ({"code": RED, "dropout": "inserted"}, "function, module"),
        ({"code": RED, "head": "laplace"}, "head has no effect"),
        ({"code": RED, "augment": {"scales": [1.5]}}, "at most 1"),
        ({"code": RED, "classes": "coco"}, "coco80 or coco91"),
        ({"code": RED, "classes": ["cat"]}, "none of the study's"),
    ],
)
def test_an_entry_that_cannot_work_is_refused(study, entry, message):
    with pytest.raises(UqdetError, match=message):
        predicted(study(**entry))


@pytest.mark.parametrize("file", [Path("shift.txt"), Path("methods/mine.py")], ids=str)
def test_other_weights_or_code_rerun_the_variant_and_void_its_model_file(study, file):
    def listing():
        return own_listing("train@mine", read_yaml(Path("params.yaml")), Source().listing_of)

    Path("shift.txt").write_text("0")
    path = study(code=RED, weights="shift.txt")
    before, stored = listing(), path.read_bytes()
    file.write_text(file.read_text() + "\n")
    assert listing() != before
    with pytest.raises(UqdetError, match=f"{file.name} has changed"):
        predicted(path, SQUARE)
    assert study(detector="mine", weights="shift.txt").read_bytes() != stored
    assert len(predicted(path, SQUARE)) == 1


@pytest.mark.parametrize("entry", [{"code": RED}, {"detector": "ultralytics", "unpickle": True}])
def test_a_model_file_alone_loads_no_pickle(study, entry, monkeypatch, tmp_path):
    (tmp_path / "theirs.pt").write_text("0")
    path = shutil.copy(study(weights=str(tmp_path / "theirs.pt"), **entry), tmp_path)
    Path("params.yaml").write_text(json.dumps({"variants": {"mine": {"rate": "dropout.none"}}}))
    for folder in (Path.cwd(), tmp_path):
        monkeypatch.chdir(folder)
        with pytest.raises(UqdetError, match=r"may run code\. Run this in the study"):
            predicted(path)


def test_a_model_file_runs_no_file_of_methods_that_params_do_not_name(study):
    path = study(code=RED)
    Path("params.yaml").write_text(json.dumps({"variants": {"mine": {"rate": "dropout.none"}}}))
    with pytest.raises(UqdetError, match="may run code"):
        predicted(path)
