"""Which estimate to use for which task. A plain estimate stands until an interval shows that another is better."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from uqdet.report.blocks import Cell, NothingToShow, Row, Table
from uqdet.report.results import Results
from uqdet.report.sections.referral import CRITERIA, gain_metric
from uqdet.report.wording import plain
from uqdet.stats.verdict import adjust

_NO_GAIN = Cell()


@dataclass(frozen=True)
class Option:
    estimate: str
    passes: int
    gain: Cell = _NO_GAIN
    """Over the task's default, or over what its `against` names. Above 0 is better."""


@dataclass(frozen=True)
class Task:
    name: str
    measure: str
    default: Option
    rivals: list[Option]
    against: str = ""
    """What each rival's gain is measured from, where that is its own and not the default."""
    caution: str = ""
    """Said whenever a rival is chosen."""


def choose(task: Task, level: float) -> tuple[Option, str]:
    """The option to use, with its interval widened for the number of rivals, and the reason."""
    rivals = [option for option in task.rivals if option.gain.interval]
    if not rivals:
        return task.default, "Nothing could be compared with it."
    rivals = [_widened(option, level, len(rivals)) for option in rivals]
    better = [option for option in rivals if option.gain.low > 0]
    best = max(better or rivals, key=lambda option: option.gain.value)
    if not better:
        return task.default, f"No rival is shown to gain. Closest of {len(rivals)}: {best.estimate}, {best.gain}."
    close = [option for option in better if option.gain.high >= best.gain.low]
    chosen = min(close, key=lambda option: (option.passes, -option.gain.value))
    reason = f"Better than {task.against or task.default.estimate}: {len(better)} of {len(rivals)} rivals."
    if chosen is not best:
        reason += f" At {best.passes} passes, {best.estimate} gains {best.gain}, which overlaps this."
    elif len(close) > 1:
        reason += f" Not told apart from {len(close) - 1} of those."
    if task.against:
        reason += " The largest gain need not be the best variant."
    return chosen, f"{reason} {task.caution}".strip()


def recommendation(results: Results) -> Table:
    rows: list[Row] = []
    is_stated = all(model.method for model in results.variants.values())
    for task in _tasks(results):
        if any(option.gain.interval for option in task.rivals):
            chosen, reason = choose(task, results.statistics.level)
            gain = chosen.gain if chosen.gain.known else "default"
            passes = Cell(chosen.passes) if is_stated else Cell(note="another tool's file does not say its passes")
            rows.append([task.name, chosen.estimate, passes, task.measure, gain, reason])
    if not rows:
        raise NothingToShow("no two estimates could be compared with an interval")
    reading = (
        "Each task's plainest estimate is its default. A rival replaces it only if the interval of its gain, widened "
        "for the number of rivals, lies above 0; of those that overlap the best, the one with the fewest passes is "
        "chosen. The choice is made on the scored frames, so its gain is optimistic."
    )
    return Table(["task", "use", "passes", "measure", "gain", "why"], rows, reading)


def _widened(option: Option, level: float, rivals: int) -> Option:
    gain = option.gain
    return replace(option, gain=Cell(gain.value, *adjust(gain.value, gain.low, gain.high, level, rivals)))


def _tasks(results: Results) -> Iterator[Task]:
    base = results.baseline

    def option(variant: str, estimate: str, gain: Cell = _NO_GAIN) -> Option:
        return Option(f"{plain(estimate)} of {results.title(variant)}", results.variants[variant].passes, gain)

    def each(analysis: str, split: str, metric: str, groups: dict[str, str], lower: bool = False) -> list[Option]:
        cells = [
            (variant, estimate, results.cell(analysis, variant, split, metric, group))
            for variant in results.variants
            for group, estimate in groups.items()
        ]
        return [option(variant, estimate, -cell if lower else cell) for variant, estimate, cell in cells]

    score = option(base, "score")
    rivals = each("accuracy", "test", "map_minus_baseline", {"": "detections"})
    yield Task("Detect objects", "mAP", option(base, "detections"), rivals)
    rivals = each("calibration", "test", "d_ece_minus_baseline", {"": "score"}, lower=True)
    yield Task("The best-calibrated raw score", "fall in D-ECE", score, rivals)
    rivals = [
        option(base, f"{name} score", -results.cell("repairs", base, "test", "brier_minus_raw", name.lower()))
        for name in ("Platt", "isotonic")
    ]
    yield Task("The chance that a detection is right", "fall in Brier score", option(base, "raw score"), rivals)
    rivals = each(
        "calibration", "test", "log_loss_gain", {"variance": "score and variance", "box_std": "score and box SD"}
    )
    own = "the same variant's score alone"
    yield Task(
        "Find wrong detections", f"fall in log loss from {own}", replace(score, estimate="the score alone"), rivals, own
    )
    metric, criteria = gain_metric(results), {name: name for name in CRITERIA}
    default, rivals = score, each("referral", "test", f"{metric}_minus_baseline", criteria)
    if results.cell("referral", base, "test", metric, "score").value < 0:
        # A criterion that merely does less harm than the score is no gain.
        default, rivals = replace(score, estimate="no referral"), each("referral", "test", metric, criteria)
    yield Task("Refer detections to a person", f"F1 gain at {metric.removeprefix('f1_gain')}%", default, rivals)
    quantities = {name: name for name in ("score", "variance", "adjusted_variance")}
    yield Task("Measure a shift", "KS", score, each("shift", "shifted", "ks_minus_baseline", quantities))
    yield from _alarm(results, score)
    rivals = each("regression", "test", "nll_minus_size_baseline", {"": "unscaled box SD"}, lower=True)
    sized = "an SD in proportion to box size"
    own = f"{sized}, on the same variant's boxes"
    yield Task("Put intervals on boxes", f"fall in NLL from {own}", replace(score, estimate=sized), rivals, own)
    rivals = [
        Option(f"score and {plain(name)}", 1, results.cell("novelty", model, "novel", "auroc_gain", name))
        for model in results.distinct("novelty", "variant")[:1]
        for name in results.distinct("novelty", "group", "auroc_gain")
    ]
    caution = "This gain takes labelled novel objects to learn from, and may reverse the measure's direction."
    yield Task("Flag novel objects", "AUROC", Option("the score alone", 1), rivals, caution=caution)


def _alarm(results: Results, default: Option) -> Iterator[Task]:
    """On the shortest window that the reference allows. These rates are not paired, which widens their differences."""
    for window in sorted(results.repairs.windows):
        metric = f"alarm_rate_{window}"
        own = results.cell("repairs", results.baseline, "shifted", metric, "score")
        if not own.interval:
            continue
        rivals = []
        for variant, model in results.variants.items():
            for name in results.distinct("repairs", "group", metric):
                is_base, rate = variant == results.baseline, results.cell("repairs", variant, "shifted", metric, name)
                if name == "brightness" and is_base:
                    rivals.append(Option("mean brightness of the frame", 0, _unpaired(rate, own)))
                elif name != "brightness" and (name != "score" or not is_base):
                    estimate = (
                        f"{'detections per frame' if name == 'detections' else plain(name)} of {results.title(variant)}"
                    )
                    rivals.append(Option(estimate, model.passes, _unpaired(rate, own)))
        yield Task("Raise an alarm on this shift", f"share of {window}-frame windows caught", default, rivals)
        return


def _unpaired(first: Cell, second: Cell) -> Cell:
    """The difference, with Newcombe's (1998) interval."""
    value = first.value - second.value
    low = value - math.hypot(first.value - first.low, second.high - second.value)
    return Cell(value, low, value + math.hypot(first.high - first.value, second.value - second.low))
