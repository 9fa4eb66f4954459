import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import uqdet
from tests.api.merge.conftest import BOX_STD, PASSES, SCORE_STD, objects, one_pass, write


def test_it_recovers_the_spread_of_simulated_passes(files):
    merged = uqdet.merge(files, box_prior=0)
    assert len(merged.rows) == len(objects())
    assert np.sqrt(merged.box_variance().mean(axis=0)) == pytest.approx(BOX_STD, rel=0.06)
    assert np.sqrt(merged.rows["score_var"].mean()) == pytest.approx(SCORE_STD, rel=0.06)
    assert merged.rows["score"].mean() == pytest.approx(0.7, abs=0.005)
    assert (merged.rows["found_by"] == PASSES).all()


def test_the_order_of_the_files_and_of_their_rows_makes_no_difference(files, tmp_path):
    uqdet.merge(files, out=tmp_path / "one.json")
    write(files[2], json.loads(files[2].read_text())[::-1])
    uqdet.merge([*files[3:], *files[2::-1]], out=tmp_path / "other.json")
    assert (tmp_path / "one.json").read_bytes() == (tmp_path / "other.json").read_bytes()


def test_a_pass_that_missed_an_object_counts_as_a_score_of_0():
    def found(score, left):
        return [{"image_id": 1, "category_id": 1, "bbox": [left, 10, 50, 50], "score": score}]

    (row,) = uqdet.merge([found(0.9, 10), found(0.6, 14), []], box_prior=0).rows.itertuples()
    assert (row.score, row.score_var, row.found_by) == (pytest.approx(0.5), pytest.approx(0.21), 2)
    assert (row.x1, row.epistemic_var_left, row.epistemic_var_top) == (12, 8, 0)


def test_a_variance_that_the_passes_state_is_added_to_their_spread():
    def found(left, std):
        return [{"image_id": 1, "category_id": 1, "bbox": [left, 10, 50, 50], "score": 0.9, "bbox_std": [std] * 4}]

    assert uqdet.merge([found(10, 1), found(14, 3)]).box_variance().tolist() == [[13, 5, 13, 5]]


@pytest.mark.parametrize("suffix", [".json", ".csv", ".parquet"])
def test_ids_and_the_method_survive_every_format(files, labels, tmp_path, suffix):
    uqdet.merge(files, method="dropout", out=(out := tmp_path / f"merged{suffix}"))
    read = uqdet.read_predictions(out, uqdet.read_labels(labels))
    assert set(read.rows["label"]) == {"car", "person"}
    assert (read.provenance.dropout, read.provenance.passes) == ("unstated", PASSES)
    assert uqdet.evaluate(labels, read, analyses=["accuracy"], intervals=False).summary["map50"] == 1


def test_coco_results_keep_their_own_ids(files, tmp_path):
    uqdet.merge(files, out=tmp_path / "merged.json")
    written = json.loads((tmp_path / "merged.json").read_text())
    assert {(each["image_id"], each["category_id"]) for each in written} == {each[:2] for each in objects()}


@pytest.mark.slow
def test_the_command_needs_no_torch_and_a_named_method_is_judged(files, labels, tmp_path, undrawn):
    code = "import sys; sys.modules['torch'] = None; from uqdet.cli.main import main; main()"
    command = [sys.executable, "-c", code, "merge", *files[1:], "--out", tmp_path / "mc.json", "--method", "dropout"]
    assert "200 detections in 40 images, from 7 passes" in subprocess.check_output(command, text=True)
    uqdet.evaluate(
        labels, [files[0], tmp_path / "mc.json"], out=tmp_path / "out", settings={"statistics.resamples": 50}
    )
    page = (tmp_path / "out/index.html").read_text()
    # The passes scatter around the truth, so the error of their mean is smaller than their spread.
    row = page[page.index("Dropout variance is too small for the box errors") :].partition("</details>")[0]
    assert ">mc<" in row and ">does not hold<" in row


def test_passes_merged_with_the_wrong_box_format_are_not_evaluated(labels):
    corners = [one_pass(seed, write_box=list) for seed in range(3)]
    with pytest.raises(uqdet.UqdetError, match="--box-format xyxy"):
        uqdet.evaluate(labels, uqdet.merge(corners), intervals=False)
    with pytest.raises(uqdet.UqdetError, match="to `uqdet merge`"):
        uqdet.evaluate(labels, uqdet.merge(corners), box_format="xyxy")
    merged = uqdet.merge(corners, box_format="xyxy")
    assert uqdet.evaluate(labels, merged, analyses=["accuracy"], intervals=False).summary["map50"] == 1


def changed(**fields):
    return [each | {key: change(each[key]) for key, change in fields.items()} for each in one_pass(1)]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (one_pass(0)[::-1], "hold the same detections"),
        (changed(image_id=lambda image: image + 1000), "no image in common"),
        (changed(category_id=lambda category: category + 1), "no class in common"),
        ([each | {"category_name": "car"} for each in one_pass(1)], "by name or by id"),
    ],
)
def test_what_is_no_second_pass_is_refused(other, message):
    with pytest.raises(uqdet.UqdetError, match=message):
        uqdet.merge([one_pass(0), other])


def test_one_file_a_file_twice_and_an_input_as_output_are_refused(files):
    for given, out, message in (
        (files[:1], None, "no spread"),
        (files[:1] * 2, None, "twice"),
        (files, files[0], "inputs"),
    ):
        with pytest.raises(uqdet.UqdetError, match=message):
            uqdet.merge(given, out=out)


def test_passes_that_list_other_frames_are_refused():
    def entries(images, left):
        return [{"image_id": n, "boxes": [[left, 0, 50, 50]], "scores": [0.9], "labels": [1]} for n in images]

    with pytest.raises(uqdet.UqdetError, match="pass 2 was not run on 3"):
        uqdet.merge([entries([1, 2, 3], 1), entries([1, 2], 2)])


def test_a_file_cut_short_and_passes_that_seldom_agree_are_pointed_out(caplog):
    uqdet.merge([one_pass(0), one_pass(1)])
    assert not caplog.text
    uqdet.merge([one_pass(0), one_pass(1)[:100]])
    assert "pass 2 names 20 of the 40 images" in caplog.text
    uqdet.merge([one_pass(0), one_pass(1, lambda box: [box[0], box[1], 9, 9])])
    assert "in at most half of the passes" in caplog.text


def test_a_class_that_the_passes_spell_differently_is_one_class(caplog):
    passes = [
        [each | {"category_name": {3: car, 7: "person"}[each["category_id"]]} for each in one_pass(seed)]
        for seed, car in enumerate(["car", "Car"])
    ]
    assert uqdet.merge(passes).rows["found_by"].tolist() == [2] * 200
    assert "give --class-map Car=car" in caplog.text
    assert uqdet.merge(passes, class_map={"Car": "car"}).rows["found_by"].tolist() == [2] * 200


def test_passes_without_any_detection_give_an_empty_table():
    empty = pd.DataFrame({"image": ["a"]}).reindex(columns=["image", "label", "x1", "y1", "x2", "y2", "score"])
    merged = uqdet.merge([empty, empty])
    assert merged.rows.empty and list(merged.frames["image"]) == ["a"]
