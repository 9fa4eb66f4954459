import os
import time
import zlib

from tests.data.writers import random_labels, write_images, zipped
from uqdet.datasets import download
from uqdet.io.images.source import open_source


def sums(path):
    source = open_source(path)
    return dict(zip(source.names(), download.checksums(source, source.names(), "images"), strict=True))


def test_only_a_changed_file_is_read_again_even_with_its_size_and_time_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.setattr(download, "SETTLED_NS", 0)
    folder = write_images(random_labels(), tmp_path / "images")
    before = sums(folder)
    assert before == sums(zipped(folder))

    time.sleep(0.03)  # past the resolution of file times
    path = folder / "train/f0000.jpg"
    stat, content = path.stat(), path.read_bytes()[::-1]
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    read, original = [], download._crc_and_size
    monkeypatch.setattr(download, "_crc_and_size", lambda file: read.append(file) or original(file))
    assert sums(folder) == before | {"train/f0000.jpg": f"{zlib.crc32(content):08x}-{len(content)}"}
    assert read == [path]
