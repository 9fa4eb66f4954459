"""download, prepare and split, one after another."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from tests.data import writers
from tests.data.writers import WRITERS, assert_same_labels, random_labels, zipped
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, validate
from uqdet.datasets.params import Data
from uqdet.study.stages import download, prepare, split, train
from uqdet.study.stages.frames import frame_reader
from uqdet.study.stages.paths import split_file
from uqdet.tables.labels import load_labels

LABELS = random_labels(24)


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DVC_ROOT", raising=False)


@pytest.fixture
def bdd():
    writers.write_images(LABELS, Path("images"))
    writers.write_bdd(LABELS, Path("labels"))


def run(images="images", labels="labels", **data):
    data = validate({"images": str(images), "labels": str(labels), **data}, Data, "data").model_dump()
    params = Params({"data": data, "splits": {}, "novelty": {"withheld": ["bus", "truck"]}})
    download.write_manifests(params)
    prepare.run(params)
    split.run(params)
    return params


def prepared():
    return load_labels(Path("data/prepared/labels.parquet"))


def faults():
    return pd.read_csv("data/prepared/left_out.csv").query("fault").set_index("reason")["count"].to_dict()


def frames_per_split():
    return pd.read_csv("metrics/data.csv").query("metric == 'frames'").set_index("split")["value"].to_dict()


def outputs():
    return {path: path.read_bytes() for path in Path("data").rglob("*.*")}


@pytest.mark.parametrize("format", WRITERS)
def test_every_format_is_prepared_alike(format, capsys):
    WRITERS[format](LABELS, Path("labels"))
    params = run("labels" if format == "yolo" else writers.write_images(LABELS, Path("images")))
    assert_same_labels(prepared(), LABELS)
    has_night = format in ("bdd", "bdd_combined", "det20")
    assert prepared().kind == ("sample" if has_night else "custom")
    assert frames_per_split()["shifted"] == (6 if has_night else 0)
    assert ("The split shifted is empty" in capsys.readouterr().err) != has_night
    frame = load_labels(split_file("test")).frames.iloc[0]
    assert frame_reader(params).read(frame["source"], frame["file"]).shape == (frame["height"], frame["width"], 3)


def test_packing_the_data_changes_no_output(bdd):
    run()
    before = outputs()
    run(zipped(Path("images")), zipped(Path("labels")))
    assert outputs() == before


def test_synthetic_scenes_keep_their_noise_and_their_pretrain_part():
    folder = Path("data/synthetic")
    zipped(writers.write_images(LABELS, folder / "images"))
    labels = writers.write_bdd(LABELS, folder / "labels") / "100k"
    (labels / "pretrain").mkdir()
    text = (labels / "train/f0000.json").read_text().replace('"crowd": false', '"labelNoise": 1.5, "occluded": true')
    (labels / "train/f0000.json").unlink()
    (labels / "pretrain/f0000.json").write_text(text)
    zipped(folder / "labels")
    run("unused", "unused", source="synthetic")
    pretrain = load_labels(split_file("pretrain"))
    assert (pretrain.kind, set(pretrain.boxes["noise"]), set(pretrain.boxes["occluded"])) == (
        "synthetic",
        {1.5},
        {True},
    )


def test_missing_and_corrupt_images_stop_the_run_or_are_counted(bdd):
    Path("images/train/f0000.jpg").unlink()
    Path("images/val/f0002.jpg").write_bytes(Path("images/val/f0002.jpg").read_bytes()[:900])
    with pytest.raises(UqdetError, match=r"data\.labels: .* 2 of 24 frames are faulty.*data\.max_left_out"):
        run()
    run(max_left_out=0.1)
    assert faults() == {"left out, no such image": 1, "left out, the image is corrupt": 1}
    assert not prepared().boxes["image"].isin(["f0000", "f0002"]).any()


def test_images_are_found_in_nested_folders_under_any_extension(bdd):
    Path("images/train/testA").mkdir()
    Image.new("L", (70, 50)).save("images/train/testA/f0000.PNG")
    Path("images/train/f0000.jpg").unlink()
    run()
    assert list(prepared().frames.loc[0, ["file", "width", "height"]]) == ["train/testA/f0000.PNG", 70, 50]


def test_images_that_were_scaled_down_without_their_labels(bdd):
    writers.write_images(random_labels(24, size=(32, 24)), Path("images"))
    with pytest.raises(UqdetError, match=r"boxes are faulty.*outside the image"):
        run()
    with pytest.raises(UqdetError, match="not of the size that the labels state"):
        run(labels=writers.write_coco(LABELS, Path("coco")))


def test_labels_without_boxes(bdd):
    lanes = writers.write_json(Path("lanes.json"), [{"name": "f0000", "labels": [{"category": "lane", "poly2d": []}]}])
    with pytest.raises(UqdetError, match="has no box of any class"):
        run(labels=lanes)


def test_images_of_another_data_set(bdd):
    with pytest.raises(UqdetError, match=r"24 of 24 frames are faulty.*no such image"):
        run(writers.write_images(LABELS, Path("other"), "x{image}.jpg"))


def test_a_copy_of_a_held_out_image_is_never_trained_on(bdd):
    shutil.copy("images/val/f0002.jpg", "images/train/f0000.jpg")
    run(max_left_out=0.1)
    assert faults() == {"left out, a copy of an image that may be tested on": 1}
    assert {"f0000", "f0002"} & set(prepared().frames["image"]) == {"f0002"}


def test_the_same_image_in_two_parts_is_refused():
    writers.write_yolo(LABELS, Path("yolo"))
    shutil.copy("yolo/images/val/f0002.jpg", "yolo/images/train/f0002.jpg")
    with pytest.raises(UqdetError, match=r"f0002\.jpg is both the frame .*\(train\) and .*\(val\)"):
        run("yolo", "yolo")


def test_coco_parts_that_number_their_images_alike():
    labels = random_labels(6)
    for part, frames in labels.frames.groupby("part"):
        content = writers.coco_content(labels, part)
        for number, image in enumerate(content["images"]):
            image |= {"file_name": f"{number}.jpg", "width": 64 + len(frames)}
            Path(f"set/{part}2017").mkdir(parents=True, exist_ok=True)
            Image.effect_noise((64 + len(frames), 48), 50).save(f"set/{part}2017/{number}.jpg")
        writers.write_json(Path(f"set/annotations/instances_{part}2017.json"), content)
    run("set", "set")
    files = prepared().frames.set_index("image")["file"]
    assert (files["train/0"], files["val/0"]) == ("train2017/0.jpg", "val2017/0.jpg")


def test_a_second_data_set_becomes_shifted_and_retrains_nothing(bdd, capsys):
    run()
    before = outputs()
    second = random_labels(5, seed=1, size=(90, 40))
    writers.write_images(second, writers.write_kitti(second, Path("kitti")), "training/image_2/{image}.png")
    params = run(shifted={"images": "kitti", "labels": "kitti"})
    shifted = load_labels(split_file("shifted"))
    assert (len(shifted.frames), len(shifted.boxes)) == (5, len(second.boxes))
    assert frame_reader(params).read(*shifted.frames.loc[0, ["source", "file"]]).shape == (40, 90, 3)
    assert "6 frames whose timeofday is night are in no split" in capsys.readouterr().err
    for name in ("train", "val", "test", "known_train", "known_val", "pretrain"):
        assert split_file(name).read_bytes() == before[split_file(name)]


@pytest.mark.parametrize("copy", ["the same folder", "converted", "renamed"])
def test_training_frames_are_never_shifted_frames(copy, capsys):
    """With only a val part, the training frames are drawn from it."""
    writers.write_images(LABELS, Path("images"))
    writers.write_json(Path("labels/val.json"), writers.coco_content(LABELS))
    second = {"images": "images", "labels": "labels"}
    if copy == "converted":
        for path in Path("images").rglob("*.jpg"):
            Path("other").mkdir(exist_ok=True)
            Image.open(path).point(lambda value: value // 2).save(Path("other", path.name).with_suffix(".png"))
        second["images"] = "other"
    elif copy == "renamed":
        frames, boxes = (table.assign(image="x" + table["image"]) for table in (LABELS.frames, LABELS.boxes))
        writers.write_json(Path("other/val.json"), writers.coco_content(replace(LABELS, frames=frames, boxes=boxes)))
        for path in Path("images").rglob("*.jpg"):
            shutil.copy(path, Path("other", f"x{path.name}"))
        second = {"images": "other", "labels": "other"}
    run(shifted=second | {"attribute": None})
    train, shifted = (load_labels(split_file(name)) for name in ("train", "shifted"))
    trained = set(train.boxes["image"] if copy == "converted" else train.frames["image"])
    originals = {name.rpartition("/")[2].removeprefix("x") for name in shifted.frames["image"]}
    assert trained and originals == set(LABELS.frames["image"]) - trained
    assert f"{len(trained)} of its 24 frames are training frames" in capsys.readouterr().err


def test_a_night_frame_that_copies_a_training_frame_is_not_shifted(bdd):
    run()
    night, day = (load_labels(split_file(name)).frames.query("part == 'train'") for name in ("shifted", "train"))
    shutil.copy(Path("images", day["file"].iloc[0]), Path("images", night["file"].iloc[0]))
    run()
    assert frames_per_split()["shifted"] == 5


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"images": "nowhere"}, r"^data\.images: .*nowhere does not exist"),
        ({"labels": "images"}, r"^data\.labels: .*holds 24 images and no label files"),
        ({"images": "labels"}, r"^data\.images: .*holds no images"),
        ({"shifted": {"images": "images", "labels": "nowhere"}}, r"^data\.shifted\.labels: "),
        ({"shifted": {"images": "images", "labels": "labels"}}, r"^data\.shifted\.images: .*same image"),
        ({"labels": "labels.zip", "checksums": {"labels": "a" * 32}}, r"^data\.labels: .*has the checksum"),
        ({"class_map": {"van": "lorry"}}, "sends van to lorry"),
    ],
)
def test_a_mistake_names_its_key(bdd, data, message):
    zipped(Path("labels"))
    with pytest.raises(UqdetError, match=message):
        run(**data)


def test_a_train_split_is_needed_only_to_train(bdd):
    params = run(shifted={"values": ["night", "daytime"]})
    with pytest.raises(UqdetError, match="no frame is left for the train split"):
        train.run(params, "base", None)


@pytest.mark.slow
def test_the_real_sample_with_kitti_as_shifted(shared_data):
    sample, kitti = shared_data / "bdd100k-sample", str(shared_data / "kitti-sample")
    run(sample / "bdd100k_images_100k.zip", sample / "bdd100k_labels.zip", shifted={"images": kitti, "labels": kitti})
    assert list(frames_per_split().values()) == [1300, 200, 200, 20, 685, 115, 114, 1700 - 685 - 229]
    counts = load_labels(split_file("shifted")).boxes["label"].value_counts().to_dict()
    assert counts == {"car": 43 + 3, "person": 11, "rider": 2, "train": 2, "truck": 3, "": 79 + 1}
