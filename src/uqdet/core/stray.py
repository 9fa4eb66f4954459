"""The files that Python, editors and file browsers leave in a folder. `.dvcignore` keeps them from DVC."""

from pathlib import Path

_STRAY = (".*", "__pycache__", "*~", "#*#", "*.sw[a-p]", "*.bak", "*.orig", "*.rej", "Thumbs.db", "desktop.ini")


def files_within(path: Path) -> list[Path]:
    """The file itself, or the files below a folder without the stray ones."""
    if not path.is_dir():
        return [path]
    kept = (child for child in sorted(path.iterdir()) if not any(map(child.match, _STRAY)))
    return [file for child in kept for file in files_within(child)]
