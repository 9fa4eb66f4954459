"""Reading the prediction cache for the analysis stages."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from uqdet.analysis.params import Statistics
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.analysis.shared.run import Run, build_run
from uqdet.core.labels import load_labels
from uqdet.core.params import Params
from uqdet.core.variants import Variants
from uqdet.data.detections.parquet import load_detections
from uqdet.data.detections.table import Detections
from uqdet.stages.shared.paths import PREDICTIONS, split_file


def variant_runs(params: Params) -> Iterator[Run]:
    """One variant at a time, so that memory does not grow with their number."""
    statistics = params.get("statistics", Statistics)
    for name in params.get("variants", Variants):
        yield load_run(name, PREDICTIONS / name, statistics)


def load_run(name: str, folder: Path, statistics: Statistics, with_val: bool = True) -> Run:
    def load(split: str) -> MatchedDetections:
        return load_split(name, folder / f"{split}.parquet", split, statistics)

    return build_run(load("test"), load("shifted"), load("val") if with_val else None)


def load_split(name: str, path: Path, split: str, statistics: Statistics) -> MatchedDetections:
    return MatchedDetections(split, load_named(name, path), load_labels(split_file(split)), statistics)


def load_named(name: str, path: Path) -> Detections:
    """Tables go by the key in params.yaml, whatever name the file was written under."""
    detections = load_detections(path)
    return replace(detections, provenance=detections.provenance.model_copy(update={"name": name}))
