"""Where a model's first weights come from: COCO, an ImageNet ResNet or DETR's, a file, or another model of ours."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from pickle import UnpicklingError

import torch
from torch import Tensor

from uqdet.core.errors import UqdetError
from uqdet.models.file import METADATA_KEY, read_model, read_tensors
from uqdet.models.retinanet.network import Network
from uqdet.models.retinanet.pyramid import Subnet

_COCO_NAMES = {"bike": "bicycle", "motor": "motorcycle", "pedestrian": "person"}
_IN_DETR = r"^(model\.)?backbone\.(conv_encoder\.)?model\."
_FROM_TORCHVISION = {
    r"backbone\.body\.": "backbone.",
    r"backbone\.fpn\.inner_blocks\.(\d)(?:\.0)?\.": r"pyramid.lateral.\1.",
    r"backbone\.fpn\.layer_blocks\.(\d)(?:\.0)?\.": r"pyramid.smooth.\1.",
    r"backbone\.fpn\.extra_blocks\.": "pyramid.",
    r"head\.classification_head\.conv\.(\d)\.0\.": r"class_subnet.hidden.\1.",
    r"head\.regression_head\.conv\.(\d)\.0\.": r"box_subnet.hidden.\1.",
    # The published file is older, and counts each ReLU as a layer.
    **{
        rf"head\.{theirs}_head\.conv\.{2 * layer}\.(?=weight|bias)": f"{ours}_subnet.hidden.{layer}."
        for theirs, ours in (("classification", "class"), ("regression", "box"))
        for layer in range(4)
    },
    r"head\.classification_head\.cls_logits\.": "class_subnet.output.",
}


def load_initial_weights(model: Network, source: str) -> None:
    """Load a base's first weights. `source` is `scratch`, `coco`, `hf:OWNER/NAME` or the path of a safetensors file."""
    if source == "scratch":
        return
    if source == "coco":
        load_torchvision_retinanet(model, _download_coco())
        return
    path = _download_from_hub(source.removeprefix("hf:")) if source.startswith("hf:") else Path(source).expanduser()
    tensors, metadata = read_tensors(path)
    if METADATA_KEY in metadata:
        if not isinstance(parent := read_model(path), Network):
            raise UqdetError(f"base.weights: {path} holds a {parent.architecture} model. Give a RetinaNet.")
        inherit(model, parent)
    elif "head.classification_head.cls_logits.weight" in tensors:
        load_torchvision_retinanet(model, tensors)
    else:
        _copy(model, {f"backbone.{name}": value for name, value in _resnet_in(tensors).items()}, "backbone.")


def _resnet_in(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The ResNet's tensors among those of a classifier or of a DETR."""
    of_detr = {re.sub(_IN_DETR, "", name): value for name, value in tensors.items() if re.match(_IN_DETR, name)}
    return of_detr or {name: value for name, value in tensors.items() if not name.startswith("fc.")}


def inherit(model: Network, parent: Network) -> None:
    """Take over all that `parent` has. New classes, box scales and logit variances keep their initial values."""
    tensors = parent.state_dict()
    model.spec = model.spec.model_copy(update={"anchor_offset": parent.spec.anchor_offset})
    _copy(model, tensors, "")
    if parent.class_subnet.anchors != model.class_subnet.anchors:
        raise UqdetError("base.weights: the model has other anchors. Match model.anchor_scales and anchor_ratios.")
    _copy_outputs(model.class_subnet, tensors, "class_subnet", _class_rows(model.spec.classes, parent.spec.classes))
    shared = model.box_subnet.values if model.spec.head == parent.spec.head else 4
    _copy_outputs(model.box_subnet, tensors, "box_subnet", {row: row for row in range(shared)})


def load_torchvision_retinanet(model: Network, tensors: Mapping[str, Tensor]) -> None:
    """Load the trunk, the hidden layers and the class rows that match. The box output, coded otherwise, starts anew."""
    from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights

    renamed = {}
    for name, value in tensors.items():
        for pattern, replacement in _FROM_TORCHVISION.items():
            if re.match(pattern, name):
                renamed[re.sub(pattern, replacement, name, count=1)] = value
    _copy(model, renamed, "")
    model.spec = model.spec.model_copy(update={"anchor_offset": 0.0})
    categories = RetinaNet_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    if len(renamed["class_subnet.output.bias"]) == model.class_subnet.anchors * len(categories):
        wanted = [_COCO_NAMES.get(name.lower(), name.lower()) for name in model.spec.classes]
        _copy_outputs(model.class_subnet, renamed, "class_subnet", _class_rows(wanted, categories))
    # The COCO weights were trained with a batch norm epsilon of 0.
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d) and norm.running_var is not None:
            norm.weight.data *= (1 + norm.eps / norm.running_var.clamp(min=1e-30)).sqrt()


def _class_rows(wanted: Sequence[str], known: Sequence[str]) -> dict[int, int]:
    return {row: known.index(name) for row, name in enumerate(wanted) if name in known}


@torch.no_grad()
def _copy(model: Network, tensors: Mapping[str, Tensor], prefix: str) -> None:
    """Copy every tensor under `prefix` but the output layers. The two sides must fit exactly."""

    def wanted(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
        skipped = re.compile(r"\.output\.|num_batches_tracked")
        return {name: value for name, value in state.items() if name.startswith(prefix) and not skipped.search(name)}

    own, given = wanted(model.state_dict()), wanted(tensors)
    for name in sorted(own.keys() | given.keys()):
        if name not in own or name not in given or own[name].shape != given[name].shape:
            raise UqdetError(
                f"base.weights: they do not fit the network at {name}. "
                "Set model.depth, model.width, model.pyramid_channels and model.subnet_layers to match them."
            )
        own[name].copy_(given[name])


@torch.no_grad()
def _copy_outputs(subnet: Subnet, tensors: Mapping[str, Tensor], name: str, rows: dict[int, int]) -> None:
    """For every anchor, copy the given output `rows[i]` to the subnet's output `i`."""
    for kind, own in subnet.output.named_parameters():
        given = tensors[f"{name}.output.{kind}"].unflatten(0, (subnet.anchors, -1))
        own.unflatten(0, (subnet.anchors, -1))[:, list(rows)] = given[:, list(rows.values())].to(own)


def _download_coco() -> Mapping[str, Tensor]:
    from torchvision.models.detection import RetinaNet_ResNet50_FPN_Weights

    try:
        # `weights_only` reads tensors, and runs nothing that the file names.
        return RetinaNet_ResNet50_FPN_Weights.COCO_V1.get_state_dict(
            check_hash=True, weights_only=True, map_location="cpu"
        )
    except (OSError, RuntimeError, UnpicklingError) as error:
        raise UqdetError(
            f"base.weights: torchvision's COCO weights could not be fetched ({error}). Give a local .safetensors copy."
        ) from None


def _download_from_hub(repository: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except (OSError, ValueError) as error:
        raise UqdetError(
            f"base.weights: {repository} could not be fetched from Hugging Face ({type(error).__name__}). "
            "Check the name, or give a local .safetensors file."
        ) from None
