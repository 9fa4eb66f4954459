"""Python programs in processes of their own, without the seconds that importing torch and pandas takes.

Each is forked from a server that has imported those libraries, and nothing of uqdet. A test of what a program imports,
or of how it is found and started, needs `subprocess`.
"""

import gc
import importlib
import json
import multiprocessing
import os
import runpy
import select
import shlex
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from tests.quick_yaml import load_once, modify_lock

_LIBRARIES = (
    *("torch", "pandas", "pyarrow.parquet", "scipy.stats", "sklearn.linear_model", "matplotlib.figure"),
    *("pydantic.main", "typer"),
)
_SITE = sys.path[1:]  # the server's has neither the working folder nor a PYTHONPATH


class Forked:
    """Like `subprocess.Popen`, one at a time. `words` start with `python SCRIPT`, or a command such as `dvc`."""

    def __init__(self, words, cwd=".", env=os.environ):
        self._outputs, self.returncode = TemporaryDirectory(), None
        request = [list(map(str, words)), str(Path(cwd).resolve()), dict(env), self._outputs.name]
        _server().stdin.write(json.dumps(request).encode() + b"\n")
        self._pid = int(_server().stdout.readline())

    def poll(self, seconds=0):
        if self.returncode is None and select.select([_server().stdout], [], [], seconds)[0]:
            self.returncode = int(_server().stdout.readline())
        return self.returncode

    def send_signal(self, sign):
        os.kill(self._pid, sign)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.poll(None)
        with self._outputs as folder:
            self.stdout, self.stderr = (Path(folder, name).read_text() for name in "12")


def run_forked(words, cwd=".", env=os.environ, status=0):
    with Forked(words, cwd, env) as process:
        pass
    assert process.returncode == status, process.stdout[-4000:] + process.stderr[-4000:]
    return process


@cache
def _server():
    """It ends with this process, which closes its input."""
    env = os.environ | {"PYTHONPATH": "", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    return subprocess.Popen([sys.executable, "-u", "-m", __name__], cwd=Path(__file__).parents[1], env=env, **pipes)


def _serve():
    gc.disable()
    for name in _LIBRARIES:
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        process = _fork(*json.loads(line))
        print(process.pid)
        process.join()
        print(process.exitcode)


def _fork(*arguments):
    process = multiprocessing.get_context("fork").Process(target=_become, args=arguments)
    process.start()
    return process


def _become(words, cwd, env, outputs=None):
    if outputs:
        for number, path in enumerate([os.devnull, f"{outputs}/1", f"{outputs}/2"]):
            os.dup2(os.open(path, os.O_RDWR | os.O_CREAT), number)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores Ctrl-C
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = words[1:] if words[0] == "python" else [str(Path(sys.executable).with_name(words[0])), *words[1:]]
    folders = [Path(sys.argv[0]).parent, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    sys.path = [*(str(Path(folder).resolve()) for folder in folders), *_SITE]
    if words[0] == "dvc":
        importlib.import_module("dvc.stage.run")._run = _run_stage
        importlib.import_module("dvc.dvcfile").modify_yaml = modify_lock
        YAML.load = load_once
    runpy.run_path(sys.argv[0], run_name="__main__")


def _run_stage(executable, command, cwd, env, **_):
    """DVC's stages are forked too."""
    from dvc.stage.exceptions import StageCmdFailedError

    process = _fork(shlex.split(command), cwd, env)
    process.join()
    if process.exitcode:
        raise StageCmdFailedError(command, process.exitcode)


if __name__ == "__main__":
    _serve()
