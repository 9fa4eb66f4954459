import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_pages_tables_are_those_of_the_committed_results():
    script = Path(__file__).parents[1] / "docs/results/update.py"
    checked = subprocess.run([sys.executable, "-B", script, "--check"], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
