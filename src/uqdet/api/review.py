"""`review`: what is most worth a person's look."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from uqdet.analysis.params import Statistics
from uqdet.analysis.review.frame_ranking import labelling_queue
from uqdet.analysis.review.label_errors import review_queue
from uqdet.api.outputs import OutputFolder
from uqdet.api.pictures import FramePictures
from uqdet.core.errors import log_remarks
from uqdet.core.params import validate
from uqdet.io.read import GivenLabels, GivenPredictions, read
from uqdet.io.results.options import ReadOptions
from uqdet.metrics.matched import MatchedDetections
from uqdet.report.review import write_review_page
from uqdet.tables.csv import write_csv

_UNFITTED = "the frames are too few to fit the detector's errors on, so the probabilities are rough guesses."


def review(
    labels: GivenLabels | None,
    predictions: GivenPredictions,
    *,
    images: str | Path | None = None,
    iou: float = 0.5,
    sequences: str = "auto",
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
    inputs = [labels, predictions, images]
    folder = None if out is None else OutputFolder(Path(out).expanduser(), "queue.csv", force, inputs)
    if folder is not None:
        folder.require_free(["index.html", "queue.csv"])  # people keep their verdicts in the queue
    options["part"] = options.get("part") or "all"  # labels need mending in every part
    reading = read(labels, predictions, images=images, **options)
    detections, known = reading.detections, reading.labels.get("test")
    pictures = None if images is None or folder is None else FramePictures(images, detections.frames["image"], known)
    remarks = list(pictures.remarks) if pictures else []
    if known is None:
        queue = labelling_queue(detections)
    else:
        split = MatchedDetections("test", detections, known, statistics)
        queue, fitted = review_queue(split)
        remarks += [found] if (found := split.sequences.describe(split.images)) else []
        remarks += [] if fitted else [_UNFITTED]
    log_remarks(remarks)
    if folder is not None:
        read_frame = pictures.read if pictures else None
        with folder.replacing() as new:
            write_review_page(new / "index.html", queue, detections, known, read_frame, [*reading.remarks, *remarks])
            write_csv(new / "queue.csv", queue)
    return queue
