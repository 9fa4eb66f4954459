"""CVAT's XML and Label Studio's JSON, as their docs describe them."""

import json
import zipfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from uqdet import UqdetError, read_labels
from uqdet.api.labelling import export_frames
from uqdet.core.boxes import CORNERS

CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<meta><job><labels><label><name>car</name><type>any</type></label><label><name>cow</name></label>
<label><name>night</name><type>tag</type></label></labels></job></meta>
<image id="0" name="v/1.jpg" width="200" height="100">
<box label="car" occluded="1" xtl="10.5" ytl="20" xbr="50" ybr="40" z_order="0"/>
<box label="car" occluded="0" xtl="100" ytl="40" xbr="140" ybr="60" rotation="90.00"/>
<polygon label="car" points="5,5;30,8;12,44"/><ellipse label="car" cx="50" cy="50" rx="10" ry="5"/>
<mask label="car" rle="0, 12" left="7" top="8" width="4" height="3"/><tag label="night"/>
</image>
<image id="1" name="v/2.jpg" width="200" height="100"/></annotations>"""


def region(kind="rectanglelabels", **value):
    return {"id": "a", "type": kind, "original_width": 200, "original_height": 100, "value": value}


def test_cvat_gives_the_box_around_each_shape_and_lists_empty_frames(tmp_path):
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations.xml", CVAT)
    labels = read_labels(tmp_path / "task.zip")
    assert labels.classes == ("car", "cow") and list(labels.frames["image"]) == ["v/1", "v/2"]
    expected = [[10.5, 20, 50, 40], [110, 30, 130, 70], [5, 5, 30, 44], [40, 45, 60, 55], [7, 8, 11, 11]]
    np.testing.assert_allclose(labels.boxes[CORNERS], expected)


def test_label_studio_gives_pixels_and_only_submitted_tasks(tmp_path):
    box = {"x": 10, "y": 20, "width": 20, "height": 10}
    drawn = [region(**box, rectanglelabels=["car"]), region(**box, rotation=90, rectanglelabels=["cow"])]
    drawn += [region("rectangle", **box), region("labels", **box, labels=["cow"])]
    tasks = {
        "/data/upload/3/0a1b2c3d-a.jpg": [
            {"result": [], "updated_at": "2024"},
            {"result": drawn, "updated_at": "2025"},
        ],
        "/data/local-files/?d=v/b%20c.jpg": [{"result": []}],
        "s3://bucket/skipped.jpg": [{"result": [], "was_cancelled": True}],
        "open.jpg": [],
    }
    content = [{"data": {"image": image}, "annotations": done} for image, done in tasks.items()]
    (tmp_path / "export.json").write_text(json.dumps(content))
    labels = read_labels(tmp_path / "export.json")
    assert list(labels.frames["image"]) == ["a", "v/b c"] and list(labels.boxes["label"]) == ["car", "cow", "cow"]
    np.testing.assert_allclose(labels.boxes[CORNERS], [[20, 20, 60, 30], [10, 20, 20, 60], [20, 20, 60, 30]])


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("a.xml", '<annotations><track id="0" label="car"/></annotations>', "CVAT for images"),
        ("a.json", '[{"data": {"image": "a.jpg"}, "annotations": []}]', "no task has been submitted"),
        (
            "a.json",
            json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": [region("brushlabels")]}]}]),
            "must be a rectangle",
        ),
    ],
)
def test_an_export_without_frames_says_what_to_do(tmp_path, name, content, advice):
    (tmp_path / name).write_text(content)
    with pytest.raises(UqdetError, match=advice):
        read_labels(tmp_path / name)


def test_exported_frames_come_back_under_their_names(tmp_path):
    names, classes = ["v 1/a&b", "v2/a&b"], ["<car>", "unseen"]
    for name in names:
        (tmp_path / "images" / name).parent.mkdir(parents=True)
        Image.new("RGB", (200, 100)).save(tmp_path / f"images/{name}.png")
    boxes = pd.DataFrame([[names[0], "<car>", 10.0, 20.0, 50.0, 90.0]], columns=["image", "label", *CORNERS])
    assert export_frames(tmp_path, names, classes, tmp_path / "images", boxes) == []
    assert zipfile.ZipFile(tmp_path / "cvat/images.zip").namelist() == [f"{name}.png" for name in names]
    assert [
        each.get("value") for each in ElementTree.parse(tmp_path / "label-studio/config.xml").iter("Label")
    ] == classes
    tasks = json.loads((tmp_path / "label-studio/tasks.json").read_text())
    assert tasks[0]["data"]["image"] == "/data/local-files/?d=images/v%201/a%26b.png"
    submitted = [task | {"annotations": task.get("predictions", [{"result": []}])} for task in tasks]
    (tmp_path / "back.json").write_text(json.dumps(submitted))
    for back in map(read_labels, (tmp_path / "cvat/annotations.xml", tmp_path / "back.json")):
        assert list(back.frames["image"]) == names
        pd.testing.assert_frame_equal(back.boxes[boxes.columns], boxes, check_dtype=False)
    assert back.classes == tuple(classes)

    export_frames(tmp_path / "audit", names, classes, tmp_path / "images")
    assert "predictions" not in (tmp_path / "audit/label-studio/tasks.json").read_text()
    assert not (tmp_path / "audit/cvat/annotations.xml").exists()
