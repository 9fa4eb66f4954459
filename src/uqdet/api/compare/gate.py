"""`compare --fail-if-worse`: is any variant worse than it was at the first revision?"""

from uqdet.analysis.compare.differences import Comparison
from uqdet.api.evaluate.gate import verdict_against
from uqdet.core.errors import UqdetError

OF_CLASSES = ("map", "coco_ap", "miou")
"""A gate on one of these also fails if a single class is worse."""


def judge(name: str, split: str, metric: str, comparison: Comparison) -> list[tuple[bool, str]]:
    """For each changed variant, whether it is worse, and a line that says so. One that cannot be judged never passes.

    The intervals are widened for the number of variants, so that equal ones fail no more often than a single one.
    """
    first, where = comparison.sides[0].name, f"--fail-if-worse {name}"
    rows = [each for each in comparison.headlines if (each.split, each.metric) == (split, metric)]
    for side in comparison.sides[1:]:
        if not any(each.revision == side.name for each in rows):
            raise UqdetError(f"{where}: {side.name} cannot be compared with {first}: no variant has it in both.")
    changed, verdicts = [each for each in rows if not each.is_identical], []
    for change in changed:
        who = f"{change.variant} of {change.revision}"
        if not change.difference.has_interval:
            raise UqdetError(f"{where}: {who} cannot be compared with {first}: {change.difference.note}.")
        own = change.among(len(changed), comparison.level, comparison.metrics[metric].better)
        classes = comparison.classes.get((change.revision, change.variant, split)) if metric in OF_CLASSES else None
        difference = own.shown.value, own.shown.low, own.shown.high
        worse, line = verdict_against(f"in {first}", own.verdict == "worse", difference, classes)
        reasons = classes.lines() if classes and (classes.worse or classes.gone) else []
        verdicts.append((worse, "\n  ".join([f"{name}: {who} {line}", *reasons])))
    return verdicts or [(False, f"{name}: all predictions are identical to those of {first}")]
