"""The first screen of `evaluate`'s page, on detectors whose faults are known."""

import json
import re
import shlex

import numpy as np
import pytest

import uqdet
from tests.analysis.simulate import simulate
from tests.report.pages import commands_of, section, without_meanings
from uqdet.analysis.matching import run
from uqdet.cli.main import app
from uqdet.stats.splitting import share_of


def scenes(chance_of, images=150, **fields):
    """Each detection is right with the chance that `chance_of` gives for its score."""
    rng, objects, results = np.random.default_rng(0), [], []
    for image in range(images):
        for x in range(0, 2000, 100):
            where, score = {"image_id": image, "category_id": 1}, rng.uniform(0.05, 1)
            results.append(where | {"bbox": [x + rng.normal(0, 2), rng.normal(20, 2), 50, 50], "score": score} | fields)
            objects += [where | {"bbox": [x, 20, 50, 50]}] * (rng.random() < chance_of(score))
    categories = [{"id": 1, "name": "car"}]
    return {"images": [{"id": n} for n in range(images)], "categories": categories, "annotations": objects}, results


def page_of(folder, labels, results, **options):
    uqdet.evaluate(labels, results, out=folder, settings={"statistics.resamples": 100}, **options)
    return without_meanings((folder / "index.html").read_text(encoding="utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chance_of", "images", "verdict"),
    [
        (lambda score: score, 150, "are well calibrated on average."),
        (lambda score: score**3, 150, "are overconfident."),
        (lambda score: score**0.4, 150, "are underconfident."),
        (lambda score: score > 0.35, 150, "are underconfident when high, and overconfident when low."),
        (lambda score: score if score < 0.3 else 0.65, 150, "are right on average, but too high in some ranges"),
        (
            lambda score: 0.65 if score > 0.3 else 0.02,
            150,
            "are overconfident when low. The high scores are too high in some ranges and too low in others.",
        ),
        (lambda score: score if score > 0.3 else 0.35 - score, 500, "are right on average, but too high in some"),
        (lambda score: score**3, 3, "cannot be judged on so few frames."),
    ],
)
def test_the_verdict_on_the_score(tmp_path, chance_of, images, verdict, undrawn):
    page = page_of(tmp_path, *scenes(chance_of, images), analyses=["calibration"])
    assert f"<strong>The scores of predictions {verdict}" in page


@pytest.mark.slow
def test_the_page_is_about_the_users_detector_and_its_commands_run(tmp_path, monkeypatch):
    labels, results = scenes(lambda score: score**3, score_var=0.01, bbox_std=[0.5] * 4)
    night = [each | {"image_id": each["image_id"] + 1000, "score": each["score"] / 2} for each in results]
    monkeypatch.chdir(tmp_path)
    for name, content in {"labels": labels, "results": results, "new_results": results}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    page = page_of(tmp_path, "labels.json", "results.json", shifted=night)
    assert not re.search("thesis|skipped|not tested", re.sub(r'src(set)?="[^"]*"', "", page), re.IGNORECASE)
    # The sides are off by 2 pixels, so ±1.645 times 0.5 covers a third of them.
    assert re.search(r"are too narrow.</strong> Its 90% intervals cover 3\d%", section(page, "top"))
    assert section(page, "top").count("from the report folder") == 3
    commands = [shlex.split(command) for command in commands_of(page)]
    assert [command[1] for command in commands] == ["apply", "calibrate", "monitor"]
    assert not any(app(command[1:], standalone_mode=False) for command in commands)
    calibrated = json.loads((tmp_path / "calibrated.json").read_text())
    assert np.mean([each["calibrated_score"] - each["score"] ** 3 for each in calibrated]) == pytest.approx(0, abs=0.03)


@pytest.mark.slow
def test_every_table_that_is_on_a_part_of_the_frames_says_so(tmp_path, monkeypatch, undrawn):
    """Those are the tables that change if other frames are set aside for fitting."""
    labels, found = simulate(40, 8, head="laplace", dropout="subnets")
    night = simulate(40, 8, split="shifted", head="laplace", dropout="subnets")[1]
    pages = []
    for seed in (0, 1):
        monkeypatch.setattr(run, "share_of", lambda names, share, _, seed=seed: share_of(names, share, seed))
        uqdet.evaluate(labels, found, shifted=night, out=tmp_path / str(seed), intervals=False)
        pages.append((tmp_path / str(seed) / "index.html").read_text(encoding="utf-8"))
    tables = [path.stem for path in (tmp_path / "0/tables").iterdir() if path.stem != "calibrators"]
    changed = {name for name in tables if section(pages[0], name) != section(pages[1], name)}
    assert {"lrp", "pdq", "ks", "score_repair_errors"} < changed
    assert {name for name in tables if "on 20 of the 40 test frames" in section(pages[0], name)} == changed


@pytest.mark.slow
def test_the_first_screen_names_the_worst_classes_and_the_frames_of_each_d_ece(tmp_path, undrawn):
    labels, results = scenes(lambda score: score, 60)
    labels["categories"] += [{"id": id_, "name": name} for id_, name in {2: "bus", 3: "rare", 4: "absent"}.items()]
    # Each car has a bus below it, whose detection is sure and misses three times in four.
    for number, car in enumerate(list(labels["annotations"])):
        bus = car | {"category_id": 2, "bbox": [car["bbox"][0], 200, 50, 50]}
        labels["annotations"].append(bus)
        results.append(bus | {"score": 0.9} | ({"bbox": [car["bbox"][0], 400, 50, 50]} if number % 4 else {}))
    labels["annotations"].append({"image_id": 0, "category_id": 3, "bbox": [0, 600, 50, 50]})
    results.append({"image_id": 0, "category_id": 4, "bbox": [0, 600, 50, 50], "score": 0.1})
    page = page_of(tmp_path, labels, results, analyses=["calibration", "repairs"])
    top = section(page, "top")
    assert re.search(r"Of the 2 classes with 10 objects or more, AP is worst for bus \(0\.0\d+\)\.", top)
    assert re.search(r"D-ECE is worst for bus \(0\.6[45]\d\)\.", top)
    whole = json.loads((tmp_path / "summary.json").read_text())["d_ece"]
    assert f"On all frames, the error (D-ECE) is {whole:.3f}. On 30 of the 60 test frames, calibration" in top
    footnotes = re.findall(r"footnote.*?</sup> (.*?)</p>", section(page, "ap_test"))
    assert footnotes[:2] == ["left out, having no objects: absent.", "counted, though in under 10 frames: rare."]


@pytest.mark.slow
def test_without_intervals_nothing_is_judged(tmp_path, drawn_once):
    uqdet.evaluate(
        *scenes(lambda score: score**3, bbox_std=[0.5] * 4),
        out=tmp_path,
        intervals=False,
        analyses=["calibration", "regression"],
    )
    assert (tmp_path / "index.html").read_text(encoding="utf-8").count("because intervals were turned off") == 2


@pytest.mark.slow
def test_no_alarm_is_advised_for_a_shift_that_it_cannot_see(tmp_path, undrawn):
    labels, results = scenes(lambda score: score)
    page = page_of(
        tmp_path, labels, results, shifted=[each | {"image_id": each["image_id"] + 1000} for each in results]
    )
    assert "not shown to catch this shift" in section(page, "top")
    # Nor is `calibrate` printed, since no command can name inputs in memory.
    assert [command.split()[1] for command in commands_of(page)] == ["apply"]


def test_the_sentence_names_the_scores_that_it_is_about(tmp_path, undrawn):
    uqdet.evaluate(
        *scenes(lambda score: score, 20),
        out=tmp_path,
        settings={"calibration.min_score": 0.6},
        analyses=["calibration"],
    )
    assert re.search(r"a score of 0.6 or more claim (79|8[01])%", (tmp_path / "index.html").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_a_detector_that_finds_nothing_gets_no_verdict_and_no_advice(tmp_path, drawn_once):
    top = section(page_of(tmp_path, *scenes(lambda score: 0.002)), "top")
    assert "Learned nothing" in top and not re.search("The scores of|<table|<code>", top)
