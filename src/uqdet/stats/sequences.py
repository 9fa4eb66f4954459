"""Which frames belong to one video. Those are not independent evidence, so they are resampled and split together.

Names only suggest sequences: `IMG_0001` may be a photo or a video's frame. The data decide, in `stats/dependence.py`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from os.path import commonprefix
from string import digits

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.stats.dependence import group_means, groups_differ, neighbours_alike

MIN_SEQUENCES = 3
"""Fewer say nothing about other videos, and are cut into blocks of frames."""
FEW_SEQUENCES = 10
_STRAY_SHARE = 0.02
"""So few frames beside one or two long videos are no sample of other videos."""
_MOST_BLOCKS = 10
_SHORTEST_BLOCK = 10
_FARTHEST_COPY = 30
"""Frames, which is a second of most videos. In short videos it is a quarter of a block."""
_NUMBER = re.compile(r"[0-9]+")
_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9/]*$)")
_NUMBERS_OF_FILE = re.compile(r"[0-9]+(?:\.[0-9]+)?(?=[^/]*$)")
_LABEL_STUDIO = re.compile(r"(?<![^/])[0-9a-f]{8}(?:-|__)(?=[^/]+$)")
"""Label Studio puts a hash of its own before each file's name."""
_PART = re.compile(r"(?<![^/])(?:train(?:ing)?|val(?:id|idation)?|test(?:ing)?)(?:20[0-9]{2})?/", re.IGNORECASE)
_ROBOFLOW = re.compile(r"([^/]+)\.rf\.[0-9A-Za-z]+(?:\.\w+)?$")
"""Roboflow adds a hash to each copy of an image, and deals one video's frames to several folders."""
_NOT_ATTRIBUTES = ["image", "short_name", "width", "height", "source", "file", "checksum", "half"]

Signals = Callable[[], np.ndarray]
"""Gives `(frames, signals)` numbers that near copies would share, with NaN where a frame has none."""


@dataclass(frozen=True, eq=False)
class Sequences:
    """The sequences of a data set. The methods take any of its frames, and give an entry for each."""

    names: pd.Series | None = None
    """The name of each frame's sequence, indexed by `image`. None if the frames are independent."""
    basis: str = ""
    """How they were found, such as "by folder"."""

    @property
    def independent(self) -> bool:
        return self.names is None

    def numbers(self, images: Iterable[str]) -> np.ndarray:
        """Each frame's sequence, from 0. Independent frames are all in sequence 0."""
        wanted = _index(images)
        return np.zeros(len(wanted), int) if self.names is None else pd.factorize(self.names.loc[wanted])[0]

    def units(self, images: Iterable[str]) -> np.ndarray:
        """Number each frame's unit of resampling from 0: its sequence, its block of frames, or the frame itself."""
        wanted = _index(images)
        if self.independent:
            return np.arange(len(wanted))
        if not self.in_blocks(wanted):
            return self.numbers(wanted)
        sequence, place = self.places(wanted)
        length = np.bincount(sequence)[sequence]
        in_all = np.clip(len(wanted) // _SHORTEST_BLOCK, MIN_SEQUENCES, _MOST_BLOCKS)
        blocks = np.rint(in_all * length / len(wanted)).clip(min=1).astype(int)
        return pd.factorize(sequence * _MOST_BLOCKS + place * blocks // length)[0]

    def in_blocks(self, images: Iterable[str]) -> bool:
        """Whether these frames are so few sequences that their units are blocks of consecutive frames."""
        return not self.independent and 0 < self.count_without_strays(images) < MIN_SEQUENCES

    def count_without_strays(self, images: Iterable[str]) -> int:
        """As `count`, but 1 or 2 where so many sequences hold nearly all of the frames."""
        lengths = np.sort(np.bincount(self.numbers(images)))[::-1]
        enough = (count for count in range(1, MIN_SEQUENCES) if lengths[count:].sum() < _STRAY_SHARE * lengths.sum())
        return next(enough, len(lengths))

    def count(self, images: Iterable[str]) -> int:
        return int(self.numbers(images).max(initial=-1)) + 1

    def near(self, images: Iterable[str], chosen: Iterable[str]) -> list[str]:
        """The other frames that come just before or after a chosen one in its sequence, and so are near copies."""
        wanted = _index(images)
        if not self.in_blocks(wanted):
            return []
        sequence, place = self.places(wanted)
        reach = min(_FARTHEST_COPY, len(wanted) // (4 * (int(self.units(wanted).max()) + 1)))
        position, is_chosen = sequence * (len(wanted) + reach) + place, wanted.isin(list(chosen))
        around = position[is_chosen, None] + np.arange(-reach, reach + 1)
        return list(wanted[np.isin(position, around) & ~is_chosen])

    def shared(self, images: Iterable[str], other: "Sequences", others: Iterable[str]) -> np.ndarray:
        """Whether each frame's sequence also has a frame among `others`, whose sequences are `other`."""
        wanted = _index(images)
        if self.names is None or other.names is None:
            return np.zeros(len(wanted), bool)
        return self.names.loc[wanted].isin(other.names.loc[_index(others)].unique()).to_numpy(bool)

    def unit_names(self, images: Iterable[str], short_names: Mapping[str, str] | None = None) -> dict[str, str]:
        """From each frame to the name that its unit is drawn by: the first of its frames' short names."""
        own = {image: image if short_names is None else short_names[image] for image in images}
        if self.independent:
            return own
        first: dict[int, str] = {}
        units = self.units(own).tolist()
        for unit, name in zip(units, own.values(), strict=True):
            first[unit] = min(name, first.get(unit, name))
        return {image: first[unit] for image, unit in zip(own, units, strict=True)}

    def describe(self, images: Iterable[str]) -> str:
        """One line on what was found, and on what figures from these frames describe. "" for independent frames."""
        wanted = _index(images)
        if self.independent or wanted.empty:
            return ""
        count = self.count(wanted)
        found = f"{len(wanted):,} frames are {count:,} sequence{'' if count == 1 else 's'}, {self.basis}."
        if self.in_blocks(wanted):
            alone = "this sequence alone" if count == 1 else "these sequences alone"
            blocks = self.units(wanted).max() + 1
            return f"{found} They are resampled and split in {blocks} blocks, so the figures describe {alone}."
        few = " The intervals are about other sequences like these, and only more sequences narrow them."
        return f"{found} Each is resampled and split as a whole.{few if count < FEW_SEQUENCES else ''}"

    def places(self, images: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's sequence, and its place there in natural order."""
        sequence, order = self.numbers(images), natural_order(_sources(images))
        place = np.empty(len(images), int)
        place[order] = pd.Series(order).groupby(sequence[order]).cumcount()
        return sequence, place


def natural_order(names: Iterable[str]) -> np.ndarray:
    """The indices that sort the names with `2` before `10`."""
    keys = [(_NUMBER.sub(lambda number: number[0].zfill(24), name), name) for name in names]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), int)


def rule_for_other_data(frames: pd.DataFrame, rule: str) -> str:
    """The rule, or `auto` if it names an attribute or a pattern that these frames of another data set lack."""
    try:
        find_sequences(frames, rule)
    except UqdetError:
        return "auto"
    return rule


def find_sequences(frames: pd.DataFrame, rule: str = "auto", signals: Signals | None = None) -> Sequences:
    """The sequences of a table with the column `image`, and perhaps `sequence` and attributes.

    `rule` is `auto`, `none`, `folder`, an attribute, or a regular expression whose first group, or else whole match,
    names a frame's sequence. `auto` takes the column `sequence`, or else a grouping of names that `signals` confirm.
    """
    images = frames["image"].tolist()
    if rule == "none" or not images:
        return Sequences()
    if rule == "folder":
        return _sequences(images, _folders(images), "by folder")
    if rule in frames:
        return _sequences(images, _attribute(frames[rule]), f"by their {rule}")
    if rule != "auto":
        return _sequences(images, _matches(frames, rule), f"by the pattern {rule}")
    if "sequence" in frames and any(stated := _attribute(frames["sequence"])):
        return _sequences(images, stated, "as the labels state")
    return Sequences() if signals is None else _from_names(images, signals)


def _from_names(images: list[str], signals: Signals) -> Sequences:
    """Find sequences in the frames' names, and keep the first grouping that the signals confirm."""
    sources = _sources(images)
    order = natural_order(sources)
    values = signals()[order]

    def numbered(names: list[str]) -> np.ndarray:
        return pd.factorize(np.array(names, object)[order])[0]

    # A number in an ending that all names share, such as `_cam0`, counts no frames.
    ending = len(commonprefix([name[::-1] for name in sources]).rstrip(digits))  # noqa: RUF071
    clips, folders = [_LAST_NUMBER.sub("#", name[: len(name) - ending]) for name in sources], _folders(sources)
    series = [_NUMBERS_OF_FILE.sub("#", name) for name in sources]
    clip, one_series = numbered(clips), numbered(series)
    # Hashes share a stem now and then by accident, and their order means nothing.
    if clip.max() < 0.9 * len(images) and (neighbours_alike(values, clip) or groups_differ(values, clip)):
        # A time stamp's last number only counts within a second or a minute, and the next one goes on from there.
        are_pieces = neighbours_alike(group_means(values, clip), one_series[np.unique(clip, return_index=True)[1]])
        return _sequences(images, series if are_pieces else clips, "by their names")
    if one_series.max() < min(clip.max(), 0.1 * len(images)) and neighbours_alike(values, one_series):
        return _sequences(images, series, "by their names")
    if groups_differ(values, numbered(folders)):
        return _sequences(images, folders, "by folder")
    return _sequences(images, sources, "as copies of one image")


def _sequences(images: list[str], names: Iterable[str | None], basis: str) -> Sequences:
    """Build Sequences from each frame's sequence name. A frame without one is a sequence by itself."""
    own = [f"/{image}" if name is None else name for image, name in zip(images, names, strict=True)]
    return Sequences() if len(set(own)) == len(own) else Sequences(pd.Series(own, _index(images)), basis)


def _sources(images: Iterable[str]) -> list[str]:
    """The names that the images had before an export, or before they were dealt into the folders of parts."""
    names = [found[1] if ".rf." in name and (found := _ROBOFLOW.search(name)) else name for name in images]
    for added in (_LABEL_STUDIO, _PART):
        # Where names then clash, it was what told two videos apart.
        bare = [added.sub("", name) for name in names]
        if len(set(bare)) == len(set(names)):
            names = bare
    return names


def _folders(images: list[str]) -> list[str]:
    return [image.rpartition("/")[0] or "." for image in images]


def _attribute(column: pd.Series) -> list[str | None]:
    return [str(value) or None if known else None for value, known in zip(column, column.notna(), strict=True)]


def _matches(frames: pd.DataFrame, rule: str) -> list[str | None]:
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise UqdetError(f"sequences: {rule} is no regular expression ({error}). Write one such as '(.+)_'.") from None
    names = [found[min(pattern.groups, 1)] if (found := pattern.search(name)) else None for name in frames["image"]]
    # A plain word that happens to be in the names is far more likely a misspelt attribute.
    if not any(names) or rule.isidentifier():
        attributes = ", ".join(frames.columns.difference(_NOT_ATTRIBUTES)) or "none"
        raise UqdetError(
            f"sequences: {rule} is no attribute of the frames (there are: {attributes}), and no pattern for names such "
            f"as {frames['image'].iloc[0]}. Give auto, none, folder, an attribute, or a pattern such as '(.+)_'."
        )
    return names


def _index(images: Iterable[str]) -> pd.Index:
    return pd.Index(images if isinstance(images, pd.Index | pd.Series) else list(images), dtype="str")
