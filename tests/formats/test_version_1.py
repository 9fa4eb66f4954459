"""Files as version 1 wrote them. They must open in every later release, so never regenerate them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import uqdet
from uqdet.tables import detections_file

HERE = Path(__file__).parent
PATTERN = (np.arange(75 * 205 * 3) ** 2 % 251).astype(np.uint8).reshape(75, 205, 3)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_the_stored_model_still_gives_the_stored_predictions(suffix):
    stored = uqdet.read_predictions(HERE / f"predictions_v1.{suffix}")
    fresh = uqdet.load_model(HERE / "model_v1.safetensors", device="cpu").predict(PATTERN, method="dense", passes=3)
    assert len(stored.rows) == 5
    assert stored.provenance == fresh.provenance
    assert stored.frames[["width", "height"]].to_numpy().tolist() == [[205, 75]]
    numbers = fresh.rows.select_dtypes("number").head(5)
    np.testing.assert_allclose(stored.rows[numbers.columns], numbers, rtol=2e-3, atol=1e-6)


def test_the_stored_model_keeps_the_plain_variance_that_release_0_2_gave_its_views():
    model = uqdet.load_model(HERE / "model_v1.safetensors", device="cpu")
    found = model.predict(PATTERN, method="dense", passes=3, augment=True)
    np.testing.assert_allclose(found.box_variance("epistemic")[0], [1.6056, 1.9862, 2.0506, 1.4005], rtol=2e-3)


def test_the_stored_scale_of_moments_still_serves_its_model():
    found = uqdet.load_model(HERE / "model_v1.safetensors", device="cpu").predict(PATTERN, method="moments")
    assert found.provenance.method == "moments"
    assert len(found.rows)


def test_newer_predictions_are_refused_by_name(tmp_path, monkeypatch):
    stored = uqdet.read_predictions(HERE / "predictions_v1.parquet")
    with monkeypatch.context() as later:
        later.setattr(detections_file, "FORMAT", replace(detections_file.FORMAT, version=3))
        uqdet.write_predictions(stored, tmp_path / "later.parquet")
    with pytest.raises(uqdet.UqdetError, match=r"later\.parquet has format version 3"):
        uqdet.read_predictions(tmp_path / "later.parquet")


@pytest.mark.parametrize(
    ("name", "ap"), [("converted_v1.parquet", 0.5), ("converted_v1.csv", 0.5), ("subset_v1.csv", 1)]
)
def test_results_that_were_converted_without_labels_keep_their_missed_frames(name, ap):
    """Each file finds the car of frame a, and lacks frame b. The subset was read with labels, as frames="named"."""
    labels = uqdet.Labels.from_arrays([[10, 10, 40, 30]] * 2, ["car"] * 2, ["a", "b"])
    assert uqdet.evaluate(labels, HERE / name, analyses=["accuracy"], intervals=False).summary["map50"] == ap
