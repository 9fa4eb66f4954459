"""Read the labels, validate every image, and count what is left out."""

from dataclasses import replace

import pandas as pd

from uqdet.core.params import Params, validate
from uqdet.datasets.params import Data
from uqdet.datasets.prepare import combine, prepare
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.source import open_source
from uqdet.io.text import under_key
from uqdet.study.stages.frames import sources
from uqdet.study.stages.paths import PREPARED, RAW
from uqdet.tables.csv import write_csv
from uqdet.tables.labels import save_labels
from uqdet.tables.parquet import read_parquet

SECOND_LABELS = PREPARED / "shifted.parquet"
"""Of a second data set alone, with its own names and ids."""
_KEYS = ("source", "classes", "class_map", "max_left_out")


def run(params: Params) -> None:
    data = validate({key: params.get(f"data.{key}", object) for key in _KEYS}, Data, "data")
    manifest = read_parquet(RAW / "images.parquet")[0].to_pandas()
    prepared, counts = {}, []
    for source, path in sources(params, "labels").items():
        listed = manifest[manifest["source"] == source]
        checksums = dict(zip(listed["file"], listed["checksum"], strict=True))
        images = ImageFiles(open_source(sources(params, "images")[source]), checksums)
        with under_key("data.labels" if source == "main" else "data.shifted.labels"):
            prepared[source], tally = prepare(path, images, data.classes, data.class_map, source)
            remedy = "Check that these labels and images belong together, or raise data.max_left_out."
            tally.refuse_above(data.max_left_out, path, remedy)
        print(f"{source}: {len(prepared[source].frames):,} frames, {len(prepared[source].boxes):,} boxes")
        for entry in tally.entries:
            print(f"  {entry}")
        counts.append(tally.table().assign(source=source))

    if "shifted" in prepared:
        save_labels(prepared["shifted"], SECOND_LABELS)
    labels = combine(prepared["main"], prepared["shifted"]) if "shifted" in prepared else prepared["main"]
    save_labels(
        replace(labels, kind="synthetic") if data.source == "synthetic" else labels, PREPARED / "labels.parquet"
    )
    write_csv(PREPARED / "left_out.csv", pd.concat(counts)[["source", "unit", "reason", "fault", "count", "example"]])
