"""`uqdet replicates`."""

from pathlib import Path
from typing import Annotated

import typer


def replicates(
    seeds: Annotated[int, typer.Argument(metavar="N", help="Seeds for each model; 1 removes the replicates")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Variants and studies; by default all that are on")
    ] = None,
    own_base: Annotated[bool, typer.Option("--own-base", help="Also train a base for each seed")] = False,
) -> None:
    """Rewrite params.yaml to train each model with several seeds."""
    from uqdet.study.replicates import set_replicates

    for note in set_replicates(Path("params.yaml"), seeds, names or (), own_base):
        print(note)
    print("params.yaml is rewritten. Run `dvc repro`.")
