"""Read and check every image and target, and store the splits."""

from dataclasses import replace

from uqdet.core.params import Params
from uqdet.io.text import under_key
from uqdet.pixels.data.files import list_files
from uqdet.pixels.data.params import LabelCoding, Locations, Splits
from uqdet.pixels.data.prepare import read_dataset, read_other, write_splits
from uqdet.pixels.data.splits import with_all_splits
from uqdet.pixels.data.synthetic import generate
from uqdet.pixels.studies import task_of
from uqdet.study.stages.paths import PREPARED


def run(params: Params) -> None:
    task, labels, splits = task_of(params), params.get("labels", LabelCoding), params.get("splits", Splits)
    size: tuple[int, int] | None = params.get("data.size", tuple[int, int] | None)  # type: ignore[arg-type]
    if params.get("data.source", str) == "synthetic":
        generated = generate(task, params.get("data.generated", int))
        write_splits(generated, task, LabelCoding(), None, "synthetic", PREPARED)
        return
    with under_key("data.path"):
        dataset = read_dataset(list_files(params.get("data.path", Locations)), task, labels)
        dataset = with_all_splits(dataset, task, splits)
    if locations := params.get("data.other", Locations):
        with under_key("data.other"):
            dataset = replace(dataset, splits=dataset.splits | {"other": read_other(list_files(locations), splits)})
    for remark in write_splits(dataset, task, labels, size, "real", PREPARED):
        print(remark)
