"""Results with a file per video: whether the labels have those videos, and which of their frames count."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.io.checks.evidence import Pairs, confident, outweighs
from uqdet.io.checks.images import with_sizes_of
from uqdet.io.names import folder_of
from uqdet.io.results.boxformats import corner_array
from uqdet.io.results.raw import RawDetections
from uqdet.io.tracking import frame_name
from uqdet.tables.labels import Labels
from uqdet.tables.names import is_among, renamed, video_steps

_EMPTY_END_SHARE, _EMPTY_END_FRAMES = 0.2, 30
"""How far a video may go on after its last box. Results that go further are of frames that nobody labelled."""
_UNDETECTED_SHARE = 0.4
_PAIRS = 30_000
_GAIN = 0.05
"""Of IoU. Objects move little from one frame to the next."""


def unknown_videos(raw: RawDetections, labels: Labels) -> list[str]:
    """The videos of the results that the labels lack. Frames are numbered alike in all, so their names cannot tell."""
    if raw.origin.listing != "videos":
        return []
    own, known = set(_videos(raw.frames["image"])), set(_videos(labels.frames["image"]))
    # One file may have any name for one labelled video, but MOT17-04 is not MOT17-02.
    if len(own) == len(known) == 1 and len({re.sub(r"\d+", "0", name) for name in own | known}) == 2:
        return []
    return sorted(own - known)


def _require_known_videos(raw: RawDetections, labels: Labels) -> None:
    if unknown := unknown_videos(raw, labels):
        known = ", ".join(sorted(set(_videos(labels.frames["image"])))[:3]) or "one without a name"
        raise UqdetError(
            f"{raw.where}: the labels lack its video {unknown[0]}; they have videos such as {known}. Name each file "
            "after its video, and give the labels of these videos."
        )


def fitted_to_videos(labels: Labels, results: Sequence[RawDetections]) -> Labels:
    """Refuse unknown videos. To one of unstated length, add the frames after its last box that results name."""
    for raw in results:
        _require_known_videos(raw, labels)
    if not labels.open_ended:
        return labels
    named: dict[str, int] = {}
    for image in {image for raw in results for image in raw.frames["image"].tolist()}:
        *folders, name = video_steps(image)
        if folders and name.isdecimal():
            named[folders[-1]] = max(named.get(folders[-1], 0), int(name))
    parts, videos = [labels.frames], labels.frames["image"].map(folder_of)
    for video in sorted(labels.open_ended):
        own = labels.frames[videos == video]
        if own.empty:
            continue
        last = int(own["image"].iloc[-1].rpartition("/")[2])
        # A lone file may have another name than the lone video.
        seen = max(named.values(), default=0) if len(own) == len(videos) else named.get(video.rpartition("/")[2], 0)
        if 0 < seen - last <= max(_EMPTY_END_SHARE * len(own), _EMPTY_END_FRAMES):
            names = [frame_name(video, number) for number in range(last + 1, seen + 1)]
            columns = dict.fromkeys(own.filter(["image", "short_name"]), names)
            parts.append(own.iloc[[-1] * len(names)].assign(**columns))
    return replace(labels, frames=pd.concat(parts).sort_values("image", ignore_index=True))


def on_whole_videos(raw: RawDetections, labels: Labels) -> RawDetections:
    """List every frame of each video that has a file of results as seen, and no other.

    `raw` must have the labels' image names.
    """
    if raw.origin.listing != "videos":
        return raw
    images = labels.frames["image"]
    videos = images.map(folder_of)
    is_seen = videos.isin({folder_of(image) for image in raw.frames["image"].tolist()})
    frames = raw.frames.set_index("image").reindex(images[is_seen]).reset_index()
    raw = replace(raw, frames=with_sizes_of(labels, frames, raw.where)).with_origin(listing="every")
    with_objects = images[is_seen & is_among(images, labels.boxes.loc[~labels.boxes["ignore"], "image"])]
    if (undetected := (~is_among(with_objects, raw.rows["image"])).sum()) > _UNDETECTED_SHARE * len(with_objects):
        raw = raw.remarking(
            f"{undetected:,} of {len(with_objects):,} frames with objects have no line in it; their objects are "
            "missed. If the detector skipped frames, select those that it saw with `Detections.select`."
        )
    if is_seen.all():
        return raw
    absent = videos[~is_seen].unique()
    return raw.remarking(
        f"{len(absent):,} of {videos.nunique():,} labelled videos have no file in it, such as {absent[0]}, and are "
        "left out."
    )


def require_same_first_frame(raw: RawDetections, labels: Labels) -> None:
    """Refuse results that count frames from 1 where the labels count from 0. `raw` has been aligned with them."""
    images = labels.frames["image"].sort_values()
    before = images.groupby(images.map(folder_of)).shift()
    if raw.rows.empty or is_among(images[before.isna()], raw.rows["image"]).any():
        return
    rows = confident(raw.rows, labels, _PAIRS)
    earlier = renamed(rows["image"], dict(zip(images, before, strict=True)))
    as_read, moved = (Pairs(names, labels).meet(corner_array(rows)) for names in (rows["image"], earlier))
    wins, losses = (
        (one.iou > other.iou + _GAIN) & (one.object >= 0) for one, other in ((moved, as_read), (as_read, moved))
    )
    if outweighs(int(wins.sum()), int(losses.sum())) and wins.sum() >= 0.1 * (moved.object >= 0).sum():
        raise UqdetError(
            f"{raw.where}: no video has a line for its first frame, and {wins.sum():,} boxes fit the frame before "
            f"their own better, against {losses.sum():,}. Take 1 off every frame's number, so that they count as in "
            "the labels."
        )


def _videos(images: pd.Series) -> list[str]:
    """The names of the folders that hold these frames. "" for frames without one."""
    folders = {folder_of(image) for image in images.tolist()}
    return [("", *video_steps(f"{folder}/frame"))[-2] for folder in folders]
