"""The stage, after the real analyses, on a simulated study."""

import re
import shlex
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from ruamel.yaml import YAML

from tests.analysis.simulate import write_study
from tests.pipeline.study import declared_params
from tests.report.in_browser import check_tabbing, check_width
from tests.report.pages import commands_of, section, without_meanings
from uqdet.analysis.analyses import ANALYSES
from uqdet.cli.main import app
from uqdet.core.params import read_yaml
from uqdet.report.contents import DETAILS, OPENING
from uqdet.study.stages.entry import run_stage
from uqdet.tables.detections_file import load_detections, save_detections
from uqdet.tables.labels import load_labels, save_labels

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
STAGES = (*ANALYSES, "claims")
PLAIN = {"dropout": "none", "rate": "dropout.none", "head": "smooth_l1"}
VARIANTS = {
    "nodrop": PLAIN,
    "bb": PLAIN | {"dropout": "backbone", "rate": "dropout.p"},
    "again": PLAIN | {"dropout": "backbone", "rate": "dropout.p", "group": "bb", "seed": 1},
    "combined": {"dropout": "subnets", "rate": "dropout.p", "head": "laplace"},
}
STUDIES = {
    "novelty": PLAIN | {"switch": "novelty.enabled", "head": "laplace"},
    "quarter": VARIANTS["combined"] | {"switch": "epistemic.fractions", "fraction": 0.25},
}


def run_study(root, variants, studies, change=lambda detections: detections, **options):
    write_study(root, variants, studies, **options)
    (root / "images").mkdir()
    Image.new("RGB", (1280, 720)).save(root / "images" / "frame.png")
    for path in (root / "data" / "splits").iterdir():
        labels = load_labels(path)
        save_labels(replace(labels, frames=labels.frames.assign(source="main", file="frame.png")), path)
    for path in (root / "data" / "predictions").glob("*/*.parquet"):
        save_detections(change(load_detections(path)), path)
    values = read_yaml(ROOT / "params.yaml") | {"variants": variants, "studies": studies, "report": {"pictures": 1}}
    values |= {name: {} for name in STAGES[:-1]} | {"names": {}, "statistics": {"resamples": 40, "slice_by": []}}
    values |= {"accuracy": {"coco": False}, "novelty": {"min_side": 0}, "shift": {"permutations": 19}}
    values["data"] |= {"source": "files", "images": str(root / "images"), "shifted": {"images": None}}
    YAML().dump(values, root / "params.yaml")
    shutil.copy(ROOT / "dvc.yaml", root)
    (root / "metrics").mkdir()
    for name in ("data", "training"):
        (root / "metrics" / f"{name}.csv").write_text("variant,split,metric,group,value,low,high,data\n")
    return run_stages(root, *STAGES, "report")


def run_stages(root, *stages):
    with chdir(root):
        for stage in stages:
            run_stage(stage, declared_params(stage))
    return without_meanings((root / "report" / "index.html").read_text(encoding="utf-8"))


def fell_back(detections):
    screen = {"threshold": None, "kept": 0.875, "frames": 4, "detections": 80}
    made = detections.provenance
    return (
        replace(detections, provenance=made.model_copy(update={"screen": screen})) if made.name == "bb" else detections
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    options = {"frames": 30, "per_frame": 12, "passes": (1, 5), "initial_weights": "coco", "overconfidence": 1.5}
    return root, run_study(root, VARIANTS, STUDIES, fell_back, **options)


def test_every_table_and_figure_of_the_thesis_has_a_counterpart(study):
    root, page = study
    shown = re.findall(r'<span>thesis (\w+ [\w.]+)</span></h3>.*?<a href="(.+?)"', page, re.DOTALL)
    figures = [f"figure {number}" for number in (*(f"5.{n}" for n in range(1, 13)), "A.1", "B.1")]
    assert sorted(name for name, _ in shown) == sorted([*figures, *(f"table 5.{n}" for n in range(1, 5))])
    for name, file in shown:
        assert (root / "report" / file).read_bytes().startswith(b"%PDF" if "figure" in name else rb"% \usepackage")


def test_only_what_was_left_out_of_the_study_is_skipped(study):
    names = [item.name for items in (OPENING | DETAILS).values() for item in items]
    assert len(set(names)) == len(names)
    skipped = {name for name in names if f'<section id="{name}">' not in study[1]}
    of_named_shifts = {"ap_named_shifts", "shift_named", "severity_curves", "severity_table"}
    assert skipped == {"splits", "training", "coco_ap", "covariance"} | of_named_shifts


def test_the_page_loads_nothing_and_names_no_folder(study):
    root, page = study
    assert all(source.startswith("data:image/") for source in re.findall(r'src(?:set)?="(.{20})', page))
    assert not re.search(r"<script[^>]*src|<link|https?://", page)
    assert str(root) not in page


def test_it_says_what_the_numbers_rest_on(study):
    page = study[1]
    assert "The data is synthetic." in page
    assert "COCO weights have seen buses and trucks" in section(page, "novelty_auroc")
    assert re.search(r"BB</td>.*?dense.*?0\.875.*?no screen passed the audit", section(page, "inference"), re.DOTALL)


def test_the_numbers_are_the_tables(study):
    root, page = study
    table = pd.read_csv(root / "metrics" / "accuracy.csv", keep_default_na=False)
    maps = (
        table.query("metric == 'map' and group == '' and split == 'test'").set_index("variant")["value"].astype(float)
    )
    header, means = (re.findall(r'class="n">([\w.]+)', row)[1:] for row in section(page, "ap_test").split("</tr>")[:2])
    assert dict(zip(header, means, strict=True)) == {name.upper(): f"{value:.3f}" for name, value in maps.items()}
    assert f"{min(maps['bb'], maps['again']):.3f}" in section(page, "replicates")


def test_overconfident_scores_are_sent_to_a_calibrator(study):
    answer = section(study[1], "top")
    assert "<strong>The scores of NODROP are overconfident" in answer
    assert re.search(r"detection is right</td>\s*<td[^>]*>the calibrated score \(Platt scaling\) of NODROP", answer)


def test_the_printed_command_fits_the_calibration_that_the_stage_scored(study, monkeypatch):
    monkeypatch.chdir(study[0])
    command = next(each for each in commands_of(study[1]) if each.startswith("uqdet calibrate"))
    assert not app(shlex.split(command)[1:], standalone_mode=False)
    assert Path("calibration_nodrop.json").read_bytes() == Path("data/calibration/nodrop.json").read_bytes()


def test_a_claim_is_one_line_that_opens_to_its_variants(study):
    claims, table = section(study[1], "claims"), pd.read_csv(study[0] / "metrics/claims.csv", dtype="str")
    assert re.findall(r"<summary><span>(\w+)<", claims) == table["claim"].unique().tolist()
    assert claims.split("</details>")[1].count("<tr>") == 1 + (table["claim"] == "2").sum()


@pytest.mark.parametrize(("width", "answer_height"), [(1366, 768), (390, 3 * 844)])
def test_in_a_browser_it_fits_the_screen(tab, study, width, answer_height):
    check_width(tab, study[0] / "report/index.html", width)
    assert tab.value("document.getElementById('top').offsetHeight") <= answer_height
    tab.value("scrollTo(0, 5000)")
    assert tab.value("document.querySelector('nav').getBoundingClientRect().top") == pytest.approx(0, abs=1)


def test_tab_passes_through_the_page(tab, study):
    check_tabbing(tab, study[0] / "report/index.html", 1366, unfolded="#ap_test *, #claim-2, #missing")


def test_a_link_to_a_claim_opens_it(tab, study):
    tab.open(study[0] / "report/index.html", 390, fragment="#claim-2")
    assert tab.value("[...document.querySelectorAll('details[open]')].map((each) => each.id)") == ["claim-2"]


def test_the_match_table_has_every_detection(study):
    root = study[0]
    matches = pd.read_parquet(root / "report" / "matches" / "bb" / "shifted.parquet")
    assert matches["score"].equals(load_detections(root / "data/predictions/bb/shifted.parquet").rows["score"])
    assert (matches["correct"] == (matches["iou"] >= 0.5)).all()


def test_no_detections_nothing_shifted_and_no_study_give_the_same_report_twice(tmp_path):
    def nothing(detections):
        is_shifted = detections.frames["image"].str.startswith("shifted").any()
        return detections.select([]) if is_shifted else detections[detections.rows["score"] > 1]

    page = run_study(tmp_path, {"combined": VARIANTS["combined"]}, {}, nothing, frames=3)
    for words in (
        "Nothing is shifted",
        "these checkpoints",
        "the novelty study did not run",
        "there are no detections",
    ):
        assert words in page
    files = {path: path.read_bytes() for path in (tmp_path / "report").rglob("*.*")}
    run_stages(tmp_path, "report")
    assert {path: path.read_bytes() for path in files} == files
