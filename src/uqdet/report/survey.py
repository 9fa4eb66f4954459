"""What the report takes from a variant's detections: the match tables, and a few frames to show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.analysis.matching.run import Run
from uqdet.analysis.matching.uncertainty_parts import relative_box_variance
from uqdet.analysis.params import Report
from uqdet.analysis.review.frame_ranking import rank_frames, ranked_by
from uqdet.analysis.review.label_errors import match_tables
from uqdet.core.boxes import iou
from uqdet.core.files import atomic_path
from uqdet.core.seeds import shuffled
from uqdet.metrics.matched import MatchedDetections
from uqdet.tables.detections import Detections
from uqdet.tables.provenance import Coverage, Provenance


@dataclass(frozen=True)
class Shot:
    """All that it takes to draw one frame, but for its pixels."""

    source: str
    file: str
    detections: Detections
    truth: pd.DataFrame
    split: str
    remark: str = ""
    close_up: bool = False
    """Crop to the first detection."""


@dataclass(frozen=True)
class Survey:
    """What the report keeps of one variant, so that its detections need not stay in memory."""

    by_split: dict[str, Provenance]
    """How each split's predictions were made. Inference may have fallen back to another method on one alone."""
    match_files: list[str]
    shots: dict[str, list[Shot]]
    sequences: dict[str, str] = field(default_factory=dict)
    """For each split that has sequences, what was found."""
    coverage: dict[str, Coverage] = field(default_factory=dict)
    """Which frames it covers of each split, `val` too."""
    held_out: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each split that lost frames to fitting, how many are left to score on, and how many it has."""
    fingerprint: int = 0
    """A hash of its test frames' names."""

    @property
    def provenance(self) -> Provenance:
        return self.by_split["test"]


def write_matches(run: Run, folder: Path) -> None:
    for split in run.labelled:
        for file, table in zip(_match_files(run, split), match_tables(split), strict=True):
            with atomic_path(folder / file) as partial:
                table.to_parquet(partial, index=False)


def _match_files(run: Run, split: MatchedDetections) -> list[str]:
    return [f"matches/{run.provenance.name}/{split.name}{suffix}.parquet" for suffix in ("", "_missed")]


def survey(run: Run, settings: Report, pictured: Collection[str] = ()) -> Survey:
    """Survey a variant. `pictured` names the frames that have an image, where the labels name no files."""
    files = [file for split in run.labelled for file in _match_files(run, split)]
    shots: dict[str, list[Shot]] = {}
    for split in run.labelled:
        if settings.pictures and (pictured or "file" in split.labels.frames):
            for kind, chosen in _choose(split.select(pictured) if pictured else split, settings).items():
                named = [replace(shot, file=shot.detections.frames["image"].iloc[0]) for shot in chosen]
                shots.setdefault(kind, []).extend(named if pictured else chosen)
    present = {name: split for name, split in run.splits.items() if name == "test" or len(split.images)}
    found = {name: line for name, split in present.items() if (line := split.sequences.describe(split.images))}
    coverage = {name: split.detections.provenance.coverage for name, split in (run.splits | {"val": run.val}).items()}
    counts = {name: (len(run.held_out[name].images), len(split.images)) for name, split in present.items()}
    held_out = {name: (kept, total) for name, (kept, total) in counts.items() if kept < total}
    by_split = {name: split.detections.provenance for name, split in present.items()}
    return Survey(by_split, files, shots, found, coverage, held_out, run.splits["test"].fingerprint)


def _choose(split: MatchedDetections, settings: Report) -> dict[str, list[Shot]]:
    """Choose the frames to show by fixed rules, so that no picture is picked for looking good."""
    count = settings.pictures
    drawn = shuffled(split.short_names, "gallery", split.statistics.seed, drawn_by=split.short_names)[: -(-count // 2)]
    shots = {"random": [_shot(split, image) for image in drawn]}
    if split.name != "test":
        return shots
    ranking = rank_frames(split.detections)
    measure = ranked_by(ranking)
    shots["uncertain"] = [
        _shot(split, row["image"], f"{measure.replace('_', ' ')} {row[measure]:.2f} nats")
        for _, row in ranking[ranking["detections"] > 0].head(count).iterrows()
    ]
    wrong = np.flatnonzero(~split.match.correct & ~split.match.ignored)
    wrong = wrong[np.argsort(-split.score[wrong], kind="stable")[:count]]
    shots["mistakes"] = _close_ups(split, wrong, [_nearest_object(split, row) for row in wrong.tolist()])
    if (variance := relative_box_variance(split)) is not None:
        right = np.flatnonzero(split.match.correct & (split.score >= settings.min_score))
        right = right[np.argsort(variance[right], kind="stable")]
        rows = right[np.unique(np.linspace(0, len(right) - 1, count).round().astype(int))] if len(right) else right
        shots["box_stds"] = _close_ups(split, rows, [f"SD {np.sqrt(variance[row]):.1%} of the box" for row in rows])
    return shots


def _nearest_object(split: MatchedDetections, row: int) -> str:
    objects = np.flatnonzero(split.object_frame == split.frame[row])
    overlap = iou(split.boxes[[row]], split.object_boxes[objects])[0]
    if not overlap.any():
        return "it overlaps no labelled object"
    label = split.classes[split.object_label[objects[overlap.argmax()]]]
    # Rounded down, so that a near miss does not read as the threshold.
    return f"nearest label: {label} at IoU {np.floor(100 * overlap.max()) / 100:.2f}"


def _close_ups(split: MatchedDetections, rows: np.ndarray, remarks: Sequence[str]) -> list[Shot]:
    return [_shot(split, split.images[split.frame[row]], text, row) for row, text in zip(rows, remarks, strict=True)]


def _shot(split: MatchedDetections, image: str, remark: str = "", only: int | None = None) -> Shot:
    number, frames = split.images.get_loc(image), split.labels.frames
    frame = frames[frames["image"] == image].iloc[0]
    rows = split.detections.rows.iloc[np.flatnonzero(split.frame == number) if only is None else [only]]
    detections = Detections(rows, split.detections.frames.iloc[[number]], split.detections.provenance)
    truth = split.objects[split.object_frame == number]
    return Shot(
        frame.get("source", ""), frame.get("file", ""), detections, truth, split.name, remark, close_up=only is not None
    )
