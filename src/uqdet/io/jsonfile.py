"""JSON files of any size: small ones are parsed whole, large ones an item at a time."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import ijson
import msgspec
import numpy as np

from uqdet.core.errors import UqdetError
from uqdet.io.images.source import SingleFile, Source, opened, read_bytes
from uqdet.io.text import at, not_text, sequence

STREAM_ABOVE_BYTES = 16 * 2**20
BATCH_BYTES = 2**20
MAX_STREAMED_DEPTH = 64

_CHUNK_CHARACTERS = 2**16
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_TO_NEXT_OBJECT = re.compile(rb"\s*,\s*(?=\{)")
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1


class JsonInMemory(SingleFile):
    """COCO's dicts and lists as a file named `name`, so that they get every check that a file gets."""

    def __init__(self, value: object, name: str) -> None:
        super().__init__(Path(name))
        try:
            self.content = json.dumps(value, default=_as_json)
        except (TypeError, ValueError) as error:
            raise UqdetError(f"{name}: {error}. COCO's dicts hold numbers, text, lists and arrays.") from None

    def size(self, name: str) -> int:
        return len(self.content)

    def stream(self, name: str) -> IO[bytes]:
        return io.BytesIO(self.content.encode())


def _as_json(value: Any) -> Any:
    """Convert what `json` cannot write: a mask's `counts` in bytes, and arrays. Anything else becomes null."""
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return value.tolist() if hasattr(value, "tolist") else None


class JsonFile:
    def __init__(self, source: Source, name: str) -> None:
        self._source, self._name = source, name
        self.where = source.describe(name)
        self._streamed = source.size(name) > STREAM_ABOVE_BYTES
        self._content = None if self._streamed else read_bytes(source, name)

    @cached_property
    def whole(self) -> Any:
        """The file's value, unless it is too large to hold."""
        return None if self._content is None else self._parse(self._content)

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

    def batches(self, *, flat: bool = False) -> Iterator[bytes]:
        """Yield a list of objects as several shorter lists, unparsed and unchecked. Any other file yields nothing.

        `flat` is faster, but gives invalid JSON if an object holds a list of objects, or text that looks like one.
        """
        with opened(self._source, self._name) if self._content is None else io.BytesIO(self._content) as file:
            held = file.read(BATCH_BYTES).lstrip()
            if not held.startswith(b"[") or json.detect_encoding(held) != "utf-8":
                return
            while more := file.read(max(BATCH_BYTES, len(held) // 2)):
                end = _end_of_flat_item(held) if flat else _DepthGuard(self.where).end_of_last_item(held)
                if end and (comma := _TO_NEXT_OBJECT.match(held, end)):
                    yield held[:end] + b"]"
                    held = b"[" + held[comma.end() :]
                held += more
            yield held

    def _parse(self, content: bytes) -> Any:
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            return msgspec.json.decode(content)  # twice as fast, but it takes only strict JSON in UTF-8
        try:
            return json.loads(content)
        except UnicodeDecodeError as error:
            raise not_text(self.where, error) from None
        except RecursionError:
            raise _too_deep(self.where) from None
        except json.JSONDecodeError as error:
            if not error.doc.strip():
                raise UqdetError(f"{self.where} is empty. Get it again or remove it.") from None
            raise self._invalid(f"line {error.lineno}, column {error.colno}", error.msg) from None
        except ValueError as error:
            raise self._invalid("a number", str(error)) from None

    def _stream(self, key: str | None) -> Iterator[Any]:
        count, guard, parsed = 0, _DepthGuard(self.where), ijson.sendable_list()
        with opened(self._source, self._name) as file:
            encoding = json.detect_encoding(file.read(4))  # as json.loads does; ijson reads only UTF-8
            file.seek(0)
            text = io.TextIOWrapper(file, encoding, newline="")
            try:
                chunk = text.read(_CHUNK_CHARACTERS).encode()
                if chunk.lstrip().startswith(b"[" if key else b"{"):
                    return  # a list has no keys and an object no items, which saves a pass over the file
                parser = ijson.items_coro(parsed, f"{key}.item" if key else "item", use_float=True)
                while chunk:
                    guard.feed(chunk)
                    parser.send(chunk)
                    count += len(parsed)
                    yield from parsed
                    parsed.clear()
                    chunk = text.read(_CHUNK_CHARACTERS).encode()
                parser.close()
            except (ijson.JSONError, UnicodeError) as error:
                count += len(parsed)
                raise self._invalid(f"after {count:,} entries", " ".join(str(error).split())[:160]) from None

    def _invalid(self, place: str, cause: str) -> UqdetError:
        return UqdetError(
            f"{self.where}, {place}: not valid JSON ({cause}). The file may be cut short; get it again or correct it."
        )


def _end_of_flat_item(start: bytes) -> int:
    """Where the last object ends that another follows. 0 if none does."""
    end = start.rfind(b"}")
    while end >= 0 and not _TO_NEXT_OBJECT.match(start, end + 1):
        end = start.rfind(b"}", 0, end)
    return end + 1


def _too_deep(where: str) -> UqdetError:
    return UqdetError(f"{where} is nested too deeply to be labels or predictions. Check that it is the right file.")


class _DepthGuard:
    """Counts the brackets outside strings.

    ijson has no limit of its own, and its memory grows with the square of the depth: 100 kB of `[` take over 1 GB.
    """

    def __init__(self, where: str) -> None:
        self._where, self._depth, self._quotes, self._escape = where, 0, 0, b""

    def end_of_last_item(self, start: bytes) -> int:
        """Where the last whole object of a list ends, given the list's start. 0 if it has none."""
        marks, depth = self.feed(start)
        ends = (np.diff(depth, prepend=0) < 0) & (depth == 1)
        if not (ends := ends[marks == ord("}")]).any():
            return 0
        return len(start.rsplit(b"}", int(ends[::-1].argmax()) + 1)[0]) + 1

    def feed(self, chunk: bytes) -> tuple[np.ndarray, np.ndarray]:
        """Returns the chunk's quotes and brackets, and the depth after each."""
        if b"\\" in (chunk := self._escape + chunk):
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if chunk.endswith(b"\\") else b""
        # Most strings hold no bracket, and so leave two quotes that change nothing.
        marks = np.frombuffer(chunk.translate(None, _NOT_STRUCTURE).replace(b'""', b""), np.uint8)
        if not len(marks):
            return marks, marks
        quotes = self._quotes + np.cumsum(marks == ord('"'), dtype=np.int32)
        depth = self._depth + np.cumsum(_STEP[marks] * (quotes & 1 == 0), dtype=np.int32)
        if depth.max() > MAX_STREAMED_DEPTH:
            raise _too_deep(self._where)
        self._depth, self._quotes = int(depth[-1]), int(quotes[-1]) % 2
        return marks, depth
