"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from uqdet.cli.apply import apply
from uqdet.cli.audit import audit
from uqdet.cli.calibrate import calibrate
from uqdet.cli.compare import compare
from uqdet.cli.correct import correct
from uqdet.cli.evaluate import evaluate
from uqdet.cli.export import export
from uqdet.cli.inspect import inspect
from uqdet.cli.merge import merge
from uqdet.cli.monitor import monitor
from uqdet.cli.predict import predict
from uqdet.cli.review import review
from uqdet.cli.study import init, profile, recover, replicates, stage, upgrade
from uqdet.core.errors import UqdetError, exit_on_bad_input
from uqdet.core.installation import __version__, naming_missing_packages
from uqdet.core.methods import naming_method_files
from uqdet.core.progress import showing_progress
from uqdet.study.release import require_current

app = typer.Typer(
    help="Uncertainty estimation for object detection.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_OF_STUDIES = (init, upgrade, profile, replicates, stage, recover)
_OF_RESULTS = (inspect, predict, merge, evaluate, compare, calibrate, apply, export, review, correct, monitor)
for command in (*_OF_STUDIES, *_OF_RESULTS):
    app.command()(command)
app.add_typer(audit, name="audit")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"uqdet {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    if context.invoked_subcommand not in ("init", "upgrade", "recover") and "--help" not in sys.argv:
        require_current(Path())


def main() -> None:
    atexit.register(gc.freeze)  # the last collection would visit every object, only to free what the exit frees anyway
    with exit_on_bad_input(), naming_missing_packages(), naming_method_files(), showing_progress():
        try:
            status = app(sys.argv[1:] or ["--help"], standalone_mode=False)
        except typer.TyperException as error:
            raise UqdetError(f"{error.format_message()} See `uqdet --help`.") from None
    sys.exit(status)
