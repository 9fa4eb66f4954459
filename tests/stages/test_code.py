"""Which stages an edit to the source reaches. test_reruns.py shows that DVC follows these lists."""

import json
import shutil
from fnmatch import fnmatch
from pathlib import Path

import grimp
import pytest

import uqdet
from tests.pipeline.study import REPOSITORY
from uqdet.analysis.analyses import ANALYSES
from uqdet.core.params import read_yaml
from uqdet.study.stages import code
from uqdet.study.stages.code import CODE, VERSION_FILE, Source, entry_modules, record_code, stage_module

PACKAGE = REPOSITORY / "src/uqdet"
(PIXEL_PIPELINE,) = PACKAGE.rglob("pipeline.yaml")
RETINANET, PRETRAINED, PIXELS = {"model": {}}, {"model": {"architecture": "pretrained"}}, {"study": "camvid"}
SOURCE = Source()
INFERENCE = {"infer", "derive"}
NETWORKS = {"train", *INFERENCE}


def code_deps(pipeline):
    """By stage, the names of its lists of code. The stages that always run need none."""
    stages = {name: entry.get("do", entry) for name, entry in read_yaml(pipeline)["stages"].items()}
    return {
        name: [Path(dep).name for dep in stage["deps"] if Path(dep).parent == CODE]
        for name, stage in stages.items()
        if not stage.get("always_changed")
    }


def files_by_list(values):
    names = code_deps(PIXEL_PIPELINE if values is PIXELS else REPOSITORY / "dvc.yaml").values()
    return {name: set(SOURCE.listing(name, values).split()[1::2]) for (name,) in names}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("uqdet", cache_dir=None)


@pytest.mark.parametrize("values", [RETINANET, PRETRAINED, PIXELS], ids=str)
def test_each_stage_depends_on_the_list_of_exactly_what_it_imports(graph, values):
    """grimp parses the source, and so finds the imports in another way."""
    lists = files_by_list(values)
    for stage, (name,) in code_deps(PIXEL_PIPELINE if values is PIXELS else REPOSITORY / "dvc.yaml").items():
        assert entry_modules(stage, values) == entry_modules(name, values)
        modules = {each for root in entry_modules(stage, values) for each in {root, *graph.find_upstream_modules(root)}}
        assert "uqdet" not in modules, "a public name hides which module it comes from"
        packages = {module.rsplit(".", up)[0] for module in modules for up in range(1, module.count("."))}
        paths = (Path(*module.split(".")[1:]) for module in (modules | packages) - {"uqdet.core.installation"})
        expected = {f"{path}/__init__.py" if (PACKAGE / path).is_dir() else f"{path}.py" for path in paths}
        assert {file for file in lists[name] if file.endswith(".py")} == expected, stage


def reached(values, pattern):
    """For each file that matches, the lists that hold it."""
    lists = files_by_list(values)
    files = (path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.*") if path.suffix != ".pyc")
    matches = [file for file in files if fnmatch(file, pattern) and not file.endswith("__init__.py")]
    assert matches, pattern
    return {file: {name for name, own in lists.items() if file in own} for file in matches}


@pytest.mark.parametrize(
    ("values", "pattern", "spared"),
    [
        *((RETINANET, folder + "/*", NETWORKS) for folder in ("io/labels", "io/results", "io/checks", "datasets")),
        *((RETINANET, folder + "/*", NETWORKS) for folder in ("analysis", "calibration", "metrics", "stats", "report")),
        *((RETINANET, folder + "/*", NETWORKS) for folder in ("models/pretrained", "inference/pretrained", "pixels")),
        *((RETINANET, folder + "/*", NETWORKS) for folder in ("api", "cli", "novelty")),
        *((RETINANET, files, {"train"}) for files in ("fusion/*", "inference/*", "tables/detections*")),
        (RETINANET, "core/collector.py", NETWORKS),
        (RETINANET, "core/installation.py", {*NETWORKS, *ANALYSES, "report"}),
        (RETINANET, "training/*", INFERENCE),
        (RETINANET, "report/*", {*ANALYSES, "claims", "summary"}),
        *((PRETRAINED, folder + "/*", NETWORKS) for folder in ("models/retinanet", "inference/retinanet", "analysis")),
        (PRETRAINED, "inference/*", {"train"}),
        *((PIXELS, folder + "/*", NETWORKS) for folder in ("pixels/analysis", "pixels/report", "models/retinanet")),
    ],
    ids=lambda value: "+".join(sorted(value)) if isinstance(value, set) else str(value),
)
def test_an_edit_spares_the_stages_that_do_not_run_it(values, pattern, spared):
    assert {file: lists & spared for file, lists in reached(values, pattern).items() if lists & spared} == {}


@pytest.mark.parametrize(
    ("values", "pattern", "rerun"),
    [
        *((RETINANET, files, {"train"}) for files in ("training/*", "models/*.py", "models/retinanet/*")),
        *((RETINANET, file, NETWORKS) for file in ("core/seeds.py", "tables/labels.py", "io/images/reader.py")),
        *((RETINANET, files, INFERENCE) for files in ("fusion/*", "inference/retinanet/*", "models/retinanet/*")),
        *((RETINANET, file, {"report"}) for file in ("report/page.html", "report/page.css", "report/page.js")),
        (RETINANET, "io/labels/scalabel.py", {"prepare"}),
        (PRETRAINED, "models/pretrained/*", NETWORKS),
        (PRETRAINED, "inference/pretrained/*", INFERENCE),
        (PIXELS, "pixels/models/lenet.py", {"train", "infer"}),
    ],
    ids=lambda value: "+".join(sorted(value)) if isinstance(value, set) else str(value),
)
def test_an_edit_reaches_the_stages_that_run_it(values, pattern, rerun):
    found = reached(values, pattern)
    assert [
        file for file in found if not found[file] >= rerun and (values is PRETRAINED or "pretrained" not in file)
    ] == []


@pytest.mark.parametrize("name", ANALYSES)
def test_an_edit_to_one_analysis_reruns_no_other_that_does_not_call_it(name):
    callers = {"calibration": {"epistemic", "repairs", "severity"}, "referral": {"literature"}}
    callers = (callers | {"accuracy": {"severity"}, "repairs": {"severity"}}).get(name, set())
    (lists,) = reached(RETINANET, f"analysis/{name}.py").values()
    assert (lists & set(ANALYSES)) - callers == {name} and "report" in lists
    assert stage_module(name, RETINANET) == "uqdet.study.stages.analysis"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the source, in a study that has recorded it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(code, "PACKAGE", shutil.copytree(PACKAGE, tmp_path / "uqdet"))
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(REPOSITORY / name, name)
    record_code()
    return code.PACKAGE


def recorded():
    return {path.name: path.read_bytes() for path in (*CODE.iterdir(), VERSION_FILE) if path.is_file()}


def test_line_ends_stray_files_and_the_version_number_change_nothing(package, monkeypatch):
    before = recorded()
    for path in (*package.rglob("*.py"), *package.rglob("*.html")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    for name in (".DS_Store", "._page.py", "page.py~", "page.html.bak", "unused.py"):
        (package / "report" / name).write_text("stray")
    (package / "core/Thumbs.db").write_text("core/files.py names it")
    (package / "core/installation.py").write_text('__version__ = "99.0"')
    monkeypatch.setattr(code, "__version__", "99.0")
    record_code()
    assert recorded() == before
    assert json.loads(before[VERSION_FILE.name])["uqdet"] == uqdet.__version__


def test_new_code_is_named_and_recorded_with_its_version(package, monkeypatch, capsys):
    before = recorded()
    (package / "report/page.css").write_text("body {}")
    monkeypatch.setattr(code, "__version__", "99.0")
    record_code()
    assert {name for name, content in recorded().items() if content != before[name]} == {"report", VERSION_FILE.name}
    assert json.loads(VERSION_FILE.read_text())["uqdet"] == "99.0"
    assert capsys.readouterr().out == "changed code: report/page.css\n"
