"""The few numbers that stand for a detector: in `dvc metrics show`, and in summary.json of `uqdet evaluate`."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from uqdet.analysis.matching.average_precision import COCO_METRICS
from uqdet.stats.tables import look_up, percent

Summary = dict[str, float | str | None]
"""What does not apply is None."""
SOURCES = ("accuracy", "calibration", "referral", "shift", "regression", "literature")

# The analysis, split, metric and group of each key.
_Keys = dict[str, tuple[str, str, str, str]]
_MAP_TEST, _MAP_SHIFTED = ("accuracy", "test", "map", ""), ("accuracy", "shifted", "map", "")
_IN_BOTH: _Keys = {
    "coco_ap": ("accuracy", "test", "coco_ap", ""),
    "d_ece": ("calibration", "test", "d_ece", ""),
    "laece": ("calibration", "test", "laece", ""),
    "f1_gain_score": ("referral", "test", "f1_gain10", "score"),
    "f1_gain_var": ("referral", "test", "f1_gain10", "variance"),
    "ks_score": ("shift", "shifted", "ks", "score"),
    "ks_adjusted": ("shift", "shifted", "ks", "adjusted_variance"),
    "box_nll": ("regression", "test", "nll", ""),
    "box_coverage90": ("regression", "test", "coverage90", ""),
    **{name: ("literature", "test", name, "") for name in ("olrp", "pdq", "laece0", "laace0")},
}


def variant_summary(
    tables: Mapping[str, pd.DataFrame], variant: str, iou: float, scores: Iterable[str] = ()
) -> Summary:
    """A variant's row, from the tables of SOURCES, rounded to fit a terminal. `scores` names the study's own."""
    keys = {f"map{percent(iou)}_test": _MAP_TEST, f"map{percent(iou)}_shifted": _MAP_SHIFTED} | _IN_BOTH
    for shift in tables["accuracy"]["split"].unique():
        if shift not in ("test", "shifted"):
            keys |= _of_named_shift(shift, iou)
    keys |= {f"scores.{name}": ("calibration", "test", "auroc", name) for name in scores}
    data: Summary = {"data": tables["accuracy"].set_index("variant").loc[[variant], "data"].iloc[0]}
    if look_up(tables["accuracy"], variant, "test", "frames_maybe_trained_on") is not None:
        data["caution"] = "may have been trained on the test frames"
    return data | _rounded(_values(tables, variant, keys))


def _of_named_shift(shift: str, iou: float) -> _Keys:
    """The keys end with the shift's name, as the gates of `compare` do."""
    plain = {f"map{percent(iou)}": _MAP_TEST} | {key: _IN_BOTH[key] for key in ("d_ece", "box_coverage90", "ks_score")}
    return {f"{key}_{shift}": (analysis, shift, metric, group) for key, (analysis, _, metric, group) in plain.items()}


def analysis_summary(table: pd.DataFrame, variant: str, name: str) -> Summary:
    """A variant's figure from the table of a study's own analysis."""
    return _rounded(_values({name: table}, variant, {f"analyses.{name}": (name, "test", name, "")}), ".4g")


def evaluation_summary(tables: Mapping[str, pd.DataFrame], names: Sequence[str], data: str, iou: float) -> Summary:
    """The summary of `evaluate`. Plain keys are the first detector's; with several, each also has `<name>.<key>`."""
    coco = {name: ("accuracy", "test", name, "") for name in COCO_METRICS}
    keys = {f"map{percent(iou)}": _MAP_TEST, f"map{percent(iou)}_shifted": _MAP_SHIFTED} | coco | _IN_BOTH
    summary: Summary = {"data": data}
    for prefix, name in [("", names[0]), *((f"{name}.", name) for name in names if len(names) > 1)]:
        summary |= {prefix + key: value for key, value in _values(tables, name, keys).items()}
    return summary


def _rounded(values: Mapping[str, float | None], form: str = ".4f") -> Summary:
    return {key: value and float(format(value, form)) for key, value in values.items()}


def _values(tables: Mapping[str, pd.DataFrame], variant: str, keys: _Keys) -> dict[str, float | None]:
    rows = {
        key: look_up(tables[analysis], variant, *where) if analysis in tables else None
        for key, (analysis, *where) in keys.items()
    }
    return {key: None if row is None or pd.isna(row["value"]) else float(row["value"]) for key, row in rows.items()}
