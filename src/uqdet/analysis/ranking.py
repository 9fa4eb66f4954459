"""Which frames are most worth labelling or reviewing? It needs no labels."""

import numpy as np
import pandas as pd
from scipy.special import entr

from uqdet.predictions.detections import Detections


def rank_frames(detections: Detections) -> pd.DataFrame:
    """One row per frame, most uncertain first: `image`, `detections`, `entropy` and `mutual_information`.

    Both are sums over the frame's detections, in nats, so a frame without any has 0. Mutual information, the part of
    the entropy that more training data could remove, sets the order where dropout gives it, and is null otherwise.
    The scores must be the detector's own: `expected_entropy` does not follow a calibration.
    """
    images = pd.Index(detections.frames["image"])
    frame = images.get_indexer(detections.rows["image"])
    score = detections.rows["score"].to_numpy(float)
    entropy = entr(score) + entr(1 - score)
    information = np.full(len(images), np.nan)
    if detections.has("expected_entropy") and detections.has("score_var"):
        disagreement = (entropy - detections.rows["expected_entropy"].to_numpy(float)).clip(min=0)
        information = np.bincount(frame, disagreement, len(images)).astype(float)
    table = pd.DataFrame(
        {
            "image": images,
            "detections": np.bincount(frame, minlength=len(images)),
            "entropy": np.bincount(frame, entropy, len(images)).astype(float),
            "mutual_information": information,
        }
    )
    order = ["mutual_information", "entropy", "image"]
    return table.sort_values(order, ascending=[False, False, True], ignore_index=True)
