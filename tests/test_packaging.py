"""The two distributions, uqdet and uqdet-slim, which hold the same code."""

import re
import subprocess
import sys
import tomllib
from zipfile import ZipFile

import pytest

import uqdet
from tests.api.deploy.scenes import scenes, written
from tests.pipeline.study import REPOSITORY
from uqdet.core.installation import NOT_IN_SLIM

FULL, SLIM = (tomllib.loads((REPOSITORY / name).read_text()) for name in ("pyproject.toml", "slim/pyproject.toml"))
ADVICE = 'For all of uqdet, run: pip install "' + '" "'.join(NOT_IN_SLIM.values()) + '"'
# As in uqdet-slim, where these cannot be found.
AS_SLIM = f"import sys; sys.modules.update({dict.fromkeys(NOT_IN_SLIM)})\n"


def run_as_slim(folder, code, *words):
    command = [sys.executable, "-c", AS_SLIM + code, *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_slim_and_what_it_says_to_install_are_all_of_uqdet():
    advised = list(NOT_IN_SLIM.values())
    assert sorted(SLIM["project"]["dependencies"] + advised) == sorted(FULL["project"]["dependencies"])
    for key in ("requires-python", "license", "scripts", "dynamic"):
        assert SLIM["project"][key] == FULL["project"][key]
    assert SLIM["tool"]["hatch"]["version"]["path"] == "../" + FULL["tool"]["hatch"]["version"]["path"]


def test_the_command_the_package_and_the_changelog_give_one_version(command):
    assert command("--version") == (0, f"uqdet {uqdet.__version__}\n", "")
    headings = [line for line in (REPOSITORY / "CHANGELOG.md").read_text().splitlines() if line.startswith("## ")]
    assert headings[0] == f"## {uqdet.__version__}"


@pytest.mark.slow
def test_the_slim_wheel_from_its_sdist_has_the_files_of_the_full_wheel(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, "--wheel", REPOSITORY], check=True, capture_output=True)
    subprocess.run([*build, REPOSITORY / "slim"], check=True, capture_output=True)
    contents = []
    for name in ("uqdet", "uqdet_slim"):
        with ZipFile(tmp_path / f"{name}-{uqdet.__version__}-py3-none-any.whl") as wheel:
            contents.append(
                {file.filename: file.CRC for file in wheel.infolist() if ".dist-info/" not in file.filename}
            )
    assert contents[0] == contents[1]
    assert "uqdet/study/scaffold/files/dvc.yaml" in contents[0]


@pytest.mark.parametrize(
    ("words", "package"),
    [("predict model.safetensors photos --out found.json", "torch"), ("init study", "dvc")],
)
def test_a_command_says_what_slim_lacks(tmp_path, words, package):
    result = run_as_slim(tmp_path, "from uqdet.cli.main import main; main()", *words.split())
    assert result.returncode == 2
    assert result.stderr == f"error: this needs {package}, which uqdet-slim leaves out. {ADVICE}\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_commands_on_results_run_in_slim(tmp_path):
    labels, results = scenes(60)
    written(tmp_path / "labels.json", labels)
    for name in ("a.json", "b.json"):
        written(
            tmp_path / name, [each | {"score": each["score"] * (0.9 if name == "b.json" else 1)} for each in results]
        )
    given = "--labels labels.json --predictions a.json"
    lines = [
        *(f"evaluate {given} --out evaluation", f"calibrate {given} --out c.json", f"review {given} --out review"),
        *("apply c.json a.json --out applied.csv", "merge a.json b.json --out merged.csv", "inspect labels.json"),
        "monitor --reference c.json --predictions a.json",
    ]
    code = (
        "from uqdet.cli.main import app\nfor line in sys.argv[1:]: assert not app(line.split(), standalone_mode=False)"
    )
    result = run_as_slim(tmp_path, code, *lines)
    assert result.returncode == 0, result.stderr
    assert {"evaluation", "review", "applied.csv", "merged.csv"} <= {path.name for path in tmp_path.iterdir()}


def test_a_function_says_what_slim_lacks(tmp_path):
    code = "import uqdet\ntry: uqdet.load_model('a')\nexcept uqdet.UqdetError as error: print(error)"
    assert run_as_slim(tmp_path, code).stdout.endswith(f"{ADVICE}\n")


@pytest.mark.slow
def test_the_tutorial_on_tracking_runs_in_slim(tmp_path):
    code = "from uqdet.cli.main import app\n"
    page = (REPOSITORY / "docs/tutorials/tracking.md").read_text()
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page):
        commands = [line.split()[1:] for line in block.splitlines()]
        code += block if language == "python" else f"for words in {commands}: app(words, standalone_mode=False)\n"
    result = run_as_slim(tmp_path, code)
    assert result.returncode == 0, result.stderr
    detected, filtered = map(float, re.findall(r"(?m)^\w+ boxes are off by ([\d.]+) px", result.stdout))
    assert filtered < 0.6 * detected
    assert f"{detected} px" in page and f"{filtered} px" in page


def test_an_export_says_which_extra_it_needs(tmp_path):
    calibration = REPOSITORY / "tests/calibration/released/v2_plain.json"
    code = "sys.modules['onnx'] = None\nfrom uqdet.cli.main import main; main()"
    result = run_as_slim(tmp_path, code, "export", calibration, "--out", "c.onnx")
    [requirement] = FULL["project"]["optional-dependencies"]["onnx"]
    assert result.stderr == f'error: this needs onnx, which is optional. Run: pip install "{requirement}"\n'
