"""Running a predictor over splits into the cache: shared among processes, and resumable part by part."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from uqdet.core.files import write_json
from uqdet.core.progress import Step, step
from uqdet.core.seeds import shuffled
from uqdet.inference.cost import multiply_adds_per_frame
from uqdet.inference.predictor import LoadFrames, Predictor
from uqdet.inference.results import FrameResult, to_detections
from uqdet.study.stages.context import RunContext
from uqdet.study.stages.models import PipelineModel
from uqdet.study.stages.outside import log_coverage, scored_frames
from uqdet.study.stages.predictor import frame_loader
from uqdet.tables.detections_file import load_detections, save_detections, save_parts
from uqdet.tables.labels import Labels
from uqdet.tables.provenance import Coverage

FRAMES_PER_PART = 64
_COST_FRAMES = 3


def cache_predictions(
    context: RunContext,
    model: PipelineModel,
    predictor: Predictor,
    splits: Mapping[str, Labels],
    pass_counts: Collection[int],
    features: bool,
) -> None:
    """Write each split's predictions, and for test also those after each of `pass_counts` that the method has."""
    scored = scored_frames(model.model_file, splits)
    frames, writes = sum(len(labels.frames) for labels, _ in scored.values()), context.distributed.writes
    if writes:
        log_coverage(model.name, (coverage for _, coverage in scored.values()))
    with step(f"predicting with {model.name}", "frame", total=frames) as progress:
        for split, (labels, coverage) in scored.items():
            counts = predictor.pass_counts(pass_counts) if split == "test" else []
            files = [(predictor.passes, model.predictions_file(split)), *((n, model.passes_file(n)) for n in counts)]
            load, names = frame_loader(context, predictor, labels), list(labels.frames["image"])
            cache = SplitCache(context, split, load, counts, features, progress, coverage)
            audited = cache.write(predictor, names, files)
            if split == "test" and names and writes and not model.is_ablation and predictor.has_countable_cost:
                # The results after fewer passes need a wider screen, which a user of the model would not pay for.
                in_use = predictor.audited(names, load) if counts else audited
                _write_cost(model.cost_file, in_use, names, load)


def _write_cost(path: Path, predictor: Predictor, names: Sequence[str], load: LoadFrames) -> None:
    """The same frames for every variant, since their sizes may differ."""
    frames = list(load(shuffled(names, "cost")[:_COST_FRAMES]))
    write_json(path, {"multiply_adds_per_frame": multiply_adds_per_frame(predictor, frames), "frames": len(frames)})


@dataclass(frozen=True)
class SplitCache:
    context: RunContext
    split: str
    load: LoadFrames
    pass_counts: Collection[int]
    features: bool
    progress: Step
    coverage: Coverage

    def write(self, predictor: Predictor, names: Sequence[str], files: Sequence[tuple[int, Path]]) -> Predictor:
        """`files` pairs each output with its number of passes. It returns the predictor as the audit left it."""
        distributed = self.context.distributed
        predictor = self._audited(predictor, names)
        parts = [names[start : start + FRAMES_PER_PART] for start in range(0, max(len(names), 1), FRAMES_PER_PART)]
        part_files = {
            passes: [self.context.scratch / f"{self.split}-{passes}-{index}.parquet" for index in range(len(parts))]
            for passes, _ in files
        }
        written = [all(paths[index].exists() for paths in part_files.values()) for index in range(len(parts))]
        done = min(distributed.gather([*written, False].index(False) if distributed.writes else len(parts)))
        if done and distributed.writes:
            print(f"{predictor.model.spec.name}: resuming {self.split} after {done} of {len(parts)} parts")
            # Frames that cost no time now would make the time left look short.
            self.progress.resumed_at += sum(map(len, parts[:done]))
        for index in range(done, len(parts)):
            results = self._run_part(predictor, parts[index])
            if distributed.writes:
                for passes, paths in part_files.items():
                    made = predictor.provenance(passes).model_copy(update={"coverage": self.coverage})
                    detections = to_detections([result[passes] for result in results], made)
                    save_detections(detections, paths[index])
        if distributed.writes:
            for passes, path in files:
                save_parts(map(load_detections, part_files[passes]), path)
        return predictor

    def _audited(self, predictor: Predictor, names: Sequence[str]) -> Predictor:
        """The first process audits, and all take its result."""
        distributed = self.context.distributed
        own = predictor.audited(names, self.load, self.pass_counts) if distributed.rank == 0 else predictor
        if own.method != predictor.method:
            print(f"{own.model.spec.name}: no screen passed the audit on {self.split}, so it runs {own.method}")
        settings, audit = distributed.first((own.settings, own.audit))
        return replace(predictor, settings=settings, audit=audit)

    def _run_part(self, predictor: Predictor, names: Sequence[str]) -> list[dict[int, FrameResult]]:
        """Every process's results, in the order of `names`."""
        distributed, own = self.context.distributed, {}
        share, run = (
            distributed.share(names),
            partial(predictor.run, pass_counts=self.pass_counts, features=self.features),
        )
        for name, result in zip(share, predictor.each(run, self.load(share)), strict=True):
            own[name] = result
            self.progress.add(min(distributed.size, len(names) - (len(own) - 1) * distributed.size))
        merged = {name: result for each in distributed.gather(own) for name, result in each.items()}
        return [merged[name] for name in names]
