"""Which labelled frames count for each file. Their objects are missed, so a wrong guess moves the mAP."""

from dataclasses import replace
from itertools import combinations

import pandas as pd

from uqdet.core.errors import UqdetError
from uqdet.io.checks.images import with_sizes_of
from uqdet.io.labels.raw import FRAME_COLUMNS
from uqdet.io.results.options import Part
from uqdet.io.results.raw import RawDetections
from uqdet.tables.labels import Labels
from uqdet.tables.names import is_among

_TRAINED = ("train", "pretrain")


def on_labelled_frames(raw: RawDetections, labels: Labels) -> RawDetections:
    """Add every labelled frame of the parts that the results touch, unless they list every frame that was seen."""
    if raw.origin.listing == "every":
        return raw
    labelled = labels.frames
    is_named = is_among(labelled["image"], raw.frames["image"])
    in_play = labelled["part"].isin(labelled.loc[is_named, "part"].unique()) | raw.frames.empty
    if unnamed := (in_play & ~is_named).sum():
        raw = raw.remarking(
            f"{unnamed:,} of {in_play.sum():,} labelled frames are not in it; their objects are missed."
        )
    if not in_play.all():
        raw = raw.remarking(f"{(~in_play).sum():,} labelled frames are left out, in parts that it has no frame of.")
    frames = raw.frames.set_index("image").reindex(labelled.loc[in_play, "image"]).reset_index()
    return replace(raw, frames=with_sizes_of(labels, frames, raw.where)).with_origin(listing="every")


def in_one_part(
    results: list[RawDetections], labels: Labels, part: Part | None
) -> tuple[list[RawDetections], Labels, list[str]]:
    """Keep the stated part. By default, leave out training frames beside held-out ones, as they flatter a detector."""
    if part == "all":
        return results, labels, []
    parts = labels.frames["part"]
    # A study's splits are settled, and have the checksums of their images.
    if part is None and (parts.nunique() < 2 or "checksum" in labels.frames):
        return results, labels, []
    is_named = is_among(labels.frames["image"], {image for raw in results for image in raw.frames["image"].tolist()})
    counts = parts[is_named].value_counts().sort_index()
    spanned = ", ".join(f"{count:,} of {name or 'no part'}" for name, count in counts.items())
    if part is not None and part not in (counts.index if len(counts) else set(parts)):
        raise UqdetError(f"--part {part}: {results[0].where} has no frame of that part; it has {spanned or 'none'}.")
    if part is None and counts.index.intersection(["val", "test"]).empty:
        return results, labels, []
    is_kept = (parts == part if part else ~parts.isin(_TRAINED)).to_numpy()
    spans = f"the results span parts of the labels, with frames {spanned}."
    if is_kept[is_named].all():
        is_told = part is None and len(counts) > 1
        return results, labels, [f"{spans} They are used as one; --part picks one."] if is_told else []
    kept = labels.frames["image"][is_kept]
    results = [
        replace(raw.only(is_among(raw.rows["image"], kept)), frames=raw.frames[is_among(raw.frames["image"], kept)])
        for raw in results
    ]
    remark = f"{spans} Training frames are left out, as a detector does too well on them. --part all keeps them."
    return results, labels.select(kept), [] if part else [remark]


def share_frames(labels: Labels, results: dict[str, list[RawDetections]]) -> tuple[dict[str, Labels], list[str]]:
    """Give each role the labels of the frames that it names, and assign each frame without detections to one."""
    named = {role: {image for raw in raws for image in raw.frames["image"]} for role, raws in results.items()}
    complete = {role for role, raws in results.items() if all(raw.origin.listing == "every" for raw in raws)}
    shares = {role: set(images) for role, images in named.items()}
    remarks = []
    for _, part in labels.frames.groupby("part", sort=False):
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
    return {role: labels.select(images) for role, images in shares.items()}, remarks


def _by_attribute(
    free: pd.DataFrame, own: dict[str, pd.DataFrame], complete: set[str]
) -> tuple[dict[str, list[str]], str]:
    """Assign the `free` frames to roles by a frame attribute that tells the roles apart. Refuse if there is none."""
    attributes = [name for name in free.columns.difference(FRAME_COLUMNS) if _separates(name, own)]
    if "timeofday" in attributes:
        attributes = ["timeofday"]
    # Per attribute and role, the free frames with a value that the role's frames have.
    suits = [
        pd.DataFrame({role: _values(free, name).isin(_values(each, name)) for role, each in own.items()})
        for name in attributes
    ]
    incomplete = [role for role in own if role not in complete]
    if (
        not suits
        or not all(each.equals(suits[0]) for each in suits)
        or ((suits[0].sum(axis=1) > 1) & suits[0][incomplete].any(axis=1)).any()
    ):
        raise UqdetError(
            f"{len(free):,} labelled frames, such as {free['image'].iloc[0]}, are in none of the files, and no frame "
            f"attribute tells whether they belong to {' or '.join(own)}. List each file's frames without detections "
            "(in Scalabel JSON with empty `labels`, in CSV as a row with only `image`), and take frames that no "
            "detector saw out of the labels."
        )
    shares = {role: list(free.loc[suits[0][role], "image"]) for role in incomplete}
    counts = [f"{len(images):,} to {role}" for role, images in shares.items()]
    return shares, (
        f"{len(free):,} labelled frames are in none of the files. By {attributes[0]} they go: "
        f"{', '.join(counts)}; {len(free) - sum(map(len, shares.values())):,} are left out."
    )


def _separates(attribute: str, own: dict[str, pd.DataFrame]) -> bool:
    """Whether some two roles share no value of an attribute.

    Its values must repeat, since an id or a time stamp would separate any frames.
    """
    values = [_values(each, attribute) for each in own.values()]
    repeats = all(0 < each.nunique() <= max(len(each) // 2, 1) for each in values)
    return repeats and any(not first.isin(second).any() for first, second in combinations(values, 2))


def _values(frames: pd.DataFrame, attribute: str) -> pd.Series:
    return frames[attribute].astype("str").where(frames[attribute].notna(), "")
