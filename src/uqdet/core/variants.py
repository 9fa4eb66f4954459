"""`dropout`, `variants` and `studies`: the models that are compared."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, StringConstraints, model_validator

from uqdet.core.methods import NAME
from uqdet.core.params import Section

Rate = Annotated[float, Field(ge=0, lt=1)]


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise ValueError("a name holds only the letters A to Z, digits, - and _, and starts with a letter or digit.")
    return name


def _method_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        raise ValueError(
            f"{name!r:.80} is no name of a method. Give its file's name without .py: letters, digits and _, "
            "starting with a letter."
        )
    return name


Name = Annotated[str, AfterValidator(_plain_name)]
"""The name of a variant or an ablation. It becomes part of a stage name and of file names."""

DropoutPlace = Literal["none", "backbone", "subnets", "decoder", "inserted"]
MethodName = Annotated[str, AfterValidator(_method_name)]
"""The name of a method in the registry: uqdet's own, or a study's."""
BoxFamily = Annotated[str, StringConstraints(pattern=rf"^{NAME}(\([\d.]+\)|@[0-9a-f]+)?$")]
"""The distribution of a box side's error; see `core/families.py`."""
MergePoint = Literal["before_nms", "after_nms"]
ScoreForm = Literal["published", "corrected"]
"""`corrected` undoes the low weight that a detector's training gave to "no object"."""
BoxPrior = Annotated[float, Field(ge=0, le=1)]
"""A side's standard deviation before any pass is seen, as a share of the box's width or height. 0 is no prior."""


Location = Annotated[str, StringConstraints(min_length=1)]
"""A path. A relative one starts at the study's folder."""
Passes = Annotated[
    tuple[Location, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1),
]
"""One file of results, or one for each pass."""

TORCHVISION_DETECTORS = (
    *("fasterrcnn_resnet50_fpn", "fasterrcnn_resnet50_fpn_v2", "fasterrcnn_mobilenet_v3_large_fpn"),
    *("fasterrcnn_mobilenet_v3_large_320_fpn", "maskrcnn_resnet50_fpn", "maskrcnn_resnet50_fpn_v2"),
    *("retinanet_resnet50_fpn", "retinanet_resnet50_fpn_v2", "fcos_resnet50_fpn", "ssd300_vgg16"),
    "ssdlite320_mobilenet_v3_large",
)
LIBRARY_DETECTORS = ("ultralytics", "onnx", *TORCHVISION_DETECTORS)


def _class_names(given: object) -> object:
    """Check the type here, since pydantic would give a message for each type that the value is not."""
    names = list(given.values()) if isinstance(given, dict) else given
    are_ids = not isinstance(given, dict) or all(str(key).isdecimal() for key in given)
    are_names = isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)
    if not (are_names and are_ids) and given not in ("coco80", "coco91"):
        raise ValueError("give a list of names, ids with their names as in {1: car}, coco80 or coco91.")
    return given


ClassNames = Annotated[Literal["coco80", "coco91"] | tuple[str, ...] | dict[int, str], BeforeValidator(_class_names)]
"""What a detector's class ids stand for."""

NOVELTY_SWITCH = "novelty.enabled"
DEFAULT_RATES = {"none": 0.0, "p_low": 0.1, "p": 0.2}


class Augment(Section):
    """Test-time augmentation: each of the scales, and with `flip` each also mirrored."""

    flip: bool = True
    scales: Annotated[tuple[Annotated[float, Field(ge=0.25, le=4)], ...], Field(min_length=1)] = (1.0,)

    @property
    def views(self) -> list[tuple[float, bool]]:
        """The scale of each view, and whether it is mirrored."""
        flips = (False, True) if self.flip else (False,)
        return [(scale, flip) for scale in dict.fromkeys(self.scales) for flip in flips]

    @model_validator(mode="after")
    def _views_can_differ(self) -> Self:
        if len(self.views) < 2:
            raise ValueError("one view has no spread. Set flip to true, or give a second scale.")
        return self


FOUR_VIEWS = Augment(flip=True, scales=(0.8, 1.0))
"""What `augment` means outside a study."""


_DERIVED_KEYS = {"of", "merge", "fusion", "optional"}
_OUTSIDE_KEYS = {"trained_on", "class_map"}
"""The keys that any detector may set which the study does not train."""
_READING_KEYS = {"class_ids", "image_ids", "box_format", "box_scale"}
_RESULTS_KEYS = {"results", "shift_results", "frames", "sampled_by", *_READING_KEYS}
_DETECTOR_KEYS = {"detector", "weights", "unpickle", "classes", "layers"}
_SAMPLING_KEYS = {"dropout", "whole_channels", "noise", "augment"}
"""What can be done to a detector without training it."""
_DERIVED_EXAMPLE = "{of: [combined], fusion: bayesod, rate: dropout.none}"


class Variant(Section):
    """An entry under `variants`: a model to train, one that is made of others, or an outside detector."""

    dropout: DropoutPlace = "none"
    whole_channels: bool = False
    rate: Annotated[str, StringConstraints(pattern=r"^dropout\.\w+$")]
    noise: MethodName = "bernoulli"
    head: MethodName = "smooth_l1"
    loss: MethodName = "nll"
    logit_noise: bool = False
    chance: bool = False
    members: PositiveInt = 1
    augment: Augment | None = None
    of: tuple[Name, ...] = ()
    """The variants that it is made of. Then it trains nothing itself."""
    merge: MergePoint = "before_nms"
    fusion: MethodName | None = None
    optional: bool = False
    """If one of those variants is removed, leave this one out too, without an error."""
    seed: int = 0
    group: str | None = None
    own_base: bool = False
    """Start from a base that is trained with `base.seed` plus `seed`, and not from the shared one."""
    trained_on: Location | None = None
    """A file that lists an outside detector's training frames, or `none` if it saw no frame that is scored."""
    class_map: dict[str | int, str | int | None] = {}
    """A map from an outside detector's classes to the study's. It adds to `data.class_map`."""
    results: Passes | None = None
    """Another tool's results. The keys below say how to read them, as those of `read_predictions` and `merge` do."""
    shift_results: dict[Name, Passes] = {}
    """The results on each shift that is a data set of its own."""
    frames: Literal["labelled", "named"] | None = None
    sampled_by: Literal["dropout", "augmentation", "ensemble"] | None = None
    class_ids: str | None = None
    image_ids: str | None = None
    box_format: str | None = None
    box_scale: str | float | None = None
    detector: str | None = None
    """A detector that only infers: one of LIBRARY_DETECTORS, or the name of a file in `methods/`."""
    weights: Location | None = None
    unpickle: bool = False
    """Allows weights that are a pickle."""
    classes: ClassNames | None = None
    layers: Annotated[tuple[str, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = ()
    """The layers that inserted dropout follows. By default, those whose features the heads read."""

    @property
    def is_outside(self) -> bool:
        """Whether its detector was trained outside the study."""
        return self.results is not None or self.detector is not None

    @property
    def has_published_weights(self) -> bool:
        return self.weights == "coco" and self.detector in TORCHVISION_DETECTORS

    @property
    def results_files(self) -> list[str]:
        return [file for files in (self.results or (), *self.shift_results.values()) for file in files]

    @property
    def reading_options(self) -> dict[str, str]:
        return {key: str(value) for key, value in self.model_dump(include=_READING_KEYS, exclude_none=True).items()}

    @property
    def is_trained(self) -> bool:
        return not (self.of or self.is_outside)

    def _changed_keys(self) -> set[str]:
        """The keys that are not at their default, without the two that every kind of variant may set."""
        return self.model_dump(exclude_defaults=True).keys() - {"rate", "group"}

    @model_validator(mode="after")
    def _outside_keys_need_an_outside_detector(self) -> Self:
        changed = self._changed_keys()
        if self.results is None:
            if stray := sorted(changed & (_RESULTS_KEYS if self.is_outside else _RESULTS_KEYS | _OUTSIDE_KEYS)):
                raise ValueError(f"{stray[0]} is for another tool's results. Add `results: FILE`, or leave it out.")
        elif stray := sorted(changed - _RESULTS_KEYS - _OUTSIDE_KEYS):
            raise ValueError(f"with `results` no model is trained or run, so {stray[0]} has no effect. Leave it out.")
        elif any(len(files) != len(self.results) for files in self.shift_results.values()):
            raise ValueError("shift_results needs as many files for a shift as `results` has, one for each pass.")
        elif len(set(self.results)) < len(self.results):
            raise ValueError("`results` names a file twice, which would shrink the spread. Name each once.")
        elif self.sampled_by and len(self.results) == 1:
            raise ValueError("sampled_by says how several passes differ. Give a list of files, or leave it out.")
        return self

    @model_validator(mode="after")
    def _a_detector_only_infers(self) -> Self:
        changed = self._changed_keys()
        if self.detector is None:
            stray = sorted(changed & _DETECTOR_KEYS) + (["dropout: inserted"] if self.dropout == "inserted" else [])
            if stray:
                raise ValueError(f"`{stray[0]}` is for a detector of your own. Add `detector`, or leave it out.")
        elif stray := sorted(changed - _DETECTOR_KEYS - _SAMPLING_KEYS - _OUTSIDE_KEYS):
            raise ValueError(f"a `detector` is run and not trained, so {stray[0]} has no effect. Leave it out.")
        elif self.dropout not in ("none", "inserted") or (self.layers and self.dropout == "none"):
            raise ValueError("a `detector` takes `dropout: inserted`, and `layers` says where.")
        elif self.dropout == "inserted" and (self.detector == "onnx" or self.rate == "dropout.none"):
            raise ValueError("inserted dropout needs a torch model, and a rate such as dropout.p_low.")
        elif self.augment and max(self.augment.scales) > 1:
            raise ValueError("a `detector` would shrink a larger view again. Give scales of at most 1.")
        return self

    @model_validator(mode="after")
    def _weights_fit_the_detector(self) -> Self:
        if self.detector not in LIBRARY_DETECTORS or self.has_published_weights:
            return self
        suffixes = {"ultralytics": (".pt",), "onnx": (".onnx",)}.get(self.detector, (".safetensors", ".pth", ".pt"))
        if not (self.weights or "").lower().endswith(suffixes):
            published = ", or coco" if self.detector in TORCHVISION_DETECTORS else ""
            raise ValueError(f"{self.detector} needs `weights`: a {' or '.join(suffixes)} file{published}.")
        if not self.unpickle and not str(self.weights).endswith((".safetensors", ".onnx")):
            raise ValueError(f"{self.weights} is a pickle, which can run code. If you trust it, add `unpickle: true`.")
        return self

    @model_validator(mode="after")
    def _rate_needs_a_place(self) -> Self:
        if self.dropout == "none" and (self.rate != "dropout.none" or self.whole_channels):
            raise ValueError("with `dropout: none`, the rate must be dropout.none and whole_channels false.")
        if self.dropout == "none" and self.noise != "bernoulli":
            raise ValueError("`noise` is what dropout multiplies by. Set `dropout` and `rate` too.")
        return self

    @model_validator(mode="after")
    def _members_have_something_to_learn(self) -> Self:
        if self.members > 1 and self.head == "smooth_l1" and not self.chance:
            raise ValueError("members are learned heads. Add `head: laplace`, `head: gaussian` or `chance: true`.")
        return self

    @model_validator(mode="after")
    def _energy_needs_a_distribution(self) -> Self:
        if self.loss == "energy" and self.head == "smooth_l1":
            raise ValueError("the energy score trains a distribution. Set head to laplace, gaussian or full_gaussian.")
        return self

    @model_validator(mode="after")
    def _is_trained_or_made_of_others(self) -> Self:
        changed = self._changed_keys()
        if not self.of:
            if stray := sorted(changed & _DERIVED_KEYS):
                raise ValueError(
                    f"{stray[0]} needs `of`. Add an entry such as {_DERIVED_EXAMPLE}, which trains nothing."
                )
        elif stray := sorted(changed - _DERIVED_KEYS):
            raise ValueError(f"with `of` nothing is trained, so {stray[0]} has no effect. Set it in those variants.")
        elif len(set(self.of)) < len(self.of):
            raise ValueError("`of` names a variant twice, which would shrink the spread. Name each once.")
        elif len(self.of) == 1 and (self.fusion is None or "merge" in changed):
            raise ValueError("of one variant, only the fusion can differ. Give `fusion` alone, or name more variants.")
        elif self.merge == "after_nms" and self.fusion not in (None, "nms"):
            raise ValueError(f"after NMS no boxes are left for {self.fusion} to fuse. Use `merge: before_nms`.")
        return self

    def obstacle(self, architecture: str) -> str | None:
        """The setting that the architecture cannot run, as params.yaml writes it, or None."""
        if architecture == "pretrained":
            lacks = {
                f"dropout: {self.dropout}": self.dropout in ("backbone", "subnets"),
                "logit_noise: true": self.logit_noise,
                # It keeps its own boxes then, so the loss would train nothing.
                f"head: smooth_l1, loss: {self.loss}": self.head == "smooth_l1" and self.loss != "nll",
            }
        elif architecture == "retinanet":
            lacks = {
                "dropout: decoder": self.dropout == "decoder",
                "chance: true": self.chance,
                f"members: {self.members}": self.members > 1,
            }
        else:
            return None
        return next((key for key, is_used in lacks.items() if is_used), None)


MODEL_KEYS = frozenset(Variant.model_fields) - {"seed", "group", "own_base"} - _DERIVED_KEYS
"""Two trained variants that agree in these are the same method."""

Variants = dict[Name, Variant]


class Ablation(Variant):
    """An entry under `studies`: a model that is trained on less than all the data."""

    switch: Literal["novelty.enabled", "epistemic.fractions"]
    """The key that turns it on. It also says which analysis reads it."""
    fraction: Annotated[float, Field(gt=0, le=1)] = 1.0

    @model_validator(mode="after")
    def _features_need_one_view(self) -> Self:
        if self.is_novelty and self.augment:
            raise ValueError("the novelty study reads the features of one view. Leave out augment.")
        return self

    @model_validator(mode="after")
    def _is_trained(self) -> Self:
        if self.of:
            raise ValueError("an entry under studies trains a model of its own. Leave out `of`.")
        if self.is_outside:
            raise ValueError("an entry under studies trains a model of its own. Move this one to variants.")
        return self

    @property
    def is_novelty(self) -> bool:
        return self.switch == NOVELTY_SWITCH


Ablations = dict[Name, Ablation]
