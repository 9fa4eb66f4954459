"""A variant or an ablation as the stages see it. This needs no torch, so an ablation that is off costs little."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uqdet.core.files import write_text
from uqdet.core.params import Params
from uqdet.core.variants import NOVELTY_SWITCH, Ablation, Variant, Variants
from uqdet.study.stages.paths import (
    ABLATIONS,
    BASE,
    DERIVED,
    PREDICTIONS,
    RESULTS,
    SHIFTS,
    TRAINED_ON,
    WEIGHTS,
    model_file,
    split_file,
)


@dataclass(frozen=True)
class PipelineModel:
    """A variant or an ablation, and where its files lie.

    An ablation, listed under `studies`, learns from less data, may have its own base, and can be switched off.
    """

    name: str
    is_ablation: bool = False
    is_derived: bool = False
    """Made of other variants, by the stage `derive`."""
    is_read: bool = False
    """Another tool's results, which the stage `results` reads."""

    @property
    def base_file(self) -> Path:
        return (ABLATIONS / self.name / "base" if self.is_ablation else BASE) / "model.safetensors"

    @property
    def model_file(self) -> Path:
        if self.is_ablation:
            return ABLATIONS / self.name / "model" / "model.safetensors"
        return model_file(self.name)

    @property
    def predictions(self) -> Path:
        if self.is_ablation:
            return ABLATIONS / self.name / "predictions"
        return (DERIVED if self.is_derived else RESULTS if self.is_read else PREDICTIONS) / self.name

    def predictions_file(self, split: str) -> Path:
        return self.predictions / f"{split}.parquet"

    def shift_file(self, shift: str, severity: int) -> Path:
        """Its predictions on a named shift. Another tool's results have none on a corruption."""
        return self.predictions_file(shift) if self.is_read else SHIFTS / shift / self.name / f"{severity}.parquet"

    @property
    def cost_file(self) -> Path:
        return self.predictions / "cost.json"

    def passes_file(self, passes: int) -> Path:
        """Its predictions on test after the first few passes."""
        return self.predictions / "passes" / f"{passes}.parquet"

    def variant(self, params: Params) -> Variant:
        if self.is_ablation:
            return params.get(f"studies.{self.name}", Ablation)
        return params.get(f"variants.{self.name}", Variant)

    def input_files(self, params: Params) -> list[Path]:
        """The files in data/models and data/trained_on of this variant, and of those that it is made of."""
        names = [self.name, *self.variant(params).of]
        return [file for name in names for file in (model_file(name), TRAINED_ON / name)]

    def withholds_classes(self, params: Params) -> bool:
        return self.is_ablation and self._switch(params) == NOVELTY_SWITCH

    def fraction(self, params: Params) -> float:
        """Its share of the training frames."""
        return params.get(f"studies.{self.name}.fraction", float) if self.is_ablation else 1.0

    def is_on(self, params: Params) -> bool:
        if self.is_ablation and not (params.get(self._switch(params), bool) and has_base()):
            return False
        return not self.withholds_classes(params) or _has_frames("novel")

    def _switch(self, params: Params) -> str:
        return params.get(f"studies.{self.name}.switch", str)


def compared_variants(params: Params) -> list[PipelineModel]:
    """The variants that the analyses compare: all but the optional ones that have lost a member."""
    return compared_entries({name: dict(variant) for name, variant in params.get("variants", Variants).items()})


def compared_entries(variants: Mapping[str, Mapping[str, Any]]) -> list[PipelineModel]:
    """`compared_variants` of the section as it is written, since another revision's need not fit today's schema."""
    return [
        PipelineModel(name, is_derived=bool(entry.get("of")), is_read=bool(entry.get("results")))
        for name, entry in variants.items()
        if variants.keys() >= set(entry.get("of") or ())
    ]


def class_map_of(variant: Variant, params: Params) -> dict[str, str | None]:
    """`data.class_map`, and the variant's own. A stage gets the first from its list of own files, not from dvc.yaml."""
    both = Params(params.values).get("data.class_map", dict[str | int, str | int | None]) | variant.class_map
    return {str(name): None if target is None else str(target) for name, target in both.items()}


def trains_any(params: Params) -> bool:
    """Whether any variant is trained. If none is, the study makes no base and runs no ablation."""
    return any(variant.is_trained for variant in params.get("variants", Variants).values())


def has_base() -> bool:
    """Read `trains_any` as the stage `download` recorded it, for the stages that must not rerun for a new variant."""
    return not WEIGHTS.exists() or json.loads(WEIGHTS.read_bytes()) is not None


def mark_off(folder: Path) -> None:
    """Leave a note in the output folder of a skipped stage, since DVC wants every output to exist."""
    message = "Skipped: this is switched off in params.yaml, no variant is trained, or no frame has a withheld class."
    print(message)
    write_text(folder / "off.txt", f"{message}\n")


def _has_frames(split: str) -> bool:
    import pyarrow.parquet as pq

    return pq.read_metadata(split_file(split)).num_rows > 0
