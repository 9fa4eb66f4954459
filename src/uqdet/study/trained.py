"""Keeping a study's trained models when uqdet's training code has changed."""

import copy
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_text
from uqdet.core.installation import require_dvc
from uqdet.core.params import read_yaml, validate
from uqdet.study.profiles.draft import parent
from uqdet.study.stages.code import CODE, OWN
from uqdet.study.upgrade import schemas_of
from uqdet.study.yaml_edit import dump, layout_of
from uqdet.tables.labels import load_labels

_CODE = ("src/", CODE.as_posix())
"""The deps that stand for uqdet's code: before 0.3.0, and since."""
_SPLIT_BY_FRAME = (
    "warning: the models were trained on splits that divide videos, so splits.by_sequence is now false, and their "
    "scores are better than new videos would give. Set it to true when you can train them again."
)
_UNCORRECTED = {"scores": "published", "box_prior": 0}
_STAY_UNCORRECTED = (
    "warning: the kept models give what they gave, so inference.scores is published and inference.box_prior is 0. "
    "DETR's scores are then too high, and the variance of few views, members or boxes is too low. Set the two keys to "
    "corrected and fitted, which needs no training, and then replace the calibrations that you have deployed."
)


def _trained_stages(folder: Path) -> dict[str, dict[str, Any]]:
    """The entries of dvc.lock for the training stages, each after its base. Empty if no model is here."""
    if not (folder / "dvc.lock").is_file():
        return {}
    values, locked = read_yaml(folder / "params.yaml"), read_yaml(folder / "dvc.lock").get("stages", {})
    names = ["base", *(f"train@{name}" for name in values.get("variants", ()))]
    names += [f"{stage}@{name}" for stage in ("study_base", "study_train") for name in values.get("studies") or ()]
    trained = {name: locked[name] for name in names if name in locked}
    return (
        trained if any((folder / out["path"]).exists() for entry in trained.values() for out in entry["outs"]) else {}
    )


def _is_from_copied_source(trained: dict[str, dict[str, Any]]) -> bool:
    """Whether a release before 0.3.0 trained them."""
    return any(dep["path"].startswith("src/uqdet/") for entry in trained.values() for dep in entry["deps"])


def next_run(folder: Path) -> str:
    """A line on what the next `dvc repro` will do."""
    if not (trained := _trained_stages(folder)):
        return "No trained model is here, so the next `dvc repro` runs every stage. `dvc pull` may bring them."
    if _is_from_copied_source(trained):
        reruns = f"every stage, and so the training too: {', '.join(trained)}"
    else:
        reruns = "the stages whose code or params have changed, which may include the training"
    return f"The next `dvc repro` reruns {reruns}. To keep the trained models, first run `uqdet upgrade --keep-models`."


def keep_trained(folder: Path) -> list[str]:
    """Record the trained models in dvc.lock as results of the installed code. Returns lines for the user.

    Only a change of code is excused. A model whose params, frames or base have changed is left to be trained again.
    """
    require_dvc()
    if not (trained := _trained_stages(folder)):
        return ["No trained model is here to keep. If a DVC remote has them, `dvc pull` first."]
    kept, notes = _unchanged(folder, trained)
    values = read_yaml(folder / "params.yaml")
    splits = values.get("splits") or {}
    if len(kept) < len(trained) and _is_from_copied_source(trained) and splits.get("by_sequence", True):
        # Those releases split by frame. The leak stays only if that keeps more models.
        _set_params(folder, "splits", {"by_sequence": False})
        by_frame = _unchanged(folder, trained)
        if len(by_frame[0]) > len(kept):
            kept, notes = by_frame[0], [*by_frame[1], _SPLIT_BY_FRAME]
        else:
            _set_params(folder, "splits", {"by_sequence": True})
            kept, notes = _unchanged(folder, trained)
    # Once committed, the models no longer count as an earlier release's, so a second call leaves these keys alone.
    if "study" not in values and _is_from_copied_source({name: trained[name] for name in kept}):
        _set_params(folder, "inference", _UNCORRECTED)
        notes.append(_STAY_UNCORRECTED)
    status = json.loads(_dvc(folder, "status", "--json", *trained))
    if stale := [name for name in kept if name in status]:
        _dvc(folder, "commit", "--force", *stale)
    if kept:
        notes.append(f"Kept {', '.join(kept)}. The next `dvc repro` reruns inference and the analyses on them.")
    return notes


def _set_params(folder: Path, section: str, changes: Mapping[str, object]) -> None:
    values, text = read_yaml(folder / "params.yaml"), (folder / "params.yaml").read_text(encoding="utf-8")
    values[section] = {**(values.get(section) or {}), **changes}
    write_text(folder / "params.yaml", dump(values, layout_of(text), "params.yaml"))


def _unchanged(folder: Path, trained: dict[str, dict[str, Any]]) -> tuple[list[str], list[str]]:
    """Make the splits. Returns the stages of which only the code has changed, and a warning for each other one."""
    values = read_yaml(folder / "params.yaml")
    _dvc(folder, "repro", "code", "prepare" if "study" in values else "split", is_shown=True)
    status = json.loads(_dvc(folder, "status", "--json", *trained))
    cache = folder / _dvc(folder, "cache", "dir").strip()

    kept, notes = [], []
    outdated: set[str] = set()
    for name, entry in trained.items():
        changes = [change for change in status.get(name, ()) if isinstance(change, dict)]
        changed = [path for change in changes for path in change.get("changed outs", ())]
        changed += _changed_params(entry, values)
        modified = {path for change in changes for path in change.get("changed deps", ())}
        for dep in entry["deps"]:
            is_ours = dep["path"].startswith(_CODE) and Path(dep["path"]).parent != OWN
            is_new_data = dep["path"] in modified and not is_ours
            if any(map(Path(dep["path"]).is_relative_to, outdated)) or (
                is_new_data and not _has_same_frames(folder / dep["path"], cache, dep["md5"])
            ):
                changed.append(dep["path"])
        if changed:
            outdated.update(out["path"] for out in entry["outs"])
            notes.append(f"warning: {name} will be trained again, because {changed[0]} has changed since it ran.")
        else:
            kept.append(name)
    return kept, notes


def _changed_params(entry: dict[str, Any], values: dict[str, Any]) -> list[str]:
    """The sections that mean something else than when the stage ran. A new key at its default is no change."""
    then, schemas = copy.deepcopy(values), schemas_of(values)
    for key, value in entry.get("params", {}).get("params.yaml", {}).items():
        section, leaf = parent(then, key)
        section[leaf] = value

    def meaning(side: dict[str, Any], name: str) -> object:
        return validate(side.get(name), schemas.get(name, object), name)

    return [name for name in then if then[name] != values.get(name) and meaning(then, name) != meaning(values, name)]


def _has_same_frames(path: Path, cache: Path, md5: str) -> bool:
    """Whether a split has the images and boxes of its cached version. The frames' names and the bytes may differ."""
    cached = cache / "files/md5" / md5[:2] / md5[2:]
    return path.suffix == ".parquet" and cached.is_file() and _contents(cached) == _contents(path)


def _contents(path: Path) -> tuple[Any, ...]:
    labels = load_labels(path)
    frames = labels.frames[["image", "source", "file", "checksum"]]
    boxes = labels.boxes[["image", "label", "x1", "y1", "x2", "y2", "ignore"]].merge(frames, on="image")
    return labels.classes, *(sorted(map(tuple, table.drop(columns="image").to_numpy())) for table in (frames, boxes))


def _dvc(folder: Path, *arguments: str, is_shown: bool = False) -> str:
    # The stages call `uqdet`, which must be this one, also if its environment is not activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command, environment = [sys.executable, "-m", "dvc", *arguments], os.environ | {"PATH": path}
    result = subprocess.run(
        command, cwd=folder, env=environment, stdout=None if is_shown else subprocess.PIPE, text=True
    )
    if result.returncode:
        raise UqdetError(
            f"`dvc {arguments[0]}` failed, and no model is touched. Mend the error above, and run this command again."
        )
    return result.stdout
