"""The sources' claims, each with the statistic and the margin that decide it. Both were fixed before any run."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from uqdet.analysis import papers
from uqdet.analysis.papers import NO_DROP, ThesisRow
from uqdet.data.detections.table import Provenance
from uqdet.stats.verdict import Side


@dataclass(frozen=True)
class Claim:
    name: str
    text: str
    statistic: str
    side: Side
    source: tuple[str, str, str, str]
    """The analysis, split, metric and group of its rows. The group is a regular expression."""
    applies: Callable[[Provenance], bool] | None = None
    """Which variants it names. None: whichever models have such a row."""
    paper: Callable[[ThesisRow], float] = lambda _: math.nan
    negate: bool = False
    ratio: bool = False
    distance_from: float | None = None
    first_only: bool = False
    """Of a model's rows that fit the group, only the first counts."""
    caution: str = ""


def _dropout_alone(model: Provenance) -> bool:
    """A learned standard deviation changes the loss as well, which would confound a claim about dropout."""
    return model.has_dropout and not model.learns_box_std and not model.goes_past_the_thesis


_QUARTER = r"fraction:0\.25(:.*)?"

CLAIMS = (
    Claim(
        "1",
        "MC dropout costs little accuracy on test",
        "mAP minus the baseline's",
        Side(above=-0.02),
        ("accuracy", "test", "map_minus_baseline", ""),
        _dropout_alone,
        paper=lambda row: row.map_test - NO_DROP.map_test,
    ),
    Claim(
        "2",
        "The shift lowers accuracy",
        "mAP on test minus on shifted",
        Side(above=0),
        ("accuracy", "shifted", "map_drop", ""),
        lambda _: True,
        paper=lambda row: row.map_test - row.map_shifted,
    ),
    Claim(
        "3",
        "MC dropout does not improve calibration",
        "D-ECE minus the baseline's",
        Side(above=-0.01),
        ("calibration", "test", "d_ece_minus_baseline", ""),
        _dropout_alone,
    ),
    Claim(
        "4",
        "For referral the score beats dropout variance",
        "F1 gain at 10% referred: the baseline's score minus this variance",
        Side(above=0),
        ("referral", "test", "f1_gain10_minus_baseline", "variance"),
        _dropout_alone,
        negate=True,
    ),
    Claim(
        "5a",
        "With subnet dropout, adjusted variance shows the shift better than the score",
        "KS of adjusted variance minus KS of the score",
        Side(above=0),
        ("shift", "shifted", "ks_minus_score", "adjusted_variance"),
        lambda model: model.dropout == "subnets",
        paper=lambda row: row.ks_adjusted - row.ks_score,
    ),
    Claim(
        "5b",
        "With backbone dropout, adjusted variance shows the shift less well than the score",
        "KS of adjusted variance minus KS of the score",
        Side(below=0),
        ("shift", "shifted", "ks_minus_score", "adjusted_variance"),
        lambda model: model.dropout == "backbone",
        paper=lambda row: row.ks_adjusted - row.ks_score,
    ),
    Claim(
        "6a",
        "A learned Laplace scale fits the box errors",
        "distance of 90% coverage from 0.9",
        Side(below=0.05),
        ("regression", "test", "coverage90", ""),
        lambda model: model.box_family == "laplace" and not model.sampled_by,
        distance_from=0.9,
    ),
    Claim(
        "6b",
        "Box errors look Laplace rather than Gaussian",
        "NLL minus the Laplace model's",
        Side(above=0),
        ("regression", "test", "nll_minus_reference", "{laplace}"),
        lambda model: model.head == "gaussian" and not model.has_dropout and not model.goes_past_the_thesis,
    ),
    Claim(
        "6c",
        "Dropout variance is too small for the box errors",
        "standard deviation of the normalised residuals",
        Side(above=1),
        ("regression", "test", "normalised_std", ""),
        _dropout_alone,
        ratio=True,
    ),
    Claim(
        "7a",
        "Box uncertainty adds nothing to the score in finding novel classes",
        "cross-validated AUROC with it minus the score's alone",
        Side(below=0.02),
        ("novelty", "novel", "auroc_gain", "box_std"),
        caution="a standard deviation in pixels follows the size of the box, so compare the gain of box size",
    ),
    Claim(
        "7b",
        "Autoencoder error adds nothing to the score in finding novel classes",
        "cross-validated AUROC with it minus the score's alone",
        Side(below=0.02),
        ("novelty", "novel", "auroc_gain", "reconstruction_error_.*"),
        first_only=True,
    ),
    Claim(
        "8",
        "Averaging passes beats one pass with dropout off",
        "the difference in mAP",
        Side(above=0),
        ("epistemic", "test", "map_minus_plain", ""),
        lambda model: model.has_dropout,
    ),
    Claim(
        "9a",
        "Epistemic uncertainty falls with more data",
        "relative epistemic box variance: a quarter of the data over all",
        Side(above=1),
        ("epistemic", "test", "epistemic_variance_over_full", _QUARTER),
        paper=lambda _: papers.EPISTEMIC_QUARTER_OVER_ALL,
        ratio=True,
    ),
    Claim(
        "9b",
        "Epistemic uncertainty rises out of distribution",
        "relative epistemic box variance: shifted over test",
        Side(above=1),
        ("epistemic", "shifted", "epistemic_variance_over_test", ""),
        lambda model: model.has_dropout,
        paper=lambda _: papers.EPISTEMIC_SHIFTED_OVER_TEST,
        ratio=True,
    ),
    Claim(
        "9c",
        "Aleatoric box variance stays about level with more data",
        "relative aleatoric box variance: a quarter of the data over all",
        Side(above=0.8, below=1.25),
        ("epistemic", "test", "aleatoric_variance_over_full", _QUARTER),
        paper=lambda _: papers.ALEATORIC_QUARTER_OVER_ALL,
        ratio=True,
    ),
    Claim(
        "10a",
        "Removing the most uncertain predictions lowers the error",
        "relative box error of all minus that of the more certain half",
        Side(above=0),
        ("epistemic", "test", "box_error_drop", "total"),
        lambda model: model.box_family is not None or model.has_dropout,
    ),
    Claim(
        "10b",
        "Modelling both kinds of uncertainty improves accuracy",
        "mAP minus the baseline's",
        Side(above=0),
        ("accuracy", "test", "map_minus_baseline", ""),
        lambda model: model.has_dropout and model.learns_box_std and not model.goes_past_the_thesis,
        paper=lambda _: papers.BOTH_KINDS_GAIN,
    ),
)
