"""What the releases offered, which users' studies and scripts rely on. It may grow, and must never shrink.

The expected values were copied from them, as were the params files. Do not edit them to make a test pass.
"""

import inspect
import shutil
import sys
import typing
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import uqdet
from tests.pipeline.study import REPOSITORY, Study
from uqdet.cli.main import app
from uqdet.core.params import Params, read_yaml, validate
from uqdet.study.stages.validation import schema_of, validate_params

PARAMS = sorted(Path(__file__).parent.glob("released_params*.yaml"))
VARIANT = {
    "dropout": "subnets",
    "whole_channels": True,
    "rate": "dropout.p",
    "head": "gaussian",
    "logit_noise": True,
    "seed": 1,
    "group": "mine",
}
ENTRIES = {"variants": VARIANT, "studies": VARIANT | {"switch": "epistemic.fractions", "fraction": 0.5}}

VARIANTS = ["nodrop", "bb10", "bb", "bb2d10", "sn", "sn2d", "laplace", "gauss", "combined"]
STAGES = {
    *("synthetic", "download", "prepare", "split", "base", "autoencoder", "losses", "accuracy", "calibration"),
    *("referral", "shift", "regression", "repairs", "novelty", "epistemic", "summary", "claims", "report"),
    *("derive", "literature"),
    *(f"{stage}@{variant}" for stage in ("train", "infer") for variant in VARIANTS),
    *(f"study_{step}@{study}" for step in ("base", "train", "infer") for study in ("novelty", "quarter", "half")),
}

# As in a usage line: [optional], repeated..., and = after an option that takes a value.
READING = "[--class-map=...] [--class-ids=] [--image-ids=] [--box-format=] [--box-scale=] [--image-size=]"
COMMANDS = {
    "init": "FOLDER [--study=]",
    "profile": "NAME [PAIRS...]",
    "replicates": "SEEDS [NAMES...] [--own-base]",
    "inspect": "LABELS [--json]",
    "predict": "MODEL IMAGES... --out= [--method=] [--passes=] [--augment] [--calibration=] [--draw=] [--rank=] "
    "[--device=]",
    "merge": f"FILES... --out= [--method=] [--iou=] {READING}",
    "evaluate": "--labels= --predictions=... --out= [--shifted=...] [--fit=...] [--images=] [--iou=] [--set=...] "
    f"[--fail-if-worse=...] {READING}",
    "calibrate": "--labels= --predictions= --out= [--precision=] [--miss-rate=] [--class=...] [--level=] [--iou=] "
    f"{READING}",
    "apply": f"CALIBRATION RESULTS --out= [--images=] {READING}",
    "review": f"--predictions= --out= [--labels=] [--images=] [--iou=] {READING}",
    "monitor": f"--reference= --predictions= [--window=] [--false-alarms=] [--statistic=] {READING}",
}

# Those that may go by position, in order, and those that go by keyword. = marks one that has a default.
OPTIONS = "class_map= class_ids= image_ids= box_format= box_scale= image_size="
SIGNATURES = {
    "apply": ("calibration results", f"images= out= {OPTIONS}"),
    "calibrate": ("labels predictions", f"precision= miss_rate= classes= level= iou= out= {OPTIONS}"),
    "enable_dropout": ("module rate=", ""),
    "evaluate": ("labels predictions", f"shifted= fit= out= images= iou= settings= analyses= intervals= {OPTIONS}"),
    "load_model": ("path", "device="),
    "load_pixel_model": ("path", "device="),
    "merge": ("results", f"method= iou= out= {OPTIONS}"),
    "read_labels": ("path classes=", "class_map= images= image_size= max_left_out="),
    "read_predictions": ("path labels=", f"frames= {OPTIONS}"),
    "review": ("labels predictions", f"images= iou= out= {OPTIONS}"),
    "sample_detections": ("detect images", "passes= augment= method= classes= iou= progress="),
    "write_predictions": ("detections path", ""),
    "Detector.predict": ("self images", "method= passes= augment= calibration= progress= on_error="),
    "PixelPredictor.predict": ("self image", "passes= seed="),
    "Detections.select": ("self images", ""),
    "Detections.box_variance": ("self", ""),
}
MEMBERS = {
    "Detector": {"classes", "predict"},
    "Labels": {"frames", "boxes", "classes"},
    "Detections": {"rows", "frames", "provenance", "boxes", "box_variance", "box_covariance", "select"},
    "PixelPrediction": {"prediction", "probabilities", "aleatoric", "epistemic"},
    "PixelPredictor": {"predict"},
}
NAMES = {"UqdetError", *MEMBERS, *(name for name in SIGNATURES if "." not in name)}


def keys_of(values, prefix=""):
    keys = {prefix + name for name in values}
    return keys.union(*(keys_of(value, f"{prefix}{name}.") for name, value in values.items() if type(value) is dict))


def members_of(kind):
    return {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}


def usage_of(parameter):
    """Each spelling of a command's parameter, in the notation of COMMANDS."""
    if parameter.param_type_name == "argument":
        words = [parameter.name.upper() + "..." * (parameter.nargs == -1)]
    else:
        words = [flag + "=" * (not parameter.is_flag) + "..." * parameter.multiple for flag in parameter.opts]
    return [word if parameter.required else f"[{word}]" for word in words]


@pytest.mark.parametrize("params", PARAMS, ids=attrgetter("stem"))
def test_the_released_params_are_valid_and_every_key_is_still_in_params_yaml(params):
    released = read_yaml(params)
    validate_params(Params(released))
    assert keys_of(released) - keys_of(read_yaml(REPOSITORY / "params.yaml")) == set()


@pytest.mark.parametrize("section", ENTRIES)
def test_an_entry_takes_every_released_key(section):
    entry = validate({"mine": ENTRIES[section]}, schema_of(section), section)["mine"]
    assert entry.model_dump().items() >= ENTRIES[section].items()


@pytest.mark.slow
@pytest.mark.parametrize("params", PARAMS, ids=attrgetter("stem"))
def test_the_released_params_resolve_to_every_released_stage(tmp_path, params):
    study = Study(tmp_path / "study")
    study.run("git", "init", "--quiet")
    shutil.copytree(
        REPOSITORY / ".dvc", study.folder / ".dvc", ignore=shutil.ignore_patterns("cache", "tmp", "*.local")
    )
    shutil.copy(REPOSITORY / "dvc.yaml", study.folder)
    shutil.copy(params, study.folder / "params.yaml")
    # DVC lists a stage whose params key is missing, and fails only once it has run it.
    listing = """
from dvc.repo import Repo
for stage in Repo().index.stages:
    for params in stage.params:
        params.get_hash()
    print(stage.name)
"""
    assert STAGES - set(study.run(sys.executable, "-c", listing).stdout.split()) == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_arguments_and_flags(command):
    released = COMMANDS[command].split()
    now = [word for parameter in typer.main.get_command(app).commands[command].params for word in usage_of(parameter)]
    assert [word for word in released if word not in now and f"[{word}]" not in now] == []
    assert [word for word in now if word not in released and not word.startswith("[")] == []
    before, after = ([word.strip("[]") for word in words if word.isupper()] for words in (released, now))
    assert after[: len(before)] == before


def test_the_public_names_import_and_keep_their_members():
    assert NAMES - set(uqdet.__all__) == set()
    public = {name: getattr(uqdet, name) for name in NAMES}
    assert issubclass(public["UqdetError"], Exception)
    for name, members in MEMBERS.items():
        assert members - members_of(public[name]) == set(), name
    assert {"summary", "tables", "settings"} <= members_of(typing.get_type_hints(uqdet.evaluate)["return"])


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_function_takes_every_call_that_it_took(name):
    signature = inspect.signature(attrgetter(name)(uqdet))
    positional, keywords = (words.split() for words in SIGNATURES[name])
    names = {word: word.rstrip("=") for word in (*positional, *keywords)}
    in_order = [names[word] for word in positional]
    # `bind` raises where a call would.
    assert list(signature.bind(*in_order).arguments) == in_order
    bound = signature.bind(**dict.fromkeys(names.values()))
    by_name = bound.arguments.keys() & names.values()
    assert set(names.values()) - by_name <= set(OPTIONS.replace("=", "").split())  # these may go to **options
    signature.bind(**{word: None for word in names if not word.endswith("=")})


def test_box_variance_takes_several_parts():
    inspect.signature(uqdet.Detections.box_variance).bind("self", "aleatoric", "epistemic")
