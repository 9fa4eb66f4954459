"""`correct`: a copy of the labels, with the decisions of a review applied."""

import gzip
import json
import os
import posixpath
import re
import shutil
import zipfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from uqdet.analysis.review.decisions import Decisions, checksum
from uqdet.api.outputs import OutputFolder
from uqdet.core.errors import UqdetError, log_remarks
from uqdet.core.files import atomic_path, write_bytes
from uqdet.core.outputs import OutputKind, output_file
from uqdet.core.progress import counted, step
from uqdet.io.images.source import Folder, SingleFile, Source, opened
from uqdet.io.labels.read import read_label_files
from uqdet.io.labels.scan import open_labels
from uqdet.io.labels.write.changes import changed_files
from uqdet.io.labels.yoloconfig import YAML_FILES, read_yaml_config, root_of
from uqdet.io.results.options import Stated
from uqdet.io.text import read_text
from uqdet.tables.names import is_image

_COPY = OutputKind("a copy of labels", lambda path: False)  # it bears no mark, and may since have been edited


def correct(
    decisions: str | Path,
    labels: str | Path,
    out: str | Path,
    *,
    images: str | Path | None = None,
    image_size: tuple[float, float] | None = None,
    force: bool = False,
) -> dict[str, int]:
    """Apply the decisions that were saved on the page of `review` to a copy of the labels, in their own format.

    Args:
        decisions: The saved file. It is refused if it was made on other labels.
        labels: The file, folder or zip that was reviewed. It is never changed.
        out: The copy: a file if the labels are one, and otherwise a folder or a zip.
        images: For YOLO labels without their images, as it was given to `review`.
        image_size: The size of all images, in place of `images`.
        force: Let `out` replace what is there, unless that is an input.

    Returns:
        How many labels each fix changed: `add`, `rename`, `move` and `remove`.

    Example:
        >>> counts = uqdet.correct("decisions.json", "labels.json", "corrected.json")
    """
    path, out = Path(labels).expanduser(), Path(out).expanduser()
    decided, source = Decisions.load(Path(decisions).expanduser()), open_labels(path)
    if path.suffix.lower() == ".parquet":
        raise UqdetError(f"{path} is a study's split. Review and correct the labels that it was made from.")
    _require_apart(source, out)
    if is_file := isinstance(source, SingleFile) or out.suffix.lower() == ".zip":
        output_file(out, _COPY, decisions, labels, images, force=force)
    fallback = images or Stated.of({"image_size": image_size}).image_size
    with step("reading labels"):
        known, _ = read_label_files(path, fallback=fallback)
    if checksum(known) != decided.labels:
        raise UqdetError(
            f"{decisions} was made on other labels than {path}. Give the labels that were reviewed, with the same "
            "--images or --image-size, or review these with --decisions."
        )
    changes, remarks = decided.changes()
    with step("correcting"):
        files = changed_files(source, fallback, known, [change for _, change in changes])
    if not is_file:
        files |= _configs_for(out, source)
        _write_folder(source, files, out, force, [decisions, labels, images])
    elif out.suffix.lower() == ".zip":
        _write_zip(source, files | _configs_for(None, source), out)
    else:
        with opened(source, name := source.names()[0]) as file:
            content = files[name] if name in files else file.read()
        write_bytes(out, gzip.compress(content, mtime=0) if out.suffix == ".gz" else content)
    log_remarks(remarks)
    counts = Counter(fix for fix, _ in changes)
    return {fix: counts[fix] for fix in ("add", "rename", "move", "remove")}


def _require_apart(source: Source, out: Path) -> None:
    if isinstance(source, Folder) and not isinstance(source, SingleFile):
        original, copy = source.path.resolve(), out.resolve()
        if copy.is_relative_to(original) or original.is_relative_to(copy):
            raise UqdetError(
                f"{out} overlaps the labels in {source.path}, which are never changed. Give another place."
            )


def _configs_for(out: Path | None, source: Source) -> dict[str, bytes]:
    """YOLO's configuration files, with `path` pointing at the copy. Unchanged, they would train on the original."""
    files = {}
    for name in (name for name in source.names() if name.lower().endswith(YAML_FILES)):
        with suppress(UqdetError, ValueError):  # another kind of YAML, or a path that does not lead to these labels
            config = read_yaml_config(source, name)
            if config and (config.root not in ("", ".") or name.startswith("../")) and isinstance(source, Folder):
                inner = root_of(source.path / name, config).resolve().relative_to(source.path.resolve())
                line = f"path: {json.dumps(((out.absolute() if out else Path()) / inner).as_posix())}"
                text = re.sub(r"(?m)^path:.*\n?", "", read_text(source, name))
                files[name] = f"{text.rstrip()}\n{line}\n".encode()
    return files


def _members(source: Source, files: Mapping[str, bytes]) -> dict[str, bytes | str]:
    """The files of the copy, by name: each one's new content, or its name in the source if it is unchanged."""
    members: dict[str, bytes | str] = {}
    for name in sorted({*source.names(), *files}):
        inner = posixpath.basename(name) if name.startswith("../") else name  # a data.yaml may lie outside its folder
        if type(source) is Folder and (packed := source.path / f"{name}.gz").is_file():
            members[f"{inner}.gz"] = packed.read_bytes()
            if not (source.path / name).exists():  # the source shows gzipped text under the name of its content
                members |= {f"{inner}.gz": gzip.compress(files[name], mtime=0)} if name in files else {}
                continue
        members[inner] = files.get(name, name)
    return members


def _copy(source: Source, member: bytes | str, target: IO[bytes]) -> None:
    if isinstance(member, bytes):
        target.write(member)
    else:
        with opened(source, member) as file:
            shutil.copyfileobj(file, target)


def _write_zip(source: Source, files: Mapping[str, bytes], out: Path) -> None:
    with atomic_path(out) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for inner, member in counted(list(_members(source, files).items()), "copying", "file"):
            size = len(member) if isinstance(member, bytes) else source.size(member)
            with archive.open(inner, "w", force_zip64=size > 2**30) as target:
                _copy(source, member, target)


def _write_folder(source: Source, files: Mapping[str, bytes], out: Path, force: bool, inputs: list[object]) -> None:
    members = _members(source, files)
    names = list(members)
    folder = OutputFolder(out, next(name for name in names if not is_image(name)), force, inputs)
    folder.require_free(names)
    with folder.replacing() as new:
        for inner, member in counted(list(members.items()), "copying", "file"):
            (new / inner).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(member, str) and is_image(member) and isinstance(source, Folder):
                with suppress(OSError):  # a link takes no space, but cannot lead to another disk
                    os.link((source.path / member).resolve(), new / inner)
                    continue
            with (new / inner).open("wb") as target:
                _copy(source, member, target)
