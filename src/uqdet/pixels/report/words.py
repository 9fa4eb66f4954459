"""What the report calls each figure, and how it explains it."""

from uqdet.pixels.studies import Task

HEADINGS = {
    "miou": "mIoU",
    "accuracy": "pixel accuracy",
    "error": "error",
    "nll": "NLL",
    "ece": "ECE",
    "rel": "rel",
    "rms": "RMS",
    "rms_pooled": "pooled RMS",
    "log10": "log10",
    "delta1": "δ < 1.25",
    "calibration_error": "calibration error",
    "coverage90": "90% coverage",
}
RANKING_NAMES = {
    "aleatoric": "aleatoric uncertainty",
    "epistemic": "epistemic uncertainty",
    "doubt": "the predicted class's probability",
}
_CLASS_SCORES = (
    "NLL is minus the log of the true class's probability. ECE is the mean gap between the predicted class's "
    "probability and how often it is right. For both, lower is better. Shares are fractions: 0.01 is 1%."
)
MEANINGS: dict[Task, str] = {
    "segmentation": f"mIoU is the intersection over union, averaged over the classes. {_CLASS_SCORES}",
    "classification": f"With scaled weights, dropout is off and one pass is run. {_CLASS_SCORES}",
    "depth": (
        "rel is the mean of |predicted - true| / true. RMS is in metres: a mean of each image's own, or pooled over "
        "all pixels. δ is the larger of the two depths over the smaller. NLL and coverage are those of a Laplace "
        "distribution with the sum of both variances. The calibration error is the mean gap between an interval's "
        "level and its coverage. A model that learns no scale has one in proportion to its depth. Every model's "
        "scale has one factor that is fitted on the validation images."
    ),
}
_CLASS_UNCERTAINTIES = (
    "Aleatoric is the mean entropy of the passes, in nats. Epistemic is the variance of the probabilities between "
    "passes, averaged over the classes."
)
UNCERTAINTIES: dict[Task, str] = {
    "segmentation": _CLASS_UNCERTAINTIES,
    "classification": _CLASS_UNCERTAINTIES,
    "depth": (
        "Aleatoric is the predicted variance of the noise, after the factor fitted on the validation images; "
        "as learned, it lacks that factor. Epistemic is the variance between passes. All are in m²."
    ),
}
