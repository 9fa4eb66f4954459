"""Checkpoints as fine-tuning leaves them: padded, with other weights beside them, and with a backbone only named."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import uqdet
from tests.pretrained.published import KINDS, photo, save_detector
from tests.pretrained.test_learning import base_of, plain_pass
from tests.pretrained.test_published import edit_json
from uqdet.inference.frames import Frame
from uqdet.inference.pretrained.predictor import EncodedQueries
from uqdet.models.dropout import mask_keys
from uqdet.models.file import read_model, write_model

PADDED = {"size": {"max_height": 96, "max_width": 96}, "do_pad": True, "pad_size": {"height": 96, "width": 96}}


def predicted(folder):
    return uqdet.load_model(folder, device="cpu").predict(photo(), scores="published")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "rt_detr_v2"])
def test_a_padded_model_runs_as_it_was_trained_and_its_boxes_come_back_to_the_image(tmp_path, kind):
    network, processor = save_detector(tmp_path, kind, dropout=0.1, anchor_image_size=None)
    processor = type(processor)(**PADDED)
    processor.save_pretrained(tmp_path)
    # The label that training would give a box around the whole photo shows what the model's boxes are shares of.
    whole = {"image_id": 0, "annotations": [{"bbox": [0, 0, 150, 90], "category_id": 0, "area": 1, "iscrowd": 0}]}
    inputs = processor(images=photo(), annotations=whole, return_tensors="pt")
    shares = inputs.pop("labels")[0]["boxes"][0, 2:]
    assert shares[1] < 0.7
    with torch.no_grad():
        size = [(90 / float(shares[1]), 150 / float(shares[0]))]
        (theirs,) = processor.post_process_object_detection(network(**inputs), threshold=0.05, target_sizes=size)
    order, ours = theirs["scores"].argsort(descending=True), predicted(tmp_path)
    np.testing.assert_allclose(ours.rows["score"], theirs["scores"][order], atol=1e-4)
    np.testing.assert_allclose(ours.boxes, theirs["boxes"][order], atol=0.02)

    model = base_of(tmp_path).with_spec(dropout="decoder", rate=0.1)
    image, keys = EncodedQueries(model, Frame("photo", photo(), model.resize(photo()))), mask_keys(range(3), "cpu")
    with torch.no_grad():
        together, alone = (next(image.passes(each, 2**30)).boxes[-1] for each in (keys, keys[-1:]))
        batch = model.published.decoded([model.resize(photo())] * 2, None)
    torch.testing.assert_close(together, alone, atol=0.02, rtol=0)
    assert batch.boxes.shape == (2, 12, 4)


def test_other_weights_beside_the_models_own_are_not_read(tmp_path):
    network, _ = save_detector(tmp_path, "detr")
    before = predicted(tmp_path)
    others = {name: value * 2 for name, value in load_file(tmp_path / "model.safetensors").items()}
    for name in ("model_ema", "model.fp16", "model-00009-of-00009"):
        save_file(others, tmp_path / f"{name}.safetensors")
    after = predicted(tmp_path)
    assert after.rows.equals(before.rows) and after.provenance.model_hash == before.provenance.model_hash

    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(uqdet.UqdetError, match=r"has no model\.safetensors"):
        predicted(tmp_path)
    network.save_pretrained(tmp_path, max_shard_size="100KB")
    assert predicted(tmp_path).rows.equals(before.rows)
    next(tmp_path.glob("model-00001-*")).unlink()
    with pytest.raises(uqdet.UqdetError, match="lacks model-00001"):
        predicted(tmp_path)


@pytest.mark.slow
def test_a_backbone_that_is_only_named_needs_no_hub_in_a_folder_or_in_our_file(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    backbone = {"model_type": "timm_backbone", "backbone": "test_resnet", "out_indices": [3, 4]}
    save_detector(tmp_path, "detr", backbone_config=backbone)
    before, scores = predicted(tmp_path), plain_pass(base_of(tmp_path), photo()).scores
    options = {"in_chans": 3, "out_indices": [3, 4]}
    edit_json(tmp_path / "config.json", backbone_config=None, backbone="test_resnet", backbone_kwargs=options)
    assert len(before) and predicted(tmp_path).rows.equals(before.rows)
    as_stored_before = base_of(tmp_path).with_spec(config=json.loads((tmp_path / "config.json").read_text()))
    write_model(as_stored_before, tmp_path / "ours.safetensors")
    assert plain_pass(read_model(tmp_path / "ours.safetensors"), photo()).scores.equal(scores)


def test_a_backbone_of_transformers_is_looked_up_once_and_kept_in_our_file(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    network, _ = save_detector(tmp_path, "detr")
    before, named = predicted(tmp_path), tmp_path / "backbone"
    network.config.backbone_config.save_pretrained(named)
    edit_json(tmp_path / "config.json", backbone_config=None, backbone=str(named), use_timm_backbone=False)
    assert predicted(tmp_path).rows.equals(before.rows)
    write_model(base_of(tmp_path), tmp_path / "ours.safetensors")
    named.rename(tmp_path / "gone")
    assert len(predicted(tmp_path / "ours.safetensors"))
    with pytest.raises(uqdet.UqdetError, match=r"only names its backbone.*backbone_config"):
        predicted(tmp_path)
