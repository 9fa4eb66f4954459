"""Detectors that differ only in the noise of their passes. benchmarks/compare.py uses this too."""

from typing import NamedTuple

from tests.analysis.simulate import simulated_split
from uqdet.analysis.breakdown import breakdown, judge_classes
from uqdet.analysis.compare.differences import changes_of, judged
from uqdet.analysis.compare.scores import METRICS, differences, scores
from uqdet.analysis.matching.run import Run, build_run
from uqdet.analysis.params import Statistics
from uqdet.core.params import Params

STATISTICS = Statistics(resamples=400, sequences="none")
PARAMS = Params({"calibration": {}, "regression": {}})
MAIN = [name for name, metric in METRICS.items() if metric.is_main]


class Scored(NamedTuple):
    run: Run
    scores: dict


def scored(run):
    return Scored(run, scores(run, MAIN, PARAMS))


def reports_a_change(first, later):
    pairs = differences(first.run, later.run, first.scores, later.scores, PARAMS)
    changes, _ = judged(changes_of("later", "sn", [pairs], 0.95), METRICS, 0.95)
    classes = judge_classes([breakdown(first.run.splits["test"], later.run.splits["test"])], 0.95)
    return bool(classes.worse) or any(each.verdict in ("better", "worse") for each in changes)


def simulated_pairs(runs, **of_later):
    """A name seeds the noise of the scores and the boxes."""
    for seed in range(runs):
        made = {"statistics": STATISTICS, "frames": 50, "per_frame": 10, "seed": seed, "dropout": "subnets"}
        made |= {"score_noise": 0.2, "classes": ("car", "person")}
        sides = simulated_split(name="first", **made), simulated_split(name="later", **made | of_later)
        yield tuple(scored(build_run(split)) for split in sides)
