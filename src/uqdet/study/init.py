"""Making a new study: the pipeline's files in a folder, under git and DVC."""

import os
import subprocess
from pathlib import Path

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_json, write_text
from uqdet.core.installation import require_dvc, require_git
from uqdet.pixels.studies import Study
from uqdet.study.release import RECORD, installed_release
from uqdet.study.stages.code import VERSION_FILE


def create_study(folder: Path, study: Study | None = None) -> None:
    """Make a study of detection, or the one that `study` names. Nothing is written if any file is in the way."""
    require_dvc()
    require_git()
    release = installed_release(of_pixels=study is not None)
    names = [*release.files, RECORD, VERSION_FILE.name]
    for name in names:
        if os.path.lexists(folder / name):
            raise UqdetError(f"{folder / name} exists, and init overwrites nothing. Give a new or empty folder.")
    for name, text in release.files.items():
        write_text(folder / name, text)
    release.record(folder)
    write_json(folder / VERSION_FILE, {"uqdet": release.version, "code": None})
    if study is not None:
        from uqdet.study.profiles.pixels import profile_values
        from uqdet.study.yaml_edit import write_params

        write_params(folder / "params.yaml", profile_values(study, "laptop"))
    _git(folder, "init", "--quiet")
    _git(folder, "add", "--", *names)
    lacks_identity = subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], cwd=folder, capture_output=True).returncode
    identity = ["-c", "user.name=uqdet", "-c", "user.email=uqdet@localhost"] if lacks_identity else []
    _git(folder, *identity, "commit", "--quiet", "--message", "Start a uqdet study", "--", *names)


def _git(folder: Path, *arguments: str) -> None:
    result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise UqdetError(f"{folder}: the files are in place, but git failed: {result.stderr.strip()}")
