"""Running a predictor over a split into the cache: shared among processes, and resumable part by part."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from uqdet.core.errors import UqdetError
from uqdet.core.files import sha256_of
from uqdet.core.labels import Labels
from uqdet.data.detections.parquet import load_detections, save_detections, save_parts
from uqdet.fusion.nms import Selected
from uqdet.inference.params import Inference
from uqdet.inference.predictor import FrameResult, Predictor, to_detections
from uqdet.inference.retinanet.audit import ROUNDS, audit
from uqdet.inference.retinanet.encoded import Encoded, Frame
from uqdet.inference.retinanet.moments import supports_moments
from uqdet.inference.retinanet.moments_scale import FILE_NAME, fit_scale, save_scale
from uqdet.models.shared.file import read_model
from uqdet.models.shared.inputs import prefetched
from uqdet.stages.shared.context import RunContext

FRAMES_PER_PART = 64
FrameFile = tuple[str, str, str]
ExtraColumns = Callable[[Encoded, Selected], dict[str, np.ndarray]]


def open_predictor(context: RunContext, model_file: Path, settings: Inference, val: Labels, out: Path) -> Predictor:
    """Where the model allows `moments`, its scale is fitted on the `fit` half of `val` and written to `out`."""
    model = read_model(model_file).place_on(context.distributed.device)
    predictor = Predictor(
        model, settings, context.distributed.device, context.runtime.memory_gb, model_hash=sha256_of(model_file)
    )
    if settings.method == "moments" and predictor.method == "sparse":
        print(f"{model.spec.name}: moments needs element-wise subnet dropout without logit noise, so it runs sparse")
    if not supports_moments(model.spec):
        return predictor
    chosen = _frame_files(val.half("fit").sample(settings.moments_frames, settings.seed, "moments"))
    scale = context.distributed.first(
        fit_scale(predictor, _load(context, predictor, chosen)) if context.distributed.rank == 0 else None
    )
    if scale is None and predictor.method == "moments":
        raise UqdetError(
            f"inference.method: {model.spec.name} detects nothing on {len(chosen)} val frames, so the scale of moments "
            "cannot be fitted. Use sparse, or raise inference.moments_frames."
        )
    if scale is not None and context.distributed.writes:
        save_scale(scale, predictor.model_hash, out / FILE_NAME)
    return replace(predictor, scale=scale)


def cache_split(
    context: RunContext,
    predictor: Predictor,
    labels: Labels,
    out: Path,
    pass_counts: Mapping[int, Path] | None = None,
    extra_columns: ExtraColumns | None = None,
) -> None:
    """Write the result on `labels`' frames to `out`, and that of each number of passes in `pass_counts` to its path."""
    distributed, split, name = context.distributed, out.stem, predictor.model.spec.name
    pass_counts = pass_counts or {}
    audited = _frame_files(labels.sample(ROUNDS * predictor.settings.audit_frames, predictor.settings.seed, "audit"))
    verdict = None
    if distributed.rank == 0:
        chosen, record = audit(predictor, _load(context, predictor, audited), pass_counts)
        verdict = chosen.settings, record
        if audited and chosen.method != predictor.method:
            print(f"{name}: no screen passed the audit on {split}, so it runs {chosen.method}")
    settings, screen = distributed.first(verdict) or (predictor.settings, None)
    predictor = replace(predictor, settings=settings)

    files = _frame_files(labels)
    parts = [files[start : start + FRAMES_PER_PART] for start in range(0, max(len(files), 1), FRAMES_PER_PART)]
    part_files = {
        passes: [context.scratch / f"{split}-{passes}-{index}.parquet" for index in range(len(parts))]
        for passes in {predictor.passes, *pass_counts}
    }
    written = [all(paths[index].exists() for paths in part_files.values()) for index in range(len(parts))]
    done = min(distributed.gather([*written, False].index(False) if distributed.writes else len(parts)))
    if done and distributed.writes:
        print(f"{name}: resuming {split} after {done} of {len(parts)} parts")
    with tqdm(
        desc=f"infer {name} {split}",
        total=len(files),
        initial=sum(map(len, parts[:done])),
        unit="frame",
        mininterval=1,
        disable=not distributed.writes,
    ) as bar:
        for index in range(done, len(parts)):
            results = _run_part(context, predictor, parts[index], pass_counts, extra_columns, bar)
            for passes, paths in part_files.items() if distributed.writes else ():
                provenance = predictor.provenance(passes).model_copy(update={"screen": screen})
                save_detections(to_detections([result[passes] for result in results], provenance), paths[index])
    for passes, path in [(predictor.passes, out), *pass_counts.items()] if distributed.writes else ():
        save_parts(map(load_detections, part_files[passes]), path)


def _run_part(
    context: RunContext,
    predictor: Predictor,
    part: Sequence[FrameFile],
    pass_counts: Mapping[int, Path],
    extra: ExtraColumns | None,
    bar: tqdm,
) -> list[dict[int, FrameResult]]:
    """Every process's results, in the part's order."""
    own = {}
    for frame in _load(context, predictor, context.distributed.share(part)):
        with predictor.encode(frame) as image:
            own[frame.name] = {
                passes: FrameResult.of(frame, found.columns | (extra(image, found) if extra else {}))
                for passes, found in predictor.detect(image, pass_counts).items()
            }
        bar.update(min(context.distributed.size, len(part) - (len(own) - 1) * context.distributed.size))
    merged = {name: result for share in context.distributed.gather(own) for name, result in share.items()}
    return [merged[name] for name, _, _ in part]


def _frame_files(labels: Labels) -> list[FrameFile]:
    return list(labels.frames[["image", "source", "file"]].itertuples(index=False, name=None))


def _load(context: RunContext, predictor: Predictor, files: Sequence[FrameFile]) -> Iterator[Frame]:
    return prefetched(
        lambda item: predictor.frame(item[0], context.reader.read(*item[1:])), files, context.runtime.workers
    )
