"""Which frames and thresholds the literature's metrics read. tests/metrics holds them against their authors' code."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import uqdet
from tests.metrics.scenes import scene
from tests.metrics.test_lrp import AT_THRESHOLDS, OPTIMAL
from uqdet.analysis.literature import split_pdq
from uqdet.metrics.box_errors import BoxErrors
from uqdet.stats.tables import look_up

TEST, VAL = scene(1), scene(2)
BOTH = TEST.labels | {
    "images": TEST.labels["images"] + VAL.labels["images"],
    "annotations": [
        each | {"id": number} for number, each in enumerate(TEST.labels["annotations"] + VAL.labels["annotations"])
    ],
}


def only_named(labels, *results):
    named = {each["image_id"] for own in results for each in own}
    return labels | {
        "images": [each for each in labels["images"] if each["id"] in named],
        "annotations": [each for each in labels["annotations"] if each["image_id"] in named],
    }


def test_the_summary_has_fiveais_values_at_thresholds_from_the_fit_frames():
    labels = only_named(BOTH, TEST.results, VAL.results)
    summary = uqdet.evaluate(labels, TEST.results, fit=VAL.results, analyses=["literature"]).summary
    expected = {"olrp": OPTIMAL[""][0]} | {name: AT_THRESHOLDS[0.0][name] for name in ("laece0", "laace0")}
    assert {name: summary[name] for name in expected} == pytest.approx(expected, abs=1e-8)


def test_pdq_is_scored_on_all_frames_only_at_a_threshold_that_is_given():
    def counted(settings):
        result = uqdet.evaluate(TEST.labels, TEST.results, analyses=["literature"], settings=settings)
        table = result.tables["literature"]
        return result.summary["pdq"], table.loc[table["metric"].isin(["pdq_tp", "pdq_fn"]), "value"].sum()

    pdq, objects = counted({"regression.pdq_min_score": 0.4})
    assert pdq == split_pdq(TEST.split(), 0.4)["pdq"].value
    assert objects == len(TEST.labels["annotations"]) > counted({})[1] > 0


def test_without_frames_to_score_on_there_is_a_reason_and_no_number():
    result = uqdet.evaluate(
        only_named(TEST.labels, TEST.results), TEST.results, fit=TEST.results, analyses=["literature"]
    )
    assert [result.summary[name] for name in ("laece0", "laace0", "pdq")] == [None] * 3
    (note,) = result.tables["literature"].query("metric == 'pdq' and split == 'test'")["note"]
    assert "fitted on all of these frames" in note


def test_the_joint_nll_reads_the_correlations_of_bbox_covar():
    full = TEST.stating("full")
    table = uqdet.evaluate(full.labels, full.results, analyses=["regression"]).tables["regression"]
    errors, name = BoxErrors.of(full.split()), table["variant"].iloc[0]
    pairs = list(zip(errors.residual, TEST.covariance[errors.rows], strict=True))
    joint = -np.mean([multivariate_normal(cov=covariance).logpdf(error) for error, covariance in pairs])
    diagonal = -np.mean([multivariate_normal(cov=covariance * np.eye(4)).logpdf(error) for error, covariance in pairs])
    assert look_up(table, name, "test", "joint_nll")["value"] == pytest.approx(joint, rel=1e-5)
    assert look_up(table, name, "test", "joint_nll_minus_diagonal")["value"] == pytest.approx(
        joint - diagonal, rel=1e-4
    )


def test_a_family_that_is_read_as_gaussian_is_named(caplog):
    full = TEST.stating("full")
    laplace = [each | {"bbox_family": "laplace"} for each in full.results]
    table = uqdet.evaluate(full.labels, laplace, analyses=["regression"]).tables["regression"]
    assert "as Gaussian, not as laplace" in look_up(table, table["variant"].iloc[0], "test", "joint_nll")["note"]
    other = [each | {"score": 0.9 * each["score"]} for each in full.results]
    assert uqdet.merge([laplace, other]).provenance.box_family == "gaussian"
    assert "the box families gaussian, laplace" in caplog.text
