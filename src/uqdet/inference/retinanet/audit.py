"""Holding the sparse screen against dense inference with the same masks."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from uqdet.inference.predictor import PLAIN, Predictor
from uqdet.inference.retinanet.encoded import Frame

ROUNDS = 3
"""Of `audit_frames` frames each: one to set the screen, and up to two to try it."""
# A few frames do not show the lowest plain score that a detection can have, so the screen goes well below theirs.
MARGIN = 0.6


def audit(
    predictor: Predictor, frames: Iterable[Frame], pass_counts: Collection[int] = ()
) -> tuple[Predictor, dict[str, Any] | None]:
    """The predictor to use on frames like these, with its screen widened or turned off if need be, and the record.

    A screen is accepted only on frames that had no part in setting it.
    """
    if predictor.method not in ("sparse", "moments"):
        return predictor, None
    settings, remaining = predictor.settings, iter(frames)
    record: dict[str, Any] = {"kept": None, "frames": 0, "detections": 0}
    for number in range(ROUNDS):
        batch = list(islice(remaining, settings.audit_frames))
        if not batch:
            break
        plain = torch.cat([_plain_scores_of_dense_detections(predictor, frame, pass_counts) for frame in batch])
        if number > 0:
            kept = int((plain >= predictor.screen_threshold).sum()) / len(plain) if len(plain) else None
            record = {"kept": kept, "frames": len(batch), "detections": len(plain)}
            if kept is None or kept >= settings.audit_min_kept:
                return predictor, record | {"threshold": predictor.screen_threshold}
        if len(plain):
            wide_enough = MARGIN * float(plain.min()) / settings.min_score
            predictor = predictor.with_settings(screen=min(predictor.settings.screen, wide_enough))
    if predictor.method == "moments":
        return predictor.with_settings(screen=0.0), record | {"threshold": 0.0}
    return predictor.with_settings(method="dense"), record | {"threshold": None}


def _plain_scores_of_dense_detections(predictor: Predictor, frame: Frame, pass_counts: Collection[int]) -> Tensor:
    """What the screen sees of each. If all their cells pass it, sparse gives these detections and no others."""
    dense = predictor.with_settings(method="dense")
    with dense.encode(frame) as image:
        cells = torch.cat([found.origins[:, 0] for found in dense.detect(image, set(pass_counts) - {PLAIN}).values()])
        return image.plain_scores.mean.flatten(1).amax(dim=1).cpu()[cells]
