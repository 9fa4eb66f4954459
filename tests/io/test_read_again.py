"""Detections that were read without labels remember what their file and the options said."""

from pathlib import Path

import numpy as np
import pytest

import uqdet
from tests.api.deploy.scenes import scenes
from tests.data.writers import write_json
from uqdet.core.errors import UqdetError
from uqdet.tables.labels import save_labels

LABELS, RESULTS = scenes(12)
CLEAN = uqdet.read_predictions(RESULTS, LABELS)
STORED = Path(__file__).parents[1] / "formats"


def with_boxes(box):
    return [item | {"bbox": box(*item["bbox"])} for item in RESULTS]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [None, ".csv", ".parquet"])
@pytest.mark.parametrize(
    ("results", "options"),
    [
        (with_boxes(lambda x, y, w, h: [y, x, y + h, x + w]), {"box_format": "yxyx"}),
        (with_boxes(lambda *box: [each / 2 for each in box]), {"box_scale": "0.5"}),
        ([item | {"category_id": {3: 1, 7: 2}[item["category_id"]]} for item in RESULTS], {"class_ids": "from-1"}),
        (
            [item | {"category_name": {3: "auto", 7: "bus"}[item["category_id"]]} for item in RESULTS],
            {"class_map": {"auto": "car"}},
        ),
    ],
)
def test_an_option_holds_on_and_applies_once(tmp_path, results, options, suffix, caplog):
    found = uqdet.read_predictions(results, **options)
    if suffix:
        uqdet.write_predictions(found, found := tmp_path / f"found{suffix}")
    for again in ({}, options):
        read = uqdet.read_predictions(found, LABELS, **again)
        assert read.boxes == pytest.approx(CLEAN.boxes) and read.rows["label"].equals(CLEAN.rows["label"])
        origin, direct = read.provenance.origin, uqdet.read_predictions(results, LABELS, **options).provenance.origin
        assert origin == direct
    assert not caplog.text


@pytest.mark.slow
def test_a_calibration_knows_the_ids_of_detections_that_were_read_before():
    labels, results = scenes(20)
    fitted = uqdet.calibrate(labels, uqdet.read_predictions(results, labels))
    assert set(uqdet.apply(fitted, results).rows["label"]) == {"car", "bus"}


def test_labels_keep_their_ids_through_select_and_parquet(tmp_path):
    swapped = [image | {"file_name": f"{13 - image['id']}.jpg"} for image in LABELS["images"]]
    labels = uqdet.read_labels(write_json(tmp_path / "labels.json", LABELS | {"images": swapped})).select(["12", "1"])
    save_labels(labels, tmp_path / "val.parquet")
    for given in (labels, tmp_path / "val.parquet"):
        rows = uqdet.read_predictions([RESULTS[0] | {"image_id": 1, "category_id": 7}], given).rows
        assert rows[["image", "label"]].to_numpy().tolist() == [["12", "bus"]]
    with pytest.raises(UqdetError, match="the labels lack its image 10"):
        uqdet.read_predictions([RESULTS[0] | {"image_id": 3}], labels)


def test_labels_are_selected_by_id(tmp_path):
    labels = uqdet.read_labels(write_json(tmp_path / "labels.json", LABELS))
    assert list(labels.select([3, 1]).frames["image"]) == ["0001", "0003"]


@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
def test_results_without_any_frame_are_read_again(tmp_path, suffix):
    uqdet.write_predictions(uqdet.read_predictions([]), path := tmp_path / f"none{suffix}")
    found = uqdet.read_predictions(path, LABELS)
    assert (len(found), len(found.frames)) == (0, 12)


def test_passes_that_were_read_with_different_numberings_are_not_merged():
    passes = [uqdet.read_predictions(RESULTS[start:], class_ids=f"from-{start}") for start in (0, 1)]
    with pytest.raises(UqdetError, match="different class_ids"):
        uqdet.merge(passes)


def test_named_frames_stay_the_only_ones():
    found = uqdet.read_predictions([item for item in RESULTS if item["image_id"] < 4], frames="named")
    assert list(uqdet.read_predictions(found, LABELS).frames["image"]) == ["0001", "0002", "0003"]


def test_a_name_that_could_be_an_id_is_refused_among_ids():
    with pytest.raises(UqdetError, match="only image_id, and others the name 2"):
        uqdet.read_predictions([RESULTS[0], RESULTS[1] | {"file_name": "2"}])


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("name", ["merged_v1", "applied_v1", "predictions_v2"])
def test_stored_files_keep_their_ids_and_their_missed_frames(name, suffix):
    """Each holds a box of the class 7 on the image with the id 1, from COCO results with boxes as corners."""
    images = [{"id": key, "file_name": f"{3 - key}.jpg"} for key in (1, 2)]
    labels = {"images": images, "categories": [{"id": 7, "name": "bus"}], "annotations": []}
    read = uqdet.read_predictions(STORED / f"{name}.{suffix}", labels)
    assert read.rows[["image", "label"]].to_numpy().tolist() == [["2", "bus"]]
    assert list(read.frames["image"]) == ["1", "2"]
    np.testing.assert_allclose(read.boxes, [[10, 20, 50, 80]])
