"""Merging passes whose detections do not line up: views of an image, members of an ensemble, another tool's runs."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from uqdet.core.boxes import iou as pairwise_iou
from uqdet.core.boxes import side_lengths
from uqdet.fusion.candidates import Candidates, Fused

ABSENT = -1


def cluster(
    boxes: np.ndarray, label: np.ndarray, score: np.ndarray, source: np.ndarray, passes: int, iou: float
) -> np.ndarray:
    """`(objects, passes)` the rows that stand for each object in one image, best first, then ABSENT.

    `source` numbers each row's pass. From the highest score down, a free box takes from every other pass one free box
    of its class that overlaps it by at least `iou`: that with the highest product of overlap and score.
    The order of the rows and of the passes makes no difference.
    """
    order = np.lexsort((*boxes.T, label, -score))
    boxes, label, score, source = boxes[order], label[order], score[order], source[order]
    free, clusters = np.ones(len(order), bool), []
    for seed in range(len(order)):
        if not free[seed]:
            continue
        others = np.flatnonzero(free & (label == label[seed]) & (source != source[seed]))
        overlap = pairwise_iou(boxes[[seed]], boxes[others])[0]
        near = others[overlap >= iou]
        near = near[np.argsort(-overlap[overlap >= iou] * score[near], kind="stable")]
        members = np.sort([seed, *near[np.unique(source[near], return_index=True)[1]]])
        free[members] = False
        clusters.append([*order[members], *[ABSENT] * (passes - len(members))])
    return np.array(clusters, int).reshape(-1, passes)


def pool(rows: Candidates, members: np.ndarray, iou: float) -> Candidates:
    """One candidate for each line of `members`.

    A pass that missed the object counts as a score of 0, and has no say in the box. The variance among the passes is
    added to the mean of what each states itself. A box that one pass alone found has no spread to measure: each side
    is taken as uniform over (1 - `iou`) times the box's width or height, the range that merging tolerates.
    """
    present = (members != ABSENT)[..., None]
    passes, found = members.shape[1], present.sum(axis=1)

    def each(values: np.ndarray) -> np.ndarray:
        return np.where(present, values[members], 0)

    def mean(values: np.ndarray | None, over: np.ndarray | int) -> np.ndarray | None:
        return None if values is None else each(values).sum(axis=1) / over

    scores, boxes = each(rows.scores), each(rows.boxes).sum(axis=1) / found
    spread = np.where(present, rows.boxes[members] - boxes[:, None], 0) ** 2
    alone = ((1 - iou) * side_lengths(boxes) / math.sqrt(12)) ** 2
    between = np.where(found > 1, spread.sum(axis=1) / np.maximum(found - 1, 1), alone)
    entropy = entr(rows.scores) + entr(1 - rows.scores) if rows.expected_entropy is None else rows.expected_entropy
    return Candidates(
        origin=rows.origin[members[:, 0]],
        boxes=boxes,
        scores=scores.mean(axis=1),
        score_variance=_plus(scores.var(axis=1, ddof=1), mean(rows.score_variance, passes)),
        expected_entropy=mean(entropy, passes),
        logit_variance=mean(rows.logit_variance, found),
        aleatoric=mean(rows.aleatoric, found),
        epistemic=_plus(between, mean(rows.epistemic, found)),
    )


def merge_views(views: Sequence[Fused], min_score: float, iou: float, max_detections: int) -> Fused:
    """One image's detections from several views, whose boxes are in the pixels of the original."""
    rows = Candidates.joined([view.candidates for view in views])
    label = np.concatenate([view.label for view in views])
    source = np.repeat(np.arange(len(views)), [len(view.label) for view in views])
    members = cluster(rows.boxes, label, rows.scores[np.arange(len(label)), label], source, len(views), iou)
    merged, label = pool(rows, members, iou), label[members[:, 0]]
    score = merged.scores[np.arange(len(label)), label]
    kept = np.argsort(-score, kind="stable")[: min(max_detections, np.count_nonzero(score >= min_score))]
    return Fused(merged.take(kept), label[kept])


def _plus(variance: np.ndarray, stated: np.ndarray | None) -> np.ndarray:
    return variance if stated is None else variance + stated
