"""Seeded damage to a file: to its bytes, to one word of its text, or to one value of its structure."""

import gzip
import io
import json
import re
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
from ruamel.yaml import YAML

HUGE = 10**400
VALUES = [
    *(None, True, 0, -1, 1, 0.5, 1e-300, 1e308, 2**31, 2**63, HUGE, float("nan"), float("inf")),
    *("", " ", "x", "1", "²", "\ud800", "\0", "a\nb", "猫", "9" * 5000, [], {}, [[]], [None], [1], ["x"], {"x": 1}),
]
WORDS = [
    *("", " ", "x", "0", "-1", "1", "0.5", "1e-300", "1e308", "1e999", "nan", "inf", "²", "猫", "\udce9", "a\nb"),
    *(str(2**31), str(2**63), str(HUGE), "9" * 5000, "[]", "{}", "null", "[", '"', "%s{0}", "*", "=", "0x0", "1x1"),
]


def damaged(content, suffix, rng):
    """The damaged content, and what was done."""
    edit = {
        ".json": _json,
        ".yaml": _yaml,
        ".parquet": _parquet,
        ".safetensors": _safetensors,
        ".zip": _zip,
        ".gz": _gzip,
        **dict.fromkeys([".csv", ".txt", ".xml", ".lock"], _word),
    }.get(suffix, _bytes)
    return (edit if rng.random() < 0.8 else _bytes)(content, rng)


def _bytes(content, rng):
    at = rng.randrange(min(len(content), rng.choice([200, len(content)])) or 1)
    start, rest = content[:at], content[at:]
    edits = {
        "cut": start,
        "a byte changed": start + rng.randbytes(1) + rest[1:],
        "bytes zeroed": start + bytes(16) + rest[16:],
        "bytes lost": start + rest[7:],
        "written twice": start + content,
    }
    how = rng.choice(list(edits))
    return edits[how], f"{how} at {at}"


def _word(content, rng):
    text = content.decode()
    words = list(re.finditer(r"[\w.+-]+|\Z", text))
    old, new = rng.choice(words[: rng.choice([30, len(words)])]), rng.choice(WORDS)
    text = text[: old.start()] + new + text[old.end() :]
    return text.encode(errors="surrogateescape"), f"{old[0]!r} at {old.start()} became {new!a:.30}"


def _value(value, rng, path=""):
    """Go down some levels, and replace or remove what is there."""
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.07:
            del value[key]
            return value, f"{path}/{key} removed"
        value[key], how = _value(value[key], rng, f"{path}/{key}")
        return value, how
    return (new := rng.choice(VALUES)), f"{path} became {new!a:.30}"


def _json(content, rng):
    value, how = _value(json.loads(content), rng)
    return json.dumps(value).encode(), how


def _yaml(content, rng):
    value, how = _value(json.loads(json.dumps(YAML(typ="safe").load(content))), rng)
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.dump(value, text := io.BytesIO())
    return text.getvalue(), how


def _parquet(content, rng):
    """As a user's script writes it again."""
    file = pq.ParquetFile(io.BytesIO(content))
    table, metadata = file.read(), dict(file.metadata.metadata)
    if rng.random() < 0.5:
        metadata[b"uqdet.predictions"], how = _json(metadata[b"uqdet.predictions"], rng)
    else:
        name, new = rng.choice(table.column_names), rng.choice([None, "x", -1, 1e308, float("nan"), True, [1.0]])
        table, how = table.drop_columns(name).append_column(name, pa.array([new] * len(table))), f"{name} all {new}"
    pq.write_table(table.replace_schema_metadata(metadata), written := io.BytesIO())
    return written.getvalue(), how


def _safetensors(content, rng):
    end = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:end])
    key = rng.choice(sorted(header["__metadata__"]))
    description, how = _json(header["__metadata__"][key], rng)
    header["__metadata__"][key] = description.decode()
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + content[end:], how


def _zip(content, rng):
    """Most of a zip's structure is at its end."""
    if not zipfile.is_zipfile(io.BytesIO(content)) or rng.random() < 0.3:
        return _bytes(content, rng)
    at = len(content) - 1 - rng.randrange(min(len(content), 200))
    return content[:at] + rng.randbytes(1) + content[at + 1 :], f"a byte changed at {at}"


def _gzip(content, rng):
    inner, how = _bytes(gzip.decompress(content), rng)
    return gzip.compress(inner), f"within it, {how}"
