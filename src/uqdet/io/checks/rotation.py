"""Whether labels and results agree on which way is up, on photos that their EXIF tags turn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.io.checks.boxes import plain_layout
from uqdet.io.checks.evidence import TIGHT, Pairs, confident
from uqdet.io.checks.images import align_images
from uqdet.io.images.files import QUARTER_TURNS
from uqdet.io.labels.orientation import turned
from uqdet.io.results.boxformats import corner_array, sizes_of, with_boxes_as
from uqdet.io.results.options import Stated
from uqdet.io.results.raw import RawDetections
from uqdet.tables.boxes import with_corners
from uqdet.tables.labels import Labels
from uqdet.tables.names import is_among, positions

_PAIRS = 30_000
_ROWS, _STRETCH = 20_000, 1_000
_USUAL_TAGS = (6, 8, 3)
"""A camera held upright, to either side, and upside down."""
_ENOUGH_FRAMES, _ENOUGH_SHARE = 3, 0.01


class Turn(NamedTuple):
    """How labels must be turned to fit results, where one of the two has boxes on the image as it is stored."""

    by_detector: bool
    in_fractions: bool
    """As in YOLO's text, which has been multiplied by the upright size."""
    by_both: bool = False
    """Then nothing is turned, but YOLO's fractions are of the stored size."""


_TURNS = (
    None,
    *(Turn(by_detector, in_fractions) for in_fractions in (False, True) for by_detector in (False, True)),
    Turn(by_detector=True, in_fractions=False, by_both=True),
)


def with_labels_turned(labels: Labels, results: Sequence[tuple[RawDetections, Stated]]) -> tuple[Labels, list[str]]:
    """Turn the labels' boxes to fit the results, which keep their own. Each comes with the options for reading it."""
    if "exif_orientation" not in labels.frames:
        return labels, []
    tagged = labels.select(labels.frames.loc[labels.frames["exif_orientation"] > 1, "image"])
    found = {}
    for written, stated in results:
        raw = align_images(written, labels, stated)
        raw = replace(raw, rows=raw.rows[is_among(raw.rows["image"], tagged.frames["image"])])
        if len(raw.rows):
            found[_best_turn(with_boxes_as(raw, *plain_layout(raw, stated)), tagged)] = raw
    if len(found) > 1:
        first, second, *_ = found.values()
        raise UqdetError(
            f"{first.where} and {second.where} disagree on which way is up, on photos that their EXIF tags turn. Give "
            "them one at a time, or predict on the upright photos."
        )
    if (turn := next(iter(found), None)) is None:
        return labels, []
    sides = ("the labels", "the results")
    upright, stored = sides if turn.by_detector else sides[::-1]
    finding = f"{stored} are of the photo as stored and {upright} of the upright one. The labels' boxes are turned"
    if turn.by_both:
        finding = "the labels and the results are of the photo as stored. The labels' boxes are scaled"
    remark = (
        f"on {len(tagged.frames):,} photos that their EXIF tags turn, such as {tagged.frames['image'].iloc[0]}, "
        f"{finding} to fit."
    )
    return _turned(labels, turn), [remark]


def turn_between(given: Labels, fitted: Labels) -> Turn | None:
    """How `with_labels_turned` turned the labels, if it did."""
    if "exif_orientation" not in fitted.frames:
        return None
    tagged = fitted.frames.loc[fitted.frames["exif_orientation"] > 1, "image"]
    before, after = given.select(tagged), corner_array(fitted.select(tagged).boxes)
    return min(_TURNS, key=lambda turn: np.abs(corner_array(_turned(before, turn).boxes) - after).sum())


def turned_back(boxes: pd.DataFrame, fitted: Labels, turn: Turn, prefix: str = "") -> pd.DataFrame:
    """Undo the turn, so that boxes lie as the labels' files have them. `prefix` starts the corners' column names."""
    columns = [prefix + side for side in CORNERS]
    own = boxes[["image", *columns]].set_axis(["image", *CORNERS], axis="columns")
    back = _turned(replace(fitted, boxes=own), turn._replace(by_detector=not turn.by_detector))
    return boxes.assign(**dict(zip(columns, corner_array(back.boxes).T, strict=True)))


def _best_turn(raw: RawDetections, tagged: Labels) -> Turn | None:
    rows = confident(raw.rows, tagged, _PAIRS)
    meetings = {turn: Pairs(rows["image"], _turned(tagged, turn)).meet(corner_array(rows)) for turn in _TURNS}
    best = max(meetings, key=lambda turn: meetings[turn].quality)
    # The tags leave only these few readings, so a single tight box can decide.
    return best if meetings[best].clearly_beats(meetings[None], few=1) else None


def _turned(labels: Labels, turn: Turn | None) -> Labels:
    if turn is None:
        return labels
    frame = positions(labels.boxes["image"], labels.frames["image"])
    orientation = labels.frames["exif_orientation"].to_numpy(int)[frame]
    upright, corners = np.tile(sizes_of(labels.boxes, labels.frames), 2), corner_array(labels.boxes)
    is_swapped = np.isin(orientation, QUARTER_TURNS) & (not turn.in_fractions)
    stored = np.where(is_swapped[:, None], upright[:, ::-1], upright)
    before, after = (upright, stored) if turn.by_detector else (stored, upright)
    fractions = corners / before if turn.by_both else turned(corners / before, orientation, back=turn.by_detector)
    boxes = np.where((orientation > 1)[:, None], fractions * after, corners)
    return replace(labels, boxes=with_corners(labels.boxes, boxes))


def require_same_way_up(raw: RawDetections, labels: Labels) -> None:
    """Without the images, refuse results that miss every object of some frames, and meet them once they are turned."""
    if "exif_orientation" in labels.frames:
        return
    # A few stretches of rows, as a frame's rows mostly stand together.
    stretch = np.arange(len(raw.rows)) // _STRETCH
    rows = confident(raw.rows[stretch % (len(raw.rows) // _ROWS + 1) == 0], labels, _PAIRS)
    as_read = Pairs(rows["image"], labels).meet(corner_array(rows))
    frames, frame = rows["image"].nunique(), as_read.pairs.frame
    rows = rows[~np.isin(frame, frame[as_read.object >= 0])]
    enough = max(_ENOUGH_FRAMES, _ENOUGH_SHARE * frames)
    if rows["image"].nunique() < enough:
        return
    pairs, sizes = Pairs(rows["image"], labels), np.tile(sizes_of(rows, raw.frames), 2)
    mended = set()
    for tag in _USUAL_TAGS:
        for after in (sizes, sizes[:, ::-1]) if tag in QUARTER_TURNS else (sizes,):
            before = after[:, ::-1] if tag in QUARTER_TURNS else after
            meeting = pairs.meet(turned(corner_array(rows) / before, np.full(len(rows), tag)) * after)
            tight = pd.DataFrame({"image": rows["image"].array, "object": meeting.object})[meeting.iou >= TIGHT]
            counts = tight.groupby("image")["object"].nunique()
            mended |= set(counts.index[counts >= 2])
    if len(mended) >= enough:
        raise UqdetError(
            f"{raw.where}: in {len(mended):,} of {frames:,} frames that were tried, such as {min(mended)}, the boxes "
            "meet objects only if they are turned. The labels or the detector seem to ignore the photos' EXIF "
            "rotation. Give --images, whose tags settle it."
        )
