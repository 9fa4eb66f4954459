"""How often an audit's intervals cover, and how many labels they save against a plain random sample.

    python benchmarks/audit.py LABELS RESULTS [--splits 4] [--draws 400]

Each split calibrates on a random half of the videos or frames, and audits the other half with 50 frames.

sound      the calibration's thresholds for the best F1
high       one threshold at which the audited frames have a precision of about 0.994
wrong      as sound, but the chances are turned around in a random half of the frames, and near 1 in the others
high+wrong both
extended   as sound, with 100 more frames if the first interval holds the truth, which is the worst case

The plain sample draws evenly, and gets the usual 95% interval for a ratio (Korn and Graubard), which keeps no risk for
a later look. The saving is the number of frames that it needs for the audit's mean width, over 50. The detections are
matched once, and every draw goes through the product's estimator.
"""

import argparse
import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri, stdtrit

import uqdet
from uqdet.calibration.applying import with_columns
from uqdet.calibration.calibrator import fit_matched
from uqdet.metrics.matched import MatchedDetections
from uqdet.monitoring.audit.draw import USUAL_RECALL, Draw, Forecast, frame_shares
from uqdet.monitoring.audit.estimate import expected_reach, precision_of, recall_of
from uqdet.monitoring.audit.looks import risk_of_look
from uqdet.stats.params import Statistics

FRAMES, MORE_FRAMES, HIGH = 50, 100, 0.994
PLAIN_SIZES = np.array([25, 35, 50, 70, 100, 140, 200, 280, 400, 560])
RISKS = {1: risk_of_look([FRAMES]), 2: risk_of_look([FRAMES, FRAMES + MORE_FRAMES])}
ESTIMATORS = {"precision": precision_of, "recall": recall_of}


@dataclass(frozen=True)
class Site:
    """The audited frames. The counts are `(frames,)`, and the audit sees only those of the frames that it draws."""

    forecast: Forecast
    right: np.ndarray
    trials: dict[str, np.ndarray]


def sites(split: MatchedDetections, count: int, rng: np.random.Generator) -> Iterator[dict[str, Site]]:
    for number in range(count):
        if number % 2 == 0:
            side = rng.permutation(split.unit.max() + 1) % 2
        first = (side == number % 2)[split.unit]
        yield settings_of(split.select(split.images[first]), split.select(split.images[~first]), rng)


def settings_of(fit: MatchedDetections, new: MatchedDetections, rng: np.random.Generator) -> dict[str, Site]:
    fitted, frames, match = fit_matched(uqdet.Calibrator(best_f1=True), fit).fitted, len(new.images), new.match
    rows = with_columns(fitted, new.detections).rows
    chance, best_f1 = rows["calibrated_score"].to_numpy(), rows["accepted"].fillna(False).to_numpy(bool)
    recalls = {name: group.recall or USUAL_RECALL for group in fitted.thresholds.groups for name in group.classes}
    wrong = np.where(rng.random(frames)[new.frame] < 0.5, 1 - chance, chance**0.01)
    ranked = (judged := new.judged(0))[np.argsort(-new.score[judged])]
    precise = np.flatnonzero(match.correct[ranked].cumsum() >= HIGH * np.arange(1, len(ranked) + 1))
    high = new.score >= new.score[ranked[precise[-1]]]

    def site(chance: np.ndarray, accepted: np.ndarray, recalls: dict[str, float]) -> Site:
        recall = np.array([recalls.get(name, USUAL_RECALL) for name in new.classes])
        right, judged = (np.bincount(new.frame, accepted & each, frames) for each in (match.correct, ~match.ignored))
        trials = {"precision": judged, "recall": np.bincount(new.object_frame, minlength=frames)}
        return Site(Forecast.of(new.frame, new.label, chance, accepted, recall, frames), right, trials)

    return {
        "sound": site(chance, best_f1, recalls),
        "high": site(chance, high, {}),
        "wrong": site(wrong, best_f1, recalls),
        "high+wrong": site(wrong, high, {}),
    }


def interval(site: Site, draw: Draw, measure: str, look: int) -> tuple[float, float]:
    ratio = ESTIMATORS[measure](draw, site.forecast, site.right[draw.frames], site.trials[measure][draw.frames])
    return ratio.interval(RISKS[look]) if ratio else (0, 1)


def plain_width(hits: np.ndarray, trials: np.ndarray, count: int, rng: np.random.Generator, draws: int) -> float:
    drawn = np.array([rng.choice(len(hits), count, replace=False) for _ in range(draws)])
    hits, trials, total, share = hits[drawn], trials[drawn], np.maximum(trials[drawn].sum(axis=1), 1), count / len(hits)
    value = hits.sum(axis=1) / total
    variance = (1 - share) * count * (hits - value[:, None] * trials).var(axis=1, ddof=1) / total**2
    size = np.divide(value * (1 - value), variance, out=total.astype(float), where=variance > 0)
    size *= (ndtri(0.025) / stdtrit(count - 1, 0.025)) ** 2
    low = np.nan_to_num(betaincinv(size * value, size * (1 - value) + 1, 0.025), nan=0)
    return float((np.nan_to_num(betaincinv(size * value + 1, size * (1 - value), 0.975), nan=1) - low).mean())


def plain_frames(site: Site, measure: str, width: float, rng: np.random.Generator, draws: int) -> float:
    """How many a plain sample needs for this width. At most the last of PLAIN_SIZES."""
    sizes = PLAIN_SIZES[len(site.right) > PLAIN_SIZES]
    widths = np.array([plain_width(site.right, site.trials[measure], size, rng, draws) for size in sizes])
    return float(np.exp(np.interp(-np.log(width), -np.log(widths), np.log(sizes))))


def measured(name: str, site: Site, draws: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    empty, objects = Draw(frame_shares([site.forecast])), site.trials["recall"]
    samples = [empty.extended(FRAMES, rng) for _ in range(draws)]
    boxes = np.mean([objects[each.frames].sum() for each in samples])
    foretold = dict(zip(ESTIMATORS, expected_reach(samples[0], site.forecast, RISKS[1]), strict=True))
    for measure in ESTIMATORS:
        truth = site.right.sum() / site.trials[measure].sum()
        low, high = np.transpose([interval(site, each, measure, 1) for each in samples])
        row = {
            "setting": name,
            "measure": measure,
            "truth": truth,
            "coverage": np.mean((low <= truth) & (truth <= high)),
        }
        row |= {"half width": (high - low).mean() / 2, "foretold": foretold[measure]}
        if name != "sound":
            yield row
            continue
        needed = plain_frames(site, measure, (high - low).mean(), rng, draws)
        yield row | {"frames saved": needed / FRAMES, "boxes saved": needed * objects.mean() / boxes}
        # Stopping at a miss, and going on otherwise, counts every audit in which either look misses.
        for index in np.flatnonzero((low <= truth) & (truth <= high)):
            low[index], high[index] = interval(site, samples[index].extended(MORE_FRAMES, rng), measure, 2)
        covers = np.mean((low <= truth) & (truth <= high))
        yield row | {"setting": "extended", "coverage": covers, "half width": (high - low).mean() / 2, "foretold": None}


def report(settings: list[dict[str, Site]], draws: int, rng: np.random.Generator) -> None:
    rows = [row for each in settings for name, site in each.items() for row in measured(name, site, draws, rng)]
    table = pd.DataFrame(rows).groupby(["setting", "measure"], sort=False)
    lowest = table[["coverage", "frames saved"]].min().add_prefix("least ")
    print(f"Means over {len(settings)} splits of {draws} draws each, and the least of any split.")
    print(table.mean().join(lowest).round(3).to_string(na_rep=""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels")
    parser.add_argument("results")
    parser.add_argument("--splits", type=int, default=4)
    parser.add_argument("--draws", type=int, default=400)
    arguments = parser.parse_args()
    logging.getLogger("uqdet").setLevel(logging.ERROR)
    labels, rng = uqdet.read_labels(arguments.labels), np.random.default_rng(0)
    split = MatchedDetections("all", uqdet.read_predictions(arguments.results, labels), labels, Statistics())
    print(split.sequences.describe(split.images) or f"{len(split.images):,} frames are independent.")
    report(list(sites(split, arguments.splits, rng)), arguments.draws, rng)


if __name__ == "__main__":
    main()
