"""The charts that `dvc plots diff` builds from the committed tables. Nothing is trained, and nothing is drawn."""

import json
import re
import shutil

import pandas as pd
import pytest

from tests.pipeline.study import REPOSITORY, Study
from uqdet.core.params import read_yaml

TEMPLATES = {path.stem: json.loads(path.read_bytes()) for path in REPOSITORY.glob("plots/templates/*.json")}
RELEASED_TEMPLATES = {"claims", "diagonal", "intervals", "lines", "loss", "novelty", "referral", "residuals", "splits"}
STUDIES = ["metrics/novelty.csv", "plots/novelty.csv", "plots/fractions.csv"]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Tags: `demo`; `other`, where a variant is renamed; `off`, which also has no studies."""
    study = Study(tmp_path_factory.mktemp("plots") / "study")
    for name in ("metrics", "plots"):
        shutil.copytree(REPOSITORY / name, study.folder / name)
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(REPOSITORY / name, study.folder)
    study.run("git", "init", "--quiet")
    study.run("dvc", "init", "--quiet")
    tag(study, "demo")
    for path in study.folder.glob("*/*.csv"):
        path.write_text(re.sub(r"(?m)^sn,", "renamed,", path.read_text()))
    tag(study, "other")
    for name in STUDIES:
        pd.read_csv(study.folder / name).head(0).to_csv(study.folder / name, index=False)
    tag(study, "off")
    return study


@pytest.fixture(scope="module")
def charts(history):
    return diff(history, "demo", "other")


def tag(study, name):
    study.commit()
    study.run("git", "tag", name)


def diff(study, *revisions):
    """Each chart's Vega-Lite specification, in the page's order; None for one without data."""
    result = json.loads(study.run("dvc", "plots", "diff", "--json", *revisions).stdout)
    assert "errors" not in result
    return {name: found[0]["content"] if found else None for name, found in result["data"].items()}


def under(key, node):
    """Every value of `key`, at any depth outside the data."""
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else []
    for name, child in children:
        if name == key:
            yield child
        if name != "data":
            yield from under(key, child)


def rows(chart):
    return pd.DataFrame(chart["data"]["values"])


def lookup_table(chart):
    (source,) = under("from", chart)
    return pd.DataFrame(source["data"]["values"])


def test_the_headline_leads_and_every_table_has_one_chart(charts):
    assert list(charts)[:2] == ["headline", "left_out"]
    tables = [*REPOSITORY.glob("metrics/*.csv"), *REPOSITORY.glob("plots/*.csv")]
    assert sorted(list(charts)[2:]) == sorted(path.relative_to(REPOSITORY).as_posix() for path in tables)


def test_every_chart_has_our_template_and_a_title_of_its_own(charts):
    ours = {template["description"] for template in TEMPLATES.values()}
    assert [name for name, chart in charts.items() if chart.get("description") not in ours] == []
    titles = [chart["title"] for chart in charts.values()]
    texts = {title if isinstance(title, str) else title["text"] for title in titles}
    assert len(texts - set(charts)) == len(charts)


def test_revisions_differ_by_colour_and_never_by_panel_or_axis(charts):
    for name, chart in charts.items():
        assert set(rows(chart)["rev"]) == {"demo", "other"}, name
        from_rev = [step for step in chart["transform"] if re.search(r"datum\.rev\b", step.get("calculate", ""))]
        assert [step["as"] for step in from_rev] == ["revision"], name
        assert "datum.data" in from_rev[0]["calculate"], f"{name} does not say whether the data are synthetic"
        assert {colour["field"] for colour in under("color", chart) if isinstance(colour, dict)} == {"revision"}, name
        # A scale can only be independent between panels.
        panels = [facet for key in ("facet", "row", "column") for facet in under(key, chart)]
        assert not {"rev", "revision"} & set(under("field", panels)), name


def test_templates_read_only_fields_that_exist(charts):
    optional = {"diagonal": {"group", "detections"}, "lines": {"group"}, "intervals": {"note"}}
    optional = {TEMPLATES[name]["description"]: fields for name, fields in optional.items()}
    for name, chart in charts.items():
        expressions = " ".join(text for key in ("calculate", "filter") for text in map(str, under(key, chart)))
        read = {*under("field", chart), *re.findall(r"datum(?:\.|\[')(\w+)", expressions)}
        read |= {field for fields in under("groupby", chart) for field in fields}
        made = {*under("as", chart), *(field for fields in under("fields", chart) for field in fields)}
        assert read - made - set(rows(chart)) - optional.get(chart["description"], set()) == set(), name


def test_each_chart_of_metrics_finds_the_metrics_it_names(charts):
    found = {}
    for name, chart in charts.items():
        if chart["description"] in (TEMPLATES["headline"]["description"], TEMPLATES["intervals"]["description"]):
            known = rows(chart).query("value != ''")
            keys = set((known["split"] + " " + known["metric"] + " " + known["group"]).str.strip())
            if name in ("metrics/data.csv", "metrics/novelty.csv"):  # their rows are splits and groups
                keys = set(known["metric"])
            found[name] = keys & set(lookup_table(chart)["key"])
            assert found[name], f"{name} is empty"
    assert found.pop("headline") == set(lookup_table(charts["headline"])["key"])
    assert set().union(*found.values()) == set(lookup_table(charts["metrics/accuracy.csv"])["key"])


def test_a_revision_without_studies_drops_out_of_their_charts_alone(history):
    charts = diff(history, "off", "demo", "other")
    assert {name for name, chart in charts.items() if "off" not in set(rows(chart)["rev"])} == set(STUDIES)
    assert {"sn", "renamed"} <= set(rows(charts["headline"])["variant"])
    present = rows(charts["left_out"]).groupby("rev")["filename"].agg(set)
    watched = set(lookup_table(charts["left_out"])["file"])
    assert [watched] == [set(files) for files in under("keyvals", charts["left_out"])]
    assert watched - present["demo"] == set()
    assert watched - present["off"] == {"metrics/novelty.csv", "plots/fractions.csv"}


def test_the_templates_that_released_revisions_name_are_kept():
    """DVC reads templates from the workspace, whichever revision names them."""
    assert set(TEMPLATES) >= RELEASED_TEMPLATES


def test_no_table_turns_off_the_run_cache():
    """Under `outs:`, a file with `cache: false` would. A stage that always runs has no use for that cache."""
    stages = [each for each in read_yaml(REPOSITORY / "dvc.yaml")["stages"].values() if not each.get("always_changed")]
    assert False not in under("cache", list(under("outs", stages)))
    assert set(under("cache", list(under("plots", stages)))) == {False}
