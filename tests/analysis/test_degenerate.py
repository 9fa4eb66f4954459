"""Inputs on which most statistics are undefined: a null has a reason, and nothing crashes or warns."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.analysis.cases import row_of
from tests.analysis.simulate import simulate
from uqdet import Calibrator
from uqdet.analysis.analyses import ANALYSES
from uqdet.analysis.claims.verdicts import claims
from uqdet.analysis.inputs import Inputs
from uqdet.analysis.matching.run import build_run
from uqdet.analysis.params import ANALYSIS_SECTIONS, Statistics
from uqdet.core.params import Params
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.tables import Tables

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FEW = Statistics(resamples=20)


def correct(labels, detections):
    return MatchedDetections("any", detections, labels, FEW).match.correct


def with_rows(detections, **columns):
    return replace(detections, rows=detections.rows.assign(**columns))


def exact(labels, detections):
    rows = labels.boxes[["image", "label", "x1", "y1", "x2", "y2"]].assign(score=1.0)
    return labels, replace(detections, rows=rows, frames=detections.frames.assign(width=np.nan, brightness=np.nan))


# Name: the change to (labels, detections), and a metric that it leaves undefined.
CASES = {
    "no detections": (lambda a, b: (a, b[np.zeros(len(b.rows), bool)]), "d_ece", ""),
    "all correct": (lambda a, b: (a, b[correct(a, b)]), "min_uncertainty_error", "score"),
    "all wrong": (lambda a, b: (a, b[~correct(a, b)]), "mean_error", ""),
    "no objects": (lambda a, b: (replace(a, boxes=a.boxes[:0]), b), "map", ""),
    "one class": (lambda a, b: (replace(a, boxes=a.boxes.assign(label="car")), with_rows(b, label="car")), "ap", "bus"),
    "three frames": (lambda a, b: (a, b.select(b.frames["image"][:3])), "conformal_coverage", ""),
    "no frames": (lambda a, b: (a, b.select([])), "map", ""),
    "one pass": (lambda a, b: (a, with_rows(b, score_var=np.nan)), "f1_gain10", "variance"),
    "no spread": (lambda a, b: (a, with_rows(b, score=0.5, score_var=0.0)), "alarm_rate_5", "adjusted_variance"),
    "the labels themselves": (exact, "nll", "size_baseline"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_what_is_undefined_is_null_with_a_reason(case, tmp_path):
    change, metric, group = CASES[case]
    splits = {}
    for name in ("test", "shifted", "val"):
        labels, detections = change(*simulate(24, 10, split=name, dropout="subnets", head="laplace"))
        splits[name] = MatchedDetections(name, detections, labels, FEW)
    runs = [build_run(**splits)]
    inputs, params = Inputs(runs), Params({name: {} for name in ANALYSIS_SECTIONS} | {"statistics": FEW.model_dump()})
    inputs.after_passes, inputs.fractions = lambda _: [(0, splits["test"])], lambda _: [(0.25, runs[0])]
    results = {name: analysis.run(inputs, params) for name, analysis in ANALYSES.items() if not analysis.needs_study}
    tables, fitted = {name: result.tables for name, result in results.items()}, results["repairs"].calibrations
    metrics = pd.concat(each.metrics for each in tables.values())
    assert np.isnan(row_of(Tables(metrics, {}), metric, group)["value"])
    assert (metrics.loc[metrics["value"].isna(), "note"] != "").all()
    assert not np.isinf(metrics[["value", "low", "high"]]).any(axis=None)
    assert not ((metrics["low"] > metrics["value"] + 1e-9) | (metrics["high"] < metrics["value"] - 1e-9)).any()
    verdicts = claims({name: each.metrics for name, each in tables.items()}, [runs[0].provenance], FEW.level)
    if case in ("three frames", "no frames", "no detections"):
        assert set(verdicts["verdict"]) == {"inconclusive"}
    fitted["nodrop"].save(tmp_path / "fitted.json")
    assert "outer_x1" in Calibrator.load(tmp_path / "fitted.json").apply(splits["test"].detections).rows
