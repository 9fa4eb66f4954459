"""Can a detector tell that an object is of a class that it never saw?"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.analysis.flags import add_limit
from uqdet.analysis.inputs import Analysis, Inputs, NoveltyRun, Result, analysis
from uqdet.analysis.matching.average_precision import class_aps, weighted_ap
from uqdet.analysis.params import Novelty, Statistics
from uqdet.calibration.conformal import conformal_rank
from uqdet.calibration.features import logit
from uqdet.core.boxes import side_lengths
from uqdet.core.params import Params
from uqdet.metrics.average_precision import noted_mean_ap
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.matched import MatchedDetections, findings_on
from uqdet.metrics.matching import Boxes, find_overlaps
from uqdet.metrics.ranking import auroc, cross_validated_auroc
from uqdet.stats.estimate import UNIT, Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.logistic import safe_log
from uqdet.stats.splitting import folds
from uqdet.stats.tables import Tables, tabulate

ERROR_PREFIX = "reconstruction_error_"
LOWER_IS_NOVEL = ("score", "box_std", "relative_box_std")
"""Fixed in advance. For every other measure, higher means novel."""
_REFERENCE_AREA = 1280 * 720
CURVES = {"novelty": ["group", "label", "score", "value"]}
_POINTS_PER_CLASS = 150
_MIN_OBJECTS = 5
_NEEDS_BOTH = f"it needs large, matched predictions on {_MIN_OBJECTS} known and {_MIN_OBJECTS} novel objects"


def candidates(split: MatchedDetections, settings: Novelty) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The large predictions of the known class that match an object: their `frame` and true `label`, and measures."""
    score = split.column(f"score_mean_{settings.known}")
    if score is None:
        score = np.where(split.detections.rows["label"] == settings.known, split.score, -1)
    detections = replace(split.detections, rows=split.detections.rows.assign(label=settings.known, score=score))
    objects = split.objects[split.objects["label"].isin([settings.known, *settings.withheld])]
    as_known = replace(split.labels, boxes=objects.assign(label=settings.known), classes=(settings.known,))
    merged = MatchedDetections(split.name, detections[score >= settings.min_score], as_known, split.statistics)

    errors = BoxErrors.of(merged)
    rows = merged.detections.rows.iloc[errors.rows]
    measures = {"score": merged.score[errors.rows]}
    if (std := errors.std()) is not None:
        measures |= {"box_std": std.mean(axis=1), "relative_box_std": (std / errors.lengths).mean(axis=1)}
    measures |= {
        name: rows[name].to_numpy(float) for name in rows if name.startswith(ERROR_PREFIX) or name == "mahalanobis"
    }
    measures["box_size"] = np.sqrt(errors.lengths[:, 0] * errors.lengths[:, 1])
    large = is_large(merged, merged.boxes[errors.rows], errors.frame, settings.min_side)
    findings = pd.DataFrame({"frame": errors.frame, "label": objects["label"].to_numpy()[errors.objects]})
    return findings[large], pd.DataFrame(measures)[large]


def is_large(split: MatchedDetections, boxes: np.ndarray, frame: np.ndarray, min_side: float) -> np.ndarray:
    """Whether both sides of each box reach `min_side`, which is for 1280x720 and scales with the frame's size."""
    frames = split.detections.frames
    scale = np.sqrt((frames["width"] * frames["height"]).fillna(_REFERENCE_AREA).to_numpy(float) / _REFERENCE_AREA)
    return side_lengths(boxes).min(axis=1) >= min_side * scale[frame]


def never_detected(split: MatchedDetections) -> np.ndarray:
    """For each object, whether no detection of any class overlaps it enough to match."""
    detections, objects = Boxes(split.boxes, split.frame), Boxes(split.object_boxes, split.object_frame)
    overlaps = find_overlaps(detections, split.score, objects, split.statistics.iou)
    return ~np.isin(np.arange(len(split.objects)), overlaps.object)


def novelty(runs: Iterable[NoveltyRun], settings: Novelty, statistics: Statistics) -> Tables:
    return tabulate((_analyse(run, settings) for run in runs), statistics, CURVES)


def _analyse(run: NoveltyRun, settings: Novelty) -> Findings:
    findings, split = findings_on(run.novel), run.novel
    matched, measures = candidates(split, settings)
    frame, novel = matched["frame"].to_numpy(int), matched["label"].isin(settings.withheld).to_numpy(bool)
    alone = _out_of_fold(split, frame, logit(measures[["score"]].to_numpy()), novel, settings.folds)
    caution = _seen_before(split.detections.provenance.initial_weights)
    for name, values in measures.items():
        if values.isna().any():
            findings.skip({split.name: f"some predictions lack {name}"}, "novelty_auroc", "auroc_gain", group=name)
            continue
        estimate = Estimate.missing(_NEEDS_BOTH)
        if min(novel.sum(), (~novel).sum()) >= _MIN_OBJECTS:
            estimate = auroc(split.resamples, frame, _suspicion(measures, name), novel, _NEEDS_BOTH)
        findings.add(split.name, "novelty_auroc", estimate.noting(caution), name)
        if name != "score":
            features = np.column_stack([logit(measures["score"].to_numpy()), safe_log(values.to_numpy())])
            together = _out_of_fold(split, frame, features, novel, settings.folds)
            findings.add(split.name, "auroc_with_score", together, name)
            findings.pooled(split.name, "auroc_gain", (together - alone).noting(caution), name)
    for label in (settings.known, *settings.withheld):
        findings.add(split.name, "predictions", int((matched["label"] == label).sum()), label)
    _add_thresholds(findings, run, frame[novel], measures[novel], settings)
    _add_missed(findings, split, settings)
    aps = class_aps(run.known_test, run.known_test.match)
    findings.add(run.known_test.name, "map", noted_mean_ap(aps))
    findings.add(run.known_test.name, "weighted_ap", weighted_ap(run.known_test, aps))
    for scored in (run.known_test, split):
        findings.add(scored.name, "frames", len(scored.images))
    add_limit(findings, split)
    _add_points(findings, split, matched, measures)
    return findings


def _seen_before(initial_weights: str | None) -> str:
    if initial_weights == "coco":
        return "COCO weights have seen buses and trucks"
    if initial_weights in (None, "scratch"):
        return ""
    return "the pretrained weights may have seen the withheld classes: ImageNet and COCO hold buses and trucks"


def _suspicion(measures: pd.DataFrame, name: str) -> np.ndarray:
    return measures[name].to_numpy() * (-1 if name in LOWER_IS_NOVEL else 1)


def _out_of_fold(
    split: MatchedDetections, frame: np.ndarray, features: np.ndarray, novel: np.ndarray, count: int
) -> Estimate:
    fold = folds(split.unit, count, split.statistics.seed)[frame]
    reason = "there are too few known or novel objects to cross-validate"
    return cross_validated_auroc(split.resamples, frame, fold, features, novel, reason)


def _add_thresholds(
    findings: Findings, run: NoveltyRun, novel_frame: np.ndarray, novel: pd.DataFrame, settings: Novelty
) -> None:
    """The share flagged by a threshold that `known_val` sets: of known objects on `known_test`, and of novel ones."""
    _, reference = candidates(run.known_val, settings)
    known, known_measures = candidates(run.known_test, settings)
    rank = conformal_rank(len(reference), 1 - settings.false_alarms)
    scored = (run.known_test, known["frame"].to_numpy(int), known_measures), (run.novel, novel_frame, novel)
    for name in novel:
        for split, frame, measures in scored:
            if any(name not in table or table[name].isna().any() for table in (reference, measures)):
                share = Estimate.missing(f"some predictions lack {name}")
            elif rank > len(reference):
                share = Estimate.missing(f"{len(reference)} known objects are too few to set the threshold")
            else:
                flagged = _suspicion(measures, name) > np.sort(_suspicion(reference, name))[rank - 1]
                share = split.resamples.mean(frame, flagged, "there are no large, matched predictions", UNIT)
            findings.add(split.name, "flagged", share, name)


def _add_missed(findings: Findings, split: MatchedDetections, settings: Novelty) -> None:
    missed, labels = never_detected(split), split.objects["label"]
    large = is_large(split, split.object_boxes, split.object_frame, settings.min_side)
    groups = {"": settings.withheld} | {label: [label] for label in (*settings.withheld, settings.known)}
    for group, members in groups.items():
        wanted = labels.isin(members).to_numpy(bool)
        for metric, rows in (("never_detected", wanted), ("never_detected_large", wanted & large)):
            share = split.resamples.mean(split.object_frame[rows], missed[rows], "there are no such objects", UNIT)
            findings.add(split.name, metric, share, group)


def _add_points(findings: Findings, split: MatchedDetections, matched: pd.DataFrame, measures: pd.DataFrame) -> None:
    shuffled = matched.iloc[np.random.default_rng(split.statistics.seed).permutation(len(matched))]
    shown = shuffled.groupby("label").head(_POINTS_PER_CLASS).sort_values("label", kind="stable")
    points = measures.loc[shown.index]
    for name in measures.columns.drop(["score", "relative_box_std", "box_size"], errors="ignore"):
        findings.curve(
            "novelty", split.name, group=name, label=shown["label"], score=points["score"], value=points[name]
        )


@analysis("novelty")
class _Novelty(Analysis):
    curves = CURVES
    needs_study = True

    def run(self, inputs: Inputs, params: Params) -> Result:
        return Result(
            novelty(inputs.novelty_runs(), params.get("novelty", Novelty), params.get("statistics", Statistics))
        )
