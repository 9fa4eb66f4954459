"""Which score threshold gives the best F1? Those of `calibrate --best-f1` are fitted on `val`, and scored apart."""

import numpy as np

from uqdet.analysis.matching.run import Run
from uqdet.calibration.thresholds import Outcomes, fit_thresholds
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.estimate import MIN_FRAMES, UNIT, divide
from uqdet.stats.findings import Findings
from uqdet.stats.resampling import count_frames

FEW_RIGHT = f"fewer than {MIN_FRAMES} of the fitting frames have a right detection"
CURVES = {"thresholds": ["group", "threshold", "value"]}
_CURVE_THRESHOLDS = np.arange(41) / 40


def add_thresholds(findings: Findings, run: Run) -> None:
    """Add each class's threshold with its precision, recall and F1. The empty group has all classes together."""
    val, test = run.val, run.held_out["test"]
    if "test" in run.unusable or count_frames(val.frame[val.match.correct]) < MIN_FRAMES:
        findings.skip({"test": run.unusable.get("test", FEW_RIGHT)}, "f1_at_threshold")
        return
    thresholds = fit_thresholds(Outcomes.of(val), "best_f1", None)
    limits = np.array(list(map(thresholds.by_class.get, test.classes)), float)
    sharing = {name: len(group.classes) for group in thresholds.groups for name in group.classes}
    is_accepted = (test.score >= limits[test.label]) & ~test.match.ignored
    accepted, right = np.flatnonzero(is_accepted), np.flatnonzero(is_accepted & test.match.correct)
    kinds = (test.frame[accepted], test.label[accepted]), (test.frame[right], test.label[right])
    totals = np.array(
        [test.resamples.totals(*each, len(limits)) for each in (*kinds, (test.object_frame, test.object_label))]
    )
    _add_figures(findings, test, "", totals.sum(axis=1), test.frame[accepted], test.object_frame)
    for number, name in enumerate(test.classes):
        rows, objects = test.rows_by_class[number], test.objects_by_class[number]
        if len(objects) and not np.isnan(limits[number]):
            findings.add("val", "threshold", limits[number], name)
            findings.add("val", "classes_at_threshold", sharing[name], name)
            frames = test.frame[rows[is_accepted[rows]]], test.object_frame[objects]
            _add_figures(findings, test, name, totals[:, number], *frames)
    _add_curves(findings, test)


def _add_figures(
    findings: Findings,
    test: MatchedDetections,
    group: str,
    totals: np.ndarray,
    accepted_frame: np.ndarray,
    object_frame: np.ndarray,
) -> None:
    """`totals` is `(3, 1 + resamples)`: the accepted detections, the right ones among them, and the objects."""
    findings.add("test", "objects", len(object_frame), group)
    for name, values in _figures(*totals).items():
        frame, reason = (accepted_frame, "none is accepted") if name == "precision" else (object_frame, "no objects")
        findings.add("test", f"{name}_at_threshold", test.resamples.estimate(values, frame, reason, UNIT), group)


def _add_curves(findings: Findings, test: MatchedDetections) -> None:
    """Add precision, recall and F1 against one threshold for all classes."""
    accepted, right = (
        rows.sum() - np.searchsorted(np.sort(test.score[rows]), _CURVE_THRESHOLDS)
        for rows in (~test.match.ignored, test.match.correct)
    )
    for name, values in _figures(accepted, right, np.full(len(right), len(test.objects))).items():
        known = ~np.isnan(values)
        findings.curve("thresholds", "test", group=name, threshold=_CURVE_THRESHOLDS[known], value=values[known])


def _figures(accepted: np.ndarray, right: np.ndarray, objects: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "precision": divide(right, accepted),
        "recall": divide(right, objects),
        "f1": divide(2 * right, accepted + objects),
    }
