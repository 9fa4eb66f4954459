"""uqdet's own analyses, for `evaluate` and the report. Each module adds its own when it is imported."""

from uqdet.analysis import (  # noqa: F401
    accuracy,
    calibration,
    epistemic,
    literature,
    novelty,
    referral,
    regression,
    repairs,
    severity,
    shift,
)
from uqdet.analysis.inputs import analysis

ANALYSES = {name: analysis.own[name].value for name in sorted(analysis.own)}
"""Sorted, since the order of imports differs between commands."""
