"""Everything about a model but its weights. An architecture adds its own fields in a subclass."""

from torch import Tensor

from uqdet.core.params import Section
from uqdet.core.variants import Augment, BoxLoss, DropoutPlace, HeadName, Rate
from uqdet.models.heads import HEADS, BoxHead, ImageSeeds, energy_loss
from uqdet.models.params import Learning
from uqdet.tables.labels import DataKind


class ModelSpec(Section):
    name: str
    classes: tuple[str, ...]
    dropout: DropoutPlace = "none"
    whole_channels: bool = False
    rate: Rate = 0.0
    head: HeadName = "smooth_l1"
    loss: BoxLoss = "nll"
    logit_noise: bool = False
    chance: bool = False
    members: int = 1
    augment: Augment | None = None
    pixel_mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    pixel_std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    group: str | None = None
    data_kind: DataKind = "custom"
    initial_weights: str = "scratch"
    corrected_by_default: bool = False
    """Whether `predict` corrects its scores and shrinks its variances unasked. Older files give what they gave."""

    @property
    def drops(self) -> bool:
        return self.dropout != "none" and self.rate > 0

    @property
    def is_stochastic(self) -> bool:
        """Whether its passes over one view of an image differ."""
        return self.drops or self.members > 1

    @property
    def box_head(self) -> BoxHead:
        return HEADS[self.head]

    def box_loss(self, outputs: Tensor, target: Tensor, settings: Learning, images: ImageSeeds) -> Tensor:
        """Summed over boxes and sides."""
        if self.loss == "energy":
            # The norm of four like errors is twice one of them, so this is as large as four sides' L1.
            return 2 * energy_loss(self.box_head, outputs, target, images).sum()
        return self.box_head.loss(outputs, target, settings).sum()

    @property
    def title(self) -> str:
        """The thesis's name, from the actual rate: noDrop, SN2D-20, Laplace, SN-20+Laplace."""
        parts = []
        if self.dropout != "none":
            place = {"backbone": "BB", "subnets": "SN", "decoder": "DEC", "inserted": "UntrainedDrop"}[self.dropout]
            parts.append(f"{place}{'2D' if self.whole_channels else ''}-{100 * self.rate:g}")
        if self.box_head.title:
            parts.append(self.box_head.title)
        if self.loss == "energy":
            parts.append("Energy")
        if self.logit_noise:
            parts.append("LogitNoise")
        if self.chance:
            parts.append("Chance")
        if self.members > 1:
            parts.append(f"Ensemble-{self.members}")
        if self.augment:
            parts.append(f"TTA-{len(self.augment.views)}")
        return "+".join(parts) or "noDrop"
