"""`audit score`: match the labels of the drawn frames to the stored detections, and put the result in words."""

from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from uqdet.api.audit.plan import SAMPLE, SUMMARY, stored_detections
from uqdet.api.outputs import OutputFolder
from uqdet.core.errors import UqdetError, log_remarks, some
from uqdet.core.files import write_json
from uqdet.core.progress import step
from uqdet.io.labels.classes import ClassMap, resolve
from uqdet.io.labels.read import read_labels
from uqdet.io.read import read
from uqdet.metrics.matched import MatchedDetections
from uqdet.monitoring.audit.looks import RISK, risk_of_look
from uqdet.monitoring.audit.plan import PLAN, Deployed, Plan
from uqdet.monitoring.audit.score import MEASURES, Evidence, Expected, figures_of, paired_difference
from uqdet.stats.estimate import MIN_FRAMES
from uqdet.stats.params import Statistics
from uqdet.tables.detections import Detections
from uqdet.tables.labels import ANY_CLASS, Labels
from uqdet.tables.names import renamed, video_steps

_SURELY_NOT_EMPTY = 3
"""A frame without a labelled box was probably skipped if this many right detections are expected in it."""
_GOALS = {
    "precision": "a precision of at least",
    "miss_rate": "a miss rate of at most",
    "miss_rate_per_image": "a miss rate per image of at most",
}
_VERDICTS = {"kept": "kept", "broken": "broken", "open": "still open"}


def score_audit(
    path: Path,
    labels: Path,
    class_map: ClassMap | None = None,
    images: Path | None = None,
    image_size: tuple[float, float] | None = None,
    needs_promise: bool = False,
    force: bool = False,
    unlisted_empty: bool = False,
) -> dict[str, Any]:
    """Write summary.json and return its content. The plan records that this result was seen."""
    plan = Plan.load(path).looked_at()
    if needs_promise and plan.detectors[0].promise is None:
        raise UqdetError(
            f"--fail-if-broken: the thresholds in {path} promise nothing. Leave it out, or audit the thresholds of a "
            "calibration with --precision or --miss-rate."
        )
    folder = OutputFolder(path, PLAN, force, [labels, images])
    stored = stored_detections(path, plan)
    folder.require_free([PLAN, SUMMARY])
    known = read_labels(labels, class_map=class_map, images=images, image_size=image_size)
    _require_drawn_frames(plan, known, labels, path)
    if not unlisted_empty:
        _require_listed_frames(plan, Expected.of(plan.detectors[0], stored[0]), known, labels)
    with step("scoring the audit"):
        evidence = [_evidence(plan, *each, known, labels, path) for each in zip(plan.detectors, stored, strict=True)]
        risk = risk_of_look(plan.looks)
        summary = {"format": "uqdet.audit.summary", "version": 1, **figures_of(evidence[0], risk)}
        summary |= {"frames": len(plan.drawn), "all_frames": len(plan.shares), "iou": plan.iou}
        summary |= {"look": len(plan.looks), "level": 1 - RISK, "level_of_look": 1 - risk}
        if len(evidence) > 1:
            first, second = evidence
            summary |= {"versus": figures_of(second, risk), "difference": paired_difference(first, second, risk)}
    with folder.replacing(keeps=lambda _: True) as new:
        plan.save(new)
        write_json(new / SUMMARY, summary)
    return summary


def _require_drawn_frames(plan: Plan, labels: Labels, where: Path, path: Path) -> None:
    # A video of unstated length may go on after its last box, which `read` judges.
    open_ended = {(video.rpartition("/")[2],) for video in labels.open_ended}
    found = plan.labelled_as(plan.drawn, labels)
    if lacking := [name for name in plan.drawn if not found[name] and video_steps(name)[-2:-1] not in open_ended]:
        raise UqdetError(
            f"{where} lacks {len(lacking):,} of the {len(found):,} drawn frames: {some(lacking, 3):.200}. Label every "
            f"frame of {path / SAMPLE}, and list those without objects too."
        )


def _require_listed_frames(plan: Plan, expected: Expected, labels: Labels, where: Path) -> None:
    """Refuse drawn frames that the labels have no file or line for.

    Some formats cannot tell an empty frame from one that was skipped, whose detections would all count as wrong.
    """
    found = plan.labelled_as(plan.drawn, labels)
    is_unlisted = np.array([found[name] <= labels.unlisted for name in plan.drawn])
    listed = len(labels.frames) - len(labels.unlisted)
    if "sequence" in labels.frames and listed > max(len({*plan.drawn, *plan.even}), len(plan.shares) / 2):
        is_unlisted &= _surely_not_empty(plan, expected)  # the videos are labelled throughout
    if unlisted := list(compress(plan.drawn, is_unlisted)):
        raise UqdetError(
            f"{where} has no file or line for {len(unlisted):,} of the {len(found):,} drawn frames: "
            f"{some(unlisted, 3):.200}. Label them, or give --unlisted-empty if you saw that they have no object."
        )


def _surely_not_empty(plan: Plan, expected: Expected) -> np.ndarray:
    """`(drawn,)` whether several objects are expected in each frame."""
    return np.asarray(expected.forecast(expected.deployed.thresholds).right[plan.draw.frames] >= _SURELY_NOT_EMPTY)


def _evidence(plan: Plan, deployed: Deployed, stored: Detections, labels: Labels, where: Path, path: Path) -> Evidence:
    drawn = stored.select(plan.drawn)
    drawn = replace(
        drawn,
        frames=drawn.frames.set_index("image").loc[plan.drawn].reset_index(),
        provenance=drawn.provenance.model_copy(update={"name": f"the audit {path}"}),
    )
    reading = read(_in_classes(labels, deployed, where), drawn, part="all")
    found, statistics = reading.detections, Statistics(iou=plan.iou, sequences="none")
    split = MatchedDetections("audit", found, reading.labels["test"], statistics)
    evidence = Evidence.of(plan.draw, Expected.of(deployed, stored), split, found.frames["image"].tolist())
    is_sure = _surely_not_empty(plan, evidence.expected)
    is_blank = ~found.frames["image"].isin(split.labels.boxes["image"]).to_numpy()
    if skipped := [plan.drawn[index] for index in np.flatnonzero(is_sure & is_blank)]:
        log_remarks(
            [f"{where} has no box in {some(skipped)}, where several objects are likely. Check that none was skipped."]
        )
    return evidence


def _in_classes(labels: Labels, deployed: Deployed, where: Path) -> Labels:
    """The labels with all of the calibration's classes, and those first.

    A class of which the drawn frames have no object may still have wrong detections.
    """
    targets = {name: resolve(name, deployed.classes, {}) for name in labels.classes}
    names = {name: own.label if own.label and not own.ignore else name for name, own in targets.items()}
    others = [name for name in dict.fromkeys(names.values()) if name not in deployed.classes]
    used = [name for name in others if (labels.boxes["label"] == name).any()]
    absent = [name for name in deployed.thresholds if name not in names.values()]
    if used and absent:
        raise UqdetError(
            f"{where} has objects of {some(used)}, which the calibration lacks, and has no class {some(absent)}. Say "
            f"what each is, as in --class-map {used[0]}={absent[0]}, or leave it out with --class-map {used[0]}=."
        )
    if used:
        log_remarks([f"{where}: the objects of {some(used)} are left out, as the calibration has no such class."])
    if absent and labels.lists_classes:
        log_remarks([f"{where} has no class {some(absent)}, so every such detection counts as wrong."])
    boxes = labels.boxes.assign(label=renamed(labels.boxes["label"], names | {ANY_CLASS: ANY_CLASS}))
    return replace(labels, boxes=boxes, classes=(*deployed.classes, *others), category_ids={}, lists_classes=True)


def summary_lines(summary: dict[str, Any], path: Path) -> list[str]:
    lines = [
        f"From the labels of {summary['frames']:,} of {summary['all_frames']:,} frames, at IoU {summary['iou']:g}. The "
        f"intervals hold at {summary['level']:.0%} over all looks at this audit, and this is look {summary['look']}.",
        *_of_detector(summary),
    ]
    if summary["promise"] == "open":
        lines.append(f"More frames may settle it: uqdet audit extend {path}")
    if summary["frames"] < summary["all_frames"]:
        lines.append(f"These frames were drawn unevenly. For frames to calibrate on: uqdet audit even {path}")
    if versus := summary.get("versus"):
        lines += [*_of_detector(versus), f"The first less the second: {_measures(summary['difference'], '+')}."]
    return [*lines, f"The figures: {path / SUMMARY}"]


def _of_detector(figures: dict[str, Any]) -> list[str]:
    lines, classes = [f"{figures['name']}: {_measures(figures)}."], figures["classes"]
    if len(classes) > 1:
        rare = [name for name, own in classes.items() if all(own[measure] is None for measure in MEASURES)]
        lines += [f"  {name}: {_measures(own)}" for name, own in classes.items() if name not in rare]
        if rare:
            lines.append(f"  In fewer than {MIN_FRAMES} drawn frames, and so without figures: {some(rare)}")
    if figures["promise"] is None:
        return [*lines, "These thresholds promise nothing, so there is no verdict."]
    verdict = f"The promise of {_GOALS[figures['goal']]} {figures['target']:g} is {_VERDICTS[figures['promise']]}."
    if len(figures["groups"]) > 1:
        named = {
            word: [name for group in figures["groups"] if group["promise"] == key for name in group["classes"]]
            for key, word in _VERDICTS.items()
        }
        if figures["promise"] == "kept":
            verdict = f"{verdict[:-1]} over all classes together."
        verdict += f" By class: {'; '.join(f'{word} for {some(names)}' for word, names in named.items() if names)}."
    return [*lines, verdict]


def _measures(figures: dict[str, Any], sign: str = "") -> str:
    def shown(name: str) -> str:
        if figures[name] is None:
            return f"{name} unknown"
        value, low, high = (f"{figures[name + end]:{sign}.3f}" for end in ("", "_low", "_high"))
        return f"{name} {value} [{low}, {high}]"

    return ", ".join(map(shown, MEASURES))
