"""Merging passes whose detections do not line up: views of an image, members of an ensemble, another tool's runs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uqdet.core.boxes import iou as pairwise_iou
from uqdet.fusion.candidates import Candidates, Fused, Groups, pooled_boxes

ABSENT = -1
SAME_OBJECT_IOU = 0.5
_SCORE_NOISE = 0.1
"""By about this much, the scores that passes give one object differ."""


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
    """Pool the rows of each line of `members` into one candidate.

    A pass that missed the object counts as a score of 0, and has no say in the box. The variance among the passes is
    added to the mean of what each states itself.
    """
    present, passes = members != ABSENT, members.shape[1]
    found = Groups(np.nonzero(present)[0], members[present])
    scores = np.where(present[..., None], rows.scores[members], 0)
    within = 0 if rows.score_variance is None else found.sum(np.nan_to_num(rows.score_variance[found.row])) / passes
    return Candidates(
        origin=rows.origin[members[:, 0]],
        scores=scores.mean(axis=1),
        score_variance=scores.var(axis=1, ddof=1) + within,
        expected_entropy=found.sum(rows.entropy[found.row]) / passes,
        logit_variance=None if rows.logit_variance is None else found.mean(rows.logit_variance),
        **pooled_boxes(rows, found, iou),
    )


def with_abstentions(
    pooled: Candidates, members: np.ndarray, score: np.ndarray, source: np.ndarray, cuts: np.ndarray
) -> Candidates:
    """Leave a pass out of an object's score if it lacks the object, and its cut would have hidden the others' score.

    `score` and `source` are of the rows that `members` numbers, and `cuts` is `(passes,)`, 0 for a pass without one.
    """
    scores, present = np.zeros(members.shape), members != ABSENT
    scores[np.nonzero(present)[0], source[members[present]]] = score[members[present]]
    may_abstain = (scores == 0) & (cuts > 0)
    others = scores.sum(axis=1, keepdims=True) / (~may_abstain).sum(axis=1, keepdims=True).clip(min=1)
    votes = ~(may_abstain & (others < cuts + _SCORE_NOISE))
    count = votes.sum(axis=1, keepdims=True).clip(min=1)
    mean, plain = scores.sum(axis=1, keepdims=True) / count, scores.var(axis=1, ddof=1, keepdims=True)
    # A lone score has no spread to measure, and keeps that against 0.
    variance = np.where(
        count > 1, ((scores - mean) ** 2 * votes).sum(axis=1, keepdims=True) / (count - 1).clip(1), plain
    )
    assert pooled.score_variance is not None and pooled.expected_entropy is not None
    return replace(
        pooled,
        scores=mean,
        score_variance=(pooled.score_variance - plain + variance).clip(min=0),
        expected_entropy=pooled.expected_entropy * len(cuts) / count,
    )


def merge_views(views: Sequence[Fused], min_score: float, iou: float, max_detections: int) -> Fused:
    """One image's detections from several views or members, whose boxes are in the pixels of the original."""
    rows = Candidates.joined([view.candidates for view in views])
    label = np.concatenate([view.label for view in views])
    source = np.repeat(np.arange(len(views)), [len(view.label) for view in views])
    members = cluster(rows.boxes, label, rows.scores[np.arange(len(label)), label], source, len(views), iou)
    merged, label = pool(rows, members, iou), label[members[:, 0]]
    score = merged.scores[np.arange(len(label)), label]
    kept = np.argsort(-score, kind="stable")[: min(max_detections, np.count_nonzero(score >= min_score))]
    return Fused(merged.take(kept), label[kept])
