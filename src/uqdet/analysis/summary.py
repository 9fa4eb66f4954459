"""The dozen numbers that stand for a variant in `dvc metrics show`."""

from collections.abc import Mapping

import pandas as pd

from uqdet.analysis.tables import look_up, percent

SOURCES = ("accuracy", "calibration", "referral", "shift", "regression")


def summarise(tables: Mapping[str, pd.DataFrame], variant: str, iou: float) -> dict[str, str | float | None]:
    """From the tidy tables of SOURCES. What does not apply is None."""
    rows = {
        f"map{percent(iou)}_test": ("accuracy", "test", "map", ""),
        f"map{percent(iou)}_shifted": ("accuracy", "shifted", "map", ""),
        "coco_ap": ("accuracy", "test", "coco_ap", ""),
        "d_ece": ("calibration", "test", "d_ece", ""),
        "laece": ("calibration", "test", "laece", ""),
        "f1_gain_score": ("referral", "test", "f1_gain10", "score"),
        "f1_gain_var": ("referral", "test", "f1_gain10", "variance"),
        "ks_score": ("shift", "shifted", "ks", "score"),
        "ks_adjusted": ("shift", "shifted", "ks", "adjusted_variance"),
        "box_nll": ("regression", "test", "nll", ""),
        "box_coverage90": ("regression", "test", "coverage90", ""),
    }
    accuracy = tables["accuracy"]
    summary: dict[str, str | float | None] = {"data": accuracy.loc[accuracy["variant"] == variant, "data"].iloc[0]}
    for name, (source, *key) in rows.items():
        row = look_up(tables[source], variant, *key)
        summary[name] = None if row is None or pd.isna(row["value"]) else round(float(row["value"]), 4)
    return summary
