"""Check params.yaml, and list the data's files with their checksums."""

import pandas as pd

from uqdet.core.files import atomic_path
from uqdet.datasets.manifest import manifest
from uqdet.images.source import open_source
from uqdet.params.check import check_all
from uqdet.params.section import Params
from uqdet.stages.frames import sources
from uqdet.stages.paths import RAW


def run(params: Params) -> None:
    check_all(params)
    for content in ("images", "labels"):
        opened = {name: open_source(path) for name, path in sources(params, content).items()}
        table = pd.concat(manifest(source, source.names()).assign(source=name) for name, source in opened.items())
        with atomic_path(RAW / f"{content}.parquet") as partial:
            table.to_parquet(partial, index=False)
