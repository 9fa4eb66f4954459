"""Whether a file holds predictions that uqdet wrote, in any release, and not another tool's results or labels."""

import mmap
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uqdet.core.outputs import OutputKind, head
from uqdet.tables.detections_file import METADATA_KEY

# COCO results have no place for a mark, so they are known by their layout: one result on each line, with these keys.
_OWN_JSON = re.compile(
    rb'\[\n\{"image_id": .*"category_id": .*"bbox": \[.*\], "score": .*\}(,\n\{"image_id"|\n\]\n\Z)|\[\s*\]\s*\Z'
)
_OWN_CSV = re.compile(rb"image,label,x1,y1,x2,y2,score,.*,uqdet\r?\n")


def _is_own(path: Path) -> bool:
    start = head(path)
    if start.startswith(b"PAR1"):
        try:
            return METADATA_KEY.encode() in (pq.read_metadata(path).metadata or {})
        except (pa.ArrowException, OSError, ValueError):
            return False
    return bool(_OWN_JSON.match(start) or _OWN_CSV.match(start)) or _is_applied(path)


def _is_applied(path: Path) -> bool:
    """Whether the file has the fields that `apply` adds. In JSON they may follow a long list of images."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # One search, which ends at the first detection. What a search passes counts as the process's memory.
        return content.find(b"calibrated_score") >= 0 and bool(re.search(rb'outer_(bbox"|x1)', content))


PREDICTIONS_FILE = OutputKind("a file of predictions", _is_own)
