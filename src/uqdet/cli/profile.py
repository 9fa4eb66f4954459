"""`uqdet profile`."""

from pathlib import Path
from typing import Annotated

import typer


def profile(
    name: Annotated[
        str,
        typer.Argument(
            help="tiny, demo, laptop, pretrained or thesis; in a study made with --study, tiny, laptop or paper"
        ),
    ],
    pairs: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Values to set on top")] = None,
) -> None:
    """Rewrite params.yaml to a profile."""
    from uqdet.study.profiles.detection import apply_profile

    for note in apply_profile(Path("params.yaml"), name, pairs or ()):
        print(note)
    print(f"params.yaml now holds the {name} profile. Run `dvc repro`.")
