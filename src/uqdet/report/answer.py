"""The first screen: the verdict on the score, which estimate to use at what cost, and the commands."""

import math
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from uqdet.report.advice import RAW_SCORE, SHIFT, Choice, Option, Task, choices
from uqdet.report.blocks import Answer, NothingToShow, Row, Table, WhichThreshold
from uqdet.report.held_out import GAINS, held_out_frames, on_a_part
from uqdet.report.results import Results
from uqdet.report.sections.accuracy import common_classes, worst_classes
from uqdet.report.sections.breakdown import breakdown_finding
from uqdet.report.sections.models import meaning
from uqdet.report.sections.repairs import CHOICES
from uqdet.report.sections.thresholds import thresholds_of
from uqdet.report.wording import worst
from uqdet.stats.estimate import MIN_FRAMES, Measured, number
from uqdet.stats.tables import percent

NO_INTERVALS = "not judged, because intervals were turned off"
_CLASSES_SHOWN = 5
_OUTSIDE_SHOWN = 2
_BOTH_WAYS = "too high in some ranges and too low in others"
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
    errors = {
        band: results.cell("calibration", variant, "test", f"d_ece_{side}{percent(results.calibration.high_score)}")
        for band, side in {"high": "from", "low": "below"}.items()
    }
    units = "sequences" if "test" in results.surveys[variant].sequences else "frames"
    verdict = _verdict(gaps, errors, units) if results.statistics.resamples else f"are {NO_INTERVALS}"
    sentences += [_worst_scores(results, variant), _after_calibration(results, variant)]
    return f"{subject} {verdict}.", " ".join(filter(None, sentences))


def _verdict(gaps: dict[str, Measured], errors: dict[str, Measured], units: str) -> str:
    """Judge the scores by the mean gap between score and precision in each band, and by the band's D-ECE."""
    gaps = {band: gap for band, gap in gaps.items() if gap.known}
    faults = {band: fault for band, gap in gaps.items() if (fault := _fault(gap))}
    mixed = [band for band, gap in gaps.items() if _errors_cancel(gap, errors[band])]
    if faults:
        verdict = ", and ".join(f"{fault} when {band}" for band, fault in faults.items())
        if len(faults) == len(gaps) and len(set(faults.values())) == 1:
            verdict = faults.popitem()[1]
        return f"are {verdict}. The {' and the '.join(mixed)} scores are {_BOTH_WAYS}" if mixed else f"are {verdict}"
    if mixed and all(abs(gap.value) < _MATTERS for gap in gaps.values()):
        return f"are right on average, but {_BOTH_WAYS}"
    if mixed:
        return f"are {_BOTH_WAYS}"
    if all(gap.low > -_CLOSE and gap.high < _CLOSE for gap in gaps.values()):
        return "are well calibrated on average"
    return f"cannot be judged on so few {units}"


def _errors_cancel(gap: Measured, error: Measured) -> bool:
    """Whether bins err in opposite ways. If all erred one way, D-ECE would equal the size of the mean gap."""
    return error.low - (abs(gap.value) if abs(gap.value) >= _MATTERS else 0) >= _MATTERS


def _fault(gap: Measured) -> str:
    if gap.low > 0 and gap.value >= _MATTERS:
        return "overconfident"
    return "underconfident" if gap.high < 0 and gap.value <= -_MATTERS else ""


def _worst_scores(results: Results, variant: str) -> str:
    """Name the classes with the worst D-ECE. Only those count whose interval rules out the chance of a small class."""
    errors = {
        name: results.cell("calibration", variant, "test", "d_ece", name) for name in common_classes(results, "test")
    }
    shown = {name: error for name, error in errors.items() if error.low >= _MATTERS}
    return worst("Among the classes, D-ECE", shown, sign=-1, among=len(errors)).strip()


def _after_calibration(results: Results, variant: str) -> str:
    raw, after = (results.cell("repairs", variant, "test", "d_ece", group) for group in ("raw", "calibrated"))
    if not (raw.known and after.known):
        return ""
    perfect = results.cell("repairs", variant, "test", "d_ece_perfect", "calibrated")
    change = f"from {raw.text} to {after.text}, where perfect scores would show {perfect.text}."
    method = CHOICES["score_map"][results.chosen(variant, "score_map")]
    if not (part := held_out_frames(results, [variant])):
        return f"Calibration by {method}, fitted on other frames, takes the error (D-ECE) {change}"
    whole = results.cell("calibration", variant, "test", "d_ece")
    return (
        f"On all frames, the error (D-ECE) is {whole.text}. On {part}, calibration by {method}, fitted on the others, "
        f"takes it {change}"
    )


def answer(results: Results) -> Answer:
    """The first screen. Of a study's own variants it judges only the baseline's scores, since all share one base."""
    others = [name for name, model in results.variants.items() if model.outside and not model.coverage.skipped]
    names = list(dict.fromkeys([results.baseline, *others[:_OUTSIDE_SHOWN]] if results.is_study else results.variants))
    judged = [name for name in names if not results.flags.learned_nothing([name])]
    findings = [score_finding(results, name) for name in judged if "calibration" in results.metrics]
    thresholds = {
        verdict: which
        for name, (verdict, _) in zip(judged, findings, strict=False)
        if not results.is_study and (which := _which_threshold(results, name))
    }
    links = {verdict: {"By class": "calibration_slices"} for verdict, _ in findings}
    accuracy = _accuracy(results)
    links |= {verdict: {"By class": "ap_test"} for verdict, _ in accuracy}
    findings += [*accuracy, *([] if results.is_study else _boxes(results, judged))]
    changes = list(_against_the_first(results))
    links |= {verdict: {"By class": "change_by_class"} for verdict, _ in changes}
    findings = [*changes, *findings]
    if results.left_out or results.baseline not in judged:
        return Answer(findings, None, [], thresholds, links)
    shown = [(task, choice) for task, choice in choices(results) if task.name not in (RAW_SCORE, SHIFT)]
    return Answer(findings, _advice(results, shown) if shown else None, _commands(results, shown), thresholds, links)


def _against_the_first(results: Results) -> Iterator[tuple[str, str]]:
    for (name, split), pair in results.breakdowns.items():
        later = results.title(name) if split == "test" else f"On {results.splits[split]} frames, {results.title(name)}"
        yield breakdown_finding(pair, results.title(results.baseline), later)


def _which_threshold(results: Results, name: str) -> WhichThreshold | None:
    try:
        table = thresholds_of(results, name)
    except NothingToShow:
        return None
    part = held_out_frames(results, [name])
    table = replace(table, caption=table.caption + (f" Those are {part}." if part else ""))
    end = table.pinned + (_CLASSES_SHOWN if name == results.baseline else 1 - table.pinned)
    commands = [("Find such thresholds on all frames", "uqdet.calibrate(labels, predictions, best_f1=True)")]
    if name in results.fit_options:
        file = _file(results, "thresholds", name)
        fit = _command(results, "calibrate", *_flags(results.fit_options[name]), "--best-f1", "--out", file)
        export = shlex.join(["uqdet", "export", file, "--out", f"{file.removesuffix('.json')}.yaml"])
        commands = [("For uqdet apply; run it in the report's folder", fit), ("As plain numbers", export)]
    return WhichThreshold(replace(table, rows=table.rows[:end]), Table(table.header, table.rows[end:], ""), commands)


def _accuracy(results: Results) -> list[tuple[str, str]]:
    test, shifted = (results.cell("accuracy", results.baseline, split, "map") for split in ("test", results.main_shift))
    if not test.known:
        return []
    frames = results.cell("accuracy", results.baseline, "test", "frames").text
    sequences = results.cell("accuracy", results.baseline, "test", "sequences")
    of = f" of {sequences.text} sequence{'' if sequences.value == 1 else 's'}" if sequences.known else ""
    words = f"That is on {frames} {results.names.test} frames{of}, at IoU {results.statistics.iou:g}."
    if test.has_interval:
        words += f" Its {100 * results.statistics.level:g}% interval is {number(test.low)} to {number(test.high)}."
    if shifted.known:
        words += f" On {results.shifts[results.main_shift]} frames it is {shifted.text}."
    words += worst_classes(results, "test")
    others = [name for name, model in results.variants.items() if model.outside and name != results.baseline]
    for name in others[:_OUTSIDE_SHOWN] if results.is_study else ():
        own, count = (results.cell("accuracy", name, "test", metric) for metric in ("map", "frames"))
        if own.known:
            words += (
                f" {results.title(name)} has {own.text}{'' if count.text == frames else f', on {count.text} frames'}."
            )
    return [(f"{results.title(results.baseline)} has a mAP of {test.text}.", words)]


def _boxes(results: Results, names: list[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        if (covered := results.cell("regression", name, "test", "coverage90")).known:
            words = f"Its 90% intervals cover {covered.value:.0%} of the box sides."
            if (after := results.cell("repairs", name, "test", "coverage90", "calibrated")).known:
                part = held_out_frames(results, [name])
                words += f" After calibration they cover {after.value:.0%}{f', on {part}' if part else ''}."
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
    return Table(["To", "use", "gain", "cost"], rows, (caption + on_a_part(results, GAINS)).strip())


def _cost(results: Results, option: Option) -> str:
    if option.method in ("", results.baseline_method):
        return option.needs or "none"
    compute = f"{option.passes} passes" if option.passes > 1 else ""
    if not math.isnan(option.cost):
        compute = f"{option.cost:.1f}x compute"
    elif any(results.variants[name].outside for name in (results.methods[option.method][0], results.baseline)):
        compute = ", ".join(filter(None, ["another detector", compute, "compute unknown"]))
    accuracy = f"{-option.map_change:.3f} mAP lost" if option.map_change <= -0.0005 else "no mAP lost"
    return ", ".join(filter(None, [compute, "" if math.isnan(option.map_change) else accuracy]))


def _commands(results: Results, shown: list[tuple[Task, Choice]]) -> list[tuple[str, str]]:
    def variant_of(option: Option) -> str:
        return results.baseline if option.method == results.baseline_method else results.methods[option.method][0]

    used = [variant_of(choice.option) for _, choice in shown if choice.option.method] or [results.baseline]
    commands = [command for name in dict.fromkeys(used) for command in _deploy(results, name)]
    for alarm in (choice.option for _, choice in shown if choice.option.monitor):
        name = variant_of(alarm)
        found = f"{name}.parquet" if _has_model(results, name) else _file(results, "new_results", name)
        command = _command(results, "monitor", "--reference", results.calibration_file(name), "--predictions", found)
        commands.append(("The alarm", f"{command} {alarm.monitor}"))
    return [(why if results.is_study else f"{why}, from the report folder", line) for why, line in commands]


def _has_model(results: Results, name: str) -> bool:
    return results.is_study and not results.variants[name].read_from


def _deploy(results: Results, name: str) -> Iterator[tuple[str, str]]:
    """The command that uses the calibration that was scored, and the one that fits it again."""
    calibration, title = results.calibration_file(name), results.title(name)
    score_map = results.chosen(name, "score_map")
    if _has_model(results, name):
        words = [f"data/models/{name}.safetensors", "photos", "--calibration", calibration, "--out", f"{name}.parquet"]
        yield f"{title} on your photos", _command(results, "predict", *words)
    elif score_map:
        words = [calibration, _file(results, "new_results", name), "--out", _file(results, "calibrated", name)]
        yield f"Calibrate new results of {title}", _command(results, "apply", *words)
    is_enough = results.cell("repairs", name, "val", "conformal_frames").value >= MIN_FRAMES  # or `calibrate` refuses
    if score_map and is_enough and name in results.fit_options:
        options = {**results.fit_options[name], "score_map": score_map, "out": _file(results, "calibration", name)}
        yield "Fit that calibration again", _command(results, "calibrate", *_flags(options))


def _command(results: Results, *words: str) -> str:
    return shlex.join(["uqdet", *words, *_flags(results.read_options)])


def _flags(options: Mapping[str, Any]) -> list[str]:
    """Keyword arguments as the words of a command."""
    words = []
    for key, value in options.items():
        if key == "class_map" and value:
            values = [f"{name}={'' if target is None else target}" for name, target in value.items()]
        elif key == "image_size" and value is not None:
            values = [f"{value[0]:.0f}x{value[1]:.0f}"]
        else:
            values = [str(value)] if value else []
        words += [word for each in values for word in (f"--{key.replace('_', '-')}", each)]
    return words


def _file(results: Results, stem: str, variant: str) -> str:
    return f"{stem}_{variant}.json" if len(results.variants) > 1 else f"{stem}.json"
