import pytest
import typer
from typer.testing import CliRunner

from tests.analysis.simulate import simulate
from uqdet import Calibrator
from uqdet.api.monitor import values_to_watch
from uqdet.cli.monitor import monitor
from uqdet.core.errors import UqdetError
from uqdet.io.results.write import write_predictions
from uqdet.tables.detections_file import save_detections


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, app = tmp_path_factory.mktemp("monitor"), typer.Typer()
    app.command()(monitor)
    files = {
        "reference": {"split": "val"},
        "day": {},
        "night": {"split": "shifted", "difficulty": 2.0},
        "other": {"name": "other"},
        "hasty": {"passes": 2},
        "plain": {"dropout": "none", "model_hash": None},
    }
    for name, options in files.items():
        save_detections(simulate(105, **{"dropout": "subnets"} | options)[1], folder / f"{name}.parquet")
    Calibrator().fit(*simulate(split="val", dropout="subnets")).save(folder / "fitted.json")

    def invoke(predictions, *options, reference="reference.parquet"):
        paths = ["--reference", str(folder / reference), "--predictions", str(folder / f"{predictions}.parquet")]
        return CliRunner().invoke(app, [*paths, *options], catch_exceptions=False)

    return invoke


@pytest.mark.parametrize("reference", ["reference.parquet", "fitted.json"])
def test_shifted_frames_fire_and_exit_with_1(run, reference):
    result = run("night", reference=reference)
    assert result.exit_code == 1
    assert "window 1 (shifted-000000 to shifted-000009): score is lower" in result.output
    assert "10 of 10 windows fired" in result.output and "The last 5" in result.output


@pytest.mark.parametrize("statistic", ["score", "adjusted_variance"])
def test_windows_that_fire_by_chance_do_not_fail_the_run(run, statistic):
    result = run("day", "--window", "1", "--false-alarms", "0.1", "--statistic", statistic)
    assert result.exit_code == 0
    assert result.output.startswith("window ") and "expected by chance" in result.output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["day", "--window", "0"], "--window"),
        (["day", "--window", "200"], "fewer than one window"),
        (["day", "--false-alarms", "5"], "--false-alarms"),
        (["day", "--window", "1", "--false-alarms", "0.001"], "105 reference frames are too few"),
        (["other"], "another model"),
        (["hasty"], "30 passes"),
        (["plain", "--statistic", "variance"], "the predictions have no"),
        (["absent"], "absent.parquet"),
    ],
)
def test_bad_input_is_named(run, arguments, message):
    with pytest.raises(UqdetError, match=message):
        run(*arguments)


@pytest.mark.parametrize(
    ("reference", "watched", "frames"),
    [("parquet", "json", 20), ("json", "csv", 20), ("json", "json", 20), ("csv", "parquet", 40)],
)
def test_empty_frames_count_only_if_both_files_list_them(tmp_path, caplog, reference, watched, frames):
    detections = simulate(40)[1]
    detections = detections[detections.rows["image"].isin(detections.frames["image"][::2])]
    paths = tmp_path / f"reference.{reference}", tmp_path / f"watched.{watched}"
    for path in paths:
        write_predictions(detections, path)
    known, stream, images = values_to_watch(*paths, "detections")
    assert known.tolist() == stream.tolist() and len(stream) == len(images) == frames
    assert caplog.text.count("cannot list frames") == [reference, watched].count("json")
