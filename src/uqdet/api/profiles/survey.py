"""What a profile must know of a set of labels: whether they are BDD100K's, and if not, what they hold."""

import re
from dataclasses import dataclass
from pathlib import Path

from uqdet.data.download import fetch
from uqdet.data.labels.classes import in_bdd, meaning
from uqdet.data.labels.read import to_labels
from uqdet.data.labels.scan import label_names, open_labels, scan
from uqdet.data.params import Data
from uqdet.images.decode import IMAGE_SUFFIXES
from uqdet.images.location import is_url, local_path
from uqdet.images.source import Source, opened

_MIRROR = Data().labels.rpartition("/")[0] + "/"
_BDD_FRAME = re.compile(rb'"name"\s*:\s*"[0-9a-f]{8}-[0-9a-f]{8}(-\d+)?(\.jpg)?"')
_CATEGORY = re.compile(rb'"category"\s*:\s*"([ -!#-~]*)"')
_PEEK_FILES, _PEEK_BYTES = 20, 2**16
# Names and counts do not depend on the size, so YOLO labels can be surveyed without their images.
_ANY_SIZE = (1000.0, 1000.0)


@dataclass(frozen=True)
class Survey:
    names: list[str]
    """The classes as the labels write them: those that they declare, or else those that they use."""
    with_objects: list[str]
    """Those of `names` with a box that is not a crowd."""
    is_kitti: bool
    has_night: bool
    images: Path | None
    """The folder or zip of the labels, if it holds images too."""


def survey_labels(location: str, checksum: str | None = None) -> Survey | None:
    """None for BDD100K. Labels at a URL are fetched to where the pipeline looks for them, but not from the mirror."""
    if location.startswith(_MIRROR):
        return None
    path = local_path(location)
    if is_url(location):
        fetch(location, path, checksum)
    source = open_labels(path)
    if _starts_like_bdd(source):
        return None
    raw = scan(source, _ANY_SIZE)
    labels, boxes = to_labels(raw, None, {}, path), raw.boxes()
    used = sorted(boxes["category"].unique())
    if labels.kind != "custom" and all(in_bdd(meaning(name)) for name in used):
        return None
    return Survey(
        names=list(raw.declared or used),
        with_objects=sorted(boxes.loc[~boxes["ignore"], "category"].unique()),
        is_kitti=raw.format == "KITTI",
        has_night="timeofday" in labels.frames and bool(labels.frames["timeofday"].str.lower().eq("night").any()),
        images=source.path if any(name.lower().endswith(IMAGE_SUFFIXES) for name in source.names()) else None,
    )


def _starts_like_bdd(source: Source) -> bool:
    """Reading all of BDD100K's labels takes minutes. Their frame names and classes show in the first bytes."""
    for name in [name for name in label_names(source) if name.lower().endswith(".json")][:_PEEK_FILES]:
        with opened(source, name) as file:
            head = file.read(_PEEK_BYTES)
        categories = {category.decode() for category in _CATEGORY.findall(head)}
        if _BDD_FRAME.search(head) and categories and all(map(in_bdd, categories)):
            return True
    return False
