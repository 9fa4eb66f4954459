"""Made-up files of situations that users of other tools have reported, each with its right figures.

reported.zip has a folder for each case. Its case.json says what the case is about, and holds the command and the
`summary`, from pycocotools or worked out on the clean input. Where the input is ambiguous, a refusal with the word
`or_refusal_naming` is right too, if the option that it names then gives that summary.
"""

import json
import random
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pytest

import uqdet

ARCHIVE = zipfile.ZipFile(Path(__file__).with_name("reported.zip"))
CASES = {name.partition("/")[0]: json.loads(ARCHIVE.read(name)) for name in ARCHIVE.namelist() if "/case.json" in name}
IN_MEMORY = {}


def assert_summary(summary, case):
    expected = CASES[case]["summary"]
    assert {key: summary[key] for key in expected} == pytest.approx(expected, abs=1e-4)


def test_no_case_is_left_out():
    on_files = {name for name, case in CASES.items() if "command" in case}
    assert len(CASES) == 25 and CASES.keys() - on_files == {*IN_MEMORY, "monitor-frames-in-text-order"}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "command" in case])
def test_a_case_of_files(name, command, tmp_path, monkeypatch, caplog):
    """Only the AP is worked out: the rest takes most of the time and has its own tests."""
    ARCHIVE.extractall(tmp_path, [member for member in ARCHIVE.namelist() if member.startswith(f"{name}/")])
    monkeypatch.chdir(tmp_path / name)
    monkeypatch.setattr("uqdet.api.evaluate.output.write_page", lambda *_, **__: None)
    monkeypatch.setattr("uqdet.api.evaluate.run.chosen_analyses", lambda _: ["accuracy"])
    case = CASES[name]
    *before, last = (shlex.split(line)[1:] for line in case["command"].split("&&"))
    assert all(command(*words)[0] == 0 for words in before)
    status, _, errors = command(*last, "--set", "statistics.resamples=0")
    if status:
        assert status == 2 and case["or_refusal_naming"] in errors.lower(), errors
        if "summary" not in case:
            return
        advice = re.search(r"Give ((--\S+ [^\s,]+ ?)+)", errors)[1].rstrip(". ").split()
        assert command(*last, "--set", "statistics.resamples=0", *advice)[0] == 0
    if "or_warning_naming" in case:
        assert case["or_warning_naming"] in caplog.text
    else:
        assert_summary(json.loads(Path("out/summary.json").read_text()), name)


def in_memory(form):
    """A form gets each frame's objects (corners, class) and detections (corners, score, class)."""
    IN_MEMORY[f"memory-{form.__name__.replace('_', '-')}"] = form


def targets_of(objects):
    return [{"boxes": rows[:, :4], "labels": rows[:, 4].astype(int)} for rows in objects]


def outputs_of(found):
    return [{"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5].astype(int)} for rows in found]


@in_memory
def arrays_per_class(objects, found):
    return targets_of(objects), [[rows[rows[:, 5] == label, :5] for label in range(3)] for rows in found], {}


@in_memory
def empty_class_name(objects, found):
    for frame in (4, 13):
        found[frame] = np.vstack([found[frame], [20, 30, 90, 75, 0.27, 3]])
    names = np.array(["fern", "moss", "reed", ""])
    targets, outputs = (
        [each | {"labels": names[each["labels"]].tolist()} for each in entries]
        for entries in (targets_of(objects), outputs_of(found))
    )
    return targets, outputs, {}


@in_memory
def frames_repeated_by_sampler(objects, found):
    order = [*range(21), 0, 1, 2]
    return *([each[n] | {"image_id": n} for n in order] for each in (targets_of(objects), outputs_of(found))), {}


@in_memory
def padded_outputs(objects, found):
    return targets_of(objects), outputs_of([np.vstack([rows, np.full((10 - len(rows), 6), -1)]) for rows in found]), {}


@in_memory
def tracked_arrays(objects, found):
    return targets_of(objects), [np.insert(rows, 4, np.arange(len(rows)) + 1, axis=1) for rows in found], {}


@in_memory
def xywh_targets(objects, found):
    for rows in (*objects, *found):
        rows[:, 2:4] -= rows[:, :2]
    return targets_of(objects), outputs_of(found), {"box_format": "xywh"}


@pytest.mark.parametrize("name", IN_MEMORY)
def test_a_case_in_memory(name):
    frames = json.loads(ARCHIVE.read(f"{name}/frames.json"))
    objects = [np.array(frame["objects"], float).reshape(-1, 5) for frame in frames]
    found = [np.array(frame["found"], float).reshape(-1, 6) for frame in frames]
    for rows in (*objects, *found):
        rows[:, 2:4] += rows[:, :2]
    targets, outputs, options = IN_MEMORY[name](objects, found)
    assert_summary(uqdet.evaluate(targets, outputs, analyses=["accuracy"], intervals=False, **options).summary, name)


def test_the_case_of_frames_numbered_without_leading_zeros(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(600)
    for folder in ("reference", "watched"):
        Path(folder).mkdir()
        for frame in range(1, 601):
            factor = 0.5 if folder == "watched" and frame <= 60 else 1
            lines = [f"0 {x} 0.5 0.1 0.2 {rng.uniform(0.6, 0.98) * factor:.4f}\n" for x in (0.2, 0.5, 0.8)]
            Path(folder, f"gate_{frame}.txt").write_text("".join(lines))
    options = "--reference reference --predictions watched --image-size 640x480 --false-alarms 0.01 --window 10"
    status, printed, _ = command("monitor", *options.split())
    named = {(int(a), int(b)) for a, b in re.findall(r"\(\D*(\d+) to \D*(\d+)\): score is lower", printed)}
    dim = {(first, first + 9) for first in range(1, 61, 10)}
    assert_summary({"exit_status": status, "dim_windows_named": len(dim & named)}, "monitor-frames-in-text-order")
