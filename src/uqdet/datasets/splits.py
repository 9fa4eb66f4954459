"""The splits. Each depends on the frames' short names, their sequences and the seed, never on the order of files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.core.seeds import shuffled
from uqdet.io.images.files import ImageFiles
from uqdet.io.labels.classes import meaning
from uqdet.io.labels.geometry import within_frames
from uqdet.io.labels.raw import FRAME_COLUMNS, Tally, attribute_column
from uqdet.io.labels.read import leak_remarks, to_labels
from uqdet.io.labels.scan import open_labels, scan
from uqdet.stats.sequences import Sequences
from uqdet.stats.splitting import take_about
from uqdet.tables.labels import Labels

SPLITS = ("train", "val", "test", "shifted", "known_train", "known_val", "known_test", "novel")
_THESIS_RULE = ("timeofday", ("night",))


def without_unused_part(labels: Labels, tally: Tally) -> Labels:
    """Leave out a data set's own test part, unless it has no val part."""
    is_unused = (labels.frames["part"] == "test") & (labels.frames["part"] == "val").any()
    tally.add("frames", "left out, the test part is not used", is_unused.sum())
    return labels.select(labels.frames.loc[~is_unused, "image"])


def make_splits(
    labels: Labels,
    *,
    attribute: str | None = "timeofday",
    values: Collection[str] = ("night",),
    withheld: Collection[str] = ("bus", "truck"),
    seed: int = 0,
    max_train_frames: int | None = None,
    held_out: float = 0.2,
    sequences: Sequences | None = None,
) -> dict[str, Labels]:
    """The eight SPLITS and `pretrain`, each sorted by name. `val` and `known_val` get the column `half`.

    With a second data set, that is `shifted`, and the frames that the attribute picks are in no split.
    Random divisions keep the `sequences` whole, except those of BDD100K, which are the thesis's.
    """
    if sequences is None or labels.kind != "custom":
        sequences = Sequences()
    frames = labels.frames.sort_values("image", ignore_index=True)
    labels = replace(labels, frames=frames, boxes=labels.boxes.sort_values("image", kind="stable", ignore_index=True))
    is_second = is_second_data_set(frames)
    pretrain = frames[~is_second & (frames["part"] == "pretrain")]
    main = frames[~is_second].drop(pretrain.index)
    is_picked = has_value(main, attribute, values)

    all_train, held = _train_and_held_out(labels, sequences, main, ~is_picked, held_out, seed)
    train = shuffled(all_train, seed, "train", drawn_by=labels.short_names)[:max_train_frames]
    if labels.kind == "full" and len(train) < len(all_train):
        labels = replace(labels, kind="sample")
    _require_exact_names(withheld, labels.classes)
    with_novel = set(labels.boxes.loc[labels.boxes["label"].isin(list(withheld)), "image"].unique())

    members = {"train": train, "pretrain": list(pretrain["image"])}
    members["shifted"] = list(frames.loc[is_second, "image"] if is_second.any() else main.loc[is_picked, "image"])
    members["val"], members["test"] = _halves(labels, sequences, held, seed, "val")
    members["known_train"] = [name for name in train if name not in with_novel]
    known_held = [name for name in held if name not in with_novel]
    members["known_val"], members["known_test"] = _halves(labels, sequences, known_held, seed, "val")
    members["novel"] = [name for name in (*train, *held) if name in with_novel]

    splits = {split: _own_columns(labels.select(members[split])) for split in (*SPLITS, "pretrain")}
    return splits | {split: _with_half(splits[split], sequences, seed) for split in ("val", "known_val")}


def _require_exact_names(withheld: Collection[str], classes: Collection[str]) -> None:
    """Refuse a synonym of a class. Training and the analyses compare names exactly, so it would withhold nothing."""
    for name in withheld:
        meant = [own for own in classes if meaning(own) == meaning(name)]
        if meant and name not in classes:
            raise UqdetError(f"novelty.withheld: write {name} as {meant[0]}, which is its name in data.classes.")


def review_shift(labels: Labels, attribute: str | None, values: Collection[str]) -> list[str]:
    """Check the rule for `shifted` against the data, and return remarks. A rule that picks nothing is refused.

    The thesis's rule is the default, so data that it does not fit only gets a remark.
    """
    if attribute is None or not values:
        return []
    is_second = is_second_data_set(labels.frames)
    frames = labels.frames[~is_second]
    column, picked = attribute_column(attribute), int(has_value(frames, attribute, values).sum())
    if picked and is_second.any():
        return [
            f"{picked:,} frames whose {attribute} is {' or '.join(values)} are in no split, as the second data set is "
            "the shifted one. Set data.shifted.attribute to null to use them."
        ]
    if picked:
        missing = int(frames[column].isna().sum())
        return [f"{missing:,} frames have no {attribute}, and count as not shifted."] if missing else []
    if column in frames and frames[column].notna().any():
        present = ", ".join(sorted(frames[column].dropna().unique())[:12])
        key, problem = "values", f"no frame's {attribute} is {' or '.join(values)} (there are: {present})"
    else:
        present = ", ".join(name for name in frames if name not in FRAME_COLUMNS) or "none"
        key, problem = "attribute", f"no frame has the attribute {attribute} (there are: {present})"
    if (attribute, tuple(values)) != _THESIS_RULE:
        raise UqdetError(f"data.shifted.{key}: {problem}. Correct it, or set the attribute to null for no shift.")
    return [] if is_second.any() else [f"The split shifted is empty: {problem}."]


def is_second_data_set(frames: pd.DataFrame) -> pd.Series:
    return frames["source"] == "shifted" if "source" in frames else pd.Series(False, index=frames.index)


def has_value(frames: pd.DataFrame, attribute: str | None, values: Collection[str]) -> pd.Series:
    column = attribute_column(attribute or "")
    if column not in frames:
        return pd.Series(False, index=frames.index)
    return frames[column].notna() & frames[column].astype("str").str.lower().isin([value.lower() for value in values])


def _train_and_held_out(
    labels: Labels, sequences: Sequences, frames: pd.DataFrame, usable: pd.Series, share: float, seed: int
) -> tuple[list[str], list[str]]:
    """The data set's own parts where it has them, or else a seeded share. BDD100K's parts are never redrawn."""
    parts = frames["part"]
    is_held = parts == ("val" if (parts == "val").any() else "test")
    if (is_held.any() and not is_held.all()) or (labels.kind != "custom" and (parts != "").any()):
        is_train = ~parts.isin(["val", "test"])
        return list(frames.loc[usable & is_train, "image"]), list(frames.loc[usable & is_held, "image"])
    names = list(frames.loc[usable, "image"])
    held, rest = _divide(labels, sequences, names, round(share * len(names)), seed, "held out")
    near = set(sequences.near(names, held))
    return [name for name in rest if name not in near], held


def _halves(labels: Labels, sequences: Sequences, names: Sequence[str], *seed: object) -> tuple[list[str], list[str]]:
    """Halve the frames at random. If their number is odd, the first half is the larger."""
    return _divide(labels, sequences, names, (len(names) + 1) // 2, *seed)


def _divide(
    labels: Labels, sequences: Sequences, names: Sequence[str], count: int, *seed: object
) -> tuple[list[str], list[str]]:
    """About `count` frames in whole sequences, and the rest."""
    units = sequences.unit_names(names, labels.short_names)
    order = shuffled(units, *seed, drawn_by=units)
    taken = dict.fromkeys(take_about(units, order, count))
    return list(taken), [image for image in order if image not in taken]


def _own_columns(labels: Labels) -> Labels:
    """Drop the attributes that only other frames have, so that adding a second data set changes no training file."""
    unused = [name for name in labels.frames if name not in FRAME_COLUMNS and labels.frames[name].isna().all()]
    if "short_name" in labels.frames and labels.frames["short_name"].equals(labels.frames["image"]):
        unused.append("short_name")
    return replace(labels, frames=labels.frames.drop(columns=unused))


def _with_half(labels: Labels, sequences: Sequences, seed: int) -> Labels:
    fit, _ = _halves(labels, sequences, list(labels.frames["image"]), seed, "half")
    half = pd.array(np.where(labels.frames["image"].isin(fit), "fit", "cal"), dtype="str")
    return replace(labels, frames=labels.frames.assign(half=half))


def boxes_per_class(labels: Labels) -> dict[str, int]:
    """Count each class's boxes, without crowds and ignore regions."""
    counts = labels.boxes.loc[~labels.boxes["ignore"], "label"].value_counts()
    return {name: int(counts.get(name, 0)) for name in labels.classes}


def frames_beside_training(splits: Mapping[str, Labels], sequences: Sequences) -> int:
    """How many test frames have near copies in `train`: frames of their sequence, or next to them in a long one."""
    train, test = (splits[name].frames["image"].tolist() for name in ("train", "test"))
    if sequences.names is not None and sequences.in_blocks(train + test):
        unshifted = sequences.names.index.difference(pd.Index(splits["shifted"].frames["image"]))
        return len(set(sequences.near(unshifted, train)).intersection(test))
    return int(sequences.shared(test, sequences, train).sum())


def split_table(splits: Mapping[str, Labels], beside_training: int = 0) -> pd.DataFrame:
    """A tidy table of each split's `frames` and `boxes`, its `boxes` by class, and any `frames_beside_training`."""
    rows = []
    for split, labels in splits.items():
        boxes = boxes_per_class(labels)
        totals = [("frames", None, len(labels.frames)), ("boxes", None, sum(boxes.values()))]
        if split == "test" and beside_training:
            totals.append(("frames_beside_training", None, beside_training))
        counts = [*totals, *(("boxes", name, count) for name, count in boxes.items())]
        rows += [(None, split, *count, None, None, labels.kind) for count in counts]
    return pd.DataFrame(rows, columns=["variant", "split", "metric", "group", "value", "low", "high", "data"])


def count_labels(path: Path) -> tuple[dict[str, Any], list[str]]:
    """Count `frames`, `splits` and `boxes` under the default rules, with remarks on what was left out or changed."""
    source = open_labels(path)
    images = ImageFiles(source)
    raw = scan(source, images if images.names else (1.0, 1.0))  # counting YOLO's boxes takes no real size
    labels = within_frames(
        without_unused_part(to_labels(raw, None, {}, path), raw.tally), raw.tally, clip=False, overhang=raw.overhang
    )
    splits = make_splits(labels, withheld=[name for name in labels.classes if meaning(name) in ("bus", "truck")])
    counts = {
        "frames": len(labels.frames),
        "splits": {name: len(splits[name].frames) for name in SPLITS},
        "boxes": boxes_per_class(labels),
    }
    return counts, [*map(str, raw.tally.entries), *leak_remarks(raw), *review_shift(labels, "timeofday", ("night",))]
