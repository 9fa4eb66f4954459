"""`audit plan`, `audit extend` and `audit even`: the three ways to draw frames to label."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from uqdet.api.audit.frames import holds_images, listed_frames, on_frames
from uqdet.api.labelling import export_frames
from uqdet.api.outputs import OutputFolder
from uqdet.calibration.applying import added_columns, with_columns
from uqdet.calibration.calibrator import Calibrator
from uqdet.calibration.fitted import FittedCalibration
from uqdet.core.errors import UqdetError, log_remarks, some
from uqdet.core.files import sha256_of
from uqdet.core.outputs import FORCE_ADVICE
from uqdet.core.progress import step
from uqdet.core.seeds import stable_seed
from uqdet.io.read import read
from uqdet.io.results.options import ReadOptions
from uqdet.monitoring.audit.draw import frame_shares
from uqdet.monitoring.audit.estimate import expected_reach
from uqdet.monitoring.audit.looks import risk_of_look
from uqdet.monitoring.audit.plan import PLAN, Deployed, Plan, Promise, plans_in
from uqdet.monitoring.audit.score import CHANCE, Expected
from uqdet.tables.csv import write_csv
from uqdet.tables.detections import Detections
from uqdet.tables.detections_file import load_detections, save_detections
from uqdet.tables.provenance import require_same_detector

SAMPLE, SUMMARY = "sample.csv", "summary.json"
_DETECTIONS = ("detections.parquet", "versus.parquet")


def plan_audit(
    detectors: Sequence[tuple[Path, Path]],
    out: Path,
    frames: int,
    all_frames: Path | None,
    seed: int,
    threshold: float | None = None,
    images: Path | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> list[str]:
    """Draw frames for one or two pairs of a calibration and its detector's results. Returns what to tell the user."""
    folder = OutputFolder(out, PLAN, force, [*(path for pair in detectors for path in pair), all_frames, images])
    if not force and any(plan.looks for plan in plans_in([out]).values()):
        raise UqdetError(
            f"{out} holds an audit that was scored. Add frames with `uqdet audit extend {out}`, give another folder, "
            f"or {FORCE_ADVICE}."
        )
    folder.require_free([PLAN, SAMPLE, *_DETECTIONS[: len(detectors)]])
    fits = [Calibrator.load(calibration).fitted for calibration, _ in detectors]
    if len(ious := {fitted.iou or 0.5 for fitted in fits}) > 1:
        raise UqdetError("--versus: the two calibrations match at different IoUs. Fit both with the same --iou.")
    sizes = images or (all_frames if all_frames and holds_images(all_frames) else None)
    deployed, found = [], []
    for (calibration, results), fitted in zip(detectors, fits, strict=True):
        given = read(None, results, like=fitted, images=sizes, **options).detections
        require_same_detector(str(calibration), fitted, given.provenance)
        deployed.append(_deployed(fitted, given, calibration, threshold))
        found.append(_with_chances(fitted, given))
    if not set(deployed[0].thresholds) & set(deployed[-1].thresholds):
        raise UqdetError("--versus: no class has a threshold in both calibrations. Fit both on the same classes.")
    names, ids = listed_frames(all_frames, found[0])
    found = [on_frames(each, names, ids) for each in found]
    expected = [Expected.of(*each) for each in zip(deployed, found, strict=True)]
    shares = frame_shares([each.forecast(each.deployed.thresholds) for each in expected])
    with folder.replacing() as new:
        for index, each in enumerate(found):
            save_detections(each, new / _DETECTIONS[index])
            deployed[index] = deployed[index].model_copy(update={"checksum": sha256_of(new / _DETECTIONS[index])})
        by_id, by_name = found[0].provenance.origin.image_ids, dict(zip(names, shares.tolist(), strict=True))
        plan = Plan(seed=seed, iou=ious.pop(), detectors=deployed, batches=[], by_id=by_id, shares=by_name)
        return _draw_batch(plan, expected[0], frames, images, new, out)


def extend_audit(path: Path, frames: int, images: Path | None = None, force: bool = False) -> list[str]:
    """Draw more frames. The result of fewer frames is removed."""
    plan = Plan.load(path)
    if plan.draw.is_complete:
        raise UqdetError(f"{path}: all {len(plan.shares):,} frames are drawn already. Score them.")
    expected = Expected.of(plan.detectors[0], stored_detections(path, plan)[0])
    with OutputFolder(path, PLAN, force, [images]).replacing(keeps=lambda name: name != SUMMARY) as new:
        return _draw_batch(plan, expected, frames, images, new, path)


def even_sample(path: Path, frames: int, images: Path | None = None, force: bool = False) -> list[str]:
    """Choose frames to calibrate on. All are equally likely, and the audit's are reused where possible."""
    plan = Plan.load(path)
    every, drawn = list(plan.shares), set(plan.drawn)
    rng = np.random.default_rng(stable_seed("even", plan.seed))
    names = [every[number] for number in plan.draw.even(frames, rng)]
    fresh = [name for name in names if name not in drawn]
    with OutputFolder(path, PLAN, force, [images]).replacing(keeps=lambda name: not name.startswith("even/")) as new:
        plan.model_copy(update={"even": names}).save(new)
        write_csv(new / "even" / SAMPLE, pd.DataFrame({"image": names, "in_audit": [each in drawn for each in names]}))
        for file, found in zip(_DETECTIONS, stored_detections(path, plan), strict=False):
            save_detections(replace(found, rows=found.rows.drop(columns=CHANCE)).select(names), new / "even" / file)
        exported = _export(plan, fresh, images, new, path, "even")
    return [
        f"An even sample of {len(names):,} frames: {path / 'even' / SAMPLE}. The audit has {len(names) - len(fresh):,} "
        f"of them, and {len(fresh):,} are still to label.",
        *exported,
        f"Then run: uqdet calibrate --labels LABELS --predictions {path / 'even' / _DETECTIONS[0]} --out FILE",
    ]


def stored_detections(path: Path, plan: Plan) -> list[Detections]:
    """Load each detector's detections on all frames. Refuse any that changed since the frames were drawn."""
    found = []
    for deployed, name in zip(plan.detectors, _DETECTIONS, strict=False):
        is_sound = (path / name).is_file() and sha256_of(path / name) == deployed.checksum
        own = load_detections(path / name) if is_sound else None
        if not (
            own is not None
            and own.frames["image"].tolist() == list(plan.shares)
            and set(own.rows["label"].unique()) <= set(deployed.classes)
        ):
            raise UqdetError(
                f"{path / name} is missing, or is not what {PLAN} was drawn from. Restore both, or plan the audit "
                "again with the same seed."
            )
        found.append(own)
    return found


def _deployed(fitted: FittedCalibration, found: Detections, path: Path, threshold: float | None) -> Deployed:
    classes = list(fitted.classes or sorted(found.rows["label"].unique()))
    deployed = partial(Deployed, name=found.provenance.name, checksum="", classes=classes)
    if threshold is not None and classes:
        return deployed(thresholds=dict.fromkeys(classes, threshold), recalls={}, promise=None)
    if not (fitted.thresholds and (thresholds := fitted.thresholds.by_class) and thresholds.keys() <= set(classes)):
        raise UqdetError(
            f"{path} has no thresholds. Give the score from which you accept detections, as in --threshold 0.25, or "
            "calibrate with a target."
        )
    if others := [name for name in classes if name not in thresholds]:
        log_remarks([f"{path} has no threshold for {some(others)}, so the audit leaves that out."])
    goal, target, groups = fitted.thresholds.goal, fitted.thresholds.target, fitted.thresholds.groups
    groups, promise = [group for group in groups if group.score is not None], None
    if goal != "best_f1" and target is not None:
        per_image = fitted.thresholds.per_image
        promise = Promise(goal=goal, target=target, per_image=per_image, groups=[group.classes for group in groups])
    recalls = {name: group.recall for group in groups if group.recall is not None for name in group.classes}
    return deployed(thresholds=thresholds, recalls=recalls, promise=promise)


def _with_chances(fitted: FittedCalibration, found: Detections) -> Detections:
    """Add the calibrated scores, and the calibration's class ids, which a new one fitted on these takes over."""
    chance = with_columns(fitted, found).rows[CHANCE].fillna(found.rows["score"])
    rows = found.rows.drop(columns=added_columns(found).columns).assign(**{CHANCE: chance})
    origin = found.provenance.origin
    numbering = {key: value for key, value in fitted.read_as.items() if key in ("class_ids", "ids_from")}
    origin = origin.model_copy(update={"class_aliases": fitted.class_aliases, "read_as": numbering | origin.read_as})
    return replace(found, rows=rows, provenance=found.provenance.model_copy(update={"origin": origin}))


@step("drawing the frames")
def _draw_batch(plan: Plan, expected: Expected, count: int, images: Path | None, new: Path, path: Path) -> list[str]:
    """Write the plan with one more batch into `new`, which will become `path`."""
    names, number = list(plan.shares), len(plan.batches) + 1
    rng = np.random.default_rng(stable_seed("audit", plan.seed, number))
    draw = plan.draw.extended(min(count, len(names) - len(plan.drawn)), rng)
    plan = plan.model_copy(update={"batches": [*plan.batches, batch := [names[each] for each in draw.batches[-1]]]})
    plan.save(new)
    batches = np.repeat(np.arange(1, number + 1), [len(each) for each in plan.batches])
    table = pd.DataFrame({"image": plan.drawn, "batch": batches, "probability": draw.probability[draw.frames]})
    write_csv(new / SAMPLE, table)
    blank, in_all = len(names) - len(np.unique(expected.frame)), f", {len(plan.drawn):,} in all" if number > 1 else ""
    reach = expected_reach(draw, expected.forecast(expected.deployed.thresholds), risk_of_look(plan.looked_at().looks))
    return [
        f"Drew {len(batch):,} of {len(names):,} frames{in_all}: {path / SAMPLE}.",
        f"Of all frames, {blank:,} have no detection.",
        "Expect about ±{:.3f} for precision and ±{:.3f} for recall, or more after a shift.".format(*reach),
        *_export(plan, batch, images, new, path, f"batch-{number}"),
        f"Label every object in these frames, then run: uqdet audit score {path} --labels LABELS",
    ]


def _export(plan: Plan, names: list[str], images: Path | None, new: Path, path: Path, folder: str) -> list[str]:
    """Export the frames to label. They get no boxes, since people who see a detector's accept its mistakes."""
    if images is None or not names:
        return []
    classes = list(dict.fromkeys(name for each in plan.detectors for name in each.classes))
    log_remarks(export_frames(new / folder, names, classes, images))
    return [f"The frames to label, for CVAT and Label Studio: {path / folder}"]
