import json

import numpy as np
import pytest

import uqdet

_MIXING = np.random.default_rng(0).normal(size=(4, 4))
DRAWS = np.random.default_rng(1).normal(size=(50, 4)) @ _MIXING
"""Of x, y, width and height."""
SIDES = np.cov(np.hstack([DRAWS[:, :2], DRAWS[:, :2] + DRAWS[:, 2:]]).T)


def results(left=10, **fields):
    detection = {"file_name": "a.jpg", "category_name": "car", "bbox": [left, 10, 50, 50], "score": 0.9}
    return [detection | {"bbox_covar": np.cov(DRAWS.T).tolist()} | fields]


def read(tmp_path, content, **options):
    (tmp_path / "given.json").write_text(json.dumps(content))
    return uqdet.read_predictions(tmp_path / "given.json", **options)


@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
def test_bbox_covar_comes_in_whole_and_survives_every_format(tmp_path, suffix):
    uqdet.write_predictions(read(tmp_path, results()), out := tmp_path / f"out{suffix}")
    assert uqdet.read_predictions(out).box_covariance()[0] == pytest.approx(SIDES)
    uqdet.write_predictions(uqdet.read_predictions(out), tmp_path / "again.json")
    assert np.array(json.loads((tmp_path / "again.json").read_text())[0]["bbox_covar"]) == pytest.approx(
        np.cov(DRAWS.T)
    )


def test_it_is_rescaled_with_its_box(tmp_path):
    factor = np.array([2, 4, 2, 4])
    assert read(tmp_path, results(), box_scale="0.5,0.25").box_covariance()[0] == pytest.approx(
        SIDES * np.outer(factor, factor)
    )


def test_beside_bbox_std_it_gives_the_correlations(tmp_path):
    std = np.sqrt(SIDES.diagonal())
    found = read(tmp_path, results(bbox_std=[2] * 4)).box_covariance()[0]
    assert found == pytest.approx(4 * SIDES / np.outer(std, std))


def test_an_impossible_covariance_is_refused(tmp_path):
    impossible = [[4, 9, 0, 0], [9, 4, 0, 0], [0, 0, 4, 0], [0, 0, 0, 4]]
    with pytest.raises(uqdet.UqdetError, match="detection 1: no box can have this covariance"):
        read(tmp_path, results(bbox_covar=impossible))


def test_merge_adds_the_sample_covariance_to_the_stated_one():
    shift = np.array([1, 0, 1, 0])
    assert uqdet.merge([results(10), results(14)]).box_covariance()[0] == pytest.approx(
        SIDES + 8 * np.outer(shift, shift)
    )
