"""Everything about a model but its weights."""

from typing import Literal

from uqdet.core.labels import DataKind
from uqdet.core.params import Section
from uqdet.core.variants import Rate
from uqdet.models.retinanet.params import RetinaNetParams


class ModelSpec(Section):
    name: str
    model: RetinaNetParams
    classes: tuple[str, ...]
    dropout: Literal["none", "backbone", "subnets"] = "none"
    whole_channels: bool = False
    rate: Rate = 0.0
    head: Literal["smooth_l1", "laplace", "gaussian"] = "smooth_l1"
    logit_noise: bool = False
    pixel_mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    pixel_std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    group: str | None = None
    data_kind: DataKind = "custom"
    initial_weights: str = "scratch"

    @property
    def is_stochastic(self) -> bool:
        return self.dropout != "none" and self.rate > 0

    @property
    def title(self) -> str:
        """The thesis's name, from the actual rate: noDrop, SN2D-20, Laplace, SN-20+Laplace."""
        parts = []
        if self.dropout != "none":
            place = {"backbone": "BB", "subnets": "SN"}[self.dropout]
            parts.append(f"{place}{'2D' if self.whole_channels else ''}-{100 * self.rate:g}")
        if self.head != "smooth_l1":
            parts.append({"laplace": "Laplace", "gaussian": "Gauss"}[self.head])
        if self.logit_noise:
            parts.append("LogitNoise")
        return "+".join(parts) or "noDrop"
