"""A calibrator in a service: the call on one frame, score cuts, covariances and the exports."""

import json
import pickle
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import yaml

import uqdet
from tests.api.deploy.scenes import scenes, written
from uqdet.calibration.applying import added_columns

STORED = Path(__file__).parents[2] / "calibration"
BOX = [10, 10, 50, 30]


def frames_of(results):
    """For each frame, its rows of the results, and the call's arguments."""
    rows = defaultdict(list)
    for row, result in enumerate(results):
        rows[result["image_id"]].append(row)
    boxes, scores, classes = (np.array([each[key] for each in results]) for key in ("bbox", "score", "category_id"))
    boxes[:, 2:] += boxes[:, :2]
    return [(own, (boxes[own], scores[own], classes[own])) for own in rows.values()]


def graph_of(calibrator, folder):
    uqdet.export(calibrator, folder / "c.onnx")
    onnx.checker.check_model(folder / "c.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "c.onnx", options, providers=["CPUExecutionProvider"])

    def run(*arrays):
        given = {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)}
        return dict(zip((each.name for each in session.get_outputs()), session.run(None, given), strict=True))

    return run


def assert_all_three_agree(calibrator, results, folder):
    applied, graph = added_columns(calibrator.apply(results)), graph_of(calibrator, folder)
    expected = {name: column.to_numpy(float, na_value=np.nan) for name, column in applied.items()}
    for rows, arrays in frames_of(results):
        if "bbox_std" in results[0]:
            std = np.array([results[row]["bbox_std"] for row in rows])
            out, of_graph = calibrator(*arrays, box_std=std), graph(*arrays, std)
        else:
            out, of_graph = calibrator(*arrays), graph(*arrays)
        wanted = np.array([expected[name][rows] for name in expected])
        np.testing.assert_allclose(list(out.columns().values()), wanted, rtol=0, atol=1e-8)
        if "accepted" in expected:
            np.testing.assert_array_equal([out.decided, of_graph["decided"]], [~np.isnan(wanted[-1])] * 2)
            wanted[-1] = wanted[-1] == 1
        np.testing.assert_allclose([getattr(out, name) for name in expected], wanted, rtol=0, atol=1e-8)
        np.testing.assert_allclose([of_graph[name] for name in expected], wanted, rtol=0, atol=1e-6)


@pytest.fixture(scope="module")
def coco200(shared_data):
    labels, results = shared_data / "coco200/labels.json", shared_data / "coco200/faster_rcnn.json"
    return uqdet.Calibrator(precision=0.8, score_map="learned").fit(labels, results), labels, results


@pytest.mark.slow
@pytest.mark.parametrize("is_learned", [True, False])
def test_the_call_apply_and_the_graph_agree_on_every_frame_of_coco200(coco200, is_learned, tmp_path):
    calibrator, labels, results = coco200
    if not is_learned:  # too few frames to learn from
        frames = uqdet.read_labels(labels).frames["image"][:19]
        calibrator = uqdet.Calibrator(level=0.8, min_per_class=10).fit(labels, results, frames=frames)
    assert len(calibrator.fitted.models) == (3 if is_learned else 0)
    assert_all_three_agree(calibrator, json.loads(results.read_text()), tmp_path)


def test_they_agree_on_copies_ties_odd_boxes_and_unknown_classes(calibration, tmp_path):
    results = scenes(12, seed=3)[1]
    first = results[0]
    x, y, width, height = first["bbox"]
    results += [first, first | {"bbox": [x, y + 3, width, height]}, first | {"category_id": 99, "score": 1.0}]
    results += [first | {"bbox": [x + 5, y + 5, 0, 0]}, first | {"bbox": [x, y, width, -4]}, first | {"score": 0.0}]
    assert calibration.fitted.models
    assert_all_three_agree(calibration, results, tmp_path)


@pytest.mark.parametrize("name", ["v2_plain", "v2_std"])
def test_they_agree_for_a_released_calibration(name, tmp_path):
    stored = json.loads((STORED / f"released/{name}.json").read_text())
    ids = {label: number for number, label in enumerate(stored["classes"])}
    stored["class_aliases"] = {str(number): label for label, number in ids.items()}
    table = pd.read_csv(STORED / "released/detections.csv")
    results = [
        {"image_id": str(row.image), "category_id": ids.get(row.label, 99), "score": row.score}
        | {"bbox": [row.x1, row.y1, row.x2 - row.x1, row.y2 - row.y1]}
        | ({"bbox_std": np.sqrt(variance).tolist()} if name == "v2_std" else {})
        for row, variance in zip(table.itertuples(), table.filter(like="box_var").to_numpy(), strict=True)
    ]
    assert_all_three_agree(uqdet.Calibrator.load(written(tmp_path / "c.json", stored), min_score=0), results, tmp_path)


def test_a_frame_too_large_to_compare_at_once_gives_what_the_graph_gives(calibration, tmp_path):
    results = [each | {"image_id": 1} for each in scenes(30, seed=4)[1]]
    assert len(results) > 256
    assert_all_three_agree(calibration, results, tmp_path)


def test_an_empty_frame_gives_empty_arrays(calibration, tmp_path):
    arrays = np.empty((0, 4)), np.empty(0), np.empty(0, np.int64)
    for out in (calibration([], [], []), calibration(*arrays)):
        assert out.boxes[out.accepted].shape == out.calibrated_bbox_std.shape == (0, 4)
        assert out.covariance("cxcyah").shape == (0, 4, 4)
    assert {values.shape for values in graph_of(calibration, tmp_path)(*arrays).values()} == {(0,)}


@pytest.mark.slow
def test_names_floats_and_tensors_give_what_ids_give(calibration):
    import torch

    boxes, scores = [BOX, [12, 8, 48, 40]], [0.75, 0.5]
    expected = calibration(boxes, scores, [3, 7]).outer_xyxy
    tensors = torch.tensor(boxes, dtype=torch.bfloat16), torch.tensor(scores, requires_grad=True)
    for classes in (["car", "Bus"], np.array(["3", "7"]), torch.tensor([3.0, 7.0]), [np.int32(3), torch.tensor(7)]):
        np.testing.assert_array_equal(calibration(*tensors, classes).outer_xyxy, expected)


def test_the_json_fields_are_attributes(calibration, tmp_path):
    results = scenes(1)[1]
    uqdet.apply(calibration, results, out=tmp_path / "out.json")
    applied, out = json.loads((tmp_path / "out.json").read_text()), calibration(*frames_of(results)[0][1])
    for name in ("calibrated_score", "calibrated_bbox_std", "inner_bbox", "outer_bbox", "accepted"):
        np.testing.assert_allclose(getattr(out, name), [each[name] for each in applied])


@pytest.mark.slow
def test_supervisions_detections_go_by_their_names(calibration):
    sv = pytest.importorskip("supervision")
    boxes, scores = np.array([BOX, [12, 8, 48, 40]], np.float32), np.array([0.75, 0.5], np.float32)
    named = sv.Detections(boxes, None, scores, np.array([7, 3]), data={"class_name": np.array(["car", "bus"])})
    expected = calibration(boxes, scores, [3, 7])
    for found in (named, sv.Detections(boxes, None, scores, np.array([3, 7]))):
        np.testing.assert_array_equal(calibration(found).calibrated_score, expected.calibrated_score)
    assert len(named[calibration(named).accepted]) == expected.accepted.sum()
    assert len(calibration(sv.Detections.empty())) == 0
    with pytest.raises(uqdet.UqdetError, match="there are no scores"):
        calibration(sv.Detections(boxes))


def test_threads_and_copies_get_what_one_caller_gets(calibration, tmp_path):
    frames = [arrays for _, arrays in frames_of(scenes(40, seed=2)[1])]
    expected = [calibration(*arrays).outer_xyxy for arrays in frames]
    calibration.save(tmp_path / "c.json")
    for shared in (uqdet.Calibrator.load(tmp_path / "c.json"), pickle.loads(pickle.dumps(calibration))):
        with ThreadPoolExecutor(8) as pool:
            outs = list(pool.map(shared, *zip(*frames, strict=True)))
        np.testing.assert_array_equal(np.vstack([out.outer_xyxy for out in outs]), np.vstack(expected))
        assert shared.fitted == calibration.fitted


def test_an_unknown_class_is_not_accepted_and_is_named_once(calibration, caplog):
    for _ in range(3):
        out = calibration([BOX, BOX], [0.99, 0.99], ["car", "zebra"])
    assert (out.accepted.tolist(), out.decided.tolist()) == ([True, False], [True, False])
    assert np.isnan(out.calibrated_score).tolist() == [False, True]
    assert caplog.text.count("'zebra' gets NaN") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([BOX],), "this list alone is not a frame"),
        (([[BOX]], [[0.5]], [[3]]), r"boxes has the shape \(1, 1, 4\)"),
        (([BOX], [0.5, 0.4], [3]), "one score for each of the 1 boxes"),
        (([BOX], [0.5], 3), "one id or name for each"),
        (([BOX], [0.5], [[3]]), "flat list"),
        (([BOX], [0.5]), "one id or name for each"),
        (([BOX], [1], [0.5]), "swapped"),
        (([BOX], [87], [3]), "87 is not from 0 to 1"),
        (([BOX], [np.nan], [3]), "nan is not from 0 to 1"),
        (([["a", 1, 2, 3]], [0.5], [3]), "not an array of numbers"),
        (([[0.1, 0.1, 0.5, 0.5]], [0.5], [3]), "not fractions"),
        (([[90, 90, 20, 20], [70, 5, 30, 30]], [0.5, 0.5], [3, 3]), "2 of 2 .* Give x1, y1, x2, y2"),
    ],
)
def test_a_bad_frame_is_refused(calibration, arguments, message):
    with pytest.raises(uqdet.UqdetError, match=message):
        calibration(*arguments)


def test_what_a_calibration_lacks_or_needs_is_named():
    with pytest.raises(uqdet.UqdetError, match="Give them as `box_std`"):
        uqdet.Calibrator.load(STORED / "calibration_v1.json")([BOX], [0.5], ["car"])
    out = uqdet.Calibrator.load(STORED / "calibration_v1.json")([BOX], [0.5], ["car"], box_std=[[1, 2, 3, 4]])
    assert out.calibrated_bbox_std.tolist() == [[1.5, 3, 4.5, 6]]
    with pytest.raises(uqdet.UqdetError, match="no thresholds"):
        _ = out.accepted


@pytest.mark.parametrize("form", ["xyxy", "cxcywh", "cxcyah"])
def test_a_covariance_is_that_of_boxes_whose_sides_err_by_their_std(form):
    box, std = np.array([100, 50, 160, 250]), np.array([1, 2, 3, 4])
    out = uqdet.Calibrator.load(STORED / "calibration_v1.json")([box], [0.5], ["car"], box_std=[std / 1.5])
    x1, y1, x2, y2 = np.random.default_rng(0).normal(box, std, (200_000, 4)).T
    centre, (width, height) = [(x1 + x2) / 2, (y1 + y2) / 2], (x2 - x1, y2 - y1)
    drawn = {"xyxy": [x1, y1, x2, y2], "cxcywh": [*centre, width, height], "cxcyah": [*centre, width / height, height]}
    scale = np.outer(*[np.std(drawn[form], axis=1)] * 2)
    np.testing.assert_allclose(out.covariance(form)[0] / scale, np.cov(drawn[form]) / scale, atol=0.01)
    np.testing.assert_allclose(out.measurement(form)[0], np.mean(drawn[form], axis=1), rtol=1e-3)


@pytest.mark.parametrize("cut", [0.25, 0.5])
def test_a_cut_changes_no_value_and_so_no_coverage_on_coco200(coco200, cut):
    calibrator, _, results = coco200
    for _, (boxes, scores, classes) in frames_of(json.loads(results.read_text())):
        whole, kept = calibrator(boxes, scores, classes).columns(), scores >= cut
        after = calibrator(boxes[kept], scores[kept], classes[kept]).columns()
        np.testing.assert_allclose(list(after.values()), np.array(list(whole.values()))[:, kept], rtol=0, atol=1e-8)


def with_threshold(calibration, folder, goal, score):
    calibration.save(folder / "c.json")
    stored = json.loads((folder / "c.json").read_text())
    group = stored["thresholds"]["groups"][0] | {"classes": ["car"], "score": score}
    stored["thresholds"] |= {"goal": goal, "target": 0.2, "groups": [group]}
    return written(folder / "c.json", stored)


@pytest.mark.parametrize("scores", ["published", "corrected"])
def test_an_export_says_if_it_needs_corrected_scores(calibration, tmp_path, caplog, scores):
    stored = json.loads(with_threshold(calibration, tmp_path, "precision", 0.3).read_text())
    uqdet.export(written(tmp_path / "c.json", stored | {"form": {"scores": scores}}), tmp_path / "thresholds.yaml")
    assert ("--scores published" in caplog.text) == (scores == "corrected")


def test_a_cut_above_a_threshold_for_a_miss_rate_is_refused(calibration, tmp_path, command):
    path = with_threshold(calibration, tmp_path, "miss_rate", 0.3)
    assert uqdet.Calibrator.load(path, min_score=0.3).min_score == 0.3
    with pytest.raises(uqdet.UqdetError, match=r"cut at 0.31 is above the threshold of car .* Cut at 0.3 or lower"):
        uqdet.Calibrator.load(path, min_score=0.31)
    strong = [each for each in scenes(20)[1] if each["score"] > 0.5]
    with pytest.raises(uqdet.UqdetError, match="misses more objects than it promises"):
        uqdet.apply(path, strong)
    assert len(uqdet.apply(path, strong, min_score=0.1)) == len(strong)
    assert command("export", path, "--out", tmp_path / "c.yaml", "--min-score", 0.5)[0] == 2


def test_a_cut_above_another_threshold_is_told(calibration, tmp_path, caplog):
    uqdet.Calibrator.load(with_threshold(calibration, tmp_path, "precision", 0.3), min_score=0.5)
    assert "above the threshold of car" in caplog.text


def test_a_calibration_that_reads_weaker_neighbours_takes_no_cut_in_silence(tmp_path, caplog):
    path = STORED / "released/v2_plain.json"
    stored = json.loads(path.read_text())
    label, lowest = next(iter(stored["classes"])), stored["score_range"]["lowest"]
    assert len(uqdet.Calibrator.load(path, min_score=lowest)([BOX], [0.9], [label])) == 1
    with pytest.raises(uqdet.UqdetError, match="would change its values"):
        uqdet.Calibrator.load(path, min_score=lowest + 0.01)
    for use in (lambda c: c([BOX], [0.9], [label]), lambda c: uqdet.export(c, tmp_path / "c.onnx")):
        with pytest.raises(uqdet.UqdetError, match="State their cut"):
            use(uqdet.Calibrator.load(path))
    uqdet.apply(path, uqdet.Detections.from_arrays([BOX], [0.99], [label], "a"))
    assert "a cut changes its values" in caplog.text


@pytest.mark.parametrize("cut", [25, -1, float("nan"), "0.25"])
def test_a_cut_is_a_score(cut):
    with pytest.raises(uqdet.UqdetError, match="from 0 to 1"):
        uqdet.Calibrator.load(STORED / "calibration_v3.json", min_score=cut)


def test_plain_thresholds_read_back_exactly(calibration, tmp_path, command):
    path = with_threshold(calibration, tmp_path, "precision", 1e-05)
    for name in ("t.yaml", "t.csv", "t.onnx") * 2:  # each may replace its earlier self
        assert command("export", path, "--out", tmp_path / name)[0] == 0
    assert yaml.safe_load((tmp_path / "t.yaml").read_text()) == {"car": 1e-05, "bus": None, "tram": None}
    table = pd.read_csv(tmp_path / "t.csv").fillna({"threshold": -1})
    assert table.to_numpy()[:, :3].tolist() == [["car", 3, 1e-05], ["bus", 7, -1], ["tram", 9, -1]]


def test_export_replaces_no_other_file_and_says_what_it_lacks(calibration, tmp_path, command):
    path, config = with_threshold(calibration, tmp_path, "precision", 0.5), written(tmp_path / "data.yaml", {"nc": 3})
    for words, message in [
        ((path, "--out", config), "--force"),
        ((path, "--out", tmp_path / "c.pt"), "extension picks"),
        ((STORED / "calibration_v1.json", "--out", tmp_path / "c.onnx"), "does not record its classes"),
    ]:
        status, _, error = command("export", *words)
        assert (status, message in error) == (2, True)
    assert config.read_text() == '{"nc": 3}'


def test_ultralytics_boxes_without_names_are_refused_if_the_ids_differ(calibration):
    """Their class 1 is the second class, and the calibration's is the first."""
    boxes = SimpleNamespace(orig_shape=(480, 640), xyxy=None, is_track=False, data=np.array([[*BOX, 0.9, 1]]))
    with pytest.raises(uqdet.UqdetError, match="counts classes from 0"):
        calibration(boxes)
