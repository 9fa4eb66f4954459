"""Calibrated results in the text format that they came in: MOTChallenge's, KITTI tracking's or VisDrone's.

These have no place for further fields. So the calibrated score takes the score's, and a rejected line is left out.
"""

import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.files import atomic_path, write_text
from uqdet.core.outputs import OutputKind, output_file
from uqdet.io.images.source import Source, open_source
from uqdet.io.results.tracking import tracking_files
from uqdet.io.tracking import SCORE_FIELD, Layout, lines_of

_OWN_SCORE = re.compile(r"[01]\.\d{9}")
"""The formats have no header either, so it is the nine decimals of every score that show a file to be uqdet's."""


def is_tracking_output(out: str | Path) -> bool:
    return Path(out).suffix.lower() in ("", ".txt", ".zip") or Path(out).expanduser().is_dir()


@dataclass(frozen=True)
class TrackingOutput:
    """A .txt file for one file of results, or a folder or a zip that gets the names of all."""

    source: Source
    files: list[str]
    layout: Layout
    out: Path

    @classmethod
    def of(cls, results: object, out: str | Path, *inputs: object, force: bool) -> "TrackingOutput":
        """Plan the output, and refuse what cannot be written or may not be replaced. Call it before the work."""
        source = open_source(Path(results).expanduser()) if isinstance(results, str | os.PathLike) else None
        files, layout = tracking_files(source) if source else ([], None)
        if source is None or layout is None:
            raise UqdetError(
                f"{out}: the extension picks the format. End the name with .parquet, .csv or .json. Only results of "
                "MOTChallenge, KITTI tracking or VisDrone can go to a .txt file, a .zip or a folder."
            )
        output = cls(source, files, layout, Path(out).expanduser())
        if output.out.suffix.lower() == ".txt" and len(files) > 1:
            raise UqdetError(f"{out} cannot hold the {len(files):,} files of {results}. Give a folder or a .zip.")
        kind = OutputKind("calibrated results", _is_own)
        for path in dict.fromkeys(map(output._path, files)):
            given = (source.path / name for name in files) if path.exists() else ()
            output_file(path, kind, results, *given, *inputs, force=force)
        return output

    def write(self, added: pd.DataFrame) -> None:
        """Write the calibrated lines.

        `added` has `calibrated_score`, and perhaps `accepted`, for each line in order.
        """
        scores = added["calibrated_score"].to_numpy(float)
        accepted = added["accepted"].to_numpy(bool, na_value=True) if "accepted" in added else np.ones(len(added), bool)
        kept = accepted & np.isfinite(scores)
        rows, at_score, texts = iter(zip(scores.tolist(), kept.tolist(), strict=True)), SCORE_FIELD[self.layout], {}
        separator = " " if self.layout == "KITTI tracking" else ","
        for name in self.files:
            lines = []
            for fields, (score, is_kept) in zip(lines_of(self.source, name).values(), rows, strict=False):
                if is_kept:
                    fields[at_score] = f"{score:.9f}"
                    lines.append(separator.join(map(str.strip, fields)) + "\n")
            texts[name] = "".join(lines)
        self._save(texts)
        counts = {"below their threshold": (~accepted).sum(), "without a calibrated score": (accepted & ~kept).sum()}
        log_remarks(
            f"{self.out} has no place to mark a line, so it lacks those {reason}: {count:,} of {len(kept):,}."
            for reason, count in counts.items()
            if count
        )

    def _path(self, name: str) -> Path:
        return self.out if self.out.suffix.lower() in (".txt", ".zip") else self.out / name

    def _save(self, texts: dict[str, str]) -> None:
        if self.out.suffix.lower() != ".zip":
            for name, text in texts.items():
                write_text(self._path(name), text)
            return
        with atomic_path(self.out) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, text in texts.items():
                archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)


def _is_own(path: Path) -> bool:
    try:
        source = open_source(path)
        files, layout = tracking_files(source)
        if layout is None or files != source.names():
            return False
        scores = (fields[SCORE_FIELD[layout] :][:1] for name in files for fields in lines_of(source, name).values())
        return all(score and _OWN_SCORE.fullmatch(score[0]) for score in scores)
    except UqdetError:
        return False
