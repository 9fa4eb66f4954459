"""The list of all frames that an audit is about, and aligning a detector's results to it."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from uqdet.core.errors import UqdetError, log_remarks
from uqdet.io.images.source import SingleFile, open_source
from uqdet.io.names import folder_of
from uqdet.io.text import read_text
from uqdet.stats.sequences import natural_order
from uqdet.tables.detections import Detections
from uqdet.tables.names import id_of, identifier, is_image, renamed, respelled


def holds_images(path: Path) -> bool:
    return not isinstance(open_source(path), SingleFile)


def listed_frames(path: Path | None, found: Detections) -> tuple[list[str], dict[str, str]]:
    """The names of all frames in natural order, and the name of each image id if the list is a COCO file."""
    ids: dict[str, str] = {}
    if path is None:
        if found.provenance.origin.listing != "every":
            raise UqdetError(
                f"{found.source} may lack the frames without detections, in which every object is missed. Give "
                "--all-frames: a text file with the name of every frame, or a folder or zip of the images."
            )
        names = found.frames["image"].tolist()
    elif holds_images(path):
        names = [name for name in open_source(path).names() if is_image(name)]
    else:
        source = open_source(path)
        text = read_text(source, source.names()[0])
        ids = _coco_images(text, path) if text.lstrip().startswith("{") else {}
        names = list(ids.values()) or [line.strip() for line in text.splitlines() if line.strip()]
    if not names:
        raise UqdetError(f"--all-frames: {path or found.source} holds no frame. Give the frames that the detector saw.")
    names = list(dict.fromkeys(names))
    return [names[index] for index in natural_order(names)], ids


def on_frames(found: Detections, names: list[str], ids: dict[str, str]) -> Detections:
    """Give the results exactly these frames, under these names. A frame that they lack has no detection."""
    origin, own = found.provenance.origin, found.frames["image"].tolist()
    by_id = origin.image_ids and not ids and all(name.isdecimal() for name in names)
    stated = {name: ids[id_of(name)] for name in own if id_of(name) in ids} if origin.image_ids else {}
    spelled, known = respelled((name for name in own if name not in stated), names) | stated, set(names)
    if unknown := [name for name in own if spelled[name] not in known]:
        advice = "List the ids, or give a COCO file that has `images`" if origin.image_ids else "List all its frames"
        raise UqdetError(
            f"{found.source}: {len(unknown):,} of its {len(own):,} frames are not in --all-frames, such as "
            f"{unknown[0]:.80} (the list has names like {names[0]:.80}). {advice}."
        )
    if origin.image_ids and own and not by_id and not ids:
        log_remarks([f"{found.source}: image_id is read as the number in a frame's name, as for {spelled[own[0]]}."])
    # Where the results show that the detector did not see a frame, its objects are not misses.
    seen = set(spelled.values())
    videos = set(map(folder_of, seen))
    unseen = [name for name in names if name not in seen]
    if origin.listing == "videos":
        unseen = [name for name in unseen if folder_of(name) not in videos]
    if unseen and origin.listing in ("every", "videos"):
        raise UqdetError(
            f"{found.source}: the detector did not see {len(unseen):,} frames of --all-frames, such as "
            f"{unseen[0]:.80}. List only the frames that it saw."
        )
    frames = found.frames.assign(image=renamed(found.frames["image"], spelled)).drop_duplicates("image")
    frames = frames.set_index("image").reindex(pd.Index(names, dtype="str", name="image")).reset_index()
    origin = origin.model_copy(update={"listing": "every", "image_ids": by_id})
    rows = found.rows.assign(image=renamed(found.rows["image"], spelled))
    return replace(found, rows=rows, frames=frames, provenance=found.provenance.model_copy(update={"origin": origin}))


def _coco_images(text: str, path: Path) -> dict[str, str]:
    try:
        images = json.loads(text)["images"]
        return {id_of(each["id"]): identifier(each["file_name"], "file_name") for each in images}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UqdetError(
            f"--all-frames: {path} is no COCO file whose `images` each have an `id` and a `file_name`. Give such a "
            "file, or a text file with one name on each line."
        ) from None
