"""A folder, a zip or a single file as one kind of thing. Archives are read in place and never unpacked."""

import hashlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Protocol
from urllib.parse import urlsplit
from urllib.request import url2pathname

from uqdet.core.errors import UqdetError
from uqdet.core.files import study_root

MAX_FILE_BYTES = 512 * 2**20
"""Of a file that is read whole, such as an image."""
MAX_MEMBER_BYTES = 16 * 2**30
MAX_ARCHIVE_BYTES = 2**40
MAX_COMPRESSION = 500
"""Unpacked over packed size, of archives that unpack to over a gigabyte. Indented JSON reaches about 30."""


class Source(Protocol):
    path: Path

    def names(self) -> list[str]:
        """Sorted relative paths with forward slashes, less hidden files and `__MACOSX`."""

    def size(self, name: str) -> int: ...

    def stream(self, name: str) -> IO[bytes]: ...

    def describe(self, name: str) -> str:
        """The file as a message names it."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        return sorted(_walk(str(self.path), "", frozenset()))

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    def stream(self, name: str) -> IO[bytes]:
        return (self.path / name).open("rb")

    def describe(self, name: str) -> str:
        return str(self.path / name)


class SingleFile(Folder):
    def __init__(self, path: Path) -> None:
        super().__init__(path.parent)
        self.name = path.name

    def names(self) -> list[str]:
        return [self.name]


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
        sizes = [info.file_size for info in self.members.values()]
        allowed = min(MAX_ARCHIVE_BYTES, max(2**30, MAX_COMPRESSION * self.path.stat().st_size))
        if sum(sizes) > allowed or max(sizes, default=0) > MAX_MEMBER_BYTES:
            raise UqdetError(
                f"{self.path} unpacks to {sum(sizes) / 2**30:,.1f} GiB, over the limit of 16 GiB a file, 1 TiB in all "
                f"or {MAX_COMPRESSION} times its own size. If you trust it, unpack it and give the folder."
            )


def open_source(path: Path) -> Source:
    if path.is_dir():
        return Folder(path)
    if not path.exists():
        raise UqdetError(f"{path} does not exist. Check the path.")
    with path.open("rb") as file:
        is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    return Archive(path) if is_zip or path.suffix.lower() == ".zip" else SingleFile(path)


@contextmanager
def opened(source: Source, name: str) -> Iterator[IO[bytes]]:
    """A file of the source, with damage to an archive reported as bad input."""
    try:
        with source.stream(name) as file:
            yield file
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UqdetError(f"{source.describe(name)} is damaged ({error}). Get the archive again.") from None


def read_bytes(source: Source, name: str) -> bytes:
    if source.size(name) > MAX_FILE_BYTES:
        raise UqdetError(f"{source.describe(name)} is over the limit of {MAX_FILE_BYTES // 2**20} MiB. Remove it.")
    with opened(source, name) as file:
        return file.read()


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[str]:
    """Links are followed, since data sets are often put together from them, but not round in a circle."""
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
