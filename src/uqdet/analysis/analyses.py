"""The one list of analyses. `evaluate` and the report read it."""

from uqdet.analysis import accuracy, calibration, epistemic, literature, novelty, referral, regression, repairs, shift

ANALYSES = {
    "accuracy": accuracy.ANALYSIS,
    "calibration": calibration.ANALYSIS,
    "referral": referral.ANALYSIS,
    "shift": shift.ANALYSIS,
    "regression": regression.ANALYSIS,
    "literature": literature.ANALYSIS,
    "repairs": repairs.ANALYSIS,
    "novelty": novelty.ANALYSIS,
    "epistemic": epistemic.ANALYSIS,
}
"""By the name of the stage, which is also that of its module and of its file in metrics/."""
