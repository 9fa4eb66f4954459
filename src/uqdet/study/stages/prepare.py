"""Stage `prepare`: read the labels, validate every image, and count what is left out."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from uqdet.core.params import Params, validate
from uqdet.datasets.params import Data
from uqdet.datasets.prepare import combine, prepare
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.source import open_source
from uqdet.io.labels.raw import Tally
from uqdet.io.text import under_key
from uqdet.study.stages.frames import sources
from uqdet.study.stages.paths import PREPARED, RAW
from uqdet.tables.csv import write_csv
from uqdet.tables.labels import Labels, save_labels
from uqdet.tables.parquet import read_parquet

SECOND_LABELS = PREPARED / "shifted.parquet"
"""The labels of a second data set alone, with its own names and ids."""
_KEYS = ("source", "classes", "class_map", "max_left_out")


def data_settings(params: Params) -> Data:
    """The keys of `data` that say how labels are read."""
    return validate({key: params.get(f"data.{key}", object) for key in _KEYS}, Data, "data")


def prepare_data_set(path: Path, images: Path, manifest: pd.DataFrame, data: Data, source: str) -> tuple[Labels, Tally]:
    """Prepare the labels at `path`, and refuse them if too many are faulty. `manifest` has the images' checksums."""
    files = ImageFiles(open_source(images), dict(zip(manifest["file"], manifest["checksum"], strict=True)))
    labels, tally = prepare(path, files, data.classes, data.class_map, source)
    remedy = "Check that these labels and images belong together, or raise data.max_left_out."
    tally.refuse_above(data.max_left_out, path, remedy)
    name = manifest["source"].iloc[0]
    print(f"{name}: {len(labels.frames):,} frames, {len(labels.boxes):,} boxes", *tally.entries, sep="\n  ")
    return labels, tally


def run(params: Params) -> None:
    data, manifest = data_settings(params), read_parquet(RAW / "images.parquet")[0].to_pandas()
    prepared, counts = {}, []
    for source, path in sources(params, "labels").items():
        images, listed = sources(params, "images")[source], manifest[manifest["source"] == source]
        with under_key("data.labels" if source == "main" else "data.shifted.labels"):
            prepared[source], tally = prepare_data_set(path, images, listed, data, source)
        counts.append(tally.table().assign(source=source))

    if "shifted" in prepared:
        save_labels(prepared["shifted"], SECOND_LABELS)
    labels = combine(prepared["main"], prepared["shifted"]) if "shifted" in prepared else prepared["main"]
    save_labels(
        replace(labels, kind="synthetic") if data.source == "synthetic" else labels, PREPARED / "labels.parquet"
    )
    write_csv(PREPARED / "left_out.csv", pd.concat(counts)[["source", "unit", "reason", "fault", "count", "example"]])
