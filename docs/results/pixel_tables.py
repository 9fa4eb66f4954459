"""The tables of the studies of segmentation, depth and LeNet."""

from figures import claims_of, decimal, markdown, results_of, with_interval

from uqdet.pixels.analysis.papers import ACCURACY, ROLES

DENSE = {"camvid": "CamVid", "nyu-segmentation": "NYUv2, 40 classes", "nyu-depth": "NYUv2 depth"}
LENET = {"mnist": "MNIST", "cifar10": "CIFAR-10"}
ERROR_DIGITS = {"mnist": 4, "cifar10": 3}


def value(study: str, variant: str, metric: str, group: str = "", digits: int = 3, factor: float = 1) -> str:
    return decimal(factor * results_of(study).loc[(variant, "test", metric, group), "value"], digits)


def estimate(study: str, variant: str, metric: str, group: str = "", digits: int = 3) -> str:
    return with_interval(results_of(study).loc[variant, "test", metric, group], digits)


def segmentation() -> str:
    rows = [
        [
            *(DENSE[study] * (index == 0), f"`{role}`", estimate(study, role, "miou")),
            decimal(ACCURACY[study]["miou"][index]),
            *(value(study, role, metric) for metric in ("accuracy", "nll", "ece")),
        ]
        for study in ("camvid", "nyu-segmentation")
        for index, role in enumerate(ROLES)
    ]
    return markdown(["data", "variant", "mIoU", "paper's mIoU", "pixel accuracy", "NLL", "ECE"], rows)


def depth() -> str:
    study = "nyu-depth"
    rows = [
        [
            *(
                f"`{role}`",
                estimate(study, role, "rel"),
                estimate(study, role, "rms"),
                value(study, role, "rms_pooled"),
            ),
            ", ".join(decimal(ACCURACY[study][metric][index]) for metric in ("rel", "rms")),
            *(value(study, role, metric) for metric in ("log10", "nll", "coverage90")),
        ]
        for index, role in enumerate(ROLES)
    ]
    header = ["variant", "rel", "RMS, mean over images", "pooled RMS", "paper's rel, RMS", "log10", "NLL"]
    return markdown([*header, "90% coverage"], rows)


def less_data() -> str:
    rows = []
    for study, title in DENSE.items():
        accuracy, aleatoric = ("rel", "aleatoric_learned") if study == "nyu-depth" else ("miou", "aleatoric")
        for variant, share in {"quarter": "a quarter", "half": "half", "combined": "all"}.items():
            figures = [value(study, variant, metric) for metric in (accuracy, aleatoric)]
            epistemic = value(study, variant, "epistemic", digits=2, factor=1000)
            rows.append([title * (variant == "quarter"), share, *figures, epistemic])
    return markdown(["data", "training images", "mIoU or rel", "aleatoric", "epistemic, times 1,000"], rows)


def dense_claims() -> str:
    return _claims(DENSE)


def lenet_claims() -> str:
    return _claims(LENET)


def _claims(studies: dict[str, str]) -> str:
    rows = []
    for index, first in claims_of(next(iter(studies))).iterrows():
        digits = {"1": 4, "3a": 2, "3b": 2, "4": 2}.get(first["claim"], 3)
        own = {study: claims_of(study).loc[index] for study in studies}
        cells = [
            f"{row['verdict']}: {with_interval(row, ERROR_DIGITS.get(study, digits))}" for study, row in own.items()
        ]
        is_repeated = bool(rows) and rows[-1][0] == first["claim"]
        rows.append([first["claim"], "" if is_repeated else first["text"], first["variant"], *cells])
    return markdown(["#", "claim", "variant", *studies.values()], rows)


def lenet() -> str:
    rows = [
        [
            *(title * (variant == "none"), f"`{variant}`"),
            *(estimate(study, variant, "error", group, ERROR_DIGITS[study]) for group in ("", "scaled")),
            *(value(study, variant, metric) for metric in ("nll", "ece")),
        ]
        for study, title in LENET.items()
        for variant in ("none", "ip", "all")
    ]
    header = ["data", "variant", "error, MC passes", "error, scaled weights", "NLL, MC passes", "ECE, MC passes"]
    return markdown(header, rows)


def lenet_passes() -> str:
    counts = ["1", "2", "5", "10", "20", "50"]
    rows = [
        [f"{title}, `{variant}`", *(value(study, variant, "error", f"passes:{n}", ERROR_DIGITS[study]) for n in counts)]
        for study, title in LENET.items()
        for variant in ("ip", "all")
    ]
    return markdown(["passes", *counts], rows)


def lenet_overfitting() -> str:
    rows = [
        [
            f"{title}, `{variant}`, {group or 'MC'}",
            *(
                value(study, f"{variant}_quarter{length}", metric, group, digits)
                for metric, digits in (("error", ERROR_DIGITS[study]), ("nll", 3))
                for length in ("_short", "")
            ),
        ]
        for study, title in LENET.items()
        for variant, group in (("ip", "scaled"), ("all", ""))
    ]
    return markdown(["on a quarter", "error, short training", "error, long training", "NLL, short", "NLL, long"], rows)
