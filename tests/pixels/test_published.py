"""The data sets in the files that their authors publish."""

import gzip
import shutil
import struct

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

from tests.pixels.files import image, millimetres, prepared, save
from uqdet.core.errors import UqdetError
from uqdet.pixels.data.files import list_files
from uqdet.pixels.data.params import LabelCoding
from uqdet.pixels.data.prepare import read_dataset
from uqdet.pixels.studies import TASKS
from uqdet.study.profiles.pixels import profile_values


def labels_of(study):
    return LabelCoding(**profile_values(study, "laptop")["labels"])


@pytest.mark.parametrize(
    ("study", "folder", "counts"),
    [
        ("camvid", "camvid", {"train": 367, "val": 101, "test": 233}),
        ("nyu-segmentation", "nyu", {"train": 795, "test": 654}),
        ("nyu-depth", "nyu", {"train": 795, "test": 654}),
        ("mnist", "mnist", {"train": 60_000, "test": 10_000}),
        ("cifar10", "cifar10", {"train": 10_000, "test": 3_000}),
    ],
)
def test_the_real_data_sets_have_their_official_splits(shared_data, study, folder, counts):
    dataset = read_dataset(list_files([str(shared_data / folder)]), TASKS[study], labels_of(study))
    assert {name: len(examples) for name, examples in dataset.splits.items()} == counts
    example = dataset.splits["test"][0]
    assert example.target(example.image().shape[:2]).max() >= 0
    assert list(dataset.classes) == labels_of(study).classes


def test_the_two_real_pairs_of_make3d(shared_data):
    files = list_files([str(shared_data / "make3d")])
    examples = read_dataset(files, "depth", labels_of("make3d")).splits["train"]
    assert [example.name for example in examples] == ["op36-p-077t000", "op57-p-283t000"]
    for example in examples:
        depth = example.target(example.image().shape[:2])
        grid = loadmat(shared_data / f"make3d/depth_sph_corr-{example.name}.mat")["Position3DGrid"]
        assert example.image().shape == (2272, 1704, 3)
        assert depth == pytest.approx(grid[:, :, 3])
        # The ground, at the bottom of the image, is nearest.
        assert np.median(depth[-10:]) < np.median(depth[:25])


def test_make3d_in_its_four_archives_is_scored_up_to_70_metres(shared_data, tmp_path):
    archives = []
    for archive, prefix, copies in [
        ("Train400Img", "img-op36", 3),
        ("Train400Depth", "depth_sph_corr-op36", 3),
        ("Test134", "img-op57", 1),
        ("Gridlaserdata", "depth_sph_corr-op57", 1),
    ]:
        (tmp_path / archive).mkdir()
        [file] = (shared_data / "make3d").glob(f"{prefix}*")
        for copy in range(copies):
            shutil.copyfile(file, tmp_path / archive / file.with_stem(f"{file.stem}{copy}").name)
        archives.append(shutil.make_archive(tmp_path / archive, "gztar", tmp_path / archive))
    splits = prepared(tmp_path / "out", archives, "depth", labels_of("make3d"), (460, 345))
    grid = loadmat(shared_data / "make3d/depth_sph_corr-op57-p-283t000.mat")["Position3DGrid"][:, :, 3]
    assert [len(split) for split in splits.values()] == [2, 1, 1]
    assert splits["test"].targets.shape == (1, 460, 345)
    assert (splits["test"].targets < 0).mean() == pytest.approx((grid > 70).mean(), abs=0.01)


@pytest.fixture
def nyu(tmp_path):
    """Frames 2 and 5 test. Of 894 classes, number n belongs to class 1 + n % 40."""
    (folder := tmp_path / "nyu").mkdir()
    with h5py.File(folder / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        file["images"] = np.stack([image(number).T for number in range(6)])
        file["depths"] = np.stack([millimetres(number).T / 1000 for number in range(6)]).astype(np.float32)
        file["labels"] = np.stack([(millimetres(number) % 895).T for number in range(6)])
    savemat(folder / "splits.mat", {"trainNdxs": [[1], [3], [4], [6]], "testNdxs": [[2], [5]]})
    savemat(folder / "classMapping40.mat", {"mapClass": [1 + np.arange(1, 895) % 40]})
    return folder


def test_official_nyu_depth(nyu, tmp_path):
    test = prepared(tmp_path / "out", nyu, "depth", LabelCoding())["test"]
    assert (test.images[1] == image(4)).all()
    assert test.targets[1] == pytest.approx(millimetres(4) / 1000)


def test_official_nyu_classes(nyu, tmp_path):
    ids = millimetres(4).astype(int) % 895
    test = prepared(tmp_path / "out", nyu, "segmentation", labels_of("nyu-segmentation"))["test"]
    assert (test.targets[1] == np.where(ids == 0, -1, ids % 40)).all()


def test_official_nyu_needs_its_splits(nyu, tmp_path):
    (nyu / "splits.mat").unlink()
    with pytest.raises(UqdetError, match=r"needs splits\.mat"):
        prepared(tmp_path / "out", nyu, "depth", LabelCoding())


def test_the_eigen_crop():
    assert np.multiply(labels_of("nyu-depth").crop, [480, 480, 640, 640]) == pytest.approx([45, 471, 41, 601])


def write_idx(path, array):
    header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(header + array.astype(np.uint8).tobytes()))


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_files(tmp_path, suffix):
    images = np.stack([image(number)[..., 0] for number in range(10)])
    for prefix in ("train", "t10k"):
        write_idx(tmp_path / f"set/{prefix}-images-idx3-ubyte{suffix}", images)
        write_idx(path := tmp_path / f"set/{prefix}-labels-idx1-ubyte{suffix}", np.arange(10)[::-1])
    test = prepared(tmp_path / "out", tmp_path / "set", "classification", labels_of("mnist"))["test"]
    assert (test.images[..., 0] == images).all()
    assert test.targets.ravel().tolist() == list(range(9, -1, -1))
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(UqdetError, match=f"{path.name} is not a whole idx file"):
        prepared(tmp_path / "again", tmp_path / "set", "classification", labels_of("mnist"))


def test_cifar_batches_are_planes_of_red_green_and_blue(tmp_path):
    (tmp_path / "set").mkdir()
    planes = bytes([*range(32), *[0] * 992, *[100] * 1024, *[200] * 1024])
    for name in ("data_batch_1.bin", "test_batch.bin"):
        (tmp_path / "set" / name).write_bytes(b"".join(bytes([label]) + planes for label in (7, 1, 2, 3, 4)))
    test = prepared(tmp_path / "out", tmp_path / "set", "classification", labels_of("cifar10"))["test"]
    assert test.images[0, 0, 5].tolist() == [5, 100, 200]
    assert test.classes[test.targets.item(0)] == "horse"


def test_cifars_pickles_are_never_opened(tmp_path):
    (tmp_path / "data_batch_1").write_bytes(b"\x80\x02}q\x00.")
    with pytest.raises(UqdetError, match=r"is a pickle.*cifar-10-binary"):
        read_dataset(list_files([str(tmp_path)]), "classification", labels_of("cifar10"))


def test_folders_name_the_classes(tmp_path):
    for number in range(10):
        save(
            tmp_path / "set" / ("train" if number < 8 else "test") / ("dog", "cat")[number % 2] / f"{number}.png",
            image(number),
        )
    test = prepared(tmp_path / "out", tmp_path / "set", "classification", labels_of("mnist"))["test"]
    assert [test.classes[index] for index in test.targets.ravel()] == ["cat", "dog"]
    assert (test.images[0] == image(9)).all()


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("cover.png", "lies beside the folders of the classes"),
        ("copy/cat/1.png", "both hold images"),
        ("test/cat/9.png", "lies in no folder such as train/CLASS"),
    ],
)
def test_class_folders_that_could_be_read_two_ways_are_refused(tmp_path, extra, message):
    for name in ("cat/1.png", "dog/2.png", extra):
        save(tmp_path / "set" / name, image(0))
    with pytest.raises(UqdetError, match=message):
        read_dataset(list_files([str(tmp_path / "set")]), "classification", LabelCoding())
