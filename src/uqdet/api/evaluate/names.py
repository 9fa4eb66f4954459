"""A distinct name for each detector that `evaluate` compares."""

import re
from collections.abc import Sequence
from pathlib import Path

from uqdet.api.reading import GivenPredictions, is_path
from uqdet.data.detections.table import Detections


def distinct_names(sources: Sequence[GivenPredictions], read: Sequence[Detections]) -> list[tuple[str, str]]:
    """A name that is safe as a folder's, and a title, for each detector.

    Detectors with the same name are told apart by file name, else by folder and file name, else by position:
    `a/results.json` and `b/results.json` become `a-results` and `b-results`.
    """
    paths = [Path(source).absolute() if is_path(source) else Path() for source in sources]
    given = [detections.provenance.name for detections in read]
    for names in (
        given,
        [path.stem for path in paths],
        [f"{path.parent.name}-{path.stem}" if path.stem else "" for path in paths],
        [f"{name}-{position}" for position, name in enumerate(given, start=1)],
    ):
        safe = [re.sub(r"[^\w-]", "_", name) for name in names]
        if all(safe) and len({name.lower() for name in safe}) == len(safe):
            break
    titles = [detections.provenance.title for detections in read]
    return [
        (key, name if title == old else title) for key, name, title, old in zip(safe, names, titles, given, strict=True)
    ]
