"""Whatever a file or an option holds, a command succeeds, or ends with one line and status 2."""

import io
import random
import shutil
import signal
import sys
import traceback
import warnings
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest.mock import patch

import typer

from tests.damage.edits import HUGE, WORDS, damaged
from tests.damage.files import FILES, IN_A_STUDY, VERBS
from tests.pixels.files import prepared
from uqdet.api.evaluate.settings import resolve_settings
from uqdet.cli.main import app, main
from uqdet.core.errors import exit_on_bad_input
from uqdet.core.params import flattened, read_yaml

CPU_SECONDS = 20
COMMANDS = {
    f"{verb} {step}".strip(): own
    for verb, command in typer.main.get_command(app).commands.items()
    for step, own in getattr(command, "commands", {"": command}).items()
}
OPTIONS = {f"{verb} {each.opts[0]}": each for verb, command in COMMANDS.items() for each in command.params}
del OPTIONS["upgrade --keep-models"]  # a flag, which would run the pipeline
_NUMBERS = ["0", "-1", "1", "2", "0.5", "0.999999999999", "1e-9", "1e-300", "nan", "inf", str(2**63), str(HUGE)]
_PATHS = ["labels.json", "results.csv", "c.json", "own.parquet", "images", "photos/a.jpg", "coco.zip", "c.json/x"]
_FORMS = ["{}", "{}", "car={}", "{}=car", "{}x{}", "cpu:{}", "cuda:{}", "fit:{}x{}", "letterbox:{}x9"]


def file_trial(folder, pattern, seed, draws_report=False):
    """Damage a file, and run a command that reads it. Returns what went wrong, or None."""
    rng = random.Random(f"{pattern} {seed}")
    path, words = rng.choice(sorted(folder.glob(pattern))), rng.choice(FILES[pattern]).split()
    sound = path.read_bytes()
    content, how = damaged(sound, path.suffix, rng)
    path.write_bytes(content)
    try:
        fault = fault_of(folder, words, draws_report)
    finally:
        path.write_bytes(sound)
    return fault and f"{pattern}, seed {seed}: {how}; uqdet {' '.join(words)}\n{fault}"


def option_trial(folder, name, seed, draws_report=False):
    """Run a verb with an odd value for one option or argument. Returns what went wrong, or None."""
    rng, option, verb = random.Random(f"{name} {seed}"), OPTIONS[name], name.rpartition(" ")[0]
    words, value = VERBS[verb].split(), _odd_value(option, verb, folder, rng)
    if option.param_type_name == "argument":
        arguments = [each for each in COMMANDS[verb].params if each.param_type_name == "argument"]
        place = len(verb.split()) + arguments.index(option)
        words[place : place + 1] = [value]
    else:
        words.append(option.opts[0] if option.is_flag else f"{option.opts[0]}={value}")
    fault = fault_of(folder, words, draws_report)
    return fault and f"{name}, seed {seed}: uqdet {' '.join(f'{word!a:.60}' for word in words)}\n{fault}"


def _odd_value(option, verb, folder, rng):
    """No value is an address, or a path that leads out of the folder."""
    if option.name == "pairs":
        values = resolve_settings(None, None) if verb == "evaluate" else read_yaml(folder / "study/params.yaml")
        return f"{rng.choice(sorted(flattened(values)))}={rng.choice(WORDS + _NUMBERS + ['[0]', '[-1,2]', '[x]'])}"
    kind = option.type_descriptor.annotation
    kind = get_args(kind)[0] if get_origin(kind) is list else kind
    if get_origin(kind) is Literal:
        return rng.choice(get_args(kind))
    if kind in (int, float):
        return rng.choice(_NUMBERS)
    if kind is Path:
        if option.name in ("out", "draw", "rank", "folder"):
            return f"out/{rng.choice(WORDS)}{rng.choice(['', '.csv', '.json', '.yaml'])}"
        return rng.choice(_PATHS + WORDS)
    return rng.choice(_FORMS).format(rng.choice(WORDS), rng.choice(WORDS))


class _TooSlow(BaseException):
    pass


def _stop(*_):
    raise _TooSlow(f"over {CPU_SECONDS} s of CPU")


def _prepare_pixels():
    with exit_on_bad_input():
        prepared(Path("out"), sys.argv[3], sys.argv[2])
    sys.exit(0)


def fault_of(folder, words, draws_report=False, statuses=(0, 1, 2)):
    """Run the command in this process, on a copy of the study if it needs one."""
    place = shutil.copytree(folder / "study", folder / "out") if words[0] in IN_A_STUDY else folder
    if words[:1] == ["audit"] and words[1] != "plan":  # these write into the audit's folder
        shutil.copytree(folder / "audit", folder / "out")
    # As a process's own: stdout refuses what it cannot encode, and stderr escapes it.
    output, errors = (io.TextIOWrapper(io.BytesIO(), "utf-8", errors=how) for how in ("strict", "backslashreplace"))
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder / "out", ignore_errors=True)
        for context in (chdir(place), redirect_stdout(output), redirect_stderr(errors), warnings.catch_warnings()):
            stack.enter_context(context)
        warnings.simplefilter("ignore")
        stack.enter_context(patch.object(sys, "argv", ["uqdet", *words]))
        for call in ("socket.getaddrinfo", "socket.socket.connect"):
            stack.enter_context(patch(call, side_effect=AssertionError("a trial needs no network")))
        if not draws_report:
            stack.enter_context(patch("uqdet.api.evaluate.output.write_page"))
            stack.enter_context(patch("uqdet.report.compare.page.write_comparison"))
        stack.callback(signal.signal, signal.SIGVTALRM, signal.signal(signal.SIGVTALRM, _stop))
        stack.callback(signal.setitimer, signal.ITIMER_VIRTUAL, 0)
        signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
        try:
            (_prepare_pixels if words[0] == "prepare" else main)()
        except SystemExit as stop:
            status = stop.code or 0
        except (Exception, _TooSlow) as error:
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if "/uqdet/" in frame.filename][-1]
            return f"  {type(error).__name__} at {Path(own.filename).name}:{own.lineno}: {str(error)!a:.200}"
    errors.seek(0)
    lines = [line for line in errors.read().splitlines() if not line.startswith(("warning: ", "note: "))]
    is_one_line = len(lines) == 1 and lines[0].startswith("error: ") and "out of memory" not in lines[0]
    return None if status in statuses and (status != 2 or is_one_line) else f"  status {status}: {lines!a:.300}"
