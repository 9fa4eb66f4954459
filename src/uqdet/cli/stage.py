"""`uqdet stage` and `uqdet recover`: what DVC calls, and what mends its lock file."""

from typing import Annotated

import typer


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
