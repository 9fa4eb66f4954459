"""Passes that mean other things by their classes, boxes or scores, and poor ones that do not."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import uqdet
from uqdet.core.boxes import CORNERS

WIDTHS = np.resize([640, 500, 800], 40)


def objects():
    rng, image = np.random.default_rng(0), np.repeat(np.arange(40), 4)
    left = (np.tile(np.arange(4), 40) + rng.uniform(0, 0.4, 160)) / 4 * WIDTHS[image]
    low, size = np.c_[left, rng.uniform(0, 300, 160)], rng.uniform(30, 70, (160, 2))
    table = pd.DataFrame(np.hstack([low, low + size]), columns=CORNERS)
    return table.assign(image=image, label=rng.choice([1, 2, 3], 160), score=rng.uniform(0.1, 0.9, 160))


OBJECTS = objects()


def one_pass(seed, noise=1.0):
    rng = np.random.default_rng(seed)
    rows = OBJECTS.assign(score=OBJECTS["score"] + rng.uniform(-0.03, 0.03, 160))
    rows[CORNERS] += np.tile(rng.normal(0, noise, (160, 2)), 2)
    return rows


def with_labels(rows, labels):
    return rows.assign(label=rows["label"].map(dict(zip((1, 2, 3), labels, strict=True))))


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize(("usual", "other"), [((1, 2, 3), (0, 1, 2)), ((1, 18, 47), (0, 16, 41))])
def test_a_pass_is_given_the_class_ids_of_the_majority(usual, other, position, caplog):
    passes = [with_labels(one_pass(seed), usual) for seed in range(3)]
    clean = uqdet.merge(passes)
    passes[position] = with_labels(one_pass(position), other)
    pd.testing.assert_frame_equal(uqdet.merge(passes).rows, clean.rows)
    assert f"pass {position + 1} numbers its classes otherwise" in caplog.text


@pytest.mark.parametrize(
    ("usual", "other"), [((1, 2, 3), (0, 1, 2)), ((1, 2, 3), (2, 1, 3)), (("car", "b", "c"), ("auto", "b", "c"))]
)
def test_other_classes_are_refused_with_the_class_map_that_mends_them(usual, other):
    passes = [with_labels(one_pass(0), usual), with_labels(one_pass(1), other)]
    with pytest.raises(uqdet.UqdetError, match="pass 2 gives the class") as refusal:
        uqdet.merge(passes)
    mending, insisting = (
        dict(flag.split("=") for flag in shlex.split(flags)[1::2])
        for flags in re.search(r"Give (.*), or (.*) to insist", str(refusal.value)).groups()
    )
    assert (uqdet.merge(passes, class_map=mending).rows["found_by"] == 2).all()
    assert (uqdet.merge(passes, class_map=insisting).rows["found_by"] == 1).any()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows, width: rows.assign(x1=width - rows["x2"], x2=width - rows["x1"]), "mirrored"),
        (lambda rows, width: rows.assign(y1=480 - rows["y2"], y2=480 - rows["y1"]), "upside down"),
        (lambda rows, width: rows.assign(**(0.8 * rows[CORNERS])), "resized by 0.8"),
    ],
)
def test_boxes_that_were_not_mapped_back_are_refused(change, words):
    with pytest.raises(uqdet.UqdetError, match=f"the boxes of pass 3 .* {words}"):
        uqdet.merge([one_pass(0), one_pass(1), change(one_pass(2), WIDTHS[OBJECTS["image"]])])


def test_a_pass_with_a_higher_cut_has_no_say_below_it(caplog):
    passes = [one_pass(seed) for seed in range(3)]
    uncut = uqdet.merge(passes).rows
    assert not caplog.text
    cut = uqdet.merge([*passes[:2], passes[2][passes[2]["score"] >= 0.5]]).rows
    assert "pass 3 has no score under 0.5" in caplog.text
    assert np.sort(cut["score"]) == pytest.approx(np.sort(uncut["score"]), abs=0.02)
    assert cut["score_var"].mean() == pytest.approx(uncut["score_var"].mean(), rel=0.25)


def test_scores_of_another_scale_are_told_and_not_taken_for_a_cut(caplog):
    uqdet.merge([one_pass(0).assign(score=0.7 + OBJECTS["score"] / 4), one_pass(1).assign(score=OBJECTS["score"] / 2)])
    assert "gap between their scales" in caplog.text and "no score under" not in caplog.text


@pytest.mark.parametrize("flaw", ["loose", "untrained", "guesses classes", "knows one class", "half blind"])
def test_a_poor_pass_is_merged_as_it_is(flaw):
    rng = np.random.default_rng(5)
    poor = one_pass(2, {"loose": 15, "untrained": 200}.get(flaw, 2))
    labels = {"guesses classes": rng.choice([1, 2, 3], 160), "knows one class": 2}.get(flaw, poor["label"])
    poor = poor.assign(label=labels)[:: 2 if flaw == "half blind" else 1]
    merged = uqdet.merge([one_pass(0), one_pass(1), poor]).rows
    given = pd.concat([OBJECTS, OBJECTS, poor]).groupby("label")["score"].count()
    assert merged.groupby("label")["found_by"].sum().tolist() == given.tolist()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows.assign(x2=rows["x1"] + rows["x2"], y2=rows["y1"] + rows["y2"]), "box format"),
        (lambda rows: rows.assign(x1=rows["y1"], y1=rows["x1"], x2=rows["y2"], y2=rows["x2"]), "box format"),
        (lambda rows: rows.assign(image=rows["image"] + 1), "image ids"),
        (lambda rows: rows.assign(**rows[["y1", "y2"]].mul(480 / WIDTHS[rows["image"]] - 0.2, axis=0)), "padded"),
    ],
)
@pytest.mark.parametrize("position", [0, 2])
def test_a_pass_in_another_format_or_numbering_of_images_is_refused(change, words, position):
    passes = [one_pass(seed) for seed in range(3)]
    passes[position] = change(passes[position])
    with pytest.raises(uqdet.UqdetError, match=f"the boxes of pass {position + 1} .* {words}"):
        uqdet.merge(passes)
