"""The figures that the sources print, for comparison.

Beckersjürgen, Uncertainty Estimation for Object Detection (2019), tables 5.2 to 5.4; and Kendall and Gal, What
Uncertainties Do We Need in Bayesian Deep Learning for Computer Vision? (2017), as Lee's slides (2019) quote them.
"""

import math
from typing import NamedTuple

from uqdet.tables.provenance import Provenance


class ThesisRow(NamedTuple):
    """NaN where the thesis prints none. Its mAP includes the class train, at 0."""

    map_test: float = math.nan
    map_shifted: float = math.nan
    ks_score: float = math.nan
    ks_variance: float = math.nan
    ks_adjusted: float = math.nan
    mid_score_std: float = math.nan
    """Of the score over passes, at a score of 0.5. From section 5.5."""


NO_DROP = ThesisRow(0.488, 0.408, 0.184)
BB_20 = ThesisRow(0.480, 0.404, 0.181, 0.001, 0.069, 0.061)
# By where dropout sits, whether it drops whole channels, its rate, and the box head.
_THESIS = {
    ("none", False, 0.0, "smooth_l1"): NO_DROP,
    ("backbone", False, 0.1, "smooth_l1"): ThesisRow(0.493, 0.410, 0.181, 0.001, 0.075),
    ("backbone", False, 0.2, "smooth_l1"): BB_20,
    ("backbone", True, 0.1, "smooth_l1"): ThesisRow(0.484, 0.412, 0.181, 0.001, 0.054),
    ("subnets", False, 0.2, "smooth_l1"): ThesisRow(0.489, 0.392, 0.183, 0.001, 0.357, 0.077),
    ("subnets", True, 0.2, "smooth_l1"): ThesisRow(0.480, 0.403, 0.181, 0.002, 0.253),
    ("none", False, 0.0, "laplace"): ThesisRow(0.472),
    ("none", False, 0.0, "gaussian"): ThesisRow(0.467),
}

# Kendall and Gal's depth regression: trained on a quarter of Make3D or on all of it, and tested on it or on NYUv2.
EPISTEMIC_QUARTER_OVER_ALL = 7.73 / 2.78
EPISTEMIC_SHIFTED_OVER_TEST = 4.87 / 2.78
ALEATORIC_QUARTER_OVER_ALL = 0.506 / 0.485
# Their segmentation IoU on CamVid, with both kinds of uncertainty and with neither.
BOTH_KINDS_GAIN = 0.675 - 0.671


def thesis_row(provenance: Provenance) -> ThesisRow:
    """The thesis's model that is built like this one. At another rate there is none."""
    if provenance.goes_past_the_thesis:
        return ThesisRow()
    key = provenance.dropout, provenance.whole_channels, provenance.rate, provenance.head or ""
    return _THESIS.get(key, ThesisRow())
