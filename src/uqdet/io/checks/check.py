"""One rule for images, boxes and classes alike.

What the user states is used. Otherwise the format's plain reading is, unless another fits the labels clearly better,
which is refused. Where the plain reading is impossible or undetermined, the one other that fits is used, with a remark.
"""

from dataclasses import replace

from uqdet.io.checks.boxes import fit_boxes, stated_boxes
from uqdet.io.checks.classes import fit_classes, stated_classes
from uqdet.io.checks.images import fit_images
from uqdet.io.results.align import with_sizes_of
from uqdet.io.results.options import Stated
from uqdet.io.results.raw import RawDetections
from uqdet.io.results.validation import validate_sizes
from uqdet.tables.labels import Labels


def fit_to_labels(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    """With the labels' image names and sizes, boxes in their pixels, and names in place of class ids."""
    raw = fit_images(raw, labels, stated)
    validate_sizes(raw.frames, labels, raw.where)
    raw = _with_stated_size(replace(raw, frames=with_sizes_of(labels, raw.frames)), stated)
    return fit_classes(fit_boxes(raw, labels, stated), labels, stated)


def fit_to_classes(raw: RawDetections, labels: Labels, stated: Stated) -> RawDetections:
    """For results on other frames than the labels', which have only the classes in common."""
    return fit_classes(stated_boxes(_with_stated_size(raw, stated), stated), labels, stated)


def as_stated(raw: RawDetections, stated: Stated) -> RawDetections:
    """Without labels there is nothing to check against, and only the user's word changes the plain reading."""
    return stated_classes(stated_boxes(_with_stated_size(raw, stated), stated), stated)


def _with_stated_size(raw: RawDetections, stated: Stated) -> RawDetections:
    if stated.image_size is None:
        return raw
    return replace(raw, frames=raw.frames.fillna(dict(zip(("width", "height"), stated.image_size, strict=True))))
