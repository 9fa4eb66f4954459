import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.analysis.cases import split_of
from tests.analysis.simulate import simulate
from uqdet import Calibrator
from uqdet.core.errors import UqdetError
from uqdet.tables.detections import variance_columns

VERSION_1 = Path(__file__).with_name("calibration_v1.json")
ROWS = [("a", label, (10, 10, 50, 30), 0.75) for label in ("car", "bus")]


def test_a_version_1_file_is_still_read_and_applied():
    variances = dict(zip(variance_columns("aleatoric"), [1.0, 4.0, 9.0, 16.0], strict=True))
    calibrator = Calibrator.load(VERSION_1)
    rows = calibrator.apply(split_of([], ROWS, **variances).detections).rows
    assert (calibrator.fitted.model_hash, calibrator.fitted.method, calibrator.fitted.passes) == ("abc", "plain", 1)
    assert rows["calibrated_score"].tolist() == pytest.approx([0.75, 0.9])
    assert rows["calibrated_score_isotonic"].tolist() == [0.375, 0.25]
    assert rows.filter(like="calibrated_std_").iloc[0].tolist() == [1.5, 3, 4.5, 6]
    assert rows.filter(like="inner_").iloc[0].tolist() == [12, 14, 44, 22]
    assert rows.filter(like="outer_").iloc[0].tolist() == [8, 6, 56, 38]


def test_a_version_2_file_is_still_read_and_applied():
    """Its numbers are round, so that the right answers can be worked out from the docs. Never regenerate it."""
    found = [("a", "car", (0, 10, 40, 30), 0.5), ("a", "car", (0, 10, 20, 30), 0.25), ("b", "bus", (5, 5, 45, 25), 0.5)]
    rows = Calibrator.load(VERSION_1.with_name("calibration_v2.json")).apply(split_of([], found).detections).rows
    assert rows["calibrated_score"].tolist() == pytest.approx([0.5, 1 / (1 + 3 * np.e), 1 / (1 + 1 / np.e)])
    std = np.sqrt(2) * np.exp([-4, -3, -3, -4]) * [40, 20, 40, 20]
    assert rows.filter(like="calibrated_std_").iloc[1].tolist() == pytest.approx(std * [0.5, 1, 0.5, 1])
    assert rows["outer_y1"][2] == pytest.approx(5 - 2 * std[1])
    assert rows["accepted"].tolist() == [True, False, pd.NA]


def test_a_version_3_file_gives_the_map_that_it_names():
    """It has the maps of the version 1 file. Never regenerate it."""
    rows = Calibrator.load(VERSION_1.with_name("calibration_v3.json")).apply(split_of([], ROWS).detections).rows
    assert rows["calibrated_score"].tolist() == [0.375, 0.25]


@pytest.mark.parametrize("name", ["v1_plain", "v1_std", "v2_plain", "v2_std"])
def test_a_released_file_opens_whole_and_gives_what_its_release_gave(name, tmp_path):
    """Each release fitted its two files, and gave the CSV beside each for detections.csv. Never regenerate them."""
    folder = VERSION_1.with_name("released")
    found = pd.read_csv(folder / "detections.csv", dtype={"image": str})
    calibrator, expected = Calibrator.load(folder / f"{name}.json"), pd.read_csv(folder / f"{name}.csv")
    given = found if name.endswith("std") else found.drop(columns=variance_columns("box"))
    added = calibrator.apply(given).rows.filter(regex="^(calibrated|inner|outer|accepted)").astype(float)
    pd.testing.assert_frame_equal(added, expected.astype(float), rtol=1e-9)
    calibrator.save(tmp_path / "again.json")
    stored, again = (json.loads(path.read_text()) for path in (folder / f"{name}.json", tmp_path / "again.json"))
    stored["conformal"].setdefault("model", None)
    stored["alarm"] |= {"sequence_starts": [], "under_cuts": []}
    if stored.get("thresholds"):
        stored["thresholds"]["confidence"] = None
    assert {key: again[key] for key in stored} == stored | {"format_version": 3}


def test_released_thresholds_describe_the_promise_that_they_made():
    loaded = [Calibrator.load(VERSION_1.with_name("released") / f"v2_{name}.json") for name in ("plain", "std")]
    by_goal = {each.settings.goal: each for each in loaded}
    assert by_goal["miss_rate"].settings.per_image and not by_goal["precision"].settings.per_image
    assert "of an image's objects are missed" in " ".join(by_goal["miss_rate"].promises)
    assert "8 or 9 in 10 calibration sets" in " ".join(by_goal["precision"].promises)


def test_a_saved_file_reads_back_the_same(tmp_path):
    calibrator = Calibrator().fit(*simulate(dropout="subnets"))
    calibrator.save(tmp_path / "sn.json")
    assert Calibrator.load(tmp_path / "sn.json").fitted == calibrator.fitted


def test_predictions_that_it_was_not_fitted_for_are_refused():
    detections = split_of([], ROWS).detections
    with pytest.raises(UqdetError, match="these predictions have none"):
        Calibrator.load(VERSION_1).apply(detections)
    other = replace(detections, provenance=detections.provenance.model_copy(update={"model_hash": "xyz"}))
    with pytest.raises(UqdetError, match="another model"):
        Calibrator.load(VERSION_1).apply(other)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"format_version": 1', '"format_version": 4'), "format version 4"),
        (lambda text: text[:100], "cut short"),
        (lambda text: "[]", "not a calibration file"),
        (lambda text: text.replace("1.5", "NaN"), "damaged at box_scale"),
        (lambda text: text.replace("[0.25]", "[0.25, 0.5]"), "damaged at scores.by_class.bus"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, change, message):
    (tmp_path / "bad.json").write_text(change(VERSION_1.read_text()))
    with pytest.raises(UqdetError, match=f"bad.json .*{message}"):
        Calibrator.load(tmp_path / "bad.json")
