"""Small random detectors of each family, saved as a user's own model would be."""

import numpy as np
import pytest
import torch

transformers = pytest.importorskip("transformers")

LABELS = ("person", "bicycle", "car", "Truck", "kite")
_RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1, 1, 1, 1]}
_SHARED = {"d_model": 32, "decoder_layers": 2, "encoder_layers": 1, "num_queries": 12}
_SHARED |= {"decoder_attention_heads": 2, "encoder_attention_heads": 2, "decoder_ffn_dim": 32, "encoder_ffn_dim": 32}
_ONE_LEVEL = {"backbone_config": _RESNET | {"out_indices": [4]}}
_THREE_LEVELS = {"backbone_config": _RESNET | {"out_indices": [2, 3, 4]}}
_REAL_TIME = _THREE_LEVELS | {"encoder_in_channels": [16, 16, 32], "encoder_hidden_dim": 32}
_REAL_TIME |= {"decoder_in_channels": [32] * 3, "anchor_image_size": [64, 96]}
KINDS = {
    "detr": ("Detr", "Detr", _ONE_LEVEL),
    "conditional": ("ConditionalDetr", "ConditionalDetr", _ONE_LEVEL),
    "deformable": ("DeformableDetr", "DeformableDetr", _THREE_LEVELS),
    "two_stage": (
        "DeformableDetr",
        "DeformableDetr",
        _THREE_LEVELS | {"two_stage": True, "with_box_refine": True, "two_stage_num_proposals": 12},
    ),
    "rt_detr": ("RTDetr", "RTDetr", _REAL_TIME),
    "rt_detr_v2": ("RTDetrV2", "RTDetr", _REAL_TIME),
    "d_fine": ("DFine", "RTDetr", _REAL_TIME),
}


def save_detector(folder, kind, **changes):
    """Returns the network and its image processor."""
    name, processor_name, own = KINDS[kind]
    labels = {"id2label": dict(enumerate(LABELS)), "label2id": {label: index for index, label in enumerate(LABELS)}}
    torch.manual_seed(0)
    config = getattr(transformers, f"{name}Config")(**_SHARED | own | labels | changes)
    network = getattr(transformers, f"{name}ForObjectDetection")(config).eval()
    # As initialised, many layers are zero and all queries give one box, which would hide a mix-up.
    with torch.no_grad():
        for key, weight in network.named_parameters():
            if weight.ndim == 2:
                weight.normal_(std=1 if "embeddings" in key else weight.shape[1] ** -0.5)
            elif weight.ndim == 4:
                torch.nn.init.kaiming_normal_(weight)
            elif "class_embed" in key:
                weight.fill_(-1)
        for key, statistic in network.named_buffers():
            if key.endswith(("running_var", "running_mean")):
                statistic.add_(torch.rand_like(statistic) / 5)
    is_fixed = processor_name == "RTDetr"
    size = {"height": 64, "width": 96} if is_fixed else {"shortest_edge": 64, "longest_edge": 96}
    processor = getattr(transformers, f"{processor_name}ImageProcessor")(size=size)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network, processor


def photo(seed=0, height=90, width=150):
    blocks = np.random.default_rng(seed).integers(0, 256, (height // 10, width // 10, 3), dtype=np.uint8)
    return blocks.repeat(10, axis=0).repeat(10, axis=1)
