"""The loop from the page of `review`, in a browser, to corrected labels."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest

import uqdet
from tests.api.deploy.test_review import at, with_case
from tests.data.writers import write_json
from tests.report.browser import wait_for
from uqdet.core.boxes import CORNERS

pytestmark = pytest.mark.slow
COCO = Path(__file__).parents[3] / "shared/data/coco200"
KINDS = ("missing_label", "wrong_class", "loose_box")


def planted(sound):
    """Of the largest objects of 36 frames, a third are dropped, a third get another class and a third are shifted."""
    labels, rng = copy.deepcopy(sound), np.random.default_rng(0)
    objects = sorted((each for each in labels["annotations"] if not each["iscrowd"]), key=lambda each: each["bbox"][2])
    largest = list({each["image_id"]: each for each in objects}.values())
    chosen = [largest[place] for place in rng.permutation(len(largest))[:36]]
    for each in chosen[:12]:
        labels["annotations"].remove(each)
    for each in chosen[12:24]:
        each["category_id"] = 2 if each["category_id"] == 1 else 1
    for each in chosen[24:]:
        each["bbox"][0] += 0.25 * each["bbox"][2]
    return labels, {each["image_id"]: kind for each, kind in zip(chosen, np.repeat(KINDS, 12), strict=True)}


@pytest.mark.skipif(not COCO.exists(), reason="needs coco200")
def test_ten_findings_are_decided_by_keyboard_and_exactly_those_labels_change(tmp_path, command, tab):
    labels, errors = planted(json.loads((COCO / "labels.json").read_text()))
    original, results = write_json(tmp_path / "labels.json", labels), COCO / "faster_rcnn.json"
    queue = uqdet.review(original, results, images=COCO / "images.zip", pictures=4, out=tmp_path / "review")
    ids = {Path(image["file_name"]).stem: image["id"] for image in labels["images"]}
    is_planted = queue["kind"] == queue["image"].map(ids).map(errors)
    wrong = queue[is_planted].drop_duplicates("image").groupby("kind").head(3).head(8)
    assert set(wrong["kind"]) == set(KINDS) and len(wrong) == 8
    keys = dict.fromkeys(wrong.index, "l") | dict(zip(queue.index[~is_planted][:2], "du", strict=True))
    tab.download_to(tmp_path)
    tab.open(tmp_path / "review/index.html", 1366, "figure")
    tab.press(keys.get(place, "j") for place in range(max(keys) + 1))
    tab.open(tmp_path / "review/index.html", 390, "figure")
    assert tab.value("document.getElementById('count').textContent") == f"{len(queue):,} findings, 10 decided"
    assert tab.value("document.documentElement.scrollWidth") <= 390
    tab.press("s")
    wait_for((saved := tmp_path / "decisions.json").exists)
    out = tmp_path / "fixed.json"
    assert command("correct", saved, "--labels", original, "--out", out)[0] == 0

    fixed, categories = json.loads(out.read_text()), {each["name"]: each["id"] for each in labels["categories"]}
    assert json.loads(original.read_text()) == labels == fixed | {"annotations": labels["annotations"]}
    before = {each["id"]: each for each in labels["annotations"]}
    changed = {each["image_id"]: each for each in fixed["annotations"] if each != before.get(each["id"])}
    assert sum(each != before.get(each["id"]) for each in fixed["annotations"]) == 8
    assert len(fixed["annotations"]) == len(before) + (wrong["kind"] == "missing_label").sum()
    for row in wrong.itertuples():
        new = changed[ids[row.image]]
        box = (
            before[new["id"]]["bbox"]
            if row.kind == "wrong_class"
            else [row.x1, row.y1, row.x2 - row.x1, row.y2 - row.y1]
        )
        assert new["category_id"] == categories[row.predicted] and new["bbox"] == pytest.approx(box, abs=0.02)

    decided = queue.loc[list(keys), ["image", "kind", *CORNERS]]
    assert uqdet.review(out, results, decisions=saved).merge(decided).empty


def test_names_stay_text_and_filters_and_taps_work(tmp_path, tab):
    labels, results = with_case([], [(3, at(0), 0.9999)])
    name = "</template></script><img src=x onerror=alert(1)>"
    labels["categories"] = [each | {"name": name} if each["id"] == 3 else each for each in labels["categories"]]
    queue = uqdet.review(labels, results, out=tmp_path / "review")
    own = queue[(queue["kind"] == "missing_label") & (queue["predicted"] == name)]
    tab.download_to(tmp_path)
    tab.open(tmp_path / "review/index.html", 390, "figure")
    for field, value in (("kind", "missing_label"), ("class", name)):
        tab.value(f"{{ const f = document.getElementById('{field}'); f.value = {value!r}; f.onchange() }}")
    tab.value("document.querySelector('figure button[value=detector]').click()")
    assert tab.value("document.getElementById('count').textContent").startswith(f"{len(own)} of {len(queue)} ")
    assert name in tab.value("document.querySelector('figcaption').textContent")
    assert tab.value("document.querySelectorAll('img, figcaption b b').length") == 0
    assert tab.value("document.documentElement.scrollWidth") <= 390
    tab.value("document.getElementById('save').click()")
    wait_for((tmp_path / "decisions.json").exists)
    (tmp_path / "decisions.json").rename(tmp_path / "review/decisions.json")
    assert uqdet.review(labels, results, out=tmp_path / "review").equals(
        queue.drop(own.index[0]).reset_index(drop=True)
    )
