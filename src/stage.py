"""The entry of every stage: `python src/stage.py STAGE [KEY]`.

Run as a script, it imports the `uqdet` beside it. So an experiment in a temporary copy runs that copy's code.
"""

import gc
import os
import sys

from uqdet.core.errors import exit_on_bad_input
from uqdet.study.stages.allocator import reuse_freed_tensors
from uqdet.study.stages.declared import declared_params
from uqdet.study.stages.entry import run_stage
from uqdet.study.stages.progress import heading
from uqdet.study.stages.scratch import clear_finished

if __name__ == "__main__":
    # Full collections while torch is imported, and the one at exit, would cost each stage seconds and free nothing.
    gc.set_threshold(2_000, 10, 100)
    stage, *key = sys.argv[1:]
    reuse_freed_tensors(stage)
    with exit_on_bad_input():
        params = declared_params(stage, *key)
        if "LOCAL_RANK" not in os.environ:  # the process that started torchrun has said it
            print(heading(params, stage, *key), flush=True)
        clear_finished()
        run_stage(stage, params, *key)
    gc.freeze()
