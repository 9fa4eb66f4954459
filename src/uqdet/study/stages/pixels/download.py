"""Validate params.yaml, fetch the data and the encoder, and list the data's files with their checksums."""

from itertools import groupby

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.core.files import atomic_path, write_json
from uqdet.core.params import Params
from uqdet.datasets.download import checksums, fetch
from uqdet.io.images.source import is_url, local_path
from uqdet.io.text import under_key
from uqdet.pixels.data.files import list_files
from uqdet.pixels.data.params import Data
from uqdet.pixels.models.params import Dense
from uqdet.pixels.models.published import PATCHES, open_encoder, require_fit
from uqdet.pixels.params import validate_params
from uqdet.pixels.studies import task_of
from uqdet.study.stages.paths import ENCODER, MANIFEST


def run(params: Params) -> None:
    validate_params(params)
    write_json(ENCODER, {} if task_of(params) == "classification" else _encoder(params.get("model", Dense)))
    data, rows = params.get("data", Data), []
    if data.source == "files":
        if not data.path:
            raise UqdetError("data.path is empty. Give a URL, an archive or a folder.")
        for key, locations in (("data.path", data.path), ("data.other", data.other)):
            with under_key(key):
                rows += [(key, *row) for row in _checksums(locations)]
    with atomic_path(MANIFEST) as partial:
        pd.DataFrame(rows, columns=["key", "file", "checksum"], dtype="str").to_parquet(partial, index=False)


def _encoder(model: Dense) -> dict[str, str]:
    """Describe the encoder by its revision and hash, so that other weights under one name train the models anew."""
    with under_key("model.encoder"):
        checkpoint = None if model.encoder == PATCHES else open_encoder(model.encoder)
    require_fit(model, checkpoint)
    return {"source": checkpoint.name, "sha256": checkpoint.sha256} if checkpoint else {}


def _checksums(locations: list[str]) -> list[tuple[str, str]]:
    for url in filter(is_url, locations):
        fetch(url, local_path(url))
    rows: list[tuple[str, str]] = []
    for source, group in groupby(list_files(locations), lambda file: file.source):
        files = list(group)
        sums = checksums(source, [file.member for file in files], f"pixels {files[0].member}")
        rows += zip((str(file.path) for file in files), sums, strict=True)
    return rows
