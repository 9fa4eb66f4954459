"""A study's sequences. The stage `split` finds them once, and every analysis of every variant reads them."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from uqdet.core.files import atomic_path
from uqdet.stats.sequences import Sequences
from uqdet.study.stages.paths import SPLITS

SEQUENCES_FILE = SPLITS / "sequences.parquet"


def save_sequences(of_data_sets: Iterable[Sequences], path: Path = SEQUENCES_FILE) -> None:
    """Write a row for each frame of a data set that has sequences. If none has, there is no file."""
    rows = [
        (image, name, found.basis)
        for found in of_data_sets
        if found.names is not None
        for image, name in found.names.items()
    ]
    if not rows:
        path.unlink(missing_ok=True)
        return
    with atomic_path(path) as partial:
        pd.DataFrame(rows, columns=["image", "sequence", "basis"], dtype="str").to_parquet(partial, index=False)


def load_sequences(images: pd.Series, path: Path = SEQUENCES_FILE) -> Sequences:
    """Read the sequences of these frames."""
    if not path.exists():
        return Sequences()
    table = pd.read_parquet(path).set_index("image")
    own = table[table.index.isin(images)]
    return Sequences() if own.empty else Sequences(own["sequence"], own["basis"].iloc[0])
