"""What made a set of detections, how they were read, and whether two sets come from the same detector."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict

from uqdet.core.errors import UqdetError
from uqdet.core.stored import Stored
from uqdet.core.variants import BoxFamily, BoxPrior, DropoutPlace, MethodName, ScoreForm
from uqdet.tables.conventions import BoxFormat, ClassNumbers, DataKind, Listing

if TYPE_CHECKING:  # loading a calibration imports this module
    import pandas as pd


class Origin(Stored):
    """What the names and numbers of detections mean, and how they were read. The defaults are uqdet's own."""

    foreign: bool = False
    """They are another tool's, and have not been checked against labels."""
    listing: Listing = "every"
    image_ids: bool = False
    """`image` holds COCO's image_id."""
    class_ids: ClassNumbers | None = None
    """None: every `label` is a name."""
    box_format: BoxFormat = "xyxy"
    """What the four numbers of a box were read as."""
    may_have_copies: bool = False
    """A row that repeats another is a slip, as after joining two files, and is to be left out."""
    read_as: dict[str, str] = {}
    """`class_ids` and `ids_from`, and `box_format` and `box_scale` where they were not the format's own."""
    class_aliases: dict[str, str] = {}
    """From an id or another name in the results to the class that it stood for."""


class Merge(Stored):
    """How `uqdet merge` made a set of detections."""

    iou: float | None = None


class Form(Stored):
    """The corrections that changed a detector's scores or variances. The defaults say that none did."""

    scores: ScoreForm = "published"
    box_prior: BoxPrior = 0.0
    """What the variance of the boxes was shrunk toward."""
    canvas: bool = False
    """`sample_detections` put its smaller views on a canvas of the image's size."""

    def option(self, key: str) -> str:
        """The option that gives the field `key` this value, as a user would type it."""
        return f"canvas={self.canvas}" if key == "canvas" else f"--{key.replace('_', '-')} {getattr(self, key)}"


MAYBE_TRAINED_MARK = "†"
"""After the title of a detector that may have been trained on the test frames."""


class Coverage(Stored):
    """How an outside detector's predictions cover one of a study's splits. The defaults are a trained variant's."""

    skipped: str | None = None
    """Why they hold none of its frames."""
    remarks: tuple[str, ...] = ()
    """Remarks on frames that were left out, or taken to be empty."""
    maybe_trained_on: int = 0
    """How many of the frames may be among the detector's training frames."""


class Provenance(BaseModel):
    """What made a set of detections. Another tool's predictions have little more than a name."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")

    name: str
    title: str
    """For plots and tables, built from the actual rate: SN-20."""
    classes: tuple[str, ...]
    group: str | None = None
    """Replicates share a group."""
    dropout: DropoutPlace | Literal["unstated"] = "none"
    """`unstated`: another tool's passes had dropout somewhere."""
    whole_channels: bool = False
    rate: float = 0.0
    noise: MethodName = "bernoulli"
    head: MethodName | None = None
    loss: MethodName = "nll"
    box_family: BoxFamily | None = None
    """The distribution to score box errors under. Variance from passes alone is read as Gaussian."""
    chance: bool = False
    """The score is a learned chance of being right."""
    frozen: bool = False
    """Its box head sits on a detector that the head's loss does not change."""
    members: int = 1
    """The number of an ensemble's members."""
    networks: int = 1
    """The number of separately trained networks. An ensemble of heads on a pretrained detector has one."""
    views: int = 1
    """The number of views of test-time augmentation."""
    passes: int = 1
    """The number of passes, over all views and members."""
    method: Literal["plain", "dense", "sparse", "moments"] | None = None
    """The method that ran, after any fallback. `plain` is one pass with dropout off."""
    fusion: MethodName = "nms"
    selection: dict[str, int | float] = {}
    """`min_score`, `nms_iou` and `max_detections`; with another fusion than NMS also `cluster_iou`."""
    form: Form | None = Form()
    """None for another tool's results without a detection, which show no form."""
    data_kind: DataKind = "custom"
    model_hash: str | None = None
    initial_weights: str | None = None
    """`coco` weights have seen buses and trucks. A pretrained detector from the hub ends in `@REVISION`."""
    screen: dict[str, Any] | None = None
    """The audit of the sparse screen: `threshold`, `kept` (a share), `frames`, `detections`."""
    merge: Merge | None = None
    origin: Origin = Origin()
    outside: bool = False
    """It is a study's variant, but was trained elsewhere."""
    read_from: tuple[str, ...] = ()
    """The names of the files of a variant that is another tool's results. The study has no model of it."""
    coverage: Coverage = Coverage()
    has_own_cut: bool = False
    """The study could not tell the detector which scores to keep, so it may have cut them higher."""

    @classmethod
    def of_rows(cls, name: str, rows: "pd.DataFrame", family: BoxFamily | None, origin: Origin) -> "Provenance":
        """Build the provenance of another tool's results from what their rows show."""
        has_variance = rows.filter(regex="_var_left$").notna().any(axis=None)
        family = (family or "gaussian") if has_variance else None
        classes = tuple(sorted(rows["label"].unique()))
        form = Form() if len(rows) else None
        return cls(name=name, title=name, classes=classes, box_family=family, form=form, origin=origin)

    @property
    def has_dropout(self) -> bool:
        return self.dropout != "none"

    @property
    def sampled_by(self) -> list[str]:
        """What makes its passes differ, in words."""
        ways = {"dropout": self.has_dropout, "augmentation": self.views > 1, "ensemble": self.members > 1}
        return [way for way, is_used in ways.items() if is_used]

    @property
    def goes_past_the_thesis(self) -> bool:
        """Whether it differs by more than dropout and a box head, which would confound a claim about those."""
        other_head = self.head not in (None, "smooth_l1", "laplace", "gaussian")
        other_methods = other_head or (self.loss, self.fusion, self.noise) != ("nll", "nms", "bernoulli")
        return self.outside or self.chance or self.views > 1 or self.members > 1 or other_methods

    @property
    def learns_box_std(self) -> bool:
        return self.head not in (None, "smooth_l1")


class DetectorRecord(Protocol):
    """What a Provenance and a calibration both record of their detector."""

    @property
    def model_hash(self) -> str | None: ...
    @property
    def method(self) -> str | None: ...
    @property
    def passes(self) -> int: ...
    @property
    def selection(self) -> Mapping[str, float]: ...
    @property
    def form(self) -> Form | None: ...


def detector_difference(known: DetectorRecord, new: DetectorRecord) -> str | None:
    """What two records differ in: "model", a field of `form`, "sampling" or a key of `selection`.

    None if in nothing that both state.
    """
    have_hashes = known.model_hash and new.model_hash
    if have_hashes and known.model_hash != new.model_hash:
        return "model"
    if known.form and new.form and known.form != new.form:
        return next(key for key, value in known.form if getattr(new.form, key) != value)
    if not have_hashes:
        return None
    # Sparse and dense passes draw from the same distribution.
    same_method = known.method == new.method or {known.method, new.method} == {"sparse", "dense"}
    if not same_method or known.passes != new.passes:
        return "sampling"
    return next((key for key, value in known.selection.items() if new.selection.get(key, value) != value), None)


def require_same_detector(where: str, known: DetectorRecord, new: DetectorRecord) -> None:
    """Refuse another detector, whose change would pass for a change of the data. `where` names `known`."""
    difference = detector_difference(known, new)
    if difference == "model":
        raise UqdetError(f"{where} is from another model than the predictions. Make both with the same model.")
    if known.form and new.form and difference in Form.model_fields:
        then, now = known.form.option(difference), new.form.option(difference)
        raise UqdetError(
            f"{where} was made with {then}, and the predictions as with {now}. "
            f"Make the predictions with {then}, or make both anew in the same way."
        )
    if difference is not None:
        then, now = (
            f"method {each.method} and {each.passes} passes"
            if difference == "sampling"
            else f"{difference} {each.selection[difference]:g}"
            for each in (known, new)
        )
        raise UqdetError(f"{where} was made with {then}, and the predictions with {now}. Make both the same way.")
