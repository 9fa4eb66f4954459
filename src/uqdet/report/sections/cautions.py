"""What a reader has to know about the numbers: what may spoil them, what they rest on, and why some are missing."""

import re

from uqdet.analysis.flags import LEAST_AP, OFTEN_FULL, STILL_FALLING
from uqdet.core.errors import some
from uqdet.report.blocks import Row, Table
from uqdet.report.lookup import Lookup
from uqdet.report.results import Results
from uqdet.report.wording import listed
from uqdet.stats.estimate import MIN_SEEDS
from uqdet.stats.sequences import FEW_SEQUENCES

_NAMED = 4
_CUT_GAP = 0.05
"""By how much a detector's lowest score must pass the one asked for, to show a cut of its own."""
_USUAL_CUT = 0.05
"""What a file of results is held against, since nothing was asked of it."""
_COCO_WEIGHTS = "COCO weights have seen buses and trucks, so these are not wholly new to a model that starts from them."


def cautions(results: Results) -> list[str]:
    """What may make the numbers wrong for the reader's purpose."""
    parts = _outside, _inferring, _sequences, _training, _detection_limit
    return [line for part in parts for line in part(results)] + list(results.remarks)


def grounds(results: Results) -> list[str]:
    """What the numbers rest on."""
    frames = [
        f"{cell.text} {name} frames"
        for split, name in results.splits.items()
        if (cell := results.count(split, "frames")).known
    ]
    statistics = results.statistics
    found = {split: words for split in results.splits if (words := results.sequences(split))}
    method = f"{statistics.resamples:,} resamples of whole frames, which count as independent"
    if "test" in found:
        method = "leaving out one sequence, or one block of frames, at a time"
    brackets = f"Brackets hold {100 * statistics.level:g}% intervals from {method}."
    intervals = brackets if statistics.resamples else "There are no intervals."
    lines = [f"Scored on {listed(frames or ['no frames'])}. {intervals}"]
    lines += [f"In {name}, {found[split]}" for split, name in results.splits.items() if split in found]
    if len(results.variants) > 1 and statistics.baseline in results.variants:
        lines.append(f"The baseline is {results.title(statistics.baseline)}. Differences from it are paired.")
    if not results.is_study:
        return [*lines, *results.grounds]
    if not all(model.outside for model in results.variants.values()):
        lines.append(_seeds(results))
    is_skipped = any(own.skipped for model in results.models for name, own in model.coverage.items() if name != "val")
    if not results.shifts and not is_skipped:
        lines.append("Nothing is shifted, so the analyses of shift are skipped.")
    if any(model.initial_weights == "coco" for model in results.variants.values()):
        lines.append(_COCO_WEIGHTS)
    return lines


def _outside(results: Results) -> list[str]:
    """Cautions on the frames of the detectors that the study did not train. `evaluate` has none of these."""
    lines, unsure = [], dict[str, list[str]]()
    for model in results.models if results.is_study else ():
        title = results.title(model.provenance.name)
        for split, coverage in model.coverage.items():
            if coverage.skipped:
                what = (
                    "Nothing is fitted for" if split == "val" else f"{results.splits.get(split, split)} is skipped for"
                )
                lines.append(f"{what} {title}: {coverage.skipped}.")
            lines += [f"{title}: {remark}." for remark in coverage.remarks]
            if coverage.maybe_trained_on and split in results.splits:
                unsure.setdefault(title, []).append(results.splits[split])
    if unsure:
        splits = listed(list(dict.fromkeys(name for names in unsure.values() for name in names)))
        lines.insert(
            0,
            f"{listed(list(unsure))} may have been trained on the {splits} frames, which uqdet drew from frames that "
            "the data set does not hold out. The figures would then be too good. Name its training frames with "
            "trained_on, or set that to none.",
        )
    return lines


def _inferring(results: Results) -> list[str]:
    """Cautions on the detectors that the study only runs: inserted dropout, and a score cut of their own."""
    lines, models = [], results.variants
    if untrained := [results.title(name) for name, model in models.items() if model.dropout == "inserted"]:
        lines.append(
            f"Not trained with dropout: {listed(untrained)}. It was inserted afterwards, so its variance shows how "
            "noise moves the detections, and is no Bayesian estimate. Compare its accuracy with the plain detector's."
        )
    for name, model in models.items():
        # Not a `ScoreCut`: merged passes hide the edge, and the caution only asks the user to look.
        lowest = results.cell("accuracy", name, "test", "lowest_score").value
        if lowest > (asked := model.selection.get("min_score", _USUAL_CUT)) + _CUT_GAP:
            lines.append(
                f"{results.title(name)} gives no score under {lowest:.2f}. If it cuts its own scores, its AP and "
                f"recall are too low. Lower that cut to {asked:g} in its tool, function or export."
            )
    return lines


def _sequences(results: Results) -> list[str]:
    lines = []
    if results.cell("accuracy", results.baseline, "test", "sequences").value < FEW_SEQUENCES:
        lines.append(f"In {results.names.test}, {results.sequences('test')}")
    counts = results.metrics.get("data")
    if counts is not None and (beside := counts.loc[counts["metric"] == "frames_beside_training", "value"].sum()):
        lines.append(
            f"{beside:,.0f} test frames have near copies among the training frames, so the scores are better than new "
            "videos would give. Set splits.by_sequence, and give the labels no train and val parts that share a video."
        )
    return lines


def _training(results: Results) -> list[str]:
    flags, lines = results.flags, []
    models = {results.method_title(name): (members, "") for name, members in results.methods.items()}
    models |= {f"the study {name}": ([name], "") for name in results.distinct("novelty", "variant", "frames")}
    for group in results.distinct("training", "group", group="fraction:.*"):
        having = results.distinct("training", "variant", group=re.escape(group))
        models[f"the study on {float(group.removeprefix('fraction:')):.0%} of the data"] = having, group
    if blind := [title for title, model in models.items() if flags.learned_nothing(*model)]:
        lines.append(
            f"Learned nothing: {listed(blind)}. The AP, with classes weighted by their objects, is under {LEAST_AP:g}. "
            "Those figures say nothing about a method, and the verdicts on them are withheld."
        )
        if any(model.outside and flags.learned_nothing([name]) for name, model in results.variants.items()):
            lines[-1] += " For a detector of your own, check what its class ids and the numbers of its boxes mean."
    if early := [title for title, model in models.items() if flags.still_learning(*model)]:
        which = listed(early) if len(early) <= _NAMED else f"{len(early)} of {len(models)} models (see Training)"
        lines.append(
            f"Under-trained: {which}. The validation loss was still falling by over {STILL_FALLING:.0%} when "
            "training ended, so a gap between models may close with more train.steps. A verdict that rests on such a "
            "gap is withheld."
        )
    return lines


def _seeds(results: Results) -> str:
    replicated = [members for members in results.methods.values() if len(members) >= MIN_SEEDS]
    if not replicated:
        return (
            f"With fewer than {MIN_SEEDS} seeds per variant, the verdicts are for these checkpoints: training again "
            "could change them."
        )
    line = (
        "The claims and the advice judge replicates as a group, over seeds and frames. Other figures are for single "
        f"checkpoints, as is a verdict on fewer than {MIN_SEEDS} seeds."
    )
    if any(map(results.flags.share_a_base, replicated)):
        line += " Replicates that share a base vary in fine-tuning alone."
    return line


def _detection_limit(results: Results) -> list[str]:
    shares, lowest = (
        [
            cell.value
            for split in results.splits
            for cell in results.across("accuracy", split, metric).values()
            if cell.known
        ]
        for metric in ("share_at_limit", "lowest_score_at_limit")
    )
    if max(shares, default=0) <= OFTEN_FULL:
        return []
    return [
        f"Up to {max(shares):.0%} of a split's frames reach the limit on detections, so scores under about "
        f"{max(lowest):.2f} may be cut. Calibration, shift and recall describe what is left, and a full frame's number "
        "of detections tells the alarm nothing. Verdicts that rest on low scores are withheld. Raise the limit, which "
        "for a model that the study runs is inference.max_detections."
    ]


def nulls(results: Lookup) -> Table:
    """The table of missing numbers, with one row for each analysis and reason."""
    rows: list[Row] = []
    for analysis, table in results.metrics.items():
        if "note" not in table:
            continue
        for reason, own in table[table["value"].isna()].groupby("note", sort=False):
            variants = [results.title(name) for name in own["variant"].unique()]
            everyone = len(variants) > 1 and set(own["variant"]) == set(results.titles)
            metrics = [f"{row.metric} ({row.group})" if row.group else row.metric for row in own.itertuples()]
            rows.append(
                [
                    analysis,
                    reason or "not defined",
                    "all" if everyone else ", ".join(variants),
                    some(dict.fromkeys(metrics)),
                ]
            )
    return Table(
        ["analysis", "reason", "variants", "metrics"], rows, "The CSV files in metrics/ give each null's reason."
    )


def next_steps(results: Results) -> list[str]:
    """What the user of `evaluate` could give it, to be told more."""
    wanted = {
        "To see whether a variance helps, run the detector several times and join the results with “uqdet merge”.": (
            not results.has_spread
        ),
        "To test an alarm for other conditions, such as night, give results on such frames with --shifted.": (
            "shifted" not in results.splits
        ),
        "To see the most confident mistakes, give the images with --images.": results.read_frame is None,
        "To compare two detectors, give --predictions twice.": len(results.variants) == 1,
        "For a threshold with a promised precision or miss rate, run “uqdet calibrate”.": True,
        "Every number is in the CSV files under metrics/, with the reason for any that is missing.": True,
    }
    return [step for step, applies in wanted.items() if applies]
