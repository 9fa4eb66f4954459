"""Keeping the up-to-date outputs of a stage that DVC reruns as a whole. `derive` and `shifts` do so."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from uqdet.core.files import files_within, sha256_of, write_text


@dataclass(frozen=True)
class Stamped:
    """Outputs that stay valid until they, or the inputs that they came from, change."""

    paths: list[Path]
    """Files or folders."""
    inputs: int
    """A hash of all that they come from."""
    stamp_file: Path

    def is_intact(self) -> bool:
        return self.stamp_file.exists() and self.stamp_file.read_text(encoding="utf-8") == self._stamp()

    def record(self) -> None:
        write_text(self.stamp_file, self._stamp())

    def _stamp(self) -> str:
        # The outputs are hashed too: DVC reruns the stage if one was deleted or edited, and records what is left.
        files = (file for path in self.paths for file in files_within(path) if file != self.stamp_file)
        return f"{self.inputs:x}\n" + "".join(f"{sha256_of(file)} {file.name}\n" for file in files if file.exists())


def remove_others(folder: Path, index: Path, outputs: Iterable[Stamped]) -> None:
    """Delete all in `folder` but the file `index` and these outputs, such as what a removed variant left."""
    kept = {index, *(path for each in outputs for path in (*each.paths, each.stamp_file))}
    parents = {parent for path in kept for parent in path.parents}
    for path in [child for parent in parents if parent.is_relative_to(folder) for child in parent.glob("*")]:
        if path in parents or path in kept or path.parent in kept:
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
