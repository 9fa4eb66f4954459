"""Whether a study runs. This needs no torch, so the stages of a study that is off cost little."""

from pathlib import Path

import pyarrow.parquet as pq

from uqdet.core.files import write_text
from uqdet.core.params import Params
from uqdet.stages.shared.paths import split_file


def is_on(params: Params, name: str) -> bool:
    switch = params.get(f"studies.{name}.switch", str)
    if not params.get(switch, bool):
        return False
    return switch != "novelty.enabled" or pq.read_metadata(split_file("novel")).num_rows > 0


def mark_off(folder: Path) -> None:
    """DVC wants every output to exist."""
    write_text(folder / "off.txt", "This study is switched off, or nothing is withheld for it.\n")
