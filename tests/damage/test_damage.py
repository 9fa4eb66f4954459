"""A few trials of each file and option. benchmarks/damage.py runs many."""

import json
from functools import reduce
from operator import getitem

import pytest

from tests.damage.edits import HUGE
from tests.damage.files import FILES, VERBS, write_files
from tests.damage.trials import COMMANDS, OPTIONS, fault_of, file_trial, option_trial

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("damage"))


def test_every_verb_is_tried():
    assert set(COMMANDS) == set(VERBS)


def test_the_sound_files_are_accepted(folder):
    """Or else the trials would test only one refusal."""
    lines = sorted({*VERBS.values(), *(commands[0] for commands in FILES.values())})
    faults = {line: fault_of(folder, line.split(), statuses=[0]) for line in lines}
    assert not any(faults.values()), "\n".join(f"{line}{fault}" for line, fault in faults.items() if fault)


@pytest.mark.parametrize("pattern", FILES)
def test_a_damaged_file_gives_no_traceback(folder, pattern):
    assert [fault for seed in range(2) if (fault := file_trial(folder, pattern, seed))] == []


def test_an_odd_option_gives_no_traceback(folder):
    """An option that several verbs share is tried with one of them."""
    names = {name.split()[-1]: name for name in sorted(OPTIONS, key=lambda name: not name.startswith("evaluate"))}
    assert [fault for name in names.values() if (fault := option_trial(folder, name, 0))] == []


@pytest.mark.parametrize(
    ("verb", "option"),
    [
        ("predict", "--device=cpu:x"),
        ("calibrate", "--miss-rate=1e-300"),
        ("calibrate", f"--image-size={HUGE}x{HUGE}"),
        ("evaluate", f"--set=calibration.bins={HUGE}"),
    ],
    ids=lambda text: text[:20],
)
def test_options_that_must_be_refused(folder, verb, option):
    assert fault_of(folder, [*VERBS[verb].split(), option], statuses=[2]) is None


@pytest.mark.parametrize(
    ("verb", "name", "keys", "value"),
    [
        ("monitor", "c.json", ["alarm", "reference"], {}),
        ("merge", "results.json", [0, "image_id"], "\ud800"),
        ("calibrate", "results.json", [0, "image_id"], "\ud800"),
        ("upgrade", "study/.uqdet/release.json", ["version"], 0.5),
    ],
)
def test_values_that_gave_a_traceback(folder, verb, name, keys, value):
    content = json.loads(sound := (folder / name).read_bytes())
    reduce(getitem, keys[:-1], content)[keys[-1]] = value
    (folder / name).write_text(json.dumps(content))
    fault = fault_of(folder, VERBS[verb].split())
    (folder / name).write_bytes(sound)
    assert fault is None


@pytest.mark.parametrize(
    ("pattern", "seed"),
    [
        ("own.parquet", 10),
        ("own.parquet", 23),
        ("study/params.yaml", 7),
        ("study/dvc.yaml", 18),
        ("depths/*/depth/*", 31),
    ],
)
def test_trials_that_found_a_fault(folder, pattern, seed):
    assert file_trial(folder, pattern, seed) is None
