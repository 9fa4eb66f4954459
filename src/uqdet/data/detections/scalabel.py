"""Predictions as Scalabel frames, the format of BDD100K."""

import json
from array import array

from uqdet.core.errors import UqdetError
from uqdet.core.seeds import stable_seed
from uqdet.data.detections.jsonrows import JsonRows
from uqdet.data.detections.raw import RawDetections, box_family, frames_named
from uqdet.data.jsonfile import JsonFile
from uqdet.data.labels import scalabel
from uqdet.data.names import steps
from uqdet.data.text import at, identifier, mapping


def read_scalabel(file: JsonFile) -> RawDetections:
    """A frame that is listed twice alike is read once."""
    rows, images, positions, boxless = JsonRows(), [], array("i"), 0
    seen: dict[tuple[str, ...], int] = {}
    for image, _, objects in scalabel.frames_of(file):
        content = stable_seed(json.dumps(objects, sort_keys=True))
        if steps(image) in seen:
            if seen[steps(image)] != content:
                raise UqdetError(f"{file.where}: the frame {image} appears twice, differently. Join the two entries.")
            continue
        seen[steps(image)] = content
        images.append(image)
        for count, entry in enumerate(objects, start=1):
            with at(f"{file.where}, frame {image}, object {count}"):
                item = mapping(entry, "the object")
                if item.get("box2d") is None:
                    boxless += 1
                    continue
                rows.add(image, identifier(item.get("category"), "category"), scalabel.corners_of(item), item)
                positions.append(count)
    with at(file.where):
        family = box_family(rows.families)
    where, image_of_row = file.where, rows.images  # so that `place` does not keep the parsed file alive
    return RawDetections(
        rows.table(),
        frames_named(images),
        where,
        lambda row: f"{where}, frame {image_of_row[row]}, object {positions[row]}",
        "inclusive",
        family,
        remarks=(f"objects without box2d are left out: {boxless:,}.",) if boxless else (),
    )
