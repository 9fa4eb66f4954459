"""Variants that are another tool's results. A detector that finds every object shows which frames were scored."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import uqdet
from tests.data import writers
from tests.pipeline.study import REPOSITORY, Study
from uqdet.analysis.flags import add_limit
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, read_yaml
from uqdet.core.variants import Variant
from uqdet.metrics.matched import findings_on
from uqdet.study.replicates import set_replicates
from uqdet.study.stages import download, prepare, results, shifts, split
from uqdet.study.stages.declared import declared
from uqdet.study.stages.inputs import CachedInputs
from uqdet.study.stages.models import PipelineModel
from uqdet.study.stages.outside import unseen_frames
from uqdet.study.stages.own_files import own_listing
from uqdet.study.stages.paths import PREPARED, split_file
from uqdet.study.stages.scratch import digest_of
from uqdet.study.stages.validation import validate_values
from uqdet.tables.labels import load_labels, save_labels

LABELS = writers.random_labels(60)
LABELS.frames["part"] = ""
LABELS.frames["timeofday"] = np.where(LABELS.frames.index % 4 == 0, "night", "daytime")
VALUES = read_yaml(REPOSITORY / "params.yaml")


def coco_labels(labels):
    """Its ids count from 101, and have nothing to do with the names."""
    ids = {name: 101 + number for number, name in enumerate(labels.frames["image"])}
    images = [
        {"id": ids[row.image], "file_name": f"{row.image}.jpg", "width": 64, "height": 48, "timeofday": row.timeofday}
        for row in labels.frames.itertuples()
    ]
    boxes = [
        {
            "id": number,
            "image_id": ids[box.image],
            "category_id": 1 + labels.classes.index(box.label),
            "bbox": [box.x1, box.y1, box.x2 - box.x1, box.y2 - box.y1],
        }
        for number, box in enumerate(labels.boxes.itertuples())
    ]
    categories = [{"id": 1 + number, "name": name} for number, name in enumerate(labels.classes)]
    return {"images": images, "annotations": boxes, "categories": categories}


def perfect(path="found.json", without=(), labels=LABELS, moved=0.0, score=0.9, more=()):
    content = coco_labels(labels)
    left_out = {image["id"] for image in content["images"] if image["file_name"].removesuffix(".jpg") in without}
    found = [
        box | {"score": score, "bbox": [box["bbox"][0] + moved, *box["bbox"][1:]]}
        for box in content["annotations"]
        if box["image_id"] not in left_out
    ]
    Path(path).write_text(json.dumps([*found, *more]))
    return path


def params_with(data=(), **variants):
    data = VALUES["data"] | {"source": "files", "images": "images", "labels": "labels.json"} | dict(data)
    variants = {name: {"rate": "dropout.none"} | entry for name, entry in variants.items()}
    splits = VALUES["splits"] | {"held_out": 0.8, "sequences": "none"}
    return Params(VALUES | {"data": data, "variants": variants, "splits": splits})


def prepare_data(**data):
    writers.write_images(LABELS, Path("images"), "{image}.jpg")
    Path("labels.json").write_text(json.dumps(coco_labels(LABELS)))
    params = params_with(data)
    download.write_manifests(params)
    prepare.run(params)
    split.run(params)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path := tmp_path_factory.mktemp("study"))
        patch.delenv("DVC_ROOT", raising=False)
        prepare_data()
    return path


@pytest.fixture(autouse=True)
def study(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.delenv("DVC_ROOT", raising=False)


def frames_of(name):
    """Those with an object."""
    return sorted(set(load_labels(split_file(name)).boxes["image"]))


def run_of(data=(), **entry):
    params = params_with(data, own=entry)
    validate_values(params)
    results.run(params)
    (run,) = CachedInputs(params).runs()
    return run


def recall(scored):
    return scored.match.correct.sum() / len(scored.objects)


def test_each_split_gets_its_own_frames_and_others_are_left_out():
    unlabelled = {"image_id": 9999, "category_id": 1, "bbox": [1, 1, 9, 9], "score": 0.5}
    run = run_of(results=perfect(more=[unlabelled]))
    for name, scored in (run.splits | {"val": run.val}).items():
        labels = load_labels(split_file(name))
        assert len(labels.frames) > 10 and set(scored.images) == set(labels.frames["image"])
        assert len(scored.score) == len(labels.boxes) and recall(scored) == 1


@pytest.mark.parametrize("frames", [None, "labelled", "named"])
def test_a_split_that_the_file_lacks_is_skipped_and_nothing_is_fitted_in_its_place(frames):
    run = run_of(results=perfect(without=frames_of("shifted") + frames_of("val")), frames=frames)
    assert run.unusable == {"shifted": "found.json has none of the 15 shifted frames"}
    assert run.val.images.empty and run.fit.images.empty and recall(run.splits["test"]) == 1


def test_a_split_that_is_covered_in_part_is_scored_only_on_the_users_word():
    absent, total = frames_of("test")[:6], len(load_labels(split_file("test")).frames)
    boxes = load_labels(split_file("test")).boxes
    assert "`frames: named`" in run_of(results=perfect(without=absent)).unusable["test"]
    named, labelled = (run_of(results="found.json", frames=word).splits["test"] for word in ("named", "labelled"))
    assert set(named.images) == set(boxes["image"]) - set(absent) and recall(named) == 1
    assert len(labelled.images) == total and recall(labelled) == pytest.approx(1 - boxes["image"].isin(absent).mean())


def test_a_few_absent_frames_are_misses_unless_the_file_lists_every_frame_that_was_seen():
    absent = frames_of("test")[0]
    scored = run_of(results=perfect(without=[absent])).splits["test"]
    assert absent in scored.images and recall(scored) < 1
    assert "found nothing there" in scored.detections.provenance.coverage.remarks[0]
    seen = uqdet.read_predictions("found.json", "labels.json")
    uqdet.write_predictions(seen.select(set(seen.frames["image"]) - {absent}), "seen.parquet", force=True)
    scored = run_of(results="seen.parquet").splits["test"]
    assert absent not in scored.images and recall(scored) == 1


def test_passes_are_merged_only_where_all_were_run():
    files = [perfect("a.json", moved=-0.1, score=0.9), perfect("b.json", frames_of("shifted"), moved=0.1, score=0.5)]
    run = run_of(results=files, sampled_by="ensemble")
    test = run.splits["test"]
    assert run.unusable == {"shifted": "b.json has none of the 15 shifted frames"}
    assert (run.provenance.passes, run.provenance.members) == (2, 2)
    np.testing.assert_allclose(test.score, 0.7)
    np.testing.assert_allclose(test.boxes, test.object_boxes[test.match.object], atol=0.05)
    assert (test.column("score_var") > 0).all() and (test.detections.box_variance() > 0).all()


def test_named_training_frames_are_left_out_and_unnamed_ones_are_cautioned():
    test, val = frames_of("test"), frames_of("val")
    unknown = run_of(results=perfect()).splits["test"]
    assert unknown.detections.provenance.coverage.maybe_trained_on == len(unknown.images)
    Path("trained.txt").write_text(f"photos/{test[0]}.jpg\n{101 + int(test[1][1:])}\n{val[0]}\nother.jpg\n")
    run = run_of(results="found.json", trained_on="trained.txt")
    assert set(unknown.images) - set(run.splits["test"].images) == set(test[:2]) and val[0] not in run.val.images
    assert not run.provenance.coverage.maybe_trained_on
    cleared = run_of(results="found.json", trained_on="none")
    assert cleared.splits["test"].images.equals(unknown.images) and not cleared.provenance.coverage.maybe_trained_on


def saved_as(form, names):
    """The ways in which users keep a list of training frames."""
    if form == "coco":
        images = [{"id": number, "file_name": f"{name}.jpg"} for number, name in enumerate(names, 101)]
        Path("instances_train.json").write_text(json.dumps({"images": images}))
        return "instances_train.json"
    if form == "folder":
        writers.write_images(LABELS.select(names), Path("own/train"), "{image}.jpg")
        return "own/train"
    Path("trained.txt").write_text("".join(f'"C:\\train\\{name}.jpg"\r\n' for name in names), encoding="utf-16")
    return "trained.txt"


@pytest.mark.parametrize("form", ["coco", "folder", "powershell"])
def test_training_frames_are_read_as_users_keep_them(form):
    test = set(load_labels(split_file("test")).frames["image"])
    run = run_of(results=perfect(), trained_on=saved_as(form, sorted(test)[-2:]))
    assert set(run.splits["test"].images) == set(sorted(test)[:-2])


def test_a_list_that_names_no_frame_clears_nothing():
    Path("trained.txt").write_text("".join(f"{name}.jpg,car\n" for name in frames_of("test")))
    scored = run_of(results=perfect(), trained_on="trained.txt").splits["test"]
    coverage = scored.detections.provenance.coverage
    assert coverage.maybe_trained_on == len(scored.images) and "names no labelled frame" in coverage.remarks[0]


@pytest.mark.parametrize(
    ("line", "left"),
    [
        ("a/1.jpg", ["b/1", "b/2"]),
        ("b/1.jpg", ["b/2"]),
        ("mine/train/3.jpg", ["b/1", "b/2"]),
        ("train/4", ["b/1", "b/2"]),
    ],
)
def test_a_training_frame_is_told_from_its_namesakes_in_other_splits(line, left, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["a/1", "b/1", "b/2", "val/3", "train/4", "val/4"]
    labels = uqdet.Labels.from_arrays([[1, 1, 9, 9]] * 6, ["car"] * 6, names)
    labels.frames["source"] = "main"
    save_labels(labels, PREPARED / "labels.parquet")
    Path("trained.txt").write_text(line)
    variant = Variant(rate="dropout.none", results="found.json", trained_on="trained.txt")
    unseen, _ = unseen_frames(variant, {"test": labels.select(["b/1", "b/2", "val/3", "val/4"])})["test"]
    others = ["val/4"] if line.startswith("mine") else ["val/3", "val/4"]
    assert sorted(unseen.frames["image"]) == left + others


@pytest.mark.parametrize("frames", [None, "labelled"])
def test_a_part_that_the_detector_was_not_run_on_is_no_misses(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content, names = coco_labels(LABELS), list(LABELS.frames["image"])
    Path("parts").mkdir()
    for part, ids in {"train": range(101, 121), "val": range(121, 161)}.items():
        own = {"images": [image for image in content["images"] if image["id"] in ids]}
        own["annotations"] = [box for box in content["annotations"] if box["image_id"] in ids]
        Path(f"parts/{part}.json").write_text(json.dumps(content | own))
    prepare_data(labels="parts")
    shifted = run_of({"labels": "parts"}, results=perfect(without=names[:20]), frames=frames).splits["shifted"]
    assert set(shifted.images) == set(names[20::4]) and recall(shifted) == 1
    assert "no frame of the train part, so 5 of the 15" in shifted.detections.provenance.coverage.remarks[0]


def test_a_folder_with_empty_files_was_not_run_on_a_frame_without_one(tmp_path):
    absent, empty = frames_of("test")[:2]
    for name in set(LABELS.frames["image"]) - {absent}:
        boxes = LABELS.boxes[(LABELS.boxes["image"] == name) & (name != empty)].itertuples()
        lines = (f"{box.label} 0.9 {box.x1 + 1} {box.y1 + 1} {box.x2} {box.y2}\n" for box in boxes)
        (tmp_path / f"{name}.txt").write_text("".join(lines))
    scored = run_of(results=str(tmp_path)).splits["test"]
    assert absent not in scored.images and empty in scored.images
    assert absent in run_of(results=str(tmp_path), frames="labelled").splits["test"].images


def test_a_cut_of_the_scores_shows_also_where_merging_has_lowered_them():
    box = {"image_id": 101 + int(frames_of("test")[0][1:]), "category_id": 1, "bbox": [0, 0, 2, 2], "score": 0.4}
    files = [perfect("a.json", moved=-0.1, more=[box]), perfect("b.json", moved=0.1)]
    scored = run_of(results=files).splits["test"]
    add_limit(findings := findings_on(scored), scored)
    lowest = findings.estimates["test", "lowest_score", ""].value
    assert scored.score.min() == pytest.approx(0.2) and lowest == pytest.approx(0.4)


def test_classes_go_through_both_maps_and_a_hint_names_the_key():
    boxes = LABELS.boxes[["image", "label", "x1", "y1", "x2", "y2"]].assign(score=0.9)
    boxes.replace({"label": {"car": "thing", "bus": "vessel"}}).to_csv("found.csv", index=False)
    with pytest.raises(UqdetError, match=r"^variants\.own: .*`class_map: \{thing: car\}`"):
        run_of({"class_map": {"vessel": "bus"}}, results="found.csv")
    run = run_of({"class_map": {"vessel": "bus"}}, results="found.csv", class_map={"thing": "car"})
    assert recall(run.splits["test"]) == 1


def test_a_second_data_set_with_the_same_names_and_ids_has_a_file_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = writers.random_labels(8, seed=1)
    other.frames["height"] = 47  # other pixels
    writers.write_images(other, Path("second"), "{image}.jpg")
    Path("second.json").write_text(json.dumps(coco_labels(other)))
    data = {"shifted": {"attribute": None, "values": [], "images": "second", "labels": "second.json"}}
    prepare_data(**data)
    assert "shift_results" in run_of(data, results=perfect()).unusable["shifted"]
    run = run_of(data, results="found.json", shift_results={"shifted": perfect("there.json", labels=other)})
    assert len(run.splits["shifted"].images) == 8 and [recall(each) for each in run.labelled] == [1, 1]

    named = {"town": {"images": "second", "labels": "second.json"}, "fog": {"corruption": "fog"}}
    entry = {"results": "found.json", "shift_results": {"town": "there.json"}}
    params = Params(params_with(data, own=entry).values | {"shifts": named})
    download.run(params)
    shifts.run(params)
    results.run(params)
    (run,) = CachedInputs(params).runs()
    assert len(run.splits["town"].images) == 8 and recall(run.splits["town"]) == 1
    assert run.unusable.keys() == {"shifted", "fog"}

    named["town"]["variants"] = ["another"]
    Path("there.json").write_text("not read")
    params = Params(params.values | {"shifts": named})
    shifts.run(params)
    results.run(params)
    assert not Path("data/results/own/town.parquet").exists()


def test_a_frame_of_an_unlabelled_video_is_not_taken_for_its_namesake():
    box = [[1, 1, 9, 9]]
    labels = uqdet.Labels.from_arrays(box * 2, ["car"] * 2, ["a/0001", "a/0002"])
    found = uqdet.Detections.from_arrays(box * 2, [0.9, 0.8], ["car"] * 2, ["a/0001", "b/0002"])
    assert list(results.read(labels, found, leave_unlabelled=True).detections.rows["image"]) == ["a/0001"]


def test_ids_that_fit_as_well_as_file_names_are_not_guessed():
    labels = coco_labels(LABELS)
    for image in labels["images"]:
        image["file_name"] = f"{image['id'] + 100}.jpg"
    found = [{"image_id": number, "category_id": 1, "bbox": [1, 1, 9, 9], "score": 0.5} for number in range(300)]
    with pytest.raises(UqdetError, match="60 by their id, and 60 by the number"):
        results.read(labels, found, leave_unlabelled=True)


def test_the_stage_reruns_for_new_content_and_finds_its_files_from_a_temporary_copy(folder, tmp_path, monkeypatch):
    Path("trained.txt").write_text("f0001")
    values = params_with(own={"results": perfect(), "trained_on": "trained.txt"}).values
    listings = [own_listing("results", values, None)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_ROOT", str(folder))
    assert own_listing("results", values, None) == listings[0] and str(folder) not in listings[0]
    for name in ("found.json", "trained.txt"):
        (folder / name).write_text("changed")
        listings.append(own_listing("results", values, None))
    assert len(set(listings)) == 3


def test_a_folder_of_training_images_counts_by_its_names_alone(tmp_path):
    values, listings = params_with(own={"results": perfect(), "trained_on": str(tmp_path)}).values, []
    for name, content in [("a.jpg", "one"), ("a.jpg", "other"), ("b.jpg", "one")]:
        (tmp_path / name).write_text(content)
        listings.append(own_listing("results", values, None))
    assert listings[0] == listings[1] != listings[2]


def test_another_training_frame_reruns_only_the_detector_whose_list_is_looked_up_in_the_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(REPOSITORY / "dvc.yaml", "dvc.yaml")
    writers.write_images(LABELS.select(names := list(LABELS.frames["image"][:3])), Path("images"), "{image}.jpg")
    Path("trained.txt").write_text(names[2])
    lists = {"listed": "trained.txt", "cleared": "none", "unknown": None}
    variants = {name: {"detector": "mine", "trained_on": each} for name, each in lists.items()}
    params = params_with(
        **variants, nodrop={}, both={"of": ["listed", "cleared"]}, others={"of": ["cleared", "unknown"]}
    )
    monkeypatch.setattr(download, "validate_params", lambda _: None)  # there is no such detector

    def inputs(count):
        """As hashes: the deps of each `infer`, and what `derive` and `shifts` keep a variant's predictions by."""
        Path("labels.json").write_text(json.dumps(coco_labels(LABELS.select(names[:count]))))
        download.run(params)
        deps = {name: declared(params.values, "infer", name).deps for name in (*lists, "nodrop")}
        deps |= {f"kept {name}": PipelineModel(name).input_files(params) for name in ("listed", "both", "others")}
        return {name: digest_of(params, [], files) for name, files in deps.items()}

    before, again, after = inputs(2), inputs(2), inputs(3)
    assert again == before
    assert {name for name in after if after[name] != before[name]} == {"listed", "kept listed", "kept both"}


def test_each_stage_that_scores_the_derived_variants_depends_on_the_results_too():
    stages = {name: entry.get("do", entry) for name, entry in read_yaml(REPOSITORY / "dvc.yaml")["stages"].items()}
    scoring = {name for name, stage in stages.items() if "data/derived" in stage.get("deps", ())} - {"shifts"}
    assert scoring == {name for name, stage in stages.items() if "data/results" in stage.get("deps", ())}


def test_replicates_leave_an_outside_detector_alone(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text(json.dumps(params_with({"source": "synthetic"}, nodrop={}, own={"results": "found.json"}).values))
    set_replicates(path, 2)
    assert list(read_yaml(path)["variants"]) == ["nodrop", "nodrop_seed1", "own"]
    with pytest.raises(UqdetError, match="does not train own"):
        set_replicates(path, 2, ["own"])


STAGES_WITHOUT_TORCH = """
import sys
from pathlib import Path
from uqdet.core.params import read_yaml
from uqdet.study.stages import declared, entry

for address in declared.declared_stages(read_yaml(Path("params.yaml"))):
    if address != "report":
        entry.main(*address.split("@"))
assert "torch" not in sys.modules
"""


@pytest.mark.slow
def test_a_study_of_real_results_alone_trains_nothing_and_gives_the_ap_of_pycocotools(shared_data, tmp_path):
    study, coco = Study(tmp_path / "study"), shared_data / "coco200"
    study.folder.mkdir()
    study.uqdet("init", ".")
    variants = f"variants={{frcnn: {{rate: dropout.none, results: {coco / 'faster_rcnn.json'}}}}}"
    study.uqdet(
        "profile", "tiny", f"data.images={coco / 'images.zip'}", f"data.labels={coco / 'labels.json'}", variants
    )
    study.run(sys.executable, "-c", STAGES_WITHOUT_TORCH)

    truth = COCO(coco / "labels.json")
    truth.dataset.setdefault("info", {})
    reference = COCOeval(truth, truth.loadRes(str(coco / "faster_rcnn.json")), "bbox")
    reference.params.imgIds = list(map(int, load_labels(study.folder / split_file("test")).image_ids))
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    row = pd.read_csv(study.folder / "metrics/accuracy.csv").query("split == 'test' and metric == 'coco_ap'").iloc[0]
    assert row["value"] == pytest.approx(reference.stats[0], abs=1e-6) and "may have been trained on" in row["note"]
    assert pd.read_csv(study.folder / "metrics/training.csv").empty


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"a": {"results": "a.json", "head": "laplace"}}, "head has no effect"),
        ({"a": {"box_format": "xyxy"}}, "box_format is for another tool's results"),
        ({"a": {"results": ["a.json", "a.json"]}}, "names a file twice"),
        ({"a": {"results": "a.json"}, "b": {"of": ["a"], "fusion": "cluster"}}, "a is a file of results"),
        ({"a": {"results": "labels.json", "box_format": "xxyy"}}, r"^variants\.a: box_format is 'xxyy'"),
        ({"a": {"results": "absent.json"}}, r"^variants\.a: .*absent\.json does not exist"),
        ({"a": {"results": "labels.json", "trained_on": "absent.txt"}}, r"^variants\.a: .*absent\.txt does not exist"),
    ],
)
def test_a_mistake_shows_before_anything_is_trained(variants, message):
    with pytest.raises(UqdetError, match=message):
        download.run(params_with(**variants))
