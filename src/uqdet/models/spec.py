"""Everything about a model but its weights. An architecture adds its own fields in a subclass."""

from typing import Any, Self

from torch import Tensor

from uqdet.core.errors import UqdetError
from uqdet.core.methods import Kind, Method, method_file
from uqdet.core.params import Section
from uqdet.core.variants import Augment, BoxFamily, DropoutPlace, MethodName, Rate
from uqdet.models.box_losses import BoxBatch, ImageSeeds, box_loss
from uqdet.models.dropout import Masks
from uqdet.models.heads import BoxHead, box_head, family_of, require_scored_as_trained
from uqdet.models.noise import noise
from uqdet.models.params import Learning
from uqdet.tables.labels import DataKind

_KINDS: dict[str, Kind[Any]] = {"noise": noise, "head": box_head, "loss": box_loss}
"""The kinds of method, by the field of a spec that names one."""


class Added(Section):
    """A study's own method, as it was when the model was made."""

    title: str
    digest: str


class ModelSpec(Section):
    name: str
    classes: tuple[str, ...]
    dropout: DropoutPlace = "none"
    whole_channels: bool = False
    rate: Rate = 0.0
    noise: MethodName = "bernoulli"
    head: MethodName = "smooth_l1"
    loss: MethodName = "nll"
    added: dict[str, Added] = {}
    """Which of `noise`, `head` and `loss` are a study's own methods."""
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
        return self._method("head").value

    @property
    def box_family(self) -> BoxFamily | None:
        return family_of(self._method("head"))

    @property
    def method_files(self) -> list[str]:
        """The files of the study's own methods that it is trained with."""
        return list(dict.fromkeys(method_file(getattr(self, key)).as_posix() for key in self.added))

    def masks(self, keys: Tensor) -> Masks:
        return Masks(keys, self.rate, self.whole_channels, None if self.noise == "bernoulli" else self._method("noise"))

    def with_methods_recorded(self) -> Self:
        """Record the versions of the study's methods, for a new model. It then runs only with those."""
        used = {key: kind[getattr(self, key)] for key, kind in _KINDS.items()}
        added = {key: Added(title=each.title, digest=each.digest) for key, each in used.items() if each.digest}
        if "head" in added:
            require_scored_as_trained(self.head)
        return self.model_copy(update={"added": added})

    def require_methods(self) -> None:
        """Refuse a model whose head or noise is missing or has changed. Inference does not need its loss."""
        for key in ("head", "noise"):
            self._method(key)

    def _method(self, key: str) -> Method[Any]:
        return _KINDS[key].stored(getattr(self, key), self.added[key].digest if key in self.added else None)

    def box_loss(self, outputs: Tensor, target: Tensor, settings: Learning, images: ImageSeeds) -> Tensor:
        """The box loss, summed over boxes and sides."""
        loss = self._method("loss").value(BoxBatch(self.box_head, self.box_family, outputs, target, settings, images))
        # A mean over the batch would make the result depend on how it is divided among processes.
        if not isinstance(loss, Tensor) or loss.shape not in (target.shape, target.shape[:-1]):
            raise UqdetError(f"{method_file(self.loss)}: a box loss must return a tensor (boxes,) or (boxes, 4).")
        if len(outputs) and outputs.requires_grad and not loss.requires_grad:
            raise UqdetError(
                f"{self.name}: no gradient passes from the box loss to the network, so no box would be learned. "
                f"Check {' and '.join(self.method_files) or self.loss} for `detach` or NumPy."
            )
        return loss.sum()

    @property
    def title(self) -> str:
        """The thesis's name, from the actual rate: noDrop, SN2D-20, Laplace, SN-20+Laplace."""
        parts = []
        if self.dropout != "none":
            place = {"backbone": "BB", "subnets": "SN", "decoder": "DEC", "inserted": "UntrainedDrop"}[self.dropout]
            parts.append(f"{place}{'2D' if self.whole_channels else ''}-{100 * self.rate:g}")
        parts += filter(None, ((self.added.get(key) or self._method(key)).title for key in _KINDS))
        if self.logit_noise:
            parts.append("LogitNoise")
        if self.chance:
            parts.append("Chance")
        if self.members > 1:
            parts.append(f"Ensemble-{self.members}")
        if self.augment:
            parts.append(f"TTA-{len(self.augment.views)}")
        return "+".join(parts) or "noDrop"
