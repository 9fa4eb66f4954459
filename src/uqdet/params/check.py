"""The whole of params.yaml, checked at once, so that a mistake shows before any training starts."""

import difflib
import importlib
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.params.base import Base
from uqdet.params.runtime import Runtime
from uqdet.params.section import Params
from uqdet.params.studies import Studies
from uqdet.params.train import Train
from uqdet.params.variants import Rate, Variants

_MAPPINGS: dict[str, Any] = {"dropout": dict[str, Rate], "variants": Variants, "studies": Studies}


def schema_of(section: str) -> Any:
    """The schema of the section `name` is the class `Name` in `uqdet.params.name`."""
    if section in _MAPPINGS:
        return _MAPPINGS[section]
    try:
        return getattr(importlib.import_module(f"uqdet.params.{section}"), section.title().replace("_", ""))
    except (ModuleNotFoundError, AttributeError):
        raise UqdetError(f"{section}: no such section of params.yaml. Check its spelling.") from None


def check_all(params: Params) -> None:
    for section in params.values:
        params.get(section, schema_of(section))
    _check_rates(params)
    _check_base(params)
    _check_batches(params)


def _check_rates(params: Params) -> None:
    rates = params.get("dropout", dict[str, float])
    if rates.get("none") != 0:
        raise UqdetError(f"dropout.none: must be 0, not {rates.get('none')}. It is the rate of models without dropout.")
    if not params.get("variants", Variants):
        raise UqdetError("variants: there must be at least one.")
    for section in ("variants", "studies"):
        for name, model in params.get(section, _MAPPINGS[section]).items():
            if model.rate.removeprefix("dropout.") not in rates:
                similar = difflib.get_close_matches(model.rate, [f"dropout.{key}" for key in rates], n=1, cutoff=0)
                raise UqdetError(f"{section}.{name}.rate: there is no {model.rate}. Did you mean {similar[0]}?")


def _check_base(params: Params) -> None:
    base = params.get("base", Base)
    if base.weights_file is not None and not base.weights_file.is_file():
        raise UqdetError(
            f"base.weights: {base.weights} is not a file. Give scratch, coco, hf:OWNER/NAME or a .safetensors file."
        )
    if base.split == "pretrain" and params.get("data.source", str) != "synthetic":
        raise UqdetError("base.split: only synthetic data has a pretrain split. Use train, or `uqdet profile laptop`.")


def _check_batches(params: Params) -> None:
    runtime = params.get("runtime", Runtime)
    processes = runtime.processes * runtime.machines
    for name, settings in (("base", params.get("base", Base)), ("train", params.get("train", Train))):
        if settings.steps and settings.batch % processes:
            raise UqdetError(
                f"{name}.batch: a total of {settings.batch} cannot be shared among {processes} processes. "
                "Change it, or runtime.processes."
            )
