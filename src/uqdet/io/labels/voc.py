"""Pascal VOC's annotations: one XML file per image."""

from xml.etree import ElementTree

from uqdet.core.errors import UqdetError
from uqdet.io.images.source import Source, read_bytes
from uqdet.io.labels.classes import is_flagged
from uqdet.io.labels.geometry import around_rotated
from uqdet.io.labels.raw import RawLabels
from uqdet.io.labels.textlabels import listed_parts
from uqdet.io.names import NameIndex, folder_of, part_within
from uqdet.io.text import at, flag, number
from uqdet.tables.names import identifier, steps, suffix_of


def parse_xml(source: Source, name: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_bytes(source, name))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UqdetError(
            f"{source.describe(name)} is not valid XML ({error}). Correct it, and save it as UTF-8."
        ) from None


def read_voc(source: Source, names: list[str], raw: RawLabels) -> None:
    files = {name[: -len(".xml")]: name for name in names if name.lower().endswith(".xml")}
    # The devkit's other tasks have lists with the same names.
    lists = [name for name in names if "ImageSets/Main/" in name] or names
    parts = listed_parts(source, lists, NameIndex(files), raw) if files else {}
    for image, name in files.items():
        if parts and image not in parts:
            raw.tally.add("frames", "left out, in no list of train, val or test images", example=name)
        elif (root := parse_xml(source, name)).tag != "annotation":
            raw.tally.add("files", "not read, XML that is no VOC annotation", example=name)
        else:
            _read_frame(source, name, root, parts.get(image) or part_within(source.path, folder_of(name)), raw)


def _read_frame(source: Source, name: str, root: ElementTree.Element, part: str, raw: RawLabels) -> None:
    # The devkit goes by the XML file's name. `filename` is often left over from before the files were renamed.
    image, stated = name[: -len(".xml")], root.findtext("filename", "")
    if steps(stated)[-1] == steps(image)[-1] and not suffix_of(image):
        image += suffix_of(stated)
    with at(source.describe(name)):
        width, height = (number(root.findtext(f"size/{side}") or 0, side) for side in ("width", "height"))
    frame = raw.add_frame(image, part, name, size=(width, height) if min(width, height) > 0 else None)
    for count, item in enumerate(root.findall("object"), start=1):
        try:
            x1, y1, x2, y2 = (number(item.findtext(f"bndbox/{key}"), key) for key in ("xmin", "ymin", "xmax", "ymax"))
            rotation = item.findtext("attributes/attribute[name='rotation']/value")
            raw.add_box(
                frame,
                identifier(item.findtext("name"), "name"),
                # VOC counts pixels from 1, and a box includes its last one.
                around_rotated((x1 - 1, y1 - 1, x2, y2), rotation),
                ignore=bool(flag(item.findtext("difficult"), "difficult"))
                or is_flagged({tag.tag: tag.text for tag in item}),
                occluded={"0": False, "1": True}.get(item.findtext("occluded", "").strip()),
                entry=count,
            )
        except ValueError as error:
            raw.add_odd(f"{source.describe(name)}, object {count}", error)
