"""The page of `uqdet review`: the whole queue as data, which review.js shows and takes decisions on."""

import html
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from uqdet.analysis.review.decisions import FORMAT, Decisions, Finding
from uqdet.analysis.review.frame_ranking import ranked_by
from uqdet.analysis.review.label_errors import PRIOR
from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError
from uqdet.core.files import write_text
from uqdet.core.progress import counted, step
from uqdet.report.draw import LABELLED, PREDICTED, jpeg_url
from uqdet.report.fonts import with_spellings

_OF_EACH_KIND = 12
_LONGEST_SIDE = 1280
_MEANINGS = {
    "missing_label": "A detection of the sort that is usually right, with no label of its own.",
    "wrong_class": "A detection and a label share a place, but not a class.",
    "loose_box": "A detection and a label of one class lie too far apart.",
    "duplicate": "A second detection, or a second label, of one object.",
    "false_alarm": "A detection of the sort that is usually wrong, with no label near it.",
    "missed_object": "A label that nothing detected.",
}


@step("writing the page")
def write_review_page(
    path: Path,
    name: str,
    queue: pd.DataFrame,
    boxes: pd.DataFrame,
    asked: tuple[Sequence[tuple[Finding, Finding]], Decisions] | None,
    read_frame: Callable[[str], np.ndarray] | None,
    pictures: int,
    remarks: Sequence[str],
) -> None:
    """Write the page for a queue. `boxes` are drawn in thin lines. `asked` is None for frames to label.

    Otherwise it has each row's finding, as it is saved and as it lies on the upright picture, and what is decided.
    """
    # A frame is stored once, however many findings it has. Those of each kind's top come first.
    tops = queue.groupby("kind").head(_OF_EACH_KIND).head(pictures // 2)
    pictured = pd.concat([tops["image"], queue["image"]]).drop_duplicates().head(pictures if read_frame else 0).tolist()
    thin = dict(iter(boxes[boxes["image"].isin(pictured)].groupby("image")))
    frames = []
    for image in counted(pictured, "adding pictures", "frame"):
        others = thin.get(image, boxes[:0])[CORNERS].to_numpy(float).round(1).tolist()
        frames.append([image, _picture(read_frame, image) | {"boxes": others}])
    data = {
        "rows": _frame_rows(queue, boxes) if asked is None else _finding_rows(queue, asked[0]),
        "frames": frames,
        "file": None if asked is None else FORMAT.stamped(asked[1].model_dump()),
    }
    pages = Environment(loader=PackageLoader("uqdet.report", "."), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("review.html").render(
        name=name,
        labelled=asked is not None,
        has_images=read_frame is not None,
        prior=PRIOR,
        meanings=_MEANINGS,
        predicted=PREDICTED,
        label=LABELLED,
        remarks=remarks,
        data=html.escape(json.dumps(data, ensure_ascii=False, separators=(",", ":")), quote=False),
    )
    write_text(path, with_spellings(page) + "\n")


def _picture(read_frame: Callable[[str], np.ndarray] | None, image: str) -> dict[str, Any]:
    try:
        if read_frame is None:
            return {}
        picture = Image.fromarray(read_frame(image))
    except (UqdetError, OSError):
        return {}
    size = picture.size
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return {"size": size, "url": jpeg_url(picture)}


def _finding_rows(queue: pd.DataFrame, findings: Sequence[tuple[Finding, Finding]]) -> list[dict[str, Any]]:
    rows = []
    for (finding, drawn), probability, score, iou in zip(
        findings, queue["probability"], queue["score"], queue["iou"], strict=True
    ):
        figures = [f"probability {probability:.2f}"]
        figures += [f"score {score:.2f}"] if pd.notna(score) else []
        figures += [f"IoU {np.floor(100 * iou) / 100:.2f}"] if pd.notna(iou) else []
        classes = [box.label for box in (finding.predicted, finding.labelled) if box]
        rows.append({"finding": finding.model_dump(), "figures": ", ".join(figures), "classes": classes})
        if drawn != finding:
            rows[-1]["drawn"] = drawn.model_dump()
    return rows


def _frame_rows(queue: pd.DataFrame, boxes: pd.DataFrame) -> list[dict[str, Any]]:
    measure, classes = ranked_by(queue), boxes.groupby("image")["label"].agg(set).to_dict()
    return [
        {
            "finding": {"image": row.image, "kind": row.kind},
            "figures": f"{row.detections} detections, {measure.replace('_', ' ')} {getattr(row, measure):.2f} nats",
            "classes": sorted(classes.get(row.image, ())),
        }
        for row in queue.itertuples()
    ]
