"""Every example in the README and the docs, run in a finished study.

Commands that would train stop after the stage `download`; test_reruns.py lets such commands train.
"""

import json
import re
import shlex
import shutil
from copy import copy
from dataclasses import replace
from zipfile import ZipFile

import pandas as pd
import pytest
import typer
from ruamel.yaml import YAML

import uqdet
from tests.data.writers import coco_content
from tests.methods.examples import file_of
from tests.pipeline.study import REPOSITORY
from tests.report.pages import without_meanings
from uqdet.cli.main import app
from uqdet.core.files import write_text
from uqdet.core.params import Params, read_yaml
from uqdet.report.sections import accuracy
from uqdet.study.stages.validation import validate_params
from uqdet.tables.labels import load_labels

PAGES = {
    page.relative_to(REPOSITORY).as_posix().removeprefix("docs/"): blocks
    for page in (REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md")))
    if (blocks := re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text()))
}
RUN_ELSEWHERE = {"pixels.md", "tutorials/audit.md", "tutorials/student-t.md"}
"""In test_pixels.py, tests/cli/test_audit.py and tests/methods/test_tutorial.py."""


def stand_in(words):
    """What runs in place of an example's command that would install, download or train for long."""
    match words:
        case ["make", *targets]:
            return ["make", "--dry-run", "--directory", str(REPOSITORY), *targets]
        case ["pip", *_] | ["source", ".venv/bin/activate"]:
            return ["true"]
        case ["uqdet", "profile", "pretrained", *_]:  # a small random detector stands in for the one on the hub
            return [*words, "base.weights=detr"]
        case ["uqdet", "profile", "laptop", *_]:
            return [*words, "base.weights=scratch", "base.batch_norm=trained", "base.frozen_stages=0"]
        case ["uqdet", "predict", model, *_] if "laplace" in model:
            return [word.replace("laplace", "sn") for word in words]
        case ["uqdet", *_]:
            return ["detr" if word.startswith("hf:") else word for word in words]
        case ["dvc", "repro", *rest] | ["dvc", "exp", "run", *rest] if not {"--run-all", "--downstream"} & set(rest):
            return [*words, "download"]
    return words


def run_commands(study, code, stand_in=stand_in):
    """An example's lines. `uqdet` and `dvc` run in this process, but for `init`, which takes its files from the wheel.

    It returns the stages that DVC ran.
    """
    ran = []
    for line in code.replace("\\\n", "").splitlines():
        start, is_subshell = study.folder, line.startswith("(")
        for command in (line[1:-1] if is_subshell else line).split(" && "):
            match stand_in(shlex.split(command, comments=True)):
                case ["cd", folder]:
                    study.folder = (study.folder / folder).resolve()
                case ["dvc", "exp", "run", "--run-all"] as words:
                    # One of the sweep's three is enough to run.
                    _, *others = re.findall(r"(?m)^(\w+) .* Queued", study.forked("dvc", "queue", "status").stdout)
                    assert len(others) == 2
                    study.stages_run("queue", "remove", *others)
                    study.run(*words)
                    assert study.forked("dvc", "queue", "status").stdout.count("Success") == 1
                case ["dvc", *words]:
                    ran += study.stages_in_order(*words)
                case ["uqdet", verb, *words] if verb != "init":
                    study.uqdet(verb, *words)
                case words:
                    study.run(*words)
        if is_subshell:
            study.folder = start
    return ran


def run_python(study, code):
    with study.here():
        exec(code, {"__name__": "__main__"})


def joined(parts, table):
    tables = {name: pd.concat([getattr(part, name) for part in parts], ignore_index=True) for name in ("frames", table)}
    return replace(parts[0], **tables)


@pytest.fixture(scope="module")
def example_files(finished, tmp_path_factory):
    """Of val and test together, since an interval takes ten frames."""
    data, folder = finished.folder / "data", tmp_path_factory.mktemp("examples")
    labels = joined([load_labels(data / f"splits/{split}.parquet") for split in ("val", "test")], "boxes")
    (folder / "labels.json").write_text(json.dumps(coco_content(labels)))
    parts = [uqdet.read_predictions(data / f"predictions/sn/{split}.parquet") for split in ("val", "test")]
    uqdet.write_predictions(joined(parts, "rows"), folder / "results.json")
    found = uqdet.read_predictions(folder / "results.json")
    for number in (1, 2, 3):
        rows = found.rows.assign(x2=found.rows["x2"] + number / 4).filter(regex="^(image|label|[xy][12]|score)$")
        uqdet.write_predictions(replace(found, rows=rows), folder / f"pass{number}.json")
    with ZipFile(data / "synthetic/images.zip") as archive:
        archive.extractall(folder / "photos", labels.frames["file"])
    shutil.copy(data / "synthetic/images.zip", folder / "bdd100k_images_100k.zip")
    shutil.copy(data / "synthetic/labels.zip", folder / "bdd100k_labels.zip")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if page not in RUN_ELSEWHERE])
def test_the_pages_examples_run(study, example_files, page, capsys, request):
    if page != "README.md":  # tests/report/ draws the other kinds of page
        request.getfixturevalue("undrawn")
    shutil.copytree(example_files, study.folder, dirs_exist_ok=True)
    if any(re.search("hf:|profile pretrained", code) for _, code in PAGES[page]):
        from tests.pretrained.published import save_detector

        save_detector(study.folder / "detr", "detr")
    study.run("git", "branch", "--move", "--force", "main")
    for language, code in PAGES[page]:
        if language == "sh":
            capsys.readouterr()
            run_commands(copy(study), code)  # each block starts in the study's folder
            printed = capsys.readouterr().out
        elif language == "console" or (language == "text" and code.startswith("uqdet ")):
            # A session on real data, or a command that a report prints. This only holds it to the verb's options.
            for _, verb, *words in (shlex.split(line) for line in code.splitlines() if line.startswith("uqdet ")):
                typer.main.get_command(app).commands[verb].make_context(verb, words)
        elif language == "py":  # a part of the reader's own program
            compile(code, page, "exec")
            if name := file_of(code):
                write_text(study.folder / "methods" / name, code)
        elif language == "text":  # what the last command printed, or wrote into its report
            report = study.folder / "evaluation/index.html"
            assert all(line in printed + without_meanings(report.read_text()) for line in code.splitlines())
        elif language == "yaml":
            values, shown = read_yaml(REPOSITORY / "params.yaml"), YAML(typ="safe").load(code)
            for file in re.findall(r"[\w/]+\.(?:json|pt|onnx)\b", code):  # the reader's own
                write_text(study.folder / file, file)
            with study.here():
                validate_params(Params(values | {section: values[section] | shown[section] for section in shown}))
        elif code.startswith("def "):
            run_as_report_section(study, code)
        else:
            assert language == "python"
            run_python(study, code)


@pytest.mark.parametrize(
    "page", sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")]), ids=lambda page: page.name
)
def test_every_link_has_its_target(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", path.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], f"{target}#{anchor}"


def test_every_page_is_in_the_readme():
    linked = set(re.findall(r"\]\((docs/[^)#]+)", (REPOSITORY / "README.md").read_text()))
    pages = [*REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("docs/tutorials/*.md")]
    assert {page.relative_to(REPOSITORY).as_posix() for page in pages} <= linked


def test_the_pages_that_messages_and_comments_name_exist():
    patterns = ("src/**/*.py", "src/**/*.yaml", "*.yaml", "plots/*.yaml", "data/*.md", "slim/*.md")
    text = "".join(file.read_text() for pattern in patterns for file in REPOSITORY.glob(pattern))
    named = set(re.findall(r"docs/[\w/-]+\.md", text))
    assert named
    assert not [name for name in named if not (REPOSITORY / name).exists()]


def run_as_report_section(study, code):
    name = re.match(r"def (\w+)", code)[1]
    assert not hasattr(accuracy, name)
    study.as_checkout().edit("report/sections/accuracy.py", line=code)
    study.edit("report/contents.py", line=f'DETAILS = {{"Example": [Item(accuracy.{name}, "The example")]}}')
    study.forked("python", "src/stage.py", "report")
    assert "<table" in (study.folder / "report/index.html").read_text()
