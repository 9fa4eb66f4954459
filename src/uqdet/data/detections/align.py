"""The labels' names for the images and classes of predictions."""

from collections.abc import Sequence

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.data.labels.classes import ClassMap, class_key, is_street_class, resolve
from uqdet.data.names import NameIndex, folder_of, part_of, steps


def image_names(names: Sequence[str], labels: Labels, where: object) -> dict[str, str]:
    index, exact = NameIndex(labels.frames["image"]), set(labels.frames["image"])
    found = {name: [name] if name in exact else index.find(name) for name in names}
    if unknown := [name for name, matches in found.items() if not matches]:
        raise UqdetError(
            f"{where}: {len(unknown):,} of its {len(names):,} images are not in the labels, such as {unknown[0]} "
            f"(the labels have names like {min(exact, default='none')}). Give the labels of these images."
        )
    taken: dict[str, str] = {}
    for name, matches in found.items():
        # Namesakes are told apart by their part, which the predictions may spell as a folder like val2017.
        same_part = [match for match in matches if part_of(folder_of(match)) == part_of(folder_of(name))]
        if len(matches) > 1 and len(same_part) != 1:
            raise UqdetError(f"{where}: the image {name} may be {matches[0]} or {matches[1]}. Add its folder.")
        image = matches[0] if len(matches) == 1 else same_part[0]
        found[name] = [image]
        other = taken.setdefault(image, name)
        if folder_of(name) and folder_of(other) and steps(name) != steps(other):
            raise UqdetError(f"{where}: {other} and {name} both match the labels' {image}. Remove one of them.")
    return {name: matches[0] for name, matches in found.items()}


def class_names(
    counts: pd.Series, classes: Sequence[str], class_map: ClassMap, where: object
) -> tuple[dict[str, str | None], list[str]]:
    """The class for each name in `counts`, or None for one to leave out, and remarks on those.

    A class of BDD100K or KITTI that the labels lack is left out. Any other unknown name is more likely a mistake.
    """
    targets = {name: resolve(name, classes, class_map, kitti=True) for name in counts.index}
    names = {name: None if target.ignore else target.label for name, target in targets.items()}
    left_out = sorted(name for name, label in names.items() if label is None)
    mapped = {class_key(name) for name in class_map}
    unknown = [name for name in left_out if not is_street_class(name) and class_key(name) not in mapped]
    if unknown or (left_out and len(left_out) == len(names)):
        raise UqdetError(
            f"{where} has classes that the labels do not: {', '.join((unknown or left_out)[:8])}. The labels have "
            f"{', '.join(classes[:12])}. Rename or remove those detections, or map their classes."
        )
    listed = ", ".join(f"{name} ({counts[name]:,})" for name in left_out)
    return names, [f"detections of classes that the labels lack are left out: {listed}."] if left_out else []


def check_sizes(frames: pd.DataFrame, labels: Labels, where: object) -> None:
    """Both tables bear the labels' image names."""
    labelled = labels.frames.reindex(columns=["image", "width", "height"])
    both = frames.merge(labelled, on="image", suffixes=("", "_labelled"))
    differs = both[
        ((both["width"] - both["width_labelled"]).abs() > 1) | ((both["height"] - both["height_labelled"]).abs() > 1)
    ]
    for frame in differs.head(1).itertuples():
        raise UqdetError(
            f"{where}: {frame.image} is {frame.width:g}x{frame.height:g} here and {frame.width_labelled:g}x"
            f"{frame.height_labelled:g} in the labels. Predict on the images that were labelled."
        )
