"""`uqdet upgrade`."""

from pathlib import Path
from typing import Annotated

import typer


def upgrade(
    keep_models: Annotated[
        bool, typer.Option("--keep-models", help="Do not train the models again only because the code has changed")
    ] = False,
) -> None:
    """Bring this study up to the installed uqdet, with your edits kept."""
    from uqdet.study.trained import keep_trained, next_run
    from uqdet.study.upgrade import upgrade_study

    upgrade_study(Path(), typer.echo)
    for note in keep_trained(Path()) if keep_models else [next_run(Path())]:
        print(note)
