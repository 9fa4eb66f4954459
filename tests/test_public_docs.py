"""The docstrings of the public functions: each explains its arguments and its result, and its example runs."""

import doctest
import inspect
import re

import pytest

import uqdet
from tests.api.deploy.scenes import scenes, written
from tests.models.models import lively_model, noise_image
from tests.pixels.files import image, save
from uqdet.analysis.review.decisions import checksum
from uqdet.io.results.options import ReadOptions
from uqdet.models.file import write_model
from uqdet.pixels.models import file as pixel_file
from uqdet.pixels.models.params import Dense, Spec, Variant

PUBLIC = [
    *filter(inspect.isfunction, (getattr(uqdet, name) for name in uqdet.__all__)),
    *(uqdet.Calibrator, uqdet.Calibrator.fit, uqdet.Calibrator.apply, uqdet.Calibrator.save, uqdet.Calibrator.load),
    uqdet.DetectionMetric,
    *(uqdet.Calibrated.columns, uqdet.Calibrated.measurement, uqdet.Calibrated.covariance),
    uqdet.Detector.predict,
    uqdet.PixelPredictor.predict,
    uqdet.Detections.from_arrays,
    uqdet.Detections.from_table,
    uqdet.Labels.from_arrays,
    uqdet.Labels.from_table,
    uqdet.Detections.select,
    uqdet.Detections.box_variance,
]


def section(function, title):
    """The indented lines under `title:`. Empty if the docstring has no such section."""
    found = re.search(rf"(?m)^{title}:\n((?: {{4}}.*\n?)+)", inspect.getdoc(function))
    return found[1] if found else ""


@pytest.mark.parametrize("function", PUBLIC, ids=lambda function: function.__qualname__)
def test_a_docstring_has_every_argument_the_result_and_an_example(function):
    signature = inspect.signature(function)
    expected = set(signature.parameters) - {"self"}
    if function is uqdet.read_predictions:  # the others refer to it for their `**options`
        expected |= set(ReadOptions.__annotations__)

    assert set(re.findall(r"(?m)^ +\*{0,2}(\w+): \S", section(function, "Args"))) == expected
    assert section(function, "Returns") or signature.return_annotation is None
    assert re.search(rf">>> .*\.{function.__name__}\(", section(function, "Example"))


def segmentation_model(height, width):
    spec = Spec(
        name="combined",
        task="segmentation",
        classes=("road", "car"),
        data_kind="synthetic",
        image_shape=(height, width, 3),
        variant=Variant(rate="dropout.p", aleatoric=True),
        rate=0.2,
        network=Dense(encoder="patches", layers=(1,), input_size=(24, 32), width=16, blocks=1, upsample=2, detail=8),
        class_shares=(0.5, 0.5),
    )
    return pixel_file.build_model(spec, {})


def write_example_files(folder):
    labels, results = scenes(60)
    written(folder / "labels.json", labels)
    written(folder / "results.json", results)
    decided_on = checksum(uqdet.read_labels(folder / "labels.json"))
    written(folder / "decisions.json", {"format_version": 1, "labels": decided_on})
    written(folder / "new_results.json", scenes(5, seed=1)[1])
    uqdet.calibrate(labels, results, precision=0.8, out=folder / "calibration.json")
    passes = [
        written(folder / f"seed{seed}.json", [each | {"score": each["score"] * 0.9**seed} for each in results[:50]])
        for seed in range(3)
    ]
    uqdet.merge(passes, out=folder / "found.parquet")

    save(folder / "photos/one.png", noise_image())
    write_model(lively_model(dropout="subnets", rate=0.2), folder / "data/models/sn.safetensors")
    save(folder / "street.jpg", street := image(0))
    pixel_file.write_model(segmentation_model(*street.shape[:2]), folder / "data/models/combined.safetensors")


@pytest.mark.slow
def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example_files(tmp_path)
    runner, failures = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    for function in PUBLIC:
        [example] = doctest.DocTestFinder(recurse=False).find(function, function.__qualname__, globs={"uqdet": uqdet})
        assert runner.run(example, out=failures.append).attempted
    assert not failures, "".join(failures)
