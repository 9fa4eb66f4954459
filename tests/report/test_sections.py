"""Sections of a study whose variants differ in their shifts and frames."""

from dataclasses import replace

import pytest

from tests.analysis.cases import value_of
from tests.analysis.simulate import QUICK, simulated_run
from uqdet.analysis.accuracy import accuracy
from uqdet.analysis.matching.run import build_run
from uqdet.analysis.params import Accuracy, Names, Report, Shift
from uqdet.analysis.shift import shift
from uqdet.report.results import Results, ShownShift
from uqdet.report.sections.cautions import grounds
from uqdet.report.sections.comparison import comparison
from uqdet.report.sections.models import replicates
from uqdet.report.sections.shift import shift_others
from uqdet.report.survey import survey
from uqdet.tables.provenance import Coverage

NO_COCO = Accuracy(coco=False)


def results_of(runs, metrics, curves=None, **more):
    surveys = [survey(run, Report(pictures=0)) for run in runs]
    return Results(metrics, curves or {}, None, surveys, Names(), QUICK, **more)


def test_replicates_are_pooled_under_a_named_shift_too():
    runs = [simulated_run(shift=None, name=name, group="nodrop") for name in ("nodrop", "again")]
    runs = [run.with_shift(run.splits["test"].select(run.splits["test"].images[:20], "fog")) for run in runs]
    tables = accuracy(runs, NO_COCO, QUICK)
    curve = tables.metrics.query("split == 'fog'").assign(group="severity:1").query("metric.str.startswith('map_rep')")
    metrics = {"accuracy": tables.metrics, "severity": curve}
    table = replicates(results_of(runs, metrics, named_shifts={"fog": ShownShift("fog 3", None)}))
    means = {(row[1], row[2]): row[4].value for row in table.rows}
    own = [value_of(tables, "map", "", "fog", name) for name in ("nodrop", "again")]
    assert means["fog 3", "map"] == pytest.approx(sum(own) / 2)
    assert ("fog", "map severity:1") in means


def test_inserted_dropout_is_in_a_figure_of_the_shift():
    runs = [simulated_run(name="yolo", dropout="inserted")]
    tables = shift(runs, Shift(permutations=19), QUICK)
    figure = shift_others(results_of(runs, {"shift": tables.metrics}, tables.curves)).figure
    assert "yolo" in [text.get_text() for text in figure.legends[0].texts]


def test_the_comparison_marks_a_variant_on_other_frames():
    whole, other = (simulated_run(shift=None, name=name).splits["test"] for name in ("nodrop", "part"))
    runs = [build_run(whole), build_run(other.select(other.images[:30]))]
    table = comparison(results_of(runs, {"accuracy": accuracy(runs, NO_COCO, QUICK).metrics}))
    assert [row[1].note for row in table.rows] == ["", "not scored on the same test frames as the baseline"]


def test_the_sequences_are_told_though_the_first_variant_lacks_the_test_frames():
    results = results_of([simulated_run(shift=None, name=name) for name in ("lacking", "nodrop")], {})
    lacking, baseline = results.models
    skipped = lacking.provenance.model_copy(update={"coverage": Coverage(skipped="it has none")})
    models = [replace(lacking, by_split={"test": skipped}), replace(baseline, sequences={"test": "7 videos."})]
    text = " ".join(grounds(replace(results, models=models)))
    assert "leaving out one sequence" in text and "7 videos." in text
