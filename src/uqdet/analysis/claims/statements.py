"""The sources' claims, each with the statistic and the margin that decide it. Both were fixed before any run."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from uqdet.analysis.claims import papers
from uqdet.analysis.claims.claim import Claim
from uqdet.analysis.claims.papers import NO_DROP, ThesisRow
from uqdet.stats.verdict import ABOUT_LEVEL, Side
from uqdet.tables.provenance import Provenance


@dataclass(frozen=True)
class DetectionClaim(Claim):
    """A claim, with where the analyses' tables hold its statistic, and which variants can test it."""

    source: tuple[str, str, str, str]
    """The analysis, split, metric and group of its rows. The group is a regular expression.

    Here and in `statistic`, `{budget}` stands for the referrals per frame.
    """
    applies: Callable[[Provenance], bool] | None = None
    """Tells which variants the claim is about. With None, it is about whichever models have such a row."""
    paper: Callable[[ThesisRow], float] = lambda _: math.nan
    negate: bool = False
    first_only: bool = False
    """Of a model's rows that fit the group, only the first counts."""
    caution: str = ""
    absent: str = "the study that measures it is off or was not run"
    """Why a variant that the claim is about may have no row."""
    low_scores: tuple[str, ...] = ()
    """The splits on which it reads the low scores, which the limit on detections cuts."""
    ahead: Literal[-1, 0, 1] = 0
    """For a contest with the baseline: the sign of the statistic where the variant is the better of the two."""
    against_twin: bool = False
    """It compares the variant with the one that has the same dropout in its backbone."""
    nms_only: bool = False
    """Under another fusion it is not tested."""
    trains_detector: bool = False
    """It is about what a loss does to the detector, so it is not tested where that is frozen."""
    retraining: Side | None = None
    """The range that two equal trainings may give by chance. Without replicates, it allows no verdict."""


def _as_trained(model: Provenance) -> bool:
    """Whether it is one network with NMS. Another fusion or an ensemble would be judged in place of the model."""
    return model.fusion == "nms" and model.networks == 1 and model.noise == "bernoulli"


def _dropout_alone(model: Provenance) -> bool:
    """Whether dropout is its only change. A learned box distribution changes the loss too, and would confound it."""
    if model.dropout == "inserted":  # its verdicts say that it was not trained for it
        model = model.model_copy(update={"outside": False})
    return model.has_dropout and not model.learns_box_std and not model.goes_past_the_thesis


def _head_alone(model: Provenance) -> bool:
    return model.learns_box_std and not model.has_dropout and not model.goes_past_the_thesis


_QUARTER = r"fraction:0\.25(:.*)?"

CLAIMS = (
    DetectionClaim(
        "1",
        "MC dropout costs little accuracy on test",
        "mAP minus the baseline's",
        Side(above=-0.02),
        ("accuracy", "test", "map_minus_baseline", ""),
        _dropout_alone,
        paper=lambda row: row.map_test - NO_DROP.map_test,
        ahead=1,
    ),
    DetectionClaim(
        "2",
        "The shift lowers accuracy",
        "mAP on test minus on shifted",
        Side(above=0),
        ("accuracy", "shifted", "map_drop", ""),
        lambda _: True,
        paper=lambda row: row.map_test - row.map_shifted,
    ),
    DetectionClaim(
        "3",
        "MC dropout does not improve calibration",
        "Brier score per object minus the baseline's",
        Side(above=-0.02),
        ("calibration", "test", "brier_per_object_minus_baseline", ""),
        _dropout_alone,
        low_scores=("test",),
        ahead=-1,
    ),
    DetectionClaim(
        "4",
        "For referral the score beats dropout variance",
        "F1 gain from {budget} corrections a frame: by the score minus by the variance",
        Side(above=0),
        ("referral", "test", "corrected_gain{budget}_minus_score", "variance"),
        _dropout_alone,
        negate=True,
        low_scores=("test",),
    ),
    DetectionClaim(
        "5a",
        "With subnet dropout, adjusted variance shows the shift better than the score",
        "KS of adjusted variance minus KS of the score",
        Side(above=0),
        ("shift", "shifted", "ks_minus_score", "adjusted_variance"),
        lambda model: model.dropout == "subnets" and _as_trained(model),
        paper=lambda row: row.ks_adjusted - row.ks_score,
        low_scores=("test", "shifted"),
    ),
    DetectionClaim(
        "5b",
        "With backbone dropout, adjusted variance shows the shift less well than the score",
        "KS of adjusted variance minus KS of the score",
        Side(below=0),
        ("shift", "shifted", "ks_minus_score", "adjusted_variance"),
        lambda model: model.dropout == "backbone" and _as_trained(model),
        paper=lambda row: row.ks_adjusted - row.ks_score,
        low_scores=("test", "shifted"),
    ),
    DetectionClaim(
        "6a",
        "A learned Laplace scale fits the box errors",
        "largest gap between a level and its coverage",
        Side(below=0.05),
        ("regression", "test", "worst_coverage_gap", ""),
        lambda model: model.box_family == "laplace" and not model.sampled_by and _as_trained(model),
        positive=True,
    ),
    DetectionClaim(
        "6b",
        "Box errors look Laplace rather than Gaussian",
        "NLL of one model's errors as Gaussian minus as Laplace",
        Side(above=0),
        ("regression", "test", "nll_gaussian_minus_laplace", ""),
        _head_alone,
    ),
    DetectionClaim(
        "6c",
        "Dropout variance is too small for the box errors",
        "standard deviation of the normalised residuals",
        Side(above=1),
        ("regression", "test", "normalised_std", ""),
        _dropout_alone,
        ratio=True,
    ),
    DetectionClaim(
        "7a",
        "Box uncertainty adds nothing to the score in finding novel classes",
        "cross-validated AUROC with it minus the score's alone",
        Side(below=0.02),
        ("novelty", "novel", "auroc_gain", "box_std"),
        caution="a standard deviation in pixels follows the size of the box, so compare the gain of box size",
    ),
    DetectionClaim(
        "7b",
        "Autoencoder error adds nothing to the score in finding novel classes",
        "cross-validated AUROC with it minus the score's alone",
        Side(below=0.02),
        ("novelty", "novel", "auroc_gain", "reconstruction_error_.*"),
        first_only=True,
    ),
    DetectionClaim(
        "8",
        "Averaging passes beats one pass with dropout off",
        "the difference in mAP",
        Side(above=0),
        ("epistemic", "test", "map_minus_plain", ""),
        lambda model: model.has_dropout and _as_trained(model),
    ),
    DetectionClaim(
        "9a",
        "Epistemic uncertainty falls with more data",
        "relative epistemic box variance: a quarter of the data over all",
        Side(above=1),
        ("epistemic", "test", "epistemic_variance_over_full", _QUARTER),
        paper=lambda _: papers.EPISTEMIC_QUARTER_OVER_ALL,
        first_only=True,
        nms_only=True,
        retraining=ABOUT_LEVEL,
        ratio=True,
    ),
    DetectionClaim(
        "9b",
        "Epistemic uncertainty rises out of distribution",
        "relative epistemic box variance: shifted over test",
        Side(above=1),
        ("epistemic", "shifted", "epistemic_variance_over_test", ""),
        lambda model: model.has_dropout and _as_trained(model),
        paper=lambda _: papers.EPISTEMIC_SHIFTED_OVER_TEST,
        ratio=True,
    ),
    DetectionClaim(
        "9c",
        "Aleatoric box variance stays about level with more data",
        "relative aleatoric box variance: a quarter of the data over all",
        ABOUT_LEVEL,
        ("epistemic", "test", "aleatoric_variance_over_full", _QUARTER),
        paper=lambda _: papers.ALEATORIC_QUARTER_OVER_ALL,
        first_only=True,
        nms_only=True,
        ratio=True,
    ),
    DetectionClaim(
        "10a",
        "Removing the most uncertain predictions lowers the error",
        "relative box error of all minus that of the more certain half",
        Side(above=0),
        ("epistemic", "test", "box_error_drop", "total"),
        lambda model: model.box_family is not None or model.has_dropout,
    ),
    DetectionClaim(
        "10b",
        "Modelling both kinds of uncertainty improves accuracy",
        "mAP minus the baseline's",
        Side(above=0),
        ("accuracy", "test", "map_minus_baseline", ""),
        lambda model: model.has_dropout and model.learns_box_std and not model.goes_past_the_thesis,
        paper=lambda _: papers.BOTH_KINDS_GAIN,
        ahead=1,
    ),
    DetectionClaim(
        "11",
        "Subnet dropout gives more variance than backbone dropout",
        "standard deviation of middling scores minus that with backbone dropout",
        Side(above=0),
        ("calibration", "test", "mid_score_std_minus_backbone", ""),
        lambda model: model.dropout == "subnets" and _dropout_alone(model),
        paper=lambda row: row.mid_score_std - papers.BB_20.mid_score_std,
        against_twin=True,
        absent="no variant has the same dropout in its backbone",
    ),
    DetectionClaim(
        "12a",
        "Scores below 0.4 are overconfident",
        "between 0.2 and 0.4, mean score minus precision",
        Side(above=0),
        ("calibration", "test", "overconfidence", r"score:0\.2-0\.4"),
        lambda model: not model.goes_past_the_thesis,
    ),
    DetectionClaim(
        "12b",
        "Scores above 0.4 are underconfident",
        "between 0.4 and 0.6, mean score minus precision",
        Side(below=0),
        ("calibration", "test", "overconfidence", r"score:0\.4-0\.6"),
        lambda model: not model.goes_past_the_thesis,
    ),
    DetectionClaim(
        "13",
        "A learned box distribution costs about 0.02 mAP",
        "the baseline's mAP minus this",
        Side(above=0.01, below=0.04),
        ("accuracy", "test", "map_minus_baseline", ""),
        _head_alone,
        paper=lambda row: NO_DROP.map_test - row.map_test,
        negate=True,
        ahead=-1,
        trains_detector=True,
    ),
)
