"""From moments per anchor to detections: the threshold, per-class NMS and the top few."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import nms

from uqdet.core.boxes import CORNERS
from uqdet.data.detections.table import variance_columns
from uqdet.inference.params import Inference
from uqdet.inference.retinanet.encoded import Encoded
from uqdet.inference.retinanet.estimates import Offsets, Scores
from uqdet.models.retinanet.coding import decode, pixels_per_offset

_CANDIDATES_PER_DETECTION = 20


@dataclass(frozen=True)
class Selected:
    """One image's detections, best first."""

    columns: dict[str, np.ndarray]
    """As in `Detections.rows`, without `image`."""
    origins: Tensor
    """`(detections, 3)` cell, anchor and class."""


def select(image: Encoded, scores: Scores, offsets: Offsets, settings: Inference) -> Selected:
    row, anchor, label = (scores.mean >= settings.min_score).nonzero().unbind(dim=1)
    cell = scores.cells[row]
    box_row = torch.searchsorted(offsets.cells, cell)
    frame = image.frame
    size = torch.tensor([frame.width, frame.height] * 2, device=image.device)
    to_original = size / torch.tensor([frame.resized.shape[1], frame.resized.shape[0]] * 2, device=image.device)
    anchors = image.anchors[cell, anchor] * to_original
    boxes = decode(offsets.mean[box_row, anchor], anchors).clamp(min=0).minimum(size)
    kept = _suppress(boxes, scores.mean[row, anchor, label], label, settings)
    row, anchor, label, box_row = row[kept], anchor[kept], label[kept], box_row[kept]

    classes = image.model.spec.classes
    blocks = [(CORNERS, boxes[kept])]
    of_label = {"score": scores.mean, "score_var": scores.variance}
    of_label |= {"expected_entropy": scores.expected_entropy, "logit_var": scores.logit_variance}
    blocks += [([name], values[row, anchor, label, None]) for name, values in of_label.items() if values is not None]
    for prefix, values in (("score_mean", scores.mean), ("score_var", scores.variance)):
        if values is not None:
            blocks.append(([f"{prefix}_{name}" for name in classes], values[row, anchor]))
    square_pixels = pixels_per_offset(anchors[kept]).square()
    if offsets.aleatoric is not None:
        blocks.append((variance_columns("aleatoric"), offsets.aleatoric[box_row, anchor] * square_pixels))
    if offsets.epistemic is not None:
        blocks.append((variance_columns("epistemic"), offsets.epistemic[box_row, anchor] * square_pixels))
    names = [name for block_names, _ in blocks for name in block_names]
    table = torch.cat([block for _, block in blocks], dim=1).cpu().numpy()
    origins = torch.stack([cell[kept], anchor, label], dim=1).cpu()
    columns = {"label": np.array(classes)[origins[:, 2].numpy()]} | dict(zip(names, table.T, strict=True))
    return Selected(columns, origins)


def _suppress(boxes: Tensor, scores: Tensor, labels: Tensor, settings: Inference) -> Tensor:
    """Indices of the best survivors, best first. A box that is empty within the frame is none."""
    is_box = (boxes[:, 2:] > boxes[:, :2]).all(dim=1)
    order = scores.argsort(descending=True, stable=True)
    order = order[is_box[order]]
    # No box suppresses a better one, so NMS on the best few is exact once enough of them survive.
    count = _CANDIDATES_PER_DETECTION * settings.max_detections
    while True:
        best = order[:count]
        survives = torch.zeros_like(is_box)
        # `batched_nms` shifts each class by the largest coordinate, which lets unrelated boxes change the rounding.
        for label in labels[best].unique().tolist():
            members = best[labels[best] == label]
            survives[members[nms(boxes[members], scores[members], settings.nms_iou)]] = True
        survivors = best[survives[best]]
        if len(survivors) >= settings.max_detections or count >= len(order):
            return survivors[: settings.max_detections]
        count *= 4
