"""Run one variant, and store its sums for each image, and its maps for a few."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.core.files import atomic_path
from uqdet.core.params import Params
from uqdet.core.progress import step
from uqdet.pixels.models.base import PixelModel
from uqdet.pixels.models.dense import DenseModel
from uqdet.pixels.models.file import read_model
from uqdet.pixels.models.params import Inference
from uqdet.pixels.models.sampling import SCALED, sample
from uqdet.pixels.split import Split
from uqdet.pixels.sums import errors_after, sums_of
from uqdet.study.stages.context import RunContext, run_context
from uqdet.study.stages.paths import PICTURES, PREDICTIONS, PREPARED, model_file

_FEWER_PASSES = (1, 2, 3, 5, 10, 20, 30, 50, 100)
_LENET_BATCH, _BATCHES_A_PART = 50, 20
"""A part is what an interrupted run does not repeat."""


def run(params: Params, name: str) -> None:
    settings = params.get("inference", Inference)
    with run_context(params, "infer", name) as context:
        model = read_model(model_file(name)).place_on(context.distributed.device)
        if isinstance(model, DenseModel) and not model.spec.encoder_is_trained:
            model.cache = context.frozen_cache()
        wanted = ("test", "val", "other") if model.spec.variant.is_full else ("test",)
        splits = {each: Split.open(PREPARED / each) for each in wanted if (PREPARED / each).is_dir()}
        tables = {each: _sums(context, model, each, split, settings) for each, split in splits.items()}
        if context.distributed.writes:
            for each, table in tables.items():
                _write(table, PREDICTIONS / name / f"{each}.parquet")
            with atomic_path(PREDICTIONS / name / PICTURES) as unfinished, unfinished.open("wb") as file:
                np.savez_compressed(file, **dict(_pictures(model, splits, settings)))  # type: ignore[arg-type]


def _sums(context: RunContext, model: PixelModel, name: str, split: Split, settings: Inference) -> pd.DataFrame:
    batch = 1 if isinstance(model, DenseModel) else _LENET_BATCH
    size, parts = batch * _BATCHES_A_PART, []
    with step(f"predicting {name} with {model.spec.name}", "image", total=len(split)) as done:
        for start in context.distributed.share(range(0, len(split), size)):
            stop = min(start + size, len(split))
            if not (path := context.scratch / f"{name}-{start}.parquet").exists():
                batches = map(partial(_batch_sums, model, split, batch, settings), range(start, stop, batch))
                _write(pd.concat(batches), path)
            parts.append((start, pd.read_parquet(path)))
            done.add(min((stop - start) * context.distributed.size, len(split) - done.added))
    gathered = dict(part for share in context.distributed.gather(parts) for part in share)
    return pd.concat(gathered[start] for start in sorted(gathered))


def _batch_sums(model: PixelModel, split: Split, batch: int, settings: Inference, start: int) -> pd.DataFrame:
    images = split.images[start : start + batch]
    targets = None if split.targets is None else split.targets[start : start + batch]
    if isinstance(model, DenseModel):
        [(_, predicted)] = sample(model, images, images.shape[1:3], [settings.passes], settings.seed)
        return sums_of(predicted, targets, start)
    counts = {SCALED, settings.passes, *(count for count in _FEWER_PASSES if count < settings.passes)}
    by_count = dict(sample(model, images, (1, 1), sorted(counts), settings.seed))
    errors = [] if targets is None else [errors_after(by_count, targets, start)]
    return pd.concat([sums_of(by_count[settings.passes], targets, start), *errors])


def _pictures(model: PixelModel, splits: dict[str, Split], settings: Inference) -> Iterator[tuple[str, np.ndarray]]:
    """The maps to show, keyed `SPLIT/ROW/MAP`. The images are evenly spaced, so none is chosen for how it looks."""
    if not isinstance(model, DenseModel) or not model.spec.variant.is_full:
        return
    for name, count in (("test", settings.pictures), ("other", settings.pictures // 2)):
        images = splits[name].images if name in splits else np.empty(0)
        for row in sorted({int((index + 0.5) * len(images) / count) for index in range(count) if len(images)}):
            [(_, predicted)] = sample(model, images[row][None], images[row].shape[:2], [settings.passes], settings.seed)
            for kind, values in predicted.of_image(0).maps().items():
                yield f"{name}/{row}/{kind}", values


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic_path(path) as unfinished:
        table.to_parquet(unfinished, index=False)
