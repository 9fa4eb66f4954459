"""Which frames of a split a detector from outside the study may be scored on."""

from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.variants import Variant
from uqdet.io.images.source import local_path
from uqdet.io.names import NameIndex, folder_of, part_of
from uqdet.models.recipe import read_outside, read_recipe
from uqdet.tables.labels import Labels
from uqdet.tables.names import id_of
from uqdet.tables.provenance import Coverage

_NONE = "none"


def training_list(variant: Variant) -> Path | None:
    """The file that `trained_on` names."""
    return None if variant.trained_on in (None, _NONE) else local_path(str(variant.trained_on))


def files_of(variant: Variant) -> list[Path]:
    """Its results, and the list of its training frames."""
    return list(filter(None, [*map(local_path, variant.results_files), training_list(variant)]))


def unseen_frames(variant: Variant, split: str, labels: Labels) -> tuple[Labels, Coverage]:
    """The split without the detector's training frames.

    If those are not named, any frame may be one, unless the data set itself holds it out or it is of another data set.
    """
    frames = labels.frames
    if variant.trained_on is None:
        is_open = ~frames["part"].isin(["val", "test"]) & (frames["source"] == "main")
        return labels, Coverage(maybe_trained_on=int(is_open.sum()))
    path = training_list(variant)
    if not (seen := set() if path is None else named_frames(path, labels)):
        return labels, Coverage()
    unseen = labels.select(set(frames["image"]) - seen)
    if unseen.frames.empty:
        return unseen, Coverage(skipped=f"it was trained on all {len(frames):,} {split} frames")
    remark = f"{len(seen):,} of the {len(frames):,} {split} frames are left out, as it was trained on them"
    return unseen, Coverage(remarks=(remark,))


def scored_frames(model_file: Path, split: str, labels: Labels) -> tuple[Labels, Coverage]:
    """`unseen_frames` of any model. An ensemble has seen what any of its members has."""
    recipe, whole = read_recipe(model_file), Coverage()
    for outside in filter(None, map(read_outside, recipe.files(model_file) if recipe else [model_file])):
        labels, own = unseen_frames(outside.variant, split, labels)
        whole = Coverage(
            skipped=whole.skipped or own.skipped,
            remarks=(*whole.remarks, *own.remarks),
            maybe_trained_on=min(max(whole.maybe_trained_on, own.maybe_trained_on), len(labels.frames)),
        )
    return labels, whole


def named_frames(path: Path, labels: Labels) -> set[str]:
    """The frames that a text file lists, one on a line: by name, with or without folders, or else by the labels' id."""
    try:
        lines = list(filter(None, map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())))
    except (OSError, UnicodeDecodeError):
        lines = []
    if not lines or lines[0].startswith(("{", "[", "<")):
        raise UqdetError(f"trained_on: {path} is no list of frames. Give a text file with one name a line, or none.")
    index = NameIndex(labels.frames["image"])
    found: set[str] = set()
    for line in lines:
        part = part_of(folder_of(line.replace("\\", "/")))
        # A data set may number each part's frames from 1: train/0001.jpg is not val/0001.jpg.
        found.update(name for name in index.find(line) if not part or part_of(folder_of(name)) in ("", part))
        found.update(labels.image_ids.get(id_of(line), ()))
    return found.intersection(labels.frames["image"])
