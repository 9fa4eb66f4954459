"""A tensor that is left on the CPU fails here, as it would on a GPU."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_training_and_inference_on_an_emulated_device():
    """In a process of its own, since torch cannot forget a device."""
    command = [sys.executable, "-m", "pytest", Path(__file__).with_name("on_emulated.py"), "-q", "--tb=short"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
