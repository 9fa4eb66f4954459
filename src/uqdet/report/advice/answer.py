"""The first screen: the verdict on the score, which estimate to use at what cost, and the commands."""

import math
import shlex

from uqdet.report.advice.choice import Choice, Option, Task, choose
from uqdet.report.advice.scores import score_finding
from uqdet.report.advice.tasks import RAW_SCORE, SHIFT, tasks
from uqdet.report.blocks import Answer, Row, Table, number
from uqdet.report.results import Results
from uqdet.report.sections.names import meaning

_MOST_JUDGED = 3
"""Of the detectors given to `evaluate`. A study's variants share one base, so its baseline speaks for them."""


def answer(results: Results) -> Answer:
    judged = [results.baseline] if results.is_study else list(results.variants)[:_MOST_JUDGED]
    findings = [score_finding(results, name) for name in judged if "calibration" in results.metrics]
    findings += [*_accuracy(results), *([] if results.is_study else _boxes(results))]
    if results.left_out:
        return Answer(findings, None, [])
    shown = [
        task for task in tasks(results) if (task.is_contested or task.remark) and task.name not in (RAW_SCORE, SHIFT)
    ]
    choices = [(task, choose(task, results.statistics.level)) for task in shown]
    return Answer(findings, _advice(results, choices) if choices else None, _commands(results, choices))


def _accuracy(results: Results) -> list[tuple[str, str]]:
    test, shifted = (results.cell("accuracy", results.baseline, split, "map") for split in ("test", "shifted"))
    if not test.known:
        return []
    frames = results.cell("accuracy", results.baseline, "test", "frames").text
    interval = f" Its {100 * results.statistics.level:g}% interval is {number(test.low)} to {number(test.high)}."
    words = f"That is on {frames} {results.names.test} frames, at IoU {results.statistics.iou:g}."
    words += (
        interval * bool(test.interval) + f" On {results.names.shifted} frames it is {shifted.text}." * shifted.known
    )
    return [(f"{results.title(results.baseline)} has a mAP of {test.text}.", words)]


def _boxes(results: Results) -> list[tuple[str, str]]:
    """Of the first detector that states standard deviations."""
    for name in results.variants:
        if (covered := results.cell("regression", name, "test", "coverage90")).known:
            verdict = "too narrow" if covered.high < 0.88 else "too wide" if covered.low > 0.92 else "about right"
            verdict = verdict if covered.high - covered.low < 0.1 or verdict != "about right" else "hard to judge"
            words = f"Its 90% intervals cover {covered.value:.0%} of the box sides."
            if (scaled := results.cell("repairs", name, "test", "coverage90", "scaled")).known:
                words += f" After calibration they cover {scaled.value:.0%}."
            return [(f"The box intervals of {results.title(name)} are {verdict}.", words)]
    return []


def _advice(results: Results, choices: list[tuple[Task, Choice]]) -> Table:
    rows: list[Row] = []
    for task, choice in choices:
        gain = task.gain_words.format(number(choice.option.gain.value))
        if choice.why_default:
            gain = task.remark or choice.why_default
        rows.append([task.name, choice.option.estimate, gain, _cost(results, choice.option)])
    used = dict.fromkeys([results.baseline_method, *(choice.option.method for _, choice in choices)])
    meanings = {
        results.method_title(name): meaning(results.variants[results.methods[name][0]]) for name in used if name
    }
    reading = " ".join(f"{title} is {words}." for title, words in meanings.items() if words)
    return Table(["To", "use", "gain", "cost"], rows, reading)


def _cost(results: Results, option: Option) -> str:
    if option.method in ("", results.baseline_method):
        return option.needs or "none"
    compute = f"{option.passes} passes" if option.passes > 1 else ""
    if not math.isnan(option.cost):
        compute = f"{option.cost:.1f}x compute"
    accuracy = "" if math.isnan(option.map_change) else f"mAP {option.map_change:+.3f}".replace("-", "\N{MINUS SIGN}")
    return ", ".join(filter(None, [compute, accuracy]))


def _commands(results: Results, choices: list[tuple[Task, Choice]]) -> list[tuple[str, str]]:
    def variant_of(option: Option) -> str:
        return results.baseline if option.method == results.baseline_method else results.methods[option.method][0]

    used = [variant_of(choice.option) for _, choice in choices if choice.option.method] or [results.baseline]
    commands = [_use(results, name) for name in dict.fromkeys(used)]
    for alarm in (choice.option for _, choice in choices if choice.option.monitor):
        name = variant_of(alarm)
        found = f"{name}.parquet" if results.is_study else "new_results.json"
        command = shlex.join(["uqdet", "monitor", "--reference", _calibration(results, name), "--predictions", found])
        commands.append(("The alarm", f"{command} {alarm.monitor}"))
    return commands


def _use(results: Results, name: str) -> tuple[str, str]:
    calibration = _calibration(results, name)
    if results.is_study:
        words = ["predict", f"data/models/{name}.safetensors", "photos", "--calibration", calibration]
        return f"{results.title(name)} on your photos", shlex.join(["uqdet", *words, "--out", f"{name}.parquet"])
    command = ["uqdet", "apply", calibration, "new_results.json", "--out", "calibrated.json"]
    return f"In this report's folder, calibrate new results of {results.title(name)}", shlex.join(command)


def _calibration(results: Results, name: str) -> str:
    return f"{'data/' * results.is_study}calibration/{name}.json"
