"""Non-maximum suppression within each class."""

import numpy as np

from uqdet.core.boxes import paired_iou
from uqdet.fusion.candidates import Candidates, Fused

_BLOCK = 128


def nms(candidates: Candidates, min_score: float, iou: float, max_detections: int) -> Fused:
    """From the highest score down, keep each box that overlaps no kept box of its class by more than `iou`."""
    row, label = np.nonzero(candidates.scores >= min_score)
    order = np.argsort(-candidates.scores[row, label], kind="stable")
    row, label = row[order], label[order]
    boxes, small_label = candidates.boxes[row], label.astype(np.min_scalar_type(candidates.scores.shape[1]))
    left, right = boxes[:, 0].copy(), boxes[:, 2].copy()

    def clashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # Few pairs share a class and a column of pixels, and those tests cost far less than an IoU.
        near = (small_label[first, None] == small_label[second]) & (left[first, None] < right[second])
        near &= right[first, None] > left[second]
        one, other = np.divmod(pairs := np.flatnonzero(near), max(len(second), 1))
        near.flat[pairs] = paired_iou(boxes[first[one]], boxes[second[other]]) > np.float64(iou)
        return near

    kept = np.empty(0, int)
    # No box suppresses a better one, so the rest need no look once enough have survived.
    for start in range(0, len(row), _BLOCK):
        block = np.arange(start, min(start + _BLOCK, len(row)))
        block = block[~clashes(kept, block).any(axis=0)]
        kept = np.concatenate([kept, block[_survivors(clashes(block, block))]])
        if len(kept) >= max_detections:
            break
    kept = kept[:max_detections]
    return Fused(candidates.take(row[kept]), label[kept])


def _survivors(clashes: np.ndarray) -> np.ndarray:
    """`(n,)` whether each survives, from `(n, n)` clashes of boxes that are sorted best first."""
    spares = ~np.triu(clashes, 1)
    survives = np.ones(len(clashes), bool)
    for index in np.flatnonzero(~spares.all(axis=1)).tolist():
        if survives[index]:
            survives &= spares[index]
    return survives
