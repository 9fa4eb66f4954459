"""Which of the user's own files each stage uses. A stage depends on their list, `data/code/own/<its address>`.

The lists are made before params.yaml is validated, and without running any method.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.files import files_within, sha256_of
from uqdet.core.methods import content_digest, method_files
from uqdet.core.params import Entries, Params, entries
from uqdet.core.variants import Ablation, Variant, Variants
from uqdet.datasets.shifts import named_shifts
from uqdet.inference.params import Inference
from uqdet.io.images.source import SingleFile, local_path, open_source
from uqdet.models.weights import weights_files, weights_path
from uqdet.study.stages.models import class_map_of
from uqdet.study.stages.outside import training_list

Used = str | Path
"""The name of a method, uqdet's own or not, or a file or folder of data."""


def own_listing(address: str, values: Mapping[str, Any], list_module: Callable[[str], str]) -> str:
    """A line for each file: its hash and its name. `list_module` gives those of a module of uqdet."""
    stage, _, key = address.partition("@")
    with suppress(UqdetError):  # the stage `download` reports it
        return _of_detectors(stage, key, Params(values), list_module) + _listing(stage, key, values)
    return ""


def _of_detectors(stage: str, key: str, params: Params, list_module: Callable[[str], str]) -> str:
    """What only a variant with a `detector` uses. In dvc.yaml it would rerun the stage for every variant."""
    if stage not in ("train", "infer", "derive", "shifts"):
        return ""
    variants = params.get("variants", Variants)
    members = [name for each in variants.values() for name in each.of]
    names = {"derive": members, "shifts": list(variants)}.get(stage, [key])
    if not (wrapped := [variants[name] for name in names if name in variants and variants[name].detector]):
        return ""
    if stage != "train":  # its model file holds the hashes of its weights and its own code
        return list_module("uqdet.inference.wrapped.predictor") + "".join(_training_lists(wrapped))
    (variant,) = wrapped
    used = [str(variant.detector), *(weights_files(path) if (path := weights_path(variant)) else ())]
    return "".join([*_options("data", {"class_map": class_map_of(variant, params)}), *_lines(used)])


def _listing(stage: str, key: str, values: Mapping[str, Any]) -> str:
    if stage in ("scores", "analyses"):
        return _of_entries(stage, entries(values, stage))
    if stage == "shifts":
        return _of_shifts(Params(values))
    if stage == "results":
        return _of_results(Params(values))
    if stage == "own_analysis":
        return _of_entries("analyses", {key: entries(values, "analyses").get(key, {})})
    return "".join(dict.fromkeys(_lines(_used_by(stage, key, Params(values)))))


def _of_entries(section: str, named: Entries) -> str:
    """The options are listed too: DVC fails on a key under `params:` that an earlier params.yaml lacks."""
    return "".join([*_options(section, named), *dict.fromkeys(_lines(named))])


def _of_shifts(params: Params) -> str:
    """Their entries, without the locations of their data, and all that the variants infer with."""
    named = {name: own.model_dump(exclude={"images", "labels"}) for name, own in named_shifts(params.values).items()}
    stages = [*(("infer", name) for name in params.get("variants", Variants)), ("derive", "")] if named else []
    used = (each for stage, key in stages for each in _used_by(stage, key, params))
    return "".join([*_options("shifts", named), *dict.fromkeys(_lines(used))])


def _of_results(params: Params) -> str:
    """The variants' files, and the shifts' class maps, by which they are read."""
    variants = [variant for variant in params.get("variants", Variants).values() if variant.results]
    maps = {name: own.class_map for name, own in named_shifts(params.values).items() if own.class_map}
    files = (local_path(file) for variant in variants for file in variant.results_files)
    return "".join([*_options("shifts", maps), *_lines(files), *_training_lists(variants)])


def _training_lists(variants: Iterable[Variant]) -> Iterator[str]:
    """A line for each `trained_on`. A folder or a zip may hold gigabytes of images, and only their names count."""
    for path in filter(None, map(training_list, variants)):
        source = open_source(path)
        is_file = isinstance(source, SingleFile)
        yield from _lines([path]) if is_file else _options("trained_on", {path.name: source.names()})


def _options(section: str, named: Mapping[str, object]) -> list[str]:
    return [f"{sha256(repr(own).encode()).hexdigest()[:16]} {section}.{name}\n" for name, own in named.items()]


def _used_by(stage: str, key: str, params: Params) -> Iterator[Used]:
    if stage in ("train", "infer", "study_train", "study_infer"):
        is_ablation = stage.startswith("study_")
        variant = params.get(f"studies.{key}", Ablation) if is_ablation else params.get(f"variants.{key}", Variant)
        if not (variant.of or variant.results):
            yield from _to_train(variant) if stage.endswith("train") else _to_infer(variant, params)
    elif stage == "derive":
        variants = params.get("variants", Variants)
        for derived in variants.values():
            for member in (variants[name] for name in derived.of if name in variants):
                yield from _to_infer(member, params, derived.fusion)


def _to_train(variant: Variant) -> Iterator[Used]:
    yield from (variant.head, variant.loss, variant.noise)


def _to_infer(variant: Variant, params: Params, fusion: str | None = None) -> Iterator[Used]:
    yield from (variant.head, variant.noise, fusion or params.get("inference", Inference).fusion)


def _lines(used: Iterable[Used]) -> Iterator[str]:
    for each in used:
        if isinstance(each, str):
            yield from (f"{content_digest(file)} {file.as_posix()}\n" for file in method_files(each))
        else:  # by its name alone: where it lies is no part of a result
            files = (file for file in files_within(each) if file.is_file())
            yield from (f"{sha256_of(file)[:16]} {file.relative_to(each.parent).as_posix()}\n" for file in files)
