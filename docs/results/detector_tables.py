"""The tables of the studies of detectors, and taking their results from a study's folder."""

import base64
import json
import re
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
    "referral": r"(corrected_gain[\d.]+|f1_gain\d+)(_minus_score)?|f1|candidates_per_image",
    "shift": "ks|ks_minus_score",
    "regression": "nll|nll_minus_size_baseline|coverage50|coverage90|coverage90_per_box|normalised_std",
    "repairs": "d_ece_from30|d_ece_perfect_from30|coverage90|conformal_coverage|box_scale|alarm_rate_10",
    "epistemic": "(aleatoric|epistemic)_variance_over_(test|full)|map",
    "novelty": "novelty_auroc|auroc_gain|predictions|never_detected",
    "severity": ".*",
    "training": "final_fall",
}
"""The metrics that are committed, by analysis. A study's own metrics/ holds all, in several megabytes."""
_SLICE = r"(size|weather|side|occluded|passes):.*"
_MEAN = "_replicate_mean"
_STUDIES = {"detr": "DETR", "laptop": "RetinaNet", "backbone": "RetinaNet, second run"}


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
    page = (study / "report" / "index.html").read_text(encoding="utf-8")
    if figure := re.search(r'id="severity_curves".*?<img src="data:image/svg\+xml;base64,([^"]+)', page, re.DOTALL):
        (folder / "severity.svg").write_bytes(base64.b64decode(figure[1]))


def _kept_rows(path: Path) -> pd.DataFrame:
    """A metric's name gets its analysis in front, since two analyses may share one."""
    rows = pd.read_csv(path, dtype={"metric": "str", "group": "str"}).fillna({"group": ""}).dropna(subset="value")
    rows = rows[rows["metric"].str.fullmatch(f"({_KEPT[path.stem]})({_MEAN})?") & ~rows["group"].str.fullmatch(_SLICE)]
    classes = pd.read_csv(path.with_name("accuracy.csv")).query("metric == 'ap'")["group"]
    rows = rows[~rows["group"].isin(classes) | (path.stem in ("accuracy", "novelty"))]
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
    return results.loc[keys[0]] if len(keys) == 1 else results.loc[keys, ["value"]].mean().reindex(results.columns)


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
    return _with_figures(rows)


def _with_figures(rows: list[list[str]]) -> list[list[str]]:
    """The rows that hold more than their title."""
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
    return _with_compute(study, columns)


def backbone(study: str) -> str:
    """The few figures that a run on few frames supports."""
    columns = {
        "mAP minus noDrop": "test accuracy.map_minus_baseline 3 ci",
        "car AP": "test accuracy.ap/car 2",
        "variance minus score, 4.3 checks": "test referral.corrected_gain4.3_minus_score/variance 3 ci",
        "90% coverage": "test regression.coverage90 2 ci",
        "KS of adjusted variance minus score": "shifted shift.ks_minus_score/adjusted_variance 2 ci",
    }
    return _with_compute(study, columns)


def _with_compute(study: str, columns: dict[str, str]) -> str:
    costs = _variants(study).groupby("method", sort=False)["multiply_adds"].mean()
    rows = zip(_by_method(study, columns), costs / costs["nodrop"], strict=True)
    return markdown(["variant", *columns, "compute"], ([*row, f"{cost:.1f}x"] for row, cost in rows))


def classes(study: str, *left_out: str) -> str:
    """noDrop's AP by class, and their mean without the classes `left_out`."""
    objects = results_of(study).loc["nodrop", "test", "accuracy.objects"]["value"]
    names = results_of(study).loc["nodrop", "test", "accuracy.ap"].index
    aps = pd.Series({name: _row(study, "nodrop", "test", "accuracy.ap", name)["value"] for name in names})
    aps = aps.sort_values(ascending=False)
    header = ["", *aps.index, "mean", f"without {' and '.join(left_out)}"]
    counts = [f"{objects[name]:,.0f}" for name in aps.index]
    means = [aps.mean(), aps.drop(list(left_out)).mean()]
    return markdown(header, [["objects", *counts, "", ""], ["AP", *map(decimal, [*aps, *means])]])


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


def thesis_referral(study: str) -> str:
    columns = {
        "F1": "test referral.f1 3",
        "gain by score, 5%": "test referral.f1_gain5/score 3",
        "gain by variance, 5%": "test referral.f1_gain5/variance 3",
        "gain by score, 10%": "test referral.f1_gain10/score 3",
        "gain by variance, 10%": "test referral.f1_gain10/variance 3",
        "variance minus score, 10%": "test referral.f1_gain10_minus_score/variance 3 ci",
    }
    rows = [row for row in _by_method(study, columns) if all(row) or row[0] == "noDrop"]
    return markdown(["variant", *columns], rows)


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


def _by_group(study: str, method: str, groups: dict[str, str], heading: str, columns: dict[str, str]) -> str:
    """A row for each of `groups`, which takes the place of `{}` in the columns."""
    rows = [
        [title, *(_cell(study, method, column.format(group)) for column in columns.values())]
        for group, title in groups.items()
    ]
    return markdown([heading, *columns], _with_figures(rows))


def severity(study: str, method: str, shift: str) -> str:
    columns = {
        "mAP": "map/{} 3",
        "fall in mAP": "map_drop/{} 3 ci",
        "D-ECE": "d_ece/{} 3",
        "D-ECE, calibrated": "d_ece_calibrated/{} 3",
        "90% coverage": "coverage/{} 2 ci",
        "alarm by score": "alarm_by_score/{} 2",
        "alarm by brightness": "alarm_by_brightness/{} 2",
    }
    columns = {name: f"{shift} severity.{column}" for name, column in columns.items()}
    return _by_group(study, method, {f"severity:{level}": str(level) for level in range(6)}, "severity", columns)


def novelty(study: str) -> str:
    measures = {
        "score": "the score",
        "box_std": "the box's learned standard deviation",
        "relative_box_std": "the same, over the box's size",
        "reconstruction_error_mse": "an autoencoder's squared error",
        "reconstruction_error_mae": "an autoencoder's absolute error",
        "mahalanobis": "the features' Mahalanobis distance",
        "box_size": "the box's size",
    }
    columns = {
        "AUROC": "novel novelty.novelty_auroc/{} 2 ci",
        "gain over the score alone": "novel novelty.auroc_gain/{} 3 ci",
    }
    return _by_group(study, "novelty", measures, "measure", columns)


def fractions(study: str) -> str:
    columns = {
        "mAP": "test epistemic.map/{} 3",
        "epistemic box variance": "test epistemic.epistemic_variance_over_full/{} 2 ci",
        "aleatoric box variance": "test epistemic.aleatoric_variance_over_full/{} 2 ci",
    }
    shares = {"fraction:0.25": "a quarter", "fraction:0.5": "half", "fraction:1": "all"}
    return _by_group(study, "combined", shares, "training frames", columns)


def claims(*studies: str) -> str:
    """How many of the variants that a claim names got each verdict."""
    rows = []
    for name, text in claims_of(studies[0])[["claim", "text"]].drop_duplicates().to_numpy():
        tested = (own[own["claim"] == name].dropna(subset="value") for own in map(claims_of, studies))
        verdicts = (own["verdict"].mask(own["withheld"].fillna("") != "", "withheld") for own in tested)
        counts = map(Counter, verdicts)
        cells = [", ".join(f"{verdict} ({n})" for verdict, n in own.most_common()) or "not tested" for own in counts]
        rows.append([name, text, *cells])
    return markdown(["#", "claim", *(_STUDIES[study] for study in studies)], rows)
