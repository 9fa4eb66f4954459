"""A folder of outputs, under the rule of `core/outputs.py`. A record in it tells uqdet's files from the user's."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from uqdet.core.errors import UqdetError
from uqdet.core.files import require_writable, sha256_of, write_json
from uqdet.core.outputs import FORCE_ADVICE, is_input

RECORD = ".uqdet.json"
"""The files that uqdet wrote, each with the checksums that it may have. A file with another is the user's."""
_LOCK, _WORK = ".uqdet.lock", ".uqdet.partial"


@dataclass(frozen=True)
class OutputFolder:
    """A command's output folder. A run replaces the files of the last one together, and never the user's."""

    path: Path
    main: str
    """The file that every run of the command writes, and no other command does."""
    force: bool = False
    inputs: Sequence[object] = ()
    """The command's inputs. Those that are paths are never replaced or removed."""

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse these files if they cannot be written, or would replace one of the user's."""
        names = list(names)
        for folder in sorted({self.path, *((self.path / name).parent for name in names)}):
            require_writable(folder)
        if any(os.path.lexists(self.path / name) for name in names):
            with FileLock(self.path / _LOCK) if (self.path / RECORD).exists() else nullcontext():
                self._require_own(names, self._own())

    @contextmanager
    def replacing(self, keeps: Callable[[str], bool] = lambda _: False) -> Iterator[Path]:
        """Yield an empty folder. If the block succeeds, its files replace the last run's, except those it `keeps`."""
        self.path.mkdir(parents=True, exist_ok=True)
        work = self.path / _WORK
        with FileLock(self.path / _LOCK):
            shutil.rmtree(work, ignore_errors=True)  # of a run that was killed
            try:
                (work / "new").mkdir(parents=True)
                yield work / "new"
                self._swap(work, keeps)
            finally:
                shutil.rmtree(work, ignore_errors=True)

    def _swap(self, work: Path, keeps: Callable[[str], bool]) -> None:
        """Exchange the old files for the new. All writing comes first, and the old all leave before any arrives."""
        files = sorted(path for path in (work / "new").rglob("*") if path.is_file())
        new = {path.relative_to(work / "new").as_posix(): [sha256_of(path)] for path in files}
        old = self._own()
        self._require_own(new, old)
        # An input stays, and so do another command's files. What is forced leaves with the old, so that it can return.
        old = {name: sums for name, sums in old.items() if self.main in self._record() and not self._is_input(name)}
        old |= {name: [] for name in new if name not in old and os.path.lexists(self.path / name)}
        kept = {name: old.pop(name) for name in list(old) if name not in new and keeps(name)}
        write_json(work / RECORD, new | kept)
        either = {name: old.get(name, []) + new.get(name, []) for name in sorted(old | new)}
        write_json(self.path / RECORD, either | kept)
        # The top files, such as summary.json, leave first and arrive last: with them, the folder is whole.
        moves = [(self.path / name, work / "old" / name) for name in sorted(old, key=lambda name: "/" in name)]
        moves += [(work / "new" / name, self.path / name) for name in sorted(new, key=lambda name: "/" not in name)]
        done = []
        try:
            for _, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
            for source, target in moves:
                done.append((source, target))
                shutil.move(source, target)
        except BaseException:
            for source, target in reversed(done):
                if not source.exists():
                    shutil.move(target, source)
            raise
        (work / RECORD).replace(self.path / RECORD)
        for name in old.keys() - new.keys():
            with suppress(OSError):
                os.removedirs((self.path / name).parent)  # only those that are now empty

    def _own(self) -> dict[str, list[str]]:
        """The files that uqdet wrote and nobody has changed since."""
        present, record = {}, self._record()
        for name in record:
            if not Path(name).is_absolute() and ".." not in Path(name).parts:
                with suppress(OSError):
                    present[name] = [sha256_of(self.path / name)]
        return {name: sums for name, sums in present.items() if sums[0] in record[name]}

    def _record(self) -> dict[str, list[str]]:
        try:
            return {name: list(sums) for name, sums in json.loads((self.path / RECORD).read_bytes()).items()}
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return {}

    def _require_own(self, names: Iterable[str], own: dict[str, list[str]]) -> None:
        if own and self.main not in self._record() and not self.force:
            raise UqdetError(
                f"{self.path} holds the results of another uqdet command. Give another folder, or {FORCE_ADVICE}."
            )
        for name in names:
            path = self.path / name
            if self._is_input(name):
                raise UqdetError(f"{path} is one of the inputs, and would be overwritten. Give another folder.")
            if path.is_dir():
                raise UqdetError(f"{path} is a folder, where a file of the results belongs. Give another folder.")
            if name not in own and os.path.lexists(path) and not self.force:
                raise UqdetError(
                    f"{path} would be overwritten, and uqdet did not write it, or it was changed since. "
                    f"Move it, give another folder, or {FORCE_ADVICE}."
                )

    def _is_input(self, name: str) -> bool:
        return is_input(self.path / name, self.inputs)
