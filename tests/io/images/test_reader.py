import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.data.writers import random_labels, write_images, zipped
from uqdet.core.errors import UqdetError
from uqdet.io.images import source
from uqdet.io.images.reader import FrameReader
from uqdet.io.images.source import local_path


def test_threads_and_copies_read_the_same_pixels_from_a_zip_and_a_folder(tmp_path):
    folder = write_images(random_labels(), tmp_path / "images")
    files = source.open_source(folder).names() * 5
    expected = [np.asarray(Image.open(folder / file)) for file in files]
    reader = FrameReader({"main": zipped(folder), "shifted": folder})
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(reader.read, ["main", "shifted"] * 30, files)), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(reader)).read("main", files[0]), expected[0])


def test_links_are_followed_but_not_in_a_circle(tmp_path):
    write_images(random_labels(1), tmp_path / "elsewhere")
    (tmp_path / "root").mkdir()
    (tmp_path / "root/images").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/again").symlink_to(tmp_path / "root")
    assert source.open_source(tmp_path / "root").names() == ["images/train/f0000.jpg"]


def test_limits_on_unpacked_size(tmp_path, monkeypatch):
    path = zipped(write_images(random_labels(1), tmp_path / "images"))
    monkeypatch.setattr(source, "MAX_FILE_BYTES", 100)
    with pytest.raises(UqdetError, match="over the limit"):
        FrameReader({"main": path}).read("main", "train/f0000.jpg")
    monkeypatch.setattr(source, "MAX_ARCHIVE_BYTES", 100)
    with pytest.raises(UqdetError, match="unpacks to"):
        source.open_source(path)


def test_locations_start_at_the_main_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "study"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert local_path("a.zip") == tmp_path / "study/a.zip"
    assert local_path("~/a.zip") == tmp_path / "home/a.zip"
    first, second = (local_path(f"http://127.0.0.1/{folder}/a.zip") for folder in "xy")
    assert first != second
    assert first.is_relative_to(tmp_path / "study/.downloads")


def zip_with_unflagged_name(path, encoding):
    """Python flags every name that is not ASCII as UTF-8, so the name is put in afterwards."""
    name = "rueé.jpg".encode(encoding)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("X" * len(name), b"content")
    path.write_bytes(path.read_bytes().replace(b"X" * len(name), name))
    return path


def test_accents_in_a_zip_made_on_macos(tmp_path):
    archive = source.open_source(zip_with_unflagged_name(tmp_path / "a.zip", "utf-8"))
    assert archive.names() == ["rueé.jpg"]
    assert source.read_bytes(archive, "rueé.jpg") == b"content"


def test_a_zip_with_names_in_a_dos_code_page_says_what_to_do(tmp_path):
    with pytest.raises(UqdetError, match=r"a\.zip has a file name that is not UTF-8.*rue.*Unpack it"):
        source.open_source(zip_with_unflagged_name(tmp_path / "a.zip", "cp437"))
