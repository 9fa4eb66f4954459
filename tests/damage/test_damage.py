"""A few trials of each file and option. benchmarks/damage.py runs many."""

import pytest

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


@pytest.mark.parametrize("verb", VERBS)
def test_an_odd_option_gives_no_traceback(folder, verb):
    names = [name for name in OPTIONS if name.split()[0] == verb]
    assert [fault for name in names if (fault := option_trial(folder, name, 0))] == []
