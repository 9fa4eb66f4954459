"""Reading several passes of any detector, checking that they agree, and merging them."""

import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import get_args

import numpy as np
import pandas as pd

from uqdet.core.boxes import CORNERS
from uqdet.core.covariance import DIAGONAL, FULL
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.progress import step
from uqdet.fusion.candidates import Candidates
from uqdet.fusion.passes import ABSENT, cluster, pool, with_abstentions
from uqdet.fusion.shrinkage import shrunk_merge, validate_prior
from uqdet.io.checks.passes import (
    in_one_numbering,
    require_agreement,
    require_one_form,
    score_cuts,
    with_classes_renamed,
)
from uqdet.io.labels.classes import meaning
from uqdet.io.memory import is_path
from uqdet.io.read import GivenPredictions, read
from uqdet.io.results.options import MergeMethod, ReadOptions, Stated
from uqdet.tables.conventions import Listing
from uqdet.tables.detections import REQUIRED_COLUMNS, Detections, VariancePart, covariance_columns
from uqdet.tables.names import renamed, respelled
from uqdet.tables.provenance import Merge, Provenance

_SHARED = {"dropout", "whole_channels", "rate", "noise", "head", "loss", "box_family"}
_SHARED |= {"chance", "members", "views", "fusion"}
"""The merged provenance keeps each of these, and the kind of data, where all passes agree."""
_FEW_IMAGES = 0.8
_CONFIDENT, _ENOUGH = 0.5, 10
_FOUND_BY = "found_by"
"""The column that counts the passes in which a detection was found."""


def merge_passes(
    results: Sequence[GivenPredictions],
    method: MergeMethod | None,
    iou: float,
    box_prior: float,
    options: ReadOptions,
    merged_name: str = "merged",
    are_own_views: bool = False,
) -> Detections:
    """Merge passes over the same images into detections with a variance.

    `are_own_views` skips the check that the boxes line up: uqdet has mapped those back to the image itself.
    """
    names = [str(given) if is_path(given) else f"pass {number}" for number, given in enumerate(results, start=1)]
    if len(set(names)) < len(names):
        raise UqdetError("a file is given twice. Give each pass once.")
    by_name = _agreeing_passes(results, names, method, options, are_own_views)
    passes, cuts = list(by_name.values()), score_cuts(by_name)
    log_remarks(
        f"{name} has no score under {cut:.2g}, unlike another pass. It has no say on weaker detections."
        for name, cut in cuts.items()
    )
    provenance = _merged_provenance(passes, method, iou, merged_name)
    merged = _merged_detections(passes, [cuts.get(name, 0) for name in names], iou, box_prior, provenance)
    log_remarks(_weak_agreement(merged, len(passes)))
    return merged


def validate_settings(method: MergeMethod | None, iou: float, box_prior: float) -> None:
    validate_prior(box_prior)
    if method not in (None, *get_args(MergeMethod)):
        raise UqdetError(f"method is {method!r}. Give one of {', '.join(get_args(MergeMethod))}.")
    if not 0 < iou < 1:
        raise UqdetError(f"iou is {iou}. Give an overlap between 0 and 1, such as 0.5.")


def _agreeing_passes(
    results: Sequence[GivenPredictions],
    names: list[str],
    method: MergeMethod | None,
    options: ReadOptions,
    are_own_views: bool,
) -> dict[str, Detections]:
    """Read the passes, with the same names for images and classes. A class map's `NAME:id` holds for one pass."""
    class_map, own = dict(Stated.of(options).class_map), dict[str, dict[str, str | None]]()
    for name, key in product(names, list(class_map)):
        if key.startswith(f"{name}:") and key in class_map:
            own.setdefault(name, {})[key.removeprefix(f"{name}:")] = class_map.pop(key)
    found = _named_alike(read(None, *results, **options | {"class_map": class_map}).results["test"])
    passes = {name: with_classes_renamed(each, own.get(name, {})) for name, each in zip(names, found, strict=True)}
    require_one_form(passes, is_ensemble=method == "ensemble")
    passes, on_spellings = _spelled_alike(passes)
    passes, on_numbers = in_one_numbering(passes, own)
    log_remarks([*on_spellings, *on_numbers, *_require_comparable(passes)])
    if not are_own_views:
        log_remarks(require_agreement(passes, own))
    return passes


def _named_alike(passes: list[Detections]) -> list[Detections]:
    """Give an image the same name in all passes: the longest, if one was run on a folder and one on its parent."""
    known: set[str] = set()
    for number in np.argsort([-each.frames["image"].str.len().mean() for each in passes], kind="stable"):
        each = passes[number]
        names = respelled(each.frames["image"], known)
        rows, frames = (table.assign(image=renamed(table["image"], names)) for table in (each.rows, each.frames))
        passes[number], known = replace(each, rows=rows, frames=frames), known.union(names.values())
    return passes


def _merged_provenance(passes: Sequence[Detections], method: MergeMethod | None, iou: float, name: str) -> Provenance:
    models = [each.provenance for each in passes]
    found = [each for each in passes if len(each)] or passes
    stated = [each.provenance.model_dump(include={*_SHARED, "data_kind"}) for each in found]
    fields = {key: value for key, value in stated[0].items() if all(other[key] == value for other in stated)}
    fields["box_family"] = fields.get("box_family") or "gaussian"
    if fields.get("dropout", "none") == "none" and (method == "dropout" or any(each.has_dropout for each in models)):
        fields["dropout"] = "unstated"
    if method in ("augmentation", "ensemble"):
        count = "views" if method == "augmentation" else "members"
        fields[count] = sum(getattr(each, count) for each in models)
    if all(each.model_hash for each in models):
        fields["model_hash"] = hashlib.sha256(str(sorted(str(each.model_hash) for each in models)).encode()).hexdigest()
    listings = {each.origin.listing for each in models}
    origin = {
        "foreign": any(each.origin.foreign for each in models),
        "listing": next(listing for listing in get_args(Listing) if listing in listings),
        "may_have_copies": False,
    }
    fields |= {"merge": Merge(iou=iou), "origin": found[0].provenance.origin.model_copy(update=origin)}
    listed = {each.classes for each in models}
    classes = listed.pop() if len(listed) == 1 else tuple(sorted(set().union(*listed)))
    return Provenance(name=name, title=name, classes=classes, passes=sum(each.passes for each in models), **fields)


def _require_comparable(by_name: dict[str, Detections]) -> list[str]:
    """Refuse results that are not passes over the same images. Returns remarks on what is allowed but suspect."""
    names, passes = list(by_name), list(by_name.values())
    images = [set(table.frames["image"]) for table in passes]
    everywhere = set().union(*images)
    for name, each, own in zip(names, passes, images, strict=True):
        if each.provenance.origin.listing == "every" and (absent := everywhere - own):
            raise UqdetError(f"{name} was not run on {min(absent)}, as another pass was. Run all on the same images.")
    found = [(name, each) for name, each in zip(names, passes, strict=True) if len(each)]
    for (first, one), (second, other) in combinations(found, 2):
        _require_pair(f"{first} and {second}", one, other)
    _require_distinct(dict(found))
    remarks = [
        f"{name} names {len(own):,} of the {len(everywhere):,} images. On the others it counts as finding nothing."
        for name, own in zip(names, images, strict=True)
        if len(own) < _FEW_IMAGES * len(everywhere)
    ]
    if len({each.box_variance() is None for _, each in found}) > 1:
        remarks.append("only some passes state a variance of their boxes, so those variances are left out.")
    elif len(families := sorted({str(each.provenance.box_family or "gaussian") for _, each in found})) > 1:
        remarks.append(f"the passes state the box families {', '.join(families)}. The merged boxes count as Gaussian.")
    return remarks


def _weak_agreement(merged: Detections, passes: int) -> list[str]:
    found_by = merged.rows[_FOUND_BY]
    confident = found_by[merged.rows["score"] * passes / found_by >= _CONFIDENT]
    if len(confident) < _ENOUGH or (share := (confident <= passes / 2).mean()) < 0.5:
        return []
    return [
        f"{share:.0%} of the confident detections are in at most half of the passes. Check that all passes number "
        "classes alike, and that the boxes of a mirrored or resized image were put back into the original's pixels."
    ]


def _spelled_alike(passes: dict[str, Detections]) -> tuple[dict[str, Detections], list[str]]:
    """One name for `Car` and `car`, with remarks. Names that one pass has side by side, as `K` and `k`, stay apart."""
    classes = [set(each.rows["label"].unique()) for each in passes.values()]
    spellings = {
        one: other
        for one, other in combinations(sorted(set().union(*classes)), 2)
        if meaning(one) == meaning(other) and not any({one, other} <= own for own in classes)
    }
    remarks = [
        f"some passes have the class {one} and others {other}, which count as one. To say so yourself, give "
        f"--class-map {shlex.quote(f'{one}={other}')}."
        for one, other in spellings.items()
    ]
    return {name: with_classes_renamed(each, spellings) for name, each in passes.items()}, remarks


def _goes_by_id(found: Detections) -> tuple[bool, str | None]:
    """Whether its images go by id, and whose ids its classes are, if any are still numbers."""
    origin, has_numbers = found.provenance.origin, any(map(str.isdecimal, found.rows["label"].unique()))
    kinds = {"coco": "coco", "array": "coco", "yolo": "yolo"}
    return origin.image_ids, kinds.get(origin.class_ids or "") if has_numbers else None


def _require_pair(both: str, one: Detections, other: Detections) -> None:
    if _goes_by_id(one) != _goes_by_id(other):
        raise UqdetError(f"{both} differ in whether images and classes go by name or by id. Write them the same way.")
    then = {each.provenance.origin.read_as.get("class_ids") for each in (one, other) if _goes_by_id(each)[1]}
    if len(then) > 1:
        raise UqdetError(f"{both} were read with different class_ids. Name their classes with class_map.")
    rows, other_rows = one.rows, other.rows
    # With a few detections, two passes can well differ that much.
    if min(len(rows), len(other_rows)) < _ENOUGH:
        return
    for column, what in (("image", "image"), ("label", "class")):
        if not rows[column].isin(other_rows[column].unique()).any():
            raise UqdetError(
                f"{both} have no {what} in common: one has {rows[column].iloc[0]}, the other "
                f"{other_rows[column].iloc[0]}. Give passes over the same images, with the same names"
                + (". --class-map FILE:OLD=NEW renames a class in one pass." if column == "label" else ".")
            )


def _require_distinct(found: dict[str, Detections]) -> None:
    """Refuse a pass that is there twice, which would shrink the spread."""
    seen: dict[int, str] = {}
    for name, table in found.items():
        if (earlier := seen.setdefault(_fingerprint(table), name)) != name:
            raise UqdetError(
                f"{earlier} and {name} hold the same detections, so they show no spread. Check that dropout was on, "
                "and that each pass had its own seed."
            )


def _fingerprint(detections: Detections) -> int:
    """A hash of the detections that ignores their order."""
    return int(pd.util.hash_pandas_object(detections.rows[REQUIRED_COLUMNS], index=False).to_numpy().sum())


@step("merging")
def _merged_detections(
    passes: Sequence[Detections], cuts: list[float], iou: float, box_prior: float, provenance: Provenance
) -> Detections:
    """Cluster and pool the passes, sorted by image and falling score. `cuts` has each pass's score cut, or 0."""
    # So that even exact ties break the same way in any order. Passes without detections come last.
    order = sorted(range(len(passes)), key=lambda number: (not len(passes[number]), _fingerprint(passes[number])))
    passes = [passes[number] for number in order]
    found = [each for each in passes if len(each.rows)] or passes
    rows = pd.concat([each.rows[REQUIRED_COLUMNS] for each in found], ignore_index=True)
    source = np.repeat(np.arange(len(found)), [len(each.rows) for each in found])
    candidates, stated_part = _candidates(found)
    label, score = pd.factorize(rows["label"], sort=True)[0], candidates.scores[:, 0]
    clusters = [np.empty((0, len(passes)), int)]
    for own in rows.groupby("image").indices.values():
        members = cluster(candidates.boxes[own], label[own], score[own], source[own], len(passes), iou)
        clusters.append(np.where(members == ABSENT, ABSENT, own[members]))
    members = np.concatenate(clusters)
    pooled = pool(candidates, members, iou)
    if any(cuts):
        pooled = with_abstentions(pooled, members, score, source, np.array(cuts)[order])
    keeps_variances = candidates.aleatoric is not None or candidates.epistemic is not None
    pooled, form = shrunk_merge(pooled, [each.provenance.form for each in found], box_prior, keeps_variances)
    table = rows.loc[members[:, 0], ["image", "label"]].reset_index(drop=True)
    for names, values in (
        (CORNERS, pooled.boxes),
        (["score"], pooled.scores),
        (["score_var"], pooled.score_variance),
        (["expected_entropy"], pooled.expected_entropy),
        (covariance_columns(stated_part)[: pooled.variance_width], pooled.aleatoric),
        (covariance_columns("epistemic")[: pooled.variance_width], pooled.epistemic),
        ([_FOUND_BY], (members != ABSENT).sum(axis=1, keepdims=True)),
    ):
        if values is not None:
            table[list(names)] = values
    table = table.sort_values(["image", "score"], ascending=[True, False], kind="stable", ignore_index=True)
    frames = pd.concat([each.frames for each in passes]).groupby("image", as_index=False).first()
    return Detections(table, frames, provenance.model_copy(update={"form": form}))


def _candidates(passes: Sequence[Detections]) -> tuple[Candidates, VariancePart]:
    """All passes' detections as one set, with the variances that every pass states.

    Where the parts of the box variance are unknown or differ, `aleatoric` holds the total.
    """

    def column(name: str) -> np.ndarray | None:
        return _joined([each.rows[[name]].to_numpy(float) if each.has(name) else None for each in passes])

    def variance(*parts: VariancePart) -> np.ndarray | None:
        width = FULL if any(each.has_full_covariance for each in passes) else DIAGONAL
        return _joined([each.covariance_rows(*parts, width=width) for each in passes])

    parts = {tuple(each.has(f"{part}_var_left") for part in ("aleatoric", "epistemic")) for each in passes}
    by_parts = len(parts) == 1 and not any(each.has("box_var_left") for each in passes)
    scores = np.concatenate([each.rows[["score"]].to_numpy(float) for each in passes])
    candidates = Candidates(
        origin=np.arange(len(scores)),
        boxes=np.concatenate([each.boxes for each in passes]),
        scores=scores,
        score_variance=column("score_var"),
        expected_entropy=column("expected_entropy"),
        aleatoric=variance("aleatoric") if by_parts else variance(),
        epistemic=variance("epistemic") if by_parts else None,
    )
    return candidates, "aleatoric" if by_parts else "box"


def _joined(values: Sequence[np.ndarray | None]) -> np.ndarray | None:
    given = [each for each in values if each is not None]
    return np.concatenate(given) if len(given) == len(values) else None
