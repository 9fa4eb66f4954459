"""Checksums of a source's files: what DVC tracks in place of the data."""

import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from uqdet.core.files import study_root, write_text
from uqdet.images.source import Archive, Source

SETTLED_NS = 2 * 10**9
"""A file written twice within the clock's resolution keeps its times, so a younger file's sum is not remembered."""


def checksums(source: Source, names: Sequence[str], purpose: str) -> list[str]:
    """CRC-32 and size. A zip has them for free, and its unpacked folder gives the same, so unpacking reruns nothing."""
    if isinstance(source, Archive):
        return [f"{source.members[name].CRC:08x}-{source.size(name)}" for name in names]
    return _remembered(source.path, names, purpose, _crc_and_size)


def digest_like(path: Path, expected: str) -> str:
    """The file's MD5 or SHA-256, whichever `expected` is."""
    algorithm = "md5" if len(expected) == 32 else "sha256"

    def digest(file: Path) -> str:
        with file.open("rb") as content:
            return hashlib.file_digest(content, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()

    return _remembered(path.parent, [path.name], f"{algorithm} {path.name}", digest)[0]


def _crc_and_size(path: Path) -> str:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc = zlib.crc32(chunk, crc)
        return f"{crc:08x}-{file.tell()}"


def _remembered(folder: Path, names: Sequence[str], purpose: str, compute: Callable[[Path], str]) -> list[str]:
    """A file is read again only if its size or times changed. The change time catches a restored modification time."""
    key = hashlib.sha256(os.fsencode(f"{folder}\0{purpose}")).hexdigest()[:16]
    memo_file = study_root() / ".downloads" / "checksums" / f"{key}.json"
    memo, kept, sums = {}, {}, []
    with suppress(OSError, ValueError):
        memo = json.loads(memo_file.read_bytes())
    settled = time.time_ns() - SETTLED_NS
    for name in tqdm(names, desc="checksums", unit="file", disable=None, delay=2):
        stat = os.stat(f"{folder}/{name}")  # noqa: PTH116 (a Path per file would double the time)
        identity = f"{name}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        sums.append(memo.get(identity) or compute(folder / name))
        if stat.st_ctime_ns < settled:
            kept[identity] = sums[-1]
    if kept != memo:
        with suppress(OSError):  # it only saves time, and parallel experiments may race to write it
            write_text(memo_file, json.dumps(kept))
    return sums
