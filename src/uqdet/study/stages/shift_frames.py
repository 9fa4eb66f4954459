"""The frames of a named shift, and their pixels. No variant has trained on one of them, or was fitted on it."""

from dataclasses import replace
from functools import partial

import pandas as pd

from uqdet.core.errors import UqdetError, some
from uqdet.core.params import Params, validate
from uqdet.datasets.corruptions import corrupt
from uqdet.datasets.params import Shifted
from uqdet.datasets.shifts import NamedShift
from uqdet.datasets.splits import has_value, is_second_data_set
from uqdet.datasets.trained_on import copies_of, without_trained_on
from uqdet.inference.params import Inference
from uqdet.io.images.reader import FrameReader
from uqdet.io.images.source import local_path
from uqdet.io.labels.raw import FRAME_COLUMNS, attribute_column
from uqdet.io.text import under_key
from uqdet.metrics.signals import label_signals
from uqdet.stats.sequences import Sequences, find_sequences, rule_for_other_data
from uqdet.study.stages.frames import ReadFrame, frame_reader
from uqdet.study.stages.paths import PREPARED, shift_manifest, split_file
from uqdet.study.stages.prepare import data_settings, prepare_data_set
from uqdet.study.stages.sequences import save_sequences
from uqdet.study.stages.shift_files import StoredShift
from uqdet.tables.labels import Labels, load_labels, save_labels
from uqdet.tables.names import as_text
from uqdet.tables.parquet import read_parquet


def write_frames(params: Params, stored: StoredShift, shift: NamedShift) -> StoredShift:
    """Choose the shift's frames, and write their labels. It returns `stored` with what was found."""
    settings, test = params.get("inference", Inference), load_labels(split_file("test"))
    name, shifted, remarks, known = stored.name, list[str](), list[str](), list[str]()
    if shift.corruption:
        # Only frames that the variants saw uncorrupted, which is severity 0.
        labels = test.sample(settings.frames.test, settings.seed, "inference")
    elif shift.attribute:
        labels, shifted, remarks = _with_attribute(params, name, shift.attribute, shift.values, test)
        known = _known_to_models(name, shift.attribute, shift.values)
    else:
        labels, shifted, remarks = _of_data_set(params, stored, shift, test)
    if labels.frames.empty:
        raise UqdetError(f"shifts.{name}: the test split has no frame. Remove this shift, or hold frames out.")
    if shifted and len(shifted) == len(test.frames):
        remarks.append(f"shifts.{name}: it holds every test frame, so none is left to compare it with.")
    save_labels(labels.sample(shift.frames, settings.seed, "inference"), stored.labels_file)
    return stored.model_copy(
        update={"among_test": sorted(shifted), "is_known": bool(known), "remarks": remarks + known}
    )


def _with_attribute(
    params: Params, name: str, attribute: str, values: tuple[str, ...], test: Labels
) -> tuple[Labels, list[str], list[str]]:
    """Choose the frames with an attribute's values. Returns them, those of them that are in `test`, and remarks.

    The frames that `data.shifted` picks count only if it has the same attribute. Otherwise rain would be rain at night.
    """

    def having(labels: Labels) -> list[str]:
        return list(labels.frames.loc[has_value(labels.frames, attribute, values), "image"])

    everything, in_test = load_labels(PREPARED / "labels.parquet"), having(test)
    main = everything.select(everything.frames.loc[~is_second_data_set(everything.frames), "image"])
    train, pretrain = (load_labels(split_file(split)) for split in ("train", "pretrain"))
    chosen, remarks = main.select(in_test), list[str]()
    rule = validate({key: params.get(f"data.shifted.{key}", object) for key in ("attribute", "values")}, Shifted)
    if rule.attribute and attribute_column(rule.attribute) == attribute_column(attribute):
        is_withheld = has_value(main.frames, rule.attribute, rule.values)
        chosen = main.select([*in_test, *having(main.select(main.frames.loc[is_withheld, "image"]))])
        chosen, remarks = without_trained_on(chosen, train, pretrain, key=f"shifts.{name}")
    if chosen.frames.empty:
        if (column := attribute_column(attribute)) in test.frames:
            known = f"Their values are {some(sorted(test.frames[column].dropna().unique()), 12)}."
        else:
            known = (
                f"Their attributes are: {some(each for each in test.frames if each not in FRAME_COLUMNS) or 'none'}."
            )
        raise UqdetError(f"shifts.{name}: no test frame's {attribute} is {' or '.join(values)}. {known}")
    return chosen, in_test, remarks


def _known_to_models(name: str, attribute: str, values: tuple[str, ...]) -> list[str]:
    """A remark, if `train` or `val` has frames with these values."""
    train, val = (load_labels(split_file(split)).frames for split in ("train", "val"))
    seen, fitted = (has_value(frames, attribute, values).sum() for frames in (train, val))
    if not seen + fitted:
        return []
    return [
        f"shifts.{name}: frames whose {attribute} is {' or '.join(values)} are not new to the models. {seen:,} of the "
        f"{len(train):,} training frames are such frames, and {fitted:,} of those that the calibrator and the alarm "
        "are fitted on. Only data.shifted keeps a condition out of training."
    ]


def _of_data_set(
    params: Params, stored: StoredShift, shift: NamedShift, test: Labels
) -> tuple[Labels, list[str], list[str]]:
    """Prepare a data set and write its sequences. Returns its frames, the test frames that they copy, and remarks."""
    assert shift.images and shift.labels
    name, data = stored.name, data_settings(params)
    data = data.model_copy(update={"class_map": data.class_map | shift.class_map})
    listed = read_parquet(shift_manifest(name, "images"))[0].to_pandas()
    with under_key(f"shifts.{name}.labels"):
        labels, _ = prepare_data_set(local_path(shift.labels), local_path(shift.images), listed, data, "shifted")
    learned_from = (load_labels(split_file(split)) for split in ("train", "pretrain", "val"))
    labels, remarks = without_trained_on(labels, *learned_from, key=f"shifts.{name}")
    originals = sorted(set(copies_of(labels, test).values()))

    rule = rule_for_other_data(labels.frames, params.get("splits.sequences", str))
    found = find_sequences(labels.frames, rule, partial(label_signals, labels))
    # Frames and videos of two data sets may have the same names.
    prefix = f"shifts/{name}/"
    if found.names is not None:
        found = Sequences((prefix + found.names.astype("str")).rename(lambda image: prefix + image), found.basis)
    save_sequences([found], stored.sequences_file)
    short_names = pd.Series(as_text(labels.short_names.values()), index=labels.frames.index)
    frames = labels.frames.assign(image=prefix + labels.frames["image"], short_name=prefix + short_names)
    boxes = labels.boxes.assign(image=prefix + labels.boxes["image"])
    ids = {key: {prefix + image for image in images} for key, images in labels.image_ids.items()}
    return replace(labels, frames=frames, boxes=boxes, image_ids=ids), originals, remarks


def shift_reader(params: Params, shift: NamedShift, stored: StoredShift, severity: int) -> ReadFrame:
    """Make the function that gives the pixels of the shift's frames, corrupted if it is a corruption."""
    if shift.images:
        return FrameReader({"shifted": local_path(shift.images)}).read
    read, corruption, seed = frame_reader(params).read, stored.corruption, params.get("inference.seed", int)
    if corruption is None:
        return read
    labels = load_labels(stored.labels_file)
    names = dict(zip(labels.frames["file"], labels.short_names.values(), strict=True))
    return lambda source, file: corrupt(read(source, file), corruption, severity, seed, names[file])
