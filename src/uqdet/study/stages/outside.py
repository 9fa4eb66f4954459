"""Which frames of a split a detector from outside the study may be scored on: those that it was not trained on."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.variants import Variant
from uqdet.io.images.source import SingleFile, local_path, open_source
from uqdet.io.jsonfile import JsonFile
from uqdet.io.names import frames_by_name, part_of
from uqdet.io.text import read_text
from uqdet.models.recipe import read_outside, read_recipe
from uqdet.study.stages.paths import PREPARED
from uqdet.tables.labels import Labels, load_labels
from uqdet.tables.names import is_image
from uqdet.tables.provenance import Coverage

_NONE = "none"
_AROUND_A_NAME = " \t\"',;"
"""What a spreadsheet or a shell adds to a line."""

Scored = dict[str, tuple[Labels, Coverage]]
"""By split, the frames that a detector is scored on, and what to say beside its figures."""


def training_list(variant: Variant) -> Path | None:
    """The file or folder that `trained_on` names."""
    return None if variant.trained_on in (None, _NONE) else local_path(str(variant.trained_on))


def scored_frames(model_file: Path, splits: Mapping[str, Labels]) -> Scored:
    """`unseen_frames` for any model file. An ensemble has seen what any of its members has."""
    recipe, scored = read_recipe(model_file), {split: (labels, Coverage()) for split, labels in splits.items()}
    for outside in filter(None, map(read_outside, recipe.files(model_file) if recipe else [model_file])):
        left = {split: labels for split, (labels, _) in scored.items()}
        for split, (labels, own) in unseen_frames(outside.variant, left).items():
            _, so_far = scored[split]
            whole = Coverage(
                skipped=so_far.skipped or own.skipped,
                remarks=tuple(dict.fromkeys([*so_far.remarks, *own.remarks])),
                maybe_trained_on=min(max(so_far.maybe_trained_on, own.maybe_trained_on), len(labels.frames)),
            )
            scored[split] = labels, whole
    return scored


def unseen_frames(variant: Variant, splits: Mapping[str, Labels]) -> Scored:
    """The splits without the detector's training frames."""
    if variant.trained_on == _NONE:
        return {split: (own, Coverage()) for split, own in splits.items()}
    if (path := training_list(variant)) is None:
        return {split: (own, Coverage(maybe_trained_on=count_not_held_out(own))) for split, own in splits.items()}
    trained = _training_frames(_names_in(path), splits)
    return {split: _without(trained[split], path, split, own) for split, own in splits.items()}


def _without(trained: set[str], path: Path, split: str, labels: Labels) -> tuple[Labels, Coverage]:
    if labels.frames.empty:
        return labels, Coverage()
    if not trained:
        # It may be in a form that was misread, so it must not clear the detector.
        remark = f"{path.name} names no labelled frame. If the detector saw none of them, give `trained_on: none`"
        remarks = (remark,) if split == "test" else ()
        return labels, Coverage(remarks=remarks, maybe_trained_on=count_not_held_out(labels))
    count, unseen = len(labels.frames), labels.select(set(labels.frames["image"]) - trained)
    if unseen.frames.empty:
        return unseen, Coverage(skipped=f"{path.name} names all {count:,} {split} frames as its training frames")
    if seen := count - len(unseen.frames):
        remark = f"{seen:,} of the {count:,} {split} frames are left out, as it was trained on them"
        return unseen, Coverage(remarks=(remark,))
    return labels, Coverage()


def log_coverage(name: str, coverages: Iterable[Coverage]) -> None:
    """Warn of the splits and frames that the variant `name` is not scored on."""
    log_remarks(f"{name}: {line}." for each in coverages for line in (each.skipped, *each.remarks) if line)


def count_not_held_out(labels: Labels) -> int:
    """How many frames an outside detector may have seen: those of the main data set outside its val and test parts."""
    return int((~labels.frames["part"].isin(["val", "test"]) & (labels.frames["source"] == "main")).sum())


def _training_frames(names: Sequence[str], splits: Mapping[str, Labels]) -> dict[str, set[str]]:
    """For each split, the labelled frames with these names or ids.

    A name is looked up among all frames of the main data set. In the split alone, train/0001 would pass for val/0001.
    """
    prepared = load_labels(PREPARED / "labels.parquet")
    main = prepared.select(prepared.frames.loc[prepared.frames["source"] == "main", "image"])
    found = [*frames_by_name(names, main.short_names).values(), *(main.image_ids.get(name, ()) for name in names)]
    trained = dict.fromkeys(splits, set[str]().union(*found))
    for split, labels in splits.items():
        if (labels.frames["source"] != "main").any():
            own = frames_by_name([name for name in names if name not in main.image_ids], labels.short_names)
            trained[split] = trained[split].union(*own.values())
    return trained


def _names_in(path: Path) -> list[str]:
    """The images in a folder, a zip or COCO labels, or the lines of a text file."""
    source = open_source(path)
    if not isinstance(source, SingleFile):
        names = [f"{path.name}/{name}" for name in source.names() if is_image(name)]
    elif source.name.lower().endswith(".json"):
        images = (each for each in JsonFile(source, source.name).items("images") if isinstance(each, dict))
        names = [f"{part_of(source.name)}/{each['file_name']}" for each in images if "file_name" in each]
    else:
        lines = (line.strip(_AROUND_A_NAME) for line in read_text(source, source.name).splitlines())
        names = [line.replace("\\", "/") for line in lines if line]
    if not names:
        raise UqdetError(
            f"trained_on: {path} names no image. Give a text file with a name on each line, COCO labels, a folder of "
            "images, or none."
        )
    return names
