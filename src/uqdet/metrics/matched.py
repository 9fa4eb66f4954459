"""Labelled detections, which every analysis starts from, and their slices: `car`, `size:small`, `weather:rainy`."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, area
from uqdet.core.errors import UqdetError
from uqdet.core.seeds import stable_seed
from uqdet.metrics.matching import Boxes, Match, Overlaps, assign, find_overlaps, rows_by_key, share_inside
from uqdet.metrics.signals import detection_signals, frame_means, label_signals, without_longest_gap
from uqdet.stats.estimate import divide
from uqdet.stats.findings import Findings
from uqdet.stats.params import Statistics
from uqdet.stats.resampling import Resamples, resamples_of
from uqdet.stats.sequences import Sequences, find_sequences
from uqdet.tables.detections import Detections
from uqdet.tables.labels import ANY_CLASS, Labels, is_distractor
from uqdet.tables.names import is_among, positions

_LOOSEST_USUAL_IOU = 0.1
Masks = dict[str, np.ndarray]


class MatchedDetections:
    """One detector's detections on the frames that it saw, and the labels of those frames.

    Frames are numbered in order of their short names, which seeded draws go by, so no folder changes a result.
    `frame`, `label` and `score` have one entry per row of `detections`; `object_frame`, `object_label` and
    `object_boxes` one per row of `objects`. Labels index `classes`.
    """

    def __init__(
        self,
        name: str,
        detections: Detections,
        labels: Labels | None,
        statistics: Statistics,
        sequences: Sequences | None = None,
    ) -> None:
        """Give the data set's `sequences` where they are known already. Otherwise they are found when first needed."""
        self._sequences = sequences
        self.name = name
        self.statistics = statistics
        short_names = {} if labels is None else labels.short_names
        self.short_names = {image: short_names.get(image, image) for image in detections.frames["image"].tolist()}
        frames = detections.frames.sort_values("image", key=lambda names: names.map(self.short_names))
        self.detections = replace(detections, frames=frames.reset_index(drop=True))
        self.images = pd.Index(self.detections.frames["image"], dtype="str")
        self.frame = _positions(self.images, detections.rows["image"], f"{name}: a detection's frame is not listed")
        self.score = detections.rows["score"].to_numpy(float)
        if labels is not None:
            _positions(pd.Index(labels.frames["image"]), self.images, f"{name}: the labels lack the frame")
        self._labels = None if labels is None else labels.select(self.images)
        self._least_iou = min(statistics.iou, _LOOSEST_USUAL_IOU)

    @property
    def has_labels(self) -> bool:
        return self._labels is not None

    @property
    def labels(self) -> Labels:
        if self._labels is None:
            raise UqdetError(f"{self.name}: these predictions have no labels, and this analysis needs them.")
        return self._labels

    @property
    def classes(self) -> tuple[str, ...]:
        return self.labels.classes

    @cached_property
    def fit_half(self) -> list[str]:
        """The frames that a study marks as its half `fit`, which picked the checkpoint. Other labels mark none."""
        frames = self.labels.frames
        return list(frames.loc[frames["half"].isin(["fit"]), "image"]) if "half" in frames else []

    @cached_property
    def label(self) -> np.ndarray:
        return self._class_numbers(self.detections.rows["label"])

    @cached_property
    def boxes(self) -> np.ndarray:
        return self.detections.boxes

    @cached_property
    def objects(self) -> pd.DataFrame:
        """The labelled boxes, without ignore regions."""
        return self.labels.boxes[~self.labels.boxes["ignore"].astype(bool)].reset_index(drop=True)

    @cached_property
    def object_frame(self) -> np.ndarray:
        return self.images.get_indexer(self.objects["image"])

    @cached_property
    def object_label(self) -> np.ndarray:
        return self._class_numbers(self.objects["label"])

    @cached_property
    def object_boxes(self) -> np.ndarray:
        return self.objects[CORNERS].to_numpy(float)

    @cached_property
    def rows_by_class(self) -> list[np.ndarray]:
        return rows_by_key(self.label, len(self.classes))

    @cached_property
    def ranked_by_class(self) -> list[np.ndarray]:
        """Each class's rows by falling score. Equal scores go by frame, as in COCO's AP."""
        return [rows[np.lexsort((self.frame[rows], -self.score[rows]))] for rows in self.rows_by_class]

    @cached_property
    def objects_by_class(self) -> list[np.ndarray]:
        return rows_by_key(self.object_label, len(self.classes))

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the frames' names, which is equal for splits of the same frames."""
        return stable_seed(*sorted(self.short_names.values()))

    @property
    def sequences(self) -> Sequences:
        if self._sequences is None:
            frames = self.labels.frames if self.has_labels else self.detections.frames
            self._sequences = find_sequences(frames, self.statistics.sequences, self._signals)
        return self._sequences

    @cached_property
    def unit(self) -> np.ndarray:
        """`(frames,)` what each frame is resampled and split with: its sequence, its block, or only itself."""
        return self.sequences.units(self.images)

    @cached_property
    def unit_names(self) -> dict[str, str]:
        """From each frame to the name that seeded halves draw its unit by."""
        return self.sequences.unit_names(self.images, self.short_names)

    def _signals(self) -> np.ndarray:
        if not self.has_labels:
            return detection_signals(self.detections)
        frames, correct = len(self.images), self.match.correct
        errors = [
            divide(np.bincount(self.frame, correct, frames), np.bincount(self.object_frame, minlength=frames)),
            frame_means(self.frame[correct], self.match.iou[correct], frames),
            frame_means(self.frame[correct], self.score[correct], frames),
            np.log1p(np.bincount(self.frame, self.score * ~(correct | self.match.ignored), frames)),
        ]
        own = without_longest_gap(np.column_stack(errors), self.frame, self.images.tolist())
        return label_signals(self.labels, own[positions(self.labels.frames["image"], self.images)])

    @cached_property
    def resamples(self) -> Resamples:
        return resamples_of(self.unit, self.fingerprint, self.statistics.resamples, self.statistics.seed)

    @cached_property
    def match(self) -> Match:
        return assign(self._overlaps, self._inside_ignored, self.statistics.iou)

    @cached_property
    def unverified(self) -> np.ndarray:
        """`(detections,)` whether the frame may have objects of that class without a box, as LVIS's frames do."""
        if "complete_classes" not in self.labels.frames:
            return np.zeros(len(self.score), bool)
        listed = self.labels.frames.set_index("image")["complete_classes"].reindex(self.images)
        has_list, numbers = listed.notna().to_numpy(), {name: number for number, name in enumerate(self.classes)}
        complete = [
            frame * len(numbers) + numbers[name]
            for frame, names in zip(np.flatnonzero(has_list), listed.dropna(), strict=True)
            for name in json.loads(names)
            if name in numbers
        ]
        return has_list[self.frame] & ~np.isin(self.frame * len(numbers) + self.label, complete)

    @cached_property
    def excused_up_to(self) -> np.ndarray:
        """`(detections,)` the highest IoU threshold at which it counts neither way if it finds no object.

        That is its share within a region for every class, its IoU with a distractor, or 1 if it is `unverified`.
        Crowds are not in it, since some metrics take them for objects.
        """
        highest, overlaps = self._in_general_region.copy(), self.distractor_overlaps
        np.maximum.at(highest, overlaps.detection, overlaps.iou)
        return highest

    @cached_property
    def in_crowd(self) -> np.ndarray:
        """`(detections,)` its largest share within a crowd or a region for every class; 1 if it is `unverified`."""
        boxes = self.labels.boxes
        crowds = boxes[boxes["ignore"].to_numpy(bool) & (boxes["label"] != ANY_CLASS) & ~is_distractor(boxes)]
        return np.maximum(share_inside(self._keyed_detections, self._of_class(crowds)), self._in_general_region)

    @cached_property
    def distractor_overlaps(self) -> Overlaps:
        distractors = self.labels.boxes[is_distractor(self.labels.boxes)]
        return find_overlaps(self._keyed_detections, self.score, self._of_class(distractors), 0)

    def overlaps_from(self, iou: float) -> Overlaps:
        """The pairs of a detection and an object of its class: all from this IoU, and perhaps looser ones."""
        return self._overlaps if iou >= self._least_iou else self._find_overlaps(iou)

    def match_at(self, iou: float) -> Match:
        return self.match if iou == self.statistics.iou else assign(self.overlaps_from(iou), self._inside_ignored, iou)

    def judged(self, min_score: float) -> np.ndarray:
        """The rows with at least this score that count as right or wrong."""
        return np.flatnonzero((self.score >= min_score) & ~self.match.ignored)

    def column(self, name: str) -> np.ndarray | None:
        """A column of the detections, or None if the detector does not give it."""
        return self.detections.rows[name].to_numpy(float) if self.detections.has(name) else None

    def select(self, images: Iterable[str], name: str | None = None) -> "MatchedDetections":
        own = self.detections.select(self.images[is_among(self.images, images)])  # not another split's namesakes
        return MatchedDetections(name or self.name, own, self._labels, self.statistics, self.sequences)

    def match_table(self) -> pd.DataFrame:
        """The detections with `correct`, `ignored`, `iou`, and the matched object's `true_x1` to `true_y2`."""
        truth = self.objects[CORNERS].reindex(self.match.object).add_prefix("true_").reset_index(drop=True)
        rows = self.detections.rows.reset_index(drop=True)
        return rows.assign(correct=self.match.correct, ignored=self.match.ignored, iou=self.match.iou).join(truth)

    @cached_property
    def _overlaps(self) -> Overlaps:
        return self._find_overlaps(self._least_iou)

    def _find_overlaps(self, iou: float) -> Overlaps:
        objects = self._keyed(self.object_boxes, self.object_frame, self.object_label)
        return find_overlaps(self._keyed_detections, self.score, objects, iou)

    @cached_property
    def _inside_ignored(self) -> np.ndarray:
        return np.maximum(self.in_crowd, self.excused_up_to)

    @cached_property
    def _in_general_region(self) -> np.ndarray:
        general = self.labels.boxes[(self.labels.boxes["label"] == ANY_CLASS).to_numpy(bool)]
        regions = Boxes(general[CORNERS].to_numpy(float), self.images.get_indexer(general["image"]))
        return np.maximum(share_inside(Boxes(self.boxes, self.frame), regions), self.unverified)

    @cached_property
    def _keyed_detections(self) -> Boxes:
        return self._keyed(self.boxes, self.frame, self.label)

    def _of_class(self, boxes: pd.DataFrame) -> Boxes:
        frame = self.images.get_indexer(boxes["image"])
        return self._keyed(boxes[CORNERS].to_numpy(float), frame, self._class_numbers(boxes["label"]))

    def _keyed(self, corners: np.ndarray, frame: np.ndarray, label: np.ndarray) -> Boxes:
        return Boxes(corners, frame * len(self.classes) + label)

    def _class_numbers(self, labels: pd.Series) -> np.ndarray:
        return _positions(pd.Index(self.classes, dtype="str"), labels, f"{self.name}: the labels have no class")


def findings_on(*splits: MatchedDetections) -> Findings:
    """Empty findings about the detector that made these splits."""
    model = splits[0].detections.provenance
    findings = Findings(model, {split.name: split.fingerprint for split in splits})
    for split in splits:
        if split.detections.provenance.coverage.maybe_trained_on:
            findings.cautions[split.name] = f"{model.name} may have been trained on these frames"
    return findings


def _positions(known: pd.Index, names: pd.Series | pd.Index, problem: str) -> np.ndarray:
    found = positions(names, known)
    if (found < 0).any():
        raise UqdetError(f"{problem}: {names.array[found.argmin()]!r}. Give the labels that belong to the predictions.")
    return found


def class_slices(split: MatchedDetections, label: np.ndarray) -> Masks:
    return {name: label == number for number, name in enumerate(split.classes)}


def object_slices(split: MatchedDetections) -> Masks:
    """Masks over `split.objects`, by size, frame attribute and occlusion. Empty slices are left out."""
    masks = _by_size(split, split.object_boxes) | _by_attribute(split, split.object_frame)
    occluded = split.objects["occluded"].astype("boolean")
    masks["occluded:yes"] = occluded.fillna(False).to_numpy(bool)
    masks["occluded:no"] = (~occluded).fillna(False).to_numpy(bool)
    return {name: mask for name, mask in masks.items() if mask.any()}


def detection_slices(split: MatchedDetections) -> Masks:
    """Masks over the detections, by their own size and by frame attribute. Only an object can be occluded."""
    return _by_size(split, split.boxes) | _by_attribute(split, split.frame)


def _by_size(split: MatchedDetections, boxes: np.ndarray) -> Masks:
    size = np.searchsorted(np.square(sorted(split.statistics.size_limits)), area(boxes), "right")
    return {f"size:{name}": size == number for number, name in enumerate(("small", "medium", "large"))}


def _by_attribute(split: MatchedDetections, frame: np.ndarray) -> Masks:
    frames = split.labels.frames.set_index("image").reindex(split.images)
    return {
        f"{attribute}:{value}": frames[attribute].isin([value]).to_numpy(bool)[frame]
        for attribute in split.statistics.slice_by
        if attribute in frames
        for value in sorted(frames[attribute].dropna().unique())
        if value != ""
    }
