"""The analysis stages, from a prediction cache to their files."""

import json

import pandas as pd
import pytest

from tests.analysis.simulate import write_study
from uqdet.analysis.analyses import ANALYSES
from uqdet.core.params import Params
from uqdet.stats.tables import METRIC_COLUMNS, look_up
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.tables import read_metrics
from uqdet.tables.detections_file import load_detections, save_detections
from uqdet.tables.labels import load_labels, save_labels

pytestmark = pytest.mark.slow

BOTH = {"dropout": "subnets", "rate": "dropout.p", "head": "laplace"}
VARIANTS = {
    "nodrop": {"rate": "dropout.none"},
    "sn": {"dropout": "subnets", "rate": "dropout.p"},
    "bb": {"dropout": "backbone", "rate": "dropout.p"},
    "laplace": {"rate": "dropout.none", "head": "laplace"},
    "gauss": {"rate": "dropout.none", "head": "gaussian"},
    "combined": BOTH,
}
STUDIES = {
    "novelty": {"rate": "dropout.none", "head": "laplace", "switch": "novelty.enabled"},
    "quarter": BOTH | {"switch": "epistemic.fractions", "fraction": 0.25},
}


def run_stages(stages=(*ANALYSES, "losses", "summary", "claims"), **changes):
    values = {name: {} for name in (*ANALYSES, "names")} | {"variants": VARIANTS, "studies": STUDIES}
    values |= {"statistics": {"resamples": 40}, "novelty": {"min_side": 0}, "shift": {"permutations": 9}}
    for stage in stages:
        run_stage(stage, Params(values | changes))


def test_a_whole_study_tests_every_claim(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path, VARIANTS, STUDIES, passes=[2], frames=40, per_frame=12)
    run_stages()

    claims = pd.read_csv("metrics/claims.csv")
    assert claims["claim"].nunique() == 21 and claims[["value", "low", "high"]].notna().all(axis=None)
    assert claims.set_index("claim").loc[["6c", "9a"], "verdict"].eq("holds").all()
    for path in [*tmp_path.glob("metrics/*.csv"), *tmp_path.glob("plots/*.csv")]:
        assert set(pd.read_csv(path)["data"]) == (set() if path.stem == "severity" else {"synthetic"}), path
    reliability = pd.read_csv("plots/reliability.csv")
    assert set(reliability["split_name"]) == {"DAY", "NIGHT"}
    assert len(reliability[["variant", "colour"]].drop_duplicates()) == reliability["colour"].nunique() == len(VARIANTS)

    summaries = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("metrics/summary/*")}
    assert set(summaries) == set(VARIANTS) == {path.stem for path in tmp_path.glob("data/calibration/*")}
    assert list(summaries["nodrop"]) == list(summaries["combined"]) and len(summaries["nodrop"]) <= 16
    assert summaries["nodrop"]["box_nll"] is None and None not in summaries["combined"].values()
    assert summaries["sn"]["map50_test"] == round(look_up(read_metrics("accuracy"), "sn", "test", "map")["value"], 4)

    run_stages(["summary"], variants={"sn": VARIANTS["sn"]})
    assert [path.name for path in tmp_path.glob("metrics/summary/*")] == ["sn.json"]


def test_one_variant_with_nothing_shifted_and_no_studies_gives_the_same_bytes_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variants = {"007": VARIANTS["sn"]}
    write_study(tmp_path, variants, frames=20, per_frame=8)
    labels, predictions = tmp_path / "data/splits/shifted.parquet", tmp_path / "data/predictions/007/shifted.parquet"
    save_labels(load_labels(labels).select([]), labels)
    save_detections(load_detections(predictions).select([]), predictions)

    outputs = []
    for _ in range(2):
        run_stages(variants=variants, epistemic={"fractions": False, "passes": []})
        outputs.append({path: path.read_bytes() for path in tmp_path.rglob("*") if path.suffix in (".csv", ".json")})
    assert outputs[0] == outputs[1]
    assert (tmp_path / "metrics/novelty.csv").read_text() == ",".join(METRIC_COLUMNS) + "\n"
    assert all(pd.read_csv(f"plots/{name}.csv").empty for name in ("novelty", "passes", "fractions", "shift"))
    assert json.loads((tmp_path / "metrics/summary/007.json").read_text())["map50_shifted"] is None
    assert (
        pd.read_csv("metrics/claims.csv").set_index("claim").loc["2", "note"]
        == "not tested: there are no shifted frames"
    )


def test_a_study_on_all_the_data_is_preferred_to_a_variant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variants = {"combined": BOTH}
    studies = {"quarter": STUDIES["quarter"], "whole": BOTH | {"switch": "epistemic.fractions"}}
    write_study(tmp_path, variants, studies, frames=12, per_frame=8)
    run_stages(["epistemic"], variants=variants, studies=studies)
    ratios = read_metrics("epistemic").query("metric == 'epistemic_variance_over_full'")
    assert set(ratios["variant"]) == {"whole"} and ratios["value"].tolist() == pytest.approx([4, 4], rel=0.05)


def test_replicates_add_no_rows_and_each_study_is_paired_with_its_seed(tmp_path, monkeypatch):
    def replicated(entries, *names):
        copies = {f"{name}{seed}": entries[name] | {"seed": seed, "group": name} for name in names for seed in (1, 2)}
        return {name: entries[name] for name in names} | copies

    monkeypatch.chdir(tmp_path)
    variants, studies = replicated(VARIANTS, "nodrop", "combined"), replicated(STUDIES, "novelty", "quarter")
    write_study(tmp_path, variants, studies, frames=24, per_frame=12)
    history = tmp_path / "data/studies/quarter2/model/model.history.json"
    history.write_text(history.read_text().replace("0.499", "0.4"))
    (tmp_path / "data/studies/quarter2/base/model.safetensors").write_bytes(b"its own")
    run_stages(variants=variants, studies=studies)
    claims = pd.read_csv("metrics/claims.csv").dropna(subset="value")
    assert not claims.duplicated(["claim", "variant"]).any()
    assert set(claims["variant"]) == {"nodrop", "combined", "novelty"}
    by_claim = claims.set_index("claim")
    assert by_claim.loc[["5a", "7b", "9a", "10b"], "scope"].eq("3 seeds of one base").all()
    assert by_claim.loc["9a", "value"] == pytest.approx(4, rel=0.05)
    assert read_metrics("training").query("metric == 'other_base'")["variant"].tolist() == ["combined2"]
    assert set(claims.loc[claims["note"].str.contains("under-trained", na=False), "claim"]) == {"9a", "9c"}
