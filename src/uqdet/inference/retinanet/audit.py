"""Holding the screen against sampling every cell with the same masks."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from uqdet.core.seeds import shuffled
from uqdet.inference.params import Inference

ROUNDS = 3
"""Of `audit_frames` frames each: one to set the screen, and up to two to try it."""
# A few frames do not show the lowest plain score that a detection can have, so the screen goes well below theirs.
MARGIN = 0.6
_SPARE = 10
"""A frame without detections shows nothing, so up to this many times the frames of all rounds are tried."""


def frames_to_audit(names: Sequence[str], settings: Inference) -> list[str]:
    """In the order to try them. It is empty if they are so few that an audit would cost as much as using no screen."""
    count = ROUNDS * settings.audit_frames
    if len(names) <= count:
        return []
    drawn = shuffled(names, settings.seed, "audit")
    first = set(drawn[:count])
    return [name for name in names if name in first] + drawn[count : _SPARE * count]


class Trial(NamedTuple):
    """What sampling every cell of one frame gives. Each array has one entry for each detection."""

    plain: np.ndarray
    """The plain score of its cell."""
    is_kept: Callable[[float], np.ndarray]
    """With this value of `settings.screen`."""


def audit_screen(frames: Iterable[Trial], settings: Inference) -> tuple[float | None, dict[str, Any]]:
    """The value for `settings.screen`, or None if no screen passes, and the record of the last trial.

    A screen is accepted only on frames that had no part in setting it. It stays open if too few have detections.
    """
    screen, remaining = settings.screen, (trial for trial in frames if len(trial.plain))
    record: dict[str, Any] = {"kept": None, "frames": 0, "detections": 0}
    for number in range(ROUNDS):
        if len(batch := list(islice(remaining, settings.audit_frames))) < settings.audit_frames:
            return 0.0, record
        plain = np.concatenate([trial.plain for trial in batch])
        if number > 0:
            kept = float(np.concatenate([trial.is_kept(screen) for trial in batch]).mean())
            record = {"kept": kept, "frames": len(batch), "detections": len(plain)}
            if kept >= settings.audit_min_kept:
                return screen, record
        screen = min(screen, MARGIN * float(plain.min()) / settings.min_score)
    return None, record
