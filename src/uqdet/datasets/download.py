"""Downloads that go on where they broke off, and the checksums that DVC tracks in place of the data."""

import hashlib
import json
import os
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import requests
from filelock import FileLock
from urllib3.exceptions import ReadTimeoutError

from uqdet.core.errors import UqdetError
from uqdet.core.files import study_root, write_json, write_text
from uqdet.core.progress import counted, step
from uqdet.io.images.source import Archive, Source

SETTLED_NS = 2 * 10**9
"""A file written twice within the clock's resolution keeps its times, so a younger file's sum is not remembered."""
STALL_SECONDS = 30.0
PAUSES = (0.5, 1.0, 2.0, 4.0)
"""Seconds between attempts that bring no new bytes. After the last, the download gives up."""

_OVERLAP = 2**14
_CHUNK = 2**16
_WORTH_ANOTHER_TRY = (408, 425, 429, 500, 502, 503, 504)
_LOCAL_COPY = "Check the address, or get the file another way and set this key to its path (a zip or a folder)."


def checksums(source: Source, names: Sequence[str], purpose: str) -> list[str]:
    """Each file's CRC-32 and size. A zip and its unpacked folder give the same, so unpacking reruns nothing."""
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
    """Compute each file's sum, or recall it if the file's size and times are unchanged.

    The change time catches a file whose modification time was restored.
    """
    key = hashlib.sha256(os.fsencode(f"{folder}\0{purpose}")).hexdigest()[:16]
    memo_file = study_root() / ".downloads" / "checksums" / f"{key}.json"
    memo, kept, sums = {}, {}, []
    with suppress(OSError, ValueError):
        memo = json.loads(memo_file.read_bytes())
    settled = time.time_ns() - SETTLED_NS
    for name in counted(names, "taking checksums", "file"):
        stat = os.stat(f"{folder}/{name}")  # noqa: PTH116 (a Path per file would double the time)
        identity = f"{name}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
        sums.append(memo.get(identity) or compute(folder / name))
        if stat.st_ctime_ns < settled:
            kept[identity] = sums[-1]
    if kept != memo:
        with suppress(OSError):  # it only saves time, and parallel experiments may race to write it
            write_text(memo_file, json.dumps(kept))
    return sums


class _Interrupted(Exception):
    """This attempt failed, and another may work."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


def fetch(url: str, target: Path, checksum: str | None = None) -> None:
    """Bring `url` to `target`, unless it is there. `checksum` is an MD5 or SHA-256 in hex."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # A file that fails its checksum is set aside, so that correcting a mistyped sum costs no second download.
    rejected = target.with_name(f"{target.name}.rejected")
    with FileLock(target.with_name(f"{target.name}.lock")):
        if checksum and target.exists() and digest_like(target, checksum) != checksum:
            target.replace(rejected)
        elif checksum and rejected.exists() and digest_like(rejected, checksum) == checksum:
            rejected.replace(target)
        if target.exists():
            return
        partial = target.with_name(f"{target.name}.partial")
        _transfer(url, partial)
        if target.suffix.lower() == ".zip" and not zipfile.is_zipfile(partial):
            partial.unlink()
            raise UqdetError(f"{_shown(url)} is not a whole zip archive. {_LOCAL_COPY}")
        if checksum and (actual := digest_like(partial, checksum)) != checksum:
            partial.replace(rejected)
            raise UqdetError(wrong_checksum(_shown(url), actual, checksum))
        partial.replace(target)
        rejected.unlink(missing_ok=True)


def wrong_checksum(what: object, actual: str, expected: str) -> str:
    return f"{what} has the checksum {actual}, not {expected}. Correct data.checksums, or get the file again."


def _transfer(url: str, partial: Path) -> None:
    most, pauses = _size(partial), iter(PAUSES)
    while True:
        try:
            return _attempt(url, partial)
        except (_Interrupted, requests.RequestException) as error:
            if isinstance(error, ValueError):
                raise UqdetError(f"{_shown(url)} is not a valid address. {_LOCAL_COPY}") from None
            if _size(partial) > most:
                most, pauses = _size(partial), iter(PAUSES)
            if (pause := next(pauses, None)) is None:
                raise UqdetError(f"{_shown(url)} cannot be downloaded: {_cause(error)}. {_LOCAL_COPY}") from None
            time.sleep(max(pause, error.wait if isinstance(error, _Interrupted) else 0))


def _attempt(url: str, partial: Path) -> None:
    """Try once to fetch the rest of the file.

    The last bytes on disk are asked for again and compared, since not every server says that its file has changed.
    """
    note = partial.with_suffix(".version")
    known = None
    with suppress(OSError, ValueError):
        known = json.loads(note.read_bytes())
    start = max(0, _size(partial) - _OVERLAP) if known else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    with requests.get(url, headers=headers, stream=True, timeout=STALL_SECONDS) as response:
        if start and response.status_code == 416:
            note.unlink()
            raise _Interrupted("the file changed on the server")
        _refuse_error(url, response)
        offset, total = _extent(response)
        version = [response.headers.get("ETag"), response.headers.get("Last-Modified"), total]
        if offset and (offset != start or version != known):
            note.unlink(missing_ok=True)
            raise _Interrupted("the file changed on the server")
        if not offset:
            partial.write_bytes(b"")
            write_json(note, version)
        _receive(url, response, partial, note, offset, total)
    if total is not None and _size(partial) != total:
        raise _Interrupted("the connection was cut")
    note.unlink()


def _receive(url: str, response: requests.Response, partial: Path, note: Path, offset: int, total: int | None) -> None:
    with (
        step(f"downloading {partial.stem}", "byte", total=total, resumed_at=offset) as done,
        partial.open("rb+") as file,
    ):
        file.seek(offset)
        expected = file.read()
        for chunk in response.iter_content(_CHUNK):
            if file.tell() == 0 and chunk.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
                raise UqdetError(f"{_shown(url)} is a web page, not the data; it may ask you to log in. {_LOCAL_COPY}")
            if chunk[: len(expected)] != expected[: len(chunk)]:
                note.unlink()
                raise _Interrupted("the file changed on the server")
            file.write(chunk[len(expected) :])
            expected = expected[len(chunk) :]
            done.add(len(chunk))
        file.flush()
        os.fsync(file.fileno())


def _refuse_error(url: str, response: requests.Response) -> None:
    answer = f"the server answers {response.status_code} {response.reason}"
    if response.status_code in _WORTH_ANOTHER_TRY:
        wait = response.headers.get("Retry-After", "")
        raise _Interrupted(answer, min(int(wait), 60) if wait.isdigit() else 0)
    if response.status_code not in (200, 206):
        raise UqdetError(f"{_shown(url)} cannot be downloaded: {answer}. {_LOCAL_COPY}")


def _extent(response: requests.Response) -> tuple[int, int | None]:
    """Where in the file the response starts, and the file's size if the server says."""
    if response.status_code == 206:
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
        if span is None:
            raise _Interrupted("the server sends a part of the file and does not say which")
        return int(span[1]), None if span[2] == "*" else int(span[2])
    length = response.headers.get("Content-Length", "")
    is_plain = response.headers.get("Content-Encoding", "identity") == "identity"
    return 0, int(length) if length.isdigit() and is_plain else None


def _cause(error: Exception) -> str:
    if isinstance(error, _Interrupted):
        return str(error)
    # requests reports silence in the middle of a file as a ConnectionError, raised while it handles urllib3's.
    if isinstance(error, requests.Timeout) or isinstance(error.__context__, ReadTimeoutError):
        return f"the server sends nothing for {STALL_SECONDS:g} s"
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate is not trusted"
    if isinstance(error, requests.TooManyRedirects):
        return "the server redirects in a circle"
    return "the server cannot be reached" if isinstance(error, requests.ConnectionError) else "the connection was cut"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _shown(url: str) -> str:
    """The URL without its password or query, since messages end up in logs."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
