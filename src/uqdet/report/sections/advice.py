"""The reasons behind the advice."""

from uqdet.report.advice.choice import MOST_MAP_LOST, gain_cell
from uqdet.report.advice.tasks import choices
from uqdet.report.blocks import Cell, NothingToShow, Row, Table
from uqdet.report.results import Results


def recommendation(results: Results) -> Table:
    rows: list[Row] = []
    for task, choice in choices(results):
        gain = "default" if choice.why_default else gain_cell(choice.option.gain)
        why = choice.reason + f" For the baseline, {task.remark}." * bool(task.remark)
        rows.append([task.name, choice.option.estimate, task.measure, gain, Cell(task.least_gain), why])
    if not rows:
        raise NothingToShow("no two estimates could be compared with an interval")
    reading = (
        "Each task's plainest estimate is its default. A rival replaces it if three things hold: the interval of its "
        "gain lies above 0, the gain is large enough to matter, and its mAP is at most "
        f"{MOST_MAP_LOST:g} below the baseline's. Of the rivals that are about as good as the best, the cheapest is "
        "chosen. The intervals are widened for the number of rivals. The choice is made on the scored frames, so its "
        "gain is optimistic."
    )
    return Table(["task", "use", "measure", "gain", "least that matters", "why"], rows, reading)
