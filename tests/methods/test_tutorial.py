"""docs/tutorials/student-t.md from its first line, at the size of the profile tiny."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from scipy import stats

import uqdet
from tests.methods.examples import blocks, file_of
from tests.pipeline.conftest import SCORE_FLOORS
from tests.pipeline.study import Study
from tests.pipeline.test_docs import run_commands, run_python
from uqdet.metrics.box_errors import BoxErrors
from uqdet.metrics.matched import MatchedDetections
from uqdet.stats.params import Statistics
from uqdet.tables.labels import load_labels

pytestmark = pytest.mark.slow
IOU = 0.2
"""At 0.5, so small a model finds too few objects for an interval."""


def smaller(words):
    if words[:2] == ["uqdet", "profile"]:
        floors = [f"{key}=0.001" for key in (*SCORE_FLOORS, "regression.min_score")]
        return ["uqdet", "profile", "tiny", *words[3:], *floors, f"statistics.iou={IOU}"]
    return words


def box_errors(study, variant):
    found = uqdet.read_predictions(study.folder / f"data/predictions/{variant}/test.parquet")
    split = MatchedDetections(
        "test", found, load_labels(study.folder / "data/splits/test.parquet"), Statistics(iou=IOU)
    )
    return BoxErrors.of(split, 0.001)


def student(errors, df=4):
    return stats.t(df, scale=errors.std(floor=0.01) * np.sqrt((df - 2) / df))


def by_object(errors, law):
    return pd.Series(-law.logpdf(errors.residual).mean(axis=1), errors.objects)


def test_the_tutorial_gives_the_paired_difference_that_scipy_gives(tmp_path, monkeypatch, capsys, undrawn):
    study = Study(tmp_path / "home")
    for language, code in blocks("tutorials/student-t.md"):
        if language == "sh":
            run_commands(study, code, smaller)
        elif language == "py":
            (study.folder / "methods" / file_of(code)).write_text(code)
        elif language == "yaml":
            study.set(YAML(typ="safe").load(code))
        elif language == "python":
            capsys.readouterr()
            run_python(study, code)

    printed = re.search(r"test +(\S+) +(\S+) +(\S+)", capsys.readouterr().out)
    value, low, high = map(float, printed.groups())
    own, theirs = box_errors(study, "student"), box_errors(study, "laplace")
    laplace = stats.laplace(scale=theirs.std(floor=0.01) / np.sqrt(2))
    assert value == pytest.approx((by_object(own, student(own)) - by_object(theirs, laplace)).mean(), abs=1e-4)
    assert low < value < high
    rows = pd.read_csv(study.folder / "metrics/regression.csv").query("variant == 'student' and split == 'test'")
    figures = rows[rows["group"].isna()].set_index("metric")["value"]
    assert figures["nll"] == pytest.approx(by_object(own, student(own)).mean(), abs=1e-4)
    assert figures["coverage50"] == pytest.approx((np.abs(own.residual) <= student(own).ppf(0.75)).mean(), abs=1e-4)
    assert "Student-t" in set(pd.read_csv(study.folder / "plots/interval_coverage.csv")["title"])
    assert "the box head of methods/student_t.py" in (study.folder / "report/index.html").read_text()

    away_from_the_study(study, tmp_path, monkeypatch)
    with_another_tail(study, own)


def away_from_the_study(study, tmp_path, monkeypatch):
    """Predictions and calibration files name the family in full, so they need no method file."""
    monkeypatch.chdir(tmp_path)
    found = uqdet.read_predictions(study.folder / "data/predictions/student/test.parquet")
    for name in ("found.json", "found.csv"):
        uqdet.write_predictions(found, name)
        assert uqdet.read_predictions(name).provenance.box_family == "t(4)"
    calibration = shutil.copy(study.folder / "data/calibration/student.json", tmp_path)
    assert json.loads(Path(calibration).read_text())["box_family"] == "t(4)"
    assert len(uqdet.Calibrator.load(calibration).apply(found).rows) == len(found.rows)
    uqdet.export(calibration, "calibrator.onnx")


def with_another_tail(study, before):
    study.commit()
    path = study.folder / "methods/student_t.py"
    path.write_text(path.read_text().replace("DF = 4", "DF = 8"))
    forget_methods()
    ran = study.stages_run("repro", "infer")
    assert ran == {"train@student", "infer@student"}
    study.uqdet("compare", "HEAD", "workspace", "--variant", "student", "--metric", "box_nll", "--out", "compared")
    after = box_errors(study, "student")
    differences = pd.read_csv(study.folder / "compared/differences.csv").query(
        "split == 'test' and metric == 'box_nll'"
    )
    expected = (by_object(after, student(after, 8)) - by_object(before, student(before))).mean()
    assert differences["value"].item() == pytest.approx(expected, abs=1e-4)


def forget_methods():
    """As a new process has. These stages run in the test's own."""
    from uqdet.models.heads import box_head

    box_head._added.clear()
    for name in [name for name in sys.modules if name.startswith("_uqdet_methods_")]:
        del sys.modules[name]
