"""The pixel studies on frames of videos."""

import numpy as np
import pandas as pd
import pytest

from uqdet.pixels.analysis.run import sequences_of
from uqdet.pixels.data.files import Dataset, in_memory
from uqdet.pixels.data.params import Splits
from uqdet.pixels.data.splits import with_all_splits
from uqdet.pixels.split import Split


@pytest.mark.parametrize("task", ["segmentation", "classification"])
def test_a_split_that_is_cut_keeps_videos_whole_and_has_every_class(task):
    rng = np.random.default_rng(0)
    scenes = rng.integers(20, 230, (20, 6, 6, 1))
    examples = [
        in_memory(
            f"v{video}_{number}",
            (scene + rng.integers(9, size=scene.shape)).astype(np.uint8),
            np.full((1, 1), video % 2),
        )
        for video, scene in enumerate(scenes)
        for number in range(7)
    ]
    settings = Splits(val=0.2, test=0.2, other=1, seed=0, by_sequence=True)
    splits = with_all_splits(Dataset({"train": examples}), task, settings).splits
    videos = [{int(each.name[1:].partition("_")[0]) for each in part} for part in splits.values()]
    assert all(videos) and sorted(video for own in videos for video in own) == list(range(20))
    assert task == "segmentation" or all({video % 2 for video in own} == {0, 1} for own in videos)


def test_two_videos_are_found_by_a_models_errors():
    names = [f"{video}_{30 * number:06}" for video in ("0001TP", "Seq05VD") for number in range(50)]
    right = 60 + np.random.default_rng(0).normal(size=100).cumsum()
    sums = pd.concat(
        pd.DataFrame({"image": range(100), "quantity": name, "cell": 0, "sum": values})
        for name, values in (("pixels", 100), ("right", right))
    )
    split = Split(names, np.zeros((100, 2, 2, 3)), np.zeros((100, 2, 2)), ("a", "b"), "real")
    assert sequences_of(split, sums, "auto").numbers(names).tolist() == [0] * 50 + [1] * 50
