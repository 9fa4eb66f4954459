"""Each detection's uncertainty, split into what more data cannot remove (aleatoric) and what it can (epistemic)."""

import numpy as np
import scipy

from uqdet.core.boxes import box_lengths
from uqdet.metrics.matched import MatchedDetections
from uqdet.tables.detections import Detections, VariancePart


def relative_box_variance(split: MatchedDetections, *parts: VariancePart) -> np.ndarray | None:
    """`(detections,)` variance over the squared width or height, averaged over the sides."""
    variance = split.detections.box_variance(*parts)
    return None if variance is None else (variance / box_lengths(split.boxes) ** 2).mean(axis=1)


def entropies(detections: Detections) -> dict[str, np.ndarray]:
    """The `entropy` of each detection's score in nats, and with dropout its two parts. Each is `(detections,)`."""
    score = detections.rows["score"].to_numpy(float).clip(0, 1)
    entropy = scipy.special.entr(score) + scipy.special.entr(1 - score)
    # One pass has an expected entropy too, but it says nothing about the spread.
    if not (detections.has("expected_entropy") and detections.has("score_var")):
        return {"entropy": entropy}
    expected = detections.rows["expected_entropy"].to_numpy(float)
    return {"entropy": entropy, "expected_entropy": expected, "mutual_information": (entropy - expected).clip(min=0)}


def uncertainty_parts(split: MatchedDetections) -> dict[str, np.ndarray]:
    """The kinds of uncertainty that the detector gives, by name. Each is `(detections,)`."""
    parts = {
        "aleatoric_variance": relative_box_variance(split, "aleatoric"),
        "epistemic_variance": relative_box_variance(split, "epistemic"),
        **entropies(split.detections),
        "logit_variance": split.column("logit_var"),
    }
    return {name: values for name, values in parts.items() if values is not None}
