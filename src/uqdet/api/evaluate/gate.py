"""Is a later detector worse than the first, beyond what the sampling of frames explains?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.stats.tables import look_up, percent


@dataclass(frozen=True)
class Gate:
    """Where the paired difference of a metric is, and which way is better."""

    name: str
    analysis: str
    difference: str
    higher_is_better: bool
    split: str = "test"


def gates_for(metrics: Sequence[str], detectors: int, iou: float) -> list[Gate]:
    """By the names of summary.json. It runs before the evaluation, so that a mistake costs no time."""
    map_at = f"map{percent(iou)}"
    known = {
        gate.name: gate
        for gate in (
            Gate(map_at, "accuracy", "map_minus_baseline", True),
            Gate(f"{map_at}_shifted", "accuracy", "map_minus_baseline", True, "shifted"),
            Gate("coco_ap", "accuracy", "coco_ap_minus_baseline", True),
            *(Gate(name, "calibration", f"{name}_minus_baseline", False) for name in ("d_ece", "laece", "brier")),
            Gate("box_nll", "regression", "nll_minus_reference", False),
            *(Gate(name, "literature", f"{name}_minus_baseline", False) for name in ("olrp", "laece0", "laace0")),
            Gate("pdq", "literature", "pdq_minus_baseline", True),
        )
    }
    names = [map_at if name == "map" else name for name in metrics]
    if unknown := [name for name in names if name not in known]:
        raise UqdetError(f"--fail-if-worse: {unknown[0]} has no paired interval. Choose from {', '.join(known)}.")
    if names and detectors < 2:
        raise UqdetError("--fail-if-worse compares with the first detector. Give --predictions at least twice.")
    return [known[name] for name in names]


def judge(gate: Gate, tables: Mapping[str, pd.DataFrame]) -> list[tuple[bool, str]]:
    """For each later detector, whether it is worse, and a line that says so. One that cannot be judged never passes."""
    table = tables[gate.analysis]
    first, *later = tables["accuracy"].loc[tables["accuracy"]["metric"] == "frames", "variant"].unique()
    verdicts = []
    for name in later:
        row = look_up(table, name, gate.split, gate.difference, first if gate.analysis == "regression" else "")
        if row is None or math.isnan(row["value"]):
            reason = "one of the two does not have it" if row is None else row["note"]
            if gate.analysis == "regression" and set(table.loc[table["metric"] == gate.difference, "group"]) - {first}:
                reason = "it was compared with another reference; leave regression.reference at the first detector"
            raise UqdetError(f"--fail-if-worse {gate.name}: {name} cannot be compared with {first}: {reason}.")
        value, low, high = row[["value", "low", "high"]]
        if "the resamples do not vary" in row["note"]:
            low = high = value
        if math.isnan(low):
            reason = row["note"].rpartition("no interval: ")[2] if "no interval" in row["note"] else "resamples is 0"
            raise UqdetError(f"--fail-if-worse {gate.name}: {name} minus {first} has no interval: {reason}.")
        worse = high < 0 if gate.higher_is_better else low > 0
        verdict = "is worse than" if worse else "is not shown to be worse than"
        verdicts.append((bool(worse), f"{gate.name}: {name} {verdict} {first}: {value:+.4f} [{low:+.4f}, {high:+.4f}]"))
    return verdicts
