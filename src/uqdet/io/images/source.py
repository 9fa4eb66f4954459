"""A folder, a zip or a single file as one kind of thing. Archives and gzipped text are never unpacked to disk."""

import gzip
import hashlib
import os
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Protocol, cast
from urllib.parse import urlsplit
from urllib.request import url2pathname

from uqdet.core.errors import UqdetError
from uqdet.core.files import study_root

MAX_FILE_BYTES = 512 * 2**20
"""The limit for a file that is read whole, such as an image."""
MAX_MEMBER_BYTES = 16 * 2**30
MAX_ARCHIVE_BYTES = 2**40
MAX_COMPRESSION = 500
"""Unpacked over packed size, of archives that unpack to over a gigabyte. Indented JSON reaches about 30."""
MAX_TEXT_COMPRESSION = 200
"""The same for text that unpacks to over 16 MiB, as parsing takes many times its size in memory."""
_ANY_COMPRESSION_BYTES = 16 * 2**20
_TEXT = (".json", ".txt", ".xml", ".csv", ".tsv", ".yaml", ".yml", ".names", ".data", ".ini")


class Source(Protocol):
    path: Path

    def names(self) -> list[str]:
        """Sorted relative paths with forward slashes, less hidden files and `__MACOSX`."""

    def size(self, name: str) -> int: ...

    def stream(self, name: str) -> IO[bytes]: ...

    def describe(self, name: str) -> str:
        """The file as a message names it."""


class Folder:
    """The files below a folder.

    Gzipped text goes by the name of its content: `labels.json.gz` is `labels.json`, unless that is there too.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        return sorted(set(map(_unzipped, _walk(str(self.path), "", frozenset()))))

    def size(self, name: str) -> int:
        """The file's size, unpacked if it is gzipped. That size is counted, since the one in the file may be false."""
        file = self._file(name)
        if _unzipped(file.name) == file.name:
            return file.stat().st_size
        size = 0
        with opened(self, name) as content:
            while chunk := content.read(2**20):
                size += len(chunk)
                _refuse_dense(size, file.stat().st_size, str(file))
        return size

    def stream(self, name: str) -> IO[bytes]:
        file = self._file(name)
        return file.open("rb") if _unzipped(file.name) == file.name else cast(IO[bytes], gzip.open(file))

    def describe(self, name: str) -> str:
        return str(self._file(name))

    def _file(self, name: str) -> Path:
        file = self.path / name
        is_gzipped = name.lower().endswith(_TEXT) and not file.exists() and Path(f"{file}.gz").exists()
        return Path(f"{file}.gz") if is_gzipped else file


class SingleFile(Folder):
    def __init__(self, path: Path) -> None:
        super().__init__(path.parent)
        self.name, self._given = _unzipped(path.name), path

    def names(self) -> list[str]:
        return [self.name]

    def _file(self, name: str) -> Path:
        return self._given if name == self.name else super()._file(name)


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._zip = zipfile.ZipFile(path, metadata_encoding="utf-8")  # macOS does not flag its names as UTF-8
        except UnicodeDecodeError as error:
            raise UqdetError(
                f"{path} has a file name that is not UTF-8, {error.object!r}, as some Windows tools write them. "
                "Unpack it and give the folder."
            ) from None
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise UqdetError(f"{path} is not a whole zip archive; it may be cut short. Get it again.") from None
        members = {info.filename.replace("\\", "/").removeprefix("./"): info for info in self._zip.infolist()}
        self.members = {name: info for name, info in members.items() if not name.endswith("/")}
        self._refuse_oversize()
        for name in self.members:
            if name.startswith("/") or ".." in name.split("/"):
                raise UqdetError(f"{path} has a member that points outside it, {name}. Pack the archive again.")

    def names(self) -> list[str]:
        return sorted(name for name in self.members if not any(map(_is_clutter, name.split("/"))))

    def size(self, name: str) -> int:
        return self._member(name).file_size

    def stream(self, name: str) -> IO[bytes]:
        try:
            return self._zip.open(self._member(name))
        except RuntimeError:
            raise UqdetError(f"{self.path} is encrypted or packed by an unusual method. Unpack it first.") from None

    def describe(self, name: str) -> str:
        return f"{self.path}:{name}"

    def _member(self, name: str) -> zipfile.ZipInfo:
        if name not in self.members:
            raise UqdetError(f"{self.path} no longer holds {name}. Run `dvc repro` to prepare the data again.")
        return self.members[name]

    def _refuse_oversize(self) -> None:
        texts = [info for name, info in self.members.items() if name.lower().endswith(_TEXT)]
        sizes = [info.file_size for info in self.members.values()]
        allowed = min(MAX_ARCHIVE_BYTES, max(2**30, MAX_COMPRESSION * self.path.stat().st_size))
        if sum(sizes) > allowed or max(sizes, default=0) > MAX_MEMBER_BYTES:
            raise UqdetError(
                f"{self.path} unpacks to {sum(sizes) / 2**30:,.1f} GiB, over the limit of 16 GiB a file, 1 TiB in all "
                f"or {MAX_COMPRESSION} times its own size. If you trust it, unpack it and give the folder."
            )
        _refuse_dense(sum(info.file_size for info in texts), sum(info.compress_size for info in texts), str(self.path))


def open_source(path: Path) -> Source:
    if path.is_dir():
        return Folder(path)
    if not path.exists():
        raise UqdetError(f"{path} does not exist. Check the path.")
    with path.open("rb") as file:
        is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    return Archive(path) if is_zip or path.suffix.lower() == ".zip" else SingleFile(path)


def with_file(source: Source, path: str) -> str | None:
    """The name under which the source has this file, if it does. In a folder the path may lead out of it."""
    name = posixpath.normpath(path)
    if isinstance(source, Archive):
        return name if name in source.members else None
    return name if (source.path / name).is_file() else None


@contextmanager
def opened(source: Source, name: str) -> Iterator[IO[bytes]]:
    """Open a file of the source, and report damage to an archive as bad input."""
    try:
        with source.stream(name) as file:
            yield file
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UqdetError(f"{source.describe(name)} is damaged ({error}). Get the archive again.") from None


def read_bytes(source: Source, name: str) -> bytes:
    if source.size(name) > MAX_FILE_BYTES:
        raise UqdetError(f"{source.describe(name)} is over the limit of {MAX_FILE_BYTES // 2**20} MiB. Remove it.")
    with opened(source, name) as file:
        return file.read()


def _unzipped(name: str) -> str:
    return name[: -len(".gz")] if name.endswith(".gz") and name[: -len(".gz")].lower().endswith(_TEXT) else name


def _refuse_dense(size: int, packed: int, where: str) -> None:
    if size > max(_ANY_COMPRESSION_BYTES, MAX_TEXT_COMPRESSION * packed):
        raise UqdetError(
            f"{where} holds text that unpacks to over {MAX_TEXT_COMPRESSION} times its size, far more than labels or "
            "results do. If you trust it, unpack it first."
        )


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    """Yield the files below a folder.

    Links are followed, since data sets are often put together from them, but not round in a circle.
    """
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_clutter(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            elif entry.is_file():
                yield prefix + entry.name


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def local_path(location: str) -> Path:
    """A URL's copy in `.downloads/`, or the path itself. A relative path starts at the study's folder."""
    if is_url(location):
        name = re.sub(r"[^\w.-]", "_", PurePosixPath(urlsplit(location).path).name).strip(".")[-100:] or "download"
        return study_root() / ".downloads" / hashlib.sha256(location.encode()).hexdigest()[:12] / name
    if location.startswith("file://"):
        location = url2pathname(urlsplit(location).path)
    return study_root() / Path(location).expanduser()
