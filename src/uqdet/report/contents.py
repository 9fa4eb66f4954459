"""The report on detectors, in order. A new figure or table is a function in `sections/` and a line here."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from uqdet.report.answer import answer
from uqdet.report.blocks import Block, NothingToShow, Table
from uqdet.report.held_out import GAINS, of_comparison, of_corruptions, of_pdq, on_a_part
from uqdet.report.page import Item, Page, write_page
from uqdet.report.results import Results
from uqdet.report.sections import (
    accuracy,
    calibration,
    claims,
    comparison,
    epistemic,
    gallery,
    models,
    novelty,
    referral,
    regression,
    repairs,
    severity,
    shift,
    thresholds,
)
from uqdet.report.sections.breakdown import breakdown_items
from uqdet.report.sections.calibration import reliability
from uqdet.report.sections.cautions import cautions, grounds, next_steps, nulls
from uqdet.report.sections.models import DATA_KINDS, meaning
from uqdet.report.sections.own import own_items
from uqdet.report.wording import listed

_GAINS = partial(on_a_part, subject=GAINS)
_CLAIMS = partial(on_a_part, subject="Figures that rest on a fitted threshold, scale or model")
_ADJUSTED = partial(on_a_part, subject="Any figures of the adjusted variance")
_BASELINES = partial(on_a_part, subject="The figures of the size baseline and of the two families")
_LRP = partial(on_a_part, subject="LRP, LaECE0 and LaACE0")

OPENING = {
    "Quality and cost": [
        Item(comparison.quality_against_cost, "Quality against cost"),
        Item(comparison.comparison, "Each method's figures", folded=True, held_out=of_comparison),
        Item(models.names, "What the names mean", folded=True),
        Item(comparison.recommendation, "How the advice was chosen", folded=True, held_out=_GAINS),
    ],
    "Claims": [Item(claims.claims, "Published claims, tested here", held_out=_CLAIMS)],
}
"""What follows the answer."""

DETAILS = {
    "Data": [
        Item(models.objects, "Frames and objects that were scored", "thesis table 5.1"),
        Item(models.splits, "All splits"),
        Item(gallery.example_frames, "Example frames", "thesis figure 5.1"),
    ],
    "Accuracy": [
        Item(accuracy.ap_test, "Average precision on the test frames", "thesis table 5.2"),
        Item(accuracy.ap_shifted, "Average precision on the shifted frames", "thesis table 5.3"),
        Item(accuracy.ap_named_shifts, "Average precision under the named shifts"),
        Item(accuracy.map_differences, "Differences in mAP"),
        Item(accuracy.coco_ap, "COCO AP"),
        Item(accuracy.precision_recall, "Precision against recall"),
        Item(accuracy.accuracy_slices, "Accuracy by slice"),
    ],
    "Calibration": [
        Item(calibration.score_variance, "Variance against score", "thesis figure 5.2"),
        Item(calibration.reliability, "Precision against score", "thesis figure 5.3"),
        Item(calibration.calibration_errors, "Calibration errors"),
        Item(calibration.score_bands, "Around a score of 0.4"),
        Item(calibration.risk_coverage, "Risk against coverage"),
        Item(calibration.error_ranking, "Telling right from wrong detections"),
        Item(calibration.beyond_score, "What an uncertainty adds to the score", held_out=on_a_part),
        Item(calibration.calibration_slices, "Calibration by slice"),
    ],
    "Thresholds": [
        Item(thresholds.thresholds, "Each class's threshold with the best F1", held_out=on_a_part),
        Item(thresholds.threshold_curves, "Precision, recall and F1 against the threshold", held_out=on_a_part),
    ],
    "Referral": [
        Item(referral.corrections, "Referral to a reviewer who corrects", held_out=on_a_part),
        Item(referral.correction_gains, "Gain in F1 from corrections", held_out=on_a_part),
        Item(referral.referral, "Referral that removes detections", "thesis figure 5.4"),
        Item(referral.referral_all_classes, "Referral by the variance of all classes", "thesis figure A.1"),
        Item(referral.referral_gains, "Gain in F1 from removing detections"),
    ],
    "Shift": [
        Item(shift.shift_subnets, "The shift under subnet dropout", "thesis figure 5.5", held_out=_ADJUSTED),
        Item(shift.shift_backbone, "The shift under backbone dropout", "thesis figure 5.6", held_out=_ADJUSTED),
        Item(shift.shift_others, "The shift in the other detectors", held_out=_ADJUSTED),
        Item(shift.shift_named, "The named shifts", held_out=_ADJUSTED),
        Item(shift.ks, "Kolmogorov-Smirnov statistics", "thesis table 5.4", held_out=_ADJUSTED),
        Item(shift.ks_floors, "KS from higher scores", held_out=_ADJUSTED),
        Item(shift.ks_checks, "KS by chance, and from histograms", held_out=_ADJUSTED),
    ],
    "Corruptions": [
        Item(severity.severity_curves, "Accuracy and uncertainty against severity", held_out=of_corruptions),
        Item(severity.severity_table, "The figures at each severity", held_out=of_corruptions),
    ],
    "Boxes": [
        Item(regression.residuals, "Box errors and predicted SDs", "thesis figure 5.7"),
        Item(regression.interval_coverage, "Coverage of box intervals"),
        Item(regression.box_scores, "How well the SDs fit"),
        Item(regression.box_baselines, "Against box size, and with the tails kept", held_out=_BASELINES),
        Item(regression.covariance, "How the sides vary together"),
        Item(regression.label_noise, "Learned scale against true label noise"),
        Item(regression.box_slices, "Box SDs by slice"),
    ],
    "LRP and PDQ": [
        Item(accuracy.lrp, "LRP, and calibration at its thresholds", "Oksuz et al.; Kuzucu et al.", held_out=_LRP),
        Item(accuracy.lrp_classes, "oLRP by class"),
        Item(accuracy.pdq, "PDQ, and the NLL per box", "Hall et al.; Harakeh and Waslander", held_out=of_pdq),
    ],
    "Calibrated estimates": [
        Item(repairs.calibrators, "What the calibrator chose"),
        Item(repairs.score_repairs, "Scores before and after calibration", held_out=on_a_part),
        Item(repairs.reliability_repaired, "Precision against the calibrated score", held_out=on_a_part),
        Item(repairs.score_repair_errors, "Errors of the calibrated scores", held_out=on_a_part),
        Item(repairs.box_scale, "Box SDs before and after calibration", held_out=on_a_part),
        Item(repairs.conformal, "Conformal boxes", held_out=on_a_part),
        Item(repairs.conformal_slices, "Conformal boxes by slice", held_out=on_a_part),
        Item(repairs.alarm, "The shift alarm", held_out=on_a_part),
        Item(repairs.alarm_rates, "Share of windows that fire", held_out=on_a_part),
    ],
    "Novel objects": [
        Item(novelty.novelty_box_std, "Box SD of known and novel objects", "thesis figure 5.10"),
        Item(novelty.autoencoder, "The autoencoder", "thesis figure 5.11"),
        Item(novelty.novelty_autoencoder, "Reconstruction error of known and novel objects", "thesis figure 5.12"),
        Item(novelty.novelty_other_autoencoders, "The other autoencoders", "thesis figure B.1"),
        Item(novelty.novelty_mahalanobis, "Mahalanobis distance of known and novel objects"),
        Item(novelty.novelty_auroc, "Telling novel from known objects"),
        Item(novelty.never_detected, "Objects that were never detected"),
    ],
    "Aleatoric and epistemic": [
        Item(epistemic.uncertainty_kinds, "The two kinds of uncertainty"),
        Item(epistemic.fractions, "Uncertainty against training data"),
        Item(epistemic.fraction_table, "Training on parts of the data", "Kendall and Gal"),
        Item(epistemic.passes, "Accuracy and calibration against passes", "Gal and Ghahramani"),
        Item(epistemic.box_sparsification, "Box error as uncertain boxes are removed", "Kendall and Gal"),
        Item(epistemic.score_sparsification, "Score error as uncertain detections are removed"),
        Item(epistemic.ause, "Area under the sparsification error"),
    ],
    "Gallery": [
        Item(gallery.boxes, "Boxes with their uncertainty", "thesis figure 5.8"),
        Item(gallery.close_ups, "From the surest box to the least sure", "thesis figure 5.9"),
        Item(gallery.both_kinds, "Boxes with both kinds of uncertainty"),
        Item(gallery.uncertain_frames, "The most uncertain frames"),
        Item(gallery.confident_mistakes, "The most confident mistakes"),
    ],
    "Models": [
        Item(models.inference, "Inference, and the audit of its screen"),
        Item(models.training, "Training"),
        Item(models.replicates, "Spread among replicates"),
    ],
}
"""The sections below the opening. Each of their items opens on a click."""

ONLY_IN_STUDIES = {
    *(referral.referral, referral.referral_all_classes, referral.referral_gains),
    *(calibration.score_bands, regression.label_noise),
}
"""The items that `evaluate` leaves out, since they reproduce a paper's protocol or need generated labels."""
NEED_A_SPREAD = {
    gallery.boxes,
    regression.residuals,
    regression.box_slices,
    epistemic.uncertainty_kinds,
    epistemic.ause,
}
"""The items that `evaluate` leaves out for a detector that gives only boxes and scores."""
_CREDIT = (
    "“Thesis” is Beckersjürgen, Uncertainty Estimation for Object Detection (2019). The studies of passes, data and "
    "sparsification follow Gal and Ghahramani (2016) and Kendall and Gal (2017)."
)


def write_report(results: Results, folder: Path) -> None:
    members = {results.method_title(name): each[0] for name, each in results.methods.items()}
    members |= {results.title(name): name for name in results.variants}
    details = {"Your methods": own_items(results)} | DETAILS
    page = Page(
        heading="Uncertainty of object detection",
        data_kind=results.data_kind,
        data=DATA_KINDS[results.data_kind],
        answer=answer(results),
        cautions=cautions(results),
        grounds=grounds(results),
        colours={title: results.colour(name) for title, name in members.items()},
        meanings={title: meaning(results.variants[name]) for title, name in members.items()},
        contents=OPENING | {name: [replace(item, folded=True) for item in items] for name, items in details.items()},
        nulls=nulls(results) if results.is_study else None,
        credit=_CREDIT,
        match_files=[file for model in results.models for file in model.match_files],
    )
    write_page(page if results.is_study else _for_evaluate(page, results), lambda item: _make(item, results), folder)


def _for_evaluate(page: Page, results: Results) -> Page:
    left_out = ONLY_IN_STUDIES if results.has_spread else ONLY_IN_STUDIES | NEED_A_SPREAD
    contents = {
        name: [replace(item, source="") for item in items if item.make not in left_out]
        for name, items in page.contents.items()
    }
    # Most users bring one detector, which has no costs to compare.
    first = next(item for item in contents["Calibration"] if item.make is reliability)
    contents["Calibration"].remove(first)
    _, curves = contents.pop("Thresholds")  # the table is part of the answer
    contents = {"The score": [replace(item, folded=False) for item in (first, curves)]} | contents
    if results.breakdowns:
        contents = {"Where it got worse": _where_it_got_worse(results)} | contents
    return replace(
        page,
        heading=f"Uncertainty of {listed(results.titles.values())}",
        data=page.data if results.data_kind == "synthetic" else None,
        contents=contents,
        credit="",
        next_steps=next_steps(results),
    )


def _where_it_got_worse(results: Results) -> list[Item]:
    pairs = {
        f"{results.title(name)} against {results.title(results.baseline)}, on {results.splits[split]}": pair
        for (name, split), pair in results.breakdowns.items()
    }
    read = partial(results.read_frame, "") if results.read_frame else None
    return breakdown_items(pairs, read, results.settings.pictures)


def _make(item: Item, results: Results) -> Block:
    if results.left_out and item.module in {*results.left_out, "advice", "claims"}:
        raise NothingToShow("it needs an analysis that was not chosen")
    block = item.make(results)
    if item.held_out:
        block = replace(block, caption=block.caption + item.held_out(results))
    if isinstance(block, Table) and not results.is_study:
        return replace(block, header=["detector" if name in ("variant", "method") else name for name in block.header])
    return block
