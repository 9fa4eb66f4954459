"""Which frames are most worth labelling or reviewing? It needs no labels."""

import numpy as np
import pandas as pd

from uqdet.analysis.matching.uncertainty_parts import entropies
from uqdet.core.boxes import CORNERS
from uqdet.metrics.signals import detection_signals
from uqdet.stats.sequences import find_sequences
from uqdet.tables.detections import Detections

_GAPS = (30, 8, 2, 1)
"""Frames between two picks from one video. The first is a second of most videos; the next serves once that is spent."""


def rank_frames(detections: Detections) -> pd.DataFrame:
    """One row per frame, most uncertain first: `image`, `detections`, `entropy` and `mutual_information`.

    Both are sums over the frame's detections, in nats, so a frame without any has 0. Mutual information, the part of
    the entropy that more training data could remove, sets the order where dropout gives it, and is null otherwise.
    The scores must be the detector's own: `expected_entropy` does not follow a calibration.
    """
    images = pd.Index(detections.frames["image"])
    frame = images.get_indexer(detections.rows["image"])
    parts = entropies(detections)
    table = pd.DataFrame({"image": images, "detections": np.bincount(frame, minlength=len(images))})
    for name in ("entropy", "mutual_information"):
        table[name] = np.bincount(frame, parts[name], len(images)).astype(float) if name in parts else np.nan
    order = ["mutual_information", "entropy", "image"]
    return table.sort_values(order, ascending=[False, False, True], ignore_index=True)


def ranked_by(ranking: pd.DataFrame) -> str:
    """The column that sets the order of `rank_frames`."""
    return "entropy" if ranking["mutual_information"].isna().any() else "mutual_information"


def varied_frames(detections: Detections, sequences: str = "auto") -> pd.DataFrame:
    """`rank_frames`, in an order that spreads over videos and within them. Photos keep their order.

    A frame's worth is divided by one more than the picks from its video, since it partly repeats those.
    """
    ranking = rank_frames(detections)
    found = find_sequences(detections.frames, sequences, lambda: detection_signals(detections))
    if found.independent:
        return ranking
    video, place = found.places(pd.Index(ranking["image"]))
    lengths = np.bincount(video) + 2 * _GAPS[0]
    position = (lengths.cumsum() - lengths)[video] + _GAPS[0] + place
    worth, stage = ranking[ranked_by(ranking)].to_numpy(float, copy=True), np.full(len(ranking), len(_GAPS))
    is_picked, picks = np.zeros(lengths.sum(), bool), np.zeros(len(lengths), int)
    for number, gap in enumerate(_GAPS):
        for row in np.flatnonzero((stage > number) & (worth > 0)):
            if not is_picked[position[row] - gap + 1 : position[row] + gap].any():
                is_picked[position[row]], stage[row] = True, number
                picks[video[row]] += 1
                worth[row] /= picks[video[row]]
    return ranking.iloc[np.lexsort((-worth, stage))].reset_index(drop=True)


def labelling_queue(detections: Detections, sequences: str = "auto") -> pd.DataFrame:
    """`varied_frames`, with the box of each frame's detection whose score lies nearest to 0.5."""
    rows, ranking = detections.rows, varied_frames(detections, sequences)
    unsure = rows.iloc[np.argsort(np.abs(rows["score"].to_numpy(float) - 0.5), kind="stable")].drop_duplicates("image")
    queue = ranking.assign(kind="frame_to_label").merge(unsure[["image", *CORNERS]], on="image", how="left")
    return queue[["image", "kind", *CORNERS, *ranking.columns.drop("image")]]
