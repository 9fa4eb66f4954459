"""What the four numbers of a box mean: their format, and their scale."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uqdet.core.boxes import paired_iou, side_lengths
from uqdet.core.errors import UqdetError
from uqdet.io.checks.evidence import Meeting, Pairs, confident
from uqdet.io.results.boxformats import (
    BOX_FORMATS,
    FRACTIONS,
    MISSCALED,
    OF_SQUARE,
    PIXELS,
    Scale,
    as_written,
    boxes_as,
    corner_array,
    sizes_of,
    to_corners,
    with_boxes_as,
)
from uqdet.io.results.options import BoxFormat, Stated
from uqdet.io.results.raw import RawDetections
from uqdet.io.results.validation import with_ordered_corners
from uqdet.tables.labels import Labels
from uqdet.tables.odd_rows import ODD_SHARE

_ALIKE = 0.6
_SPREAD = 0.04
"""Estimates this close, as a share, are the same. A smaller error of scale is left to the detector's account."""
_MAX_VOTES = 600
_PAIRS = 30_000
_MANY = 50
"""Among fewer objects, a weak detector cannot be told from luck."""


def likely_scales(boxes: np.ndarray, sizes: np.ndarray, pairs: Pairs) -> list[Scale]:
    """Estimate how the image was resized, once for each way of resizing. `sizes` is `(boxes, 2)`, NaN where unknown."""
    detection, target = pairs.indices()
    boxes, sizes, objects = boxes[detection], sizes[detection], pairs.boxes[target]
    scales = []
    if not np.isnan(sizes).any():
        long, short = sizes.max(axis=1, keepdims=True), sizes.min(axis=1, keepdims=True)
        if size := _vote(boxes, objects / np.tile(sizes, 2)):
            scales.append(Scale("stretch", *map(_pixels, _evened(size))))
        if size := _vote(boxes, (objects + np.tile(long - sizes, 2) / 2) / long):
            scales.append(Scale("letterbox", *[_pixels(np.mean(size))] * 2))
        if size := _vote(boxes, objects / long):
            scales.append(Scale("fit", *[_pixels(np.mean(size))] * 2))
        if size := _vote(boxes, objects / short):  # as mmdetection and detectron2, whose limit is 1333 for 800
            scales.append(Scale("fit", round(_pixels(np.mean(size)) * 5 / 3), _pixels(np.mean(size))))
    if factor := _vote(boxes, objects):
        scales.append(Scale("factor", *(float(f"{each:.3g}") for each in _evened(factor))))
    return [scale for scale in scales if _changes(scale, sizes)]


def _vote(boxes: np.ndarray, objects: np.ndarray) -> tuple[float, float] | None:
    """The factors in x and y that most pairs agree on. A pair votes for those that make their centres meet."""
    centres, targets = boxes[:, :2] + boxes[:, 2:], objects[:, :2] + objects[:, 2:]
    usable = np.logical_and(*(np.minimum(centres, targets) > 0).T)
    boxes, objects, centres, targets = (each.compress(usable, axis=0) for each in (boxes, objects, centres, targets))
    factors = centres / targets
    alike = paired_iou(boxes / np.tile(factors, 2), objects) >= _ALIKE
    some = np.flatnonzero(alike)[:: alike.sum() // (5 * _MAX_VOTES) + 1]
    if not len(some):
        return None
    votes = np.log(factors[some]).astype(np.float32)
    proposals = votes[:: len(votes) // _MAX_VOTES + 1]
    near = (abs(proposals[:, :1] - votes[:, 0]) < _SPREAD) & (abs(proposals[:, 1:] - votes[:, 1]) < _SPREAD)
    rough = np.exp(proposals[near.sum(axis=1).argmax()])
    # Least squares over the pairs that then meet gives more weight to far boxes, whose factors are the surer.
    meet = paired_iou(boxes / np.tile(rough, 2), objects) >= _ALIKE
    centres, targets = centres[meet], targets[meet]
    x, y = (centres * targets).sum(axis=0) / (targets**2).sum(axis=0) if meet.any() else rough
    return float(x), float(y)


def _evened(pair: tuple[float, float]) -> tuple[float, float]:
    mean = (pair[0] + pair[1]) / 2
    return (mean, mean) if abs(pair[0] - pair[1]) < _SPREAD * mean else pair


def _pixels(estimate: float | np.floating) -> int:
    """Round an estimated input size to a multiple of 32 or 100 if one is near, as detectors' inputs mostly are."""
    rounded = min((step * round(estimate / step) for step in (32, 100)), key=lambda size: abs(size - estimate))
    return int(rounded if abs(rounded - estimate) < estimate * _SPREAD / 2 else max(round(estimate), 1))


def _changes(scale: Scale, sizes: np.ndarray) -> bool:
    factor, padding = scale.factor_and_padding(sizes)
    return bool((abs(np.log(factor)) > _SPREAD).any() or (padding > _SPREAD * np.tile(sizes, 2)).any())


class BoxLayout(NamedTuple):
    box_format: BoxFormat
    box_scale: Scale


def plain_layout(raw: RawDetections, stated: Stated) -> BoxLayout:
    """The layout that the user states, or else the format's own.

    Numbers that all stay below 2 can only be fractions.
    """
    if not raw.origin.foreign:
        return BoxLayout(raw.origin.box_format, PIXELS)
    if stated.box_scale is not None:
        scale = Scale.parse(stated.box_scale)
    elif raw.rows.empty:
        scale = PIXELS
    else:
        # The first rows mostly settle it.
        reaches = (np.abs(as_written(corner_array(rows), raw)) >= 2 for rows in (raw.rows.head(100), raw.rows))
        scale = PIXELS if any(each.any() for each in reaches) else FRACTIONS
    return BoxLayout(stated.box_format or raw.origin.box_format, scale)


def stated_boxes(raw: RawDetections, stated: Stated) -> RawDetections:
    """Convert the boxes as the user or the format says, without labels to check them against."""
    raw, plain = _with_stated_size(raw, stated), plain_layout(raw, stated)
    if _is_guess(plain, raw, stated):
        raise _unclear_scale(plain, raw)
    return _read_as(raw, plain)


def align_boxes(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    """Convert the boxes to corners in the labels' pixels. `raw` bears the labels' image names and sizes."""
    if (raw := _with_stated_size(raw, stated)).rows.empty:
        return raw
    if not raw.origin.foreign:
        return raw.remarking(*_review_own(raw, labels))
    if raw.origin.read_as.get("corners") == "voc" and _count_from_one(labels):
        raw = with_corners_as_written(raw)
    plain = plain_layout(raw, stated)
    meetings = _meetings(raw, labels, plain)
    as_read, best = meetings[plain], _best(meetings, plain)
    if raw.in_fractions and not as_read.is_tight:
        _require_score_last(raw, labels)
    is_guess, remarks = _is_guess(plain, raw, stated), []
    if best is not None:
        finding = _finding(meetings, best, plain)
        is_overruled = (stated.box_format and best.box_format != plain.box_format) or (
            stated.box_scale and best.box_scale != plain.box_scale
        )
        if is_overruled:
            remarks.append(f"{finding} ({_flags(best, plain)}).")
        elif best.box_scale == plain.box_scale and (is_guess or _is_reversed(as_read.boxes)):
            remarks.append(f"{finding}. They are read so ({_flags(best, plain)}).")
            plain, as_read = best, meetings[best]
        else:
            advice = _flags(best, plain)
            if best.box_scale not in (plain.box_scale, PIXELS, *MISSCALED, *OF_SQUARE):
                advice += " (an estimate: put in the detector's true one)"
            if raw.provenance is not None and raw.provenance.merge is None:
                advice += " where these results are first read"
            raise UqdetError(f"{raw.where}: {finding}. Give {advice}, or {_flags(plain, best)} to insist.")
    elif len(as_read.found()) < 0.02 * as_read.pairs.findable:
        remarks.append(
            f"the most confident boxes meet only {len(as_read.found())} of {as_read.pairs.findable} objects. Check "
            f"that they are {BOX_FORMATS[plain.box_format]} of the original image, not of the detector's resized input."
        )
    else:
        remarks += _on_other_frames(as_read)
    if is_guess:
        if not as_read.finds_objects:
            raise _unclear_scale(plain, raw)
        remarks.append(
            f"the boxes are read as {plain.box_scale}, as nothing else fits (--box-scale {plain.box_scale})."
        )
    return _read_as(raw.remarking(*remarks), plain)


def with_corners_as_written(raw: RawDetections) -> RawDetections:
    """Take back the shift of VOC's results, for labels that were converted from VOC's without it."""
    rows = raw.rows.assign(x1=raw.rows["x1"] + 1, y1=raw.rows["y1"] + 1)
    return replace(raw, rows=rows, offset=(0, 0, 0, 0)).read_as(corners="as written")


def _count_from_one(labels: Labels) -> bool:
    """Whether several objects start at pixel 1 and none before it, so that 1 is the images' edge."""
    starts = labels.boxes[["x1", "y1"]].to_numpy(float)
    return bool((starts == 1).sum() >= 3 and starts.min() == 1)


def _with_stated_size(raw: RawDetections, stated: Stated) -> RawDetections:
    if stated.image_size is None:
        return raw
    return replace(raw, frames=raw.frames.fillna(dict(zip(("width", "height"), stated.image_size, strict=True))))


def _require_score_last(raw: RawDetections, labels: Labels) -> None:
    """Refuse YOLO lines whose confidence comes before the box. All five are fractions, so only the labels tell."""
    written = np.column_stack([as_written(corner_array(raw.rows), raw), raw.rows["score"]])
    rows = confident(raw.rows.reset_index(drop=True).assign(score=written[:, 0]), labels, _PAIRS)
    pairs, sizes, written = Pairs(rows["image"], labels), sizes_of(rows, raw.frames), written[rows.index]
    last, second = (
        pairs.meet(FRACTIONS.undo(to_corners(box, "cxcywh"), sizes)) for box in (written[:, :4], written[:, 1:])
    )
    if second.clearly_beats(last):
        raise UqdetError(
            f"{raw.where}: the confidence seems to come before the box: read so, the boxes meet {len(second.found())} "
            f"objects, against {len(last.found())}. Move it to the end of each line, where Ultralytics writes it."
        )


def _review_own(raw: RawDetections, labels: Labels) -> list[str]:
    """Check the boxes of uqdet's own file, and return remarks.

    They should be corners in pixels, but a file of version 1 may hold another tool's unchecked boxes.
    """
    if np.abs(corner_array(raw.rows)).max() < 2:
        raise UqdetError(f"{raw.where}: the boxes look normalised, as none reaches 2. Give them in pixels.")
    if raw.provenance and raw.provenance.model_hash:
        return []
    plain = BoxLayout("xywh", PIXELS)  # as COCO results; other files fail to read if their boxes are not corners
    meetings = _meetings(raw.with_origin(box_format=plain.box_format), labels, plain)
    if (best := _best(meetings, plain)) is None:
        return _on_other_frames(meetings[plain])
    return [f"{_finding(meetings, best, plain)}. Read the file that they came from with {_flags(best, plain)}."]


def _on_other_frames(meeting: Meeting) -> list[str]:
    """A remark if the boxes fit their own frames no better than others.

    Results that are paired with the wrong frames still meet some objects.
    """
    found, findable = len(meeting.found()), meeting.pairs.findable
    if findable < _MANY or found > 0.25 * findable or meeting.finds_objects:
        return []
    return [
        f"the most confident boxes meet {found} of {findable} objects, which is no better than in other frames. "
        "Check that its images are named, numbered or ordered as in the labels."
    ]


def _best(meetings: dict[BoxLayout, Meeting], plain: BoxLayout) -> BoxLayout | None:
    """The best of the layouts that clearly beat the plain one, or None.

    Of those that fit about equally, it takes the first, which is the simplest.
    """
    better = {
        layout: meeting
        for layout, meeting in meetings.items()
        if layout != plain and _beats(layout, meeting, meetings[plain], plain)
    }
    return next((each for each in better if not any(_outdoes(other, better[each]) for other in better.values())), None)


def _finding(meetings: dict[BoxLayout, Meeting], best: BoxLayout, plain: BoxLayout) -> str:
    return (
        f"the boxes look like {_words(best, plain)}: read so, the most confident meet "
        f"{len(meetings[best].found())} objects, against {len(meetings[plain].found())}"
    )


def _meetings(raw: RawDetections, labels: Labels, plain: BoxLayout) -> dict[BoxLayout, Meeting]:
    """The plain layout, the other formats, and each format at the scales that would suit it best."""
    rows = confident(raw.rows, labels, _PAIRS)
    pairs, sizes, corners = Pairs(rows["image"], labels), sizes_of(rows, raw.frames), corner_array(rows)
    formats = list(dict.fromkeys([plain.box_format, *BOX_FORMATS]))
    layouts = [BoxLayout(box_format, plain.box_scale) for box_format in formats]
    is_fraction = plain.box_scale in (FRACTIONS, *OF_SQUARE)
    exact = [*(OF_SQUARE if is_fraction else MISSCALED)] if _has_oblong_images(sizes) else []
    for box_format in formats:
        boxes = boxes_as(corners, raw, box_format, PIXELS, sizes)
        scales = [] if is_fraction else [PIXELS]
        if not _is_reversed(boxes):
            scales += exact if is_fraction else [*exact, *likely_scales(boxes, sizes, pairs)]
        layouts += [BoxLayout(box_format, scale) for scale in scales]
    return {layout: pairs.meet(boxes_as(corners, raw, *layout, sizes)) for layout in dict.fromkeys(layouts)}


def _has_oblong_images(sizes: np.ndarray) -> bool:
    """Whether the sizes are known and some are not square. On square images, padding and swapping change nothing."""
    return not np.isnan(sizes).any() and bool((abs(sizes[:, 0] / sizes[:, 1] - 1) > _SPREAD).any())


def _beats(layout: BoxLayout, meeting: Meeting, as_read: Meeting, plain: BoxLayout) -> bool:
    if _is_reversed(meeting.boxes):
        return False
    if layout.box_scale == plain.box_scale:
        return meeting.clearly_beats(as_read)
    if layout.box_scale in (*MISSCALED, *OF_SQUARE):
        return meeting.clearly_beats(as_read, few=4) and mends_sizes(meeting, as_read)
    # A scale that was estimated from these very boxes has to explain more of them.
    return meeting.clearly_beats(as_read, share=0.25, few=4) and mends_sizes(meeting, as_read)


def mends_sizes(meeting: Meeting, as_read: Meeting) -> bool:
    """Whether a guessed scale fits the boxes' sizes at least as well as before.

    Resizing changes sizes too, while a detector whose boxes are merely off to one side has them right.
    """
    found = meeting.object >= 0
    truth = side_lengths(meeting.pairs.boxes[meeting.object[found]])
    new, old = (abs(np.median(side_lengths(each.boxes[found]) / truth, axis=0) - 1) for each in (meeting, as_read))
    return bool(new.mean() <= old.mean() + 0.005)


def _outdoes(first: Meeting, second: Meeting) -> bool:
    return first.quality > second.quality and (0.9 * first.quality > second.quality or first.clearly_beats(second))


def _is_reversed(boxes: np.ndarray) -> bool:
    """Whether so many boxes have reversed corners that the format cannot be this one."""
    return bool((boxes[:, 2:] < boxes[:, :2]).any(axis=1).sum() > ODD_SHARE * len(boxes))


def _is_guess(plain: BoxLayout, raw: RawDetections, stated: Stated) -> bool:
    """Whether the scale is neither the user's nor the format's."""
    return stated.box_scale is None and not raw.rows.empty and (plain.box_scale == FRACTIONS) != raw.in_fractions


def _unclear_scale(plain: BoxLayout, raw: RawDetections) -> UqdetError:
    looks = "normalised, as none reaches 2" if plain.box_scale == FRACTIONS else "like pixels, and YOLO's are fractions"
    sizes = " with --image-size" if plain.box_scale == FRACTIONS and raw.frames["width"].isna().any() else ""
    return UqdetError(
        f"{raw.where}: the boxes look {looks}. If they are {BOX_FORMATS[plain.box_format]} in {plain.box_scale}, give "
        f"--box-scale {plain.box_scale}{sizes}."
    )


def _read_as(raw: RawDetections, layout: BoxLayout) -> RawDetections:
    raw = with_boxes_as(raw, *layout)
    if raw.origin.foreign:
        raw = with_ordered_corners(raw, layout.box_format)
    own = BoxLayout(raw.origin.box_format, FRACTIONS if raw.in_fractions else PIXELS)
    changed = {
        key: str(value) for key, value, usual in zip(BoxLayout._fields, layout, own, strict=True) if value != usual
    }
    return raw.read_as(**changed).with_origin(box_format=layout.box_format)


def _words(layout: BoxLayout, other: BoxLayout) -> str:
    scale = "pixels of the original image" if layout.box_scale == PIXELS else "pixels of a resized image"
    scale = (MISSCALED | dict.fromkeys(OF_SQUARE, "fractions of a padded square")).get(layout.box_scale, scale)
    if layout.box_scale == other.box_scale:
        return BOX_FORMATS[layout.box_format]
    return scale if layout.box_format == other.box_format else f"{BOX_FORMATS[layout.box_format]}, as {scale}"


def _flags(layout: BoxLayout, other: BoxLayout) -> str:
    """The options that pick this layout over the other."""
    flags = [f"--box-format {layout.box_format}"] if layout.box_format != other.box_format else []
    return " ".join([*flags, f"--box-scale {layout.box_scale}"] if layout.box_scale != other.box_scale else flags)
