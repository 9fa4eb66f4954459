"""Choosing an estimate for a task. The plainest stands until another is shown to be better by enough to matter."""

import math
from dataclasses import dataclass, replace

from uqdet.stats.estimate import Measured, number

MOST_MAP_LOST = 0.02
"""No estimate is worth more accuracy than this."""
NO_GAIN = Measured()


@dataclass(frozen=True)
class Option:
    estimate: str
    passes: int
    gain: Measured = NO_GAIN
    """Over the task's default, or over what its `against` names. Above 0 is better."""
    method: str = ""
    """The variant or the group of replicates that gives it. Empty if none does."""
    cost: float = math.nan
    """Multiply-adds over the baseline's."""
    map_change: float = math.nan
    """From the baseline."""
    monitor: str = ""
    """For an alarm, its options in `uqdet monitor`."""
    needs: str = ""
    """What it takes besides its model."""

    @property
    def price(self) -> float:
        """To the nearest half, so that noise in the count does not decide between like methods."""
        return self.passes if math.isnan(self.cost) else round(2 * self.cost) / 2


@dataclass(frozen=True)
class Task:
    name: str
    measure: str
    default: Option
    rivals: list[Option]
    least_gain: float = 0.0
    """A smaller one is too small to matter."""
    gain_words: str = "{}"
    """A gain in few words, with a place for its size."""
    against: str = ""
    """What each rival's gain is measured from, where that is its own and not the default."""
    caution: str = ""
    """Said whenever a rival is chosen."""
    remark: str = ""
    """What the default achieves. A task that has one is shown even without rivals."""

    @property
    def is_contested(self) -> bool:
        return any(option.gain.has_interval for option in self.rivals)


@dataclass(frozen=True)
class Choice:
    option: Option
    """Its interval is widened for the number of rivals."""
    reason: str
    why_default: str = ""
    """In few words, if the default stands."""


def choose(task: Task, level: float) -> Choice:
    rivals = [option for option in task.rivals if option.gain.has_interval]
    if not rivals:
        return Choice(task.default, "Nothing could be compared with it.", "nothing to compare it with")
    rivals = [_widened(option, level, len(rivals)) for option in rivals]
    shown = [option for option in rivals if option.gain.low > 0]
    large = [option for option in shown if option.gain.value >= task.least_gain]
    better = [option for option in large if not option.map_change < -MOST_MAP_LOST]
    best = max(better or large or shown or rivals, key=lambda option: option.gain.value)
    gains = f"{best.estimate} gains {best.gain}"
    if not shown:
        reason = f"None of the {len(rivals)} rivals is shown to gain. The closest: {gains}."
        return Choice(task.default, reason, "nothing else is shown to be better")
    if not large:
        reason = f"At best, {gains}. A gain under {task.least_gain:g} is too small to matter."
        return Choice(task.default, reason, "others gain too little to matter")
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


def _widened(option: Option, level: float, rivals: int) -> Option:
    return replace(option, gain=Measured(option.gain.value, *option.gain.interval(level, rivals)))
