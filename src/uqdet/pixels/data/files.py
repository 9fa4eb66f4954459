"""What every reader takes and returns: the files of several folders and archives as one list, and a data set."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.core.files import atomic_path, study_root
from uqdet.core.seeds import stable_seed
from uqdet.io.images.reader import decode
from uqdet.io.images.source import Archive, Source, local_path, open_source, read_bytes
from uqdet.io.names import part_of

_TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_ALWAYS_UNPACKED, _MOST_COMPRESSION = 32 * 2**20, 200


@dataclass(frozen=True)
class File:
    source: Source
    member: str
    path: PurePosixPath
    """Its path, starting with the name of its folder or archive, which may be all that says `train` or `test`."""

    def read(self) -> bytes:
        return read_bytes(self.source, self.member)

    def pixels(self) -> np.ndarray:
        return decode(self.read(), str(self))

    @property
    def is_jpeg(self) -> bool:
        return self.path.suffix.lower() in (".jpg", ".jpeg")

    def __str__(self) -> str:
        return self.source.describe(self.member)


class _Tar(Archive):
    """A tar file, copied once into a zip in `.downloads/`, since a compressed tar can only be read from its start."""

    def __init__(self, path: Path) -> None:
        stat = path.stat()
        copy = study_root() / ".downloads" / "tars" / f"{stable_seed(path, stat.st_size, stat.st_mtime_ns):x}.zip"
        if not copy.exists():
            _repack(path, copy)
        super().__init__(copy)
        self.path = path


def list_files(locations: Iterable[str]) -> list[File]:
    """List the files in these folders and archives, and in the archives that lie directly in a folder.

    URLs must have been fetched.
    """
    return [file for location in locations for file in _files_at(local_path(location))]


def _files_at(path: Path) -> list[File]:
    source = _Tar(path) if path.is_file() and path.name.lower().endswith(_TARS) else open_source(path)
    folder = path.name.partition(".")[0] if isinstance(source, Archive) else source.path.name
    names = source.names()
    packed = [name for name in names if path.is_dir() and "/" not in name and name.lower().endswith((".zip", *_TARS))]
    files = [File(source, name, PurePosixPath(folder, name)) for name in names if name not in packed]
    # An archive often lies beside what was unpacked from it.
    loose = set(names)
    inner = (file for name in packed for file in _files_at(path / name))
    return files + [file for file in inner if file.member not in loose and str(file.path) not in loose]


def require_modest(unpacked: int, packed: int, name: object) -> None:
    """Refuse an archive whose header states an implausible size, before that much is unpacked."""
    if unpacked > max(_ALWAYS_UNPACKED, _MOST_COMPRESSION * packed):
        raise UqdetError(
            f"{name} unpacks to {unpacked / 1e6:,.0f} MB or more, over {_MOST_COMPRESSION} times its own size. "
            "If you trust it, unpack it and give the folder."
        )


def _repack(path: Path, copy: Path) -> None:
    try:
        with atomic_path(copy) as partial, zipfile.ZipFile(partial, "w") as target, tarfile.open(path) as archive:
            unpacked = 0
            for member in archive:
                unpacked += tarfile.BLOCKSIZE + member.size
                require_modest(unpacked, path.stat().st_size, path)
                if member.isfile() and (content := archive.extractfile(member)):
                    with target.open(member.name, "w", force_zip64=True) as written:
                        shutil.copyfileobj(content, written)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UqdetError(f"{path} is not a whole tar archive ({error}). Get it again.") from None


@dataclass(frozen=True)
class Example:
    name: str
    image: Callable[[], np.ndarray]
    """Reads `(height, width, channels)` uint8 pixels."""
    target: Callable[[tuple[int, ...]], np.ndarray] | None
    """Given the image's height and width, reads class indices or metres, with VOID. An image's class is `(1, 1)`."""
    target_file: str = ""
    """For messages."""


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, list[Example]]
    """`train`, and `val` and `test` if the data has them. Neighbouring frames are neighbours here."""
    classes: tuple[str, ...] = ()
    is_jpeg: bool = False
    remarks: tuple[str, ...] = ()
    """What was decided for the user, in sentences for the report."""


def in_memory(name: str, image: np.ndarray, target: np.ndarray) -> Example:
    return Example(name, lambda: image, lambda _: target)


def split_named(folder: str) -> str:
    """train, val or test, from a name such as `training_set` or `val2017`. Otherwise ""."""
    return part_of(folder).replace("pretrain", "")


def require_one_folder(folders: Collection[str]) -> None:
    """Refuse images in several folders that name no split, since one of those may be the user's test set."""
    if len(folders) > 1:
        first, second, *_ = sorted(folders)
        raise UqdetError(
            f"{first} and {second} both hold images, and name no split. Call them train, val or test, or merge them."
        )
