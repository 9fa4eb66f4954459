"""Holding the sparse screen against dense inference with the same masks."""

from collections.abc import Collection, Sequence
from typing import Any

from uqdet.inference.encoded import Frame
from uqdet.inference.predictor import PLAIN, Predictor
from uqdet.inference.select import Selected

# A few frames do not show the lowest plain score that a detection can have, so the screen goes well below theirs.
MARGIN = 0.6
Origin = tuple[int, int, tuple[int, ...]]


def audit(
    predictor: Predictor, frames: Sequence[Frame], prefixes: Collection[int] = ()
) -> tuple[Predictor, dict[str, Any] | None]:
    """The predictor to use on frames like these, with its screen widened or turned off if need be, and the record."""
    if predictor.method not in ("sparse", "moments") or not frames:
        return predictor, None
    prefixes = set(prefixes) - {PLAIN}
    dense = predictor.with_settings(method="dense")
    wanted: set[Origin] = set()
    lowest = 1.0
    for index, frame in enumerate(frames):
        with dense.encode(frame) as image:
            found = _origins(index, dense.detect(image, prefixes))
            plain = image.plain_scores.mean.flatten(1).amax(dim=1).tolist()
        lowest = min([lowest, *(plain[origin[0]] for _, _, origin in found)])
        wanted |= found
    screen = min(predictor.settings.screen, MARGIN * lowest / predictor.settings.min_score)
    sparse = predictor.with_settings(method="sparse", screen=screen)
    kept: set[Origin] = set()
    for index, frame in enumerate(frames):
        with sparse.encode(frame) as image:
            kept |= wanted & _origins(index, sparse.detect(image, prefixes))
    share = len(kept) / len(wanted) if wanted else None
    chosen = predictor.with_settings(screen=screen)
    if share is not None and share < predictor.settings.audit_min_kept:
        chosen = dense if predictor.method == "sparse" else predictor.with_settings(screen=0.0)
    threshold = None if chosen is dense else chosen.screen_threshold
    return chosen, {"threshold": threshold, "kept": share, "frames": len(frames), "detections": len(wanted)}


def _origins(frame: int, results: dict[int, Selected]) -> set[Origin]:
    return {(frame, passes, tuple(origin)) for passes, found in results.items() for origin in found.origins.tolist()}
