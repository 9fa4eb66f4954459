"""The splits. Each depends on names and the seed, never on the order of files."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from uqdet.core.labels import Labels
from uqdet.core.seeds import shuffled

SPLITS = ("train", "val", "test", "shifted", "known_train", "known_val", "known_test", "novel")


def make_splits(
    labels: Labels,
    *,
    attribute: str | None = "timeofday",
    values: Collection[str] = ("night",),
    withheld: Collection[str] = ("bus", "truck"),
    seed: int = 0,
    max_train_frames: int | None = None,
    held_out: float = 0.2,
) -> dict[str, Labels]:
    """The eight SPLITS and `pretrain`, each sorted by name. `val` and `known_val` get the column `half`."""
    frames = labels.frames.sort_values("image", ignore_index=True)
    labels = replace(labels, frames=frames, boxes=labels.boxes.sort_values("image", kind="stable", ignore_index=True))
    names = frames["image"]
    is_pretrain = frames["part"] == "pretrain"
    is_shifted = _is_shifted(frames, attribute, values) & ~is_pretrain
    train, held = _train_and_held_out(frames[~is_pretrain & ~is_shifted], held_out, seed)
    train = shuffled(train, seed, "train")[:max_train_frames]
    with_novel = set(labels.boxes.loc[labels.boxes["label"].isin(list(withheld)), "image"])

    members = {"train": train, "shifted": names[is_shifted], "pretrain": names[is_pretrain]}
    members["val"], members["test"] = _halves(held, seed, "val")
    members["known_train"] = [name for name in train if name not in with_novel]
    members["known_val"], members["known_test"] = _halves([n for n in held if n not in with_novel], seed, "val")
    members["novel"] = [name for name in (*train, *held) if name in with_novel]

    splits = {split: labels.select(members[split]) for split in (*SPLITS, "pretrain")}
    return splits | {split: _with_half(splits[split], seed) for split in ("val", "known_val")}


def _is_shifted(frames: pd.DataFrame, attribute: str | None, values: Collection[str]) -> pd.Series:
    if "source" in frames and (frames["source"] == "shifted").any():
        return frames["source"] == "shifted"
    column = (attribute or "").lower()
    if column not in frames:
        return pd.Series(False, index=frames.index)
    return frames[column].astype("str").str.lower().isin([value.lower() for value in values])


def _train_and_held_out(frames: pd.DataFrame, share: float, seed: int) -> tuple[list[str], list[str]]:
    """The data set's own parts where it has them, or else a seeded share of all frames."""
    is_val = frames["part"] == "val"
    if is_val.any() and not is_val.all():
        return list(frames.loc[~is_val, "image"]), list(frames.loc[is_val, "image"])
    order = shuffled(frames["image"], seed, "held out")
    count = round(share * len(order))
    return order[count:], order[:count]


def _halves(names: Sequence[str], *seed: object) -> tuple[list[str], list[str]]:
    """The odd frame goes to the first."""
    order = shuffled(names, *seed)
    middle = (len(order) + 1) // 2
    return order[:middle], order[middle:]


def _with_half(labels: Labels, seed: int) -> Labels:
    fit, _ = _halves(list(labels.frames["image"]), seed, "half")
    half = pd.array(np.where(labels.frames["image"].isin(fit), "fit", "cal"), dtype="str")
    return replace(labels, frames=labels.frames.assign(half=half))
