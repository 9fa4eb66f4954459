"""Whether `box_format` describes a list of targets too, as in torchmetrics, or only the results."""

from contextlib import suppress

from uqdet.core.errors import UqdetError
from uqdet.io.checks.boxes import stated_boxes
from uqdet.io.checks.evidence import Pairs, confident
from uqdet.io.checks.images import align_images
from uqdet.io.memory import Targets
from uqdet.io.results.boxformats import BOX_FORMATS, corner_array
from uqdet.io.results.options import Stated
from uqdet.io.results.raw import RawDetections
from uqdet.tables.labels import Labels

_PAIRS = 30_000


def labels_for(targets: Targets, raw: RawDetections, stated: Stated) -> tuple[Labels, list[str]]:
    """The targets in the stated format or as corners, whichever the results meet better, with remarks."""
    if stated.box_format is None or stated.box_format == "xyxy":
        return targets.labels()
    labels, remarks = targets.labels(stated.box_format)
    with suppress(UqdetError):  # they cannot be corners
        corners, on_corners = targets.labels()
        if raw.rows.empty or _quality(raw, corners, stated) >= _quality(raw, labels, stated):
            return corners, on_corners
        remarks.append(f"labels: their boxes too are read as {BOX_FORMATS[stated.box_format]}, which fits better.")
    return labels, remarks


def _quality(raw: RawDetections, labels: Labels, stated: Stated) -> float:
    rows = confident(stated_boxes(align_images(raw, labels, stated), stated).rows, labels, _PAIRS)
    return Pairs(rows["image"], labels).meet(corner_array(rows)).quality
