"""The commands that make, set up and run a study."""

from pathlib import Path
from typing import Annotated, Literal

import typer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder")],
    study: Annotated[
        Literal["detection", "camvid", "nyu-segmentation", "nyu-depth", "make3d", "mnist", "cifar10"],
        typer.Option(help="Object detection, or segmentation, depth or classification"),
    ] = "detection",
) -> None:
    """Make a new study: the pipeline, its params and its plots, under git and DVC."""
    from uqdet.study.init import create_study

    create_study(folder.expanduser(), None if study == "detection" else study)
    first = "NAME" if study == "detection" else "laptop data.path=PATH"
    print(f"Made a study in {folder}. There, run `dvc repro`, or first `uqdet profile {first}`.")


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


def stage(
    name: Annotated[str, typer.Argument(help="A stage of dvc.yaml, such as train.")],
    key: Annotated[str | None, typer.Argument(help="The variant, for a stage that runs once for each.")] = None,
) -> None:
    """Run one stage of the study in this folder. `dvc repro` calls this."""
    from uqdet.study.stages.entry import main

    main(name, key)


def recover() -> None:
    """Mend a dvc.lock that a kill cut short."""
    from uqdet.study.recover import clear_torn_stage_locks, recover_lock

    recover_lock()
    clear_torn_stage_locks()
