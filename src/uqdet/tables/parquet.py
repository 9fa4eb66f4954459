"""Parquet files with checksums, so that damage gives a message and not other numbers."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from uqdet.core.errors import UqdetError
from uqdet.core.files import atomic_path

_CHECKSUM = "uqdet.checksum"


class _Checksum:
    """A checksum of the floats, the column names and the metadata.

    Parquet's own cover the pages, but not the footer that names the columns and says how to decode them.
    """

    def __init__(self) -> None:
        self._rows = 0
        self._columns: dict[tuple[str, bool], int] = {}

    def add(self, table: pa.Table) -> None:
        self._rows += len(table)
        for name, column in zip(table.column_names, table.columns, strict=True):
            key = name, pa.types.is_binary(column.type)
            values = column.fill_null(0).to_numpy().tobytes() if pa.types.is_floating(column.type) else b""
            self._columns[key] = zlib.crc32(values, self._columns.get(key, 0))

    def with_metadata(self, text: bytes) -> bytes:
        return b"%08x" % zlib.crc32(text + ascii((self._rows, self._columns)).encode())


class ParquetWriter:
    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer, self._checksum = writer, _Checksum()

    def write(self, table: pa.Table) -> None:
        self._writer.write_table(table)
        self._checksum.add(table)

    def finish(self, key: str, text: str) -> None:
        """Write the file's metadata and its checksum. Call it after the last table."""
        self._writer.add_key_value_metadata({key: text, _CHECKSUM: self._checksum.with_metadata(text.encode())})


@contextmanager
def parquet_writer(path: Path, schema: pa.Schema) -> Iterator[ParquetWriter]:
    with (
        atomic_path(path) as partial,
        pq.ParquetWriter(partial, schema, store_schema=False, write_page_checksum=True) as writer,
    ):
        yield ParquetWriter(writer)


def read_parquet(path: Path, key: str = "") -> tuple[pa.Table, bytes | None]:
    """The table, and its metadata under `key`. Files without checksums are read as they are."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            metadata, table = file.metadata.metadata or {}, file.read()
        table.validate(full=True)
        checksum = _Checksum()
        checksum.add(table)
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(path, error) from None
    text = metadata.get(key.encode())
    # pyarrow adds its schema when a user's script writes the table again, and keeps the checksum of the old one.
    expected = None if b"ARROW:schema" in metadata else metadata.get(_CHECKSUM.encode())
    if text is not None and expected not in (None, checksum.with_metadata(text)):
        raise damaged(path, "it fails its checksum")
    return table, text


def damaged(path: Path, cause: object) -> UqdetError:
    cause = " ".join(str(cause).split())[:160]
    return UqdetError(f"{path} is damaged, or cannot be read as Parquet ({cause}). Copy or write it again.")
