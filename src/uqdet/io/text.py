"""Text, numbers and flags as people and their tools write them."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.io.images.source import Source, read_bytes

_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}
_DIGITS = re.compile(r"\d[\d.,]*\d")
_GROUPED = {".": re.compile(r"[1-9]\d?\.\d{3}(,\d+)?"), ",": re.compile(r"[1-9]\d?,\d{3}(\.\d+)?")}


def read_text(source: Source, name: str) -> str:
    return decode_text(read_bytes(source, name), source.describe(name))


def decode_text(content: bytes, where: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise not_text(where, error) from None


def not_text(where: str, error: UnicodeDecodeError) -> UqdetError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return UqdetError(f"{where}, line {line}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.")


def with_plain_numbers(text: str) -> str:
    """Drop thousands separators, and turn decimal commas into points. For rows of boxes that no commas separate."""
    for mark in _GROUPED:
        if _groups_thousands(mark, text):
            text = re.sub(rf"(?<=\d)[{mark}](?=\d)", "", text)
    return re.sub(r"(?<=\d),(?=\d)", ".", text) if "," in text else text


def _groups_thousands(mark: str, text: str) -> bool:
    """Whether `mark` separates thousands in this text.

    As a decimal mark, it would be in all four numbers of a box, or in a score such as 0.95 or 1.000.
    """
    if not 0 < text.count(mark) < 4 * (text.strip().count("\n") + 1):
        return False
    are_ones = True
    for match in _DIGITS.finditer(text):
        if mark in match[0]:
            if not _GROUPED[mark].fullmatch(match[0]):
                return False
            are_ones &= match[0] == f"1{mark}000"
    return not are_ones or all(each in text for each in _GROUPED)


def number(value: Any, what: str) -> float:
    """A finite number, also from a string."""
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result) or isinstance(value, bool):
        raise ValueError(f"{what} is {'missing' if value is None else repr(value)[:40]}; it must be a finite number")
    return result


def numbers(values: object, count: int, what: str) -> list[float]:
    if not isinstance(values, list) or len(values) != count:
        raise ValueError(f"{what} is {'missing' if values is None else repr(values)[:60]}; it must be {count} numbers")
    if set(map(type, values)) <= {float} and math.isfinite(sum(values)):
        return values
    return [number(value, f"a value of {what}") for value in values]


def track_of(value: object) -> float:
    """A track's id, also from a string. NaN for none, for -1, and for an id that is no whole number."""
    text = str(value).removesuffix(".0")
    return float(text) if text.isascii() and text.isdecimal() and len(text) < 16 else math.nan


def flag(value: object, what: str) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    text = str(value).strip().lower()
    if text and text not in _FLAGS:
        raise ValueError(f"{what} is {value!r:.40}; it must be true or false")
    return _FLAGS.get(text)


def mapping(value: object, what: str) -> dict[str, Any]:
    """Check that a JSON value is an object. Null counts as empty. Raises ValueError."""
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"{what} is {value!r:.40}; it must be an object in braces")
    return value or {}


def sequence(value: object, what: str) -> list[Any]:
    """Check that a JSON value is a list. Null counts as empty. Raises ValueError."""
    if value is not None and not isinstance(value, list):
        raise ValueError(f"{what} is {value!r:.40}; it must be a list")
    return value or []


@contextmanager
def at(place: str) -> Iterator[None]:
    """Turn a ValueError in the block into an error that says where the bad value is."""
    try:
        yield
    except ValueError as error:
        raise UqdetError(f"{place}: {error}. Correct or remove it.") from None


@contextmanager
def under_key(key: str, kind: type[UqdetError] = UqdetError) -> Iterator[None]:
    """Say which key of params.yaml led to bad input."""
    try:
        yield
    except UqdetError as error:
        raise kind(f"{key}: {error}") from None
