"""`review`: queue the likely label errors, or the frames to label next."""

from collections.abc import Sequence
from functools import reduce
from itertools import compress
from pathlib import Path
from typing import Unpack

import pandas as pd
from pydantic import NonNegativeInt

from uqdet.analysis.params import Statistics
from uqdet.analysis.review.decisions import Decisions, checksum, findings_of
from uqdet.analysis.review.frame_ranking import labelling_queue
from uqdet.analysis.review.label_errors import review_queue
from uqdet.api.labelling import export_frames
from uqdet.api.outputs import OutputFolder
from uqdet.api.pictures import FramePictures
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.params import validate
from uqdet.io.checks.rotation import turn_between, turned_back
from uqdet.io.read import GivenLabels, GivenPredictions, read
from uqdet.io.results.options import ReadOptions
from uqdet.metrics.matched import MatchedDetections
from uqdet.report.review import write_review_page
from uqdet.tables.csv import write_csv

_DRAWN_FROM = 0.3
_UNFITTED = "the frames are too few to fit the detector's errors on, so the probabilities are rough guesses."


def review(
    labels: GivenLabels | None,
    predictions: GivenPredictions,
    *,
    images: str | Path | None = None,
    iou: float = 0.5,
    sequences: str = "auto",
    decisions: str | Path | Sequence[str | Path] = (),
    export: int = 0,
    pictures: int = 200,
    out: str | Path | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """List what is most worth a person's look: likely label errors, or the frames to label next.

    Args:
        labels: The labels, in any form that `evaluate` takes. None ranks the frames for labelling.
        predictions: One detector's predictions, in any form that `evaluate` takes.
        images: A folder or zip of the images, which gives the page its crops.
        iou: The overlap at which a detection matches an object.
        sequences: Which frames are of one video: "auto", "none", "folder", an attribute, or a regular expression.
            A label is judged by models that were fitted on other sequences.
        decisions: Files that were saved on earlier pages. What they decide is not asked again, and neither is what a
            decisions.json in `out` does.
        export: How many frames from the top of the queue to write to `out` for CVAT and Label Studio.
        pictures: How many frames the page holds pictures of.
        out: A folder to write queue.csv and the page index.html to.
        force: Let `out` replace a file that is not an earlier output of its kind.
        **options: How to read the predictions, such as `box_format`. See `read_predictions`.

    Returns:
        The queue: one row for each disagreement of labels and detections, with its `kind`, likely label errors first.
        Without labels it has one row per frame, those most worth labelling first.

    Example:
        >>> queue = uqdet.review("labels.json", "results.json")
        >>> unlabelled = queue[queue["kind"] == "missing_label"]
    """
    statistics = validate({"iou": iou, "sequences": sequences}, Statistics)
    export, pictures = validate(export, NonNegativeInt, "export"), validate(pictures, NonNegativeInt, "pictures")
    if export and out is None:
        raise UqdetError("export needs a folder to write to. Give out.")
    paths = [Path(each).expanduser() for each in ([decisions] if isinstance(decisions, str | Path) else decisions)]
    if paths and labels is None:
        raise UqdetError("decisions are made on labels. Give --labels.")
    folder = None
    if out is not None:
        folder = OutputFolder(Path(out).expanduser(), "queue.csv", force, [labels, predictions, images, *paths])
        folder.require_free(["index.html", "queue.csv"])  # people keep their verdicts in the queue
        if labels is not None and (saved := folder.path / "decisions.json").is_file():
            paths.insert(0, saved)
    earlier = [Decisions.load(path) for path in paths]
    options["part"] = options.get("part") or "all"  # labels need mending in every part
    reading = read(labels, predictions, images=images, **options)
    detections, known = reading.detections, reading.labels.get("test")
    frames = None if images is None or folder is None else FramePictures(images, detections.frames["image"], known)
    remarks = list(frames.remarks) if frames else []
    if known is None or reading.given_labels is None:
        queue, asked = labelling_queue(detections, sequences), None
        boxes = detections.rows[detections.rows["score"] >= _DRAWN_FROM]
    else:
        split = MatchedDetections("test", detections, known, statistics)
        queue, fitted = review_queue(split)
        if found := split.sequences.describe(split.images):
            remarks.append(found)
        if not fitted:
            remarks.append(_UNFITTED)
        decided = reduce(Decisions.with_those_of, earlier, Decisions(labels=checksum(reading.given_labels)))
        # Decisions hold boxes as the labels' files do, and pictures are upright.
        as_labelled, upright, boxes = queue, queue, known.boxes[~known.boxes["ignore"]]
        if turn := turn_between(reading.given_labels, known):
            as_labelled = turned_back(turned_back(queue, known, turn), known, turn, "label_")
            if turn.by_detector and not turn.by_both:
                upright, boxes = as_labelled, turned_back(boxes, known, turn)
        findings = findings_of(as_labelled)
        drawn = findings if upright is as_labelled else findings_of(upright)
        if not (is_open := decided.are_open(findings)).all():
            remarks.append(f"findings left out, since they are decided: {(~is_open).sum():,}")
        asked = list(compress(zip(findings, drawn, strict=True), is_open)), decided
        queue = queue[is_open].reset_index(drop=True)
    log_remarks(remarks)
    if folder is not None:
        name, read_frame = detections.provenance.title, frames.read if frames else None
        with folder.replacing() as new:
            remarks = [*reading.remarks, *remarks]
            write_review_page(new / "index.html", name, queue, boxes, asked, read_frame, pictures, remarks)
            write_csv(new / "queue.csv", queue)
            if export and len(queue):
                top = queue["image"].drop_duplicates().head(export).tolist()
                classes = known.classes if known is not None else detections.provenance.classes
                log_remarks(export_frames(new, top, classes, images, boxes[boxes["image"].isin(top)], known))
    return queue
