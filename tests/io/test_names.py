"""A frame's name is its own path. Stored names still match, and studies keep their splits.

The expected draws and short names are what the releases c9390f9 and 384122a both gave. Do not edit them.
"""

import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import uqdet
from tests.data import writers
from uqdet.api.predict.images import named_pictures, validate_folder
from uqdet.datasets.prepare import combine, prepare
from uqdet.datasets.splits import make_splits
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.source import Folder
from uqdet.tables.labels import load_labels, save_labels
from uqdet.tables.names import steps

RELEASED_DRAWS = {
    "train": "0019/000001 0019/000002 0020/000000 0020/000002 0020/000005 0020/000008 0021/left/000011",
    "val": "0019/000004 0019/000005 0020/000003 0020/000004 0020/000006 0021/left/000010",
    "test": "0019/000003 0020/000001 0020/000007 0021/left/000008 0021/right/000011 0021/right/000013",
    "known_val": "0019/000005 0020/000001 0020/000003 0020/000004 0021/left/000010",
    "known_test": "0019/000003 0020/000007 0021/left/000008 0021/right/000013",
    "val fit": "0019/000005 0020/000003 0020/000004",
    "known_val fit": "0019/000005 0020/000003 0020/000004",
    "test inference": "0019/000003 0021/left/000008 0021/right/000011",
    "shifted inference": "night/000011 night/000013 night/000014",
    "quarter": "0020/000005 0020/000008",
}
RELEASED_NAMES = {f"{clip}/{n:06d}": f"{clip}/{n:06d}" for clip in ("0019", "0020") for n in range(6)}
RELEASED_NAMES |= {"000006": "0020/000006", "000007": "0020/000007", "0020/000008": "0020/000008"}
RELEASED_NAMES |= {"000009": "0021/left/000009", "000010": "0021/left/000010", "000013": "0021/right/000013"}
RELEASED_NAMES |= {f"{side}/{n:06d}": f"0021/{side}/{n:06d}" for side in ("left", "right") for n in (11, 12)}
RELEASED_NAMES |= {"left/000008": "0021/left/000008", "000020": "0019/000020"}
CLIPS = {"0019": range(6), "0020": range(9), "0021/left": range(8, 13), "0021/right": range(11, 14)}


def write_nested(folder, clips=CLIPS, seed=0):
    """Every fourth frame has a bus. `0019/000020` is a copy of `0021/right/000013`."""
    rng = np.random.default_rng(seed)
    frames = {
        f"{clip}/{number:06d}": rng.integers(0, 256, (24, 32, 3), np.uint8) for clip in clips for number in clips[clip]
    }
    if clips is CLIPS:
        frames["0019/000020"] = frames["0021/right/000013"]
    for number, (name, pixels) in enumerate(frames.items()):
        image, label = folder / f"images/{name}.png", folder / f"labels/{name}.txt"
        image.parent.mkdir(parents=True, exist_ok=True), label.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(image)
        label.write_text(f"{int(number % 4 == 0)} {0.2 + number / 40} 0.5 0.3 0.4\n")
    (folder / "data.yaml").write_text("names: [car, bus]\n")
    return folder


def drawn_files(splits):
    """The files of every seeded draw of a study."""
    draws = {name: splits[name] for name in ("train", "val", "test", "known_val", "known_test")}
    draws |= {"val fit": splits["val"].half("fit"), "known_val fit": splits["known_val"].half("fit")}
    draws |= {f"{name} inference": splits[name].sample(3, 0, "inference") for name in ("test", "shifted")}
    draws["quarter"] = splits["train"].sample(2, "fraction")
    return {
        name: sorted(file[len("images/") : -len(".png")] for file in own.frames["file"]) for name, own in draws.items()
    }


def prepared(folder, source):
    sums = {path.relative_to(folder).as_posix(): str(zlib.crc32(path.read_bytes())) for path in folder.rglob("*.png")}
    return prepare(folder, ImageFiles(Folder(folder), dict(sorted(sums.items()))), ["car", "bus"], {}, source)[0]


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    return write_nested(tmp_path_factory.mktemp("nested"))


def test_labels_and_pictures_go_by_their_path_below_the_given_folder(nested):
    paths = sorted(f"images/{path}" for path in RELEASED_NAMES.values())
    assert list(uqdet.read_labels(nested).frames["image"]) == list(named_pictures(nested)[0]) == paths
    assert list(named_pictures(nested / "images/0021/right")[0]) == ["000011", "000012", "000013"]


@pytest.mark.parametrize("format", writers.WRITERS)
def test_each_format_names_its_frames_so(tmp_path, format):
    labels = writers.random_labels(4)
    names = uqdet.read_labels(writers.WRITERS[format](labels, tmp_path)).frames["image"]
    assert list(names) == list(writers.as_named_in(format, labels).frames["image"])


def test_the_frames_of_bdd100ks_videos_keep_their_names(tmp_path):
    videos = {"b1c66a42-6f7d68ca": "b1c66a42-6f7d68ca-0000001.jpg", "mine": "0001.jpg"}
    frames = [{"videoName": video, "name": name, "labels": []} for video, name in videos.items()]
    names = uqdet.read_labels(writers.write_json(tmp_path / "labels.json", frames)).frames["image"]
    assert list(names) == ["b1c66a42-6f7d68ca-0000001", "mine/0001"]


def test_pictures_of_several_folders_get_one_kind_of_name(nested):
    left, right, other = (nested / "images" / clip for clip in ("0021/left", "0021/right", "0019"))
    assert list(named_pictures([left / "000009.png", other / "000001.png"])[0]) == ["000009", "000001"]
    assert list(named_pictures([right, left, left / "000008.png"])[0]) == [
        *(f"right/{number:06d}" for number in range(11, 14)),
        *(f"left/{number:06d}" for number in range(8, 13)),
    ]


def test_names_that_the_releases_stored_match_their_labels(nested):
    labels = uqdet.read_labels(nested)
    boxes = labels.boxes.set_index("image").loc[[f"images/{path}" for path in RELEASED_NAMES.values()]]
    stored = boxes.assign(score=0.9, image=list(RELEASED_NAMES)).reset_index(drop=True)
    assert list(uqdet.read_predictions(stored, labels).rows["image"]) == list(boxes.index)


def test_stored_names_that_differ_only_in_their_extension_match_too():
    files = {"a.jpg": "d/a.jpg", "a.png": "d/a.png", "a": "e/a.jpg"}
    images = [{"id": number, "file_name": file} for number, file in enumerate(files.values())]
    labels = {"images": images, "categories": [{"id": 1, "name": "car"}], "annotations": []}
    stored = pd.DataFrame({"image": list(files), "label": "car", "x1": 1, "y1": 1, "x2": 9, "y2": 9, "score": 0.5})
    assert list(uqdet.read_predictions(stored, labels).rows["image"]) == ["d/a.jpg", "d/a.png", "e/a"]


@pytest.mark.parametrize("lists_frames", [False, True])
def test_passes_with_short_names_merge_with_those_of_today(lists_frames):
    def found(names, score):
        frames = names if lists_frames else None
        return uqdet.Detections.from_arrays([[1, 1, 9, 9]] * 3, [score] * 3, ["car"] * 3, names, frames=frames)

    passes = [found(["a/1", "b/1", "2"], 0.8), found(["a/1", "b/1", "b/2"], 0.6)]
    for order in (passes, passes[::-1]):
        rows = uqdet.merge(order).rows
        assert list(rows["image"]) == ["a/1", "b/1", "b/2"] and list(rows["score"]) == pytest.approx([0.7] * 3)


def test_a_frame_of_one_labelled_clip_is_not_taken_for_that_of_another(nested):
    found = uqdet.Detections.from_arrays([[1, 1, 9, 9]], [0.9], ["car"], "0019/000007")
    with pytest.raises(uqdet.UqdetError, match="not in the labels, such as 0019/000007"):
        uqdet.read_predictions(found, uqdet.read_labels(nested))


def test_a_drawing_replaces_no_image(nested):
    """Both clips have a frame 000000, so the names start with the clip, and lead back to the images."""
    clips = [nested / "images/0019", nested / "images/0020"]
    for images in (clips, [clip / "000000.png" for clip in clips]):
        with pytest.raises(uqdet.UqdetError, match="is among the images"):
            validate_folder(nested / "images", images)
    validate_folder(nested, clips)


def test_no_name_leads_out_of_a_folder():
    assert "/" not in steps("..\\.png")[0]


def test_a_study_keeps_the_draws_of_the_releases(nested, tmp_path):
    second = write_nested(tmp_path / "second", {"night": range(10, 18)}, seed=1)
    both = combine(prepared(nested, "main"), prepared(second, "shifted"))
    splits = make_splits(both, withheld=["bus"], max_train_frames=7, held_out=0.5, seed=3)
    for name, split in splits.items():
        save_labels(split, tmp_path / f"{name}.parquet")
    stored = {name: load_labels(tmp_path / f"{name}.parquet") for name in splits}
    assert drawn_files(stored) == {name: files.split() for name, files in RELEASED_DRAWS.items()}
    assert uqdet.read_labels(tmp_path / "val.parquet").frames.equals(stored["val"].frames)
