"""The entry of every stage: `python src/stage.py STAGE [KEY]`.

Run as a script, it imports the `uqdet` beside it. So an experiment in a temporary copy runs that copy's code.
"""

import importlib
import sys

from uqdet.core.errors import exit_on_bad_input
from uqdet.stages.declared import declared_params

if __name__ == "__main__":
    stage, *key = sys.argv[1:]
    with exit_on_bad_input():
        importlib.import_module(f"uqdet.stages.{stage}").run(declared_params(stage, *key), *key)
