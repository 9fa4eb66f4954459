"""The tables of the two studies of detectors, and taking their results from a study's folder."""

import json
import shutil
from collections import Counter
from functools import cache
from pathlib import Path

import pandas as pd
from figures import FOLDER, claims_of, decimal, markdown, results_of, with_interval

from uqdet.analysis.matching.run import methods
from uqdet.core.params import Params, read_yaml
from uqdet.study.stages.models import compared_variants
from uqdet.tables.detections_file import load_detections

_KEPT = {
    "accuracy": "map|map_minus_baseline|map_drop|ap|frames|objects|share_at_limit",
    "calibration": "d_ece|d_ece_from30|d_ece_perfect_from30|mean_score|score_minus_precision|log_loss_gain",
    "referral": r"corrected_gain[\d.]+(_minus_score)?",
    "shift": "ks|ks_minus_score",
    "regression": "nll|nll_minus_size_baseline|coverage50|coverage90|coverage90_per_box|normalised_std",
    "repairs": "d_ece_from30|d_ece_perfect_from30|coverage90|conformal_coverage|box_scale|alarm_rate_10",
    "epistemic": "(aleatoric|epistemic)_variance_over_test",
    "training": "final_fall",
}
"""The metrics that are committed, by analysis. A study's own metrics/ holds all, in several megabytes."""
_SLICE = r"(size|weather|side|occluded):.*"
_MEAN = "_replicate_mean"


def collect(name: str, study: Path) -> None:
    folder = FOLDER / name
    folder.mkdir(exist_ok=True)
    params = read_yaml(study / "params.yaml")
    variants = compared_variants(Params(params))
    models = {each.name: load_detections(study / each.predictions_file("test")).provenance for each in variants}
    costs = {each.name: json.loads((study / each.cost_file).read_bytes()) for each in variants}
    rows = [
        (member, method, models[member].title, round(costs[member]["multiply_adds_per_frame"]))
        for method, members in methods(models.values()).items()
        for member in members
    ]
    table = pd.DataFrame(rows, columns=["variant", "method", "title", "multiply_adds"])
    table.to_csv(folder / "variants.csv", index=False)
    kept = pd.concat(_kept_rows(study / "metrics" / f"{analysis}.csv") for analysis in _KEPT)
    kept.to_csv(folder / "results.csv", index=False, float_format="%.5g")
    shutil.copyfile(study / "metrics" / "claims.csv", folder / "claims.csv")


def _kept_rows(path: Path) -> pd.DataFrame:
    """A metric's name gets its analysis in front, since two analyses may share one."""
    rows = pd.read_csv(path, dtype={"metric": "str", "group": "str"}).fillna({"group": ""}).dropna(subset="value")
    rows = rows[rows["metric"].str.fullmatch(f"({_KEPT[path.stem]})({_MEAN})?") & ~rows["group"].str.fullmatch(_SLICE)]
    classes = pd.read_csv(path.with_name("accuracy.csv")).query("metric == 'ap'")["group"]
    rows = rows[~rows["group"].isin(classes) | (path.stem == "accuracy")]
    rows = rows.assign(metric=f"{path.stem}." + rows["metric"])
    return rows[["variant", "split", "metric", "group", "value", "low", "high"]]


@cache
def _variants(study: str) -> pd.DataFrame:
    return pd.read_csv(FOLDER / study / "variants.csv")


def _titles(study: str) -> dict[str, str]:
    return dict(_variants(study)[["method", "title"]].drop_duplicates().to_numpy())


def _row(study: str, method: str, split: str, metric: str, group: str) -> pd.Series | None:
    """For a group of replicates, their mean. It has an interval where the study pooled them."""
    results, variants = results_of(study), _variants(study)
    members = variants.loc[variants["method"] == method, "variant"].tolist() or [method]
    if (pooled := (method, split, metric + _MEAN, group)) in results.index:
        return results.loc[pooled]
    keys = [key for member in members if (key := (member, split, metric, group)) in results.index]
    if len(keys) < len(members):
        return None
    return results.loc[keys[0]] if len(keys) == 1 else results.loc[keys].mean().drop(["low", "high"])


def _cell(study: str, method: str, column: str) -> str:
    """`column` is `SPLIT METRIC[/GROUP] DIGITS`, and ends in `ci` if it shows the interval."""
    split, key, digits, *interval = column.split()
    metric, _, group = key.partition("/")
    if (row := _row(study, method, split, metric, group)) is None:
        return ""
    return with_interval(row, int(digits)) if interval else decimal(row["value"], int(digits))


def _by_method(study: str, columns: dict[str, str]) -> list[list[str]]:
    rows = [
        [title, *(_cell(study, method, column) for column in columns.values())]
        for method, title in _titles(study).items()
    ]
    return [row for row in rows if any(row[1:])]


def _table(study: str, columns: dict[str, str], only_complete: bool = False) -> str:
    rows = [row for row in _by_method(study, columns) if all(row) or not only_complete]
    return markdown(["variant", *columns], rows)


def accuracy(study: str) -> str:
    columns = {
        "mAP": "test accuracy.map 3 ci",
        "minus noDrop": "test accuracy.map_minus_baseline 3 ci",
        "mAP at night": "shifted accuracy.map 3",
        "car AP": "test accuracy.ap/car 3",
        "car AP at night": "shifted accuracy.ap/car 3",
    }
    costs = _variants(study).groupby("method", sort=False)["multiply_adds"].mean()
    rows = zip(_by_method(study, columns), costs / costs["nodrop"], strict=True)
    return markdown(["variant", *columns, "compute"], ([*row, f"{cost:.1f}x"] for row, cost in rows))


def scores(study: str) -> str:
    columns = {
        "score minus precision": "test calibration.score_minus_precision/high 3",
        "D-ECE": "test repairs.d_ece_from30/raw 3",
        "after Platt": "test repairs.d_ece_from30/platt 3",
        "if perfect": "test repairs.d_ece_perfect_from30/platt 3",
        "after Platt, at night": "shifted repairs.d_ece_from30/platt 3",
    }
    return _table(study, columns)


def mistakes(study: str) -> str:
    columns = {
        "F1 gain by score, 4.3 checks": "test referral.corrected_gain4.3/score 3",
        "variance minus score, 4.3 checks": "test referral.corrected_gain4.3_minus_score/variance 3 ci",
        "variance minus score, 1 check": "test referral.corrected_gain1_minus_score/variance 3 ci",
        "fall in log loss from variance": "test calibration.log_loss_gain/variance 3 ci",
    }
    return _table(study, columns, only_complete=True)


def boxes(study: str) -> str:
    columns = {
        "NLL minus the size baseline's": "test regression.nll_minus_size_baseline 2 ci",
        "90% coverage": "test regression.coverage90 2 ci",
        "coverage at night": "shifted regression.coverage90 2",
        "of whole boxes": "test regression.coverage90_per_box 2",
        "matched at IoU 0.1": "test regression.coverage90/iou:0.1 2",
        "fitted factor": "val repairs.box_scale 1",
        "coverage with it": "test repairs.coverage90/scaled 2",
    }
    return _table(study, columns)


def night(study: str) -> str:
    columns = {
        "KS of the score": "shifted shift.ks/score 3",
        "KS of adjusted variance minus score": "shifted shift.ks_minus_score/adjusted_variance 3 ci",
        "alarm by score": "shifted repairs.alarm_rate_10/score 2",
        "alarm by adjusted variance": "shifted repairs.alarm_rate_10/adjusted_variance 2",
        "alarm by number of detections": "shifted repairs.alarm_rate_10/detections 2",
    }
    return _table(study, columns, only_complete=True)


def claims(*studies: str) -> str:
    """How many of the variants that a claim names got each verdict."""
    rows = []
    for name, text in claims_of(studies[0])[["claim", "text"]].drop_duplicates().to_numpy():
        tested = (own[own["claim"] == name].dropna(subset="value") for own in map(claims_of, studies))
        verdicts = (own["verdict"].mask(own["withheld"].fillna("") != "", "withheld") for own in tested)
        counts = map(Counter, verdicts)
        cells = [", ".join(f"{verdict} ({n})" for verdict, n in own.most_common()) or "not tested" for own in counts]
        rows.append([name, text, *cells])
    return markdown(["#", "claim", *({"detr": "DETR", "laptop": "RetinaNet"}[study] for study in studies)], rows)
