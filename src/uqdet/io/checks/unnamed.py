"""Whose are the labelled frames that no file names? Their objects are missed, so a wrong guess moves the mAP."""

from itertools import combinations

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.io.labels.raw import FRAME_COLUMNS


def share_unnamed(
    frames: pd.DataFrame, named: dict[str, set[str]], complete: set[str]
) -> tuple[dict[str, set[str]], list[str]]:
    """Each role's frames (those it names, and its share of the rest), and remarks. `complete` roles name all theirs."""
    shares = {role: set(images) for role, images in named.items()}
    remarks = []
    for _, part in frames.groupby("part", sort=False):
        free = part[~part["image"].isin(set().union(*named.values()))]
        own = {role: part[part["image"].isin(images)] for role, images in named.items()}
        # A file without any detection may belong to any part.
        own = {role: each for role, each in own.items() if len(each) or not (named[role] or role in complete)}
        if free.empty or own.keys() <= complete:
            continue
        if len(own) == 1:
            role = next(iter(own))
            if named[role] or role == "test":
                shares[role].update(free["image"])
            continue
        given, remark = _by_attribute(free, own, complete)
        remarks.append(remark)
        for role, images in given.items():
            shares[role].update(images)
    return shares, remarks


def _by_attribute(
    free: pd.DataFrame, own: dict[str, pd.DataFrame], complete: set[str]
) -> tuple[dict[str, list[str]], str]:
    attributes = [name for name in free.columns.difference(FRAME_COLUMNS) if _separates(name, own)]
    if "timeofday" in attributes:
        attributes = ["timeofday"]
    # Per attribute and role, the free frames with a value that the role's frames have.
    fits = [
        pd.DataFrame({role: _values(free, name).isin(_values(each, name)) for role, each in own.items()})
        for name in attributes
    ]
    incomplete = [role for role in own if role not in complete]
    if (
        not fits
        or not all(each.equals(fits[0]) for each in fits)
        or ((fits[0].sum(axis=1) > 1) & fits[0][incomplete].any(axis=1)).any()
    ):
        raise UqdetError(
            f"{len(free):,} labelled frames, such as {free['image'].iloc[0]}, are in none of the files, and no frame "
            f"attribute tells whether they belong to {' or '.join(own)}. List each file's frames without detections "
            "(in Scalabel JSON with empty `labels`, in CSV as a row with only `image`), and take frames that no "
            "detector saw out of the labels."
        )
    shares = {role: list(free.loc[fits[0][role], "image"]) for role in incomplete}
    counts = [f"{len(images):,} to {role}" for role, images in shares.items()]
    return shares, (
        f"{len(free):,} labelled frames are in none of the files. By {attributes[0]} they go: "
        f"{', '.join(counts)}; {len(free) - sum(map(len, shares.values())):,} are left out."
    )


def _separates(attribute: str, own: dict[str, pd.DataFrame]) -> bool:
    """Two roles have no value in common. Values must repeat: an id or a time stamp would separate any frames."""
    values = [_values(each, attribute) for each in own.values()]
    repeats = all(0 < each.nunique() <= max(len(each) // 2, 1) for each in values)
    return repeats and any(not first.isin(second).any() for first, second in combinations(values, 2))


def _values(frames: pd.DataFrame, attribute: str) -> pd.Series:
    return frames[attribute].astype("str").fillna("")
