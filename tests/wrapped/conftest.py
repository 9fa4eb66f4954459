import json
import shutil
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from PIL import Image

import uqdet
from tests.pipeline.study import REPOSITORY
from uqdet.core.params import Params, read_yaml
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.paths import split_file
from uqdet.study.stages.validation import validate_params
from uqdet.tables.labels import save_labels

CLASSES = ["car", "person", "bike"]
PARAMS = read_yaml(REPOSITORY / "params.yaml")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Stands in a study of CLASSES. It adds a variant, with its file of methods/, and gives its model file."""
    (tmp_path / "study").mkdir()
    monkeypatch.chdir(tmp_path / "study")
    shutil.copy(REPOSITORY / "dvc.yaml", "dvc.yaml")
    labels = uqdet.Labels.from_arrays([[0, 0, 9, 9]], labels=["car"], images="a", classes=CLASSES)
    save_labels(labels, split_file("val"))
    values = PARAMS | {"variants": {}}

    def add(name="mine", code=None, **keys):
        if code:
            keys["detector"] = name
            head = f'from uqdet.methods import detector\n@detector("{name}")\ndef load(weights, device):\n'
            Path("methods").mkdir(exist_ok=True)
            body = "".join(f"    {line}\n" for line in dedent(code).strip().splitlines())
            Path("methods", f"{name}.py").write_text(head + body)
        values["variants"][name] = {"rate": "dropout.p" if "dropout" in keys else "dropout.none", **keys}
        Path("params.yaml").write_text(json.dumps(values))
        validate_params(Params(values))
        run_stage("train", Params(values), name)
        return Path(f"data/models/{name}.safetensors").absolute()

    return add


def picture(seed=0, width=120, height=75):
    """Smooth, and different in each channel."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 9, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def predicted(path, pixels=None, **options):
    return uqdet.load_model(path, device="cpu").predict(picture() if pixels is None else pixels, **options)
