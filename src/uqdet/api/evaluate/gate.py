"""`evaluate --fail-if-worse`: is a later detector worse than the first, by more than chance explains?"""

from collections.abc import Sequence
from dataclasses import dataclass

from uqdet.analysis.breakdown import ClassVerdicts
from uqdet.api.evaluate.run import Evaluation
from uqdet.core.errors import UqdetError, some
from uqdet.stats.estimate import NoInterval
from uqdet.stats.tables import percent


@dataclass(frozen=True)
class Gate:
    """A metric that `--fail-if-worse` can judge: where its paired difference is, and which way is better."""

    name: str
    analysis: str
    difference: str
    higher_is_better: bool
    split: str = "test"


def gates_for(metrics: Sequence[str], detectors: int, iou: float) -> list[Gate]:
    """The gates for these keys of summary.json. Call it before the evaluation, so that a mistake costs no time."""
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


def judge(gate: Gate, evaluation: Evaluation) -> list[tuple[bool, str]]:
    """For each later detector, whether it is worse, and the lines that say so. One that cannot be judged never passes.

    A gate on AP also fails if a single class is worse.
    """
    first, *later = evaluation.tables["accuracy"].query("metric == 'frames'")["variant"].unique()
    is_of_boxes, verdicts = gate.analysis == "regression", []
    for name in later:
        where = f"--fail-if-worse {gate.name}: {name}"
        found = evaluation.numbers[gate.analysis].get((name, gate.split, gate.difference, first if is_of_boxes else ""))
        if found is None or not found.known:
            reason = "one of the two does not have it" if found is None else found.note
            if is_of_boxes and evaluation.settings["regression"]["reference"] != first:
                reason = "it was compared with another reference; leave regression.reference at the first detector"
            raise UqdetError(f"{where} cannot be compared with {first}: {reason}.")
        value, low, high = found.value, found.low, found.high
        if found.no_interval is NoInterval.CONSTANT:
            low = high = value
        elif not found.has_interval:
            raise UqdetError(f"{where} minus {first} has {found.no_interval}.")
        worse = high < 0 if gate.higher_is_better else low > 0
        classes = evaluation.classes.get((name, gate.split)) if gate.analysis == "accuracy" else None
        worse, line = verdict_against(first, bool(worse), (value, low, high), classes)
        verdicts.append((worse, "\n  ".join([f"{gate.name}: {name} {line}", *(classes.lines() if classes else ())])))
    return verdicts


def verdict_against(
    rival: str, worse: bool, difference: tuple[float, float, float], classes: ClassVerdicts | None
) -> tuple[bool, str]:
    """Whether a gate fails, overall or by one class, and the words for it. `difference` is its value, low and high."""
    figures = "{:+.4f} [{:+.4f}, {:+.4f}]".format(*difference)
    if classes and classes.worse and not worse:
        return True, f"is worse than {rival} on {some(classes.worse)}. Over all classes: {figures}"
    return worse, f"{'is worse than' if worse else 'is not shown to be worse than'} {rival}: {figures}"
