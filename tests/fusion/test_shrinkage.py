"""The variance of a few boxes is shrunk toward a prior: once, and not for the thesis's dropout."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import uqdet
from tests.models.models import lively_model, noise_image
from uqdet.core.boxes import side_lengths
from uqdet.core.files import sha256_of
from uqdet.core.variants import Augment
from uqdet.fusion.candidates import Candidates
from uqdet.fusion.passes import pool
from uqdet.fusion.shrinkage import fitted_prior, shrunk
from uqdet.inference.params import Inference
from uqdet.inference.predictors import derived_predictor, predictor_for
from uqdet.inference.results import to_detections
from uqdet.models.distributed import Distributed
from uqdet.models.file import write_model
from uqdet.models.recipe import Recipe
from uqdet.study.stages import predictor as stage
from uqdet.tables.labels import Labels
from uqdet.tables.provenance import Form, detector_difference, require_same_detector

BOX, LENGTHS = np.array([100.0, 100, 200, 150]), np.array([100, 50, 100, 50])
NEW = {"corrected_by_default": True}


def pooled(boxes):
    """`(objects, passes, 4)`"""
    rows = np.arange(boxes[..., 0].size)
    return pool(
        Candidates(rows, boxes.reshape(-1, 4), np.full((len(rows), 1), 0.5)), rows.reshape(boxes.shape[:2]), 0.5
    )


@pytest.mark.parametrize(("passes", "variance"), [(2, 64), (6, 32), (30, 8)])
def test_passes_that_agree_get_the_prior_and_less_of_it_the_more_they_are(passes, variance):
    found = shrunk(pooled(np.tile(BOX, (1, passes, 1))), 0.08)
    np.testing.assert_allclose(found.epistemic[0], variance * np.array([1, 0.25, 1, 0.25]))


def test_the_fit_finds_the_error_that_two_passes_share_and_its_intervals_cover_on_other_objects():
    rng = np.random.default_rng(0)

    def draw():
        return pooled(BOX + LENGTHS * (rng.normal(0, 0.05, (1000, 1, 4)) + rng.normal(0, 0.01, (1000, 2, 4))))

    fit, test = draw(), draw()
    prior = fitted_prior(fit, BOX - fit.boxes)
    plain, covered = (
        (abs(BOX - test.boxes) < 1.645 * shrunk(test, each).epistemic ** 0.5).mean() for each in (0, prior)
    )
    assert prior == pytest.approx(0.05, abs=0.003)
    assert plain < 0.3 and covered == pytest.approx(0.9, abs=0.02)


def one_box(left):
    return [{"image_id": 1, "category_id": 1, "bbox": [left, 10, 100, 50], "score": 0.9}]


@pytest.mark.parametrize("suffix", ["json", "csv", "parquet"])
def test_merge_shrinks_once_and_its_files_say_so(tmp_path, suffix):
    files = [tmp_path / f"{name}.{suffix}" for name in ("one", "other", "plain")]
    for path, left, options in zip(files, (10, 12, 10), ({}, {}, {"box_prior": 0}), strict=True):
        uqdet.merge([one_box(left), one_box(left + 2)], out=path, **options)
    one, _, plain = map(uqdet.read_predictions, files)
    np.testing.assert_allclose(one.box_variance()[0], [2 + 64, 16, 2 + 64, 16])
    again = uqdet.merge(files[:2])
    np.testing.assert_allclose(again.box_variance()[0], [2 + 2 + 64, 16, 2 + 2 + 64, 16])
    assert again.provenance.form == one.provenance.form
    with pytest.raises(uqdet.UqdetError, match=r"Make the predictions with --box-prior 0\.0,"):
        require_same_detector("the calibration", plain.provenance, one.provenance)


def in_form(results, model=None, **form):
    found = uqdet.read_predictions(results)
    return replace(found, provenance=found.provenance.model_copy(update={"form": Form(**form), "model_hash": model}))


def test_a_merge_that_drops_a_shrunk_variance_shrinks_its_own():
    earlier = uqdet.merge([one_box(10), one_box(12)], box_prior=0.5)
    merged = uqdet.merge([earlier, one_box(13)])
    np.testing.assert_allclose(merged.box_variance()[0], [2 + 64, 16, 2 + 64, 16])
    assert merged.provenance.form.box_prior == 0.08


def test_merge_refuses_a_mix_but_joins_detr_with_another_kind_of_detector():
    plain, shrunk_before = (uqdet.merge([one_box(10), one_box(12 + prior)], box_prior=prior) for prior in (0, 0.1))
    with pytest.raises(uqdet.UqdetError, match="of pass 2 is shrunk toward a prior, and that of pass 1 is not"):
        uqdet.merge([plain, shrunk_before])
    detr = in_form(one_box(10), "detr", scores="corrected")
    with pytest.raises(uqdet.UqdetError, match=r"same --scores.*--method ensemble"):
        uqdet.merge([one_box(12), detr])
    with pytest.raises(uqdet.UqdetError, match=r"same --scores\.$"):
        uqdet.merge([in_form(one_box(12), "detr"), detr], method="ensemble")
    assert uqdet.merge([one_box(12), detr], method="ensemble").provenance.form.scores == "corrected"


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_a_file_that_was_filtered_or_joined_keeps_its_form_or_is_refused_as_a_mix(tmp_path, suffix):
    def table(left, **form):
        uqdet.write_predictions(in_form(one_box(left) + one_box(left + 200), **form), path)
        return json.loads(path.read_text()) if suffix == "json" else pd.read_csv(path).to_dict("records")

    def form_of(rows):
        path.write_text(json.dumps(rows) if suffix == "json" else pd.DataFrame(rows).to_csv(index=False))
        return uqdet.read_predictions(path).provenance.form

    path = tmp_path / f"results.{suffix}"
    one, other, published = table(10, scores="corrected"), table(30, scores="corrected"), table(50)
    assert form_of(one[1:]) == form_of(one + other) == Form(scores="corrected")
    for mixed in (one + published, published + one):
        with pytest.raises(uqdet.UqdetError, match="joins detections made with --scores"):
            form_of(mixed)


def test_a_csv_that_pandas_has_read_keeps_its_form(tmp_path):
    merged = uqdet.merge([one_box(10), one_box(12)], out=tmp_path / "merged.csv")
    assert uqdet.read_predictions(pd.read_csv(tmp_path / "merged.csv")).provenance.form == merged.provenance.form


def test_results_without_a_detection_fit_any_form():
    merged = uqdet.merge([one_box(10), one_box(12)])
    assert detector_difference(merged.provenance, uqdet.read_predictions([]).provenance) is None
    assert detector_difference(merged.provenance, uqdet.read_predictions(one_box(10)).provenance) == "box_prior"


@pytest.mark.parametrize("prior", [-0.1, 8, float("nan")])
def test_a_prior_that_is_no_share_is_refused(prior):
    with pytest.raises(uqdet.UqdetError, match="Give a share of the box's size"):
        uqdet.merge([one_box(10), one_box(12)], box_prior=prior)


def detections_of(predictor):
    result = predictor.run(predictor.frame("a", noise_image()))[predictor.passes]
    return to_detections([result], predictor.provenance())


def made(prior, members=1, merge="before_nms", fusion="nms", **spec):
    settings = Inference(passes=2, fusion=fusion, box_prior=prior)
    each = [predictor_for(lively_model(**spec), settings, "hash") for _ in range(members)]
    recipe = Recipe(name="made", group=None, of=("a", "b"), merge=merge, fusion=None)
    return derived_predictor(recipe, each) if members > 1 else each[0]


@pytest.mark.parametrize(
    "way",
    [
        {"augment": Augment()},
        {"fusion": "cluster"},
        {"members": 2},
        {"augment": Augment(), "fusion": "cluster"},
        {"augment": Augment(), "members": 2, "merge": "after_nms"},
    ],
    ids=str,
)
def test_views_clusters_and_ensembles_get_the_prior_exactly_once(way):
    plain, found = detections_of(made(0, **way)), detections_of(made(0.1, **way))
    share = (found.box_variance() - plain.box_variance()) / (0.1 * side_lengths(found.boxes)) ** 2
    boxes = 4 / share - 2
    np.testing.assert_allclose(boxes, boxes.round(), atol=0.01)
    assert len(found) and boxes.min() > 0.99 and (len(way) == 1 or boxes.max() < 2.01)
    assert (plain.provenance.form.box_prior, found.provenance.form.box_prior) == (0, 0.1)


@pytest.mark.parametrize(
    "way", [{"dropout": "subnets", "rate": 0.2}, {"augment": Augment(), "head": "laplace"}], ids=str
)
def test_dropout_and_a_learned_variance_stay_plain(way):
    plain, found = detections_of(made(0, **way)), detections_of(made(0.1, **way))
    assert len(found) and found.rows.equals(plain.rows) and found.provenance == plain.provenance


@pytest.mark.parametrize(("spec", "prior"), [({}, 0), (NEW, 0.08)], ids=["stored before", "new"])
def test_predict_shrinks_unasked_only_for_a_new_model_file(tmp_path, spec, prior):
    write_model(lively_model(**spec, augment=Augment()), tmp_path / "tta.safetensors")
    detector = uqdet.load_model(tmp_path / "tta.safetensors", device="cpu")
    assert detector.predict(noise_image()).rows.equals(detector.predict(noise_image(), box_prior=prior).rows)
    assert detector.predict(noise_image(), box_prior=0.2).provenance.form.box_prior == 0.2


@pytest.mark.slow
def test_a_study_fits_the_prior_on_the_fit_half_of_val_and_predict_takes_it(tmp_path, monkeypatch):
    model_file, names = tmp_path / "models/tta.safetensors", [str(number) for number in range(4)]
    write_model(model := lively_model(**NEW, augment=Augment()), model_file)
    predictor = predictor_for(model, Inference(box_prior="fitted", max_detections=15), sha256_of(model_file))
    seen, rng = [], np.random.default_rng(0)

    def load(wanted):
        seen.extend(wanted)
        return [predictor.frame(name, noise_image(int(name))) for name in wanted]

    found = to_detections([predictor.run(frame)[1] for frame in load(names)], predictor.provenance())
    boxes = found.rows[["image", "label", "x1", "y1", "x2", "y2"]].assign(ignore=False)
    boxes[["x1", "y1", "x2", "y2"]] += rng.normal(0, 0.01, (len(boxes), 4))
    val = Labels(pd.DataFrame({"image": names, "half": ["fit", "calibrate"] * 2}), boxes, ("car", "person"))
    seen.clear()
    monkeypatch.setattr(stage, "frame_loader", lambda *_: load)
    planned = SimpleNamespace(name="tta", model_file=model_file, predictions=tmp_path / "predictions/tta")
    context = SimpleNamespace(distributed=Distributed(torch.device("cpu")))
    prior = stage._with_box_prior(context, planned, predictor, val).box_prior
    assert set(seen) == set(val.half("fit").frames["image"]) != set(names)
    assert prior < 0.02, "the labels are the detections themselves, so the error is far below the default"
    assert uqdet.load_model(model_file, device="cpu").predict(noise_image()).provenance.form.box_prior == prior
