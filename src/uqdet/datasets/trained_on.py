"""Finding the frames of a shift that are copies of training frames, and so cannot show how a model does under it."""

import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.tables.labels import Labels
from uqdet.tables.names import steps


def without_trained_on(shifted: Labels, *trained: Labels, key: str = "data.shifted") -> tuple[Labels, list[str]]:
    """The shifted frames that are not also training frames, and a remark on those that are."""
    if not (copies := copies_of(shifted, *trained)):
        return shifted, []
    copy, original = min(copies.items())
    if len(copies) == len(shifted.frames):
        raise UqdetError(
            f"{key}: all of its frames are training frames ({copy} is {original}), so a model would be tested "
            "on what it was trained on. Give other frames."
        )
    remark = (
        f"{key}: {len(copies):,} of its {len(shifted.frames):,} frames are training frames "
        f"({copy} is {original}), and are left out of the shifted split."
    )
    return shifted.select([image for image in shifted.frames["image"] if image not in copies]), [remark]


def copies_of(labels: Labels, *others: Labels) -> dict[str, str]:
    """Map each frame that has a copy among the `others` to the name of that copy."""
    known = {mark: image for each in others for image, mark in _marks(each)}
    return {image: known[mark] for image, mark in _marks(labels) if mark in known}


def _marks(labels: Labels) -> list[tuple[str, object]]:
    """What a copy is recognised by: a frame's checksum, and its name with its boxes, which a converted copy keeps."""
    frames = labels.frames.set_index("image")
    sizes = frames.loc[labels.boxes["image"], ["width", "height"] * 2].to_numpy(float)
    shares = (labels.boxes[CORNERS].to_numpy(float) / sizes).round(3)
    boxes = pd.Series(map(tuple, shares.tolist()), dtype=object).groupby(labels.boxes["image"].to_numpy())
    named = [(image, (steps(image)[-1], *sorted(own))) for image, own in boxes]
    return [*frames["checksum"].items(), *named]
