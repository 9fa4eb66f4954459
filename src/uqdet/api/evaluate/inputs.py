"""From the files or objects that `evaluate` is given to one Run per detector."""

from dataclasses import replace

from uqdet.analysis.params import Statistics
from uqdet.analysis.shared.matched import MatchedDetections
from uqdet.analysis.shared.run import Run, build_run
from uqdet.api.comparable import require_same_detector, unlisted_frames_remark
from uqdet.api.evaluate.names import distinct_names
from uqdet.api.reading import GivenLabels, GivenPredictions, read_inputs
from uqdet.core.errors import UqdetError
from uqdet.data.detections.options import ReadOptions
from uqdet.data.detections.table import Detections
from uqdet.data.remarks import log_remarks

BORROWED = 0.5
"""Without predictions to fit on, this share of the test frames stands in for them."""


def load_runs(
    labels: GivenLabels,
    sources: dict[str, list[GivenPredictions]],
    statistics: Statistics,
    fits: bool = True,
    options: ReadOptions | None = None,
) -> tuple[list[Run], list[str]]:
    """The runs, and the remarks on their files, which have been logged.

    `sources` holds one entry per detector under the role `test`, and as many or none under `shifted` and `fit`.
    Unless an analysis `fits`, no frames are set aside for that.
    """
    if labels is None:
        raise UqdetError("there are no labels. Give those of the predictions' frames.")
    _require_one_per_detector(sources)
    reading = read_inputs(labels, sources, options=options)
    tests = [file.valid.detections for file in reading.results["test"]]
    runs, remarks = [], []
    for index, (name, title) in enumerate(distinct_names(sources["test"], tests)):
        splits, omits_empty_frames = {}, False
        aliases: dict[str, str] = {}
        for role, files in reading.results.items():
            file = files[index].valid
            _require_same_model(tests[index], file.detections, role, title)
            if role not in reading.labels and file.listing == "none":
                remarks.append(unlisted_frames_remark(file.where))
                omits_empty_frames = True
            provenance = file.detections.provenance.model_copy(update={"name": name, "title": title})
            detections = replace(file.detections, provenance=provenance)
            splits[role] = MatchedDetections(role, detections, reading.labels.get(role), statistics)
            aliases |= files[index].class_aliases
        if "fit" in splits and (shared := splits["test"].images.isin(splits["fit"].images).sum()):
            remarks.append(f"{shared:,} frames to fit on are test frames too; no calibration is scored on those.")
        run = build_run(splits["test"], splits.get("shifted"), splits.get("fit"), BORROWED if fits else 0)
        read_as = dict(reading.results["test"][index].valid.read_as)
        runs.append(replace(run, omits_empty_frames=omits_empty_frames, class_aliases=aliases, read_as=read_as))
    log_remarks(remarks)
    return runs, list(dict.fromkeys([*reading.remarks, *remarks]))


def _require_one_per_detector(sources: dict[str, list[GivenPredictions]]) -> None:
    count = len(sources["test"])
    if not count:
        raise UqdetError("there are no predictions. Give at least one file.")
    for role, given in sources.items():
        if len(given) not in (0, count):
            raise UqdetError(
                f"{role}: {len(given)} given for {count} predictions. Give one for each, in the same order, or none."
            )


def _require_same_model(test: Detections, other: Detections, role: str, title: str) -> None:
    ours, theirs = test.provenance, other.provenance
    if ours.model_hash and theirs.model_hash and ours.model_hash != theirs.model_hash:
        raise UqdetError(
            f"{role}: the file for {title} was made by another model ({theirs.title}). "
            "Give each detector's own, in the order of the predictions."
        )
    require_same_detector(f"{role}: the file for {title}", theirs, ours)
