"""A published detector gives what transformers gives, and its passes are what the plain network would give."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import uqdet
from tests.pretrained.published import KINDS, LABELS, photo, save_detector, transformers
from uqdet.inference.frames import Frame
from uqdet.inference.pretrained.predictor import EncodedQueries
from uqdet.models.dropout import Masks, mask_keys
from uqdet.models.pretrained import checkpoint
from uqdet.models.pretrained.families import FAMILIES

SAMPLE = Path(__file__).parents[3] / "shared/data/bdd100k-sample/bdd100k_images_100k.zip"


def test_every_model_type_has_a_family_and_a_test():
    tested = {getattr(transformers, f"{name}Config").model_type for name, *_ in KINDS.values()}
    assert set(checkpoint.MODEL_TYPES) == set(FAMILIES) == tested


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_detections_equal_the_models_own_post_processing(tmp_path, kind):
    network, processor = save_detector(tmp_path, kind)
    with torch.no_grad():
        outputs = network(**processor(images=photo(), return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, threshold=0.05, target_sizes=[photo().shape[:2]])
    order = theirs["scores"].argsort(descending=True)
    assert len(order) >= 10 and theirs["boxes"].std(dim=0).min() > 1

    ours = uqdet.load_model(tmp_path, device="cpu").predict(photo(), scores="published")
    assert list(ours.rows["label"]) == [LABELS[index] for index in theirs["labels"][order]]
    np.testing.assert_allclose(ours.rows["score"], theirs["scores"][order], atol=1e-4)
    np.testing.assert_allclose(ours.boxes, theirs["boxes"][order], atol=0.01)
    assert (ours.provenance.method, ours.box_variance()) == ("plain", None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_passes_equal_whole_runs_of_the_network_with_the_same_masks(tmp_path, kind):
    network, processor = save_detector(tmp_path, kind, dropout=0.25)
    model = uqdet.load_model(tmp_path, device="cpu")._source.model.with_spec(dropout="decoder", rate=0.25)
    keys, pixels = mask_keys(range(8), "cpu"), photo()
    frame = Frame("photo", pixels, model.resize(pixels))
    with torch.no_grad():
        batches = list(EncodedQueries(model, frame).passes(keys, 2**30))
    scores, boxes = (torch.cat([getattr(batch, name) for batch in batches]) for name in ("scores", "boxes"))

    def drop(site):
        def hook(_, __, output):
            values = output[0] if isinstance(output, tuple) else output
            values = values * Masks(key[None], 0.25).at(site, torch.arange(12), 32, torch.float32)
            return (values, *output[1:]) if isinstance(output, tuple) else values

        return hook

    for index, layer in enumerate(network.model.decoder.layers):
        for part in ("self_attn", "encoder_attn", "mlp"):
            getattr(layer, part).register_forward_hook(drop(f"decoder.{index}.{part}"))
    for number, key in enumerate(keys):  # noqa: B007
        with torch.no_grad():
            whole = network(**processor(images=pixels, return_tensors="pt"))
        expected = whole.logits[0].softmax(-1)[:, :-1] if kind == "detr" else whole.logits[0].sigmoid()
        torch.testing.assert_close(scores[number], expected, atol=2e-4, rtol=0)
        centres = (boxes[number, :, :2] + boxes[number, :, 2:]) / 2 / torch.tensor([150, 90])
        torch.testing.assert_close(centres, whole.pred_boxes[0, :, :2], atol=2e-4, rtol=0)
    assert scores.std(dim=0).mean() > 0.01


@pytest.mark.parametrize("kind", ["detr", "rt_detr"])
def test_passes_and_augmentation_give_variances(tmp_path, kind):
    save_detector(tmp_path, kind, dropout=0.1)
    detector = uqdet.load_model(tmp_path, device="cpu")
    for options, passes in (({"passes": 5}, 5), ({"augment": True}, 4), ({"passes": 3, "augment": True}, 12)):
        found = detector.predict(photo(), **options)
        assert len(found.rows) and (found.box_variance("epistemic") > 0).all() and (found.rows["score_var"] > 0).all()
        assert (found.provenance.passes, found.provenance.has_dropout) == (passes, "passes" in options)
    assert detector.predict(photo()).box_variance() is None


def test_a_model_without_dropout_says_what_to_use(tmp_path):
    save_detector(tmp_path, "rt_detr")
    with pytest.raises(uqdet.UqdetError, match=r"trained without dropout.*--augment"):
        uqdet.load_model(tmp_path, device="cpu").predict(photo(), passes=10)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda at: edit_json(at / "config.json", architectures=["ResNetModel"]), "ResNetModel model, not an object"),
        (lambda at: edit_json(at / "config.json", model_type="yolos"), "yolos detector.*uqdet merge"),
        (lambda at: edit_json(at / "config.json", decoder_layers=3), r"do not fit.*layers\.2"),
        (lambda at: edit_json(at / "config.json", num_queries=13), "do not fit.*query_position"),
        (lambda at: (at / "config.json").unlink(), r"no config\.json"),
        (lambda at: (at / "config.json").write_text("{"), r"config\.json is not the JSON"),
        (lambda at: (at / "preprocessor_config.json").unlink(), "image processor too"),
        (lambda at: (at / "model.safetensors").rename(at / "pytorch_model.bin"), "pickled weights are never opened"),
        (lambda at: (at / "model.safetensors").write_bytes(b"12345678901"), "cut short"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(tmp_path, spoil, message):
    save_detector(tmp_path, "detr")
    spoil(tmp_path)
    with pytest.raises(uqdet.UqdetError, match=message):
        uqdet.load_model(tmp_path)


def test_code_that_comes_with_a_model_is_never_run(tmp_path):
    save_detector(tmp_path, "detr")
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    edit_json(tmp_path / "config.json", auto_map={"AutoConfig": "own.A", "AutoModelForObjectDetection": "own.B"})
    edit_json(tmp_path / "config.json", attn_implementation="own", _attn_implementation_internal="own")
    edit_json(tmp_path / "preprocessor_config.json", auto_map={"AutoImageProcessor": "own.C"})
    assert len(uqdet.load_model(tmp_path, device="cpu").predict(photo()).rows)


def test_an_unknown_model_and_a_missing_extra_say_what_to_do(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(uqdet.UqdetError, match=r"hf:nobody/nothing could not be fetched.*Check the name"):
        uqdet.load_model("hf:nobody/nothing")
    monkeypatch.setattr(checkpoint, "find_spec", lambda _: None)
    with pytest.raises(uqdet.UqdetError, match=r'pip install "transformers.*timm'):
        uqdet.load_model("hf:facebook/detr-resnet-50")


@pytest.mark.slow
@pytest.mark.skipif(not SAMPLE.exists(), reason="needs the BDD100K sample in ../shared/data")
def test_detr_equals_the_transformers_pipeline_on_a_real_frame(tmp_path):
    try:
        source = checkpoint.open_checkpoint("hf:facebook/detr-resnet-50")
    except uqdet.UqdetError:
        pytest.skip("facebook/detr-resnet-50 cannot be fetched")
    with zipfile.ZipFile(SAMPLE) as archive:
        path = archive.extract(min(name for name in archive.namelist() if name.endswith(".jpg")), tmp_path)
    pipeline = transformers.pipeline("object-detection", str(source.folder), device="cpu")
    theirs = sorted(pipeline(Image.open(path), threshold=0.05), key=lambda each: -each["score"])

    ours = uqdet.load_model("hf:facebook/detr-resnet-50", device="cpu").predict(path, scores="published")
    assert len(theirs) > 5 and list(ours.rows["label"]) == [each["label"] for each in theirs]
    np.testing.assert_allclose(ours.rows["score"], [each["score"] for each in theirs], atol=1e-3)
    # The pipeline cuts coordinates to whole numbers.
    np.testing.assert_allclose(ours.boxes, [list(each["box"].values()) for each in theirs], atol=1.01)
    assert ours.provenance.initial_weights == f"hf:facebook/detr-resnet-50@{source.folder.name}"
