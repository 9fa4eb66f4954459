"""The files that a release gives a study, and which release a study has them from."""

import hashlib
import json
import lzma
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.files import files_within, write_json
from uqdet.core.installation import __version__

_SCAFFOLD = Path(__file__).with_name("scaffold")
RECORD = ".uqdet/release.json"
"""Where a study records its `Release`, by which the next upgrade tells the user's edits from ours."""
UNRECORDED = _SCAFFOLD / "unrecorded_releases.json.xz"
"""The two releases that wrote no record, and the digests of their source files. It never changes."""

_BUNDLED = _SCAFFOLD / "files"
"""Where a wheel carries the repository's own pipeline files; see `force-include` in pyproject.toml."""
_COMMON = (".dvc/.gitignore", ".dvc/config", ".dvcignore", ".gitattributes", ".gitignore")
DETECTION_FILES = (*_COMMON, "data/README.md", "dvc.yaml", "params.yaml", "plots/dvc.yaml", "plots/templates")
_PIXEL_FILES = (*_COMMON, *(f"plots/templates/{name}.json" for name in ("claims", "lines", "loss")))
PIXEL_PARAMS = _SCAFFOLD / "pixels" / "params.yaml"
"""The params.yaml of the pixel studies, with the keys of all tasks."""
# Under its own name, DVC would read this file as part of the repository's pipeline.
_PIXEL_PIPELINE = PIXEL_PARAMS.with_name("pipeline.yaml")


@dataclass(frozen=True)
class Release:
    version: str
    files: dict[str, str]
    """The text of each file as it was shipped, by its name in the study."""
    merged: list[str] = field(default_factory=list)
    """While an upgrade is under way: the digests of the files that it writes."""

    def __post_init__(self) -> None:
        is_shaped = isinstance(self.files, dict) and isinstance(self.merged, list)
        if not (is_shaped and all(isinstance(each, str) for each in (self.version, *self.files.values()))):
            raise TypeError("a release's version and files are text")

    def record(self, folder: Path) -> None:
        write_json(folder / RECORD, asdict(self))


def installed_release(of_pixels: bool) -> Release:
    root = _BUNDLED if _BUNDLED.is_dir() else Path(__file__).parents[3]
    names = _PIXEL_FILES if of_pixels else DETECTION_FILES
    paths = {path.relative_to(root).as_posix(): path for name in names for path in files_within(root / name)}
    if of_pixels:
        paths |= {"dvc.yaml": _PIXEL_PIPELINE, "params.yaml": PIXEL_PARAMS}
    files = {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
    # The repository's stages run the package in src/, and a study's run the installed one.
    files["dvc.yaml"] = files["dvc.yaml"].replace("stage: python src/stage.py", "stage: uqdet stage")
    return Release(__version__, files)


def release_of(folder: Path) -> Release | None:
    """The release that a study's files are from. None for any other folder, and for uqdet's own repository."""
    record, pipeline = folder / RECORD, folder / "dvc.yaml"
    if record.is_file():
        try:
            return Release(**json.loads(record.read_bytes()))
        except (ValueError, TypeError, RecursionError):
            raise UqdetError(f"{record} is damaged. Restore it with `git checkout {RECORD}`.") from None
    text = pipeline.read_text(encoding="utf-8", errors="replace") if pipeline.is_file() else ""
    if "src/stage.py download" not in text or "src/uqdet/" not in text:
        return None
    # `dvc stage add` lays out the whole file anew, so words are compared and not lines.
    releases = [Release(**each) for each in _unrecorded()["releases"]]
    return min(releases, key=lambda release: len(_words(text) ^ _words(release.files["dvc.yaml"])))


def require_current(folder: Path) -> None:
    """Stop in a study that is from another release than the installed one."""
    if (release := release_of(folder)) and release.version != __version__:
        require_no_downgrade(release)
        raise UqdetError(
            f"this study is from uqdet {release.version}, and {__version__} is installed. Run `uqdet upgrade` here."
        )


def require_no_downgrade(release: Release) -> None:
    if _numbers(release.version) > _numbers(__version__):
        raise UqdetError(
            f"this study is from uqdet {release.version}, and {__version__} is installed. Install the newer one."
        )


def copied_source(folder: Path) -> dict[Path, bool]:
    """The copy of uqdet's source that the first releases put into a study, and whether each file is as released."""
    scripts = [path for name in ("stage.py", "recover_lock.py") if (path := folder / "src" / name).is_file()]
    package = folder / "src/uqdet"
    is_link = package.resolve() != folder.resolve() / "src/uqdet"  # to a clone, which is not the study's to delete
    if is_link or not (scripts or package.is_dir()):
        return {}
    released = set(_unrecorded()["sources"])
    files = [*scripts, *(files_within(package) if package.is_dir() else ())]
    return {path: file_digest(path.relative_to(folder).as_posix(), path.read_bytes()) in released for path in files}


def file_digest(name: str, content: bytes) -> str:
    return hashlib.sha256(f"{name}\n".encode() + content.replace(b"\r\n", b"\n")).hexdigest()[:12]


def _unrecorded() -> dict[str, Any]:
    return json.loads(lzma.decompress(UNRECORDED.read_bytes()))


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", version)]


def _words(text: str) -> set[str]:
    return {word.strip("[]{},:\"'") for word in text.split()}
