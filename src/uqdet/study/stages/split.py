"""Stage `split`: find the sequences of the prepared frames, split the frames, and count them."""

import sys
from functools import partial

from uqdet.core.params import Params, validate
from uqdet.datasets.params import Shifted, Splits, Text
from uqdet.datasets.splits import (
    SPLITS,
    frames_beside_training,
    is_second_data_set,
    make_splits,
    review_shift,
    split_table,
)
from uqdet.datasets.trained_on import without_trained_on
from uqdet.metrics.signals import label_signals
from uqdet.stats.sequences import Sequences, find_sequences, rule_for_other_data
from uqdet.study.stages.paths import METRICS, PREPARED, split_file
from uqdet.study.stages.sequences import save_sequences
from uqdet.tables.csv import write_csv
from uqdet.tables.labels import Labels, load_labels, save_labels


def run(params: Params) -> None:
    rule = {key: params.get(f"data.shifted.{key}", object) for key in ("attribute", "values")}
    shifted = validate(rule, Shifted, "data.shifted")
    labels = load_labels(PREPARED / "labels.parquet")
    remarks = review_shift(labels, shifted.attribute, shifted.values)
    settings = params.get("splits", Splits)
    sequences, of_second = _sequences(labels, settings.sequences)
    splits = make_splits(
        labels,
        attribute=shifted.attribute,
        values=shifted.values,
        withheld=params.get("novelty.withheld", list[Text]),
        sequences=sequences if settings.by_sequence else None,
        **settings.model_dump(exclude={"sequences", "by_sequence"}),
    )
    splits["shifted"], on_copies = without_trained_on(splits["shifted"], splits["train"], splits["pretrain"])
    remarks += on_copies
    if splits["test"].frames.empty:
        remarks.append("The test split is empty. Give labels that include the val part, or raise splits.held_out.")
    if beside := frames_beside_training(splits, sequences):
        remarks.append(
            f"{beside:,} test frames have near copies in train, so the scores are too good. Give the labels no train "
            "and val parts that share a video, and set splits.by_sequence to true. The models are then trained anew."
        )
    for found in (sequences, of_second):
        if found.names is not None:
            print(found.describe(found.names.index))
    for remark in remarks:
        print(f"warning: {remark}", file=sys.stderr)
    for name, split in splits.items():
        save_labels(split, split_file(name))
    write_csv(METRICS / "data.csv", split_table({name: splits[name] for name in SPLITS}, beside))
    save_sequences([sequences, of_second])


def _sequences(labels: Labels, rule: str) -> tuple[Sequences, Sequences]:
    """Find the sequences of the main data set, and those of the second one."""
    is_second = is_second_data_set(labels.frames)
    main, second = (labels.select(labels.frames.loc[rows, "image"]) for rows in (~is_second, is_second))
    return (
        find_sequences(main.frames, rule, partial(label_signals, main)),
        find_sequences(second.frames, rule_for_other_data(second.frames, rule), partial(label_signals, second)),
    )
