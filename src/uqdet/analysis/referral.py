"""Which detections should go to a person?

A reviewer who corrects removes a false detection and accepts a true one. Only the order of the scores counts there,
so an under- or overconfident detector is treated as a calibrated one is.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from uqdet.analysis.inputs import Analysis, Inputs, Result, analysis
from uqdet.analysis.matching.run import Run
from uqdet.analysis.params import Referral, Statistics
from uqdet.analysis.scores import LIMITS, PLAIN, Score, named_scores, scores_for
from uqdet.core.params import Params
from uqdet.metrics.matched import MatchedDetections, findings_on
from uqdet.stats.estimate import UNIT, Estimate, divide
from uqdet.stats.findings import Findings
from uqdet.stats.resampling import leading_totals, middle_ranks, totals_of_first
from uqdet.stats.tables import Tables, percent, tabulate

CURVES = {
    "referral": ["group", "referred", "per_image", "precision", "recall", "f1"],
    "referral_corrected": ["group", "per_image", "precision", "recall", "f1"],
}
_CURVE_POINTS = 11
_UNDEFINED = {"precision": "no detection is accepted", "recall": "there are no objects", "f1": "there are no objects"}


def best_threshold(split: MatchedDetections, min_score: float) -> float | None:
    """The score to accept from for the best F1; of equals, the highest. None without a right candidate."""
    rows = split.judged(min_score)
    if not split.match.correct[rows].any():
        return None
    scores, cell = np.unique(-split.score[rows], return_inverse=True)
    true, accepted = np.bincount(cell, split.match.correct[rows]).cumsum(), np.bincount(cell).cumsum()
    return float(-scores[np.argmax(true / (accepted + len(split.objects)))])


@dataclass(frozen=True)
class Review:
    """A reviewer's corrections of the candidates `rows` of a split, of which those from `threshold` are accepted."""

    split: MatchedDetections
    rows: np.ndarray
    threshold: float

    @property
    def accepted(self) -> np.ndarray:
        return self.split.score[self.rows] >= self.threshold

    def closeness(self) -> np.ndarray:
        """Minus the number of candidates between each one and the threshold. Ties share their middle rank."""
        return -np.abs(middle_ranks(self.split.score[self.rows]) - np.count_nonzero(~self.accepted))

    def oracle(self) -> np.ndarray:
        """The best possible urgency: mistakes first, and of those the rejected true detections, which gain most F1."""
        correct = self.split.match.correct[self.rows]
        return np.where(correct == self.accepted, 0, np.where(correct, 2, 1))

    def after(self, urgency: np.ndarray, budgets: np.ndarray) -> dict[str, np.ndarray]:
        """Precision, recall and F1, each `(budgets, 1 + resamples)`, with so many referrals per frame on average."""
        split, accepted = self.split, self.accepted
        frame, correct = split.frame[self.rows], split.match.correct[self.rows]

        def referred(totals: np.ndarray) -> np.ndarray:
            return totals_of_first(totals, budgets[:, None] * split.resamples.frames[: totals.shape[-1]])

        columns = [np.ones(len(frame)), correct & ~accepted, ~correct & accepted]
        _, rescued, removed = split.resamples.ranked(referred, frame, -urgency, columns)
        true = split.resamples.total(frame, correct & accepted) + rescued
        false = split.resamples.total(frame, ~correct & accepted) - removed
        false, objects = np.where(false < 1e-9, 0, false), split.resamples.total(split.object_frame)
        return {
            "precision": divide(true, true + false),
            "recall": divide(true, objects),
            "f1": divide(2 * true, true + false + objects),
        }


def referral(runs: Iterable[Run], settings: Referral, statistics: Statistics, added: Sequence[Score] = ()) -> Tables:
    scores = scores_for("referral", added)
    return tabulate((_analyse(run, settings, scores) for run in runs), statistics, CURVES)


def main_budget(metrics: pd.DataFrame) -> str:
    """The last of `referral.budgets`, as the names in this analysis's table spell it."""
    budgets = metrics["metric"].astype("str").str.extract(r"^corrected_gain([\d.]+)$")[0].dropna()
    return str(budgets.unique()[-1]) if len(budgets) else f"{Referral().budgets[-1]:g}"


def _analyse(run: Run, settings: Referral, scores: list[Score]) -> Findings:
    findings = findings_on(*run.splits.values())
    reasons = dict(run.unusable)
    for split in run.labelled:
        rows = split.judged(settings.min_score)
        if len(rows):
            _add_split(findings, split, rows, settings, scores)
        else:
            reasons[split.name] = "there are no candidates"
    for score in scores:
        findings.skip(reasons, *(f"f1_gain{percent(share)}" for share in settings.report_at), group=score.name)
    _add_reviews(findings, run, settings, scores)
    return findings


def _add_reviews(findings: Findings, run: Run, settings: Referral, scores: list[Score]) -> None:
    reasons, threshold = dict(run.unusable), best_threshold(run.fit, settings.min_score)
    if threshold is not None:
        findings.add("val", "threshold", threshold)
    for split in (run.held_out[each.name] for each in run.labelled):
        if not len(rows := split.judged(settings.min_score)):
            reasons[split.name] = "there are no candidates"
        elif threshold is None:
            reasons[split.name] = "the fit frames have no right candidate to set a threshold by"
        else:
            _add_review(findings, Review(split, rows, threshold), settings.budgets, scores)
    for budget in settings.budgets:
        name = f"corrected_gain{budget:g}"
        for score in scores:
            findings.skip(reasons, name, *([] if score.name == PLAIN else [f"{name}_minus_score"]), group=score.name)


def _add_review(findings: Findings, review: Review, budgets: list[float], scores: list[Score]) -> None:
    """Add the gain in F1 by each criterion, and its lead over the same model's score, as a worse model gains more."""
    split, rows = review.split, review.rows
    steps = np.linspace(0, 2 * max(budgets), _CURVE_POINTS)
    frame, criteria = split.frame[rows], _criteria(split, rows, scores, review.closeness(), review.oracle())
    for criterion, urgency in criteria.items():
        if isinstance(urgency, str):
            f1 = [Estimate.missing(urgency)] * (1 + len(budgets))
        else:
            curves = review.after(urgency, np.concatenate([steps, budgets]))
            points = {metric: values[: len(steps), 0] for metric, values in curves.items()}
            findings.curve("referral_corrected", split.name, group=criterion, per_image=steps, **points)
            reported = (curves["f1"][0], *curves["f1"][len(steps) :])
            f1 = [split.resamples.estimate(values, frame, _UNDEFINED["f1"], UNIT) for values in reported]
        if criterion == PLAIN:
            findings.pooled(split.name, "f1_at_threshold", f1[0])
        for budget, after in zip(budgets, f1[1:], strict=True):
            name, gain = f"corrected_gain{budget:g}", after - f1[0]
            if gain.known and budget * len(split.images) >= len(rows):
                gain = gain.noting("the budget covers every candidate")
            if criterion == PLAIN:
                findings.pooled(split.name, name, gain, criterion)
            else:
                findings.add(split.name, name, gain, criterion)
                difference = gain - findings.estimates[split.name, name, "score"]
                findings.pooled(split.name, f"{name}_minus_score", difference, criterion)


def _add_split(
    findings: Findings, split: MatchedDetections, rows: np.ndarray, settings: Referral, scores: list[Score]
) -> None:
    steps = np.arange(0, settings.max_share + 1e-9, settings.step)
    shares = np.concatenate([steps, settings.report_at])
    per_image, frame = len(rows) / len(split.images), split.frame[rows]
    findings.add(split.name, "candidates_per_image", per_image)

    def estimate(curves: dict[str, np.ndarray], metric: str, index: int) -> Estimate:
        return split.resamples.estimate(curves[metric][index], frame, _UNDEFINED[metric], UNIT)

    score, correct = split.score[rows], split.match.correct[rows]
    # Mistakes first, then rightly rejected candidates, which cost nothing, and true positives last.
    oracle = np.where(correct != (score >= settings.accept_score), 2, np.where(correct, 0, 1))
    for criterion, urgency in _criteria(split, rows, scores, -np.abs(score - settings.accept_score), oracle).items():
        if isinstance(urgency, str):
            reason = {split.name: urgency}
            findings.skip(reason, *(f"f1_gain{percent(share)}" for share in settings.report_at), group=criterion)
            continue
        curves = _after_referring(split, rows, urgency, shares, settings.accept_score)
        points = {metric: values[: len(steps), 0] for metric, values in curves.items()}
        findings.curve("referral", split.name, group=criterion, referred=steps, per_image=steps * per_image, **points)
        if criterion == PLAIN:
            for metric in curves:
                findings.add(split.name, metric, estimate(curves, metric, 0))
        for index, share in enumerate(settings.report_at, start=len(steps)):
            for metric in ("precision", "recall"):
                findings.add(split.name, f"{metric}{percent(share)}", estimate(curves, metric, index), criterion)
            name, gain = f"f1_gain{percent(share)}", estimate(curves, "f1", index) - estimate(curves, "f1", 0)
            if criterion in LIMITS:
                findings.add(split.name, name, gain, criterion)
            else:
                harm = "referral lowers F1 where a referred detection is removed" if gain.value < 0 else ""
                findings.headline(split.name, name, gain.noting(harm), criterion, rival="score")
            if criterion != PLAIN:
                findings.add(
                    split.name, f"{name}_minus_score", gain - findings.estimates[split.name, name, "score"], criterion
                )


def _criteria(
    split: MatchedDetections, rows: np.ndarray, scores: list[Score], by_score: np.ndarray, oracle: np.ndarray
) -> dict[str, np.ndarray | str]:
    """How urgent each candidate is by each criterion, or why that is unknown.

    All are equally so at random, which gives its exact mean.
    """
    urgencies = {each.name: each.reason(split) if (own := each.of(split)) is None else own[rows] for each in scores}
    return urgencies | {PLAIN: by_score, "random": np.zeros(len(rows)), "oracle": oracle}


def _after_referring(
    split: MatchedDetections, rows: np.ndarray, urgency: np.ndarray, shares: np.ndarray, accept_score: float
) -> dict[str, np.ndarray]:
    """Precision, recall and F1, each `(shares, 1 + resamples)`."""
    frame, correct, accepted = split.frame[rows], split.match.correct[rows], split.score[rows] >= accept_score
    columns = [np.ones(len(rows)), correct & accepted, ~correct & accepted, correct & ~accepted]

    def remaining(totals: np.ndarray) -> np.ndarray:
        return totals.sum(axis=1, keepdims=True) - leading_totals(totals, shares)

    left = split.resamples.ranked(remaining, frame, -urgency, columns)
    _, true, false, rejected = np.where(left < 1e-9, 0, left)
    missed = rejected + split.resamples.total(split.object_frame) - split.resamples.total(frame, correct)
    return {
        "precision": divide(true, true + false),
        "recall": divide(true, true + missed),
        "f1": divide(2 * true, 2 * true + false + missed),
    }


@analysis("referral")
class _Referral(Analysis):
    curves = CURVES

    def run(self, inputs: Inputs, params: Params) -> Result:
        settings, statistics = params.get("referral", Referral), params.get("statistics", Statistics)
        return Result(referral(inputs.runs(), settings, statistics, named_scores(params.values)))
