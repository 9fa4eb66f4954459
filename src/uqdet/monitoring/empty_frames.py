"""Finding the frames without detections in results that cannot list them, from gaps in the frames' numbers."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from uqdet.core.errors import log_remarks
from uqdet.stats.sequences import natural_order
from uqdet.tables.detections import Detections, unlisted_frames_remark

_SHORTEST_GAP = 5
"""Fewer missing frames in a row may as well have been left out of the run."""
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})([^0-9/]*)")


def with_known_empty_frames(files: list[Detections]) -> tuple[list[Detections], float]:
    """Add the empty frames that gaps show to the files.

    Also returns the shortest run of empty frames that every file can show: 0 if all list every frame, and infinite if
    one shows none.
    """
    gaps = {index: _gaps(file) for index, file in enumerate(files) if file.provenance.origin.listing == "none"}
    if not gaps:
        return files, 0
    if None in gaps.values():
        log_remarks(unlisted_frames_remark(files[index]) for index in gaps)
        return files, np.inf
    log_remarks(
        f"{files[index].source} cannot list frames without detections, so the alarm sees them only as a gap of "
        f"{_SHORTEST_GAP} or more in the frames' numbers."
        for index in gaps
    )
    files = list(files)
    for index, missing in gaps.items():
        if missing:
            file = files[index]
            log_remarks([f"{file.source} skips {len(missing):,} frames, such as {missing[0]}. They count as empty."])
            frames = file.frames.set_index("image").reindex([*file.frames["image"], *missing])
            files[index] = replace(file, frames=frames.reset_index())
    return files, _SHORTEST_GAP


def _gaps(found: Detections) -> list[str] | None:
    """The frames in the long gaps of a running number. None unless nearly all frames follow each other by one step."""
    names = found.frames["image"].tolist()
    parts = [_NUMBERED.fullmatch(names[index]) for index in natural_order(names)]
    pairs = [(a, int(b[2]) - int(a[2])) for a, b in pairwise(parts) if a and b and (a[1], a[3]) == (b[1], b[3])]
    step, count = max(Counter(step for _, step in pairs).items(), key=lambda each: each[1], default=(0, 0))
    if step < 1 or count < 0.9 * len(pairs) or len(pairs) < len(names) / 2:
        return None
    # A leap beyond all the frames there are starts another series of numbers.
    gaps = [(last, size) for last, size in pairs if _SHORTEST_GAP < size // step <= len(names)]
    numbers = ((last, int(last[2]) + ahead) for last, size in gaps for ahead in range(step, size, step))
    return [f"{last[1]}{number:0{len(last[2])}d}{last[3]}" for last, number in numbers]
