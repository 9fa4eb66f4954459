"""Finding sequences, splitting by them, and the jackknife over them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from uqdet.core.errors import UqdetError
from uqdet.metrics.average_precision import average_precision, noted_mean_ap
from uqdet.stats.estimate import UNIT, NoInterval
from uqdet.stats.ranks import ClusteredValues, ks_permutation_test
from uqdet.stats.resampling import resamples_of
from uqdet.stats.sequences import find_sequences, natural_order
from uqdet.stats.splitting import halves, share_of

CLIP, NUMBER = np.repeat(np.arange(6), 40), np.tile(np.arange(40), 6)


def drifting(count, seed=0):
    values = np.random.default_rng(seed).normal(size=count)
    for index in range(1, count):
        values[index] = 0.8 * values[index - 1] + 0.6 * values[index]
    return values


def find(names, values, rule="auto", **columns):
    """In a shuffled order, which must not matter."""
    order = np.random.default_rng(0).permutation(len(names))
    frames = pd.DataFrame({"image": names, **columns}).iloc[order]
    return find_sequences(frames, rule, lambda: np.asarray(values, float)[order, None])


def named(form):
    return [
        form.format(
            clip=clip,
            number=number,
            both=row,
            hash=f"{(row + 1) * 2654435761 % 2**32:08x}",
            part=("train", "val", "test")[number % 3],
            side=("training", "testing")[clip // 3],
            pair=clip % 3,
        )
        for row, (clip, number) in enumerate(zip(CLIP, NUMBER, strict=True))
    ]


def test_natural_order():
    names = ["b/2", "a/10", "a/2", "a/1x10", "a/1x9"]
    assert [names[index] for index in natural_order(names)] == ["a/1x9", "a/1x10", "a/2", "a/10", "b/2"]


@pytest.mark.parametrize(
    "form",
    [
        "{clip}/{number}",
        "clip{clip}_{number:04}.jpg",
        "v{clip}-{number}_left",
        "{number}/v{clip}_mp4-{number}_jpg.rf.a{both}f",
        "v{clip}_{number}_cam0",
        "images/{hash}-v{clip}_{number}",
        "images/{part}/v{clip}_{number}",
        "{side}/{pair}/{number}",
    ],
)
def test_videos_are_found_by_their_names_only_if_the_data_agree(form):
    names = named(form)
    assert find(names, np.concatenate([drifting(40, seed) for seed in range(6)])).units(names).tolist() == CLIP.tolist()
    assert find(names, np.random.default_rng(1).normal(size=240)).independent


def test_whole_and_broken_seconds_are_one_video():
    names = [f"drive.mp4#t={row / 4:g}" for row in range(240)]
    assert find(names, drifting(240)).count(names) == 1


def test_videos_that_differ_are_found_though_their_neighbours_are_not_alike():
    values = CLIP % 3 + np.random.default_rng(0).normal(size=240)
    for names in (
        named("clip{clip}_{number}"),
        [f"{clip}/{'ab'[row % 2] * (row + 1)}" for row, clip in enumerate(CLIP)],
    ):
        assert find(names, values).units(names).tolist() == CLIP.tolist()


def test_photos_are_hardly_ever_taken_for_video():
    frames, rng = pd.DataFrame({"image": named("IMG{clip}_{number}")}), np.random.default_rng(0)
    kinds = [lambda: rng.normal(size=(240, 8)), lambda: (rng.random((240, 8)) < 0.02).astype(float)]
    assert sum(not find_sequences(frames, "auto", kind).independent for kind in kinds * 100) <= 2


def test_a_time_stamps_seconds_are_not_videos_of_their_own():
    names = [f"drive/12-{row // 4:02}.{row % 4 * 250:03}" for row in range(240)]
    assert find(names, drifting(240)).count(names) == 1


def test_copies_of_one_photo_stay_together():
    names = [f"IMG_{row // 2}_jpg.rf.{row}abc" for row in range(8)]
    assert find(names, np.zeros(8)).units(names).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("rule", ["auto", "sequence", "folder", "^[0-9]", "^(.)/."])
def test_stated_sequences_need_no_evidence(rule):
    names = named("{clip}/{number}")
    assert find(names, np.zeros(240), rule, sequence=CLIP.astype(str)).units(names).tolist() == CLIP.tolist()
    assert find(names, drifting(240), "none", sequence=CLIP.astype(str)).independent


@pytest.mark.parametrize(
    ("rule", "message"), [("clip", "there are: ride"), ("x(.)", "no pattern"), ("(", "no regular")]
)
def test_a_rule_that_fits_nothing_is_refused(rule, message):
    with pytest.raises(UqdetError, match=message):
        find(named("clip{clip}_{number}"), np.zeros(240), rule, ride="a")


def test_one_video_is_cut_into_runs_of_consecutive_frames():
    names = named("frame{both}")
    found = find(names, drifting(240))
    assert found.units(names).tolist() == (np.arange(240) // 24).tolist()
    assert "10 blocks" in found.describe(names) and "this sequence alone" in found.describe(names)
    assert found.near(names, names[24:48]) == names[18:24] + names[48:54]


def test_stray_images_beside_one_video_leave_it_in_blocks():
    names = [*named("frame{both}"), "cover", "logo"]
    units = find(names, np.append(drifting(240), [0, 0])).units(names)
    assert units.tolist() == [*np.arange(240) // 24, 10, 11]


def test_halves_keep_unequal_sequences_whole():
    names = {f"{clip}/{number}": str(clip) for clip, length in enumerate([500, 20, 30, 5]) for number in range(length)}
    for seed in range(10):
        for first in (halves(names, seed)[0], share_of(names, 0.5, seed), share_of(names, 0.01, seed)):
            inside, outside = ({names[image] for image in part} for part in (first, names.keys() - set(first)))
            assert inside and outside and not inside & outside


def test_over_equal_sequences_a_mean_has_students_interval_of_their_means():
    values, frame = drifting(240), np.arange(240)
    means = values.reshape(6, 40).mean(axis=1)
    found = resamples_of(CLIP, 0, 50, 0).mean(frame, values, "").measured(0.95)
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval(0.95))
    # As one of five claims that hold together, it is Student's interval at 99%.
    assert found.interval(0.95, rows=5) == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval(0.99))


def test_differences_are_paired_by_sequence():
    first, second, resamples = drifting(240) + 5 * CLIP, drifting(240, 1) + 5 * CLIP, resamples_of(CLIP, 0, 50, 0)
    own, theirs = (resamples.mean(np.arange(240), values, "") for values in (first, second))
    paired = stats.ttest_rel(*(values.reshape(6, 40).mean(axis=1) for values in (first, second)))
    assert (own - theirs).interval(0.95)[:2] == pytest.approx(paired.confidence_interval(0.95))


def test_a_share_stays_in_range():
    share = resamples_of(CLIP // 2, 0, 50, 0).mean(np.arange(240), CLIP > 0, "", UNIT)
    assert share.interval(0.95)[1] == 1


def test_a_class_in_one_video_has_no_interval_and_widens_the_mean():
    rng, frame, resamples = np.random.default_rng(0), np.arange(240), resamples_of(CLIP, 0, 1000, 0)
    correct, score = rng.random(240) < 0.6 + 0.06 * CLIP, rng.random(240)
    common, lone = (
        average_precision(resamples, frame[rows], score[rows], correct[rows], frame[rows])
        for rows in (CLIP >= 0, CLIP == 0)
    )
    assert lone.interval(0.95)[2] is NoInterval.ONE_SEQUENCE
    mean = noted_mean_ap({"car": common, "tram": lone})
    # One video varies √6 times as much as six do, and each class is half of the mean.
    assert mean.draws.std() == pytest.approx(common.draws.std() * np.sqrt(1 + 6) / 2, rel=0.05)
    assert "tram" in mean.note


def test_the_ks_test_permutes_whole_sequences():
    unit, frame = CLIP[:120], np.arange(120)
    first, second = (ClusteredValues(unit + start, frame, resamples_of(unit, 0, 20, 0)) for start in (0, 10))
    # 2 of the 20 ways to deal six sequences part them as well as this one.
    assert ks_permutation_test(first, second, 2000, 0)[0] == pytest.approx(0.1, abs=0.02)
