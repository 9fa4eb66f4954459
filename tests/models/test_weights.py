import json
import pickle
import re
from fractions import Fraction

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import save_file
from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights, retinanet_resnet50_fpn
from torchvision.models.detection.image_list import ImageList

from tests.models.models import lively_model, small_spec
from uqdet.core.errors import UqdetError
from uqdet.inference.frames import Frame
from uqdet.inference.retinanet.encoded import EncodedPyramid
from uqdet.models.file import METADATA_KEY, read_model, write_model
from uqdet.models.params import RetinaNetParams
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.models.retinanet.weights import inherit, load_initial_weights, load_torchvision_retinanet
from uqdet.training.params import Base


def scramble_norms(network):
    for name, buffer in network.state_dict().items():
        if name.endswith(("running_mean", "bias")):
            buffer.normal_(std=0.1)
        elif name.endswith("running_var"):
            buffer.uniform_(1, 3)


def as_published(tensors):
    """The COCO file is older than torchvision's own names: `conv.1.0.weight` is its `conv.2.weight`."""
    named = {
        re.sub(r"conv\.(\d)\.0\.", lambda match: f"conv.{2 * int(match[1])}.", name): tensor
        for name, tensor in tensors.items()
    }
    return {re.sub(r"(_blocks\.\d)\.0\.", r"\1.", name): tensor for name, tensor in named.items()}


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.parametrize("rename", [dict, as_published])
def test_coco_import_gives_torchvisions_class_logits_and_anchors(rename):
    torch.manual_seed(0)
    theirs = retinanet_resnet50_fpn(weights=None, weights_backbone=None, num_classes=91).eval()
    scramble_norms(theirs)
    for norm in theirs.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.eps = 1e-30
    # So small a variance tells an epsilon of 0, which the COCO weights have, from the usual one.
    theirs.backbone.body.bn1.running_var[:] = 1e-5
    theirs.backbone.body.bn1.weight[:] = 3e-3
    ours = RetinaNet(small_spec(model=RetinaNetParams(), classes=("bike", "car", "rider", "motor", "person")))
    load_torchvision_retinanet(ours, rename(theirs.state_dict()))
    images = torch.randn(1, 3, 96, 160)
    expected = theirs.head.classification_head(list(theirs.backbone(images).values()))[0, :, [2, 3, 4, 1]]
    assert expected.std(dim=0).min() > 0.02
    torch.testing.assert_close(ours(images).classes[0].flatten(0, 1)[:, [0, 1, 3, 4]], expected, atol=1e-4, rtol=1e-4)

    square = torch.zeros(1, 3, 128, 128)
    [anchors] = theirs.anchor_generator(ImageList(square, [(128, 128)]), list(theirs.backbone(square).values()))
    own = EncodedPyramid(ours, Frame("", np.zeros((128, 128, 3), np.uint8), torch.zeros(128, 128, 3))).anchors.flatten(
        0, 1
    )
    # torchvision rounds the sizes and the corners of its anchors to whole pixels.
    torch.testing.assert_close(own, anchors, atol=1.3, rtol=0)
    torch.testing.assert_close(own[:, :2] + own[:, 2:], anchors[:, :2] + anchors[:, 2:], atol=1e-3, rtol=0)


def test_the_coco_file_is_read_without_running_what_it_names(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    path = tmp_path / "hub/checkpoints" / RetinaNet_ResNet50_FPN_Weights.COCO_V1.url.rpartition("/")[2]
    path.parent.mkdir(parents=True)
    torch.save({"weight": Fraction(1, 2)}, path)
    with pytest.raises(UqdetError, match="Weights only load failed"):
        load_initial_weights(RetinaNet(small_spec()), "coco")


def test_the_anchors_offset_is_inherited_and_stored_and_is_half_a_stride_in_version_1(tmp_path):
    base, variant = lively_model(anchor_offset=0.0), RetinaNet(small_spec())
    inherit(variant, base)
    write_model(variant, tmp_path / "new.safetensors")
    description = {"format_version": 1, "spec": base.spec.model_dump(mode="json", exclude={"anchor_offset"})}
    tensors = {name: tensor.contiguous() for name, tensor in base.state_dict().items()}
    save_file(tensors, tmp_path / "old.safetensors", {METADATA_KEY: json.dumps(description)})
    assert [read_model(tmp_path / f"{name}.safetensors").spec.anchor_offset for name in ("new", "old")] == [0, 0.5]


@torch.no_grad()
def test_an_imagenet_file_gives_torchvisions_features(tmp_path):
    theirs = torchvision.models.resnet18().eval()
    scramble_norms(theirs)
    save_file(theirs.state_dict(), tmp_path / "resnet.safetensors")
    ours = RetinaNet(small_spec(model=RetinaNetParams(depth=18, pyramid_channels=8)))
    load_initial_weights(ours, str(tmp_path / "resnet.safetensors"))
    images = torch.randn(1, 3, 65, 97)
    expected = torch.nn.Sequential(*list(theirs.children())[:-2])(images)
    torch.testing.assert_close(ours.backbone(ours.backbone.prefix(images))[-1], expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(UqdetError, match=r"model\.depth"):
        load_initial_weights(RetinaNet(small_spec()), str(tmp_path / "resnet.safetensors"))


@pytest.mark.slow
@torch.no_grad()
def test_a_detr_gives_the_features_of_its_resnet(tmp_path):
    transformers = pytest.importorskip("transformers")
    resnet = transformers.TimmBackboneConfig(backbone="resnet18", out_indices=[1, 2, 3, 4])
    config = transformers.DetrConfig(backbone_config=resnet, encoder_layers=1, decoder_layers=1, d_model=32)
    theirs = transformers.DetrForObjectDetection(config).eval()
    scramble_norms(theirs)
    theirs.save_pretrained(tmp_path)
    ours = RetinaNet(small_spec(model=RetinaNetParams(depth=18, pyramid_channels=8)))
    load_initial_weights(ours, str(tmp_path / "model.safetensors"))
    images = torch.randn(1, 3, 65, 97)
    expected = theirs.model.backbone(images, torch.ones(1, 65, 97))[-1][0]
    torch.testing.assert_close(ours.backbone(ours.backbone.prefix(images))[-1], expected, atol=1e-4, rtol=1e-4)


def test_a_variant_starts_with_its_bases_outputs_for_the_classes_they_share():
    base, variant = lively_model(), RetinaNet(small_spec(classes=("bus", "person", "car"), head="laplace"), seed=1)
    inherit(variant, base)
    images = torch.randn(1, 3, 40, 40)
    torch.testing.assert_close(variant(images).classes[..., [2, 1]], base(images).classes)
    torch.testing.assert_close(variant(images).boxes[..., :4], base(images).boxes)


def test_a_model_file_loads_alone(tmp_path):
    model = lively_model(dropout="subnets", rate=0.2, head="gaussian")
    write_model(model, tmp_path / "m.safetensors")
    loaded = read_model(tmp_path / "m.safetensors")
    assert loaded.spec == model.spec
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_files_that_are_not_our_models_are_refused_by_name(tmp_path):
    (tmp_path / "pickled.pt").write_bytes(pickle.dumps({"weight": [1.0]}))
    save_file({"weight": torch.ones(1)}, tmp_path / "other.safetensors")
    save_file({}, tmp_path / "newer.safetensors", {METADATA_KEY: json.dumps({"format_version": 4})})
    for name, message in [
        ("pickled.pt", "never opened"),
        ("other.safetensors", "not a uqdet model"),
        ("newer.safetensors", "format version 4"),
        ("absent.safetensors", "no such model"),
    ]:
        with pytest.raises(UqdetError, match=f"{name}.*{message}"):
            read_model(tmp_path / name)


def test_relative_weights_start_at_the_study_also_in_a_temporary_copy(tmp_path, monkeypatch):
    write_model(parent := RetinaNet(small_spec(), seed=5), tmp_path / "study/weights/own.safetensors")
    (tmp_path / "copy").mkdir()
    monkeypatch.chdir(tmp_path / "copy")
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "study"))
    base, model = Base(weights="weights/own.safetensors"), RetinaNet(small_spec())
    load_initial_weights(model, base.source)
    assert base.weights_file.is_file() and model.backbone.conv1.weight.equal(parent.backbone.conv1.weight)
    assert [Base(weights=name).source for name in ("coco", "hf:a/b")] == ["coco", "hf:a/b"]
