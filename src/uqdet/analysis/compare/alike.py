"""Two sets of predictions on the same frames, labels and classes, so that they differ only by their detectors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uqdet.analysis.matching.run import SCORED, Run, build_run
from uqdet.core.boxes import CORNERS
from uqdet.core.errors import UqdetError, some
from uqdet.metrics.matched import MatchedDetections
from uqdet.metrics.matching import Boxes, find_overlaps
from uqdet.stats.params import Statistics
from uqdet.stats.sequences import Sequences, rule_for_other_data
from uqdet.tables.detections import Detections
from uqdet.tables.labels import ANY_CLASS, Labels
from uqdet.tables.names import is_among

_LEAST_AGREEMENT = 0.25
"""Two labellings of the same images agree on a larger share of their objects, and those of other images on less."""


@dataclass(frozen=True)
class Stored:
    """One detector's predictions on one split, as a study or `evaluate` kept them."""

    detections: Detections
    labels: Labels
    """The labels of at least the frames that it saw."""
    sequences: Sequences | None = None
    """None where they were not recorded."""
    is_rebuilt: bool = False
    """It comes from match tables. Those lack ignore regions, whose detections have `ignored` set, and empty frames."""
    empty_frames: int = 0
    """How many frames it lacks for that reason."""
    corruption: str = ""
    """As in "fog at severity 3". The labels do not show it."""


@dataclass(frozen=True)
class Alike:
    first: Run
    later: Run
    cautions: list[str]

    def is_identical(self) -> bool:
        """Whether every score must come out the same."""
        own, theirs = ([*run.splits.values(), run.val] for run in (self.first, self.later))
        return self.first.provenance.box_family == self.later.provenance.box_family and all(
            _rows(one).equals(_rows(other)) for one, other in zip(own, theirs, strict=True)
        )


def _rows(split: MatchedDetections) -> pd.DataFrame:
    return split.detections.rows.iloc[np.argsort(split.frame, kind="stable")].reset_index(drop=True)


def scored_alike(
    first: Mapping[str, Stored],
    later: Mapping[str, Stored],
    names: tuple[str, str],
    statistics: Statistics,
    borrow: float,
) -> Alike:
    """Restrict two revisions' predictions to the frames, labels and classes that they share.

    Each mapping has `test`, and perhaps shifts and `val`. `names` are those of the two revisions.

    Unless both have frames of `val` in common, the share `borrow` of the test frames stands in for those.
    """
    splits, cautions = {}, _on_forms(first["test"], later["test"], names)
    named = [name for name in {**first, **later} if name not in (*SCORED, "val")]
    for name in (*SCORED, *named, "val"):
        pair = None
        if name in first and name in later:
            if first[name].corruption != later[name].corruption:
                one, other = (side[name].corruption or "no corruption" for side in (first, later))
                cautions.append(
                    f"The shift {name} is {one} in {names[0]} and {other} in {names[1]}, so it is left out."
                )
                continue
            pair = _split_alike(name, first[name], later[name], names, statistics, [] if name == "val" else cautions)
        if pair is not None:
            splits[name] = pair
        elif name == "test":
            raise UqdetError(
                f"{names[0]} and {names[1]} share no test frame: the images or their names differ. "
                "Run both on the same data."
            )
        elif name != "val" and any(name in side for side in (first, later)):
            cautions.append(f"{names[0]} and {names[1]} share no labelled {name} frame, so those are left out.")
    own, theirs = ({name: pair[side] for name, pair in splits.items()} for side in (0, 1))
    runs = [build_run(each["test"], each.get("shifted"), each.get("val"), borrow) for each in (own, theirs)]
    for name in filter(splits.__contains__, named):
        runs = [run.with_shift(split) for run, split in zip(runs, splits[name], strict=True)]
    return Alike(runs[0], runs[1], cautions)


def _on_forms(first: Stored, later: Stored, names: tuple[str, str]) -> list[str]:
    """Cautions on a correction of scores or variances that only one side has, and that would pass for a change."""
    one, other = first.detections.provenance.form, later.detections.provenance.form
    if not (one and other):
        return []
    keys = ["scores"] if one.scores != other.scores else []
    keys += [key for key in ("box_prior", "canvas") if bool(getattr(one, key)) != bool(getattr(other, key))]
    return [
        f"{names[0]} was made as with {one.option(key)}, and {names[1]} as with {other.option(key)}. "
        "That alone changes the figures on scores or variances."
        for key in keys
    ]


def _split_alike(
    split: str, first: Stored, later: Stored, names: tuple[str, str], statistics: Statistics, cautions: list[str]
) -> tuple[MatchedDetections, MatchedDetections] | None:
    """Match both sides of a split on what they share, and say so in `cautions`. None if they share no frame."""
    later = _renamed(later, first.labels)
    first, later = _with_empty_frames(first, later), _with_empty_frames(later, first)
    shared = _same_images(first, later)
    if shared.empty:
        return None
    own, theirs = first.labels.select(shared), later.labels.select(shared)
    for name, side in zip(names, (first, later), strict=True):
        if (model := side.detections.provenance).coverage.maybe_trained_on and split != "val":
            cautions.append(f"In {name}, {model.name} may have been trained on the {split} frames.")
    if {len(side.detections.frames) for side in (first, later)} != {len(shared)}:
        cautions.append(
            f"The {split} frames differ: {names[0]} has {len(first.detections.frames):,} and {names[1]} has "
            f"{len(later.detections.frames):,}. Both are scored on the {len(shared):,} that they share."
        )
    apart = _unlisted(own, theirs) | _unlisted(theirs, own)
    if apart:
        cautions.append(f"The classes differ between {names[0]} and {names[1]}. Left out: {some(sorted(apart))}.")
    classes = tuple(name for name in dict.fromkeys([*own.classes, *theirs.classes]) if name not in apart)
    own, theirs = (
        replace(each[is_among(each.boxes["label"], [*classes, ANY_CLASS])], classes=classes) for each in (own, theirs)
    )
    uses_later = first.is_rebuilt and not later.is_rebuilt
    if relabelled := _relabelled(own, theirs, with_regions=not (first.is_rebuilt or later.is_rebuilt)):
        if not all("checksum" in each.frames for each in (own, theirs)) and _disagree(own, theirs):
            return None
        cautions.append(
            f"The labels of {names[0]} and {names[1]} differ on {relabelled:,} of {len(shared):,} {split} frames. "
            f"Both are scored on those of {names[uses_later]}."
        )
    labels, sequences = (theirs, later.sequences) if uses_later else (own, first.sequences)
    if sequences is None or sequences.independent:  # if either knows of videos, the frames are not independent
        sequences = next(
            (each for each in (first.sequences, later.sequences) if each and each.names is not None), sequences
        )
    statistics = statistics.model_copy(update={"sequences": rule_for_other_data(labels.frames, statistics.sequences)})

    def matched(side: Stored, sequences: Sequences | None) -> MatchedDetections:
        found = side.detections.select(shared)
        kept = is_among(found.rows["label"], classes)
        if first.is_rebuilt and later.is_rebuilt:
            kept = kept & ~found.rows["ignored"].to_numpy(bool)
        return MatchedDetections(split, found[kept], labels, statistics, sequences)

    before = matched(first, sequences)
    return before, matched(later, before.sequences)


def _renamed(side: Stored, like: Labels) -> Stored:
    """Give the frames the names that `like` has for them, where one of the two leaves out the folders."""
    known, own = like.short_names, side.labels.short_names
    by_short_name = {short: image for image, short in known.items()}
    names = {
        image: by_short_name.get(image, short)
        for image, short in own.items()
        if image not in known and (image in by_short_name or short in known)
    }
    names = {image: new for image, new in names.items() if new not in own}
    if not names:
        return side

    def renamed(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(image=table["image"].map(lambda image: names.get(image, image)).astype("str"))

    found, labels, sequences = side.detections, side.labels, side.sequences
    if sequences and sequences.names is not None:
        sequences = replace(sequences, names=sequences.names.rename(names))
    return replace(
        side,
        detections=replace(found, rows=renamed(found.rows), frames=renamed(found.frames)),
        labels=replace(labels, boxes=renamed(labels.boxes), frames=renamed(labels.frames)),
        sequences=sequences,
    )


def _with_empty_frames(side: Stored, other: Stored) -> Stored:
    """Add the empty frames that match tables do not list, so that the other's false detections on them count."""
    seen, boxes = other.detections.frames, other.labels.boxes
    objects = boxes.loc[~boxes["ignore"].astype(bool), "image"]
    empty = seen[~is_among(seen["image"], side.detections.frames["image"]) & ~is_among(seen["image"], objects)]
    if not 0 < len(empty) <= side.empty_frames:
        return side
    frames = pd.concat([side.detections.frames, empty], ignore_index=True)
    return replace(
        side,
        detections=replace(side.detections, frames=frames),
        labels=replace(side.labels, frames=frames[["image"]].assign(part="")),
    )


def _same_images(first: Stored, later: Stored) -> pd.Index:
    """The frames that both saw. A name does not count if the labels show that it is of another image."""
    seen = first.detections.frames["image"]
    shared = pd.Index(seen[is_among(seen, later.detections.frames["image"])], dtype="str")
    own, theirs = (
        side.labels.frames.set_index("image").reindex(shared, columns=["checksum", "width", "height"]).astype(object)
        for side in (first, later)
    )
    is_stated = own.notna() & theirs.notna()
    return shared[(own.where(is_stated, 0) == theirs.where(is_stated, 0)).all(axis=1)]


def _unlisted(labels: Labels, other: Labels) -> set[str]:
    """The classes with objects that the other data set does not know."""
    return set(labels.boxes["label"].unique()) - {*other.classes, ANY_CLASS} if other.lists_classes else set()


def _relabelled(first: Labels, later: Labels, with_regions: bool) -> int:
    """On how many frames the boxes differ."""
    sums = []
    for labels in (first, later):
        boxes = labels.boxes.astype({"image": object, "label": object, "ignore": bool} | dict.fromkeys(CORNERS, float))
        boxes = boxes.loc[~boxes["ignore"] | with_regions, ["image", "label", "ignore", *CORNERS]].round(2)
        hashes = pd.util.hash_pandas_object(boxes, index=False) // 2**24
        sums.append(hashes.astype("int64").groupby(boxes["image"]).sum().reindex(first.frames["image"], fill_value=0))
    return int((sums[0] != sums[1]).sum())


def _disagree(first: Labels, later: Labels) -> bool:
    """Whether the boxes lie so far apart that they must be of other images with the same names."""
    images = pd.Index(first.frames["image"])
    fewer, more = (
        Boxes(labels.boxes[CORNERS].to_numpy(float), images.get_indexer(labels.boxes["image"]))
        for labels in sorted((first, later), key=len)
    )
    agreed = np.unique(find_overlaps(fewer, np.ones(len(fewer.key)), more, 0.5).detection)
    return len(agreed) < _LEAST_AGREEMENT * len(fewer.key)
