"""JSON files of any size: small ones are parsed whole, large ones an item at a time."""

import codecs
import json
from collections.abc import Iterator
from typing import IO, Any

import ijson
import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.data.text import at, decode_text, sequence
from uqdet.images.source import Source, opened, read_bytes

MAX_DEPTH = 64
STREAM_ABOVE_BYTES = 16 * 2**20

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1


class JsonFile:
    def __init__(self, source: Source, name: str) -> None:
        self._source, self._name = source, name
        self.where = source.describe(name)
        self._streamed = source.size(name) > STREAM_ABOVE_BYTES
        self.whole = None if self._streamed else self._parse()
        """The file's value, unless it is too large to hold."""

    def items(self, key: str | None = None) -> Iterator[Any]:
        """The items of the list at a top-level key, or of the file itself if that is a list. Otherwise none."""
        if self._streamed:
            return self._stream(key)
        if key is None:
            return iter(self.whole if isinstance(self.whole, list) else [])
        with at(self.where):
            return iter(sequence(self.whole.get(key), key) if isinstance(self.whole, dict) else [])

    def first(self, key: str | None = None) -> dict[str, Any]:
        """The first of `items`, to tell formats apart by. Empty if there is no such object."""
        if key and isinstance(self.whole, dict) and not isinstance(self.whole.get(key), list):
            return {}
        item = next(self.items(key), None)
        return item if isinstance(item, dict) else {}

    def _parse(self) -> Any:
        text = decode_text(read_bytes(self._source, self._name), self.where)
        if not text.strip():
            raise UqdetError(f"{self.where} is empty. Get it again or remove it.")
        _DepthGuard(self.where).feed(text.encode())
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise self._invalid(f"line {error.lineno}, column {error.colno}", error.msg) from None
        except ValueError as error:
            raise self._invalid("a number", str(error)) from None

    def _stream(self, key: str | None) -> Iterator[Any]:
        count = 0
        with opened(self._source, self._name) as file:
            try:
                stream = _Utf8Stream(file, self.where)
                if stream.starts_with == (b"[" if key else b"{"):
                    return
                for item in ijson.items(stream, f"{key}.item" if key else "item", use_float=True):
                    yield item
                    count += 1
            except (ijson.JSONError, UnicodeError) as error:
                raise self._invalid(f"after {count:,} entries", " ".join(str(error).split())[:160]) from None

    def _invalid(self, place: str, cause: str) -> UqdetError:
        return UqdetError(
            f"{self.where}, {place}: not valid JSON ({cause}). The file may be cut short; get it again or correct it."
        )


class _Utf8Stream:
    """What the streaming parser reads: UTF-8 without a byte-order mark, its depth checked on the way."""

    def __init__(self, file: IO[bytes], where: str) -> None:
        head = file.read(4096)
        self._file, self._guard = file, _DepthGuard(where)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._pending = self._decoder.decode(head).encode()
        self.starts_with = self._pending.lstrip()[:1]

    def read(self, size: int) -> bytes:
        if size == 0:
            return b""
        # At most half of `size` is read, as UTF-16 can grow by half and the parser's buffer is fixed.
        chunk, self._pending = self._pending or self._decoder.decode(self._file.read(size // 2)).encode(), b""
        self._guard.feed(chunk)
        return chunk


class _DepthGuard:
    """Counts the brackets outside strings, so that no parser meets a nesting that exhausts its memory."""

    def __init__(self, where: str) -> None:
        self._where, self._depth, self._quotes, self._escape = where, 0, 0, b""

    def feed(self, chunk: bytes) -> None:
        chunk = (self._escape + chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if chunk.endswith(b"\\") else b""
        marks = np.frombuffer(chunk.translate(None, _NOT_STRUCTURE), np.uint8)
        if not len(marks):
            return
        quotes = self._quotes + np.cumsum(marks == ord('"'), dtype=np.int32)
        depth = self._depth + np.cumsum(_STEP[marks] * (quotes % 2 == 0), dtype=np.int32)
        if depth.max() > MAX_DEPTH:
            raise UqdetError(f"{self._where} is nested over {MAX_DEPTH} levels deep. Check that it is the right file.")
        self._depth, self._quotes = int(depth[-1]), int(quotes[-1]) % 2
