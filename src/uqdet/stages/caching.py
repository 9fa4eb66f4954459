"""Running a predictor over a split into the cache: shared among processes, and resumable part by part."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from uqdet.core.errors import UqdetError
from uqdet.core.files import sha256_of
from uqdet.core.labels import Labels
from uqdet.detector.inputs import prefetched
from uqdet.detector.model_file import load_model
from uqdet.inference.audit import ROUNDS, audit
from uqdet.inference.encoded import Encoded, Frame
from uqdet.inference.moments import supports_moments
from uqdet.inference.moments_scale import FILE_NAME, fit_scale, save_scale
from uqdet.inference.predictor import FrameResult, Predictor, to_detections
from uqdet.inference.select import Selected
from uqdet.params.inference import Inference
from uqdet.predictions.parquet import load_detections, save_detections, save_parts
from uqdet.stages.job import Job

FRAMES_PER_PART = 64
Source = tuple[str, str, str]
ExtraColumns = Callable[[Encoded, Selected], dict[str, np.ndarray]]


def open_predictor(job: Job, model_file: Path, settings: Inference, val: Labels, out: Path) -> Predictor:
    """Where the model allows `moments`, its scale is fitted on the `fit` half of `val` and written to `out`."""
    model = load_model(model_file).place_on(job.team.device)
    predictor = Predictor(model, settings, job.team.device, job.runtime.memory_gb, model_hash=sha256_of(model_file))
    if settings.method == "moments" and predictor.method == "sparse":
        print(f"{model.spec.name}: moments needs element-wise subnet dropout without logit noise, so it runs sparse")
    if not supports_moments(model.spec):
        return predictor
    chosen = _sources(val.half("fit").sample(settings.moments_frames, settings.seed, "moments"))
    scale = job.team.first(fit_scale(predictor, _load(job, predictor, chosen)) if job.team.rank == 0 else None)
    if scale is None and predictor.method == "moments":
        raise UqdetError(
            f"inference.method: {model.spec.name} detects nothing on {len(chosen)} val frames, so the scale of moments "
            "cannot be fitted. Use sparse, or raise inference.moments_frames."
        )
    if scale is not None and job.team.writes:
        save_scale(scale, predictor.model_hash, out / FILE_NAME)
    return replace(predictor, scale=scale)


def cache_split(
    job: Job,
    predictor: Predictor,
    labels: Labels,
    out: Path,
    prefixes: Mapping[int, Path] | None = None,
    extra_columns: ExtraColumns | None = None,
) -> None:
    """Write the result on `labels`' frames to `out`, and that of each number of passes in `prefixes` to its path."""
    team, split, name = job.team, out.stem, predictor.model.spec.name
    prefixes = prefixes or {}
    audited = _sources(labels.sample(ROUNDS * predictor.settings.audit_frames, predictor.settings.seed, "audit"))
    verdict = None
    if team.rank == 0:
        chosen, record = audit(predictor, _load(job, predictor, audited), prefixes)
        verdict = chosen.settings, record
        if audited and chosen.method != predictor.method:
            print(f"{name}: no screen passed the audit on {split}, so it runs {chosen.method}")
    settings, screen = team.first(verdict) or (predictor.settings, None)
    predictor = replace(predictor, settings=settings)

    sources = _sources(labels)
    parts = [sources[start : start + FRAMES_PER_PART] for start in range(0, max(len(sources), 1), FRAMES_PER_PART)]
    part_files = {
        passes: [job.scratch / f"{split}-{passes}-{index}.parquet" for index in range(len(parts))]
        for passes in {predictor.passes, *prefixes}
    }
    written = [all(paths[index].exists() for paths in part_files.values()) for index in range(len(parts))]
    done = min(team.gather([*written, False].index(False) if team.writes else len(parts)))
    if done and team.writes:
        print(f"{name}: resuming {split} after {done} of {len(parts)} parts")
    with tqdm(
        desc=f"infer {name} {split}",
        total=len(sources),
        initial=sum(map(len, parts[:done])),
        unit="frame",
        mininterval=1,
        disable=not team.writes,
    ) as bar:
        for index in range(done, len(parts)):
            results = _run_part(job, predictor, parts[index], prefixes, extra_columns, bar)
            for passes, paths in part_files.items() if team.writes else ():
                provenance = predictor.provenance(passes).model_copy(update={"screen": screen})
                save_detections(to_detections([result[passes] for result in results], provenance), paths[index])
    for passes, path in [(predictor.passes, out), *prefixes.items()] if team.writes else ():
        save_parts(map(load_detections, part_files[passes]), path)


def _run_part(
    job: Job,
    predictor: Predictor,
    part: Sequence[Source],
    prefixes: Mapping[int, Path],
    extra: ExtraColumns | None,
    bar: tqdm,
) -> list[dict[int, FrameResult]]:
    """Every process's results, in the part's order."""
    own = {}
    for frame in _load(job, predictor, job.team.share(part)):
        with predictor.encode(frame) as image:
            own[frame.name] = {
                passes: FrameResult.of(frame, found.columns | (extra(image, found) if extra else {}))
                for passes, found in predictor.detect(image, prefixes).items()
            }
        bar.update(min(job.team.size, len(part) - (len(own) - 1) * job.team.size))
    merged = {name: result for share in job.team.gather(own) for name, result in share.items()}
    return [merged[name] for name, _, _ in part]


def _sources(labels: Labels) -> list[Source]:
    return list(labels.frames[["image", "source", "file"]].itertuples(index=False, name=None))


def _load(job: Job, predictor: Predictor, sources: Sequence[Source]) -> Iterator[Frame]:
    return prefetched(lambda item: predictor.frame(item[0], job.reader.read(*item[1:])), sources, job.runtime.workers)
