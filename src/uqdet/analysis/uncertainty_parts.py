"""Each detection's uncertainty, split into what more data cannot remove (aleatoric) and what it can (epistemic)."""

import numpy as np
from scipy.special import entr

from uqdet.analysis.split import Split
from uqdet.predictions.detections import VariancePart
from uqdet.repairs.boxes import box_lengths


def relative_box_variance(split: Split, *parts: VariancePart) -> np.ndarray | None:
    """`(detections,)` variance over the squared width or height, averaged over the sides."""
    variance = split.detections.box_variance(*parts)
    return None if variance is None else (variance / box_lengths(split.boxes) ** 2).mean(axis=1)


def uncertainty_parts(split: Split) -> dict[str, np.ndarray]:
    """Those that the detector has, each `(detections,)`. Entropies are of the predicted class's score, in nats."""
    score = split.score.clip(0, 1)
    entropy = entr(score) + entr(1 - score)
    # One pass has an expected entropy too, but it says nothing about the spread.
    expected = split.column("expected_entropy") if split.detections.has("score_var") else None
    parts = {
        "aleatoric_variance": relative_box_variance(split, "aleatoric"),
        "epistemic_variance": relative_box_variance(split, "epistemic"),
        "entropy": entropy,
        "expected_entropy": expected,
        "mutual_information": None if expected is None else (entropy - expected).clip(min=0),
        "logit_variance": split.column("logit_var"),
    }
    return {name: values for name, values in parts.items() if values is not None}
