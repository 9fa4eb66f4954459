"""Every form of the same labels and results gives the numbers of their files."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import uqdet
from tests.api.deploy.scenes import scenes, written
from uqdet.core.boxes import CORNERS

LABELS, RESULTS = scenes(14)
# The second frame has objects and no detection, and a tram is detected although there is none.
RESULTS = [each for each in RESULTS if each["image_id"] != 2] + [RESULTS[0] | {"category_id": 9}]
IDS = [image["id"] for image in LABELS["images"]]


class Tensor:
    """What uqdet asks of torch's."""

    def __init__(self, values):
        self.shape, self.tolist = values.shape, values.tolist


def table(entries):
    rows = pd.DataFrame(entries).rename(columns={"category_id": "label"})
    boxes = np.array(rows.pop("bbox").tolist())
    rows[CORNERS] = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return rows


def per_image(entries):
    rows = table(entries)
    return [rows[rows["image_id"] == image] for image in IDS]


def dicts(entries, ids=False):
    names = {"boxes": CORNERS, "labels": "label"} | ({"scores": "score"} if "score" in entries[0] else {})
    return [
        {key: Tensor(rows[columns].to_numpy()) for key, columns in names.items()}
        | ({"image_id": Tensor(np.array([image]))} if ids else {})
        for image, rows in zip(IDS, per_image(entries), strict=True)
    ]


def arrays(entries, *columns):
    return [rows[[*CORNERS, *columns]].to_numpy() for rows in per_image(entries)]


OBJECTS = LABELS["annotations"]
FORMS = {
    "COCO": lambda: (
        LABELS,
        [each | {"score": np.float64(each["score"]), "bbox": np.array(each["bbox"])} for each in RESULTS],
    ),
    "pycocotools": lambda: (SimpleNamespace(dataset=LABELS), LABELS | {"annotations": RESULTS}),
    "torchmetrics": lambda: (dicts(OBJECTS), dicts(RESULTS)),
    "torchvision": lambda: (dicts(OBJECTS, ids=True), dicts(RESULTS)),
    "lists with ids": lambda: (LABELS, dicts(RESULTS, ids=True)[::-1]),
    "DataFrame with ids": lambda: (LABELS, table(RESULTS).assign(note="NA")),
    "DataFrames": lambda: (table(OBJECTS).merge(pd.DataFrame({"image_id": IDS}), how="outer"), table(RESULTS)),
    "arrays": lambda: (arrays(OBJECTS, "label"), arrays(RESULTS, "score", "label")),
    "COCO's array": lambda: (
        LABELS,
        np.array([[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in RESULTS]),
    ),
}


def numbers(labels, predictions):
    summary = uqdet.evaluate(labels, predictions, analyses=["accuracy", "calibration"], intervals=False).summary
    return [summary[key] for key in ("map50", "coco_ap", "d_ece")]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_numbers_of_the_files(tmp_path, form):
    assert any(each["image_id"] == 2 for each in OBJECTS)
    expected = numbers(written(tmp_path / "labels.json", LABELS), written(tmp_path / "results.json", RESULTS))
    assert numbers(*FORMS[form]()) == pytest.approx(expected)


def test_a_list_of_such_lists_is_several_detectors():
    summary = uqdet.evaluate(dicts(OBJECTS), [dicts(RESULTS), dicts(RESULTS[:9])], analyses="accuracy").summary
    assert summary["predictions-1.map50"] > summary["predictions-2.map50"]


def test_a_crowd_counts_neither_way():
    targets = [{"boxes": [[0, 0, 50, 50], [100, 0, 200, 90]], "labels": [1, 1], "iscrowd": [0, 1]}]
    outputs = [{"boxes": [[110, 10, 130, 30], [0, 0, 50, 50]], "labels": [1, 1], "scores": [0.9, 0.8]}]
    assert numbers(targets, outputs)[0] == 1


def test_apply_keeps_a_dataframes_own_columns(calibration):
    rows = uqdet.apply(calibration, table(RESULTS).assign(note="007", track=5)).rows
    assert (set(rows["note"]), set(rows["track"]), len(rows)) == ({"007"}, {5}, len(RESULTS))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (lambda: (LABELS, dicts(RESULTS)), "Add an image_id"),
        (lambda: (dicts(OBJECTS), dicts(RESULTS)[1:]), "has 13 images and the labels have 14"),
        (lambda: (dicts(OBJECTS), dicts(OBJECTS)), r"predictions\[0\]: `scores` must hold one value"),
        (lambda: (dicts(OBJECTS), [*dicts(RESULTS)[1:], None]), r"predictions\[13\]: it is neither"),
        (lambda: (LABELS, table(RESULTS).drop(columns="score")), "has no column score"),
        (lambda: (LABELS, table(RESULTS).assign(x1="left")), "predictions, row 1: x1 is not a finite number"),
        (lambda: (LABELS, table(RESULTS).assign(image_id=77)), "images are not in the labels, such as 77"),
        (lambda: (LABELS, [RESULTS[0] | {"score": None}]), "^predictions, detection 1: score is missing"),
        (lambda: (LABELS, [RESULTS[0] | {"score": -2}]), "^predictions, detection 1: the score is not from 0 to 1"),
        (lambda: (LABELS, np.zeros((3, 6))), "not a form of predictions"),
        (lambda: (LABELS, [dicts(RESULTS)[0] | {"image_id": []}]), "image_id is missing"),
        (lambda: (LABELS, 7), "not a form of predictions"),
        (lambda: ({"boxes": []}, RESULTS), "not a form of labels"),
        (lambda: ([{"boxes": [[90, 90, 40, 40]], "labels": [1]}], RESULTS), r"labels\[0\], box 0: .* negative width"),
        (lambda: (None, RESULTS), "no labels"),
    ],
)
def test_a_mistake_gets_a_message(given, message):
    with pytest.raises(uqdet.UqdetError, match=message):
        numbers(*given())


@pytest.mark.parametrize("detected", [(3, 7), (7,)])
def test_classes_counted_from_0_against_labels_from_1(detected):
    def counted(entries, first):
        return dicts([each | {"category_id": first + (each["category_id"] == 7)} for each in entries])

    targets, results = counted(OBJECTS, 1), [each for each in RESULTS if each["category_id"] in detected]
    quick = {"analyses": ["accuracy"], "intervals": False}
    shifted = uqdet.evaluate(targets, counted(results, 0), class_ids="labels-1", **quick)
    assert shifted.summary["map50"] == uqdet.evaluate(targets, counted(results, 1), **quick).summary["map50"]


def test_options_as_python_gives_them():
    assert set(uqdet.review(dicts(OBJECTS), dicts(RESULTS), class_map={9: 3, 7: 3})["predicted"].dropna()) == {"3"}
    for options in ({"class_map": ["9=3"]}, {"image_size": 640}):
        with pytest.raises(uqdet.UqdetError, match=f"^{next(iter(options))} is"):
            uqdet.review(LABELS, RESULTS, **options)
