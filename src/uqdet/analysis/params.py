"""The analyses' and the report's sections of params.yaml. The defaults are the thesis's values."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from uqdet.core.defaults import MIN_PER_CLASS, MIN_STD
from uqdet.core.params import OpenShare, Section, Share
from uqdet.monitoring.reference import AlarmSettings
from uqdet.stats.params import Statistics as Statistics


class Names(Section):
    """`names`: what plots and the report call the splits."""

    test: str = "DAY"
    shifted: str = "NIGHT"
    known_test: str = "DAY-Car"
    novel: str = "DAY-TB"


class Accuracy(Section):
    """`accuracy`: average precision."""

    coco: bool = True


class Calibration(Section):
    """`calibration`: whether a score is the chance of being right."""

    min_score: Share = 0.05
    bins: PositiveInt = 60
    laece_bins: PositiveInt = 25
    high_score: OpenShare = 0.3


class Referral(Section):
    """`referral`: handing the most uncertain detections to an oracle."""

    min_score: Share = 0.1
    accept_score: Share = 0.5
    step: OpenShare = 0.05
    max_share: OpenShare = 0.5
    report_at: list[OpenShare] = Field(default=[0.05, 0.1])
    budgets: list[PositiveFloat] = Field(default=[1.0, 4.3], min_length=1)
    """Referrals per frame. The thesis's 10% of the candidates are 4.3."""


class Shift(AlarmSettings):
    """`shift`: whether the detections show that the data changed."""

    permutations: PositiveInt = 999
    floors: list[OpenShare] = Field(default=[0.1, 0.2, 0.3])


class Regression(Section):
    """`regression`: whether the predicted standard deviations fit the box errors."""

    min_score: Share = 0.05
    loose_iou: OpenShare = 0.1
    levels: list[OpenShare] = Field(default=[0.5, 0.9])
    min_std: PositiveFloat = MIN_STD
    reference: str = "laplace"
    pdq_min_score: Share | None = None
    """Of PDQ and the NLL per box. None takes the score with the best F1 on `fit`."""


class Repairs(Section):
    """`repairs`: the calibrator's score maps, its conformal boxes and the shift alarm."""

    min_per_class: PositiveInt = MIN_PER_CLASS
    conformal_level: OpenShare = 0.9
    false_alarms: OpenShare = 0.05
    windows: list[PositiveInt] = Field(default=[1, 5, 10, 30])


class Novelty(Section):
    """`novelty`: objects of classes that the detector never saw."""

    enabled: bool = True
    withheld: list[str] = Field(default=["bus", "truck"])
    known: str = "car"
    min_score: Share = 0.25
    min_side: NonNegativeFloat = 100
    folds: Annotated[int, Field(ge=2)] = 5
    false_alarms: OpenShare = 0.05

    @model_validator(mode="after")
    def _known_is_not_withheld(self) -> Self:
        if self.known in self.withheld:
            raise ValueError(f"{self.known} is both `known` and `withheld`. Set `known` to a class that is trained on.")
        return self


class Epistemic(Section):
    """`epistemic`: aleatoric against epistemic uncertainty."""

    fractions: bool = True
    passes: list[PositiveInt] = Field(default=[1, 2, 5, 10, 20, 30])
    sparsification: bool = True


ANALYSIS_SECTIONS: dict[str, type[Section]] = {
    section.__name__.lower(): section
    for section in (Statistics, Names, Accuracy, Calibration, Referral, Shift, Regression, Repairs, Novelty, Epistemic)
}


class Report(Section):
    pictures: NonNegativeInt = 4
    min_score: Share = 0.3
