"""Mend a dvc.lock that a kill cut short: `uqdet recover`. `make repro` runs it first.

DVC rewrites that file in place after every stage. The entries before the cut are kept, and the rest come from git.
Where one of those is out of date, `dvc repro` restores its stage from the run cache.
"""

import io
import json
import re
import subprocess
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_bytes, write_text
from uqdet.core.yaml import load_yaml
from uqdet.study.stages.declared import OUR_COMMAND

LOCK = Path("dvc.lock")
TORN_COPY = Path(".scratch/dvc.lock.torn")
_STAGE_LOCKS = Path(".dvc/tmp/rwlock")
_ENTRY_START = re.compile(rb"(?m)^  [^ ]")


def recover_lock() -> None:
    if not LOCK.exists() or _is_whole(content := LOCK.read_bytes()):
        return
    if re.search(rb"(?m)^<{7} ", content):
        raise UqdetError("dvc.lock has a merge conflict. Take either side, as with `git checkout --ours dvc.lock`.")
    last_entry = max((match.start() for match in _ENTRY_START.finditer(content)), default=0)
    kept = _stages(content[:last_entry])
    committed = subprocess.run(["git", "show", "HEAD:./dvc.lock"], capture_output=True).stdout
    mended = io.StringIO()
    YAML().dump({"schema": "2.0", "stages": _stages(committed) | kept}, mended)
    write_bytes(TORN_COPY, content)
    write_text(LOCK, mended.getvalue())
    print(f"dvc.lock was cut short. {len(kept)} of its stages were whole, and the others are now as in git.")


def clear_torn_stage_locks() -> None:
    """Delete DVC's list of the files that running stages use, if a kill cut it short."""
    try:
        json.loads(_STAGE_LOCKS.read_bytes())
    except FileNotFoundError:
        pass
    except ValueError:
        _STAGE_LOCKS.unlink()


def _is_whole(content: bytes) -> bool:
    """Whether a lock file ends where it should.

    Each of our stages' entries ends with the size of its last output. A user's own stage may have no outputs.
    """
    try:
        *_, last = _stages(content).values()
        is_ours = OUR_COMMAND.search(str(last["cmd"]))
        return content.endswith(b"\n") and ("size" in last["outs"][-1] if is_ours else None not in last.values())
    except (KeyError, TypeError, ValueError):
        return False


def _stages(content: bytes) -> dict[str, Any]:
    """Parse the stages of a lock file. Empty if the content is none."""
    try:
        return dict(load_yaml(content, LOCK)["stages"])
    except (UqdetError, KeyError, TypeError, ValueError):
        return {}
