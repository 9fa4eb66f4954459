"""Split the prepared frames, and count them."""

import sys

from uqdet.core.errors import UqdetError
from uqdet.core.params import Params, validate
from uqdet.datasets.params import Shifted, Splits, Text
from uqdet.datasets.splits import SPLITS, make_splits, review_shift, split_table
from uqdet.study.stages.paths import METRICS, PREPARED, split_file
from uqdet.tables.csv import write_csv
from uqdet.tables.labels import load_labels, save_labels


def run(params: Params) -> None:
    rule = {key: params.get(f"data.shifted.{key}", object) for key in ("attribute", "values")}
    shifted = validate(rule, Shifted, "data.shifted")
    labels = load_labels(PREPARED / "labels.parquet")
    remarks = review_shift(labels, shifted.attribute, shifted.values)
    splits = make_splits(
        labels,
        attribute=shifted.attribute,
        values=shifted.values,
        withheld=params.get("novelty.withheld", list[Text]),
        **params.get("splits", Splits).model_dump(),
    )
    if splits["train"].frames.empty:
        raise UqdetError(
            "data.labels: no frame is left for the train split. Give labels that include the train part, "
            "and check that data.shifted does not pick every frame."
        )
    if splits["test"].frames.empty:
        remarks.append("The test split is empty. Give labels that include the val part, or raise splits.held_out.")
    for remark in remarks:
        print(f"warning: {remark}", file=sys.stderr)
    for name, split in splits.items():
        save_labels(split, split_file(name))
    write_csv(METRICS / "data.csv", split_table({name: splits[name] for name in SPLITS}))
