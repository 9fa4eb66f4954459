"""summary.json of `uqdet evaluate`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from uqdet.analysis.tables import look_up

Summary = dict[str, float | str | None]

# The analysis, split, metric and group of each key.
_KEYS = {
    "map50": ("accuracy", "test", "map", ""),
    **{
        f"coco_ap{suffix}": ("accuracy", "test", f"coco_ap{suffix}", "")
        for suffix in ("", "50", "75", "_small", "_medium", "_large")
    },
    "d_ece": ("calibration", "test", "d_ece", ""),
    "laece": ("calibration", "test", "laece", ""),
    "box_nll": ("regression", "test", "nll", ""),
    "box_coverage90": ("regression", "test", "coverage90", ""),
    "f1_gain_score": ("referral", "test", "f1_gain10", "score"),
    "f1_gain_var": ("referral", "test", "f1_gain10", "variance"),
    "map50_shifted": ("accuracy", "shifted", "map", ""),
    "ks_score": ("shift", "shifted", "ks", "score"),
    "ks_adjusted": ("shift", "shifted", "ks", "adjusted_variance"),
}


def flat_summary(tables: Mapping[str, pd.DataFrame], names: Sequence[str], data: str) -> Summary:
    """The plain keys are the first detector's. With several, each also has its own, as `<name>.<key>`."""
    summary: Summary = {"data": data}
    prefixes = [("", names[0]), *((f"{name}.", name) for name in names if len(names) > 1)]
    for prefix, name in prefixes:
        for key, (analysis, *where) in _KEYS.items():
            row = look_up(tables[analysis], name, *where)
            summary[prefix + key] = None if row is None or pd.isna(row["value"]) else float(row["value"])
    return summary
