"""The first screen: the verdict on the score, which estimate to use at what cost, and the commands."""

import math
import shlex
from collections.abc import Iterator

from uqdet.report.advice.choice import Choice, Option, Task
from uqdet.report.advice.tasks import RAW_SCORE, SHIFT, choices
from uqdet.report.blocks import Answer, Row, Table
from uqdet.report.results import Results
from uqdet.report.sections.models import meaning
from uqdet.stats.estimate import Measured, number
from uqdet.stats.tables import percent

NO_INTERVALS = "not judged, because intervals were turned off"
_MATTERS = 0.03
"""A smaller gap between score and precision is not called a fault."""
_CLOSE = 0.07
"""Scores are called well calibrated only if the interval rules out a gap this large."""


def score_finding(results: Results, variant: str) -> tuple[str, str]:
    """A verdict, and the sentences that back it."""
    subject = f"The scores of {results.title(variant)}"
    gaps = {
        band: results.cell("calibration", variant, "test", "score_minus_precision", band) for band in ("high", "low")
    }
    floor = results.calibration.min_score
    limit = max(results.calibration.high_score, floor)
    if not any(gap.known for gap in gaps.values()):
        return f"{subject} cannot be judged.", f"There are no detections with a score of {floor:g} or more to judge."
    sentences = []
    for band, which in {"high": f"of {limit:g} or more", "low": f"from {floor:g} to {limit:g}"}.items():
        if gaps[band].known:
            mean = results.cell("calibration", variant, "test", "mean_score", band).value
            right = abs(mean - gaps[band].value)
            sentences.append(f"Detections with a score {which} claim {mean:.0%} on average, and {right:.0%} are right.")
    error = results.cell("calibration", variant, "test", f"d_ece_from{percent(results.calibration.high_score)}")
    verdict = _verdict(gaps, error) if results.statistics.resamples else f"are {NO_INTERVALS}"
    return f"{subject} {verdict}.", " ".join([*sentences, _repair(results, variant)]).strip()


def _verdict(gaps: dict[str, Measured], error: Measured) -> str:
    gaps = {band: gap for band, gap in gaps.items() if gap.known}
    faults = {band: fault for band, gap in gaps.items() if (fault := _fault(gap))}
    if len(faults) == len(gaps) and len(set(faults.values())) == 1:
        return f"are {faults.popitem()[1]}"
    if faults:
        return "are " + ", and ".join(f"{fault} when {band}" for band, fault in faults.items())
    if error.low >= _MATTERS:
        return "are right on average, but too high in some ranges and too low in others"
    if all(gap.low > -_CLOSE and gap.high < _CLOSE for gap in gaps.values()):
        return "are well calibrated on average"
    return "cannot be judged on so few frames"


def _fault(gap: Measured) -> str:
    if gap.low > 0 and gap.value >= _MATTERS:
        return "overconfident"
    return "underconfident" if gap.high < 0 and gap.value <= -_MATTERS else ""


def _repair(results: Results, variant: str) -> str:
    raw, platt = (results.cell("repairs", variant, "test", "d_ece", method) for method in ("raw", "platt"))
    if not (raw.known and platt.known):
        return ""
    perfect = results.cell("repairs", variant, "test", "d_ece_perfect", "platt")
    return (
        f"Platt scaling takes the calibration error (D-ECE) from {raw.text} to {platt.text}, where perfect scores "
        f"would show {perfect.text}."
    )


def answer(results: Results) -> Answer:
    """A study's variants share one base, so the baseline's scores speak for them."""
    names = [results.baseline] if results.is_study else list(results.variants)
    judged = [name for name in names if not results.flags.learned_nothing([name])]
    findings = [score_finding(results, name) for name in judged if "calibration" in results.metrics]
    findings += [*_accuracy(results), *([] if results.is_study else _boxes(results, judged))]
    if results.left_out or results.baseline not in judged:
        return Answer(findings, None, [])
    shown = [(task, choice) for task, choice in choices(results) if task.name not in (RAW_SCORE, SHIFT)]
    return Answer(findings, _advice(results, shown) if shown else None, _commands(results, shown))


def _accuracy(results: Results) -> list[tuple[str, str]]:
    test, shifted = (results.cell("accuracy", results.baseline, split, "map") for split in ("test", "shifted"))
    if not test.known:
        return []
    frames = results.cell("accuracy", results.baseline, "test", "frames").text
    words = f"That is on {frames} {results.names.test} frames, at IoU {results.statistics.iou:g}."
    if test.has_interval:
        words += f" Its {100 * results.statistics.level:g}% interval is {number(test.low)} to {number(test.high)}."
    if shifted.known:
        words += f" On {results.names.shifted} frames it is {shifted.text}."
    return [(f"{results.title(results.baseline)} has a mAP of {test.text}.", words)]


def _boxes(results: Results, names: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        if (covered := results.cell("regression", name, "test", "coverage90")).known:
            words = f"Its 90% intervals cover {covered.value:.0%} of the box sides."
            if (scaled := results.cell("repairs", name, "test", "coverage90", "scaled")).known:
                words += f" After calibration they cover {scaled.value:.0%}."
            verdict = _width(covered) if results.statistics.resamples else NO_INTERVALS
            yield f"The box intervals of {results.title(name)} are {verdict}.", words


def _width(covered: Measured) -> str:
    if covered.high < 0.88 or covered.low > 0.92:
        return "too narrow" if covered.value < 0.9 else "too wide"
    return "about right" if covered.high - covered.low < 0.1 else "hard to judge on these frames"


def _advice(results: Results, shown: list[tuple[Task, Choice]]) -> Table:
    rows: list[Row] = []
    for task, choice in shown:
        gain = task.gain_words.format(number(choice.option.gain.value))
        if choice.why_default:
            gain = task.remark or choice.why_default
        rows.append([task.name, choice.option.estimate, gain, _cost(results, choice.option)])
    used = dict.fromkeys([results.baseline_method, *(choice.option.method for _, choice in shown)])
    meanings = {
        results.method_title(name): meaning(results.variants[results.methods[name][0]]) for name in used if name
    }
    caption = " ".join(f"{title} is {words}." for title, words in meanings.items() if words)
    return Table(["To", "use", "gain", "cost"], rows, caption)


def _cost(results: Results, option: Option) -> str:
    if option.method in ("", results.baseline_method):
        return option.needs or "none"
    compute = f"{option.passes} passes" if option.passes > 1 else ""
    if not math.isnan(option.cost):
        compute = f"{option.cost:.1f}x compute"
    accuracy = f"{-option.map_change:.3f} mAP lost" if option.map_change <= -0.0005 else "no mAP lost"
    return ", ".join(filter(None, [compute, "" if math.isnan(option.map_change) else accuracy]))


def _commands(results: Results, shown: list[tuple[Task, Choice]]) -> list[tuple[str, str]]:
    def variant_of(option: Option) -> str:
        return results.baseline if option.method == results.baseline_method else results.methods[option.method][0]

    used = [variant_of(choice.option) for _, choice in shown if choice.option.method] or [results.baseline]
    commands = [_use(results, name) for name in dict.fromkeys(used) if results.is_study or _is_fitted(results, name)]
    for alarm in (choice.option for _, choice in shown if choice.option.monitor):
        name = variant_of(alarm)
        found = f"{name}.parquet" if results.is_study else _new_results(results, name)
        command = shlex.join(["uqdet", "monitor", "--reference", _calibration(results, name), "--predictions", found])
        commands.append(("The alarm", f"{command} {alarm.monitor}"))
    return commands


def _use(results: Results, name: str) -> tuple[str, str]:
    calibration = _calibration(results, name)
    if results.is_study:
        words = ["predict", f"data/models/{name}.safetensors", "photos", "--calibration", calibration]
        return f"{results.title(name)} on your photos", shlex.join(["uqdet", *words, "--out", f"{name}.parquet"])
    command = [
        "uqdet",
        "apply",
        calibration,
        _new_results(results, name),
        "--out",
        f"calibrated{_suffix(results, name)}.json",
    ]
    return f"In this report's folder, calibrate new results of {results.title(name)}", shlex.join(command)


def _is_fitted(results: Results, name: str) -> bool:
    return results.cell("repairs", name, "test", "d_ece", "platt").known


def _new_results(results: Results, name: str) -> str:
    return f"new_results{_suffix(results, name)}.json"


def _suffix(results: Results, name: str) -> str:
    return f"_{name}" * (len(results.variants) > 1)


def _calibration(results: Results, name: str) -> str:
    return f"{'data/' * results.is_study}calibration/{name}.json"
