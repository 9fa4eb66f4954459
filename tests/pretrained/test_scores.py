"""DETR's scores are corrected for the weight of "no object": by default, once, and only where it was trained so."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import uqdet
from tests.pretrained.published import LABELS, photo, save_detector
from tests.pretrained.test_learning import base_of, variant_of
from uqdet.inference.params import Inference
from uqdet.models.distributed import Distributed
from uqdet.models.file import write_model
from uqdet.models.params import Learning, Runtime
from uqdet.models.pretrained.losses import Truth, set_loss
from uqdet.study.stages.predictor import open_predictor


def both_forms(path):
    detector = uqdet.load_model(path, device="cpu")
    return detector.predict(photo()), detector.predict(photo(), scores="published")


@pytest.mark.parametrize("weight", [0.1, 0.25])
def test_the_odds_of_an_object_fall_by_the_weight_that_the_config_states(tmp_path, weight):
    save_detector(tmp_path, "detr", eos_coefficient=weight)
    corrected, published = both_forms(tmp_path)
    chances = [each.rows.sort_values("x1").filter(like="score_mean_").sum(axis=1) for each in (corrected, published)]
    odds = [(chance / (1 - chance)).to_numpy() for chance in chances]
    np.testing.assert_allclose(odds[0], weight * odds[1], rtol=1e-3)
    assert (corrected.provenance.form.scores, corrected.provenance.selection["min_score"]) == ("corrected", 0.005)
    assert (published.provenance.form.scores, published.provenance.selection["min_score"]) == ("published", 0.05)


def test_the_correction_recovers_the_rate_that_the_weighted_loss_hides(tmp_path):
    """A query that is right in one frame of five."""
    head, box = base_of(tmp_path).class_head, torch.tensor([[0.1, 0.1, 0.5, 0.5]])
    frames = [Truth(box[:count], torch.zeros(count).long(), box[:0]) for count in (1, 0, 0, 0, 0)]
    tried = [torch.tensor([[logit, 0.0]]) for logit in np.linspace(-2, 2, 41).tolist()]
    best = min(tried, key=lambda at: sum(set_loss(at, head.scores(at), box, each, Learning(), 0.1) for each in frames))
    assert float(head.scores(best)) > 0.7
    assert float(head.scores(best, 0.1)) == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize(
    ("kind", "changes"), [("conditional", {}), ("rt_detr", {}), ("detr", {"eos_coefficient": 1.0})]
)
def test_a_detector_that_was_not_trained_so_keeps_its_scores(tmp_path, kind, changes):
    save_detector(tmp_path, kind, **changes)
    default, published = both_forms(tmp_path)
    assert default.rows.equals(published.rows) and default.provenance == published.provenance


@pytest.mark.parametrize(
    ("changes", "is_corrected"),
    [({}, False), ({"corrected_by_default": True}, True), ({"corrected_by_default": True, "chance": True}, False)],
    ids=["stored before", "new", "a learned chance"],
)
def test_which_model_files_are_corrected(tmp_path, changes, is_corrected):
    write_model(variant_of(base_of(tmp_path), head="laplace", **changes), tmp_path / "ours.safetensors")
    default, published = both_forms(tmp_path / "ours.safetensors")
    assert default.rows.equals(published.rows) != is_corrected
    assert (default.provenance.form.scores == "corrected") == is_corrected and default.provenance.frozen


@pytest.mark.parametrize(("chance", "lowest"), [(False, 0.005), (True, 0.05)])
def test_a_study_lowers_its_floor_only_for_scores_that_it_corrects(tmp_path, chance, lowest):
    write_model(variant_of(base_of(tmp_path), head="laplace", chance=chance), path := tmp_path / "ours.safetensors")
    context = SimpleNamespace(
        distributed=Distributed(torch.device("cpu")), runtime=Runtime(), frozen_cache=lambda: None
    )
    model = SimpleNamespace(name="ours", model_file=path, predictions=tmp_path)
    for scores, expected in (("corrected", lowest), ("published", 0.05)):
        predictor = open_predictor(context, model, Inference(scores=scores), None)
        assert predictor.provenance().selection["min_score"] == expected


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["json", "csv", "parquet"])
def test_predict_follows_a_calibration_and_apply_and_monitor_refuse_a_mix(tmp_path, command, suffix):
    save_detector(tmp_path, "detr")
    detector, photos = uqdet.load_model(tmp_path, device="cpu"), [photo(seed) for seed in range(12)]
    found = {form: detector.predict(photos, scores=form) for form in ("published", "corrected")}
    files = {form: tmp_path / f"{form}.{suffix}" for form in found}
    objects = [
        {"id": n, "image_id": int(row.image), "category_id": LABELS.index(row.label), "bbox": box.tolist()}
        for n, row in enumerate(found["published"].rows[::2].itertuples())
        for box in [np.array([row.x1, row.y1, row.x2 - row.x1, row.y2 - row.y1]) + n % 3 / 4]
    ]
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 150, "height": 90} for n in range(12)]
    classes = [{"id": n, "name": name} for n, name in enumerate(LABELS)]
    (tmp_path / "labels.json").write_text(json.dumps({"images": images, "annotations": objects, "categories": classes}))
    for form, path in files.items():
        uqdet.write_predictions(found[form], path)
    for form, other in (("published", "corrected"), ("corrected", "published")):
        calibration = tmp_path / f"{form}-calibration.json"
        uqdet.Calibrator().fit(tmp_path / "labels.json", files[form]).save(calibration)
        assert len(uqdet.apply(calibration, files[form])) == len(found[form])
        with pytest.raises(uqdet.UqdetError, match=f"Make the predictions with --scores {form}"):
            uqdet.apply(calibration, files[other])
        for reference in (calibration, files[form]):
            status, _, errors = command("monitor", "--reference", reference, "--predictions", files[other])
            assert status == 2 and f"Make the predictions with --scores {form}" in errors
        if suffix != "json":  # which names no model, so `predict` does not take its calibration
            followed = detector.predict(photos, calibration=calibration)
            assert followed.rows["score"].equals(found[form].rows["score"])
            with pytest.raises(uqdet.UqdetError, match=f"--scores {form}"):
                detector.predict(photos, calibration=calibration, scores=other)
