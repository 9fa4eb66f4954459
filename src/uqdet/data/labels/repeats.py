"""One unique name for each frame. A repeated entry is dropped, and a contradictory one is refused."""

from collections import defaultdict
from itertools import combinations

import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.data.labels.classes import meaning
from uqdet.data.labels.raw import RawLabels
from uqdet.data.names import distinct_steps, short_names

_PRECEDENCE = ("val", "test", "train", "pretrain", "")
"""A frame that is listed in two parts is in the first of them."""


def name_frames(raw: RawLabels, boxes: pd.DataFrame, where: object) -> list[int]:
    """Fill in each frame's `image`, and return the numbers of the frames to keep, in the order of those names."""
    entries = defaultdict(list)
    for number, path in enumerate(distinct_steps([frame.path for frame in raw.frames])):
        entries[path].append(number)
    repeated = [number for numbers in entries.values() if len(numbers) > 1 for number in numbers]
    objects = _objects_of(boxes[boxes["frame"].isin(repeated)])

    kept: dict[tuple[str, ...], int] = {}
    repeats: dict[int, int] = {}
    for path, numbers in entries.items():
        by_part = len(numbers) > 1 and _are_namesakes(raw, numbers, objects, where)
        for number in numbers:
            frame = raw.frames[number]
            earlier = kept.setdefault((frame.part, *path) if by_part else path, number)
            if earlier == number:
                continue
            other = raw.frames[earlier]
            if objects.get(number) != objects.get(earlier) or frame.attributes != other.attributes:
                raise UqdetError(
                    f"{where}: the frame {path[-1]} is labelled twice, differently, in {other.origin} and "
                    f"{frame.origin}. Remove one entry, or give the file or folder of one generation of labels."
                )
            other.part = min(other.part, frame.part, key=_PRECEDENCE.index)
            repeats[number] = earlier
            raw.tally.add("frames", "left out, a repeat of another entry", example=path[-1])

    for name, number in zip(short_names(list(kept)), kept.values(), strict=True):
        raw.frames[number].image = name
    for number, earlier in repeats.items():
        raw.frames[number].image = raw.frames[earlier].image
    return sorted(kept.values(), key=lambda number: raw.frames[number].image)


def _are_namesakes(raw: RawLabels, numbers: list[int], objects: dict[int, int], where: object) -> bool:
    """Whether entries of one name are different images, as in a data set that numbers each part's frames from 0."""
    in_part = {raw.frames[number].part: number for number in numbers if raw.frames[number].part}
    for one, other in combinations(in_part.values(), 2):
        if raw.format == "BDD100K" or objects.get(one, "none") == objects.get(other):
            first, second = raw.frames[one], raw.frames[other]
            raw.leak = raw.leak or (
                f"{where}: the frame {first.path} is in both {first.part} ({first.origin}) and {second.part} "
                f"({second.origin})"
            )
            return False
    return len(in_part) > 1


def _objects_of(boxes: pd.DataFrame) -> dict[int, int]:
    """For each frame with boxes, a hash of them that does not depend on their order."""
    content = boxes[[*CORNERS, "ignore"]].assign(category=boxes["category"].map(meaning).astype(object))
    return pd.util.hash_pandas_object(content, index=False).groupby(boxes["frame"]).sum().to_dict()
