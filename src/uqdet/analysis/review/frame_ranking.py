"""Which frames are most worth labelling or reviewing? It needs no labels."""

import numpy as np
import pandas as pd

from uqdet.analysis.matching.uncertainty_parts import entropies
from uqdet.core.boxes import CORNERS
from uqdet.tables.detections import Detections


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


def labelling_queue(detections: Detections) -> pd.DataFrame:
    """`rank_frames`, with the box of each frame's detection whose score lies nearest to 0.5."""
    rows, ranking = detections.rows, rank_frames(detections)
    unsure = rows.iloc[np.argsort(np.abs(rows["score"].to_numpy(float) - 0.5), kind="stable")].drop_duplicates("image")
    queue = ranking.assign(kind="frame_to_label").merge(unsure[["image", *CORNERS]], on="image", how="left")
    return queue[["image", "kind", *CORNERS, *ranking.columns.drop("image")]]
