"""Each way in which a validation loop holds its boxes is read as the same boxes."""

import numpy as np
import pandas as pd
import pytest

import uqdet
from uqdet.io.read import read

RNG = np.random.default_rng(0)
NAMES = {0: "car", 1: "bus", 2: "van"}
SIZE = (640, 480)


def frame(count):
    start = RNG.uniform(0, 300, (count, 2))
    return np.c_[
        start, start + RNG.uniform(20, 150, (count, 2)), RNG.random(count), np.sort(RNG.integers(3, size=count))
    ]


FOUND = [frame(count) for count in (0, *RNG.integers(3, 9, 15))]
OBJECTS = [np.delete(rows, 4, axis=1) for rows in FOUND]
NAMED = [{"boxes": rows[:, :4], "labels": [NAMES[label] for label in rows[:, 4]]} for rows in OBJECTS]


def padded(frames, value):
    return np.array([np.pad(rows, ((0, 9 - len(rows)), (0, 0)), constant_values=value) for rows in frames])


def keras(batch, **more):
    return {"boxes": batch[..., :4], "confidence": batch[..., 4], "classes": batch[..., 5]} | more


def xywh(frames):
    return [np.c_[rows[:, :2], rows[:, 2:4] - rows[:, :2], rows[:, 4:]] for rows in frames]


def assert_same(reading, names=str):
    rows, boxes = reading.detections.rows, reading.labels["test"].boxes
    expected = np.vstack(FOUND)
    assert rows[["x1", "y1", "x2", "y2", "score"]].to_numpy() == pytest.approx(expected[:, :5], abs=1e-3)
    assert boxes[["x1", "y1", "x2", "y2"]].to_numpy() == pytest.approx(expected[:, :4])
    assert rows["label"].tolist() == boxes["label"].tolist() == [names(int(label)) for label in expected[:, 5]]
    assert rows["image"].tolist() == boxes["image"].tolist() and len(reading.detections.frames) == len(FOUND)


def with_ids(frames, order):
    keys = ("boxes", "scores", "labels") if frames is FOUND else ("boxes", "labels")
    columns = [(rows[:, :4], *rows[:, 4:].T) for rows in frames]
    return [dict(zip(keys, columns[n], strict=True), image_id=n) for n in order]


REPEATED = [*range(16), 1, 2]
FORMS = {
    "a batch padded with 0": (padded(OBJECTS, 0), padded(FOUND, 0), {}),
    "Keras' batch": (padded(OBJECTS, -1), keras(padded(FOUND, -1)), {}),
    "a batch with counts": (OBJECTS, keras(padded(FOUND, 0.5), num_detections=np.array(list(map(len, FOUND)))), {}),
    "per class": (OBJECTS, [[rows[rows[:, 5] == label, :5] for label in NAMES] for rows in FOUND], {}),
    "tracked in some frames": (OBJECTS, [np.insert(rows, 4, 7, 1) if len(rows) % 2 else rows for rows in FOUND], {}),
    "a generator": (OBJECTS, (rows for rows in FOUND), {}),
    "xywh for both": (xywh(OBJECTS), xywh(FOUND), {"box_format": "xywh"}),
    "xywh for the outputs alone": (OBJECTS, xywh(FOUND), {"box_format": "xywh"}),
    "repeats with ids": (with_ids(OBJECTS, REPEATED), with_ids(FOUND, REPEATED[::-1])[::-1], {}),
    "repeats with ids in the targets": (with_ids(OBJECTS, REPEATED), [FOUND[n] for n in REPEATED], {}),
    "repeats without ids": ([OBJECTS[n] for n in REPEATED], [FOUND[n] for n in REPEATED], {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_same_boxes(form):
    labels, results, options = FORMS[form]
    assert_same(read(labels, results, **options))


def test_one_id_for_two_frames_is_refused():
    outputs = with_ids(FOUND, range(16))
    outputs[5]["image_id"] = 4
    with pytest.raises(uqdet.UqdetError, match=r"predictions\[4\] and predictions\[5\] are both the image 4"):
        read(None, outputs)


def test_seven_columns_without_a_track_are_refused():
    with pytest.raises(uqdet.UqdetError, match="7 columns are not"):
        read(OBJECTS, [np.insert(rows, 4, 0.5, axis=1) for rows in FOUND])


@pytest.mark.parametrize("as_table", [False, True])
def test_a_few_odd_rows_are_left_out(as_table):
    odd = np.array([[np.nan, 1, 5, 5, 0.9, 0], [9, 1, 5, 5, 0.9, 0]])
    results = [*FOUND[:-1], np.vstack([FOUND[-1], odd])]
    if as_table:
        images = np.repeat([f"labels-{n}" for n in range(16)], list(map(len, results)))
        results = pd.DataFrame(np.vstack(results), columns=["x1", "y1", "x2", "y2", "score", "label"])
        results = results.assign(image=images)
    assert_same(read([*OBJECTS[:-1], np.vstack([OBJECTS[-1], [np.nan, 1, 5, 5, 0]])], results))


def test_a_dict_may_state_its_spread_and_tracks():
    output = {"boxes": [[1, 2, 30, 40]], "scores": [0.5], "labels": [1], "bbox_std": [[1, 2, 3, 4]], "track_id": [7]}
    found = read(None, [output | {"bbox_family": "laplace"}]).detections
    assert (found.box_variance().tolist(), found.provenance.box_family) == ([[1, 4, 9, 16]], "laplace")
    assert found.rows["track_id"].tolist() == [7]


def of_supervision(rows, tracked, path):
    supervision = pytest.importorskip("supervision")
    if not len(rows):
        return supervision.Detections.empty()
    names = {"class_name": np.array([NAMES[label] for label in rows[:, 5]])}
    tracks = np.arange(len(rows)) if tracked else None
    return supervision.Detections(rows[:, :4], None, rows[:, 4], rows[:, 5].astype(int), tracks, names)


def of_ultralytics(rows, tracked, path):
    results, torch = pytest.importorskip("ultralytics.engine.results"), pytest.importorskip("torch")
    rows = np.insert(rows, 4, np.arange(len(rows)), axis=1) if tracked else rows
    return results.Results(np.zeros((*SIZE[::-1], 3), np.uint8), path, NAMES, boxes=torch.tensor(rows).float())


@pytest.mark.slow
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("make", [of_supervision, of_ultralytics])
def test_other_libraries_objects_go_by_name_or_id_as_the_labels_do(make, tracked):
    outputs = [make(rows, tracked, "video.mp4") for rows in FOUND]
    assert_same(read(OBJECTS, outputs))
    assert_same(reading := read(NAMED, outputs), NAMES.get)
    assert ("track_id" in reading.detections.rows) == tracked
    assert reading.detections.provenance.origin.class_aliases == {str(key): name for key, name in NAMES.items()}
    assert uqdet.evaluate(NAMED, outputs, analyses=["accuracy"], intervals=False).summary["map50"] == 1


@pytest.mark.slow
def test_ultralytics_results_name_their_images():
    outputs = [of_ultralytics(rows, False, f"/data/val/{number}x.jpg") for number, rows in enumerate(FOUND)]
    labels = read([each | {"image_id": f"{n}x"} for n, each in enumerate(NAMED)], outputs).labels["test"]
    found = read(labels, outputs[::-1]).detections
    assert sorted(found.rows["image"]) == sorted(labels.boxes["image"])
    assert (found.frames[["width", "height"]].to_numpy() == SIZE).all()


def test_padding_that_was_resized_with_the_targets_is_no_class():
    targets = np.array([[[10, 10, 50, 40, 1], [-2, -3, -2, -3, -1]]])
    reading = read(targets, np.array([[[10, 10, 50, 40, 0.9, 1]]]))
    assert reading.labels["test"].classes == ("1",) and not reading.remarks
