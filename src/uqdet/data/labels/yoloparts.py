"""Which images a YOLO data set's config puts in each part."""

import os
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.data.labels.raw import RawLabels
from uqdet.data.labels.textlabels import listed_images, listed_parts, parts_by_image
from uqdet.data.labels.yoloconfig import YoloConfig, places_of
from uqdet.data.names import NameIndex, folder_of, part_of, steps
from uqdet.images.source import Source


def parts_of(source: Source, names: list[str], config: YoloConfig, images: list[str], raw: RawLabels) -> dict[str, str]:
    """The part of each listed image. Empty where nothing is listed, or the entries fit no image."""
    index = NameIndex(images)
    if not config.parts:
        return listed_parts(source, names, index, raw)
    texts = [name for name in names if name.lower().endswith(".txt")]
    members: dict[str, set[str]] = {}
    for part, entries in config.parts.items():
        members[part] = set()
        for entry in entries:
            if not entry.lower().endswith(".txt"):
                folder = _locate(entry, source, config, {above for image in images for above in _folders(image)})
                members[part].update(image for image in images if folder in _folders(image))
            elif listing := _locate(entry, source, config, set(texts)):
                members[part].update(listed_images(source, listing, index))
    if not any(members.values()):
        return {}
    # Where one part's entry fits nothing, the folders' own names fill that part.
    free = set(images).difference(*members.values())
    for part in ("train", "val"):
        if members.get(part) == set():
            members[part] = {image for image in free if part_of(folder_of(image)) == part}
    return parts_by_image(members, source.describe(config.name), raw)


def _locate(entry: str, source: Source, config: YoloConfig, known: set[str]) -> str | None:
    """The one of `known` that an entry means. Paths often fit another machine but for their end."""
    top = source.path.absolute()
    for place in places_of(entry, config):
        if (name := Path(os.path.relpath(top / place, top)).as_posix()) in known:
            return name
    path = steps(f"{config.root}/{entry}")
    for start in range(len(path)):
        ending = "/".join(path[start:])
        found = [ending] if ending in known else sorted(name for name in known if name.endswith(f"/{ending}"))
        if ending == "images" and len(steps(entry)) > 1 and found != ["images"]:
            return None  # every part has such a folder
        if len(found) > 1:
            raise UqdetError(
                f"{source.describe(config.name)}: {entry} may be {found[0]} or {found[1]}. "
                "Set `path` to the data set's folder."
            )
        if found:
            return found[0]
    return None


def _folders(image: str) -> list[str]:
    """`a/b/c.jpg` gives `.`, `a` and `a/b`."""
    path = image.split("/")
    return ["/".join(path[:end]) or "." for end in range(len(path))]
