"""Exporting frames for people to label, in the formats of CVAT and Label Studio."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from uqdet.api.pictures import FramePictures
from uqdet.core.boxes import CORNERS
from uqdet.core.files import write_bytes, write_json, write_text
from uqdet.core.progress import counted
from uqdet.io.images.source import read_bytes
from uqdet.io.labels.cvat import cvat_annotations, cvat_labels
from uqdet.io.labels.labelstudio import label_studio_config, label_studio_task
from uqdet.tables.labels import Labels
from uqdet.tables.names import steps, suffix_of


def export_frames(
    folder: Path,
    names: Sequence[str],
    classes: Sequence[str],
    images: str | Path | None,
    boxes: pd.DataFrame | None = None,
    labels: Labels | None = None,
) -> list[str]:
    """Write `cvat/` and `label-studio/` into `folder`, and return remarks.

    `boxes`, with `image`, `label` and corners, are what the labellers start from. `labels` tell namesakes apart.
    """
    pictures = None if images is None else FramePictures(images, names, labels)
    found = pictures.files if pictures else {}
    # Named as the frames are, so that the labels come back under those names.
    files = {name: "/".join(steps(name)) + (suffix_of(found.get(name, name)) or ".jpg") for name in names}
    sizes: dict[str, tuple[float, float] | None] = dict.fromkeys(files.values())
    write_json(folder / "cvat/labels.json", cvat_labels(classes))
    if pictures:
        with zipfile.ZipFile(folder / "cvat/images.zip", "w") as archive:
            for name, file in counted(found.items(), "exporting frames", "frame"):
                content, sizes[files[name]] = read_bytes(pictures.images.source, file), pictures.images.size_of(file)
                archive.writestr(zipfile.ZipInfo(files[name]), content)
                write_bytes(folder / "label-studio/images" / files[name], content)
    drawn = pd.DataFrame(columns=["image", "label", *CORNERS]) if boxes is None else boxes
    drawn = drawn.assign(image=drawn["image"].map(files))
    if boxes is not None:
        present = {files[name]: sizes[files[name]] for name in found} or sizes  # CVAT refuses a frame that it lacks
        write_bytes(folder / "cvat/annotations.xml", cvat_annotations(present, drawn))
    tasks = [label_studio_task(file, size, classes, drawn[drawn["image"] == file]) for file, size in sizes.items()]
    write_json(folder / "label-studio/tasks.json", tasks)
    write_text(folder / "label-studio/config.xml", label_studio_config(classes))
    return pictures.remarks if pictures else ["the export for CVAT and Label Studio has no images. Give --images."]
