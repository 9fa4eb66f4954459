from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.data.writers import random_labels
from uqdet.core.errors import UqdetError
from uqdet.datasets.splits import make_splits, review_shift


def names(splits):
    return {split: list(labels.frames["image"]) for split, labels in splits.items()}


@settings(max_examples=20)
@given(st.integers(3, 60), st.integers(0, 99))
def test_the_rules_hold_whatever_the_order_of_frames(count, seed):
    labels = random_labels(count, seed)
    splits = make_splits(labels, seed=seed)
    sets = {split: set(images) for split, images in names(splits).items()}
    night = {f"f{number:04d}" for number in range(3, count, 4)}
    val = {f"f{number:04d}" for number in range(2, count, 3)} - night
    big = set(labels.boxes.query("label in ('bus', 'truck')")["image"])

    assert sets["shifted"] == night
    assert sets["train"] == set(labels.frames["image"]) - night - val
    assert sets["known_train"] == sets["train"] - big
    assert sets["novel"] == big - night
    for first, second, both in (("val", "test", val), ("known_val", "known_test", val - big)):
        assert sets[first] | sets[second] == both
        assert (len(sets[first]), len(sets[second])) == ((len(both) + 1) // 2, len(both) // 2)
        assert len(splits[first].half("cal").frames) == len(sets[first]) // 2
    shuffled = replace(labels, frames=labels.frames.sample(frac=1, random_state=seed))
    assert names(make_splits(shuffled, seed=seed)) == names(splits)


def test_the_seed_redraws_val_and_test():
    labels = random_labels(90)
    assert names(make_splits(labels, seed=0))["test"] != names(make_splits(labels, seed=1))["test"]


def test_caps_are_nested_and_make_a_sample():
    labels = replace(random_labels(90), kind="full")
    small, large = (make_splits(labels, max_train_frames=cap) for cap in (5, 20))
    assert len(small["train"].frames) == 5
    assert set(names(small)["known_train"]) <= set(names(small)["train"]) < set(names(large)["train"])
    assert (small["test"].kind, make_splits(labels)["test"].kind) == ("sample", "full")


def test_a_data_set_without_a_val_part_is_divided_but_bdd100k_is_not():
    labels = random_labels(100)
    labels = replace(labels, frames=labels.frames.assign(part="train"))
    sizes = {split: len(images) for split, images in names(make_splits(labels, attribute=None, held_out=0.3)).items()}
    assert [sizes[split] for split in ("train", "val", "test", "shifted")] == [70, 15, 15, 0]
    assert len(make_splits(replace(labels, kind="sample"), attribute=None)["train"].frames) == 100


def test_pretrain_and_the_official_test_part_are_in_no_other_split():
    labels = random_labels(12)
    labels.frames.loc[[0, 3], "part"], labels.frames.loc[1, "part"] = "pretrain", "test"
    splits = names(make_splits(labels))
    assert splits.pop("pretrain") == ["f0000", "f0003"]
    assert not {"f0000", "f0001", "f0003"} & {image for images in splits.values() for image in images}


@pytest.mark.parametrize("withheld", [[], ["zebra"]])
def test_nothing_withheld(withheld):
    splits = names(make_splits(random_labels(), withheld=withheld))
    assert (splits["novel"], splits["known_train"], splits["known_test"]) == ([], splits["train"], splits["test"])


def test_shift_by_another_attribute():
    labels = random_labels(4)
    labels.frames["weather"] = ["clear", "Rainy", None, "snowy"]
    assert names(make_splits(labels, attribute="weather", values=["rainy", "snowy"]))["shifted"] == ["f0001", "f0003"]
    assert review_shift(labels, "weather", ["rainy"]) == ["1 frames have no weather, and count as not shifted."]
    with pytest.raises(UqdetError, match=r"data\.shifted\.values: .*rain \(there are: Rainy, clear, snowy\)"):
        review_shift(labels, "weather", ["rain"])
    with pytest.raises(UqdetError, match=r"data\.shifted\.attribute: .*wether"):
        review_shift(labels, "wether", ["rainy"])


@pytest.mark.parametrize(("written", "meant"), [("Bus", "bus"), ("motorcycle", "motor")])
def test_a_withheld_class_under_another_name_is_refused(written, meant):
    with pytest.raises(UqdetError, match=f"write {written} as {meant}"):
        make_splits(random_labels(), withheld=[written])
