"""One detector's splits, and which of them may be fitted on."""

from dataclasses import dataclass, field

from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.core.names import is_among
from uqdet.core.seeds import shuffled
from uqdet.data.detections.table import Provenance

SCORED = ("test", "shifted")


@dataclass(frozen=True)
class Run:
    splits: dict[str, MatchedDetections]
    """`test`, and `shifted` if there is one. `shifted` may lack labels."""
    fit: MatchedDetections
    """For bins, scales and calibrators. It may be empty, as may `cal`."""
    cal: MatchedDetections
    """For conformal quantiles and the alarm's reference."""
    held_out: dict[str, MatchedDetections]
    """`splits` without any frame of `fit` or `cal`. Whatever was fitted is scored here."""
    omits_empty_frames: bool = False
    """Whether `shifted` lacks its frames without detections, so that the alarm must leave out all such frames."""
    class_aliases: dict[str, str] = field(default_factory=dict)
    """From an id or another name in the detector's files to the class that it stood for."""
    read_as: dict[str, str] = field(default_factory=dict)
    """As in RawDetections."""

    @property
    def provenance(self) -> Provenance:
        return self.splits["test"].detections.provenance

    @property
    def labelled(self) -> list[MatchedDetections]:
        return [split for name, split in self.splits.items() if name not in self.unusable]

    @property
    def unusable(self) -> dict[str, str]:
        """Why a split cannot be scored against labels."""
        reasons = {}
        for name in SCORED:
            if name not in self.splits or self.splits[name].images.empty:
                reasons[name] = f"there are no {name} frames"
            elif not self.splits[name].has_labels:
                reasons[name] = f"the {name} frames have no labels"
        return reasons


def build_run(
    test: MatchedDetections,
    shifted: MatchedDetections | None = None,
    val: MatchedDetections | None = None,
    borrow: float = 0.0,
) -> Run:
    """Halve `val` into `fit` and `cal`: by its frames' `half`, or else at random.

    Without `val`, the share `borrow` of the test frames stands in for it. Plain metrics still use all test frames.
    """
    splits = {"test": test} if shifted is None else {"test": test, "shifted": shifted}
    if val is None:
        val = test.select(shuffled(test.images, "borrow", test.statistics.seed)[: int(borrow * len(test.images))])
    if val.images.empty:
        return Run(splits, val, val, splits)
    frames = val.labels.frames
    if "half" in frames and frames["half"].notna().all():
        fit = list(frames.loc[frames["half"] == "fit", "image"])
    else:
        fit = shuffled(val.images, "half", val.statistics.seed)[::2]
    held_out = {
        name: split.select(split.images.difference(val.images)) if is_among(split.images, val.images).any() else split
        for name, split in splits.items()
    }
    return Run(splits, val.select(fit, "fit"), val.select(val.images.difference(fit), "cal"), held_out)
