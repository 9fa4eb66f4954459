"""What a folder of `evaluate` keeps for `compare`: each detector's predictions and labels, as they were scored."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.analysis.compare.alike import Stored
from uqdet.analysis.matching.run import Run
from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.stats.sequences import Sequences
from uqdet.tables.csv import unescape_formulas
from uqdet.tables.detections import FRAME_TYPES, REQUIRED_COLUMNS, Detections
from uqdet.tables.detections_file import load_detections, save_detections
from uqdet.tables.labels import Labels, load_labels, save_labels
from uqdet.tables.parquet import damaged, read_parquet
from uqdet.tables.provenance import Provenance

SCORED = "scored"
_SEQUENCE, _BASIS = "scored_sequence", "scored_basis"


def write_scored(run: Run, folder: Path) -> None:
    """Store a detector's predictions and labels. Test frames that were borrowed to fit on are stored only once."""
    splits = {split.name: split for split in run.labelled} | ({"val": run.val} if run.val.name == "fit" else {})
    for name, split in splits.items():
        own, labels, found = folder / SCORED / run.provenance.name, split.labels, split.sequences
        if found.names is not None:
            columns = {_SEQUENCE: found.names.loc[labels.frames["image"]].to_numpy(), _BASIS: found.basis}
            labels = replace(labels, frames=labels.frames.assign(**columns))
        save_labels(labels, own / f"{name}_labels.parquet")
        save_detections(split.detections, own / f"{name}.parquet")


def scored_detectors(folder: Path) -> list[str]:
    """The names of the folder's detectors, in the order in which they were given."""
    return list(_frame_counts(folder)["variant"].unique())


def read_scored(folder: Path, detector: str, split: str) -> Stored | None:
    """One detector's stored predictions and labels on a split. None if that has no labelled frames."""
    own = folder / SCORED / detector
    if not (folder / SCORED).is_dir():
        return _from_matches(folder, detector, split)
    if split != "test" and not (own / f"{split}.parquet").exists():
        return None
    labels, sequences = load_labels(own / f"{split}_labels.parquet"), Sequences()
    if _SEQUENCE in labels.frames:
        sequences = Sequences(labels.frames.set_index("image")[_SEQUENCE], labels.frames[_BASIS].iloc[0])
    return Stored(load_detections(own / f"{split}.parquet"), labels, sequences)


def _from_matches(folder: Path, detector: str, split: str) -> Stored | None:
    """Rebuild them from the match tables, which are all that version 0.2 kept. They hold every box once."""
    paths = [folder / "matches" / detector / f"{split}{suffix}.parquet" for suffix in ("", "_missed")]
    if split != "test" and not paths[0].exists():
        return None
    rows, missed = (read_parquet(path)[0].to_pandas() for path in paths)
    truth = [f"true_{corner}" for corner in CORNERS]
    needs = [[*REQUIRED_COLUMNS, "correct", "ignored", *truth], ["image", "label", *CORNERS]]
    for path, table, columns in zip(paths, (rows, missed), needs, strict=True):
        if not set(columns) <= set(table):
            raise damaged(path, "it lacks a column")
    found = rows.loc[rows["correct"], ["image", "label", *truth]].set_axis(needs[1], axis=1)
    boxes = pd.concat([found, missed[needs[1]]], ignore_index=True)
    boxes = boxes.assign(ignore=False, occluded=pd.array([None] * len(boxes), "boolean"), noise=np.nan)
    frames = pd.DataFrame({"image": sorted({*rows["image"], *boxes["image"]})}, dtype="str")
    classes = tuple(sorted({*rows["label"], *boxes["label"]}))
    detections = Detections(
        rows[[*REQUIRED_COLUMNS, "ignored"]],
        frames.reindex(columns=list(FRAME_TYPES)).astype(FRAME_TYPES),
        Provenance(name=detector, title=detector, classes=classes),
    )
    counts = _frame_counts(folder).query("variant == @detector and split == @split")["value"]
    empty = int(pd.to_numeric(counts, errors="coerce").sum()) - len(frames)
    labels = Labels(frames.assign(part=""), boxes, classes, lists_classes=False)
    return Stored(detections, labels, is_rebuilt=True, empty_frames=empty)


def _frame_counts(folder: Path) -> pd.DataFrame:
    path, columns = folder / "metrics" / "accuracy.csv", ["variant", "split", "metric", "value"]
    try:
        table = unescape_formulas(pd.read_csv(path, dtype="str", keep_default_na=False, usecols=columns))
    except ValueError:
        table = pd.DataFrame(columns=columns)
    if not (is_count := table["metric"] == "frames").any():
        raise UqdetError(f"{path} is damaged. Run `uqdet evaluate` again.")
    return table[is_count]
