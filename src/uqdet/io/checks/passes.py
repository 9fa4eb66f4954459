"""Whether the passes of a merge mean the same by their classes, boxes and scores. One pass stands in for labels."""

import shlex
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS, paired_iou
from uqdet.core.errors import UqdetError
from uqdet.core.score_cut import ScoreCut
from uqdet.io.checks.boxes import likely_scales, mends_sizes
from uqdet.io.checks.evidence import TIGHT, Meeting, Pairs, confident, outweighs
from uqdet.io.checks.numberings import renumberings
from uqdet.io.results.boxformats import corner_array, sizes_of, to_corners
from uqdet.tables.detections import Detections
from uqdet.tables.labels import Labels
from uqdet.tables.names import renamed

_PAIRS = 100_000
_BEST = 20
"""So many boxes of each frame stand in for its objects."""
_NEARLY_ALL = 0.85
_ENOUGH = 10
_SCORE_GAP = 0.15
_CUT_GAP = 0.1
_CLEAR = 0.15
"""The share of objects that another reading has to win. One factor fits only the padded images of one shape."""
_SAW = "one of the two saw the image {}. Map that pass's boxes back to the original image"
_OTHER_FORMAT = "one of the two is read in another box format. Write the boxes of all passes in one format"
_OTHER_IDS = "the image ids of one of the two are shifted by 1. Number the images alike in all passes"


@dataclass(frozen=True)
class _Comparison:
    """A pass against the best boxes of another, the reference."""

    reference: Detections
    other: Detections

    @cached_property
    def objects(self) -> Labels:
        rows = self.reference.rows[["image", "label", *CORNERS, "score"]]
        best = rows.sort_values("score", ascending=False, kind="stable").groupby("image").head(_BEST)
        best = best[best["score"] >= best["score"].median()] if len(best) > 100 else best
        return Labels(self.reference.frames, best.assign(ignore=False).reset_index(drop=True), ())

    @cached_property
    def rows(self) -> pd.DataFrame:
        return confident(self.other.rows, self.objects, _PAIRS)

    @cached_property
    def meeting(self) -> Meeting:
        return Pairs(self.rows["image"], self.objects).meet(corner_array(self.rows))

    @cached_property
    def met(self) -> pd.DataFrame:
        """For each object, the pass's best box on it, beside the object's `truth` (its class) and `truth_score`."""
        objects, first = np.unique(self.meeting.object, return_index=True)
        keep = (objects >= 0) & self.meeting.finds_objects
        own = self.objects.boxes.iloc[self.meeting.pairs.rows[objects[keep]]]
        met = self.rows[["label", "score"]].iloc[first[keep]]
        return met.assign(truth=own["label"].to_numpy(), truth_score=own["score"].to_numpy())

    @cached_property
    def numbering(self) -> dict[str, str]:
        """From each of the pass's ids to the reference's, if they count in two of the usual ways."""
        ids, agrees = list(self.other.rows["label"].unique()), self.met["label"] == self.met["truth"]
        for numbering in renumberings(ids) if self.other.provenance.origin.class_ids else ():
            would = renamed(self.met["label"], numbering) == self.met["truth"]
            wins, losses = int((would & ~agrees).sum()), int((agrees & ~would).sum())
            if outweighs(wins, losses) and would.mean() >= 0.7 and wins >= 0.7 * (~agrees).sum():
                return numbering
        return {}

    @cached_property
    def swapped(self) -> dict[str, str]:
        """From each class that the reference calls otherwise to that name. Merely confusing two classes gives none."""
        pairs, totals = Counter(zip(self.met["label"], self.met["truth"], strict=True)), Counter(self.met["label"])
        moved = {
            name: truth
            for (name, truth), count in sorted(pairs.items())
            if name != truth and count >= _NEARLY_ALL * totals[name] and outweighs(count, totals[name] - count)
        }
        own, known = (set(each.rows["label"].unique()) for each in (self.other, self.reference))
        targets = Counter(moved.values())
        return {
            name: truth
            for name, truth in moved.items()
            if targets[truth] == 1 and (truth in moved or (truth not in own and (name in targets or name not in known)))
        }

    @cached_property
    def misplacement(self) -> str | None:
        """How the pass's boxes differ, with advice, if undoing that makes them meet the reference's clearly better."""
        if self.meeting.is_tight:
            return None
        pairs, boxes = self.meeting.pairs, self.meeting.boxes
        sizes = sizes_of(self.rows, self.other.frames)
        guesses = {
            _SAW.format("mirrored"): _mirrored(boxes, sizes[:, 0], pairs, [0, 2]),
            _SAW.format("upside down"): _mirrored(boxes, sizes[:, 1], pairs, [1, 3]),
        }
        meetings = {words: pairs.meet(guess) for words, guess in guesses.items()}
        # A mirror's axis is estimated for each frame, which fits some boxes by chance.
        meetings = {words: each for words, each in meetings.items() if each.is_tight}
        for scale in likely_scales(boxes, np.full_like(sizes, np.nan), pairs):
            if mends_sizes(meeting := pairs.meet(scale.undo(boxes, sizes)), self.meeting):
                meetings[_SAW.format(f"resized by {scale}, padded, or with its sides swapped")] = meeting
        meetings[_OTHER_FORMAT] = max(map(pairs.meet, _in_other_formats(boxes)), key=lambda each: each.quality)
        clear = {
            words: each.quality
            for words, each in meetings.items()
            if len(each.found(each.iou >= TIGHT)) >= _ENOUGH and each.clearly_beats(self.meeting, share=_CLEAR)
        }
        return max(clear, key=clear.__getitem__) if clear else _OTHER_IDS if self.has_shifted_ids else None

    @property
    def has_shifted_ids(self) -> bool:
        """Whether its boxes miss the objects of their image, and meet those of the image with the next id."""
        images = self.rows["image"]
        if not images.str.fullmatch(r"[0-9]{1,18}").all() or self.meeting.finds_objects:
            return False
        shifted = ((images.astype("int64") + step).astype("str") for step in (-1, 1))
        meetings = (Pairs(names, self.objects).meet(self.meeting.boxes) for names in shifted)
        return any(each.is_tight and len(each.found()) >= _ENOUGH for each in meetings)

    @property
    def agrees(self) -> bool:
        return not (self.misplacement or self.numbering or self.swapped)

    @property
    def has_other_scores(self) -> bool:
        """Whether the gap between the two passes' scores of an object is larger than their scatter."""
        gap = (self.met["score"] - self.met["truth_score"]).to_numpy(float)
        return len(gap) >= _ENOUGH and bool(abs(gap.mean()) > max(_SCORE_GAP, 1.5 * gap.std()))


def in_one_numbering(
    passes: Mapping[str, Detections], settled: Collection[str]
) -> tuple[dict[str, Detections], list[str]]:
    """Renumber the classes of a pass that counts them otherwise than most. Returns the passes and remarks.

    The user has `settled` the classes of some passes.
    """
    reference, comparisons = _compared(passes)
    agreeing = [name for name, each in comparisons.items() if each.agrees]
    renumbered, remarks = dict(passes), []
    for name, each in comparisons.items() if 2 * (len(agreeing) + 1) > len(passes) else ():
        if name not in settled and each.numbering:
            renumbered[name] = with_classes_renamed(passes[name], each.numbering)
            example = ", ".join(f"{old} is {new}" for old, new in list(each.numbering.items())[-2:])
            remarks.append(f"{name} numbers its classes otherwise than {reference} and is renumbered: {example}.")
    return renumbered, remarks


def require_one_form(passes: Mapping[str, Detections], is_ensemble: bool) -> None:
    """Refuse a pass that lacks a correction which another has. An ensemble's other detectors may need none."""
    for (first, one), (second, other) in permutations(passes.items(), 2):
        has, lacks = one.provenance, other.provenance
        if not (has.form and lacks.form):
            continue
        is_one_model = has.model_hash is not None and has.model_hash == lacks.model_hash
        if (has.form.scores, lacks.form.scores) == ("corrected", "published") and (is_one_model or not is_ensemble):
            raise UqdetError(
                f"{first} has DETR's corrected scores, and {second} does not. Predict both with the same --scores."
                + ("" if is_one_model else f" If {second} is from another kind of detector, give --method ensemble.")
            )
        is_pooled = lacks.merge is not None or lacks.views > 1 or lacks.networks > 1 or lacks.fusion == "cluster"
        is_learned = lacks.learns_box_std or other.has("aleatoric_var_left")
        if has.form.box_prior and is_pooled and not (lacks.form.box_prior or is_learned):
            raise UqdetError(
                f"the box variance of {first} is shrunk toward a prior, and that of {second} is not. "
                "Make both with a --box-prior above 0, or both with --box-prior 0."
            )


def require_agreement(passes: Mapping[str, Detections], settled: Collection[str]) -> list[str]:
    """Refuse a pass whose boxes or classes are not the others'. Returns remarks on scores of another scale."""
    reference, comparisons = _compared(passes)
    remarks = []
    for name, each in comparisons.items():
        if each.misplacement:
            raise UqdetError(f"the boxes of {name} meet those of {reference} only if {each.misplacement}.")
        if (classes := each.numbering or each.swapped) and name not in settled and reference not in settled:
            flags = [_flag(name, old, new) for old, new in classes.items() if old != new]
            old, new = next((old, new) for old, new in classes.items() if old != new)
            raise UqdetError(
                f"{name} gives the class {old} to the objects that {reference} calls {new}. Give {' '.join(flags)}, "
                f"or {_flag(name, old, old)} to insist."
            )
        if each.has_other_scores:
            own, other = each.met[["score", "truth_score"]].mean()
            remarks.append(
                f"on the same objects, {name} has a mean score of {own:.2f} and {reference} of {other:.2f}, so "
                "score_var measures the gap between their scales. Calibrate the merged results before you use scores."
            )
    return remarks


def score_cuts(passes: Mapping[str, Detections]) -> dict[str, float]:
    """The lowest score of each pass that was cut well above another's. What it scored lower is unknown."""
    scores = {name: each.rows["score"].to_numpy(float) for name, each in passes.items() if len(each) >= 3 * _ENOUGH}
    lowest = min(scores, key=lambda name: scores[name].min(), default="")
    cuts = {}
    for name, own in scores.items():
        _, cut, edge = ScoreCut.of(own)
        is_below = scores[lowest] < cut - _CUT_GAP / 2
        is_far = cut - scores[lowest].min() >= _CUT_GAP and is_below.sum() >= max(_ENOUGH, 0.05 * len(is_below))
        if edge == "sharp" and is_far and not _Comparison(passes[name], passes[lowest]).has_other_scores:
            cuts[name] = cut
    return cuts


def with_classes_renamed(found: Detections, names: Mapping[str, str | None]) -> Detections:
    """Rename the classes in the rows and the provenance. A target of None leaves a class out."""
    if not names:
        return found
    label = renamed(found.rows["label"], {name: name for name in found.rows["label"].unique()} | dict(names))
    classes = dict.fromkeys(filter(None, (names.get(name, name) for name in found.provenance.classes)))
    provenance = found.provenance.model_copy(update={"classes": tuple(classes)})
    return replace(found, rows=found.rows.assign(label=label), provenance=provenance)[label.notna()]


def _compared(passes: Mapping[str, Detections]) -> tuple[str, dict[str, _Comparison]]:
    """A pass that most others agree with, if one of the first three is, and each other pass against it."""
    found = {name: each for name, each in passes.items() if len(each) >= _ENOUGH}
    tried: dict[str, dict[str, _Comparison]] = {}
    for reference in list(found)[:3]:
        tried[reference] = {name: _Comparison(found[reference], found[name]) for name in found if name != reference}
        if 2 * (sum(each.agrees for each in tried[reference].values()) + 1) > len(found):
            return reference, tried[reference]
    return next(iter(tried.items()), ("", {}))


def _in_other_formats(boxes: np.ndarray) -> list[np.ndarray]:
    """The corners that these would be if this pass, or the other, had been read in the wrong format."""
    size = boxes[:, 2:] - boxes[:, :2]
    as_sizes = np.hstack([boxes[:, :2], size])
    half = np.tile(size, 2) / 2
    return [as_sizes, to_corners(boxes, "xywh"), boxes - half, boxes + half, boxes[:, [1, 0, 3, 2]]]


def _mirrored(boxes: np.ndarray, lengths: np.ndarray, pairs: Pairs, sides: list[int]) -> np.ndarray:
    """Mirror the boxes in images of these widths or heights. An unknown one is that which most boxes of a frame fit."""
    detection, target = pairs.indices()
    own, objects, frame = boxes[detection], pairs.boxes[target], pairs.frame[detection]
    length = (own[:, sides].sum(axis=1) + objects[:, sides].sum(axis=1)) / 2
    turned = own.copy()
    turned[:, sides] = length[:, None] - own[:, sides[::-1]]
    fit = paired_iou(turned, objects)
    reach = pd.Series(np.maximum(own[:, sides[1]], objects[:, sides[1]])).groupby(frame).transform("max").to_numpy()
    guesses = np.full(pairs.frame.max(initial=-1) + 1, np.nan)
    possible = np.flatnonzero((fit >= 0.6) & (length >= 0.95 * reach))
    for number, chosen in pd.Series(possible).groupby(frame[possible]):
        rows = chosen.to_numpy()[:300]
        votes = (abs(length[rows, None] / length[rows] - 1) < 0.02) @ fit[rows]
        guesses[number] = np.median(length[rows][abs(length[rows] / length[rows[votes.argmax()]] - 1) < 0.02])
    mirrored = boxes.copy()
    mirrored[:, sides] = np.where(np.isnan(lengths), guesses[pairs.frame], lengths)[:, None] - boxes[:, sides[::-1]]
    return mirrored


def _flag(name: str, old: str, new: str) -> str:
    return f"--class-map {shlex.quote(f'{name}:{old}={new}')}"
