"""From the files or objects that `evaluate` is given to one Run per detector."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from uqdet.analysis.params import Statistics
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.analysis.shared.run import Run, build_run
from uqdet.api.evaluate.unnamed import share_unnamed
from uqdet.api.monitor import require_same_detector, warn_of_unlisted_frames
from uqdet.core.errors import UqdetError
from uqdet.core.labels import Labels
from uqdet.data.detections.parquet import save_detections
from uqdet.data.detections.read import Listing, read_with_listing
from uqdet.data.detections.table import Detections
from uqdet.data.names import NameIndex

Predictions = str | Path | Detections
BORROWED = 0.5
"""Without predictions to fit on, this share of the test frames stands in for them."""

_log = logging.getLogger("uqdet")


def load_runs(labels: Labels, sources: dict[str, list[Predictions]], statistics: Statistics) -> list[Run]:
    """`sources` holds one entry per detector under `test`, and as many or none under `shifted` and `fit`."""
    count = len(sources["test"])
    if not count:
        raise UqdetError("there are no predictions. Give at least one file.")
    for role, given in sources.items():
        if len(given) not in (0, count):
            raise UqdetError(
                f"{role}: {len(given)} given for {count} predictions. Give one for each, in the same order, or none."
            )
    shares = _share_frames(labels, {role: given for role, given in sources.items() if given})
    read = {role: [_read(source, own) for source in sources[role]] for role, own in shares.items()}
    names = _distinct_names(sources["test"], [detections for detections, _ in read["test"]])
    runs = []
    for index, (name, title) in enumerate(names):
        splits, omits_empty_frames = {}, False
        for role, own in shares.items():
            detections, listing = read[role][index]
            _require_same_model(read["test"][index][0], detections, role, title)
            if own is None and listing == "none":
                warn_of_unlisted_frames(sources[role][index])
                omits_empty_frames = True
            provenance = detections.provenance.model_copy(update={"name": name, "title": title})
            splits[role] = MatchedDetections(role, replace(detections, provenance=provenance), own, statistics)
        if "fit" in splits and (shared := splits["test"].images.isin(splits["fit"].images).sum()):
            _log.warning(f"warning: {shared:,} frames to fit on are test frames too; no repair is scored on those.")
        run = build_run(splits["test"], splits.get("shifted"), splits.get("fit"), BORROWED)
        runs.append(replace(run, omits_empty_frames=omits_empty_frames))
    return runs


def _share_frames(labels: Labels, sources: dict[str, list[Predictions]]) -> dict[str, Labels | None]:
    """The labels of each role's frames, so that the shifted frames' objects are not counted as missed on test."""
    if len(sources) == 1:
        return {"test": labels}
    named, complete = {}, set()
    for role, given in sources.items():
        read = [each for source in given if (each := _read_named(source, labels, role))]
        if len(read) < len(given):
            _log.warning("warning: no shifted frame is in the labels, so only the analyses that need none use them.")
            continue
        named[role] = {image for detections, _ in read for image in detections.frames["image"]}
        if all(listing == "every" for _, listing in read):
            complete.add(role)
    shares = share_unnamed(labels.frames, named, complete)
    return {role: labels.select(shares[role]) if role in shares else None for role in sources}


def _read_named(source: Predictions, labels: Labels, role: str) -> tuple[Detections, Listing] | None:
    """None for shifted predictions of which no frame has labels."""
    try:
        return _read(source, labels, "named")
    except UqdetError:
        if role != "shifted" or _any_labelled(_read(source, None)[0].frames["image"], labels):
            raise
        return None


def _any_labelled(images: Iterable[str], labels: Labels) -> bool:
    index, ids = NameIndex(labels.frames["image"]), getattr(labels, "image_ids", {})
    return any(image in ids or index.find(image) for image in images)


def _read(
    source: Predictions, labels: Labels | None, frames: Literal["labelled", "named"] = "labelled"
) -> tuple[Detections, Listing]:
    if not isinstance(source, Detections):
        return read_with_listing(source, labels, frames=frames)
    # Through a file, so that an object is checked and aligned exactly as a file is.
    with TemporaryDirectory() as folder:
        path = Path(folder) / "detections.parquet"
        save_detections(source, path)
        try:
            return read_with_listing(path, labels, frames=frames)
        except UqdetError as error:
            raise UqdetError(str(error).replace(str(path), source.provenance.name)) from None


def _require_same_model(test: Detections, other: Detections, role: str, title: str) -> None:
    ours, theirs = test.provenance, other.provenance
    if ours.model_hash and theirs.model_hash and ours.model_hash != theirs.model_hash:
        raise UqdetError(
            f"{role}: the file for {title} was made by another model ({theirs.title}). "
            "Give each detector's own, in the order of the predictions."
        )
    require_same_detector(f"{role}: the file for {title}", theirs, ours)


def _distinct_names(sources: Sequence[Predictions], read: Sequence[Detections]) -> list[tuple[str, str]]:
    """A name that is safe as a folder's, and a title. Namesakes go by their file, their folder or their position."""
    paths = [Path() if isinstance(source, Detections) else Path(source).absolute() for source in sources]
    given = [detections.provenance.name for detections in read]
    for names in (
        given,
        [path.stem for path in paths],
        [f"{path.parent.name}-{path.stem}" if path.stem else "" for path in paths],
        [f"{name}-{position}" for position, name in enumerate(given, start=1)],
    ):
        safe = [re.sub(r"[^\w-]", "_", name) for name in names]
        if all(safe) and len({name.lower() for name in safe}) == len(safe):
            break
    titles = [detections.provenance.title for detections in read]
    return [
        (key, name if title == old else title) for key, name, title, old in zip(safe, names, titles, given, strict=True)
    ]
