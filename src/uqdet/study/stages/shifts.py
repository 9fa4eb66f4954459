"""Stage `shifts`: choose the frames of each named shift, and cache the variants' predictions on them.

A stage for each shift and variant would cost more than most of the work. So there is one, and it keeps each file for
as long as all that the file came from is unchanged.
"""

import os
import sys
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from uqdet.core.errors import some
from uqdet.core.files import write_text
from uqdet.core.params import Params
from uqdet.core.progress import step
from uqdet.core.seeds import stable_seed
from uqdet.core.variants import Variants
from uqdet.datasets.shifts import NamedShift, named_shifts
from uqdet.inference.params import Inference
from uqdet.study.stages.models import PipelineModel, compared_variants
from uqdet.study.stages.outside import scored_frames
from uqdet.study.stages.paths import PREPARED, SHIFTS, SPLITS, shift_manifest
from uqdet.study.stages.scratch import digest_of
from uqdet.study.stages.shift_files import INDEX, StoredShift, save_shifts
from uqdet.study.stages.shift_frames import shift_reader, write_frames
from uqdet.study.stages.stamps import Stamped, remove_others
from uqdet.tables.labels import load_labels

_CODE = Path("data/code/shifts")
_ALSO_INFERS = ("datasets/corruptions.py", "stages/shift_frames.py", "stages/shifts.py")
"""The code that a prediction depends on, besides that of the stage `infer`. The readers of labels are not in it."""
_KEYS_OF_FRAMES = [
    *("data.classes", "data.class_map", "data.max_left_out", "data.shifted.attribute", "data.shifted.values"),
    *("splits.sequences", "inference.seed", "inference.frames.test"),
]


@dataclass(frozen=True)
class _Job:
    """One variant on one shift at one severity."""

    model: PipelineModel
    shift: NamedShift
    stored: StoredShift
    severity: int
    outputs: Stamped


def run(params: Params) -> None:
    listed, jobs, of_frames = [], [], []
    for name, shift in named_shifts(params.values).items():
        chosen, outputs = _frames(params, name, shift)
        models, remarks = _variants(params, name, shift)
        stored = chosen.model_copy(
            update={
                "title": shift.title_as(name),
                "corruption": shift.corruption,
                "severities": shift.curve,
                "severity": shift.main_severity,
                "variants": [model.name for model in models],
                "remarks": chosen.remarks + remarks,
            }
        )
        listed.append(stored)
        jobs += [job for model in models if not model.is_read for job in _jobs(params, model, shift, stored)]
        of_frames.append(outputs)
    if "LOCAL_RANK" not in os.environ:  # the process that starts torchrun has done this
        for remark in (remark for stored in listed for remark in stored.remarks):
            print(f"warning: {remark}", file=sys.stderr)
        save_shifts(listed)
        remove_others(SHIFTS, INDEX, [*of_frames, *(job.outputs for job in jobs)])
    if stale := [job for job in jobs if not job.outputs.is_intact()]:
        _predict(params, sorted(stale, key=lambda job: job.model.name))


def _stamped(files: list[Path], *inputs: object) -> Stamped:
    return Stamped(files, stable_seed(*inputs), files[0].with_suffix(".inputs.txt"))


def _frames(params: Params, name: str, shift: NamedShift) -> tuple[StoredShift, Stamped]:
    """Choose the shift's frames, unless those on disk are up to date."""
    bare, about = StoredShift(name=name, title=name, is_data_set=bool(shift.images)), SHIFTS / name / "frames.json"
    shared = digest_of(params, _KEYS_OF_FRAMES, [_CODE, SPLITS, PREPARED, shift_manifest(name, "images").parent])
    files = [about, bare.labels_file, *([bare.sequences_file] if bare.is_data_set else [])]
    outputs = _stamped(files, shared, shift.attribute, shift.values, shift.class_map, shift.frames, bare.is_data_set)
    if not outputs.is_intact():
        write_text(about, write_frames(params, bare, shift).model_dump_json())
        outputs.record()
    return StoredShift.model_validate_json(about.read_bytes()), outputs


def _variants(params: Params, name: str, shift: NamedShift) -> tuple[list[PipelineModel], list[str]]:
    """The variants to run on the shift, and remarks. An unknown name is no error, so a variant can just be removed."""
    models, variants = compared_variants(params), params.get("variants", Variants)
    if shift.variants is None:
        return models, []
    names = {model: {model.name, variants[model.name].group} for model in models}
    unknown = [each for each in shift.variants if not any(each in own for own in names.values())]
    remarks = [f"shifts.{name}.variants: there is no {some(unknown)} among the variants."] if unknown else []
    return [model for model in models if names[model] & set(shift.variants)], remarks


def _jobs(params: Params, model: PipelineModel, shift: NamedShift, stored: StoredShift) -> list[_Job]:
    fitted = [path for path in sorted(model.predictions.glob("*.json")) if path != model.cost_file]
    own = _CODE.parent / "own" / ("derive" if model.is_derived else f"infer@{model.name}")
    files = [_CODE.with_name("infer"), own, stored.labels_file, *model.input_files(params), *fitted]
    code = [line for line in _CODE.read_text().splitlines() if line.endswith(_ALSO_INFERS)]
    inputs = digest_of(params, ["data.source", "inference"], files), *code, shift.corruption
    outputs = {level: model.shift_file(stored.name, level) for level in shift.curve or [0]}
    return [_Job(model, shift, stored, level, _stamped([path], *inputs, level)) for level, path in outputs.items()]


def _predict(params: Params, jobs: list[_Job]) -> None:
    from uqdet.study.stages.caching import SplitCache
    from uqdet.study.stages.context import run_context
    from uqdet.study.stages.predictor import frame_loader, reopen

    shifts = {job.stored.name: job.stored for job in jobs}
    frames = {name: load_labels(shift.labels_file) for name, shift in shifts.items()}
    total = sum(len(frames[job.stored.name].frames) for job in jobs)
    with run_context(params, "shifts") as context, step("predicting under shifts", "frame", total=total) as progress:
        # No process may write before all have seen what is stale.
        context.distributed.gather(None)
        for model, group in groupby(jobs, lambda job: job.model):
            predictor, own_jobs = reopen(context, model, params.get("inference", Inference)), list(group)
            by_shift = scored_frames(model.model_file, {job.stored.name: frames[job.stored.name] for job in own_jobs})
            for job in own_jobs:
                name, own = job.stored.name, replace(context, scratch=context.scratch / model.name / job.stored.name)
                read = shift_reader(params, job.shift, job.stored, job.severity)
                load, split = frame_loader(own, predictor, frames[name], read), f"{name} {job.severity or ''}".strip()
                files = [(predictor.passes, job.outputs.paths[0])]
                scored, coverage = by_shift[name]
                cache = SplitCache(own, split, load, [], False, progress, coverage)
                cache.write(predictor, list(scored.frames["image"]), files)
                if context.distributed.writes:
                    job.outputs.record()
