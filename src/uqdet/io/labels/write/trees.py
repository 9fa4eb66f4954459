"""Edits to labels in JSON and XML: COCO, Scalabel and Pascal VOC."""

import json
import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from uqdet.io.labels.write.edit import Edit
from uqdet.tables.names import id_of, identifier

_VOC_SIDES = ("xmin", "ymin", "xmax", "ymax")


def edit_coco(content: bytes, edits: Sequence[Edit], category_ids: dict[str, set[str]]) -> bytes:
    whole = json.loads(content)
    boxes = whole["annotations"] = whole.get("annotations") or []
    images = {id_of(image["id"]): image["id"] for image in whole["images"]}
    categories = whole["categories"] = whole.get("categories") or []
    items = [each for each in boxes if isinstance(each, dict)]
    next_id = _next_id(items)
    for edit in edits:
        if edit.entry is None:
            box = {"id": next_id, "image_id": images[str(edit.frame.coco_id)], "area": 0, "iscrowd": 0}
            boxes.append(box | ({"segmentation": []} if items and "segmentation" in items[0] else {}))
            next_id += 1
        box = boxes[-1 if edit.entry is None else edit.entry - 1]
        if edit.category is not None:
            # Roboflow's root category is no class, and so is not in `category_ids`.
            own = [each for each in categories if edit.category in category_ids.get(id_of(each["id"]), ())]
            exact = [each for each in own if identifier(each["name"], "name") == edit.category]
            if not own:
                raise ValueError(f"it has no category {edit.category}")
            box["category_id"] = (exact or own)[0]["id"]
        if edit.corners is not None:
            x1, y1, x2, y2 = edit.corners
            box["bbox"] = [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)]
            if "area" in box and not box.get("segmentation"):  # else it is the mask's, which stays
                box["area"] = round((x2 - x1) * (y2 - y1), 2)
            if isinstance(box.get("attributes"), dict) and box["attributes"].get("rotation"):
                box["attributes"]["rotation"] = 0.0
    removed = {edit.entry for edit in edits if edit.removes}
    whole["annotations"] = [box for entry, box in enumerate(boxes, start=1) if entry not in removed]
    return _dumped(whole, content)


def edit_scalabel(content: bytes, edits: Sequence[Edit]) -> bytes:
    whole = json.loads(content)
    if isinstance(whole, list):
        frames = whole
    else:
        frames = whole["frames"] if whole.get("frames") and "name" in whole["frames"][0] else [whole]
    holders = [(each["frames"][0], "objects") if each.get("frames") else (each, "labels") for each in frames]
    items = [box for holder, key in holders for box in holder.get(key) or [] if isinstance(box, dict)]
    next_id, has_text_ids = _next_id(items), any(isinstance(box.get("id"), str) for box in items)
    by_path: dict[str, list[Edit]] = {}
    for edit in edits:
        by_path.setdefault(edit.frame.path, []).append(edit)
    for frame, (holder, key) in zip(frames, holders, strict=True):
        name = identifier(frame["name"], "name")
        if not (own := by_path.get(f"{frame['videoName']}/{name}" if frame.get("videoName") else name)):
            continue
        boxes = holder.get(key) or []
        for edit in own:
            if edit.entry is None:
                boxes.append({"id": str(next_id) if has_text_ids else next_id, "attributes": {}})
                next_id += 1
            box = boxes[-1 if edit.entry is None else edit.entry - 1]
            if edit.category is not None:
                box["category"] = edit.category
            if edit.corners is not None:
                x1, y1, x2, y2 = edit.corners
                sides = {"x1": x1, "y1": y1, "x2": x2 - 1, "y2": y2 - 1}  # a box includes its last pixel
                box["box2d"] = box.get("box2d", {}) | {side: round(value, 2) for side, value in sides.items()}
        removed = {edit.entry for edit in own if edit.removes}
        holder[key] = [box for entry, box in enumerate(boxes, start=1) if entry not in removed]
    return _dumped(whole, content)


def _next_id(items: Sequence[dict[str, Any]]) -> int:
    return 1 + max((int(key) for item in items if (key := str(item.get("id"))).isdecimal()), default=0)


def _dumped(whole: object, original: bytes) -> bytes:
    """Write JSON indented and encoded as the original was, so that a diff shows only the edits."""
    start = original[:400].decode(encoding := json.detect_encoding(original), "ignore")
    indent = found[1] if (found := re.match(r"\s*[\[{]\r?\n([ \t]*)", start)) else None
    separators = None if indent is not None or '": ' in start else (",", ":")
    text = json.dumps(whole, indent=indent, separators=separators, ensure_ascii=original.isascii())
    text = text.replace("\n", "\r\n") if "\r\n" in start else text
    end = original[-16:].replace(b"\0", b"")
    return (text + end[len(end.rstrip()) :].decode()).encode(encoding, "backslashreplace")


def edit_voc(content: bytes, edits: Sequence[Edit]) -> bytes:
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True, insert_pis=True))
    root = ElementTree.fromstring(content, parser)
    objects = root.findall("object")
    for edit in edits:
        box = _new_object(root) if edit.entry is None else objects[edit.entry - 1]
        texts = {} if edit.category is None else {"name": edit.category}
        if edit.corners is not None:
            # Whole pixels, which most programs that read VOC need. They count from 1, and a box includes its last.
            x1, y1, x2, y2 = map(round, edit.corners)
            sides = (x1 + 1, y1 + 1, max(x2, x1 + 1), max(y2, y1 + 1))
            texts |= {f"bndbox/{side}": str(value) for side, value in zip(_VOC_SIDES, sides, strict=True)}
            texts["attributes/attribute[name='rotation']/value"] = "0.0"
        for path, text in texts.items():
            if (element := box.find(path)) is not None:
                element.text = text
        if edit.removes:
            root.remove(box)
    return _in_place_of_root(root, content)


def _in_place_of_root(root: ElementTree.Element, original: bytes) -> bytes:
    """Put the edited root back into the original's text.

    ElementTree drops what surrounds the root, such as a licence in a comment, and knows one kind of line end.
    """
    tag = re.escape(root.tag.encode())
    if not (
        around := re.fullmatch(rb"(?s)((?:<!--.*?-->|[^<]|<[?!][^-])*+)<%b\b.*</%b\s*>(.*)" % (tag, tag), original)
    ):
        return bytes(ElementTree.tostring(root, "utf-8"))  # as from UTF-16
    declared = re.search(rb"<\?xml[^>]*encoding\s*=\s*.([\w.-]+)", around[1])
    text = ElementTree.tostring(root, "unicode").replace("\n", "\r\n" if b"\r\n" in original else "\n")
    return around[1] + text.encode(declared[1].decode() if declared else "utf-8", "xmlcharrefreplace") + around[2]


def _new_object(root: ElementTree.Element) -> ElementTree.Element:
    sides = "".join(f"<{side}/>" for side in _VOC_SIDES)
    fields = "<name/><pose>Unspecified</pose><truncated>0</truncated><difficult>0</difficult>"
    box = ElementTree.fromstring(f"<object>{fields}<bndbox>{sides}</bndbox></object>")
    if indent := (root.text or "").partition("\n")[2]:
        ElementTree.indent(box, indent, level=1)
        root[-1].tail, box.tail = root.text, root[-1].tail
    root.append(box)
    return box
