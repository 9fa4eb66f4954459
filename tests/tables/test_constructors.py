"""Detections and Labels from a user's arrays and tables, and indexing them."""

import numpy as np
import pandas as pd
import pytest

from uqdet import Detections, Labels, UqdetError, evaluate, read_predictions

BOXES = np.array([[10, 10, 50, 50], [60, 10, 90, 50], [10, 10, 40, 40]])
SCORES, CLASSES, IMAGES = [0.9, 0.8, 0.7], ["car", "bus", "car"], ["a", "a", "b"]
FOUND = Detections.from_arrays(BOXES, SCORES, CLASSES, IMAGES)
LABELS = Labels.from_arrays(BOXES, CLASSES, IMAGES, frames=["a", "b", "c"])


def map50(labels, found):
    return evaluate(labels, found, analyses=["accuracy"], intervals=False).summary["map50"]


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        (1, [1]),
        (np.int64(-1), [2]),
        (slice(None, None, -2), [2, 0]),
        ([True, False, True], [0, 2]),
        (pd.Series([None, True, False], [7, 8, 9], "boolean"), [1]),
        (np.array([2, 2, 0]), [2, 2, 0]),
        ([], []),
    ],
)
def test_indexing_keeps_boxes_and_every_frame(rows, kept):
    found, labels = FOUND[rows], LABELS[rows]
    assert len(found) == len(labels) == len(kept)
    assert found.boxes.tolist() == labels.boxes[["x1", "y1", "x2", "y2"]].to_numpy().tolist() == BOXES[kept].tolist()
    assert (list(found.rows.index), list(found.frames["image"]), len(labels.frames)) == (
        [*range(len(kept))],
        ["a", "b"],
        3,
    )


@pytest.mark.parametrize(
    ("rows", "error"), [(3, IndexError), ([True], IndexError), ("score", TypeError), (0.5, TypeError)]
)
def test_a_bad_index(rows, error):
    with pytest.raises(error):
        FOUND[rows]


def test_a_frame_without_a_row_counts_as_seen_unless_the_frames_are_given():
    cars, first = LABELS[[0, 2]], (BOXES[:1], SCORES[:1], CLASSES[:1])
    assert map50(cars, Detections.from_arrays(*first, ["a"])) == 0.5
    assert map50(cars, Detections.from_arrays(*first, ["a"], frames=["a", "b"])) == 0.5
    assert map50(cars, Detections.from_arrays(*first, ["a"], frames=["a"])) == 1
    assert map50(cars, Detections.from_arrays(*first, "a")) == 1


def test_selecting_a_frame_that_the_results_omit_keeps_its_missed_objects():
    first = Detections.from_arrays(BOXES[:1], SCORES[:1], CLASSES[:1], ["a"])
    assert [map50(LABELS[[0, 2]], first.select(images)) for images in (["a"], ["a", "b"])] == [1, 0.5]


def test_selecting_only_frames_that_the_results_omit_scores_their_objects_as_missed():
    assert map50(LABELS, Detections.from_arrays(BOXES[:1], SCORES[:1], CLASSES[:1], ["a"]).select(["b"])) == 0


@pytest.mark.parametrize("images", [["v/07"], "v/07", ["07"], ["07.jpg"], ["7"], ["data/v/07.jpg"]])
def test_select_takes_a_name_with_more_or_fewer_folders(images):
    names = ["v/06", "w/06", "v/07"]
    for whole in (Detections.from_arrays(BOXES, SCORES, CLASSES, names), Labels.from_arrays(BOXES, CLASSES, names)):
        assert (len(whole.select(images)), list(whole.select(images).frames["image"])) == (1, ["v/07"])
        assert len(whole.select(["w/07", "v/06"])) == 1
        with pytest.raises(UqdetError, match="06 may be v/06 or w/06"):
            whole.select(["06"])


def test_select_does_not_take_a_name_for_an_id_without_detections():
    by_id = Detections.from_arrays(BOXES, SCORES, CLASSES, [1, 1, 2])
    assert list(by_id.select(np.array([2, 3])).frames["image"]) == ["2", "3"]
    with pytest.raises(UqdetError, match="Select them by id"):
        by_id.select(["0001.jpg"])
    with pytest.raises(UqdetError, match="Select them by name"):
        FOUND.select([1])
    with pytest.raises(UqdetError, match="Read it with the labels"):
        Detections.from_arrays(BOXES, SCORES, CLASSES, ["labels/a"] * 3).select(["images/a"])


def test_classes_that_are_given_leave_out_others():
    found = Detections.from_arrays(BOXES, SCORES, ["car", "tram", "car"], IMAGES)
    for classes, expected in ((None, ("car", "tram")), (["car"], ("car",))):
        labels = Labels.from_arrays(BOXES[::2], CLASSES[::2], IMAGES[::2], classes=classes)
        assert tuple(read_predictions(found, labels).rows["label"].unique()) == expected


def test_standard_deviations_crowds_and_frame_sizes():
    sizes = pd.DataFrame({"image": ["a", "b"], "width": 640, "height": 480})
    found = Detections.from_arrays(BOXES, SCORES, CLASSES, IMAGES, frames=sizes, box_std=[[1, 2, 3, 4]] * 3)
    assert found.box_variance().tolist() == [[1, 4, 9, 16]] * 3 and found.provenance.box_family == "gaussian"
    labels = Labels.from_arrays(BOXES, CLASSES, IMAGES, ignore=[0, 1, None], frames=sizes.assign(weather="rainy"))
    assert list(labels.boxes["ignore"]) == [False, True, False]
    assert labels.frames.loc[1, ["width", "weather"]].tolist() == [640, "rainy"] and found.frames["height"][1] == 480


def test_no_boxes():
    found = Detections.from_arrays(np.empty((0, 4)), [], [], "a")
    assert (len(found), list(found.frames["image"]), map50(LABELS, found)) == (0, ["a"], 0)
    assert len(Labels.from_arrays([], [], [], frames=[7]).frames) == 1


def test_the_users_table_is_copied():
    table = FOUND.rows.assign(track=[5, 6, 5])
    found = Detections.from_table(table)
    found.rows.loc[0, ["score", "track"]] = 0
    assert table.loc[0, ["score", "track"]].tolist() == [0.9, 5]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Detections.from_arrays(BOXES[0], SCORES, CLASSES, "a"), "`boxes` must be n rows"),
        (
            lambda: Detections.from_arrays(BOXES, SCORES[:2], CLASSES, "a"),
            "`scores` must hold one value for each of the 3",
        ),
        (lambda: Detections.from_arrays(BOXES, SCORES, CLASSES, None), "`images` must hold one value"),
        (lambda: Detections.from_arrays(BOXES, [0.9, 87, 0], CLASSES, "a"), "row 2: the score 87 looks like percent"),
        (lambda: Detections.from_arrays(BOXES, [0.9, 1, np.nan], CLASSES, "a"), "row 3: score is not a finite number"),
        (lambda: Detections.from_arrays(BOXES, SCORES, [1, 2.5, 3], "a"), "row 2: label is 2.5"),
        (lambda: Detections.from_arrays(BOXES[:, ::-1], SCORES, CLASSES, "a"), "row 1: the box has a negative width"),
        (lambda: Detections.from_arrays(BOXES, SCORES, CLASSES, IMAGES, frames=["a"]), "row 3: its image is not among"),
        (lambda: Detections.from_arrays(BOXES, SCORES, CLASSES, "a", frames=["a", "a"]), "list a twice"),
        (lambda: Detections.from_arrays(BOXES, SCORES, CLASSES, "a", box_std=-BOXES), "`box_std` must be 3 rows"),
        (lambda: Detections.from_arrays(BOXES, SCORES, CLASSES, "a", box_std=2), "`box_std` must be 3 rows"),
        (lambda: Detections.from_table(LABELS.boxes), "has no column score"),
        (lambda: Detections.from_table(BOXES), "must be a DataFrame"),
        (lambda: Labels.from_arrays(BOXES / 100, CLASSES, IMAGES), "look like fractions"),
        (
            lambda: Labels.from_arrays(BOXES, CLASSES, IMAGES, classes=["car"]),
            "row 2: its label is not among the classes",
        ),
        (
            lambda: Labels.from_arrays(BOXES, CLASSES, IMAGES, ignore=[0, 0, "no"]),
            "row 3: ignore must be true or false",
        ),
        (lambda: Labels.from_arrays([], [], []), "holds no frames"),
    ],
)
def test_a_mistake_gets_a_message(make, message):
    with pytest.raises(UqdetError, match=message):
        make()
