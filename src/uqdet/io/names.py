"""Names of images, which come with or without their folder and extension, and the parts that folders name."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from uqdet.tables.names import loose_steps, steps, suffix_of, video_steps

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test", "pretrain": "pretrain"}
_PARTS |= dict.fromkeys(["val", "valid", "validation"], "val")


def distinct_steps(names: Sequence[str]) -> list[tuple[str, ...]]:
    """As `steps`, but names that differ only in their extension keep it: `a.jpg` and `a.png` are two images."""
    paths = [steps(name) for name in names]
    suffixes: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for name, path in zip(names, paths, strict=True):
        suffixes[path].update(filter(None, [suffix_of(name)]))
    return [
        (*path[:-1], path[-1] + suffix_of(name)) if len(suffixes[path]) > 1 else path
        for name, path in zip(names, paths, strict=True)
    ]


def part_of(path: str) -> str:
    """train, val, test or pretrain, from the innermost step of the path that names exactly one. Otherwise ""."""
    for step in reversed(path.lower().split("/")):
        named = {_PARTS[word] for word in re.findall("[a-z]+", step) if word in _PARTS}
        if len(named) == 1:
            return named.pop()
    return ""


def part_named(folder: str) -> str:
    """train, val or test, if the folder has that very name or a synonym. Otherwise ""."""
    return _PARTS.get(folder.lower(), "").replace("pretrain", "")


def part_within(root: Path, path: str) -> str:
    """As `part_of`. The folder that the user gave counts only if it has a part's very name, as in `100k/val`."""
    return part_of(path) or _PARTS.get(root.stem.lower().rstrip("0123456789"), "")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def short_names(paths: Sequence[tuple[str, ...]]) -> list[str]:
    """The last step of each distinct path, with as many folders as it takes to tell namesakes apart."""
    namesakes = defaultdict(list)
    for path in paths:
        namesakes[path[-1]].append(path)
    depths = {}
    for name, group in namesakes.items():
        depths[name] = next(n for n in range(1, 999) if len({path[-n:] for path in group}) == len(group))
    return ["/".join(path[-depths[path[-1]] :]) for path in paths]


class NameIndex:
    """Finds the known names that another spelling of a name may mean."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_ending: defaultdict[tuple[str, ...], list[tuple[str, tuple[str, ...]]]] = defaultdict(list)
        for name in names:
            path = video_steps(name)
            for ending in set(_endings(name)):
                self._by_ending[ending].append((name, path))

    def find(self, name: str) -> list[str]:
        """The known names that share the longest ending with it.

        Case, leading zeros and the extension only break ties.
        """
        path = video_steps(name)
        known = next(filter(None, map(self._by_ending.get, _endings(name))), [])
        scores = [(shared_folders(path, other), other[-1] == path[-1], other == path) for _, other in known]
        best = max(scores, default=None)
        found = [pair for pair, score in zip(known, scores, strict=True) if score == best]
        exact = {other for each, other in found if suffix_of(each) == suffix_of(name)} if len(found) > 1 else ()
        return [each for each, other in found if other not in exact or suffix_of(each) == suffix_of(name)]


def frames_by_name(names: Iterable[str], short_names: Mapping[str, str]) -> dict[str, list[str]]:
    """From each name to the labelled frames that it may mean. `short_names` is that of the labels."""
    index = NameIndex(short_names)
    exact = {short: image for image, short in short_names.items()} | {image: image for image in short_names}
    found = {name: [exact[name]] if name in exact else index.find(name) for name in names}
    clips = {clip for folder in set(map(folder_of, short_names)) if not part_of(clip := folder.rpartition("/")[2])}
    for name, matches in found.items():
        # A folder that the labels know stands for itself: 0019/0007 is not 0020/0007.
        if name not in exact and clips.intersection(own := steps(name)[-2:-1]):
            found[name] = matches = [match for match in matches if steps(match)[-2:-1] in ((), own)]
        # Of two images with one name, the folder says which is meant: val2017/0001.jpg is the one in val.
        if len(matches) > 1 and (part := part_of(folder_of(name))):
            found[name] = [match for match in matches if part_of(folder_of(match)) == part] or matches
    return found


def _endings(name: str) -> list[tuple[str, ...]]:
    """The keys that a name is indexed by: with its folder, and without.

    Every video may have a frame 0001, and the folder spares a search of them all.
    """
    path = loose_steps(name)
    return [path[-2:], path[-1:]]


def shared_folders(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    """How many folders agree, counted from the innermost."""
    pairs = list(zip(first[-2::-1], second[-2::-1], strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))
