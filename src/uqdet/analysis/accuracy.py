"""How well does each variant detect, and what does the shift cost?"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from uqdet.analysis.flags import add_limit
from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.average_precision import class_aps, coco_metrics, slice_maps, weighted_ap
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Accuracy, Statistics
from uqdet.core.params import Params
from uqdet.metrics.average_precision import mean_ap, noted_mean_ap
from uqdet.metrics.matched import MatchedDetections, class_slices, findings_on, object_slices
from uqdet.stats.estimate import UNIT, Estimate
from uqdet.stats.findings import Findings
from uqdet.stats.tables import Tables, tabulate

CURVES = {"precision_recall": ["recall", "precision"]}
_RECALLS = np.linspace(0, 1, 41)


def accuracy(runs: Iterable[Run], settings: Accuracy, statistics: Statistics) -> Tables:
    return tabulate((_analyse(run, settings) for run in runs), statistics, CURVES)


def _analyse(run: Run, settings: Accuracy) -> Findings:
    findings = findings_on(*run.splits.values())
    with ThreadPoolExecutor(1) as pool:  # COCO's AP takes as long as all the other APs
        coco = {split.name: pool.submit(coco_metrics, split) for split in run.labelled if settings.coco}
        aps = {split.name: class_aps(split, split.match) for split in run.labelled}
        maps = {split.name: slice_maps(split) for split in run.labelled}
    for split in run.labelled:
        findings.headline(split.name, "map", noted_mean_ap(aps[split.name]))
        findings.add(split.name, "weighted_ap", weighted_ap(split, aps[split.name]))
        for metric, estimate in (coco[split.name].result() if settings.coco else {}).items():
            (findings.headline if metric == "coco_ap" else findings.add)(split.name, metric, estimate)
        for name, ap in aps[split.name].items():
            findings.add(split.name, "ap", ap, name)
        _add_slices(findings, split, maps[split.name])
        _add_counts(findings, split)
        _add_curve(findings, split)
    for split in run.splits.values():
        add_limit(findings, split)
    findings.skip(run.unusable, "map", "coco_ap")
    for shift in run.shifts:
        if reasons := [run.unusable[name] for name in ("test", shift) if name in run.unusable]:
            findings.skip({shift: "; ".join(reasons)}, "map_drop")
        else:
            clean = run.reference(shift)
            before = aps["test"] if clean is run.splits["test"] else class_aps(clean, clean.match)
            findings.pooled(shift, "map_drop", map_drop(before, aps[shift]))
    return findings


def map_drop(test: dict[str, Estimate], shifted: dict[str, Estimate]) -> Estimate:
    """The fall in mAP, over the classes that both splits have. Otherwise a merely absent class would move it."""
    both = [name for name, ap in test.items() if ap.known and name in shifted and shifted[name].known]
    drop = mean_ap(test[name] for name in both) - mean_ap(shifted[name] for name in both)
    in_one = sorted({name for aps in (test, shifted) for name, ap in aps.items() if ap.known} - set(both))
    return drop.noting(f"left out, being in one split only: {', '.join(in_one)}" if in_one else "")


def _add_slices(findings: Findings, split: MatchedDetections, maps: dict[str, Estimate]) -> None:
    match = split.match
    detected = np.isin(np.arange(len(split.objects)), match.object)
    findings.add(split.name, "recall", split.resamples.mean(split.object_frame, detected, "there are no objects", UNIT))
    for name, objects in object_slices(split).items():
        findings.add(split.name, "map", maps[name], name)
        findings.add(
            split.name, "recall", split.resamples.mean(split.object_frame[objects], detected[objects], "", UNIT), name
        )


def _add_counts(findings: Findings, split: MatchedDetections) -> None:
    findings.add(split.name, "frames", len(split.images))
    if not split.sequences.independent:
        findings.add(split.name, "sequences", split.sequences.count(split.images))
    if unsure := split.detections.provenance.coverage.maybe_trained_on:
        findings.add(split.name, "frames_maybe_trained_on", unsure)
    findings.add(split.name, "detections", len(split.score))
    findings.add(split.name, "objects", len(split.objects))
    for name, objects in (class_slices(split, split.object_label) | object_slices(split)).items():
        findings.add(split.name, "objects", int(objects.sum()), name)


def _add_curve(findings: Findings, split: MatchedDetections) -> None:
    """Add the precision envelope, averaged over the classes that have objects."""
    envelopes, correct = [], split.match.correct
    for number, objects in zip(*np.unique(split.object_label, return_counts=True), strict=True):
        rows = split.ranked_by_class[number]
        hits = correct[rows[~split.match.ignored[rows]]].cumsum()
        precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
        envelopes.append(np.maximum.accumulate(precision[::-1])[::-1][np.searchsorted(hits / objects, _RECALLS)])
    if envelopes:
        findings.curve("precision_recall", split.name, recall=_RECALLS, precision=np.mean(envelopes, axis=0))


@analysis("accuracy")
class _Accuracy(Analysis):
    curves = CURVES
    fits = False

    def run(self, inputs: Inputs, params: Params) -> Result:
        settings, statistics = params.get("accuracy", Accuracy), params.get("statistics", Statistics)
        return Result(accuracy(inputs.runs(), settings, statistics))
