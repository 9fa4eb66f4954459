"""Which estimate to use for which task. A plain estimate stands until an interval shows that another is better."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from uqdet.analysis.flags import OFTEN_FULL
from uqdet.report.blocks import Cell, NothingToShow, Row, Table
from uqdet.report.results import Results
from uqdet.report.sections.referral import CRITERIA, budget
from uqdet.report.wording import plain
from uqdet.stats.seeds import Measured
from uqdet.stats.tables import measured

_NO_GAIN = Measured()
_LOW_SCORES = {"referral": ("test",), "shift": ("test", "shifted")}


@dataclass(frozen=True)
class Option:
    estimate: str
    passes: int
    gain: Measured = _NO_GAIN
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
    remark: str = ""
    """Said always. A task that has one is shown even without rivals."""


def choose(task: Task, level: float) -> tuple[Option, str]:
    """The option to use, with its interval widened for the number of rivals, and the reason."""
    rivals = [option for option in task.rivals if option.gain.has_interval]
    if not rivals:
        return task.default, "Nothing could be compared with it."
    rivals = [_widened(option, level, len(rivals)) for option in rivals]
    better = [option for option in rivals if option.gain.low > 0]
    best = max(better or rivals, key=lambda option: option.gain.value)
    if not better:
        return (
            task.default,
            f"No rival is shown to gain. Closest of {len(rivals)}: {best.estimate}, {_cell(best.gain)}.",
        )
    close = [option for option in better if option.gain.high >= best.gain.low]
    chosen = min(close, key=lambda option: (option.passes, -option.gain.value))
    reason = f"Better than {task.against or task.default.estimate}: {len(better)} of {len(rivals)} rivals."
    if chosen is not best:
        reason += f" At {best.passes} passes, {best.estimate} gains {_cell(best.gain)}, which overlaps this."
    elif len(close) > 1:
        reason += f" Not told apart from {len(close) - 1} of those."
    if task.against:
        reason += " The largest gain need not be the best variant."
    return chosen, f"{reason} {task.caution}".strip()


def recommendation(results: Results) -> Table:
    rows: list[Row] = []
    is_stated = all(model.method for model in results.variants.values())
    for task in _tasks(results):
        if task.remark or any(option.gain.has_interval for option in task.rivals):
            chosen, reason = choose(task, results.statistics.level)
            gain = _cell(chosen.gain) if chosen.gain.known else "default"
            passes = Cell(chosen.passes) if is_stated else Cell(note="another tool's file does not say its passes")
            rows.append([task.name, chosen.estimate, passes, task.measure, gain, f"{reason} {task.remark}".strip()])
    if not rows:
        raise NothingToShow("no two estimates could be compared with an interval")
    reading = (
        "Each task's plainest estimate is its default. A rival replaces it only if the interval of its gain, widened "
        "for the number of rivals, lies above 0; of those that overlap the best, the one with the fewest passes is "
        "chosen. Replicates count as one rival. A model that learned nothing is none; nor, for referral and shift, is "
        "one that the limit on detections cuts. The choice is made on the scored frames, so its gain is optimistic."
    )
    return Table(["task", "use", "passes", "measure", "gain", "why"], rows, reading)


def _widened(option: Option, level: float, rivals: int) -> Option:
    return replace(option, gain=Measured(option.gain.value, *option.gain.interval(level, rivals)))


def _cell(gain: Measured) -> Cell:
    return Cell(gain.value, gain.low, gain.high)


def _measured(results: Results, analysis: str, method: str, split: str, metric: str, group: str = "") -> Measured:
    """Of a variant, or of a group of replicates."""
    if analysis not in results.metrics:
        return _NO_GAIN
    is_group = len(results.methods[method]) > 1
    return measured(results.metrics[analysis], method, (split, metric, group), is_group) or _NO_GAIN


def _contenders(results: Results, low_scores: Collection[str]) -> dict[str, list[str]]:
    """The methods whose figures are not our protocol's, for a task that reads the low scores of these splits."""
    flags = results.flags
    return {
        name: members
        for name, members in results.methods.items()
        if not flags.learned_nothing(members) and flags.share_at_limit(members, low_scores) <= OFTEN_FULL
    }


def _tasks(results: Results) -> Iterator[Task]:
    base = next(name for name, members in results.methods.items() if results.baseline in members)

    def option(method: str, estimate: str, gain: Measured = _NO_GAIN) -> Option:
        passes = results.variants[results.methods[method][0]].passes
        return Option(f"{plain(estimate)} of {results.method_title(method)}", passes, gain)

    def each(analysis: str, split: str, metric: str, groups: dict[str, str], lower: bool = False) -> list[Option]:
        gains = [
            (method, estimate, _measured(results, analysis, method, split, metric, group))
            for method in _contenders(results, _LOW_SCORES.get(analysis, ()))
            for group, estimate in groups.items()
        ]
        return [option(method, estimate, -gain if lower else gain) for method, estimate, gain in gains]

    score = option(base, "score")
    rivals = each("accuracy", "test", "map_minus_baseline", {"": "detections"})
    yield Task("Detect objects", "mAP", option(base, "detections"), rivals)
    rivals = each("calibration", "test", "d_ece_minus_baseline", {"": "score"}, lower=True)
    yield Task("The best-calibrated raw score", "fall in D-ECE", score, rivals)
    rivals = [
        option(base, f"{name} score", -_measured(results, "repairs", base, "test", "brier_minus_raw", name.lower()))
        for name in ("Platt", "isotonic")
    ]
    yield Task("The chance that a detection is right", "fall in Brier score", option(base, "raw score"), rivals)
    rivals = each(
        "calibration", "test", "log_loss_gain", {"variance": "score and variance", "box_std": "score and box SD"}
    )
    own, alone = "the same variant's score alone", replace(score, estimate="the score alone")
    yield Task("Find wrong detections", f"fall in log loss from {own}", alone, rivals, own)
    metric = f"corrected_gain{budget(results)}"
    rivals = each("referral", "test", f"{metric}_minus_score", {name: name for name in CRITERIA if name != "score"})
    measure, remark = f"F1 gain from {budget(results)} corrections a frame, over {own}", _review_pays(results, metric)
    yield Task("Refer detections to a person", measure, alone, rivals, own, remark=remark)
    quantities = {name: name for name in ("score", "variance", "adjusted_variance")}
    rivals = each("shift", "shifted", "ks_minus_baseline", quantities)
    yield Task("Measure a shift", "KS", score, rivals, caution="This can change with the floor on the score.")
    yield from _alarm(results, score)
    rivals = each("regression", "test", "nll_minus_size_baseline", {"": "box SD"}, lower=True)
    sized = "an SD in proportion to box size"
    own = f"{sized}, on the same variant's boxes"
    yield Task("Put intervals on boxes", f"fall in NLL from {own}", replace(score, estimate=sized), rivals, own)
    caution = "This gain takes labelled novel objects to learn from, and may reverse the measure's direction."
    yield Task("Flag novel objects", "AUROC", Option("the score alone", 1), _novelty(results), caution=caution)


def _review_pays(results: Results, metric: str) -> str:
    by_score, at_random = (results.cell("referral", results.baseline, "test", metric, by) for by in ("score", "random"))
    if not (by_score.interval and at_random.known):
        return ""
    return (
        f"For {results.title(results.baseline)}, the score raises F1 by {by_score}, and a random choice by {at_random}."
    )


def _novelty(results: Results) -> list[Option]:
    """Of the first group of replicates, or else of the first study."""
    groups = results.distinct("novelty", "variant", "auroc_gain_seeds")
    return [
        Option(f"score and {plain(name)}", 1, gain)
        for model in (groups or results.distinct("novelty", "variant"))[:1]
        for name in results.distinct("novelty", "group", "auroc_gain")
        if (gain := measured(results.metrics["novelty"], model, ("novel", "auroc_gain", name), bool(groups)))
    ]


def _alarm(results: Results, default: Option) -> Iterator[Task]:
    """On the shortest window that the reference allows. These rates are not paired, which widens their differences."""
    for window in sorted(results.repairs.windows):
        metric = f"alarm_rate_{window}"
        own = results.cell("repairs", results.baseline, "shifted", metric, "score")
        if not own.interval:
            continue
        rivals = []
        # The rates have no resamples to pool, so one replicate stands for its group.
        for members in _contenders(results, _LOW_SCORES["shift"]).values():
            variant = results.baseline if results.baseline in members else members[0]
            for name in results.distinct("repairs", "group", metric):
                is_base, rate = variant == results.baseline, results.cell("repairs", variant, "shifted", metric, name)
                if name == "brightness" and is_base:
                    rivals.append(Option("mean brightness of the frame", 0, _unpaired(rate, own)))
                elif name != "brightness" and (name != "score" or not is_base):
                    estimate = (
                        f"{'detections per frame' if name == 'detections' else plain(name)} of {results.title(variant)}"
                    )
                    rivals.append(Option(estimate, results.variants[variant].passes, _unpaired(rate, own)))
        yield Task("Raise an alarm on this shift", f"share of {window}-frame windows caught", default, rivals)
        return


def _unpaired(first: Cell, second: Cell) -> Measured:
    """The difference, with Newcombe's (1998) interval."""
    value = first.value - second.value
    low = value - math.hypot(first.value - first.low, second.high - second.value)
    return Measured(value, low, value + math.hypot(first.high - first.value, second.value - second.low))
