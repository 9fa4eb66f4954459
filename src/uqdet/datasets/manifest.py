"""A list of a source's files with their checksums: what DVC tracks in place of the data."""

import hashlib
import json
import os
import time
import zlib
from pathlib import Path

import pandas as pd

from uqdet.core.files import study_root, write_text
from uqdet.images.source import Archive, Source

# A file written again within the clock's resolution keeps its times, so a fresh file's sum is not remembered.
_SETTLED_NS = 2 * 10**9


def manifest(source: Source, names: list[str]) -> pd.DataFrame:
    """`file` and `checksum` (CRC-32 and size). An archive and its unpacked folder give the same table."""
    if isinstance(source, Archive):
        sums = [_checksum(source.members[name].CRC, source.size(name)) for name in names]
    else:
        sums = _memoised_checksums(source.path, names)
    return pd.DataFrame({"file": names, "checksum": sums}, dtype="str")


def _checksum(crc: int, size: int) -> str:
    return f"{crc:08x}-{size}"


def _memoised_checksums(folder: Path, names: list[str]) -> list[str]:
    key = hashlib.sha256(f"{folder}\0{names[0][-4:] if names else ''}".encode()).hexdigest()[:16]
    memo_file = study_root() / ".downloads" / "checksums" / f"{key}.json"
    memo = json.loads(memo_file.read_bytes()) if memo_file.exists() else {}
    kept, sums = {}, []
    for name in names:
        stat = os.stat(f"{folder}/{name}")  # noqa: PTH116
        identity = f"{name}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        sums.append(memo.get(identity) or _checksum(zlib.crc32((folder / name).read_bytes()), stat.st_size))
        if time.time_ns() - stat.st_ctime_ns > _SETTLED_NS:
            kept[identity] = sums[-1]
    if kept != memo:
        write_text(memo_file, json.dumps(kept))
    return sums
