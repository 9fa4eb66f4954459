"""Validate params.yaml, fetch the data that is not here yet, and list its files with their checksums."""

import shutil
from pathlib import Path
from typing import Literal, NamedTuple, cast

import pandas as pd

from uqdet.analysis.params import Statistics
from uqdet.core.errors import UqdetError, log_remarks, some
from uqdet.core.files import atomic_path, files_within, sha256_of, write_json, write_text
from uqdet.core.params import Params
from uqdet.core.variants import Variants
from uqdet.datasets.download import checksums, digest_like, fetch, wrong_checksum
from uqdet.datasets.params import Data
from uqdet.datasets.shifts import named_shifts
from uqdet.io.images.source import Source, is_url, local_path, open_source
from uqdet.io.labels.classes import resolve
from uqdet.io.labels.scan import label_names, open_labels
from uqdet.io.results.options import ReadOptions, Stated
from uqdet.io.text import under_key
from uqdet.models.params import Model
from uqdet.models.pretrained.checkpoint import HUB_PREFIX, open_checkpoint
from uqdet.study.stages.declared import declared
from uqdet.study.stages.frames import sources
from uqdet.study.stages.models import trains_any
from uqdet.study.stages.outside import training_list
from uqdet.study.stages.paths import ABLATIONS, PREDICTIONS, RAW, RAW_SHIFTS, TRAINED_ON, WEIGHTS, shift_manifest
from uqdet.study.stages.scratch import digest_of
from uqdet.study.stages.validation import MissingInput, validate_params
from uqdet.tables.names import is_image
from uqdet.training.params import Base

Content = Literal["labels", "images"]
_CONTENTS: tuple[Content, ...] = ("labels", "images")
_SHOWN = 10
RERUN_ANALYSES = (
    "dvc repro --downstream autoencoder losses accuracy calibration referral shift regression literature repairs "
    "severity epistemic own_analysis"
)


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
        _check_outside(params)
        _write_weights(params)
        write_manifests(params)
        _write_shift_manifests(params)
        _write_trained_on(params)
        ABLATIONS.mkdir(exist_ok=True)  # stages depend on it, also where no ablation makes it
    except MissingInput as error:
        if PREDICTIONS.is_dir():
            raise UqdetError(f"{error} To rerun only the analyses, which need no images: `{RERUN_ANALYSES}`") from None
        raise


def _check_outside(params: Params) -> None:
    """So that a mistake shows before anything is trained."""
    variants, baseline = params.get("variants", Variants), params.get("statistics", Statistics).baseline
    for name, variant in variants.items():
        with under_key(f"variants.{name}"):
            Stated.of(cast(ReadOptions, variant.reading_options))
        paths = [*map(local_path, variant.results_files), training_list(variant)]
        if absent := [path for path in paths if path and not path.exists()]:
            raise MissingInput(f"variants.{name}: {absent[0]} does not exist. Check the path, or fetch the file.")
    if baseline not in variants and len(variants) > 1:
        remedy = f"For paired differences, choose from {some(variants)}."
        log_remarks([f"statistics.baseline: there is no variant {baseline}. {remedy}"])


def write_manifests(params: Params) -> None:
    tables = {}
    # Local paths and then labels come first, so that a mistake shows before gigabytes of images are fetched.
    for item in sorted(_inputs(params), key=lambda item: item.url is not None):
        with under_key(item.key, MissingInput):
            tables[item.content, item.source] = _manifest(item)
    for content in _CONTENTS:
        with atomic_path(RAW / f"{content}.parquet") as partial:
            pd.concat(tables[key] for key in sorted(tables) if key[0] == content).to_parquet(partial, index=False)


def _write_shift_manifests(params: Params) -> None:
    """Of the named shifts that are data sets of their own."""
    tables = {}
    for name, shift in named_shifts(params.values).items():
        for content in _CONTENTS if shift.images else ():
            key, location = f"shifts.{name}.{content}", getattr(shift, content)
            item = _Input(key, name, content, local_path(location), location if is_url(location) else None, None)
            with under_key(key, MissingInput):
                tables[shift_manifest(name, content)] = _manifest(item)
    shutil.rmtree(RAW_SHIFTS, ignore_errors=True)
    write_text(RAW_SHIFTS / "files.txt", "".join(f"{path.as_posix()}\n" for path in tables))
    for path, table in tables.items():
        with atomic_path(path) as partial:
            table.to_parquet(partial, index=False)


def _write_trained_on(params: Params) -> None:
    """A detector with a `trained_on` list reads data/prepared, which dvc.yaml cannot declare for that variant alone.

    So each `infer` depends on a file of its own. For such a detector it holds a hash of all that `prepare` reads.
    """
    shutil.rmtree(TRAINED_ON, ignore_errors=True)
    for name, variant in params.get("variants", Variants).items():
        digest = "none"
        if variant.detector and training_list(variant):
            prepare = declared(params.values, "prepare")
            files = [file for dep in prepare.deps for file in files_within(dep) if file != WEIGHTS]
            digest = digest_of(params, prepare.params, files)
        write_text(TRAINED_ON / name, f"{digest}\n")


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


def _write_weights(params: Params) -> None:
    """What the base starts from, written down so that DVC notices a change."""
    architecture, base = params.get("model", Model).architecture, params.get("base", Base)
    if not trains_any(params):
        write_json(WEIGHTS, None)
    elif architecture == "pretrained":
        write_json(WEIGHTS, _pretrained(base, params.get("data", Data)))
    else:
        write_json(WEIGHTS, {"sha256": base.weights_file and sha256_of(base.weights_file)})


def _pretrained(base: Base, data: Data) -> dict[str, object]:
    with under_key("base.weights", MissingInput):
        checkpoint = open_checkpoint(base.source)
    outputs: dict[str, list[int]] = {}
    for index, name in enumerate(checkpoint.labels):
        target = resolve(name, data.classes, data.class_map)
        if target.label is not None and not target.ignore:
            outputs.setdefault(target.label, []).append(index)
    if not outputs and not base.steps:
        raise UqdetError(
            f"data.classes: {base.weights} knows none of them. Its classes are {', '.join(checkpoint.labels[:_SHOWN])}"
            f"{' and more' if len(checkpoint.labels) > _SHOWN else ''}. Send those to yours with data.class_map, "
            "or set base.steps to teach it yours."
        )
    if unknown := [name for name in data.classes if name not in outputs]:
        print(
            f"{base.weights} has no class for {', '.join(unknown)}. Training teaches it, or data.class_map names one."
        )
    revision = {"source": checkpoint.name} if base.weights.startswith(HUB_PREFIX) else {}
    return {"sha256": checkpoint.sha256, **revision, "own_outputs": outputs}
