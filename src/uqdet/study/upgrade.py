"""Bringing a study's files up to the installed release, with the user's edits kept."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from uqdet.core.errors import UqdetError
from uqdet.core.files import write_text
from uqdet.core.installation import require_git
from uqdet.core.params import Params, read_yaml
from uqdet.pixels.params import schemas_for
from uqdet.pixels.studies import task_of
from uqdet.study.release import (
    RECORD,
    Release,
    copied_source,
    file_digest,
    installed_release,
    release_of,
    require_no_downgrade,
)
from uqdet.study.stages.declared import stage_body, stage_entries
from uqdet.study.stages.validation import SCHEMAS
from uqdet.study.three_way import merge_layouts, merge_pipeline, merge_text
from uqdet.study.yaml_edit import Key, dump, interleaved, layout_of, load

_COPY = ("src/uqdet", "src/stage.py", "src/recover_lock.py")
"""Where the first releases put their source."""
_MENDS = {
    "splits.by_sequence": "keeps each video whole in the random splits",
    "inference.scores": "corrects DETR's scores",
    "inference.box_prior": "shrinks the variance of few views, members or boxes toward a prior",
}
"""The new keys that change results, since those without them are wrong."""


@dataclass
class _Plan:
    folder: Path
    files: dict[str, str] = field(default_factory=dict)
    """The text to write, by name."""
    notes: list[str] = field(default_factory=list)

    def keep_aside(self, name: str, own: str, lost: list[str]) -> None:
        # Named by its content, so that an upgrade of another branch does not replace it.
        backup = f"{name}.{file_digest(name, own.encode())[:6]}.orig"
        self.files[backup] = own
        self.notes.append(f"warning: {name}: your edit of {', '.join(lost)} is not kept. Your file is now {backup}.")


def upgrade_study(folder: Path, say: Callable[[str], None]) -> None:
    """Upgrade a study. Nothing is written until all is worked out, and a second call finishes an interrupted one."""
    require_git()
    values, old = read_yaml(folder / "params.yaml"), release_of(folder)
    if (folder / "src/uqdet/core/installation.py").is_file():
        return say("This is uqdet's own repository, which `git pull` upgrades, so there is nothing to merge.")
    if old is None:
        raise UqdetError(f"this folder is no study of uqdet, or has lost its {RECORD}. Run this in a study.")
    require_no_downgrade(old)
    new, source = installed_release("study" in values), copied_source(folder)
    edited = [path.relative_to(folder).as_posix() for path, is_as_released in source.items() if not is_as_released]

    plan = _Plan(folder)
    for name in new.files:
        _plan_file(plan, name, old, new, source_goes=not edited)
    if written := [name for name in plan.files if name in new.files]:
        plan.notes.insert(0, f"Updating {_by_folder(written)}.")
    if edited:
        plan.notes.append(
            f"warning: you edited or added {', '.join(edited)}. So nothing in src/ is deleted, but the stages now run "
            "the installed uqdet, without these edits. To keep them, make them in a clone of uqdet, and install that."
        )
    elif source:
        plan.notes.append(f"Removing the unedited copy of uqdet in src/ ({len(source)} files).")
    if source and (folder / "Makefile").is_file():
        plan.notes.append("This was a clone of uqdet. Its Makefile, .venv, tests and docs stay those of the old code.")
    if not plan.files and old == new and (edited or not source):
        plan.notes.append(f"This study is up to date with uqdet {new.version}.")
    for note in plan.notes:
        say(note)

    # First, so that after an interruption the release is still known, and no file is merged twice.
    merged = [file_digest(new.version, plan.files[name].encode()) for name in written]
    replace(old, merged=old.merged + merged).record(folder)
    for name, text in plan.files.items():
        write_text(folder / name, text)
    if source and not edited:
        _remove(folder, list(source))
    new.record(folder)
    if old.version != new.version:
        say(f"Upgraded from {old.version} to {new.version}. Nothing is committed: see `git status` and `git diff`.")


def schemas_of(values: dict[str, Any]) -> dict[str, Any]:
    """The schema of each section of a study's params.yaml."""
    return schemas_for(task_of(Params(values))) if "study" in values else SCHEMAS


def _plan_file(plan: _Plan, name: str, old: Release, new: Release, source_goes: bool) -> None:
    path, before, ours = plan.folder / name, old.files.get(name, ""), new.files[name]
    if not path.exists():
        if name not in old.files:
            plan.files[name] = ours
        return
    try:
        own = path.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise UqdetError(f"{name} is not UTF-8 text. Save it as UTF-8, and run this command again.") from None
    if file_digest(new.version, own.encode()) in old.merged:
        return
    merged: str | None
    if name == "params.yaml":
        merged = _merge_params(plan, before, own, ours)
    elif own == before:
        merged = ours
    elif path.name == "dvc.yaml":
        merged = _merge_pipeline(plan, name, before, own, ours, source_goes)
    else:
        merged = merge_text(before, own, ours, keep_both=name.endswith(("ignore", ".gitattributes")))
    if merged is None:
        plan.files[f"{name}.new"] = ours
        plan.notes.append(f"warning: {name}: we changed the lines that you edited. Yours stays; ours is {name}.new.")
    elif merged != own:
        plan.files[name] = merged


def _merge_params(plan: _Plan, old: str, own: str, new: str) -> str:
    """Add the release's new keys to params.yaml. No value of the user's changes, even where the release has another."""
    added: list[str] = []
    before, mine, ours = load(old), load(own), load(new)
    schemas = schemas_of(mine)
    values = {
        name: _completed(schemas.get(name), before.get(name), mine.get(name, {}), ours.get(name), name, added)
        for name in interleaved(mine, ours)
        if name in mine or name not in before
    }
    plan.notes += [f"params.yaml: the new key {key} {effect}." for key, effect in _MENDS.items() if key in added]
    if neutral := [key for key in added if key not in _MENDS]:
        plan.notes.append(f"params.yaml: new keys, at values that change nothing: {', '.join(neutral)}.")
    return _merged_yaml(plan, "params.yaml", values, (old, own, new), [])


def _completed(schema: Any, old: Any, own: Any, new: Any, where: str, added: list[str]) -> Any:
    """Add the keys that are new since `old` to a section.

    Each gets the default of its schema, which is what a file without it meant. One that mends a fault gets the value
    of a new study.
    """
    if not (hasattr(schema, "model_fields") and isinstance(own, dict) and isinstance(new, dict)):
        return own
    values, old = dict(own), old or {}
    for name, declared in schema.model_fields.items():
        key = f"{where}.{name}"
        if name in own:
            values[name] = _completed(declared.annotation, old.get(name), own[name], new.get(name), key, added)
        elif name in new and name not in old:
            default = to_jsonable_python(declared.get_default(call_default_factory=True))
            values[name] = new[name] if key in _MENDS else default
            added.append(key)
    return {name: values[name] for name in interleaved(own, new) if name in values}


def _merge_pipeline(plan: _Plan, name: str, old: str, own: str, new: str, source_goes: bool) -> str:
    lost: list[Key] = []
    stage_entries(mine := read_yaml(plan.folder / name))  # refuses what is no pipeline
    values = merge_pipeline(load(old) or {}, mine, load(new), lost)
    for stage, entry in values.get("stages", {}).items():
        entry = stage_body(entry)
        if any(path in str(entry) for path in _COPY):
            plan.notes.append(
                f"warning: {name}: the stage {stage} used the copy of uqdet in src/. Check that it still runs."
            )
            if source_goes and "deps" in entry:
                entry["deps"] = [dep for dep in entry["deps"] if not any(map(Path(dep).is_relative_to, _COPY))]
    return _merged_yaml(plan, name, values, (old, own, new), [".".join(map(str, key)) for key in lost])


def _merged_yaml(plan: _Plan, name: str, values: dict[str, Any], texts: tuple[str, str, str], lost: list[str]) -> str:
    old, own, new = map(layout_of, texts)
    if old == new and values == load(texts[1]):
        return texts[1]
    merged = dump(values, merge_layouts(old, own, new, values), name)
    for entry in own.values():
        comments = (line.strip() for line in (*entry.above, entry.beside, *entry.within))
        lost += [f'the comment "{text}"' for text in comments if text not in texts[0] and text not in merged]
    if lost:
        plan.keep_aside(name, texts[1], lost)
    return merged


def _by_folder(names: list[str]) -> str:
    return ", ".join(
        dict.fromkeys("plots/templates/" if name.startswith("plots/templates/") else name for name in names)
    )


def _remove(folder: Path, files: list[Path]) -> None:
    """Delete these files of the copied source, Python's caches, and the folders that are then empty."""
    for cache in (folder / "src/uqdet").rglob("__pycache__"):
        shutil.rmtree(cache)
    for path in files:
        path.unlink()
    for path in [*sorted((folder / "src/uqdet").rglob("*/"), reverse=True), folder / "src/uqdet", folder / "src"]:
        with suppress(OSError):
            path.rmdir()
