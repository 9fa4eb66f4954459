"""Folders and archives of images with masks or depth maps."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.pixels.files import SIZE, SPLITS, THREE, image, mask, millimetres, prepared, save, write_folders
from uqdet.core.errors import UqdetError
from uqdet.pixels.data.files import list_files
from uqdet.pixels.data.params import LabelCoding
from uqdet.pixels.data.prepare import read_dataset, read_other, write_splits
from uqdet.pixels.split import Split

DEPTH = {"task": "depth", "labels": LabelCoding()}


def remarks(folder):
    return " ".join(json.loads((folder / "out/description.json").read_text())["remarks"])


def assert_is_the_clean_set(splits):
    assert [len(split) for split in splits.values()] == [6, 2, 2]
    assert splits["test"].names == ["frame.8", "frame.9"]
    assert (splits["test"].images[1] == image(9)).all()
    assert (splits["test"].targets[1] == np.where(mask(9) == 255, -1, mask(9).astype(int))).all()


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("{split}/images", "{split}/masks"),
        ("{split}_set/images", "{split}_set/label"),
        ("images/{split}2017", "masks/{split}2017"),
        ("Images/{split}", "Annotations/{split}"),
        ("deep/er/{split}", "deep/er/{split}annot"),
    ],
)
def test_every_layout_gives_the_same_arrays(tmp_path, images, masks):
    # The folder's own name is no split.
    assert_is_the_clean_set(prepared(tmp_path / "out", write_folders(tmp_path / "test" / "set", images, masks)))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize("given", ["archive", "its folder", "beside its content"])
def test_archives_give_the_same_arrays(tmp_path, kind, given):
    root = write_folders(tmp_path / "set")
    archive = shutil.make_archive(tmp_path / "packed" / "set", kind, root)
    if given == "beside its content":
        shutil.copy(archive, root)
    location = {"archive": archive, "its folder": tmp_path / "packed", "beside its content": root}[given]
    assert_is_the_clean_set(prepared(tmp_path / "out", location))


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "LA", "I;16", "npy"])
def test_a_mask_may_be_saved_in_any_lossless_way(tmp_path, mode):
    path = write_folders(tmp_path / "set") / "test/masks/frame.9.png"
    if mode == "npy":
        path.unlink()
        save(path.with_suffix(".npy"), mask(9).astype(np.int64))
    elif mode == "P":
        picture = Image.fromarray(mask(9))
        picture.putpalette(np.random.default_rng(0).integers(256, size=768).tolist())
        picture.save(path)
    else:
        Image.fromarray(mask(9)).convert(mode).save(path)
    assert_is_the_clean_set(prepared(tmp_path / "out", tmp_path / "set"))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("frame.3.png", mask(3)[:6], "is 16x6 pixels, and its image is 16x12"),
        ("frame.3.png", mask(3).T.copy(), "is 12x16 pixels"),
        ("frame.3.png", np.full(SIZE, 7, np.uint8), "has unknown ids: 7"),
        ("frame.3.npy", np.full(SIZE, 0.5), "has unknown ids: 0.5"),
        ("frame.3.png", image(3), "is in colour"),
        ("frame.3.jpg", np.zeros(SIZE, np.uint8), "is compressed as JPEG"),
        ("frame.3.webp", np.zeros(SIZE, np.uint8), "is compressed as JPEG or WebP"),
        ("frame.3.npy", np.array([{}], object), "is not a whole image or a .npy array"),
    ],
)
def test_a_bad_mask_is_named(tmp_path, name, values, message):
    (write_folders(tmp_path / "set") / "train/masks/frame.3.png").unlink()
    path = save(tmp_path / "set/train/masks" / name, values)
    with pytest.raises(UqdetError) as error:
        prepared(tmp_path / "out", tmp_path / "set")
    assert str(error.value).startswith(f"{path} {message}")


@pytest.mark.parametrize(("removed", "left"), [("masks", "images"), ("images", "masks")])
def test_a_file_without_its_partner_is_named(tmp_path, removed, left):
    (write_folders(tmp_path / "set") / f"val/{removed}/frame.6.png").unlink()
    with pytest.raises(UqdetError, match=rf"val/{left}/frame\.6\.png has no"):
        prepared(tmp_path / "out", tmp_path / "set")


def test_splits_are_cut_where_no_folder_names_them(tmp_path):
    splits = prepared(tmp_path / "out", write_folders(tmp_path / "set", "images", "masks"))
    assert [len(split) for split in splits.values()] == [6, 2, 2]
    assert sorted(name for split in splits.values() for name in split.names) == [f"frame.{n}" for n in range(10)]


def test_an_image_of_another_size_is_resized_and_counted(tmp_path):
    root = write_folders(tmp_path / "set")
    save(root / "test/images/frame.9.png", image(9).repeat(2, 0).repeat(2, 1))
    save(root / "test/masks/frame.9.png", mask(9).repeat(2, 0).repeat(2, 1))
    assert (prepared(tmp_path / "out", root)["test"].targets[1] % 256 == mask(9)).all()
    assert "1 test images were resized to 16x12" in remarks(tmp_path)


def test_depth_comes_in_metres_with_holes_and_far_pixels_void(tmp_path):
    root = write_folders(tmp_path / "set", targets="{split}/depth", target=millimetres)
    values = millimetres(9)
    values[5, 5:7] = 0, 10_001
    save(root / "test/depth/frame.9.png", values)
    labels = LabelCoding(crop=(0.25, 1, 0, 0.5))
    splits = prepared(tmp_path / "out", root, "depth", labels)
    expected = np.full(SIZE, -1.0)
    expected[3:, :8] = values[3:, :8] / 1000
    expected[5, 5:7] = -1
    assert splits["test"].targets[1] == pytest.approx(expected)
    assert (splits["train"].targets > 0).all()
    assert "10 m, within labels.crop, are scored. That is 37% of" in remarks(tmp_path)


@pytest.mark.parametrize(
    ("target", "suffix", "per_metre"),
    [
        (lambda number: millimetres(number) / 1000, ".npy", 1000),
        (lambda number: millimetres(number) // 10, ".png", 1000),
        (millimetres, ".png", 1),
        (millimetres, ".png", 256),
    ],
)
def test_depth_in_the_wrong_unit_is_named(tmp_path, target, suffix, per_metre):
    root = write_folders(tmp_path / "set", targets="{split}/depth", target=target, suffix=suffix)
    with pytest.raises(UqdetError, match=r"train/depth/frame\.\d.*unit looks wrong"):
        prepared(tmp_path / "out", root, "depth", LabelCoding(per_metre=per_metre))


def test_test_depths_in_another_unit_than_the_training_ones_are_named(tmp_path):
    root = write_folders(tmp_path / "set", targets="{split}/depth", target=millimetres)
    for number in (8, 9):
        save(root / f"test/depth/frame.{number}.png", millimetres(number) // 10)
    with pytest.raises(UqdetError, match=r"test/depth/frame\.\d.*unit looks wrong"):
        prepared(tmp_path / "out", root, **DEPTH)


def test_a_picture_of_a_depth_map_is_refused(tmp_path):
    with pytest.raises(UqdetError, match=r"frame\.0\.png has 8 bits"):
        prepared(tmp_path / "out", write_folders(tmp_path / "set", targets="{split}/depth"), **DEPTH)


def test_another_data_set_gives_its_test_images_and_none_of_its_masks(tmp_path):
    examples = read_other(list_files([str(write_folders(tmp_path / "set", "{split}", "{split}annot"))]), SPLITS)
    assert [(example.image() == image(number)).all() for example, number in zip(examples, (8, 9), strict=True)] == [
        1,
        1,
    ]


def test_folders_that_name_no_split_are_not_pooled(tmp_path):
    root = write_folders(tmp_path / "set")
    shutil.rmtree(root / "val")
    (root / "train").rename(root / "monday")
    (root / "test").rename(root / "holdout")
    with pytest.raises(UqdetError, match="set/holdout/images and set/monday/images both hold images"):
        prepared(tmp_path / "out", root)


def test_a_test_split_without_masks_is_replaced_and_the_report_says_so(tmp_path):
    shutil.rmtree(write_folders(tmp_path / "set") / "test/masks")
    prepared(tmp_path / "out", tmp_path / "set")
    assert "2 images of test have no masks, and are left out. The data has no test split" in remarks(tmp_path)


@pytest.mark.parametrize("coding", [{}, {"void": [255]}, {"void": [11]}, {"first_id": 1, "void": [0]}])
def test_masks_of_0_and_255_are_two_classes(tmp_path, coding):
    root = write_folders(tmp_path / "set", target=lambda number: (mask(number) > 0).astype(np.uint8) * 255)
    save(root / "train/masks/frame.0.png", np.zeros(SIZE, np.uint8))
    splits = prepared(tmp_path / "out", root, labels=LabelCoding(classes=["soil", "weed"], **coding))
    assert (splits["test"].targets[1] == (mask(9) > 0)).all()
    assert "read as soil and weed" in remarks(tmp_path)


def test_255_stays_void_if_any_mask_has_the_second_class(tmp_path):
    root = write_folders(tmp_path / "set", target=lambda number: (mask(number) > 0).astype(np.uint8) * 255)
    save(root / "train/masks/frame.5.png", np.ones(SIZE, np.uint8))
    splits = prepared(tmp_path / "out", root, labels=LabelCoding(classes=["soil", "weed"], void=[255]))
    assert (splits["test"].targets[1] == np.where(mask(9) > 0, -1, 0)).all()


def test_training_images_are_no_other_data_set(tmp_path):
    dataset = read_dataset(list_files([str(root := write_folders(tmp_path / "set"))]), "segmentation", THREE)

    def with_other():
        splits = dataset.splits | {"other": read_other(list_files([str(root / "train/images")]), SPLITS)}
        return write_splits(replace(dataset, splits=splits), "segmentation", THREE, None, "real", tmp_path / "out")

    with pytest.raises(UqdetError, match=r"data\.other: all of its images are training images"):
        with_other()
    dataset.splits["train"][:] = dataset.splits["train"][:3]
    assert "training images, and are left out" in " ".join(with_other())
    assert set(Split.open(tmp_path / "out/other").names) <= {"frame.3", "frame.4", "frame.5"}


def test_a_binary_mask_whose_foreground_is_void_is_refused(tmp_path):
    root = write_folders(tmp_path / "set", target=lambda number: (mask(number) > 0).astype(np.uint8) * 255)
    with pytest.raises(UqdetError, match=r"class a or void, as in .*frame\.0\.png\. Void is \[255\]"):
        prepared(tmp_path / "out", root)


def test_a_depth_array_may_have_a_channel_and_nans(tmp_path):
    def metres(number):
        return np.where(mask(number) == 255, np.nan, millimetres(number) / 1000)[..., None]

    root = write_folders(tmp_path / "set", targets="{split}/depth", target=metres, suffix=".npy")
    test = prepared(tmp_path / "out", root, "depth", LabelCoding(per_metre=1))["test"]
    assert test.targets[1] == pytest.approx(np.nan_to_num(metres(9)[..., 0], nan=-1))
