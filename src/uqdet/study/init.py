"""Copying the pipeline and its source to a new folder, under git and DVC."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.files import files_within
from uqdet.pixels.studies import Study

_PACKAGE = Path(__file__).parents[1]
_BUNDLED = _PACKAGE / "study" / "scaffold" / "files"
"""Where a wheel carries the repository's own pipeline files; see `force-include` in pyproject.toml."""

PIPELINE = (
    ".dvc/.gitignore",
    ".dvc/config",
    ".dvcignore",
    ".gitattributes",
    ".gitignore",
    "data/README.md",
    "dvc.yaml",
    "params.yaml",
    "plots/dvc.yaml",
    "plots/templates",
    "src/recover_lock.py",
    "src/stage.py",
)
_SHARED = (
    *(name for name in PIPELINE if name.startswith((".", "src/"))),
    *(f"plots/templates/{name}.json" for name in ("claims", "lines", "loss")),
)
"""What the other studies take of it."""
# Under its own name, DVC would read this dvc.yaml as part of every study that holds the source.
_OF_PIXELS = {
    "dvc.yaml": Path(__file__).parent / "scaffold" / "pixels" / "pipeline.yaml",
    "params.yaml": Path(__file__).parent / "scaffold" / "pixels" / "params.yaml",
}


def create_study(folder: Path, study: Study | None = None) -> None:
    """Of detection, unless `study` names another. Nothing is written if any file is in the way."""
    if shutil.which("git") is None:
        raise UqdetError("git is not installed, and DVC's experiments need it.")
    files = _files(PIPELINE) if study is None else _files(_SHARED) | _OF_PIXELS
    for name in files:
        if (folder / name).exists() or (folder / name).is_symlink():
            raise UqdetError(f"{folder / name} exists, and init overwrites nothing. Give a new or empty folder.")
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
    if study is not None:
        from uqdet.study.profiles.pixels import profile_values
        from uqdet.study.yaml_edit import write_params

        write_params(folder / "params.yaml", profile_values(study, "laptop"))
    _git(folder, "init", "--quiet")
    _git(folder, "add", "--", *files)
    has_identity = (
        subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], cwd=folder, capture_output=True).returncode == 0
    )
    identity = [] if has_identity else ["-c", "user.name=uqdet", "-c", "user.email=uqdet@localhost"]
    _git(folder, *identity, "commit", "--quiet", "--message", "Start a uqdet study", "--", *files)


def _files(names: Sequence[str]) -> dict[str, Path]:
    """By their name in the study."""
    root = _BUNDLED if _BUNDLED.is_dir() else _PACKAGE.parents[1]
    files = {path.relative_to(root).as_posix(): path for name in names for path in files_within(root / name)}
    source = (path for path in files_within(_PACKAGE) if not path.is_relative_to(_BUNDLED))
    return files | {f"src/uqdet/{path.relative_to(_PACKAGE).as_posix()}": path for path in source}


def _git(folder: Path, *arguments: str) -> None:
    result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise UqdetError(f"{folder}: the files are in place, but git failed: {result.stderr.strip()}")
