"""Deal the prepared frames to the splits, and count them."""

from uqdet.core.csv import write_csv
from uqdet.core.labels import load_labels, save_labels
from uqdet.datasets.counts import split_table
from uqdet.datasets.splits import SPLITS, make_splits
from uqdet.params.data import Shifted
from uqdet.params.section import Params, validate
from uqdet.params.splits import Splits
from uqdet.stages.paths import METRICS, PREPARED, split_file


def run(params: Params) -> None:
    rule = {key: params.get(f"data.shifted.{key}", object) for key in ("attribute", "values")}
    shifted = validate(rule, Shifted, "data.shifted")
    splits = make_splits(
        load_labels(PREPARED / "labels.parquet"),
        attribute=shifted.attribute,
        values=shifted.values,
        withheld=params.get("novelty.withheld", list[str]),
        **params.get("splits", Splits).model_dump(),
    )
    for name, labels in splits.items():
        save_labels(labels, split_file(name))
    write_csv(METRICS / "data.csv", split_table({name: splits[name] for name in SPLITS}))
