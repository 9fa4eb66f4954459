"""Validate params.yaml, fetch the data that is not here yet, and list its files with their checksums."""

from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.core.files import atomic_path
from uqdet.core.params import DETECTION_LOCATIONS, Params
from uqdet.datasets.download import checksums, digest_like, fetch, wrong_checksum
from uqdet.datasets.params import Data
from uqdet.io.images.source import Source, is_url, open_source
from uqdet.io.labels.scan import label_names, open_labels
from uqdet.io.names import is_image
from uqdet.io.text import under_key
from uqdet.study.stages.data.starting_point import write_starting_point
from uqdet.study.stages.data.validation import validate_params
from uqdet.study.stages.frames import sources
from uqdet.study.stages.paths import PREDICTIONS, RAW

Content = Literal["labels", "images"]
_CONTENTS: tuple[Content, ...] = ("labels", "images")


RERUN_ANALYSES = (
    "dvc repro --downstream autoencoder losses accuracy calibration referral shift regression literature repairs "
    "epistemic"
)
_INPUT_KEYS = tuple(f"{key}:" for key in (*DETECTION_LOCATIONS, "base.weights"))
"""The files that `dvc pull` does not bring."""


class _Input(NamedTuple):
    key: str
    source: str
    content: Content
    path: Path
    url: str | None
    checksum: str | None


def run(params: Params) -> None:
    try:
        validate_params(params)
        write_starting_point(params)
        write_manifests(params)
    except UqdetError as error:
        if str(error).startswith(_INPUT_KEYS) and PREDICTIONS.is_dir():
            raise UqdetError(f"{error} To rerun only the analyses, which need no images: `{RERUN_ANALYSES}`") from None
        raise


def write_manifests(params: Params) -> None:
    tables = {}
    # Local paths and then labels come first, so that a mistake shows before gigabytes of images are fetched.
    for item in sorted(_inputs(params), key=lambda item: item.url is not None):
        with under_key(item.key):
            tables[item.content, item.source] = _manifest(item)
    for content in _CONTENTS:
        with atomic_path(RAW / f"{content}.parquet") as partial:
            pd.concat(tables[key] for key in sorted(tables) if key[0] == content).to_parquet(partial, index=False)


def _inputs(params: Params) -> list[_Input]:
    data = params.get("data", Data)
    inputs = []
    for content in _CONTENTS:
        for source, path in sources(params, content).items():
            if source == "main" and data.source == "synthetic":
                inputs.append(_Input("data.source", source, content, path, None, None))
                continue
            name = content if source == "main" else f"shifted.{content}"
            location = params.get(f"data.{name}", str)
            checksum = getattr(data.checksums, name.replace(".", "_"))
            inputs.append(
                _Input(f"data.{name}", source, content, path, location if is_url(location) else None, checksum)
            )
    return inputs


def _manifest(item: _Input) -> pd.DataFrame:
    if item.url:
        fetch(item.url, item.path, item.checksum)
    elif item.checksum and item.path.is_dir():
        raise UqdetError(f"{item.path} is a folder, which has no checksum. Set its key in data.checksums to null.")
    elif item.checksum and item.path.exists() and (actual := digest_like(item.path, item.checksum)) != item.checksum:
        raise UqdetError(wrong_checksum(item.path, actual, item.checksum))
    source = open_labels(item.path) if item.content == "labels" else open_source(item.path)
    names = label_names(source) if item.content == "labels" else _image_names(source, item.path)
    table = {"source": item.source, "file": names, "checksum": checksums(source, names, item.content)}
    return pd.DataFrame(table, dtype="str")


def _image_names(source: Source, path: Path) -> list[str]:
    if names := [name for name in source.names() if is_image(name)]:
        return names
    raise UqdetError(f"{path} holds no images. Give the zip or the folder of the images.")
