"""One bad file among a user's photos, and a bad model, cost nothing else."""

import os
import sys

import pytest
import torch
from PIL import Image

import uqdet
from tests.models.models import lively_model, noise_image
from uqdet.cli.main import main
from uqdet.core.params import validate
from uqdet.core.variants import Variants
from uqdet.models.file import write_model


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Runs the command on photos/, which holds a.png. Gives its status and its standard error."""
    monkeypatch.chdir(tmp_path)
    write_model(lively_model(), tmp_path / "model.safetensors")
    (tmp_path / "photos").mkdir()
    Image.fromarray(noise_image()).save("photos/a.png")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["uqdet", "predict", "model.safetensors", "photos", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, capsys.readouterr().err

    return run


def images_in(path):
    return list(uqdet.read_predictions(path).frames["image"])


def test_a_corrupt_image_is_named_and_the_rest_is_written(predict, tmp_path):
    (tmp_path / "photos/b.png").write_bytes((tmp_path / "photos/a.png").read_bytes()[:500])
    (tmp_path / "photos/c.jpg").write_bytes(b"")
    status, error = predict("--out", "found.csv", "--draw", "drawn")
    assert status == 2 and "b.png" in error and "c.jpg" in error
    assert images_in("found.csv") == ["a"] and (tmp_path / "drawn/a.png").exists()
    with pytest.raises(uqdet.UqdetError, match=r"b\.png"):
        uqdet.load_model("model.safetensors").predict("photos")


def test_a_file_of_an_unknown_type_is_only_named(predict, tmp_path, caplog):
    (tmp_path / "photos/holiday.heic").write_bytes(b"anything")
    assert predict("--out", "found.csv")[0] == 0
    assert "holiday.heic" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow such a name")
def test_a_name_that_is_not_utf8_is_kept_readable(predict):
    Image.fromarray(noise_image(1)).save(os.fsdecode(b"photos/caf\xe9.png"))
    assert predict("--out", "found.parquet", "--draw", "drawn")[0] == 0
    assert images_in("found.parquet") == ["a", "caf%E9"]


def test_images_that_differ_in_their_extension_stay_apart(predict):
    Image.fromarray(noise_image(1)).save("photos/a.jpg")
    assert predict("--out", "found.csv")[0] == 0
    assert images_in("found.csv") == ["a.jpg", "a.png"]


@pytest.mark.parametrize("arguments", ["--out taken/x.csv", "--out x.csv --draw taken", "--out x.csv --rank taken/r"])
def test_an_output_that_cannot_be_written_is_found_before_the_model_is_read(predict, tmp_path, arguments):
    (tmp_path / "taken").write_text("a file")
    (tmp_path / "model.safetensors").unlink()
    status, error = predict(*arguments.split())
    assert status == 2 and "taken" in error


def test_a_truncated_model_is_called_that(predict, tmp_path):
    model = tmp_path / "model.safetensors"
    model.write_bytes(model.read_bytes()[:-100])
    status, error = predict("--out", "found.csv")
    assert status == 2 and "cut short" in error and "pickle" not in error


def test_weights_that_are_not_numbers_are_refused(predict, tmp_path):
    model = lively_model()
    with torch.no_grad():
        model.box_subnet.output.weight[0] = torch.nan
    write_model(model, tmp_path / "model.safetensors")
    status, error = predict("--out", "found.csv")
    assert status == 2 and "NaN" in error


def test_a_bad_variant_name_gets_the_rule_in_words():
    with pytest.raises(uqdet.UqdetError, match="only the letters A to Z"):
        validate({"my model": {"rate": "dropout.none"}}, Variants)
