"""Names and ids of images and classes, and fast operations on columns of them."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm")
_MAX_NAME = 4096
"""The longest path, and below the 4,300 digits that `int` takes."""


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def steps(name: str) -> tuple[str, ...]:
    """Split a path into its folders and its name, without an image's extension.

    Either kind of slash separates: `./a/b.JPG` gives ("a", "b").
    """
    name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/")  # macOS stores accents decomposed
    if is_image(name):
        name = name.rpartition(".")[0]
    if "/" not in name:
        return (name,)
    return tuple(step for step in name.split("/") if step not in ("", ".", "..")) or (name.replace("/", "_"),)


def video_steps(name: str) -> tuple[str, ...]:
    """As `steps`, less the folder `img1` in which each video of MOTChallenge keeps its frames."""
    path = steps(name)
    return (*path[:-2], path[-1]) if path[-2:-1] == ("img1",) and len(path) > 2 else path


def loose_steps(name: str) -> tuple[str, ...]:
    """As `video_steps`, with the last one the same for `007` and `7`, and for `IMG` and `img`."""
    *folders, last = video_steps(name)
    return (*folders, last.lstrip("0") if last.isdigit() else last.casefold())


def suffix_of(name: str) -> str:
    """An image's extension with its dot, in lower case. "" if the name has none."""
    return f".{name.strip().rpartition('.')[2].lower()}" if is_image(name.strip()) else ""


def respelled(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each name to the `known` one that differs only in leading folders or the extension, or else to itself."""
    spelled, others = {name: name for name in names}, set(known)
    unknown, namesakes = sorted(spelled.keys() - others), defaultdict(list)
    for other in sorted(others - spelled.keys()) if unknown else ():
        namesakes[loose_steps(other)[-1]].append((other, loose_steps(other)))
    for name in unknown:
        path = loose_steps(name)
        found = [other for other, own in namesakes[path[-1]] if own[-len(path) :] == path[-len(own) :]]
        found = [other for other in found if len({suffix_of(name), suffix_of(other)} - {""}) < 2]
        if len(found) > 1:
            raise UqdetError(f"the image {name} may be {found[0]} or {found[1]}. Name it with its folder.")
        spelled[name] = found[0] if found else name
    return spelled


def is_number(name: str) -> bool:
    """Whether it is written as an integer would be, unlike "007"."""
    return name.isdecimal() and str(int(name)) == name


def identifier(value: object, what: str) -> str:
    """A name or an id as text, so that 7, 7.0 and "7" are the same."""
    if type(value) is int and abs(value) < 2**63:  # by far the commonest, and there are millions
        return str(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"{what} is {'missing' if value is None else repr(value)[:40]}; it must be a name or an id")
    text = str(value).strip()
    if not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
        raise ValueError(f"{what} is {text!a:.40}, which is not valid Unicode")
    if len(text) > _MAX_NAME:
        raise ValueError(f"{what} has {len(text):,} characters; it must be a name or an id")
    return text


def id_of(value: object, what: str = "an id") -> str:
    """An id as the text that tables are keyed by, which is the same for 7, "7" and "007"."""
    text = identifier(value, what)
    return text if type(value) is int else text.lstrip("0") or "0" if text.isdigit() else text


def as_text(values: Iterable[str | None]) -> pd.api.extensions.ExtensionArray:
    """A column of text in which None is missing. Under pandas 2, the type "str" would make it the text "None"."""
    return pd.Series([*values, ""]).array[:-1]


def renamed(column: pd.Series, names: Mapping[str, str | None]) -> pd.Series:
    """`column.map(names)` as text."""
    codes, distinct = pd.factorize(column)
    new = as_text(names.get(name) for name in distinct.tolist())
    return pd.Series(new.take(codes, allow_fill=True), column.index)


def is_among(column: pd.Series | pd.Index, names: Iterable[str]) -> np.ndarray:
    """Whether each entry of the column is one of the names. It is a faster `column.isin(names)`."""
    wanted = pd.Index(names if isinstance(names, pd.Index | pd.Series) else list(names), dtype="str")
    return positions(column, wanted.unique()) >= 0


def positions(column: pd.Series | pd.Index, known: pd.Series | pd.Index) -> np.ndarray:
    """Each name's place among the distinct `known` ones, or -1."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return pd.Index(known).get_indexer(distinct)[codes]
