"""Stage `results`: read the variants that are another tool's results, and cut them to the study's splits."""

import logging
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from uqdet.analysis.merging import merge_passes
from uqdet.core.defaults import BOX_PRIOR
from uqdet.core.errors import UqdetError
from uqdet.core.files import write_text
from uqdet.core.params import Params
from uqdet.core.variants import Variant
from uqdet.datasets.params import Text
from uqdet.datasets.shifts import named_shifts
from uqdet.datasets.splits import is_second_data_set
from uqdet.inference.params import Inference
from uqdet.io.images.source import local_path
from uqdet.io.labels.classes import ClassMap
from uqdet.io.read import read
from uqdet.study.stages.models import PipelineModel, compared_variants
from uqdet.study.stages.outside import count_not_held_out, log_coverage, unseen_frames
from uqdet.study.stages.paths import PREPARED, RESULTS, split_file
from uqdet.study.stages.prepare import SECOND_LABELS
from uqdet.study.stages.shift_files import load_shifts
from uqdet.tables.detections import FRAME_TYPES, Detections
from uqdet.tables.detections_file import save_detections
from uqdet.tables.labels import Labels, load_labels
from uqdet.tables.names import is_among, renamed
from uqdet.tables.provenance import Coverage

_FEW = 0.05
"""A file covers a split if it lacks at most this share of the frames."""
_MERGE_IOU = 0.5
_FLAG = re.compile(r"--(class-ids|image-ids|box-format|box-scale) ([\w:+.-]*\w)|--class-map ('[^']*'|\S*[\w=])")


def run(params: Params) -> None:
    models = [model for model in compared_variants(params) if model.is_read]
    shutil.rmtree(RESULTS, ignore_errors=True)
    write_text(RESULTS / "variants.txt", "".join(f"{model.name}\n" for model in models))
    for model in models:
        variant = model.variant(params)
        with _in_terms_of_params(f"variants.{model.name}"):
            found = _on_splits(params, variant, _data_sets(params, model))
        identity: dict[str, Any] = {"name": model.name, "title": model.name, "group": variant.group}
        identity |= {"outside": True, "has_own_cut": True, "read_from": tuple(map(_shown, variant.results or ()))}
        for split, own in found.items():
            own = replace(own, provenance=own.provenance.model_copy(update=identity))
            save_detections(own, model.predictions_file(split))
            if len(own.frames):
                print(f"{model.name}: {len(own):,} detections on {len(own.frames):,} {split} frames")
            log_coverage(model.name, [own.provenance.coverage])


DataSets = dict[str | None, tuple[Labels, dict[str, Labels]]]
"""Each data set's labels, with its own names and ids, and its splits. The main one is None; others go by shift."""


def _data_sets(params: Params, model: PipelineModel) -> DataSets:
    """Load the data sets that it is scored on. Each split is cut to the frames that the other variants predict on."""
    settings, prepared = params.get("inference", Inference), load_labels(PREPARED / "labels.parquet")
    splits = {
        name: load_labels(split_file(name)).sample(limit, settings.seed, "inference")
        for name, limit in settings.frames.model_dump().items()
    }
    is_second = is_second_data_set(prepared.frames)
    found: DataSets = {None: (prepared.select(prepared.frames.loc[~is_second, "image"]), splits)}
    if is_second.any():
        found["shifted"] = load_labels(SECOND_LABELS), {"shifted": splits.pop("shifted")}
    shifts = load_shifts()
    with_data = {*found, *(shift.name for shift in shifts if shift.is_data_set)}
    if stray := sorted(model.variant(params).shift_results.keys() - with_data):
        raise UqdetError(f"shift_results: {stray[0]} is no shift with a data set of its own. Remove it.")
    for shift in (shift for shift in shifts if model.name in shift.variants):
        labels = load_labels(shift.labels_file)
        if shift.is_data_set:
            found[shift.name] = labels, {shift.name: labels}
        elif not shift.corruption:
            splits[shift.name] = labels
    return found


def _on_splits(params: Params, variant: Variant, data_sets: DataSets) -> dict[str, Detections]:
    """The variant's detections by split. Two data sets may use the same names and ids, so each has its own files."""
    found: dict[str, Detections] = {}
    for shift, (labels, splits) in data_sets.items():
        files = variant.results if shift is None else variant.shift_results.get(shift)
        if files:
            passes = [_read(variant, file, labels, _class_map(params, shift)) for file in files]
            found |= _cut(params, variant, passes, labels, splits)
            continue
        reason = f"the {shift} frames are of another data set, for which shift_results names no file"
        found |= {name: _on(found["test"], own.select([]), Coverage(skipped=reason)) for name, own in splits.items()}
    return found


def _class_map(params: Params, shift: str | None) -> ClassMap:
    """The class map that a data set's labels were read with. Results that go by their ids need it too."""
    own = {} if shift is None or shift == "shifted" else named_shifts(params.values)[shift].class_map
    return params.get("data.class_map", dict[Text, Text | None]) | own


def _read(variant: Variant, file: str, labels: Labels, of_labels: ClassMap) -> Detections:
    """Read one file, with only the frames that it names. As in `merge`, a key `FILE:id` maps a class in one file."""
    class_map: dict[str, Any] = dict(of_labels)
    others = tuple(f"{each}:" for each in variant.results_files if each != file)
    for key, target in variant.class_map.items():
        if not str(key).startswith(others):
            class_map[str(key).removeprefix(f"{file}:")] = target
    options: dict[str, Any] = variant.reading_options | {"class_map": class_map, "part": "all"}
    found = read(labels, local_path(file), frames="named", leave_unlabelled=True, **options).detections
    return replace(found, source=_shown(file))


def _shown(file: str) -> str:
    """A file's name in the outputs, which hold no absolute path. Folders tell `a/found.json` from `b/found.json`."""
    return local_path(file).name if PurePath(file).is_absolute() or "://" in file else file


def _cut(
    params: Params, variant: Variant, passes: Sequence[Detections], labels: Labels, splits: Mapping[str, Labels]
) -> dict[str, Detections]:
    """Cut the passes to each split, and merge them on the frames that all cover, lest a missing one count as empty."""
    # Where its names clash with the main data set's, the study gives another data set's frames new ones.
    own_names = dict(zip(labels.frames["file"], labels.frames["image"], strict=True))
    frames = pd.concat([split.frames for split in splits.values()], ignore_index=True)
    names = dict(zip(frames["file"].map(own_names), frames["image"], strict=True))
    parts = [_parts_named(each, labels) for each in passes]
    passes = [_renamed(each, names) for each in passes]
    unseen = unseen_frames(variant, splits)
    covered = {name: _covered(variant, passes, parts, name, *unseen[name]) for name in splits}
    frames = pd.concat([own.frames for own, _ in covered.values()], ignore_index=True)
    scored = replace(labels, frames=frames.drop_duplicates("image"))
    found, prior = passes[0], params.get("inference", Inference).box_prior
    if len(passes) > 1 and len(scored.frames):
        whole = [_on(each, scored, Coverage()) for each in passes]
        found = merge_passes(whole, variant.sampled_by, _MERGE_IOU, BOX_PRIOR if prior == "fitted" else prior, {})
    return {name: _on(found, *each) for name, each in covered.items()}


def _renamed(found: Detections, names: Mapping[str, str]) -> Detections:
    rows, frames = (
        table.assign(image=renamed(table["image"], names)).dropna(subset="image")
        for table in (found.rows, found.frames)
    )
    return replace(found, rows=rows, frames=frames)


def _parts_named(found: Detections, labels: Labels) -> set[str]:
    return set(labels.frames.loc[is_among(labels.frames["image"], found.frames["image"]), "part"])


def _covered(
    variant: Variant,
    passes: Sequence[Detections],
    parts: Sequence[set[str]],
    split: str,
    labels: Labels,
    coverage: Coverage,
) -> tuple[Labels, Coverage]:
    """The unseen frames that the results are scored on. `parts` has those that each pass names any frame of."""
    if labels.frames.empty:
        return labels, coverage
    remarks = list(coverage.remarks)
    for found, own_parts in zip(passes, parts, strict=True):
        if not is_among(labels.frames["image"], found.frames["image"]).any():
            reason = f"{found.source} has none of the {len(labels.frames):,} {split} frames"
            return labels.select([]), Coverage(skipped=reason)
        # A shift has frames of the train part too, and a detector is often run on the val part alone.
        if not (was_run := labels.frames["part"].isin(own_parts)).all():
            lacking = " or ".join(sorted(set(labels.frames.loc[~was_run, "part"]) - {""})) or "unnamed"
            left_out = f"{(~was_run).sum():,} of the {len(was_run):,} {split} frames are left out"
            remarks.append(f"{found.source} has no frame of the {lacking} part, so {left_out}")
            labels = labels.select(labels.frames.loc[was_run, "image"])
        images, listing = labels.frames["image"], found.provenance.origin.listing
        absent = images[~is_among(images, found.frames["image"])]
        lists_all = listing == "every" or variant.frames == "named" or (listing == "stated" and not variant.frames)
        objects = labels.boxes.loc[~labels.boxes["ignore"], "image"]
        # A detector is expected to find nothing in a frame without objects.
        doubtful = len(absent) if lists_all else int(is_among(absent, objects).sum())
        count = f"{found.source} lacks {len(absent):,} of the {len(images):,} {split} frames"
        is_settled = variant.frames == "named" or (variant.frames == "labelled" and not lists_all)
        if doubtful > max(_FEW * len(images), 1) and not is_settled:
            otherwise = "" if listing == "every" else ", or `frames: labelled` if it found nothing in these"
            reason = f"{count}. Give `frames: named` to score the others{otherwise}"
            return labels.select([]), Coverage(skipped=reason)
        if lists_all and len(absent):
            labels = labels.select(set(images) - set(absent))
            remarks.append(f"{count}, which are left out")
        elif doubtful:
            remarks.append(f"{count}. It is taken to have found nothing there")
    maybe = count_not_held_out(labels) if coverage.maybe_trained_on else 0
    return labels, Coverage(remarks=tuple(remarks), maybe_trained_on=maybe)


def _on(found: Detections, labels: Labels, coverage: Coverage) -> Detections:
    """The detections on the frames of `labels`, listing also those frames that have none."""
    frames = labels.frames[["image", "width", "height"]].merge(found.frames[["image", "brightness"]], how="left")
    origin = found.provenance.origin.model_copy(update={"listing": "every"})
    provenance = found.provenance.model_copy(update={"origin": origin, "coverage": coverage, "data_kind": labels.kind})
    rows = found[is_among(found.rows["image"], frames["image"])].rows
    return Detections(rows, frames.astype(FRAME_TYPES), provenance, found.source)


@contextmanager
def _in_terms_of_params(key: str) -> Iterator[None]:
    """Reword the readers' errors and remarks, so that they name keys of params.yaml in place of flags."""

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = _FLAG.sub(_as_key, record.getMessage()), ()
        return True

    logger = logging.getLogger("uqdet")
    logger.addFilter(reword)
    try:
        yield
    except UqdetError as error:
        raise UqdetError(f"{key}: {_FLAG.sub(_as_key, str(error))}") from None
    finally:
        logger.removeFilter(reword)


def _as_key(flag: re.Match[str]) -> str:
    if flag[1]:
        return f"`{flag[1].replace('-', '_')}: {flag[2]}`"
    name, is_pair, target = flag[3].strip("'").partition("=")
    return f"`class_map: {{{name}: {target or 'null'}}}`" if is_pair else f"class_map {name}"
