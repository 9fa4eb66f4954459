"""Labels joined to their images, with every image decoded once so that training meets no bad file."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.core.progress import step
from uqdet.datasets.splits import without_unused_part
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.reader import decode
from uqdet.io.images.source import read_bytes
from uqdet.io.labels.classes import ClassMap
from uqdet.io.labels.geometry import within_frames
from uqdet.io.labels.raw import Tally
from uqdet.io.labels.read import to_labels
from uqdet.io.labels.scan import open_labels, scan
from uqdet.tables.labels import Labels
from uqdet.tables.names import as_text


def prepare(
    path: Path, images: ImageFiles, classes: Sequence[str], class_map: ClassMap, source: str = "main"
) -> tuple[Labels, Tally]:
    """Join labels to their images. Returns the usable frames, and a tally of what was left out.

    The frames get the columns `width`, `height`, `source`, `file` and `checksum`.
    """
    raw = scan(open_labels(path), images)
    labels, tally = to_labels(raw, classes, class_map, path), raw.tally
    if raw.leak:
        raise UqdetError(f"{raw.leak}, so a model would be tested on what it was trained on. Keep it in one part.")
    if labels.boxes["ignore"].all():
        raise UqdetError(f"{path} has no box of any class in data.classes. Give object detection labels.")
    if source == "main":
        labels = without_unused_part(labels, tally)
        tally.totals = {"frames": len(labels.frames), "boxes": len(labels.boxes)}

    wanted = set(labels.frames["image"])
    entries = {frame.image: frame for frame in reversed(raw.frames) if frame.image in wanted}
    files = {image: images.find(frame.path, frame.part) for image, frame in entries.items()}
    overhang = raw.overhang
    del raw, entries
    frames = labels.frames.assign(source=source, file=as_text(files[name] for name in labels.frames["image"]))
    unlabelled = sorted(set(images.names) - set(files.values()))
    tally.add("files", "not used, an image of no frame in use", len(unlabelled), min(unlabelled, default=""))
    frames = _leave_out(frames, frames["file"].isna(), frames["image"], "no such image", tally)
    frames = frames.assign(checksum=pd.array([images.checksums[file] for file in frames["file"]], "str"))
    frames = _with_sizes(frames, images, tally)
    frames = _without_leaks(frames, tally, path)
    labels = replace(labels.select(frames["image"]), frames=frames.reset_index(drop=True))
    return within_frames(labels, tally, clip=True, overhang=overhang), tally


def combine(main: Labels, shifted: Labels) -> Labels:
    """Both data sets in one table. Where names clash, the second one's start with `shifted/`."""
    copies = shifted.frames.merge(main.frames[main.frames["part"] != "val"], on="checksum")
    if len(copies):
        raise UqdetError(
            f"data.shifted.images: {copies['file_x'].iloc[0]} is the same image as {copies['file_y'].iloc[0]} of "
            "data.images, so a model would be tested on what it was trained on. Keep it in one data set."
        )
    first, second = (each.frames.assign(short_name=as_text(each.short_names.values())) for each in (main, shifted))
    prefix = {name: "shifted/" if second[name].isin(first[name]).any() else "" for name in ("image", "short_name")}
    frames = [first, second.assign(**{name: start + second[name] for name, start in prefix.items()})]
    boxes = [main.boxes, shifted.boxes.assign(image=prefix["image"] + shifted.boxes["image"])]
    return replace(main, frames=pd.concat(frames, ignore_index=True), boxes=pd.concat(boxes, ignore_index=True))


def _with_sizes(frames: pd.DataFrame, images: ImageFiles, tally: Tally) -> pd.DataFrame:
    def size_or_problem(file: str, content: bytes | str) -> tuple[int, int, str]:
        try:
            if isinstance(content, str):
                return 0, 0, content
            height, width, _ = decode(content, file).shape
        except UqdetError as error:
            return 0, 0, str(error)
        return width, height, ""

    def content_or_problem(file: str) -> bytes | str:
        try:
            return read_bytes(images.source, file)
        except (UqdetError, OSError) as error:
            return f"{file} cannot be read: {str(error).replace(str(images.source.path), '')}"

    rows: list[tuple[int, int, str]] = []
    threads = min(8, os.cpu_count() or 1)
    files = list(frames["file"])
    with ThreadPoolExecutor(threads) as pool, step("reading images", "image", total=len(files)) as done:
        for start in range(0, len(files), 8 * threads):
            batch = files[start : start + 8 * threads]
            rows += pool.map(size_or_problem, batch, map(content_or_problem, batch))
            done.add(len(batch))
    seen = pd.DataFrame(rows, columns=["width", "height", "problem"], index=frames.index)
    broken = seen["problem"] != ""
    differs = (frames[["width", "height"]] - seen[["width", "height"]]).abs().gt(1).any(axis=1) & ~broken
    frames = frames.assign(width=seen["width"].astype(int), height=seen["height"].astype(int))
    frames = _leave_out(frames, broken, seen["problem"], "the image is corrupt", tally)
    reason = "the image, turned as its EXIF tag says, is not of the size that the labels state"
    return _leave_out(frames, differs[frames.index], frames["file"], reason, tally)


def _without_leaks(frames: pd.DataFrame, tally: Tally, where: Path) -> pd.DataFrame:
    """Keep an image that has several names once, on the held-out side. A frame that is listed twice is refused."""
    twins = frames[frames.duplicated("checksum", keep=False)]
    twins = twins.assign(name=[image.rpartition("/")[2] for image in twins["image"]])
    for _, same in twins[twins.duplicated(["checksum", "name"], keep=False)].groupby(["checksum", "name"]):
        if same["part"].nunique() > 1 or same["file"].nunique() < len(same):
            first, second = same.sort_values("part").iloc[[0, -1]].itertuples()
            raise UqdetError(
                f"{where}: the image {first.file} is both the frame {first.image} ({first.part or 'no part'}) and "
                f"{second.image} ({second.part or 'no part'}). Keep each frame once, in one part."
            )
    is_held_out = frames["part"].isin(["val", "test"])
    if is_held_out.any() and not is_held_out.all():
        leaks = frames["checksum"].isin(frames.loc[is_held_out, "checksum"]) & ~is_held_out
    else:  # the parts are yet to be drawn
        by_name = frames.sort_values("short_name" if "short_name" in frames else "image")
        leaks = by_name.duplicated("checksum")[frames.index]
    return _leave_out(frames, leaks, frames["file"], "a copy of an image that may be tested on", tally)


def _leave_out(frames: pd.DataFrame, which: pd.Series, examples: pd.Series, reason: str, tally: Tally) -> pd.DataFrame:
    if which.any():
        tally.add("frames", f"left out, {reason}", which.sum(), examples[which].iloc[0], fault=True)
    return frames[~which]
