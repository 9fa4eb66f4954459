"""The commands. Each module imports what it needs when it runs, so that `--help` answers at once."""

import typer

from uqdet.cli.profile import profile
from uqdet.core.errors import exit_on_bad_input

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


@app.callback()
def uqdet() -> None:
    """Uncertainty estimation for object detection."""


for command in (profile,):
    app.command()(command)


def main() -> None:
    with exit_on_bad_input():
        app()
