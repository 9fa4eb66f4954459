"""A tensor that is left on the CPU fails here, as it would on a GPU."""

from pathlib import Path

import pytest

from tests.forked import run_forked


@pytest.mark.slow
def test_training_and_inference_on_an_emulated_device():
    """In a process of its own, since torch cannot forget a device."""
    run_forked(["pytest", Path(__file__).with_name("on_emulated.py"), "-q", "--tb=short"])
