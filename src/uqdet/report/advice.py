"""Which estimate to use for each task. The plainest stands until another is shown to be better by enough to matter."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from uqdet.analysis.flags import OFTEN_FULL
from uqdet.analysis.scores import PLAIN, Score, scores_for
from uqdet.core.errors import some
from uqdet.report.results import Results
from uqdet.report.sections.referral import budget
from uqdet.report.sections.repairs import CHOICES
from uqdet.report.wording import plain
from uqdet.stats.estimate import Measured, number
from uqdet.stats.tables import measured

MOST_MAP_LOST = 0.02
"""No estimate is worth more accuracy than this."""
NO_GAIN = Measured()
RAW_SCORE, SHIFT = "Get a calibrated score without fitting", "Measure a shift"
"""The first screen leaves these out: calibration and the alarm serve the same ends."""
_OWN_SCORE = "the same variant's score alone"


@dataclass(frozen=True)
class Option:
    """An estimate that could serve a task, with what it gains and what it costs."""

    estimate: str
    passes: int
    gain: Measured = NO_GAIN
    """Over the task's default, or over what its `against` names. Above 0 is better."""
    method: str = ""
    """The variant or the group of replicates that gives it. Empty if none does."""
    cost: float = math.nan
    """Multiply-adds over the baseline's."""
    map_change: float = math.nan
    """Its mAP minus the baseline's."""
    monitor: str = ""
    """For an alarm, its options in `uqdet monitor`."""
    needs: str = ""
    """What it takes besides its model."""
    worse_classes: tuple[str, ...] = ()
    """The classes in which it is worse than the baseline."""

    @property
    def price(self) -> float:
        """Its cost to the nearest half, so that noise in the count does not decide between like methods."""
        return self.passes if math.isnan(self.cost) else round(2 * self.cost) / 2


@dataclass(frozen=True)
class Task:
    """Something that a user wants done, with the plainest estimate for it and that estimate's rivals."""

    name: str
    measure: str
    default: Option
    rivals: list[Option]
    least_gain: float = 0.0
    """A smaller gain is too small to matter."""
    gain_words: str = "{}"
    """A gain in few words, with a place for its size."""
    against: str = ""
    """What each rival's gain is measured from, where that is its own and not the default."""
    caution: str = ""
    """Said whenever a rival is chosen."""
    remark: str = ""
    """What the default achieves. A task that has one is shown even without rivals."""


@dataclass(frozen=True)
class Choice:
    option: Option
    """Its interval is widened for the number of rivals."""
    reason: str
    why_default: str = ""
    """Why the default stands, in few words. Empty if a rival was chosen."""


def choose(task: Task, level: float) -> Choice:
    """Choose the cheapest of the rivals that are about as good as the best, or else keep the default."""
    rivals = [option for option in task.rivals if option.gain.has_interval]
    if not rivals:
        return Choice(task.default, "Nothing could be compared with it.", "nothing to compare it with")
    rivals = [replace(each, gain=Measured(each.gain.value, *each.gain.interval(level, len(rivals)))) for each in rivals]
    shown = [option for option in rivals if option.gain.low > 0]
    large = [option for option in shown if option.gain.value >= task.least_gain]
    better = [option for option in large if not (option.map_change < -MOST_MAP_LOST or option.worse_classes)]
    best = max(better or large or shown or rivals, key=lambda option: option.gain.value)
    gains = f"{best.estimate} gains {best.gain}"
    if not shown:
        reason = f"None of the {len(rivals)} rivals is shown to gain. The closest: {gains}."
        return Choice(task.default, reason, "nothing else is shown to be better")
    if not large:
        reason = f"At best, {gains}. A gain under {task.least_gain:g} is too small to matter."
        return Choice(task.default, reason, "others gain too little to matter")
    if not better and best.worse_classes:
        worse = f"{best.estimate} is worse on {some(best.worse_classes)}"
        return Choice(task.default, f"{gains}, but {worse}.", worse)
    if not better:
        reason = f"The best rival loses {number(-best.map_change)} mAP, which is over {MOST_MAP_LOST:g}: {gains}."
        return Choice(task.default, reason, "what gains here loses too much accuracy")
    close = [option for option in better if option.gain.high >= best.gain.low]
    chosen = min(close, key=lambda option: (option.price, -option.gain.value))
    reason = f"{len(shown)} of {len(rivals)} rivals beat {task.against or task.default.estimate}."
    if chosen is not best:
        reason += f" At a higher cost, {gains}, which is not shown to be more."
    elif len(close) > 1:
        others = [option.estimate for option in close if option is not chosen]
        reason += f" This one is not shown to beat {others[0] if len(others) == 1 else f'{len(others)} of those'}."
    if task.against:
        reason += " The largest gain need not mark the best variant."
    return Choice(chosen, f"{reason} {task.caution}".strip())


def choices(results: Results) -> list[tuple[Task, Choice]]:
    """The choice for each task of which something is known."""
    known = [task for task in _tasks(results) if task.remark or any(each.gain.has_interval for each in task.rivals)]
    return [(task, choose(task, results.statistics.level)) for task in known]


def _tasks(results: Results) -> Iterator[Task]:
    base = results.baseline_method
    score = _option(results, base, "the score")
    rivals = _rivals(results, "accuracy", "test", "map_minus_baseline", {"": ""})
    yield Task("Detect objects", "mAP", _option(results, base, ""), rivals, 0.01, "mAP rises by {}")
    rivals = _rivals(results, "calibration", "test", "d_ece_minus_baseline", {"": "the score"}, lower=True)
    yield Task(RAW_SCORE, "fall in D-ECE", score, rivals, 0.01, "D-ECE falls by {}")
    # The calibrator chose its map on the fitting frames. A choice among the maps here would be one on the test frames.
    score_map = CHOICES["score_map"].get(results.chosen(results.baseline, "score_map"), "")
    gain = -_measured(results, "repairs", base, "test", "brier_minus_raw", "calibrated")
    rivals = [replace(_option(results, base, f"the calibrated score ({score_map})", gain), needs="labelled frames")]
    name, raw = "Know if a detection is right", _option(results, base, "the raw score")
    yield Task(name, "fall in Brier score", raw, rivals, 0.001, "the Brier score falls by {}")

    added = {name: f"the score and {title}" for name, title in results.score_titles("gain").items()}
    rivals = _rivals(results, "calibration", "test", "log_loss_gain", added)
    measure = f"fall in log loss from {_OWN_SCORE}"
    yield Task("Find wrong detections", measure, score, rivals, 0.01, "log loss falls by {}", _OWN_SCORE)
    yield _referral(results, score)
    yield _boxes(results)

    quantities = _words(scores_for("shift", results.scores))
    rivals = _rivals(results, "shift", results.main_shift, "ks_minus_baseline", quantities)
    measure = "KS" if results.main_shift == "shifted" else f"KS on {results.shift_words}"
    caution = "This can change with the floor on the score."
    yield Task(SHIFT, measure, score, rivals, 0.05, "KS rises by {}", caution=caution)
    yield from _alarm(results, score)
    caution = "This gain takes labelled novel objects to learn from, and may reverse the measure's direction."
    default = Option("the score", 1)
    yield Task("Flag novel objects", "AUROC", default, _novelty(results), 0.02, "AUROC rises by {}", caution=caution)
    for own in results.analyses:
        if own.better:
            is_lower = own.better == "lower"
            rivals = _rivals(results, own.table, "test", f"{own.name}_minus_baseline", {"": ""}, lower=is_lower)
            name, change = (f"Lower {own.title}", "fall") if is_lower else (f"Raise {own.title}", "rise")
            default = _option(results, base, "")
            yield Task(name, f"{change} in {own.title}", default, rivals, own.least_gain, f"it {change}s by {{}}")


def _words(scores: Iterable[Score]) -> dict[str, str]:
    return {each.name: f"the {each.title}" for each in scores}


def _option(results: Results, method: str, estimate: str, gain: Measured = NO_GAIN) -> Option:
    title, passes = results.method_title(method), results.variants[results.methods[method][0]].passes
    own, baseline = (results.of_method("accuracy", name, "map") for name in (method, results.baseline_method))
    words = title if not estimate else f"{estimate} of {title}" if len(results.methods) > 1 else estimate
    pair = results.breakdowns.get((method, "test"))
    worse = tuple(pair.classes.worse) if pair else ()
    cost, change = results.relative_cost(method), own.value - baseline.value
    return Option(words, passes, gain, method, cost, change, worse_classes=worse)


def _rivals(
    results: Results, analysis: str, split: str, metric: str, groups: dict[str, str], lower: bool = False
) -> list[Option]:
    """An option for each contender and each of `groups`, which maps a group of the metric to its words."""
    gains = [
        (method, estimate, _measured(results, analysis, method, split, metric, group))
        for method in _contenders(results, analysis)
        for group, estimate in groups.items()
    ]
    return [_option(results, method, estimate, -gain if lower else gain) for method, estimate, gain in gains]


def _measured(results: Results, analysis: str, method: str, split: str, metric: str, group: str = "") -> Measured:
    """A figure of a variant, or of a group of replicates with its error over seeds."""
    is_group = len(results.methods[method]) > 1
    known = results.cell(analysis, method, split, f"{metric}_checkpoint_mean" if is_group else metric, group).known
    return (known and measured(results.metrics[analysis], method, (split, metric, group), is_group)) or NO_GAIN


def _contenders(results: Results, analysis: str) -> dict[str, list[str]]:
    """The methods that may be advised, for a task that rests on this analysis.

    One on other test frames than the baseline's is not among them, since the accuracy that it loses is unknown.
    """
    flags, low_scores = results.flags, {"referral": ["test"], "shift": ["test", results.main_shift]}.get(analysis, [])
    return {
        name: members
        for name, members in results.methods.items()
        if not (flags.learned_nothing(members) or any(map(results.saw_other_frames, members)))
        and flags.share_at_limit(members, low_scores) <= OFTEN_FULL
    }


def _referral(results: Results, default: Option) -> Task:
    metric = f"corrected_gain{budget(results)}"
    criteria = _words(each for each in scores_for("referral", results.scores) if each.name != PLAIN)
    rivals = _rivals(results, "referral", "test", f"{metric}_minus_score", criteria)
    by_score, at_random = (results.cell("referral", results.baseline, "test", metric, by) for by in ("score", "random"))
    remark = ""
    if by_score.has_interval and at_random.known:
        remark = f"{budget(results)} checks a frame raise F1 by {by_score.text}; at random, by {at_random.text}"
    measure = f"F1 gain from {budget(results)} corrections a frame, over {_OWN_SCORE}"
    name = "Pick detections to check"
    return Task(name, measure, default, rivals, 0.01, "F1 rises by {} more", _OWN_SCORE, remark=remark)


def _boxes(results: Results) -> Task:
    """The task of intervals on boxes.

    Variants find other boxes, so each one's calibrated SD is measured against the SD by size on its own boxes.
    """
    metric, estimate = "nll_minus_size_baseline_minus_baseline", "the calibrated SD"
    rivals = _rivals(results, "repairs", "test", metric, {"calibrated": estimate}, lower=True)
    default = replace(_option(results, results.baseline_method, estimate), needs="labelled frames")
    covered, nll = (
        results.cell("repairs", results.baseline, "test", name, "calibrated")
        for name in ("coverage90", "nll_minus_size_baseline")
    )
    remark = f"its 90% intervals cover {covered.value:.0%} of the sides" if covered.known else ""
    if remark and nll.high < 0:
        remark += f"; NLL is {(-nll).text} lower than by box size"
    measure = "fall in NLL from the SD by box size, beyond the baseline's"
    return Task("Put intervals on boxes", measure, default, rivals, 0.05, "NLL falls by {} more", remark=remark)


def _novelty(results: Results) -> list[Option]:
    """The rivals for flagging novel objects: of the first group of replicates, or else of the first ablation."""
    groups = results.distinct("novelty", "variant", "auroc_gain_seeds")
    return [
        Option(f"the score and {plain(name)}", 1, gain, needs="labelled novel objects")
        for model in (groups or results.distinct("novelty", "variant"))[:1]
        for name in results.distinct("novelty", "group", "auroc_gain")
        if (gain := measured(results.metrics["novelty"], model, ("novel", "auroc_gain", name), bool(groups)))
    ]


def _alarm(results: Results, default: Option) -> Iterator[Task]:
    """The task of the alarm, on the shortest window that the reference allows. Its rates are not paired."""
    for window in sorted(results.repairs.windows):
        metric = f"alarm_rate_{window}"
        own = results.cell("repairs", results.baseline, results.main_shift, metric, "score")
        if not own.has_interval:
            continue
        rivals = []
        # The rates have no resamples to pool, so one replicate stands for its group.
        for method, members in _contenders(results, "shift").items():
            variant = results.baseline if results.baseline in members else members[0]
            for name in results.distinct("repairs", "group", metric):
                gain = _unpaired(results.cell("repairs", variant, results.main_shift, metric, name), own)
                rival = replace(
                    _option(results, method, _words(scores_for("shift")).get(name, "the number of detections"), gain),
                    monitor=f"--statistic {name} --window {window}",
                )
                if name == "brightness" and variant == results.baseline:
                    rivals.append(replace(rival, estimate="the frame's mean brightness"))
                elif name != "brightness" and (name != "score" or variant != results.baseline):
                    rivals.append(rival)
        measure = f"share of {window}-frame windows caught"
        default = replace(default, monitor=f"--statistic score --window {window}")
        false = results.cell("repairs", results.baseline, "test", metric, "score")
        remark = f"it catches {own.value:.0%} of {window}-frame windows; {false.value:.0%} false alarms"
        if not _unpaired(own, false).low > 0:
            default, remark = Option("nothing tested here", 0), "the score is not shown to catch this shift"
        task = f"Raise an alarm on {results.shift_words}"
        yield Task(task, measure, default, rivals, 0.1, "the share caught rises by {}", remark=remark)
        return


def _unpaired(first: Measured, second: Measured) -> Measured:
    """The difference, with Newcombe's (1998) interval."""
    value = first.value - second.value
    low = value - math.hypot(first.value - first.low, second.high - second.value)
    return Measured(value, low, value + math.hypot(first.high - first.value, second.value - second.low))
