import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.writers import random_labels
from uqdet.core.errors import UqdetError
from uqdet.io.read import read_predictions
from uqdet.io.results.write import write_predictions
from uqdet.tables.detections import Detections, variance_columns
from uqdet.tables.provenance import Provenance

LABELS = random_labels(6)


def detections_on(images):
    """On the first four frames, of which the second has none."""
    rng = np.random.default_rng(0)
    rows = LABELS.boxes.loc[LABELS.boxes["image"].isin(["f0000", "f0002", "f0003"]), :"y2"].reset_index(drop=True)
    rows["image"] = rows["image"].map(dict(zip(LABELS.frames["image"], images, strict=False)))
    for column in ("score", "score_var", "score_mean_car", "outer_x1", *variance_columns("aleatoric")):
        rows[column] = rng.uniform(size=len(rows)).astype(np.float32)
    rows["score_var"] /= 4
    frames = pd.DataFrame({"image": images, "width": 64.0, "height": 48.0, "brightness": rng.uniform(size=4)})
    return Detections(rows, frames, Provenance(name="m", title="M", classes=LABELS.classes, box_family="laplace"))


DETECTIONS = detections_on([f"images/f000{number}.jpg" for number in range(4)])
NAMES = st.text("=+-@'\",;é1 NA", min_size=1, max_size=4).filter(lambda name: name == name.strip())


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(NAMES, min_size=4, max_size=4, unique=True), st.sampled_from([".csv", ".parquet"]))
def test_everything_survives_whatever_the_names(tmp_path_factory, images, suffix):
    path, written = tmp_path_factory.getbasetemp() / f"round{suffix}", detections_on(images)
    write_predictions(written, path)
    read = read_predictions(path)
    pd.testing.assert_frame_equal(read.rows, written.rows.astype(read.rows.dtypes), check_exact=True)
    pd.testing.assert_frame_equal(read.frames, written.frames)
    assert read.provenance == written.provenance


def test_coco_results_keep_boxes_scores_and_standard_deviations(tmp_path):
    write_predictions(DETECTIONS, tmp_path / "p.json")
    first, row = json.loads((tmp_path / "p.json").read_text())[0], DETECTIONS.rows.iloc[0]
    assert first["bbox"] == pytest.approx([row.x1, row.y1, row.x2 - row.x1, row.y2 - row.y1])
    read = read_predictions(tmp_path / "p.json", LABELS)
    assert read.boxes == pytest.approx(DETECTIONS.boxes)
    assert read.box_variance() == pytest.approx(DETECTIONS.box_variance())
    assert (list(read.rows["label"]), read.provenance.box_family) == (list(DETECTIONS.rows["label"]), "laplace")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_own_files_count_the_frames_seen_and_no_others(tmp_path, suffix):
    write_predictions(DETECTIONS, tmp_path / f"p{suffix}")
    assert list(read_predictions(tmp_path / f"p{suffix}", LABELS).frames["image"]) == list(LABELS.frames["image"][:4])
    with pytest.raises(UqdetError, match="is 64x48 here and 128x48 in the labels"):
        read_predictions(tmp_path / f"p{suffix}", replace(LABELS, frames=LABELS.frames.assign(width=128)))


def test_a_csv_that_lost_frames_cannot_hide_their_objects(tmp_path, caplog):
    write_predictions(DETECTIONS, tmp_path / "p.csv")
    lines = (tmp_path / "p.csv").read_text().splitlines()
    (tmp_path / "p.csv").write_text("\n".join(line for line in lines if "f0001" not in line))
    assert "f0001" in set(read_predictions(tmp_path / "p.csv", LABELS).frames["image"])
    assert "cut short or edited" in caplog.text


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".json"])
def test_no_detections(tmp_path, suffix):
    write_predictions(DETECTIONS[np.zeros(len(DETECTIONS.rows), bool)], tmp_path / f"p{suffix}")
    read = read_predictions(tmp_path / f"p{suffix}", LABELS)
    assert (len(read.rows), len(read.frames)) == (0, 6 if suffix == ".json" else 4)


def test_a_name_never_becomes_a_formula(tmp_path):
    write_predictions(detections_on(["=1+1", "b", "c", "d"]), tmp_path / "p.csv")
    assert (tmp_path / "p.csv").read_text().splitlines()[1].startswith("'=1+1,")


def test_a_newer_csv_is_refused_by_name(tmp_path):
    path = tmp_path / "p.csv"
    write_predictions(DETECTIONS, path)
    path.write_text(path.read_text().replace('""format_version"": 2', '""format_version"": 99'))
    with pytest.raises(UqdetError, match=r"p\.csv has format version 99"):
        read_predictions(path)


def test_coco_results_keep_what_a_calibration_adds(tmp_path):
    columns = {"calibrated_score": 0.25, "calibrated_score_isotonic": np.nan}
    columns |= {f"calibrated_std_{side}": 2.0 for side in ("left", "top", "right", "bottom")}
    columns |= {"inner_x1": 14, "inner_y1": 12, "inner_x2": 10, "inner_y2": 20}
    columns |= {"outer_x1": 1, "outer_y1": 2, "outer_x2": 30, "outer_y2": 40}
    rows = DETECTIONS.rows.assign(**columns)
    rows["outer_x1"] = rows["outer_x1"].where(rows.index == 0)
    write_predictions(replace(DETECTIONS, rows=rows), tmp_path / "p.json")
    first, second, *_ = json.loads((tmp_path / "p.json").read_text())
    expected = {"calibrated_score": 0.25, "calibrated_score_isotonic": None, "calibrated_bbox_std": [2, 2, 2, 2]}
    expected |= {"inner_bbox": [12, 12, 0, 8], "outer_bbox": [1, 2, 29, 38]}
    assert {key: first[key] for key in expected} == expected
    assert second["outer_bbox"] is None


@pytest.mark.parametrize("through", [None, ".csv", ".parquet"])
def test_accepted_stays_true_false_or_null(tmp_path, through):
    accepted = pd.array([True, False, None], "boolean")
    found = replace(DETECTIONS, rows=DETECTIONS.rows.head(3).assign(accepted=accepted))
    if through:
        write_predictions(found, tmp_path / f"first{through}")
        found = read_predictions(tmp_path / f"first{through}")
    write_predictions(found, tmp_path / "p.json")
    assert [repr(each["accepted"]) for each in json.loads((tmp_path / "p.json").read_text())] == [
        "True",
        "False",
        "None",
    ]
    write_predictions(found, tmp_path / "p.csv")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "p.csv")["accepted"][:3], [1, 0, np.nan])
