"""Named shifts in a small study, whose stages run in this process."""

import json

import pandas as pd
import pytest

from tests.pipeline.conftest import SCORE_FLOORS
from tests.pipeline.study import Study, declared_params
from uqdet.core.errors import UqdetError
from uqdet.datasets import corruptions
from uqdet.datasets.params import Synthetic
from uqdet.datasets.synthetic.archives import write_archives
from uqdet.report.answer import answer
from uqdet.study.stages import derive, shifts
from uqdet.study.stages.frames import frame_reader
from uqdet.study.stages.inputs import CachedInputs
from uqdet.tables.detections_file import load_detections
from uqdet.tables.labels import load_labels

pytestmark = pytest.mark.slow

VARIANTS = {
    "combined": {"dropout": "subnets", "rate": "dropout.p", "head": "laplace"},
    "views": {"rate": "dropout.none", "augment": {"flip": True}},
    "bayesod": {"rate": "dropout.none", "of": ["combined"], "fusion": "bayesod"},
}
SHIFTS = {
    "fog": {"corruption": "fog", "severities": [2, 5], "frames": 4, "variants": ["combined", "gone"]},
    "grey": {"attribute": "weather", "values": ["overcast", "rainy"], "title": "GREY"},
    "dark": {"attribute": "timeofday", "values": "night", "frames": 3, "variants": "views"},
    "town": {"images": "town/images.zip", "labels": "town/labels.zip", "variants": "views"},
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    study = Study(tmp_path_factory.mktemp("shifts") / "study")
    study.folder.mkdir()
    study.uqdet("init", ".")
    study.uqdet("profile", "tiny")
    town = Synthetic(seed=1, width=96, height=64, pretrain=0, train=2, val=2, night=0)
    write_archives(town, study.folder / "town/images.zip", study.folder / "town/labels.zip")
    study.set(dict.fromkeys(SCORE_FLOORS, 0.001) | {"variants": VARIANTS, "shifts": SHIFTS, "studies": {}})
    study.set({"inference.method": "moments", "statistics.baseline": "combined", "synthetic.val": 20})
    study.set(
        {"base.steps": 10, "base.check_every": 10, "train.steps": 0, "synthetic.night": 4, "epistemic.passes": []}
    )
    for stage in ("code", "synthetic", "download", "prepare", "split", "base"):
        study.stage(stage)
    for stage in ("train", "infer"):
        for name in VARIANTS:
            study.stage(stage, name)
    for stage in ("derive", "shifts"):
        study.stage(stage)
    return study


@pytest.fixture
def own(made, tmp_path):
    return made.copy(tmp_path / "study")


def frames_of(study, path):
    return load_labels(study.folder / "data" / path).frames


def test_no_shift_holds_a_frame_that_was_trained_or_fitted_on(made):
    test, night = (frames_of(made, f"splits/{name}.parquet") for name in ("test", "shifted"))
    fog, grey, dark, town = (set(frames_of(made, f"shifts/{name}/labels.parquet")["image"]) for name in SHIFTS)
    assert len(fog) == 4 and fog < set(test["image"])
    assert grey == set(test.loc[test["weather"] != "clear", "image"]) and grey
    assert len(dark) == 3 and dark < set(night["image"])
    assert len(town) == 4 and not town & set(frames_of(made, "prepared/labels.parquet")["image"])
    listed = json.loads((made.folder / "data/shifts/shifts.json").read_text())["shifts"]
    remarks = {each["name"]: " ".join(each["remarks"]) for each in listed}
    seen = (frames_of(made, "splits/train.parquet")["weather"] != "clear").sum()
    assert f"{seen} of the 16 training frames" in remarks["grey"]
    assert "no gone among the variants" in remarks["fog"]
    assert remarks["dark"] == remarks["town"] == ""


@pytest.mark.parametrize("folder", ["predictions/combined", "predictions/views", "derived/bayesod"])
def test_a_variant_runs_with_the_scales_that_were_fitted_on_val(own, folder):
    """So an unchanged frame gets what it got in `test`, and another scale gives something else."""
    name = folder.partition("/")[2]
    key, file = {"combined": ("box", "moments"), "views": ("box_prior", "form"), "bayesod": ("scale", "fusion")}[name]
    found = load_detections(output := own.folder / f"data/shifts/grey/{name}/0.parquet")
    expected = load_detections(own.folder / f"data/{folder}/test.parquet").select(found.frames["image"])
    assert len(found.rows)
    pd.testing.assert_frame_equal(found.rows, expected.rows.reset_index(drop=True), check_categorical=False)

    fitted = own.folder / f"data/{folder}/{file}.json"
    fitted.write_text(json.dumps(json.loads(fitted.read_text()) | {key: 0.777}))
    own.stage("shifts")
    assert (load_detections(output).box_variance() != found.box_variance()).any()


def test_an_edit_infers_only_what_it_changes(own, monkeypatch):
    ran, predict = [], shifts._predict

    def rerun(pairs):
        ran.clear()
        own.set(pairs)
        own.stage("shifts")
        return {(job.stored.name, job.model.name, job.severity) for job in ran}

    monkeypatch.setattr(shifts, "_predict", lambda params, jobs: (ran.extend(jobs), predict(params, jobs)))
    before = own.bytes_of("data/predictions/**/*")
    assert rerun({"shifts.grey.title": "DULL", "shifts.fog.severity": 2}) == set()
    (own.folder / "data/shifts/grey/views/0.parquet").write_text("damaged")
    assert rerun({"shifts.fog.severities": [1, 2]}) == {("fog", "combined", 1), ("grey", "views", 0)}
    edits = {"shifts.fog.corruption": "blur", "shifts.dark.frames": 2, "shifts.town": ...}
    assert rerun(edits) == {("fog", "combined", 1), ("fog", "combined", 2), ("dark", "views", 0)}
    assert {path.name for path in own.folder.glob("data/shifts/fog/*/*.parquet")} == {"1.parquet", "2.parquet"}
    assert not (own.folder / "data/shifts/town").exists()
    assert own.bytes_of("data/predictions/**/*") == before


def test_the_variants_see_the_corrupted_pixels(made):
    labels = load_labels(made.folder / "data/shifts/fog/labels.parquet")
    frame = labels.frames.iloc[0]
    with made.here():
        pixels = frame_reader(declared_params("shifts")).read(frame["source"], frame["file"])
    for severity in (2, 5):
        seen = load_detections(made.folder / f"data/shifts/fog/combined/{severity}.parquet").frames.iloc[0]
        expected = corruptions.corrupt(pixels, "fog", severity, 0, labels.short_names[frame["image"]])
        assert seen["brightness"] == pytest.approx(expected.mean() / 255)


def test_each_shift_is_compared_with_the_right_test_frames(made):
    with made.here():
        inputs = CachedInputs(declared_params("accuracy"))
        combined, views, _ = inputs.runs()
        ((_, curve),) = inputs.corrupted()
        curve = dict(curve)
    assert (combined.shifts, views.shifts) == (["shifted", "fog", "grey"], ["shifted", "grey", "dark", "town"])
    test, fog = combined.splits["test"], combined.splits["fog"]
    assert set(combined.reference("grey").labels.frames["weather"]) == {"clear"}
    assert list(views.reference("town").images) == list(test.images)
    assert list(curve) == [0, 2, 5]
    assert list(curve[0].images) == list(combined.reference("fog").images) == list(fog.images)
    assert list(curve[0].score) == list(test.select(fog.images).score) != list(curve[5].score) == list(fog.score)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"attribute": "weather", "values": "hail"}, "no test frame's weather is hail. Their values are clear"),
        ({"attribute": "wether", "values": "rainy"}, "Their attributes are: .*weather"),
        ({"images": "missing", "labels": "missing"}, "shifts.new.labels"),
        ({"corruption": "fog", "title": "NIGHT"}, "shifts.new: NIGHT is already"),
    ],
)
def test_a_shift_that_does_not_fit_the_study_gets_one_line(own, entry, message):
    own.set({"shifts": {"new": entry}})
    with pytest.raises(UqdetError, match=message):
        own.stage("download")
        own.stage("shifts")


FUNCTION = """from uqdet.methods import detector

@detector("mine")
def load(weights, device):
    return lambda pixels: {"boxes": [[5, 20, 40, 50]], "scores": [pixels.mean() / 255], "labels": ["car"]}
"""


@pytest.fixture(scope="module")
def without_main(tmp_path_factory):
    """Videos, no main shift, and no training: a function whose score is the frame's brightness, and a perfect file."""
    study = Study(tmp_path_factory.mktemp("named") / "study")
    study.folder.mkdir()
    study.uqdet("init", ".")
    study.uqdet("profile", "tiny")
    (study.folder / "methods").mkdir(exist_ok=True)
    (study.folder / "methods/mine.py").write_text(FUNCTION)
    variants = {
        "mine": {"rate": "dropout.none", "detector": "mine", "trained_on": "seen.txt"},
        "file": {"rate": "dropout.none", "results": "found.json", "trained_on": "none"},
    }
    named = {"grey": SHIFTS["grey"], "dim": {"corruption": "low_light", "severities": [4]}}
    study.set({"variants": variants, "shifts": named, "studies": {}, "statistics.baseline": "mine"})
    study.set({"synthetic.pretrain": 0, "synthetic.val": 40, "data.shifted.attribute": None, "synthetic.night": 0})
    study.set({"splits.sequences": "(.)$"})
    for name in ("seen.txt", "found.json"):
        (study.folder / name).touch()
    for stage in ("code", "synthetic", "download", "prepare", "split"):
        study.stage(stage)
    (study.folder / "seen.txt").write_text("\n".join(frames_of(study, "splits/test.parquet")["image"][:3]))
    boxes = load_labels(study.folder / "data/prepared/labels.parquet").boxes.query("not ignore")
    found = [
        {"image_id": b.image, "category_id": b.label, "bbox": [b.x1, b.y1, b.x2 - b.x1, b.y2 - b.y1], "score": 0.9}
        for b in boxes.itertuples()
    ]
    (study.folder / "found.json").write_text(json.dumps(found))
    study.all_stages(but=("synthetic", "download", "prepare", "split", "report"))
    return study


def figures(study, analysis):
    table = pd.read_csv(study.folder / f"metrics/{analysis}.csv").fillna({"group": ""})
    return table.set_index(["variant", "split", "metric", "group"]).sort_index()


def test_outside_detectors_are_scored_on_the_named_shifts_that_they_can_be(without_main):
    accuracy, test = figures(without_main, "accuracy"), frames_of(without_main, "splits/test.parquet")
    assert accuracy.loc[("file", "grey", "frames", ""), "value"] == (test["weather"] != "clear").sum()
    assert list(accuracy.loc[("file", "grey", ["map", "map_drop"], ""), "value"]) == [1, 0]
    assert "file of results" in accuracy.loc[("file", "dim", "map", ""), "note"]
    assert accuracy.loc[("mine", "dim", "frames", ""), "value"] == len(test) - 3
    assert accuracy.loc[("mine", "dim", "sequences", ""), "value"] == test["image"][3:].str[-1].nunique()
    assert list(figures(without_main, "severity").loc[("mine", "dim", "frames"), "value"]) == [len(test) - 3] * 2


def test_a_file_of_results_is_not_read_on_a_shift_that_leaves_it_out(without_main, tmp_path):
    own = without_main.copy(tmp_path / "study")
    assert (own.folder / "data/results/file/grey.parquet").exists()
    own.set({"shifts.grey": SHIFTS["grey"] | {"variants": ["mine"]}})
    for stage in ("shifts", "results"):
        own.stage(stage)
    assert not (own.folder / "data/results/file/grey.parquet").exists()


def test_the_summary_has_each_named_shift(without_main):
    mine, file = (json.loads((without_main.folder / f"metrics/summary/{n}.json").read_text()) for n in ("mine", "file"))
    assert (file["map50_grey"], file["d_ece_grey"], file["map50_dim"], file["map50_shifted"]) == (1, 0.1, None, None)
    assert mine["ks_score_dim"] == 1  # six stops darker, no frame is as bright as any clean one


def test_a_named_shift_that_is_new_to_the_models_stands_in_for_the_main_one(without_main, tmp_path, monkeypatch):
    def claim(study):
        return pd.read_csv(study.folder / "metrics/claims.csv").query("claim == '2'").set_index("variant")

    drop = figures(without_main, "accuracy").loc[("mine", "dim", "map_drop", ""), "value"]
    assert claim(without_main).loc["mine", "value"] == drop
    assert "on the named shift dim 4" in claim(without_main).loc["mine", "note"]

    own, shown = without_main.copy(tmp_path / "study"), []
    monkeypatch.setattr("uqdet.study.stages.report.write_report", lambda results, _: shown.append(answer(results)))
    own.stage("report")
    assert "On dim 4 frames it is" in str(shown[0].findings)

    own.set({"shifts.dim": ...})
    with pytest.raises(UqdetError, match=r"shifts.dim is gone from params.yaml"):
        own.stage("report")
    for stage in ("shifts", "accuracy", "claims"):
        own.stage(stage)
    assert claim(own)["note"].str.contains("not tested: .* have seen frames like those of GREY").all()


def test_a_new_list_of_training_frames_runs_the_shift_again_and_may_leave_it_no_frame(without_main, tmp_path):
    own = without_main.copy(tmp_path / "study")
    own.set({"shifts.dim.frames": 2})
    own.stage("shifts")
    (own.folder / "seen.txt").write_text("\n".join(frames_of(own, "shifts/dim/labels.parquet")["image"]))
    for stage in (["infer", "mine"], ["shifts"], ["accuracy"], ["severity"]):
        own.stage(*stage)
    note = figures(own, "accuracy").loc[("mine", "dim", "map", ""), "note"]
    assert note == "seen.txt names all 2 dim frames as its training frames"
    assert figures(own, "severity").loc[("mine", "dim", "map"), "value"].isna().all()


def test_derive_keeps_what_is_intact_and_removes_what_is_no_variant(own, monkeypatch):
    ran = []
    monkeypatch.setattr(derive, "_predict", lambda _, stale: ran.extend(model.name for model in stale))
    before = own.bytes_of("data/derived/**/*")
    (own.folder / "data/derived/gone").mkdir()
    own.stage("derive")
    assert not ran and own.bytes_of("data/derived/**/*") == before and not (own.folder / "data/derived/gone").exists()
    (own.folder / "data/derived/bayesod/val.parquet").unlink()
    own.stage("derive")
    assert ran == ["bayesod"]
