"""`review`: what is most worth a person's look."""

from pathlib import Path

import pandas as pd

from uqdet.analysis.frame_ranking import labelling_queue
from uqdet.analysis.label_errors import review_queue
from uqdet.analysis.params import Statistics
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.api.outputs import output_folder
from uqdet.api.pictures import FramePictures
from uqdet.api.reading import GivenLabels, GivenPredictions, read_inputs
from uqdet.core.csv import write_csv
from uqdet.core.errors import UqdetError
from uqdet.core.params import validate
from uqdet.data.remarks import log_remarks
from uqdet.report.review import is_review_page, write_review_page

_UNFITTED = "the frames are too few to fit the detector's errors on, so the probabilities are rough guesses."


def review(
    labels: GivenLabels | None,
    predictions: GivenPredictions,
    *,
    images: str | Path | None = None,
    iou: float = 0.5,
    out: str | Path | None = None,
) -> pd.DataFrame:
    """The queue: every disagreement of labels and detections, with its `kind`, likely label errors first.

    With `labels=None` it has one row per frame, those most worth labelling first. With `out`, queue.csv and index.html
    are written to that folder; `images`, a folder or zip, gives the page its crops.

        queue = uqdet.review("labels.json", "results.json")
        queue[queue["kind"] == "missing_label"].head()
    """
    folder, statistics = None if out is None else output_folder(out), validate({"iou": iou}, Statistics)
    reading = read_inputs(labels, {"test": [predictions]})
    detections, known = reading.results["test"][0].valid.detections, reading.labels.get("test")
    pictures = None if images is None or folder is None else FramePictures(images, detections.frames["image"], known)
    remarks = list(pictures.remarks) if pictures else []
    if known is None:
        queue = labelling_queue(detections)
    else:
        queue, fitted = review_queue(MatchedDetections("test", detections, known, statistics))
        remarks += [] if fitted else [_UNFITTED]
    log_remarks(remarks)
    if folder is not None:
        _require_no_loss(folder, queue)
        read_frame = pictures.read if pictures else None
        write_review_page(folder / "index.html", queue, detections, known, read_frame, [*reading.remarks, *remarks])
        write_csv(folder / "queue.csv", queue)
    return queue


def _require_no_loss(folder: Path, queue: pd.DataFrame) -> None:
    """People keep their verdicts in a column of the queue."""
    page, table = folder / "index.html", folder / "queue.csv"
    if page.exists() and not is_review_page(page):
        raise UqdetError(f"{page} is not a page of `uqdet review`, and would be overwritten. Give another folder.")
    if table.exists():
        with table.open("rb") as file:
            if file.readline().strip() != ",".join(queue.columns).encode():
                raise UqdetError(f"{table} has other columns, which would be lost. Move it, or give another folder.")
